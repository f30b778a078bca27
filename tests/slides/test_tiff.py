"""TIFF, OME-TIFF and SVS."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

import slide_files as files
from slide_files import distance, info_of, read_all, texture
from wsisr.errors import CorruptTileError, SlideError
from wsisr.geometry import Region
from wsisr.records import WAVELET_QUALITY, Degradation
from wsisr.slides import open_slide

PIXELS = texture()
PLANES = PIXELS.transpose(2, 0, 1)
GREY = PIXELS[..., 1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.tif"


def ome(path, array, axes, **metadata):
    photometric = "rgb" if "S" in axes else "minisblack"
    return files.tiff(path, array, ome=True, photometric=photometric, metadata={"axes": axes, **metadata})


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("tile", [64, None])
@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "zstd", "packbits", "jpeg2000"])
def test_lossless_tiffs_give_their_exact_pixels(path, compression, tile, planar):
    options = {"compression": compression, "rowsperstrip": 16, "predictor": compression == "lzw"}
    files.tiff(path, PLANES if planar else PIXELS, tile=tile, planarconfig=1 + planar, **options)
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(slide.bounds), PIXELS)
        assert np.array_equal(slide.read(Region(61, 13, 70, 55)), PIXELS[13:68, 61:131])
        assert slide.info.source_chunk == ((64, 64) if tile else (200, 16))
        assert slide.info.degradation == Degradation()


@pytest.mark.parametrize("tile", [64, None])
@pytest.mark.parametrize(
    ("compression", "arguments", "subsampling", "quality", "coding"),
    [
        ("jpeg", {"level": 70}, (2, 2), 70, "subsampled"),
        ("jpeg", {"level": 92}, (1, 1), 92, "ycbcr"),
        ("jpeg", {"level": 30, "outcolorspace": "rgb"}, (1, 1), 30, "rgb"),
        ("jpeg2000", {"level": 45, "reversible": False, "mct": True}, None, WAVELET_QUALITY, "ycbcr"),
        ("webp", {"level": 90, "lossless": False}, None, WAVELET_QUALITY, "subsampled"),
        ("webp", {"lossless": True}, None, 100, "rgb"),
    ],
)
def test_lossy_tiffs_say_what_they_went_through(
    path, tile, compression, arguments, subsampling, quality, coding
):
    options = {"compressionargs": arguments, "subsampling": subsampling, "rowsperstrip": 32}
    files.tiff(path, PIXELS, tile=tile, compression=compression, **options)
    assert distance(read_all(path), PIXELS) < 4
    assert info_of(path).degradation == Degradation(quality=quality, coding=coding)


def test_ycbcr_jpeg_that_is_tagged_rgb_is_not_pink(path):
    files.set_tag(files.tiff(path, PIXELS, compression="jpeg"), "PhotometricInterpretation", 2)
    assert distance(read_all(path), PIXELS) < 3


@pytest.mark.parametrize(
    "options",
    [
        {"coding": "rgb"},
        {"coding": "ycbcr"},
        {"coding": "subsampled"},
        {"compression": 33005, "compressionargs": {"level": 45, "reversible": False, "codecformat": "j2k"}},
        {"compression": "lzw"},
    ],
)
def test_svs_has_the_same_pixels_as_in_openslide(tmp_path, options):
    path = files.svs(tmp_path / "a.svs", PIXELS, **options)
    with openslide.OpenSlide(path) as reference:
        expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions))[..., :3]
    assert np.array_equal(read_all(path), expected)
    assert distance(expected, PIXELS) < 3
    assert info_of(path).mpp == (0.5, 0.5)
    assert files.PATIENT not in repr(info_of(path))


@pytest.mark.parametrize("planar", [False, True])
def test_one_uncompressed_strip_is_read_in_pieces(path, planar):
    pixels = texture(2100, 140)
    deep = (pixels.transpose(2, 0, 1) if planar else pixels).astype(np.uint16) * 257
    files.tiff(path, deep, tile=None, rowsperstrip=140, byteorder=">", planarconfig=1 + planar)
    assert info_of(path).source_chunk.area < 2100 * 140
    assert np.array_equal(read_all(path), pixels)


def test_grey_palette_bilevel_and_cmyk_become_rgb(path):
    def rgb(grey):
        return np.dstack([grey] * 3)

    assert np.array_equal(read_all(files.tiff(path, GREY)), rgb(GREY))
    assert np.array_equal(read_all(files.tiff(path, GREY, photometric="miniswhite")), rgb(255 - GREY))
    assert np.array_equal(read_all(files.tiff(path, GREY > 99, photometric=1)), rgb((GREY > 99) * 255))
    palette = texture(256, 1)[0]
    assert np.array_equal(
        read_all(files.tiff(path, GREY, colormap=palette.T * np.uint16(257))), palette[GREY]
    )
    inks = np.dstack([255 - PIXELS, 0 * GREY])
    assert np.array_equal(read_all(files.tiff(path, inks, photometric="separated")), PIXELS)


def test_twelve_bits_in_sixteen_are_not_dark(path):
    ome(path, np.rint(PIXELS / 255 * 4095).astype(np.uint16), "YXS", SignificantBits=12)
    assert np.array_equal(read_all(path), PIXELS)


@pytest.mark.parametrize(("alpha", "stored"), [("unassalpha", 100), ("assocalpha", 20)])
def test_alpha_is_composited_on_white(path, alpha, stored):
    files.tiff(path, np.full((9, 9, 4), (stored, 0, 0, 51), np.uint8), extrasamples=[alpha])
    assert read_all(path)[0, 0].tolist() == [224, 204, 204]


@pytest.mark.parametrize("build", [files.tiff, files.svs])
def test_unscanned_regions_are_white_not_black(path, build):
    pixels = read_all(files.change_tile(build(path, PIXELS), 5, lambda _: b""))
    assert (pixels[64:128, 64:128] == 255).all()
    assert distance(pixels[:64], PIXELS[:64]) < 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"\x07" * len(data),
        lambda data: data[:-90],
        lambda data: data[:-90] + bytes(90),
        lambda data: data[:-90] + data[-2:],
    ],
    ids=["overwritten", "cut", "zeroed", "cut-and-closed"],
)
@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "zlib"])
def test_a_damaged_tile_fails_with_its_position(path, compression, damage, capfd):
    files.change_tile(files.tiff(path, PIXELS, compression=compression), 6, damage)
    with open_slide(path) as slide:
        with pytest.raises(CorruptTileError, match=r"slide\.tif: corrupt tile at x=128, y=64") as caught:
            slide.read(slide.bounds)
        assert caught.value.region == Region(128, 64, 64, 64)
        assert distance(slide.read(Region(0, 0, 200, 64)), PIXELS[:64]) < 3
    assert capfd.readouterr().err == ""


def test_a_closed_file_is_not_taken_for_corrupt_tiles_and_filled(path):
    (slide := open_slide(files.tiff(path, PIXELS))).close()
    with pytest.raises(SlideError, match="closed"):
        slide.read_filling(slide.bounds)


def test_tissue_that_really_is_mid_grey_is_not_taken_for_a_cut_jpeg(path):
    grey = np.full((64, 64, 3), 128, np.uint8)
    assert np.array_equal(read_all(files.tiff(path, grey, compression="jpeg")), grey)


@pytest.mark.parametrize("build", [files.tiff, files.svs])
def test_a_truncated_file_is_refused_before_any_work(path, build):
    data = build(path, PIXELS).read_bytes()
    path.write_bytes(data[: len(data) // 3])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("ImageWidth", 2_000_000_000, "the limit is 4,000,000 a side"),
        ("TileWidth", 2**30, "decoded whole"),
        ("ImageWidth", 100_000, "lists 12 tiles"),
    ],
)
def test_an_absurd_header_is_refused_at_once(path, tag, value, message):
    with pytest.raises(SlideError, match=message):
        open_slide(files.set_tag(files.tiff(path, PIXELS, metadata=None), tag, value))


@pytest.mark.parametrize(
    ("axes", "metadata", "message"),
    [
        ("CYX", {"Channel": {"Name": ["TRITC", "FITC", "DAPI"]}}, "fluorescence"),
        ("CYX", {"Channel": {"EmissionWavelength": [600, 500, 400]}}, "fluorescence"),
        ("TYX", {}, "a time series of 3 frames"),
    ],
)
def test_stacks_and_fluorescence_are_refused_with_what_they_are(path, axes, metadata, message):
    with pytest.raises(SlideError, match=message):
        open_slide(ome(path, PLANES, axes, **metadata))


def test_undeclared_samples_and_floats_are_refused(path):
    with pytest.raises(SlideError, match="3 separate channels"):
        open_slide(files.tiff(path, PIXELS // 4, photometric="minisblack", planarconfig="contig"))
    with pytest.raises(SlideError, match="float32"):
        open_slide(files.tiff(path, PIXELS.astype(np.float32)))


def test_channels_declared_as_red_green_and_blue_are_one_picture(path):
    ome(path, PLANES[::-1], "CYX", Channel={"Name": ["Blue", "Green", "Red"]})
    assert np.array_equal(read_all(path), PIXELS)
    ome(path, PLANES, "CYX", Channel={"Color": [-16776961, 16711935, 65535]})
    assert np.array_equal(read_all(path), PIXELS)
    ome(path, PLANES[::-1], "CYX", Channel={"Color": [65535, 16711935, -16776961]})
    assert np.array_equal(read_all(path), PIXELS)
    with pytest.raises(SlideError, match="fluorescence"):
        open_slide(ome(path, PLANES // 4, "CYX", Channel={"Color": [65535, 16711935, -16776961]}))
    labels = [f"c:{channel}/3 - a.svs" for channel in (1, 2, 3)]
    tifffile.imwrite(path, PLANES, imagej=True, metadata={"axes": "CYX", "Labels": labels})
    assert np.array_equal(read_all(path), PIXELS)


def in_ome(length, unit):
    sizes = {f"PhysicalSize{axis}": length for axis in "XY"}
    return {"ome": True, "metadata": sizes | {f"{name}Unit": unit for name in sizes}}


@pytest.mark.parametrize(
    "options",
    [
        in_ome(5000, "Å"),
        in_ome(5e5, "pm"),
        in_ome(1, "pixel") | {"mpp": 0.5},
        {"imagej": True, "resolution": (2, 0.002), "metadata": {"unit": "um", "yunit": "nm"}},
        {"imagej": True, "resolution": (2, 2), "resolutionunit": "INCH", "metadata": {"unit": "um"}},
    ],
)
def test_half_a_micrometre_in_other_words(path, options):
    assert info_of(files.tiff(path, PIXELS, **options)).mpp == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("is_ome", [True, False])
@pytest.mark.parametrize("second", [texture(90, 140, 1), texture(seed=1)])
def test_a_second_scan_is_never_lost_silently(path, is_ome, second):
    with tifffile.TiffWriter(path, ome=is_ome) as writer:
        for pixels, name in ((PIXELS, "left"), (second, "right"), (texture(30, 20), "label image")):
            options = {"metadata": {"Name": name}} if is_ome else {"metadata": None, "description": name}
            writer.write(pixels, tile=(64, 64), **options)
    with pytest.raises(SlideError, match=r"holds 2 scans .*--scan N"):
        open_slide(path)
    with pytest.raises(SlideError, match="no scan 3"):
        open_slide(path, scan=3)
    assert np.array_equal(read_all(path, scan=1), PIXELS)
    assert np.array_equal(read_all(path, scan=2), second)
    assert info_of(path, scan=1).fingerprint != info_of(path, scan=2).fingerprint


@pytest.mark.parametrize("flag", [0, 1])
def test_a_pyramid_is_one_scan(path, flag):
    with tifffile.TiffWriter(path) as writer:
        for step in (1, 2, 4):
            writer.write(PIXELS[::step, ::step], tile=(32, 32), subfiletype=flag * (step > 1), metadata=None)
    assert bool(info_of(path).notices) != flag
    assert np.array_equal(read_all(path), PIXELS)


def test_an_overview_comes_from_the_reduced_levels_of_a_layout_like_wsisrs_own(path):
    marked = np.full((75, 100, 3), 7, np.uint8)
    with tifffile.TiffWriter(path, ome=True, bigtiff=True) as writer:
        writer.write(PIXELS, tile=(64, 64), subifds=1)
        writer.write(marked, tile=(64, 64), subfiletype=1)
    tifffile.imwrite(path, marked, append="force", tile=(64, 64), subfiletype=1, metadata=None, ome=False)
    with open_slide(path) as slide:
        assert (slide.overview(80) == 7).all()
        assert np.array_equal(slide.overview(200), PIXELS)


def test_only_plausible_pixel_sizes_are_believed(path):
    assert info_of(files.tiff(path, PIXELS, mpp=0.25)).mpp == pytest.approx((0.25, 0.25))
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.3}
    assert info_of(ome(path, PIXELS, "YXS", **sizes)).mpp == pytest.approx((0.25, 0.3))
    assert (info := info_of(files.tiff(path, PIXELS))).mpp is None and not info.notices
    for claimed in (0.001, 1000, 25400 / 72, 25400 / 600):
        info = info_of(files.tiff(path, PIXELS, mpp=claimed))
        assert info.mpp is None
        assert f"{claimed:.4g} µm" in info.notices[0]


def test_a_vendors_tiff_that_begins_with_an_untiled_label_reaches_openslide(path):
    xmp = b'<iScan Magnification="20" ScanRes="0.465"/>'
    with tifffile.TiffWriter(path) as writer:
        writer.write(
            texture(40, 30, 9), description="Label Image", metadata=None, extratags=[(700, "B", None, xmp)]
        )
        writer.write(PIXELS, tile=(64, 64), description="level=0 mag=20 quality=95", metadata=None)
    info = info_of(path)
    assert (info.format, info.mpp, info.objective_power) == ("Ventana", (0.465, 0.465), 20)
    assert np.array_equal(read_all(path), PIXELS)


def test_the_objective_is_the_one_that_the_ome_image_names(path):
    xml = tifffile.tiffcomment(ome(path, PIXELS, "YXS"))
    objectives = "".join(
        f'<Objective ID="Objective:{i}" NominalMagnification="{10 + 30 * i}"/>' for i in (0, 1)
    )
    xml = xml.replace("<Image ", f'<Instrument ID="Instrument:0">{objectives}</Instrument><Image ')
    assert info_of(files.set_tag(path, "ImageDescription", xml)).objective_power is None
    xml = xml.replace("<Pixels ", '<ObjectiveSettings ID="Objective:1"/><Pixels ')
    assert info_of(files.set_tag(path, "ImageDescription", xml)).objective_power == 40


def test_only_an_rgb_profile_is_kept(path):
    assert info_of(files.tiff(path, PIXELS, iccprofile=files.SRGB)).icc == files.SRGB
    assert info_of(files.tiff(path, GREY, iccprofile=files.SRGB.replace(b"RGB ", b"GRAY", 1))).icc is None


def test_many_threads_read_the_same_pixels_as_one(tmp_path):
    regions = [Region(x, y, 70, 70) for x, y in np.random.default_rng(0).integers(0, 80, (200, 2)).tolist()]
    whole = read_all(path := files.svs(tmp_path / "a.svs", PIXELS))
    with open_slide(path) as slide, ThreadPoolExecutor(8) as pool:
        for region, pixels in zip(regions, pool.map(slide.read, regions), strict=True):
            assert np.array_equal(pixels, whole[region.within(slide.bounds)])


@pytest.mark.parametrize(
    ("stored", "tagged"),
    [
        ((16, 235, 128, 240, 128, 240),) * 2,
        ((0, 255, 128, 255, 128, 255),) * 2,
        ((0, 255, 128, 255, 128, 255), (0, 255) * 3),
        ((0, 255, 128, 255, 128, 255), (0,) * 6),
    ],
)
def test_ycbcr_follows_its_reference_black_and_white_where_those_can_be_meant(path, stored, tagged):
    none, full = np.reshape(stored, (3, 2)).T
    ycbcr = np.asarray(Image.fromarray(PIXELS).convert("YCbCr")) - (0, 128, 128)
    samples = (ycbcr * (full - none) / (255, 127, 127) + none).round().astype(np.uint8)
    tifffile.imwrite(path, samples, photometric="ycbcr", subsampling=(1, 1), compression="zlib")
    files.set_tag(path, "ReferenceBlackWhite", tuple(part for code in tagged for part in (code, 1)))
    assert distance(read_all(path), PIXELS) < 2
    if stored == tagged:  # Pillow reads it through libtiff.
        assert distance(read_all(path), np.asarray(Image.open(path).convert("RGB"))) < 1
