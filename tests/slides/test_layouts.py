"""However a picture is laid out in a file, and whatever the header claims, it reads back as that picture."""

import multiprocessing
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

import slide_files as files
import vendor_files
import wsisr
from slide_files import distance, info_of, read_all
from support import cli, results, tissue
from wsisr.errors import SlideError
from wsisr.geometry import Region
from wsisr.slides import open_slide
from wsisr.slides.readers import dicom_series
from wsisr.writing.finished import read_provenance

PIXELS = tissue(232, 150, glass_from=180)
PLANES = PIXELS.transpose(2, 0, 1)
STACK = np.stack([gaussian_filter(PIXELS, blur, axes=(0, 1)) for blur in (2, 1, 0, 1.5)])
TILED = {"tile": (64, 64), "metadata": None}


def upright(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@settings(max_examples=60)
@given(
    tile=st.sampled_from([None, (64, 48)]),
    form=st.sampled_from(["interleaved", "planar", "channels", "imagej"]),
    codec=st.sampled_from([None, "zlib", "lzw", "zstd", "jpeg2000", "jpeg"]),
    bits=st.sampled_from([8, 8, 10, 12, 14, 16]),
    claimed=st.sampled_from([None, 8, 16]),
    orientation=st.integers(1, 8),
)
def test_any_tiff_layout(tmp_path_factory, tile, form, codec, bits, claimed, orientation):
    bits = 8 if codec == "jpeg" or form in ("channels", "imagej") else bits
    samples = PIXELS if bits == 8 else (PIXELS * ((2**bits - 1) / 255)).round().astype(np.uint16)
    axes = {"interleaved": "YXS", "planar": "SYX"}.get(form, "CYX")
    tifffile.imwrite(
        path := tmp_path_factory.getbasetemp() / "any.tif",
        samples if form == "interleaved" else samples.transpose(2, 0, 1),
        photometric="rgb" if "S" in axes else "minisblack",
        planarconfig="separate" if form == "planar" else None,
        metadata={"axes": axes} | ({"SignificantBits": claimed} if claimed else {}),
        extratags=[(274, "H", 1, orientation, False)],
        compression=codec,
        tile=tile,
        **{"imagej" if form == "imagej" else "ome": True},
    )
    expected, part = upright(PIXELS, orientation), Region(17, 33, 101, 70)
    with open_slide(path) as slide:
        whole = slide.read(slide.bounds)
        assert np.array_equal(slide.read(part), whole[part.within(slide.bounds)])
    assert distance(whole, expected) <= (4 if codec == "jpeg" else 0)


def test_a_turned_scan_records_it_swaps_its_pixel_size_and_fills_the_right_tile(tmp_path, out):
    tags = {"extratags": [(274, "H", 1, 6)], "resolution": (4e4, 2e4), "resolutionunit": "CENTIMETER"}
    path = files.corrupt_tile(files.tiff(tmp_path / "a.tif", PIXELS, compression="zlib", **tags), 1)
    result = wsisr.upscale(path, out, model="bicubic", fill_corrupt=True)
    assert (result.mpp, result.filled) == ((0.25, 0.125), (Region(86, 64, 64, 64),))
    assert read_provenance(out).orientation == 6


def test_the_real_depth_of_a_png_and_a_zarr(tmp_path):
    twelve = PIXELS.astype(np.uint16) * 16 + PIXELS // 16
    twelve[0, 0] = 40000
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(twelve))
    for path in (tmp_path / "a.png", files.foreign_zarr(tmp_path / "a.zarr", twelve, "yxc")):
        assert np.array_equal(read_all(path)[1:], PIXELS[1:])


def test_three_unnamed_channels_are_rgb_only_if_they_are_brightfield(tmp_path):
    padded = np.pad(PLANES, ((0, 0), (0, 0), (0, 400)))
    assert np.array_equal(
        read_all(files.foreign_zarr(tmp_path / "a.zarr", padded, "cyx", labels=()))[:, :232], PIXELS
    )
    for name, glowing in (("dark", 255 - PLANES), ("deep", PLANES.astype(np.uint16) * 257)):
        with pytest.raises(SlideError, match="3 separate channels"):
            open_slide(files.foreign_zarr(tmp_path / name, glowing, "cyx", labels=()))


def test_an_svs_whose_tag_contradicts_its_tiles(tmp_path):
    path = files.set_tag(files.svs(tmp_path / "a.svs", PIXELS), "PhotometricInterpretation", 2)
    assert distance(read_all(path), PIXELS) < 4


def test_bio_formats_planes_that_are_tagged_ycbcr(tmp_path):
    options = {"compression": "jpeg", "planarconfig": "separate", "software": "OME Bio-Formats 7.3.1"}
    path = files.set_tag(files.tiff(tmp_path / "a.tif", PLANES, **options), "PhotometricInterpretation", 6)
    assert distance(read_all(path), PIXELS) < 3


@pytest.mark.parametrize(
    ("tag", "encode"),
    [
        ("RGB", imagecodecs.jpeg8_encode),
        ("YBR_FULL_422", partial(imagecodecs.jpeg8_encode, outcolorspace="RGB")),
        ("RGB", partial(imagecodecs.jpeg2k_encode, codecformat="jp2")),
        ("YBR_ICT", partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=False, level=50)),
    ],
)
def test_a_dicom_frames_stream_decides_its_colours(tmp_path, tag, encode):
    path = files.dicom(tmp_path / "a.dcm", PIXELS, encode=encode, PhotometricInterpretation=tag)
    assert distance(read_all(path), PIXELS) < 3


def test_a_dicom_overview_with_no_scan_beside_it_is_a_scan_only_with_a_microscopes_pixels(tmp_path):
    def overview(name, pixels, mpp):
        return files.dicom(tmp_path / name / "a.dcm", pixels, flavour="OVERVIEW", mpp=mpp)

    overview("scan", PIXELS, 0.5), overview("coarse", PIXELS, 40), overview("whole glass", PIXELS[:70], 0.5)
    files.dicom(tmp_path / "scan" / "label.dcm", PIXELS[:80, :90], flavour="LABEL", mpp=1000)
    files.dicom(tmp_path / "scan" / "macro.dcm", PIXELS[:80], flavour="OVERVIEW", mpp=1000)
    (planned,) = wsisr.upscale_batch(tmp_path, tmp_path / "out", dry_run=True)
    assert (planned.input.parent.name, planned.mpp) == ("scan", (0.25, 0.25))


def test_opening_every_series_of_a_folder_reads_each_header_a_fixed_number_of_times(tmp_path, monkeypatch):
    paths = [files.dicom(tmp_path / f"{i}.dcm", PIXELS[:64, :64], series=f"1.{i}") for i in range(20)]
    reads, read = [], dicom_series.read_instance
    monkeypatch.setattr(dicom_series, "read_instance", lambda path: reads.append(path) or read(path))
    assert len({info_of(path).fingerprint for path in paths}) == 20 and len(reads) <= 3 * 20
    files.dicom(tmp_path / "late.dcm", PIXELS, series="1.0")
    assert info_of(paths[0]).size == (232, 150)


@pytest.mark.parametrize("is_ome", [True, False])
@pytest.mark.parametrize("mpp", [0.5, None])
def test_unnamed_levels_thumbnails_and_labels_are_no_scans(tmp_path, is_ome, mpp):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=is_ome) as writer:
        common = {"metadata": {} if is_ome else None}
        sized = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
        writer.write(PIXELS[:50, :90], **common)
        writer.write(PIXELS, tile=(64, 64), **common, **sized)
        writer.write(PIXELS[::2, ::2], tile=(64, 64), **common)
        writer.write(PIXELS[:88, :80], tile=(64, 64), **common)
    assert np.array_equal(read_all(path), PIXELS)
    with pytest.raises(SlideError, match="no scan 2"):
        open_slide(path, scan=2)


@pytest.mark.parametrize(
    ("text", "mpp"),
    [
        ("Aperio Image Library\n232x150 JPEG|AppMag = 20|MPP = 0.4990", 0.499),
        ("Motic V1.0.0 232x150|MPP = 0,26|Barcode = 7", 0.26),
        ("Aperio Image Library\n2320x1500 -> 232x150 - |MPP = 0.4990", None),
    ],
)
def test_the_pixel_size_in_a_vendors_text(tmp_path, text, mpp):
    path = files.tiff(tmp_path / "a.tif", PIXELS, tile=None, description=text, metadata=None)
    assert info_of(path).mpp == (mpp and (mpp, mpp))


@pytest.mark.parametrize(
    "places", ["", '<TiffData><UUID FileName="old.ome.tif">urn:uuid:1</UUID></TiffData>']
)
def test_ome_xml_that_does_not_say_where_the_pixels_are(tmp_path, places):
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image><Pixels '
        'DimensionOrder="XYCZT" Type="uint8" SizeX="232" SizeY="150" SizeC="3" SizeZ="1" SizeT="1" '
        f'PhysicalSizeX="0.3" PhysicalSizeY="0.3">{places}</Pixels></Image></OME>'
    )
    tifffile.imwrite(path := tmp_path / "a.tif", PLANES, photometric="minisblack", description=xml, **TILED)
    assert np.array_equal(read_all(path), PIXELS) and info_of(path).mpp == (0.3, 0.3)


def aperio_stack(path):
    with tifffile.TiffWriter(path) as writer:
        for plane in STACK:
            writer.write(plane, description="Aperio Image Library\n|MPP = 0.5", **TILED)


def dicom_of_planes(path):
    import pydicom

    for z, plane in enumerate(STACK):
        (origin := pydicom.Dataset()).ZOffsetInSlideCoordinateSystem = z
        files.dicom(
            path / str(9 - z),
            plane,
            encode=imagecodecs.jpeg2k_encode,
            TotalPixelMatrixOriginSequence=[origin],
        )


STACKS = {
    "a.ome.tif": lambda path: tifffile.imwrite(path, STACK, metadata={"axes": "ZYXS"}),
    "zc.ome.tif": lambda path: tifffile.imwrite(
        path, STACK.transpose(3, 0, 1, 2), photometric="minisblack", metadata={"axes": "CZYX"}
    ),
    "a.zarr": lambda path: files.foreign_zarr(path, STACK, "zyxc"),
    "a.svs": aperio_stack,
    "a.dcm": lambda path: files.dicom(path, STACK, encode=imagecodecs.jpeg2k_encode),
    "dicom": dicom_of_planes,
    "a.scn": lambda path: vendor_files.leica(path, (STACK, 0.5)),
    "a.czi": lambda path: vendor_files.czi(path, STACK),
}


@pytest.mark.parametrize("name", STACKS)
def test_the_sharpest_focal_plane_is_taken_unless_another_is_asked_for(tmp_path, name):
    STACKS[name](path := tmp_path / name)
    assert np.array_equal(read_all(path), PIXELS) and "focal plane 3 of 4" in info_of(path).notices[-1]
    assert np.array_equal(read_all(path, plane=2), STACK[1])
    assert (
        info_of(path, plane=2).fingerprint != info_of(path, plane=3).fingerprint == info_of(path).fingerprint
    )
    with pytest.raises(SlideError, match="no focal plane 5: it holds 4"):
        open_slide(path, plane=5)


def test_each_plane_gets_an_output_and_a_store_of_its_own(tmp_path):
    STACKS["a.ome.tif"](path := tmp_path / "a.ome.tif")
    options = ("-o", tmp_path / "out", "--model", "bicubic", "--json", "--store", tmp_path / "stores")
    runs = [
        results(cli("upscale", path, *options, *plane))[0] for plane in ((), ("--plane", 1), ("--plane", 3))
    ]
    assert [each["status"] for each in runs] == ["done", "done", "skipped"]
    for source in (path, *(tmp_path / "stores").glob("*plane1*")):
        assert wsisr.report(runs[1]["output"], source, tmp_path / "page.html", overwrite=True)


def test_a_leica_file_with_scans_at_two_magnifications(tmp_path):
    path = vendor_files.leica(tmp_path / "a.scn", ([PIXELS], 0.5), ([PIXELS[:80, :99]], 0.25))
    with pytest.raises(SlideError, match="holds 2 scans"):
        open_slide(path)
    assert np.array_equal(read_all(path, scan=1), PIXELS)
    assert (info_of(path, scan=2).mpp, info_of(path, scan=2).objective_power) == ((0.25, 0.25), 40)


def test_a_philips_file_gives_its_spacing_down_before_across(tmp_path):
    info = info_of(path := vendor_files.philips(tmp_path / "a.tiff", PIXELS, (0.5, 0.25)))
    assert (info.format, info.mpp) == ("Philips", (0.5, 0.25)) and np.array_equal(read_all(path), PIXELS)


def test_a_czi_in_jpeg_xr_is_white_where_it_was_not_scanned(tmp_path):
    path, expected = vendor_files.czi(tmp_path / "a.czi", [PIXELS], jpeg_xr=True, hole=16), PIXELS.copy()
    expected[:, 100:116] = 255
    assert distance(read_all(path), expected) < 1 and info_of(path).mpp == pytest.approx((0.25, 0.25))


def test_ventanas_overlapping_tiles_are_joined(tmp_path):
    path = vendor_files.ventana(tmp_path / "a.bif", PIXELS[:64])
    assert distance(read_all(path), PIXELS[:64]) < 3 and info_of(path).mpp == (0.465, 0.465)


inherited = {}


def read_inherited():
    return inherited["slide"].read(Region(0, 0, 232, 64))


def in_a_fork(path):
    with open_slide(path) as inherited["slide"]:
        inherited["slide"].read(Region(0, 0, 9, 9))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply_async(read_inherited).get(60)


@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_process_reads_them_or_says_why_not_but_never_hangs(tmp_path):
    assert np.array_equal(in_a_fork(vendor_files.czi(tmp_path / "a.czi", [PIXELS])), PIXELS[:64])
    with pytest.raises(SlideError, match="start workers with spawn"):
        in_a_fork(vendor_files.ventana(tmp_path / "a.bif", PIXELS[:64]))
