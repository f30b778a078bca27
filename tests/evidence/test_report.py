"""`wsisr report`: its findings, its GeoJSON, and the page in a real browser."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.ndimage import gaussian_filter

import wsisr
from slide_files import PATIENT, corrupt_tile, read_all, svs, texture, tiff
from support import glass, png, tissue
from wsisr.cli import main
from wsisr.data.images import resized
from wsisr.evidence.palette import AMOUNT, GLASS, SOFTNESS, rgb, shaded
from wsisr.evidence.slide.harm import Views, signs_of_harm
from wsisr.geometry import Region

HOSTILE = '<b>&"é'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A slide of 5×3 tiles, the last column glass, and its STAR-RL output."""
    folder = tmp_path_factory.mktemp("secret-folder")
    pixels = texture(640, 384) + np.random.default_rng(0).integers(0, 12, (384, 640, 1), np.uint8)
    pixels[:, 480:] = 242
    slide, output = svs(folder / f"{HOSTILE}.svs", pixels), folder / f"{HOSTILE}.ome.tiff"
    wsisr.upscale(slide, output, threshold=0, threads=1)
    return output, slide


@pytest.fixture
def copied(made, tmp_path):
    """The same, with a log that a test may change."""
    output, slide = made
    log = shutil.copy(output.with_name(f"{HOSTILE}.actions.jsonl"), tmp_path / "out.actions.jsonl")
    return shutil.copy(output, tmp_path / "out.ome.tiff"), slide, log


def records_of(output):
    log = output.with_name(output.name.replace(".ome.tiff", ".actions.jsonl"))
    return [json.loads(line) for line in log.read_text().splitlines()[1:]]


def pictures(page, attributes):
    found = re.findall(f'<img {attributes}[^>]*base64,([^"]*)"', page.read_text())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


def run(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def test_sliders_hold_the_stored_pixels_and_bicubic_of_the_scan(made, tmp_path):
    output, slide = made
    found = wsisr.report(output, slide, page := tmp_path / "report.html")
    shown, whole = found.most_changed + found.typical, Region(0, 0, 1280, 768)
    assert len({tile.place for tile in shown}) == len(shown) > len(found.most_changed)
    stored = read_all(output)
    bicubic = np.asarray(Image.fromarray(read_all(slide)).resize(whole.size, Image.Resampling.BICUBIC))
    pairs = zip(shown, pictures(page, 'class="before"'), pictures(page, 'class="after"'), strict=True)
    for tile, before, after in pairs:
        np.testing.assert_array_equal(after, stored[tile.place.within(whole)])
        np.testing.assert_array_equal(before[4:-4, 4:-4], bicubic[tile.place.grown(-4).within(whole)])


def test_the_map_and_the_mix_of_actions_are_the_logs(made, tmp_path):
    output, slide = made
    wsisr.report(output, slide, page := tmp_path / "report.html")
    records, (drawn,) = records_of(output), pictures(page, 'alt="What was done')
    most = max(records, key=lambda record: record.get("change", 0))
    x, y = ((most[axis] + 128) * drawn.shape[1] // 1280 for axis in "xy")
    assert (drawn[y, x] == shaded(most["change"] / np.ceil(most["change"]), AMOUNT)).all()
    assert drawn[:, -100:].min() > 240
    counts = np.sum([s["counts"] for each in records for p in each["patches"] for s in p["steps"]], axis=0)
    assert re.findall(r"<td>([\d.]+%)</td>", page.read_text()) == [f"{n / counts.sum():.1%}" for n in counts]


def test_geojson_has_the_most_changed_tiles_as_qupath_annotations(made, tmp_path):
    output, slide = made
    result = run(output, "--source", slide, "-o", tmp_path / "r.html", "--geojson", tmp_path / "r.geojson")
    assert result.exit_code == 0
    collection = json.loads((tmp_path / "r.geojson").read_text())
    assert collection["type"] == "FeatureCollection"
    changes = {(each["x"], each["y"]): each.get("change", 0) for each in records_of(output)}
    listed = []
    for feature in collection["features"]:
        (ring,), properties = feature["geometry"]["coordinates"], feature["properties"]
        x, y = ring[0]
        assert (feature["type"], feature["geometry"]["type"]) == ("Feature", "Polygon")
        assert ring == [[x, y], [x + 256, y], [x + 256, y + 256], [x, y + 256], [x, y]]
        assert properties["objectType"] == "annotation"
        assert properties["measurements"]["Mean change from linear"] == changes[x, y]
        listed.append(changes[x, y])
    assert listed == sorted(changes.values(), reverse=True)[:6]


def test_nothing_names_the_slide_its_folder_or_its_patient(made, tmp_path):
    wsisr.report(*made, tmp_path / "r.html", geojson=tmp_path / "r.json")
    text = re.sub(r'base64,[^"]*', "", (tmp_path / "r.html").read_text() + (tmp_path / "r.json").read_text())
    assert not [word for word in ("é", ".svs", ".ome.tiff", "secret-folder", PATIENT) if word in text]
    assert "None of this proves that fine detail is real" in text


@pytest.mark.parametrize(("scale", "name"), [(2, "out.ome.tiff"), (8, "out.ome.zarr")])
def test_a_bicubic_output_agrees_as_bicubic_does_and_its_change_is_measured(tmp_path, scale, name):
    slide, output = tiff(tmp_path / "slide.tiff", texture()), tmp_path / name
    options = {"scale": scale, "region": (101, 67, 77, 83), "compression": "deflate", "blur": 0.5}
    wsisr.upscale(slide, output, model="bicubic", threads=1, **options)
    found = wsisr.report(output, slide, tmp_path / "report.html")
    assert found.baseline == "bicubic"
    assert found.most_changed[0].change < 0.05
    assert 35 < found.output.psnr == pytest.approx(found.bicubic.psnr, abs=0.1)
    assert "The mix of actions" not in (tmp_path / "report.html").read_text()


def test_an_output_that_departs_from_the_scan_agrees_less(made, tmp_path):
    _, slide = made
    wsisr.upscale(slide, output := tmp_path / "out.ome.tiff", model="bicubic", quality=5, threads=1)
    found = wsisr.report(output, slide, tmp_path / "report.html")
    assert found.output.psnr < found.bicubic.psnr - 5
    assert found.most_changed[0].change > found.typical[-1].change > 1


def signs_of(tmp_path, pixels, **options):
    slide = png(tmp_path / "slide.png", pixels)
    wsisr.upscale(
        slide, output := tmp_path / "out.ome.tiff", compression="deflate", overwrite=True, **options
    )
    found = wsisr.report(output, slide, tmp_path / "report.html", overwrite=True)
    return {sign.name.split()[0].lower(): sign for sign in found.signs}


def test_the_page_says_what_was_measured_and_what_was_done_about_it(tmp_path):
    pixels = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(tissue(384, 256), 40))
    pixels[:, 256:] = glass(128, 256)
    assert [sign.verdict for sign in signs_of(tmp_path, pixels, model="bicubic").values()] == ["alike"] * 3
    assert "Nothing was measured" in (tmp_path / "report.html").read_text()
    blocks = signs_of(tmp_path, pixels, model="rcnn")["block"]
    page = (tmp_path / "report.html").read_text()
    assert "like JPEG quality 40" in page and "blocks and ripples are smoothed" in page
    assert blocks.output < blocks.bicubic


def test_grain_halos_and_blocks_each_raise_their_own_sign():
    scan = tissue(192, 128, glass_from=128)
    bicubic, rng = resized(scan, 2), np.random.default_rng(0)
    grainy, blocky = bicubic.astype(float), bicubic.astype(float)
    grainy[:, 270:] += rng.normal(0, 2, (256, 114, 3))
    blocky[:, :224] += (scan.mean() - blocky[:, :224]) * 0.15 * (np.arange(224)[:, None] // 16 % 2)
    haloed = bicubic.astype(float)
    haloed[:, :224] += (2 * (haloed - gaussian_filter(haloed, 2, axes=(0, 1))))[:, :224]
    for output, name in ((grainy, "Grain on glass"), (haloed, "Overshoot at edges"), (blocky, "Block edges")):
        views = Views(Region(0, 0, 192, 128), scan, output.round().clip(0, 255).astype(np.uint8), bicubic)
        assert [sign.name for sign in signs_of_harm([views]) if sign.verdict == "higher"] == [name]


def test_the_focus_map_shows_where_the_scan_is_soft(tmp_path):
    pixels = tissue(768, 256, glass_from=512)
    pixels[:, 256:512] = gaussian_filter(pixels[:, 256:512], 2, axes=(0, 1))
    signs_of(tmp_path, pixels, model="linear")
    (drawn,) = pictures(tmp_path / "report.html", 'alt="The softness')
    crisp, soft, bare = (third.reshape(-1, 3) for third in np.array_split(drawn[..., :3], 3, 1))
    ramp = shaded(np.linspace(0, 1, 21), SOFTNESS).astype(int)
    crisp, soft = (np.abs(ramp - np.median(part, 0)).sum(1).argmin() for part in (crisp, soft))
    assert crisp + 8 < soft and (np.median(bare, 0) == rgb([GLASS])).all()
    assert (
        35
        <= int(
            re.search(r"(\d+)% of the tissue is clearly softer", (tmp_path / "report.html").read_text())[1]
        )
        <= 55
    )


@pytest.mark.parametrize("size", [(1, 1), (300, 3)])
def test_a_tiny_slide_of_glass_has_a_report(tmp_path, size):
    Image.new("RGB", size, "white").save(slide := tmp_path / "glass.png")
    wsisr.upscale(slide, output := tmp_path / "out.ome.tiff", threads=1)
    assert wsisr.report(output, slide, tmp_path / "report.html").output.rmse == 0
    assert "Bare glass" in (tmp_path / "report.html").read_text()


def test_filled_tiles_are_listed_and_not_offered_as_tissue(tmp_path):
    slide = corrupt_tile(tiff(tmp_path / "bad.tiff", texture(256, 128), compression="zlib"), 3)
    wsisr.upscale(slide, output := tmp_path / "out.ome.tiff", model="linear", fill_corrupt=True, threads=1)
    found = wsisr.report(output, slide, page := tmp_path / "report.html")
    assert re.search(r"could not be read.*<code>256,0</code>", page.read_text(), re.DOTALL)
    assert [tile.place.x for tile in found.most_changed + found.typical] == [0]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: lines[:1], "is damaged"),
        (lambda lines: lines[:-1], "is damaged"),
        (lambda lines: lines[:-5], "is damaged"),
        (lambda lines: [*lines[:-1], lines[1]], "is damaged"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "is damaged"),
        (lambda lines: [line.replace('"counts":[', '"counts":[1,') for line in lines], "is damaged"),
        (lambda lines: [line.replace('"glass"', '"other"') for line in lines], "is damaged"),
        (lambda lines: [lines[0].replace('"scale":2', '"scale":4'), *lines[1:]], "log of another output"),
        (lambda lines: [], "is not an action log"),
    ],
)
def test_a_damaged_log_gets_one_clear_line_and_no_page(copied, tmp_path, damage, words):
    output, slide, log = copied
    log.write_text("".join(damage(log.read_text().splitlines(keepends=True))))
    result = run(output, "--source", slide, "-o", tmp_path / "report.html")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert words in result.stderr
    assert set(tmp_path.iterdir()) == {output, log}


def test_files_are_replaced_only_when_asked_and_inputs_never(made, tmp_path):
    output, slide = made
    (page := tmp_path / "report.html").write_text("mine")
    assert "--overwrite replaces it" in run(output, "--source", slide, "-o", page).stderr
    assert run(output, "--source", slide, "-o", slide, "--overwrite").exit_code == 2
    wsisr.tile(slide, store := tmp_path / "kept.ome.zarr", threads=1)
    result = run(output, "--source", store, "-o", page, "--geojson", store / "zarr.json", "--overwrite")
    assert "would change the input" in result.stderr
    assert page.read_text() == "mine"
    assert run(output, "--source", store, "-o", page, "--overwrite").exit_code == 0
    assert page.read_text().startswith("<!doctype html>")
    assert set(tmp_path.iterdir()) == {page, store}


def test_another_source_is_refused(made, tmp_path):
    with pytest.raises(wsisr.WsisrError, match="is not the slide"):
        wsisr.report(made[0], svs(tmp_path / "other.svs", texture(640, 384)), tmp_path / "report.html")


def test_a_report_does_not_load_torch(made, tmp_path):
    script = "import sys, wsisr; wsisr.report(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, *made, tmp_path / "r.html"]).returncode == 0


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_it_works_offline_and_a_hostile_title_stays_text(made, tmp_path):
    from playwright.sync_api import sync_playwright

    title = f"{made[1].name} </title><script>console.error(1)</script> {{{{ 7 * 7 }}}} "
    wsisr.report(*made, file := tmp_path / "report.html", title=title + os.fsdecode(b"\xff"))
    with sync_playwright() as playwright:
        page, complaints, requests = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert page.title() == page.text_content("h1") == f"{title}?"
        assert page.locator("b").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        slider = page.locator(".compare").first
        assert slider.bounding_box()["width"] == 256
        cut = []
        for x in (26, 230):
            slider.click(position={"x": x, "y": 100})
            cut.append(slider.locator(".before").evaluate("image => getComputedStyle(image).clipPath"))
        assert [float(re.search(r"([\d.]+)%", each)[1]) for each in cut] == pytest.approx([90, 10], abs=2)
        page.check("#zoom")
        assert slider.bounding_box()["width"] == 512
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
