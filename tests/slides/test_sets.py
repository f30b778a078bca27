"""Slides made of several files: MIRAX, DICOM and OME-Zarr."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaozarrs
import zarr

import slide_files as files
from slide_files import distance, info_of, read_all, texture
from wsisr import omezarr
from wsisr.errors import CorruptTileError, SlideError
from wsisr.geometry import Region, Size
from wsisr.records import Degradation
from wsisr.slides import open_slide

PIXELS = texture(192, 128)
PLANES = PIXELS.transpose(2, 0, 1)
STORE = {
    "kind": "store",
    "format": 1,
    "fingerprint": "1:abc",
    "quality": 30.0,
    "coding": "subsampled",
    "offset": [5, 7],
    "icc": base64.b64encode(files.SRGB).decode(),
}
both_versions = pytest.mark.parametrize("version", ["0.4", "0.5"])


def test_a_specimen_on_a_large_canvas_is_cropped_to_its_bounds(tmp_path):
    info = info_of(path := files.mirax(tmp_path / "a.mrxs", PIXELS))
    assert (info.format, info.size, info.offset, info.mpp) == ("MIRAX", (192, 128), (128, 64), (0.25, 0.26))
    assert info.degradation == Degradation(quality=85, coding="subsampled")
    assert distance(read_all(path), PIXELS) < 3


def test_unscanned_regions_take_the_slides_background_colour(tmp_path):
    path = files.mirax(tmp_path / "a.mrxs", PIXELS, missing=[(1, 0)], background=(250, 240, 230))
    assert (read_all(path)[:64, 64:128] == (250, 240, 230)).all()


def test_one_bad_tile_spoils_no_other_read_in_any_thread(tmp_path):
    whole = read_all(path := files.mirax(tmp_path / "a.mrxs", PIXELS))
    data = tmp_path / "a" / "Data0000.dat"
    head, _, tail = data.read_bytes().rpartition(b"\xff\xd8\xff")
    data.write_bytes(head + bytes(3) + tail)
    whole[64:, 128:] = 255
    regions = list(Region(0, 0, 192, 128).cells(Size(48, 64))) * 4
    with open_slide(path) as slide, ThreadPoolExecutor(8) as pool:
        results = list(pool.map(slide.read_filling, regions))
        for region, (pixels, _) in zip(regions, results, strict=True):
            assert np.array_equal(pixels, whole[region.within(slide.bounds)])
    assert {tile for _, tiles in results for tile in tiles} == {Region(128, 64, 64, 64)}


def test_every_file_of_a_set_counts_for_its_fingerprint_and_for_changes(tmp_path):
    with open_slide(path := files.mirax(tmp_path / "a.mrxs", PIXELS)) as slide:
        assert not slide.stamps.changed()
        with (tmp_path / "a" / "Data0000.dat").open("ab") as stream:
            stream.write(b"more")
        assert slide.stamps.changed()
        assert info_of(path).fingerprint != slide.info.fingerprint


def test_mirax_without_its_data_is_not_taken_for_its_thumbnail(tmp_path):
    path = files.mirax(tmp_path / "a.mrxs", PIXELS)
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(SlideError, match="data folder"):
        open_slide(path)


def test_a_dicom_series_is_the_same_slide_from_its_folder_and_from_any_file(tmp_path):
    paths = [
        tmp_path,
        files.dicom(tmp_path / "1", PIXELS[::2, ::2]),
        files.dicom(tmp_path / "2", PIXELS),
        files.dicom(tmp_path / "3", texture(64, 64), flavour="LABEL"),
    ]
    (info,) = {info_of(path) for path in paths}
    assert info.degradation == Degradation(quality=80, coding="subsampled")
    assert files.PATIENT not in repr(info)
    assert distance(read_all(paths[3]), PIXELS) < 3


def test_a_dicom_file_cut_in_its_header_does_not_open_as_its_next_level(tmp_path):
    files.dicom(tmp_path / "small.dcm", PIXELS[::2, ::2])
    data = (path := files.dicom(tmp_path / "full.dcm", PIXELS)).read_bytes()
    path.write_bytes(data[: data.index(b"\x48\0\x06\0")])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)


def test_two_dicom_series_in_a_folder_are_two_scans(tmp_path):
    files.dicom(tmp_path / "a.dcm", PIXELS)
    files.dicom(tmp_path / "b.dcm", PIXELS[:64], series="1.2.4")
    with pytest.raises(SlideError, match="2 scans"):
        open_slide(tmp_path)
    assert info_of(tmp_path, scan=2).size == (192, 64)


def test_a_folder_of_slides_is_not_taken_for_the_one_that_is_dicom(tmp_path):
    files.dicom(tmp_path / "a.dcm", PIXELS), files.svs(tmp_path / "b.svs", PIXELS)
    with pytest.raises(SlideError, match=r"several slides, such as b\.svs"):
        open_slide(tmp_path)
    assert info_of(tmp_path / "a.dcm").format == "DICOM"


def test_dicom_channels_and_lone_labels_are_refused(tmp_path):
    with pytest.raises(SlideError, match="label picture"):
        open_slide(files.dicom(tmp_path / "a.dcm", PIXELS, flavour="LABEL"))
    with pytest.raises(SlideError, match="4 separate channels"):
        open_slide(files.dicom(tmp_path / "a.dcm", PIXELS, NumberOfOpticalPaths=4))


@both_versions
@pytest.mark.parametrize("mpp", [0.5, None])
def test_what_wsisr_writes_is_valid_ome_zarr_that_others_can_read(tmp_path, version, mpp):
    pixels = texture(131, 77)
    path = files.own_zarr(tmp_path / "a.zarr", pixels, STORE, version=version, mpp=mpp)
    yaozarrs.validate_zarr_store(str(path))
    group = zarr.open_group(path, mode="r")
    assert np.array_equal(group["0"][:], pixels.transpose(2, 0, 1))
    assert group["1"].shape == (3, 39, 66)
    assert omezarr.read_attributes(path) == STORE
    assert np.array_equal(read_all(path), pixels)
    assert info_of(path).mpp == (mpp and (mpp, mpp))


@both_versions
def test_a_kept_store_stands_for_its_source(tmp_path, version):
    info = info_of(files.own_zarr(tmp_path / "a", PIXELS, STORE, version=version))
    assert (info.fingerprint, info.offset, info.icc) == ("1:abc", (5, 7), files.SRGB)
    assert info.degradation == Degradation(quality=30, coding="subsampled")


def test_a_store_from_a_newer_wsisr_says_so(tmp_path):
    with pytest.raises(SlideError, match="newer wsisr"):
        open_slide(files.own_zarr(tmp_path / "a.zarr", PIXELS, STORE | {"format": 3}))


@both_versions
def test_a_chunk_missing_from_wsisrs_own_zarr_is_a_corrupt_tile(tmp_path, version):
    path = files.own_zarr(tmp_path / "a.zarr", PIXELS, {"kind": "output", "icc": None}, version=version)
    (path / ("0/0/1/2" if version == "0.4" else "0/c/0/0/0")).unlink()
    with pytest.raises(CorruptTileError, match="missing") as caught:
        read_all(path)
    assert caught.value.region == (Region(128, 64, 64, 64) if version == "0.4" else Region(0, 0, 64, 64))


@pytest.mark.parametrize(
    ("array", "axes", "options"),
    [
        (PLANES[None, :, None], "tczyx", {"labels": ("Channel 0", "Channel 1", "Channel 2")}),
        (PLANES.astype(np.uint16) * 257, "cyx", {"version": "0.5"}),
        (PLANES, "cyx", {"version": "0.5", "shards": (3, 128, 128)}),
        (PIXELS[..., ::-1], "yxc", {"labels": "BGR"}),
    ],
)
def test_other_peoples_ome_zarr_is_read(tmp_path, array, axes, options):
    path = files.foreign_zarr(tmp_path / "a.zarr", array, axes, **options)
    other = files.foreign_zarr(tmp_path / "b.zarr", array // 2, axes, **options)
    assert np.array_equal(read_all(path), PIXELS)
    assert (info_of(path).mpp, info_of(path).source_chunk) == ((0.25, 0.25), (64, 64))
    assert info_of(path).fingerprint != info_of(other).fingerprint
    assert omezarr.read_attributes(path) is None


@pytest.mark.parametrize(
    ("axes", "labels", "message"),
    [("cyx", ("Cy5", "FITC", "DAPI"), "fluorescence"), ("tyx", (), "time series")],
)
def test_zarr_stacks_and_fluorescence_are_refused(tmp_path, axes, labels, message):
    with pytest.raises(SlideError, match=message):
        open_slide(files.foreign_zarr(tmp_path / "a.zarr", PLANES, axes, labels=labels))


def test_a_bioformats2raw_label_is_no_scan_but_a_second_series_is(tmp_path):
    zarr.create_group(path := tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    files.foreign_zarr(path / "0", PLANES, "cyx")
    files.foreign_zarr(path / "1", PLANES[:, :9], "cyx", name="label image")
    assert info_of(path).size == (192, 128)
    files.foreign_zarr(path / "2", PLANES[0, :20], "yx")
    with pytest.raises(SlideError, match="2 scans"):
        open_slide(path)
    assert (read_all(path, scan=2) == PIXELS[:20, :, :1]).all()


def test_an_ome_zarr_that_holds_only_a_label_is_refused_unless_it_is_asked_for(tmp_path):
    label = files.foreign_zarr(tmp_path / "a.zarr", files.texture().transpose(2, 0, 1), "cyx", name="label")
    (label / ".zattrs").write_text((label / ".zattrs").read_text().replace("250", "20000"))
    with pytest.raises(SlideError, match="--scan 1"):
        read_all(label)
    assert np.array_equal(read_all(label, scan=1), files.texture())
