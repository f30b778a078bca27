"""Colours come out right where tags and streams leave them open."""

from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import encaps, uid

import slide_files as files
from slide_files import distance, info_of, read_all, texture
from support import tissue
from wsisr.errors import SlideError
from wsisr.slides import open_slide
from wsisr.slides.vips import to_array, to_vips

PIXELS = tissue(232, 150, glass_from=180)
GREY = np.dstack([PIXELS[..., 1]] * 3)
PICTURES = {
    "tissue": PIXELS,
    "mid-tones": GREY // 3 + np.array([100, 70, 90], np.uint8),
    "even in red": np.dstack([texture()[..., 0] // 8 + 120, *[texture()[..., 1] // 4 + 70] * 2]),
    "blotches": texture(),
    "glass": np.full((64, 64, 3), 240, np.uint8),
    "dark": (255 - PIXELS) // 2,
}
UNTRANSFORMED = partial(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=False)


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


@pytest.mark.parametrize("stored", [ycbcr, np.asarray])
@pytest.mark.parametrize("name", PICTURES)
@pytest.mark.parametrize(
    ("build", "code", "mct"),
    [(files.tiff, 33004, True), (files.tiff, 33003, False), (files.svs, 33003, True)],
)
def test_jpeg_2000_in_a_tiff_may_hold_ycbcr_or_rgb_under_the_same_tags(
    tmp_path, build, code, mct, name, stored
):
    options = {"compression": code, "compressionargs": {"codecformat": "j2k", "mct": mct}}
    assert (
        distance(read_all(build(tmp_path / "a.tif", stored(PICTURES[name]), **options)), PICTURES[name]) < 2
    )


def test_the_miscoloured_levels_of_a_libvips_pyramid_are_not_shown(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for level, pixels in enumerate([ycbcr(PIXELS), ycbcr(ycbcr(PIXELS))[::2, ::2]]):
            writer.write(pixels, tile=(64, 64), compression=33004, subfiletype=level, metadata=None)
    with open_slide(path) as slide:
        assert distance(slide.overview(116), np.asarray(Image.fromarray(PIXELS).reduce(2))) < 3


@pytest.mark.parametrize("options", [{"compression": "webp"}, {"compression": "jpegxl"}])
def test_an_svs_in_a_codec_that_openslide_lacks(tmp_path, options):
    path = files.svs(tmp_path / "a.svs", PIXELS, **options)
    assert distance(read_all(path), PIXELS) < 3 and info_of(path).mpp == (0.5, 0.5)


def test_an_svs_of_twelve_bits_is_not_dark(tmp_path):
    path = files.svs(tmp_path / "a.svs", PIXELS.astype(np.uint16) * 16, compression="zlib")
    assert distance(read_all(path), PIXELS) < 1 and "12-bit" in info_of(path).notices[0]


@pytest.mark.parametrize(
    ("tag", "stored", "encode", "syntax"),
    [
        ("YBR_ICT", ycbcr, UNTRANSFORMED, None),
        ("YBR_ICT", np.asarray, UNTRANSFORMED, None),
        ("YBR_FULL", ycbcr, UNTRANSFORMED, None),
        ("YBR_FULL", ycbcr, partial(UNTRANSFORMED, codecformat="jp2", colorspace="sycc"), None),
        ("YBR_FULL", ycbcr, np.ndarray.tobytes, uid.ExplicitVRLittleEndian),
        ("RGB", np.asarray, np.ndarray.tobytes, uid.ImplicitVRLittleEndian),
        ("RGB", np.asarray, lambda frame: imagecodecs.jpegls_encode(frame.copy()), uid.JPEGLSLossless),
    ],
)
def test_dicom_codings(tmp_path, tag, stored, encode, syntax):
    path = files.dicom(
        tmp_path / "a", stored(PIXELS), encode=encode, syntax=syntax, PhotometricInterpretation=tag
    )
    assert distance(read_all(path), PIXELS) < 2


@pytest.mark.parametrize(
    ("encode", "syntax"),
    [
        (imagecodecs.jpeg8_encode, None),
        (imagecodecs.jpeg2k_encode, None),
        (imagecodecs.jpegls_encode, uid.JPEGLSLossless),
        (np.ndarray.tobytes, uid.ExplicitVRLittleEndian),
    ],
)
def test_grey_dicom(tmp_path, encode, syntax):
    tags = {"PhotometricInterpretation": "MONOCHROME2", "SamplesPerPixel": 1}
    path = files.dicom(tmp_path / "a", GREY, encode=lambda x: encode(x[..., 0].copy()), syntax=syntax, **tags)
    assert distance(read_all(path), GREY) < 2


def test_dicom_frames_in_several_fragments_with_no_table(tmp_path):
    whole, data = read_all(path := files.dicom(tmp_path / "a", PIXELS)), pydicom.dcmread(path)
    data.PixelData = encaps.encapsulate(list(encaps.generate_frames(data.PixelData)), 3, has_bot=False)
    data.save_as(path)
    assert np.array_equal(read_all(path), whole)


def test_sparse_dicom_that_openslide_would_miscolour_is_refused(tmp_path):
    tags = {"PhotometricInterpretation": "YBR_ICT", "DimensionOrganizationType": "TILED_SPARSE"}
    with pytest.raises(SlideError, match="wrong colour space"):
        read_all(files.dicom(tmp_path / "a", ycbcr(PIXELS), encode=UNTRANSFORMED, **tags))


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
def test_cmyk_is_read_through_its_profile(tmp_path, name):
    inks = to_vips(PIXELS).copy(interpretation="srgb").icc_transform("cmyk")
    image = Image.frombytes("CMYK", PIXELS.shape[1::-1], to_array(inks).tobytes())
    image.save(path := tmp_path / name, icc_profile=inks.get("icc-profile-data"))
    assert distance(read_all(path), to_array(inks.icc_transform("srgb"))) < 3
    assert info_of(path).icc is None


@pytest.mark.parametrize("stored", [ycbcr, np.asarray])
@pytest.mark.parametrize("compression", ["png", "webp", "jpegxl", "jpeg2000"])
def test_a_codec_gives_back_the_ycbcr_that_it_was_given(tmp_path, compression, stored):
    options = {"photometric": "ycbcr", "subsampling": (1, 1), "compression": compression}
    assert distance(read_all(files.tiff(tmp_path / "a.tif", stored(PIXELS), **options)), PIXELS) < 3
