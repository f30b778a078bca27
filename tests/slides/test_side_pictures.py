"""A label is never taken for the scan, nor for one of its levels."""

import numpy as np
import pytest
import tifffile

import vendor_files
from slide_files import distance, read_all, texture
from wsisr.errors import SlideError
from wsisr.slides import open_slide

SCAN, SMALL, LARGE = texture(), texture(70, 60, 1), texture(260, 250, 2)
TILED = {"tile": (64, 64)}
FINE, COARSE = ({"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} for mpp in (0.5, 20))
IMAGEJ = {"description": "ImageJ=\nhyperstack=true\nimages=3\nchannels=3\nslices=1\nframes=1"}


def written(path, *pages):
    with tifffile.TiffWriter(path, ome="metadata" in pages[0][1]) as writer:
        for pixels, options in pages:
            writer.write(pixels, **{"metadata": None} | options)
    return path


def named(name):
    return {"metadata": {"Name": name}}


FILES = {
    "a larger label first": [(LARGE, TILED | {"description": "Label"}), (SCAN, {})],
    "a label by PageName": [(SCAN, {}), (LARGE, TILED | {"extratags": [(285, "s", 0, "Label")]})],
    "a larger label with no name": [(SCAN, TILED | FINE), (LARGE, {})],
    "only the label has a pixel size": [(SCAN, TILED), (SMALL, COARSE)],
    "a label of a level's size": [(SCAN, TILED), (texture(100, 75, 1), {"description": "label"})],
    "a scan called overview": [(SCAN, FINE | named("kidney overview")), (SMALL, named("2"))],
    "a scan that mentions a label": [(SMALL, {}), (SCAN, FINE | {"description": "Ki-67 label in tonsil"})],
    "all series by Bio-Formats": [(SCAN, FINE | IMAGEJ), (SMALL, IMAGEJ), (SMALL[:30], IMAGEJ)],
}


@pytest.mark.parametrize("name", FILES)
def test_the_scan_is_found(tmp_path, name):
    with open_slide(written(tmp_path / "a.tif", *FILES[name])) as slide:
        assert np.array_equal(slide.read(slide.bounds), SCAN)
        assert distance(slide.overview(100), SCAN[::2, ::2]) < 5


def test_a_file_of_nothing_but_a_label_is_read_only_on_request(tmp_path):
    path = written(tmp_path / "a.tif", (SMALL, named("label image")))
    with pytest.raises(SlideError, match=r"calls a label.*--scan 1"):
        open_slide(path)
    assert np.array_equal(read_all(path, scan=1), SMALL)
    assert np.array_equal(read_all(written(path, (SCAN, FINE | named("kidney overview")))), SCAN)


def test_a_leica_file_with_only_its_macro_is_refused(tmp_path):
    with pytest.raises(SlideError, match="no scan"):
        open_slide(vendor_files.leica(tmp_path / "a.scn"))
