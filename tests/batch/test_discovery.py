"""Finding the slides among whatever a scanner leaves in a folder."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import slide_files as files
from wsisr.batch.discovery import discover
from wsisr.records import PARTIAL_SUFFIX

PIXELS = files.texture(128, 64)


def put(path, content=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def picture(path):
    Image.fromarray(PIXELS).save(put(path))
    return path


def slides(*paths):
    return [str(found.relative) for found in discover(paths) if not found.passed_over and not found.error]


def reasons(*paths):
    return {str(found.relative): found.passed_over for found in discover(paths) if found.passed_over}


@pytest.fixture
def sets(tmp_path):
    files.mirax(tmp_path / "m.mrxs", PIXELS)
    files.own_zarr(tmp_path / "z.ome.zarr", PIXELS, {})
    files.dicom(tmp_path / "d" / "0", PIXELS[:32, :64])
    files.dicom(tmp_path / "d" / "1", PIXELS)
    files.dicom(tmp_path / "d" / "2", PIXELS[:, :64], flavour="LABEL")
    files.dicom(tmp_path / "d" / "3", PIXELS, series="1.2.4")
    picture(tmp_path / "v" / "a.jpg"), put(tmp_path / "v" / "a.opt")
    put(
        tmp_path / "v" / "a.vms",
        b"[Virtual Microscope Specimen]\r\nImageFile=a.jpg\r\nOptimisationFile=a.opt\r\n",
    )
    return tmp_path


def test_folders_are_walked_in_order_and_each_slide_comes_once(tmp_path):
    for name in ("b/2.svs", "b/1 [é].SVS", "a/x/no ending", "c.svs"):
        files.svs(put(tmp_path / name), PIXELS)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "0link").symlink_to(tmp_path / "b")
    expected = ["c.svs", "a/x/no ending", "b/1 [é].SVS", "b/2.svs"]
    assert slides(tmp_path) == slides(tmp_path, tmp_path / "b", tmp_path / "a/../c.svs") == expected
    assert slides(tmp_path / "b" / "2.svs") == ["2.svs"]


def test_a_set_of_files_is_one_slide(sets):
    assert slides(sets) == ["m.mrxs", "z.ome.zarr", "d/1", "d/3", "v/a.vms"]
    assert reasons(sets)["d/2"] == "a DICOM label picture"


def test_a_list_of_every_file_gives_the_same_slides_as_the_folder(sets, monkeypatch):
    monkeypatch.chdir(sets)
    expected = {found.path for found in discover([Path()]) if not found.passed_over}
    everything = [path for path in Path().rglob("*") if path.is_file()]
    assert sorted(found.path for found in discover(everything)) == sorted(expected)
    assert {found.path for path in everything for found in discover([path])} == expected


def test_what_is_no_slide_is_passed_over_with_the_reason(tmp_path):
    put(tmp_path / "notes.txt"), put(tmp_path / "._a.svs", b"\0\x05\x16\x07")
    os.mkfifo(tmp_path / "pipe.svs")
    files.tiff(tmp_path / "out.ome.tiff", PIXELS, software="wsisr 0.1")
    files.own_zarr(tmp_path / "out.ome.zarr", PIXELS, {"kind": "output"})
    files.svs(put(tmp_path / f"out{PARTIAL_SUFFIX}" / "a.svs"), PIXELS)
    files.dicom(tmp_path / "label.dcm", PIXELS, flavour="LABEL")
    expected = {
        "._a.svs": "macOS metadata (AppleDouble)",
        "label.dcm": "a DICOM label picture",
        "notes.txt": "not an image",
        "out.ome.tiff": "an output of wsisr",
        "out.ome.zarr": "an output of wsisr",
        f"out{PARTIAL_SUFFIX}": "unfinished work of wsisr",
        "pipe.svs": "not a regular file",
    }
    assert reasons(tmp_path) == reasons(*tmp_path.iterdir()) == expected
    assert slides(tmp_path) == slides(*tmp_path.rglob("*")) == []


def test_pictures_beside_slides_and_kept_stores_run_only_when_named(tmp_path):
    files.svs(tmp_path / "a.svs", PIXELS)
    named = picture(tmp_path / "a_label.jpg"), files.own_zarr(tmp_path / "s.zarr", PIXELS, {"kind": "store"})
    assert slides(tmp_path) == ["a.svs"]
    assert list(reasons(tmp_path)) == slides(named[0]) + slides(named[1]) == ["a_label.jpg", "s.zarr"]
    assert slides(tmp_path, *named) == ["a.svs", "s.zarr"]


def test_a_folder_of_pictures_still_runs_once_it_holds_outputs(tmp_path):
    (
        picture(tmp_path / "a.png"),
        files.tiff(tmp_path / "b.tif", PIXELS, tile=None),
        put(tmp_path / "c.jpg", b""),
    )
    files.tiff(tmp_path / "a.ome.tiff", PIXELS, software="wsisr 0.1")
    assert slides(tmp_path) == ["a.png", "b.tif", "c.jpg"]


def test_a_slide_that_cannot_be_read_is_kept_so_that_it_fails(tmp_path):
    names = ["a.svs", "b.czi", "c.vsi", "d.isyntax", "e.dcm", "f.NDPI", "g.mrxs"]
    for name in names:
        put(tmp_path / name, b"")
    put(tmp_path / "h.tif", b"II*\0\xff\xff"), put(tmp_path / "i", bytes(128) + b"DICM\xff")
    put(tmp_path / "j.zarr" / "0")
    assert slides(tmp_path) == [*names, "h.tif", "i", "j.zarr"]


def test_the_channels_of_an_ndpis_set_are_not_slides_of_their_own(tmp_path):
    put(tmp_path / "a-DAPI.ndpi"), put(tmp_path / "a-FITC.ndpi")
    put(
        tmp_path / "a.ndpis",
        b"[NanoZoomer Digital Pathology Image Set]\nImage0=a-DAPI.ndpi\nImage1=a-FITC.ndpi",
    )
    assert slides(tmp_path) == ["a.ndpis"]
    assert slides(tmp_path / "a-DAPI.ndpi") == ["a-DAPI.ndpi"]


def test_missing_paths_and_broken_links_are_errors(tmp_path):
    (tmp_path / "link.svs").symlink_to("nowhere")
    errors = [found.error for found in discover([tmp_path / "gone", tmp_path])]
    assert errors == [f"{tmp_path / name}: no such file or directory" for name in ("gone", "link.svs")]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any folder")
def test_an_unreadable_folder_is_an_error_and_the_rest_goes_on(tmp_path):
    (tmp_path / "a").mkdir(mode=0)
    picture(tmp_path / "b" / "c.png")
    locked, rest = discover([tmp_path])
    (tmp_path / "a").chmod(0o700)
    assert locked.error == f"{tmp_path / 'a'}: permission denied"
    assert rest.relative == Path("b/c.png")


def test_no_slide_decoder_is_loaded_into_the_parent_process(sets):
    files.svs(sets / "a.svs", PIXELS)
    script = (
        "import sys, pathlib; from wsisr.batch.discovery import discover;"
        "list(discover([pathlib.Path(sys.argv[1])]));"
        "print(sorted({'openslide', 'imagecodecs._jpeg8', 'pyvips', 'zarr', 'torch'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script, sets], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")
