"""`wsisr explain`, and the replay of the actions that it saves."""

import json
import shutil

import numpy as np
import pytest
import tifffile
import torch
from click.testing import CliRunner
from PIL import Image

import wsisr
from slide_files import SRGB, corrupt_tile, read_all, svs, texture, tiff
from wsisr.cli import main
from wsisr.evidence.palette import ACTION_COLOURS, rgb
from wsisr.geometry import Region
from wsisr.models.checkpoint import Card
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.star_rl.settings import StarSettings
from wsisr.records import ACTIONS
from wsisr.upscaled.model import Model

SMALL = {"width": 8, "depth": 2}
CARDS = {
    "grid": Card("star-rl", StarSettings(**SMALL)),
    "free": Card(
        "star-rl",
        StarSettings(
            tile_output_px=192, patch=96, positions="free", budget=8, steps=3, policy="free", **SMALL
        ),
    ),
    "rcnn": Card("rcnn", RcnnSettings(**SMALL)),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Checkpoints with random weights, so that they take every action whatever the shipped ones do."""
    folder = tmp_path_factory.mktemp("models")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        for name, card in CARDS.items():
            model = Model.untrained(card)
            for weights in model.net.parameters():
                weights += 0.1 * torch.randn_like(weights)
            (folder / name).write_bytes(model.to_bytes())
    return {name: folder / name for name in CARDS}


@pytest.fixture
def slide(tmp_path):
    return svs(tmp_path / "slide.svs", texture(200, 150))


def upscaled(slide, model, name="out.ome.tiff", **options):
    options = {"compression": "deflate", "threshold": 0, "device": "cpu", "threads": 1} | options
    wsisr.upscale(slide, slide.with_name(name), model=model, **options)
    return slide.with_name(name)


def stored(output, place):
    with wsisr.open_slide(output) as image:
        return image.read(place)


def logged(output, place):
    records = map(json.loads, output.with_name("out.actions.jsonl").read_text().splitlines()[1:])
    return next(record for record in records if (record["x"], record["y"]) == place[:2])


def run(*arguments):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)], catch_exceptions=False)


def assert_replays_exactly(output, source, at, model):
    file = output.with_name("tile.npz")
    found = wsisr.explain(output, source, at, model=model, actions=file, overwrite=True)
    assert found.place.contains(Region(*at, 1, 1))
    assert found.as_logged
    np.testing.assert_array_equal(wsisr.replay(file), stored(output, found.place))
    assert "identical" in found.agreement
    return found


@pytest.mark.parametrize("kind", ["grid", "free"])
@pytest.mark.parametrize(
    ("options", "at"),
    [
        ({}, (10, 10)),
        ({}, (399, 299)),
        ({"scale": 4, "region": (37, 21, 51, 45)}, (0, 0)),
        ({"scale": 8, "region": (171, 129, 29, 21)}, (231, 167)),
        ({"name": "out.ome.zarr", "precision": "float32", "blur": 0.6, "patches": 3}, (300, 20)),
    ],
)
def test_saved_actions_give_the_pixels_of_the_output(slide, models, kind, options, at):
    found = assert_replays_exactly(upscaled(slide, models[kind], **options), slide, at, models[kind])
    assert (found.trace.result != found.baseline).any()


@pytest.mark.parametrize("kind", ["grid", "free"])
def test_the_patches_are_those_of_the_log_in_its_order(slide, models, kind):
    output = upscaled(slide, models[kind], region=(0, 0, 128, 128))
    found = wsisr.explain(output, slide, (5, 5), model=models[kind])
    episode, patches = found.trace.episode, logged(output, found.place)["patches"]
    assert episode.places[:, :2].tolist() == [[patch["x"], patch["y"]] for patch in patches]
    assert episode.probabilities == pytest.approx([patch["probability"] for patch in patches], abs=2e-3)
    counts = [
        [np.bincount(step.ravel(), minlength=len(ACTIONS)) for step in each] for each in episode.actions
    ]
    expected = [[step["counts"] for step in patch["steps"]] for patch in patches]
    np.testing.assert_allclose(counts, expected, atol=5)


def test_a_shipped_model_needs_no_option_and_compression_is_all_that_differs(slide):
    output = upscaled(slide, "star-rl", compression="auto", threshold=0.5)
    result = run(output, "--source", slide, "--at", "20,30", "-o", slide.with_name("tile.png"))
    assert result.exit_code == 0
    assert "(JPEG in steps of about 6.5 levels)" in result.stdout
    assert 35 < wsisr.explain(output, slide, (20, 30)).psnr < 100


def test_replay_loads_no_model_and_needs_no_other_file(slide, models, tmp_path, monkeypatch):
    output, file = upscaled(slide, models["free"]), tmp_path / "tile.npz"
    expected = wsisr.explain(output, slide, (0, 0), model=models["free"], actions=file).stored
    output.unlink(), slide.unlink()
    monkeypatch.setattr(torch.nn.Module, "__init__", lambda *_: pytest.fail("a network was built"))
    assert run("--replay", file, "-o", tmp_path / "again.png").exit_code == 0
    np.testing.assert_array_equal(read_all(tmp_path / "again.png"), expected)


@pytest.mark.parametrize("kind", ["grid", "free"])
def test_the_picture_shows_every_action_map_and_keeps_a_sensible_shape(slide, models, kind, tmp_path):
    output = upscaled(slide, models[kind])
    found = wsisr.explain(output, slide, (0, 0), tmp_path / "tile.png", model=models[kind])
    picture = Image.open(tmp_path / "tile.png")
    assert 0.6 < picture.height / picture.width < 1.1
    zoom = {"grid": 2, "free": 1}[kind]
    pixels = picture.tobytes()
    for chosen in found.trace.episode.actions.reshape(-1, *found.trace.episode.actions.shape[2:]):
        assert rgb(ACTION_COLOURS)[chosen[9]].repeat(zoom, 0).tobytes() in pixels


def test_it_says_where_tpm_stopped(slide, models, tmp_path):
    output = upscaled(slide, models["grid"], threshold=1)
    found = wsisr.explain(output, slide, (0, 0), tmp_path / "tile.png", model=models["grid"])
    assert found.outcome.startswith("tpM stopped before any work")
    assert f"{logged(output, found.place)['probability']:.3f}" in found.outcome
    np.testing.assert_array_equal(found.baseline, found.stored)


def test_glass_is_explained_and_replayed(models, tmp_path):
    glass = np.random.default_rng(0).integers(240, 243, (40, 50, 3), np.uint8)
    slide = tiff(tmp_path / "glass.tiff", glass)
    output = upscaled(slide, models["grid"])
    assert "glass" in assert_replays_exactly(output, slide, (99, 79), models["grid"]).outcome


def test_srgb_and_filled_tiles_are_applied_again(models, tmp_path):
    swapped = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    slide = corrupt_tile(tiff(tmp_path / "bad.tiff", texture(), compression="zlib", iccprofile=swapped), 1)
    output = upscaled(slide, models["grid"], srgb=True, fill_corrupt=True)
    found = assert_replays_exactly(output, slide, (0, 0), models["grid"])
    assert (found.scan[:64, 64:] == 255).all()
    assert np.abs(found.scan[:64, :64].astype(int) - texture()[:64, :64]).mean() > 5


def test_the_recorded_scan_is_found_in_the_file_and_in_its_kept_store(models, tmp_path):
    slide, store = tmp_path / "two.ome.tiff", tmp_path / "kept.ome.zarr"
    with tifffile.TiffWriter(slide, ome=True) as writer:
        for seed in (1, 2):
            writer.write(texture(100, 80, seed), photometric="rgb", tile=(64, 64))
    output = upscaled(slide, models["grid"], scan=2, store=store)
    for source in (slide, store):
        found = assert_replays_exactly(output, source, (0, 0), models["grid"])
        np.testing.assert_array_equal(found.scan[:80, :100], texture(100, 80, 2))


@pytest.mark.parametrize(
    ("model", "other"), [("rcnn", "linear"), ("bicubic", "linear"), ("linear", "bicubic")]
)
def test_other_models_are_shown_against_linear(slide, tmp_path, model, other):
    region = (3, 5, 60, 50)
    output = upscaled(slide, model, region=region)
    found = wsisr.explain(output, slide, (0, 0), tmp_path / "tile.png", model=model)
    baseline = read_all(upscaled(slide, other, "other.ome.tiff", region=region))
    assert found.largest_difference == 0
    np.testing.assert_allclose(found.baseline[found.place.within(found.cell)].astype(int), baseline, atol=1)
    with pytest.raises(wsisr.WsisrError, match="only STAR-RL has actions"):
        wsisr.explain(output, slide, (0, 0), model=model, actions=tmp_path / "tile.npz")


def test_bad_input_gets_one_clear_line_and_writes_nothing(slide, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upscaled(slide, models["grid"])
    svs(tmp_path / "other.svs", texture(seed=1))
    log = (tmp_path / "out.actions.jsonl").read_bytes()
    for name, text in (("none", None), ("cut", log[:-9]), ("junk", b"junk")):
        shutil.copy("out.ome.tiff", f"{name}.ome.tiff")
        if text:
            (tmp_path / f"{name}.actions.jsonl").write_bytes(text)
    (tmp_path / "there.png").write_text("mine")
    good = {"": "out.ome.tiff", "--source": slide, "--at": "1,1", "-o": "t.png", "--model": models["grid"]}
    before = set(tmp_path.iterdir())
    for change, status, words in (
        ({"--at": "400,0"}, 1, "400,0 lies outside its 400×300 pixels"),
        ({"--source": "other.svs"}, 1, "is not the slide"),
        ({"--model": models["free"]}, 1, "is not the model that made"),
        ({"--model": None}, 1, "give that with --model"),
        ({"": slide}, 1, "is not an output of wsisr"),
        ({"": "none.ome.tiff"}, 1, "none.actions.jsonl: No such file"),
        ({"": "cut.ome.tiff"}, 1, "is damaged"),
        ({"": "junk.ome.tiff"}, 1, "is not an action log"),
        ({"-o": "there.png"}, 1, "--overwrite replaces it"),
        ({"-o": "t.jpg"}, 2, "must end in .png"),
        ({"--actions": "t.npy"}, 2, "must end in .npz"),
        ({"--at": None}, 2, "--at X,Y"),
        ({"--replay": "t.npz"}, 2, "--replay needs only"),
    ):
        result = run(*(word for pair in (good | change).items() if pair[1] for word in pair if word))
        assert (result.exit_code, result.stderr.count("\n")) == (status, 1), change
        assert words in result.stderr
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "there.png").read_text() == "mine"


def test_overwrite_replaces_a_picture_but_never_the_source(tmp_path):
    source = tmp_path / "scan.png"
    Image.fromarray(texture(40, 30)).save(source)
    output, original = upscaled(source, "bicubic"), source.read_bytes()
    (tmp_path / "link.png").symlink_to(source)
    for given in (source, tmp_path / "link.png"):
        with pytest.raises(wsisr.WsisrError, match="would change the input"):
            wsisr.explain(output, given, (0, 0), source, overwrite=True)
    assert source.read_bytes() == original
    (tmp_path / "tile.png").write_text("old")
    wsisr.explain(output, source, (0, 0), tmp_path / "tile.png", overwrite=True)
    assert Image.open(tmp_path / "tile.png").format == "PNG"


def test_a_damaged_foreign_or_newer_file_of_actions_is_refused(slide, models, tmp_path):
    file = tmp_path / "tile.npz"
    wsisr.explain(upscaled(slide, models["grid"]), slide, (0, 0), model=models["grid"], actions=file)
    whole = file.read_bytes()
    with np.load(file, allow_pickle=False) as saved:
        arrays = dict(saved)
    for change, words in (
        ({"format": 2}, "newer than this wsisr reads"),
        ({"actions": arrays["actions"] + 10}, "damaged"),
        ({"places": arrays["places"] + 500}, "damaged"),
        ({"start": arrays["start"][:, 1:]}, "damaged"),
        ({"nudge": np.array([{}], object)}, "damaged"),
    ):
        np.savez(file, **arrays | change)
        with pytest.raises(wsisr.WsisrError, match=words):
            wsisr.replay(file)
    file.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(wsisr.WsisrError, match="damaged"):
        wsisr.replay(file)
