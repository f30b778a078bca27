"""Slides that other people made."""

import re

import numpy as np
import openslide
import pytest
from tifffile import TiffFile

from slide_files import SHARED, distance, info_of, needs_shared, read_all
from wsisr.errors import CorruptTileError, SlideError
from wsisr.evaluation.metrics import psnr
from wsisr.geometry import Region
from wsisr.slides import open_slide
from wsisr.slides.files import File
from wsisr.slides.readers.tiff import TiffSlide
from wsisr.slides.readers.tiff_scans import Layout

pytestmark = needs_shared
SLIDES = SHARED / "slides"
CMU, TCGA, NDPI = "CMU-1-Small-Region.svs", "tcga-cr-7395-01a-01-ts1.svs", "test3-DAPI-2-(387).ndpi"
CASES = SHARED / "cases" / "formats"
MIDDLE = Region(901, 803, 700, 600)


def middle(name):
    with open_slide(SLIDES / name) as slide:
        return slide.read(MIDDLE.clipped(slide.bounds) if slide.bounds.right > 1000 else slide.bounds)


@pytest.mark.parametrize(
    ("name", "size", "mpp", "quality", "coding", "has_profile"),
    [
        (CMU, (2220, 2967), 0.499, 30, "rgb", False),
        (TCGA, (4443, 3567), None, 85, "ycbcr", True),
        ("small.svs", (16, 16), 0.499, 30, "rgb", False),
        (NDPI, (3968, 4864), 0.2282, 90, "ycbcr", False),
        ("CMU-1-Small-Region.jpeg.tiff", (2220, 2967), None, 70, "subsampled", False),
        ("boxes.tiff", (300, 250), None, 100, "rgb", True),
        ("OS-2-ndpi.ome.tif", (2202, 2202), 0.2271, 75, "subsampled", False),
        ("OS-2-vsi.ome.tif", (1445, 1445), 0.3461, 75, "subsampled", False),
        ("bfconvert-zlib.ome.tiff", (512, 512), None, 100, "rgb", False),
        ("CMU-1-planar-JPEG.ome.tif", (2220, 2967), 0.499, 75, "rgb", False),
        ("CMU-1-Small-Region.ome.zarr", (2220, 2967), 0.499, 100, "rgb", False),
        ("dicom-boxes", (16, 16), 0.499, 30, "rgb", True),
        ("sm_image.dcm", (50, 50), 0.499, 100, "rgb", True),
    ],
)
def test_each_slide_is_described_rightly(name, size, mpp, quality, coding, has_profile):
    info = info_of(SLIDES / name)
    assert info.size == size
    assert info.mpp == (mpp and pytest.approx((mpp, mpp), abs=1e-4))
    assert (info.degradation.quality, info.degradation.coding) == (quality, coding)
    assert bool(info.icc) == has_profile
    assert "Patient" not in repr(info)
    assert middle(name).any()


@pytest.mark.parametrize(
    "name",
    [
        CMU,
        TCGA,
        NDPI,
        "small.svs",
        "boxes.tiff",
        "CMU-1-Small-Region.jpeg.tiff",
        "sm_image.dcm",
        "dicom-boxes/boxes_0.dcm",
    ],
)
def test_the_pixels_are_those_of_openslide(name):
    pixels = middle(name)
    with openslide.OpenSlide(SLIDES / name) as reference:
        corner = MIDDLE[:2] if reference.dimensions[0] > 1000 else (0, 0)
        assert np.array_equal(pixels, reference.read_region(corner, 0, pixels.shape[1::-1]).convert("RGB"))


@pytest.mark.parametrize("name", ["CMU-1-planar-JPEG.ome.tif", "CMU-1-Small-Region.ome.zarr", "dicom-cmu"])
def test_conversions_show_the_same_picture_as_their_source(name):
    assert distance(middle(name), middle(CMU)) < 5


@pytest.mark.parametrize("name", ["OS-2-ndpi.ome.tif", "OS-2-vsi.ome.tif"])
def test_qupath_exports_are_blue_and_brown_not_pink(name):
    red, green, blue = read_all(SLIDES / name)[::8, ::8].mean(axis=(0, 1))
    assert red < green < blue


@pytest.mark.parametrize(
    ("name", "claim"), [("CMU-1-Small-Region.jpeg.tiff", "0.00499"), ("boxes.tiff", "352.8")]
)
def test_an_implausible_pixel_size_is_reported(name, claim):
    assert claim in info_of(SLIDES / name).notices[0]


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("unreadable.svs", CorruptTileError, "x=0, y=0"),
        (
            "multi-channel-z-series.ome.tif",
            SlideError,
            "Z stack of 5 planes and 3 separate channels.*RGB or grey",
        ),
    ],
)
def test_what_cannot_be_read_says_why(name, error, cause, capfd):
    with pytest.raises(error, match=f"{name}: .*{cause}"):
        read_all(SLIDES / name)
    assert capfd.readouterr().err == ""


def test_a_vendors_file_that_was_read_as_a_plain_tiff_keeps_its_fingerprint():
    info = info_of(SHARED / "cases" / "formats" / "ventana-flat.tif")
    assert (info.format, info.fingerprint) == ("Ventana", "1:992bbf4514dab04dc355e541ad644f7b")


@pytest.mark.parametrize("name", [TCGA, NDPI])
def test_a_vendors_page_that_is_decoded_as_a_focal_plane_looks_as_in_openslide(name):
    with TiffFile(SLIDES / name) as tiff:
        direct = TiffSlide(SLIDES / name, File(SLIDES / name), Layout([[tiff.pages.first]]))
    assert distance(direct.read(MIDDLE), middle(name)) < 1


def test_every_file_that_0_1_0_got_wrong_gives_its_reference():
    table = (CASES / "README.md").read_text()
    rows = re.findall(
        r"^\| `([^`]+)` \|.*?(No pixel size|0\.499 µm), (\d+) dB[^|]*\|[^|]*\|$", table, re.MULTILINE
    )
    assert len(rows) == 28
    for name, size, decibels in rows:
        with open_slide(CASES / name, scan=1 if "two-magnifications" in name else None) as slide:
            assert psnr(read_all(CASES / "reference.png"), slide.read(slide.bounds)) >= int(decibels), name
            assert slide.info.mpp == (pytest.approx((0.499, 0.499), 1e-3) if "µm" in size else None), name
