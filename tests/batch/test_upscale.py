"""One slide in, one image and its log out."""

import errno
import getpass
import json
import os
import pty
import socket
import subprocess
from collections import namedtuple

import numpy as np
import pytest
import tifffile
from PIL import Image

import slide_files
import wsisr
from slide_files import PATIENT, SHARED, SRGB, distance, needs_shared, read_all
from support import WSISR, cli, levels, log, png, results, tissue
from wsisr.errors import CorruptTileError, ModelError, OutputError, SlideError, UsageError, WsisrError
from wsisr.evaluation.metrics import psnr
from wsisr.geometry import Region
from wsisr.records import BEYOND_LIGHT
from wsisr.writing.finished import read_provenance


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_command_writes_an_image_its_log_and_a_summary(slide, out):
    done = cli("upscale", slide, "-o", out)
    assert names(out.parent) == [slide.name, "out.actions.jsonl", out.name]
    assert [level.shape[:2] for level in levels(out)] == [(1000, 1400), (500, 700), (250, 350)]
    assert all(fact in done.stdout for fact in ("1400×1000", "0.25 µm", "stopped early", " s"))
    assert done.stderr == ""
    assert "star-rl" in cli("info", out).stdout


def test_a_terminal_gets_a_progress_bar_with_the_rate(slide, out):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([WSISR, "upscale", slide, "-o", out], stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # A terminal ends with an error, not with an empty read.
            while True:
                shown += os.read(ours, 4096)
    assert process.returncode == 0
    assert b"out.ome.tiff" in shown and b"MP/s" in shown


@needs_shared
def test_the_real_slide_doubles_and_leaves_its_label_behind(out):
    source = SHARED / "slides" / "CMU-1-Small-Region.svs"
    result = wsisr.upscale(source, out)
    assert (result.size, result.mpp) == ((4440, 5934), (0.2495, 0.2495))
    assert not any(
        word in out.read_bytes() for word in (b"Aperio", b"CMU-1", b"ScanScope", b"macro", b"label")
    )
    tiles = log(out)[1]
    assert len({len(tile["patches"]) for tile in tiles if tile["stop"] == "tpm"}) > 3
    assert {len(tile["patches"]) for tile in tiles if tile["stop"] == "glass"} == {0}


@needs_shared
@pytest.mark.parametrize(
    ("name", "mpp", "notice"),
    [
        ("tcga-cr-7395-01a-01-ts1.svs", None, None),
        ("test3-DAPI-2-(387).ndpi", 0.1141, "brightfield"),
        ("CMU-1-Small-Region.jpeg.tiff", None, "0.00499"),
    ],
)
def test_other_peoples_slides_keep_what_is_true_of_them(out, name, mpp, notice):
    source = SHARED / "slides" / name
    result = wsisr.upscale(source, out, model="linear", region=(0, 0, 900, 900))
    before, after = slide_files.info_of(source), slide_files.info_of(out)
    assert after.icc == before.icc
    assert after.mpp == (mpp and pytest.approx((mpp, mpp), abs=1e-3))
    assert notice is None or sum(notice in each for each in result.notices) == 1


@pytest.mark.parametrize("name", ["out.ome.tiff", "out.ome.zarr"])
def test_nothing_written_can_identify_a_patient_or_a_machine(slide, tmp_path, name):
    model = tmp_path / "dr-jones.safetensors"
    model.write_bytes(wsisr.load_model("linear").to_bytes())
    wsisr.upscale(slide, tmp_path / "made" / name, store=tmp_path / "made" / "store", model=model)
    written = b"".join(path.read_bytes() for path in (tmp_path / "made").rglob("*") if path.is_file())
    secrets = [PATIENT, "Aperio", "case-4711", "dr-jones", tmp_path.name, f"/{getpass.getuser()}/"]
    assert not [text for text in [*secrets, f'"{socket.gethostname()}"'] if text.encode() in written]
    assert b"research use" in written


def test_every_pixel_of_the_output_is_in_exactly_one_tile_of_the_log(slide, out):
    wsisr.upscale(slide, out, region=(33, 71, 601, 402), block=512)
    header, tiles = log(out)
    covered = np.zeros((804, 1202), int)
    for tile in tiles:
        place = Region(tile["x"], tile["y"], tile["width"], tile["height"])
        covered[place.y : place.bottom, place.x : place.right] += 1
        for patch in tile["patches"]:
            assert place.contains(Region(patch["x"], patch["y"], patch["width"], patch["height"]))
            assert patch["probability"] >= 0.5
            for step in patch["steps"]:
                assert sum(step["counts"]) == patch["width"] * patch["height"]
                assert (len(step["counts"]), len(step["strengths"])) == (10, 6)
    assert (covered == 1).all() and sum(tile["width"] * tile["height"] for tile in tiles) == covered.size
    assert any(tile["patches"] for tile in tiles)
    assert (header["format"], len(header["actions"])) == (1, 10)


@pytest.mark.parametrize(
    ("subsampling", "compression"), [("4:2:0", "jpeg"), ("4:4:4", "jpeg-rgb"), (None, "jpeg-rgb")]
)
def test_with_a_quality_chroma_is_subsampled_only_where_the_source_already_was(
    tmp_path, out, subsampling, compression
):
    source = tmp_path / ("in.jpg" if subsampling else "in.png")
    Image.fromarray(tissue(90, 70)).save(source, subsampling=subsampling)
    wsisr.upscale(source, out, model="linear", quality=90)
    assert read_provenance(out).compression == compression


def test_bicubic_is_pillows(tmp_path, out):
    pixels = tissue(300, 200)
    wsisr.upscale(png(tmp_path / "in.png", pixels), out, model="bicubic", scale=4, compression="deflate")
    expected = np.asarray(Image.fromarray(pixels).resize((1200, 800), Image.Resampling.BICUBIC))
    assert psnr(expected[8:-8, 8:-8], levels(out)[0][8:-8, 8:-8]) > 60


class TestExistingFiles:
    def test_the_same_run_again_is_skipped(self, slide, out):
        wsisr.upscale(slide, out, model="linear")
        before = out.stat()
        assert (
            wsisr.upscale(slide.rename(slide.with_name("moved.svs")), out, model="linear").status == "skipped"
        )
        assert out.stat().st_mtime_ns == before.st_mtime_ns

    def test_other_settings_fail_with_what_differs_until_overwrite(self, slide, out):
        wsisr.upscale(slide, out, model="linear")
        before = out.read_bytes()
        with pytest.raises(OutputError, match=r"blur as measured, not 0\.4"):
            wsisr.upscale(slide, out, model="linear", blur=0.4)
        assert out.read_bytes() == before
        wsisr.upscale(slide, out, model="linear", blur=0.4, overwrite=True)
        assert read_provenance(out).blur == log(out)[0]["provenance"]["blur"] == 0.4

    @pytest.mark.parametrize("name", ["out.ome.tiff", "out.actions.jsonl"])
    def test_a_strangers_file_is_not_replaced(self, slide, out, name):
        (out.parent / name).write_text("precious")
        with pytest.raises(OutputError, match="--overwrite"):
            wsisr.upscale(slide, out, model="linear")
        assert names(out.parent) == [slide.name, name]
        assert (out.parent / name).read_text() == "precious"

    def test_a_folder_of_other_files_is_never_replaced(self, slide, tmp_path):
        kept = png(tmp_path / "x.ome.zarr" / "precious.png", tissue(8, 8))
        with pytest.raises(OutputError, match="other files"):
            wsisr.upscale(slide, kept.parent, overwrite=True)
        assert kept.exists()

    def test_what_a_viewer_added_to_an_ome_zarr_is_never_replaced(self, slide, tmp_path):
        output = wsisr.upscale(slide, tmp_path / "x.ome.zarr", model="bicubic").output
        (output / "labels").mkdir()
        assert wsisr.upscale(slide, output, model="bicubic").status == "skipped"
        with pytest.raises(OutputError, match="other files"):
            wsisr.upscale(slide, output, model="bicubic", overwrite=True)

    def test_update_replaces_only_what_differs(self, slide, out):
        runs = [("bicubic", None), ("bicubic", 3), ("linear", None), ("linear", None)]
        statuses = [wsisr.upscale(slide, out, model=m, patches=p, update=True).status for m, p in runs]
        assert statuses == ["done", "skipped", "done", "skipped"]

    def test_overwrite_makes_a_kept_store_again(self, slide, tmp_path, out):
        wsisr.upscale(slide, out, model="bicubic", store=tmp_path / "kept")
        before = (tmp_path / "kept" / "zarr.json").stat().st_mtime_ns
        wsisr.upscale(slide, out, model="bicubic", store=tmp_path / "kept", overwrite=True)
        assert (tmp_path / "kept" / "zarr.json").stat().st_mtime_ns > before
        with pytest.raises(WsisrError, match="another pixel size"):
            wsisr.tile(slide, tmp_path / "kept", mpp=2)
        with pytest.raises(UsageError, match=r"kept\.ome\.zarr"):
            wsisr.tile(slide, tmp_path / "kept.ome.tiff")

    @pytest.mark.parametrize("alias", [None, os.symlink, os.link])
    def test_the_input_is_never_replaced(self, tmp_path, out, alias):
        source = slide_files.tiff(out, tissue(80, 80))
        before = out.read_bytes()
        if alias:
            alias(out, source := tmp_path / "alias.tif")
        with pytest.raises(OutputError, match="input"):
            wsisr.upscale(source, out, overwrite=True)
        assert out.read_bytes() == before

    def test_a_twin_with_the_other_ending_keeps_its_log(self, slide, out):
        wsisr.upscale(slide, out, model="linear")
        with pytest.raises(OutputError, match="belongs to"):
            wsisr.upscale(slide, out.with_suffix(".tif"), model="bicubic", overwrite=True)
        assert log(out)[0]["provenance"]["model"] == "linear"

    def test_an_image_without_its_log_is_not_done(self, slide, out):
        wsisr.upscale(slide, out, model="linear")
        out.with_name("out.actions.jsonl").unlink()
        with pytest.raises(OutputError, match="log is missing"):
            wsisr.upscale(slide, out, model="linear")

    def test_a_failed_overwrite_leaves_the_old_output(self, slide, out):
        wsisr.upscale(slide, out, model="linear")
        before = out.read_bytes()
        with pytest.raises(CorruptTileError):
            wsisr.upscale(slide_files.corrupt_tile(slide, 30) or slide, out, model="linear", overwrite=True)
        assert out.read_bytes() == before


class TestBadInput:
    @pytest.mark.parametrize("kind", ["missing", "text", "corrupt"])
    def test_one_line_names_the_file_and_nothing_is_left(self, slide, out, kind):
        slide_files.corrupt_tile(slide, 13)
        source = {
            "missing": out.with_name("nowhere.svs"),
            "text": out.with_name("notes.txt"),
            "corrupt": slide,
        }[kind]
        out.with_name("notes.txt").write_text("hello")
        (line,) = cli("upscale", source, "-o", out, status=1).stderr.splitlines()
        assert source.name in line
        assert kind != "corrupt" or "128" in line
        assert names(out.parent) == [slide.name, "notes.txt"]

    @pytest.mark.parametrize(
        ("arguments", "said"),
        [
            (["-o", "x.tiff"], "x.ome.tiff"),
            (["-o", "x.zarr"], "x.ome.zarr"),
            (["-o", "x", "--blur", "nan"], "--blur"),
            (["-o", "x", "--region", "1,2,3"], "X,Y,W,H"),
            (["-o", "x", "--region", "1,2,0,4"], "area"),
            (["-o", "x", "--mpp", "1000"], "--mpp"),
            (["-o", "x", "--shard", "3/2"], "shard"),
            (["-o", "x", "--device", "cuda:63"], "cuda:63"),
        ],
    )
    def test_wrong_usage_exits_2(self, slide, tmp_path, arguments, said):
        assert said in cli("upscale", slide, *arguments, status=2, cwd=tmp_path).stderr

    def test_a_region_outside_the_slide_is_refused(self, slide, out):
        with pytest.raises(SlideError, match="700×500"):
            wsisr.upscale(slide, out, region=(600, 0, 101, 10))

    def test_an_unknown_model_lists_the_known_ones(self, slide, out):
        with pytest.raises(ModelError, match="rcnn-large"):
            wsisr.upscale(slide, out, model="esrgan")

    def test_corrupt_tiles_can_be_filled_and_are_listed(self, slide, out):
        slide_files.corrupt_tile(slide, 13)
        (result,) = results(cli("upscale", slide, "-o", out, "--fill-corrupt", "--json"))
        assert result["filled"] == [[128, 64, 64, 64]]
        assert levels(out)[0][150:230, 280:360].min() >= 253
        assert [(tile["x"], tile["y"]) for tile in log(out)[1] if tile.get("filled")] == [(256, 0)]

    def test_a_file_that_changes_while_it_is_read_fails(self, slide, out):
        with pytest.raises(SlideError, match="changed"):
            wsisr.upscale(slide, out, model="bicubic", watch=lambda _: os.utime(slide, ns=(1, 1)))
        assert names(out.parent) == [slide.name]

    def test_too_little_disk_is_refused_before_any_work(self, slide, out, monkeypatch):
        monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(50_000))
        with pytest.raises(OutputError, match="MB are free"):
            wsisr.upscale(slide, out, watch=lambda _: pytest.fail("work began"))

    def test_an_output_that_cannot_be_written_names_the_cause(self, slide):
        with pytest.raises(OutputError, match=os.strerror(errno.ENOTDIR)):
            wsisr.upscale(slide, slide / "out.ome.tiff")


class TestPixelSize:
    def test_a_target_picks_the_scale_and_the_true_size_is_written(self, slide, out):
        result = wsisr.upscale(slide, out, model="bicubic", target_mpp=0.13, region=(0, 0, 50, 40))
        assert (result.size, slide_files.info_of(out).mpp) == ((200, 160), (0.125, 0.125))
        assert result.notices == (BEYOND_LIGHT,)

    def test_a_target_that_no_scale_reaches_says_which_can_be_had(self, slide, out):
        with pytest.raises(SlideError, match=r"0\.25, 0\.125, 0\.0625"):
            wsisr.upscale(slide, out, target_mpp=0.18)
        with pytest.raises(UsageError):
            wsisr.upscale(slide, out, target_mpp=0.25, scale=2)

    def test_numbers_from_numpy_are_written_as_numbers(self, slide, out):
        options = {"mpp": np.float32(1.5), "scale": np.int64(2), "region": np.array([0, 0, 20.0, 20])}
        wsisr.upscale(slide, out, threshold=np.float32(0.5), **options)
        assert b'PhysicalSizeX="0.75"' in out.read_bytes()
        with pytest.raises(UsageError, match="x, y, width and height"):
            wsisr.upscale(slide, out, region=(1, 2, 3))

    def test_none_is_invented_but_one_can_be_given(self, tmp_path, out):
        source = png(tmp_path / "in.png", tissue(40, 40))
        wsisr.upscale(source, out, model="bicubic")
        assert slide_files.info_of(out).mpp is None and b"PhysicalSize" not in out.read_bytes()
        wsisr.upscale(source, out, model="bicubic", mpp=2, overwrite=True)
        assert slide_files.info_of(out).mpp == (1, 1)


def test_a_profile_is_copied_or_applied_but_never_both(tmp_path, out):
    swapped = SRGB.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")
    pixels = tissue(96, 96)
    source = slide_files.tiff(tmp_path / "in.tif", pixels, iccprofile=swapped)
    wsisr.upscale(source, out, model="bicubic", compression="deflate")
    with tifffile.TiffFile(out) as tiff:
        assert tiff.pages.first.iccprofile == swapped
    kept = read_all(out)
    wsisr.upscale(source, out, model="bicubic", compression="deflate", srgb=True, overwrite=True)
    assert slide_files.info_of(out).icc is None
    assert distance(read_all(out), kept[..., ::-1]) < 1 < distance(read_all(out), kept)


def test_a_kept_store_stands_for_its_source(slide, tmp_path, out):
    store = tmp_path / "kept.ome.zarr"
    assert json.loads(cli("tile", slide, "-o", store, "--json").stdout)["status"] == "done"
    assert np.array_equal(read_all(store), read_all(slide))
    wsisr.upscale(store, out)
    assert wsisr.upscale(slide, out).status == "skipped"
    other = tmp_path / "other.ome.tiff"
    wsisr.upscale(slide, other, store=tmp_path / "second")
    assert np.array_equal(levels(other)[0], levels(out)[0])
    assert np.array_equal(read_all(tmp_path / "second"), read_all(slide))
    with pytest.raises(OutputError, match="not a store of this source"):
        wsisr.upscale(png(tmp_path / "in.png", tissue(9, 9)), out, store=store, overwrite=True)
