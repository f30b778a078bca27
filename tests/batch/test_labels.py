"""No label or macro is enlarged, unless it is asked for by itself."""

import pytest

import slide_files as files
import wsisr
from support import png
from wsisr.batch import discovery

PIXELS = files.texture(128, 64)


@pytest.fixture
def make(tmp_path):
    def made(*names):
        for name in names:
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".zarr"):
                files.foreign_zarr(path, PIXELS, "yxc")
            elif name.endswith(".tiff"):
                files.tiff(path, PIXELS, tile=None)
            else:
                {".svs": files.svs, ".tif": files.tiff}.get(path.suffix, png)(path, PIXELS)
        return [tmp_path / name for name in names]

    return made


def running(*paths, **options):
    return {found.path for found in discovery.discover(paths, **options) if not found.passed_over}


@pytest.mark.parametrize(
    "label",
    [
        "slides/a_label.jpg",
        "slides/a.png",
        "slides/a.svs.2.jpg",
        "slides/a_label.tif",
        "slides/a-MACRO.ome.tif",
        "slides/aThumb01.svs",
        "slides/a_label.ome.zarr",
        "slides/a.tiff",
        "slides/a_2.tiff",
        "other/a_lbl.tif",
        "other/TCGAlabel.jpg",
        "photos/a.jpg",
        "photos/A.svs.tiff",
        "a.jpg",
        "labels/a_label.jpg",
        "Labels/17.tif",
        "other/SlideLabelImage.png",
        "OVERVIEWS/deep/1.png",
    ],
)
def test_wherever_it_lies_and_however_it_is_encoded_or_given(make, tmp_path, label):
    slide, label = make("slides/a.svs", label)
    assert running(tmp_path) == running(label, slide) == running(tmp_path, label) == {slide}
    assert running(*tmp_path.iterdir()) == {slide}
    assert running(label) == {label}


def test_only_whole_words_count(make, tmp_path):
    named = make("a.svs", "f/macrophage_01.png", "f/unlabelled_3.png", "g/Labelling.tif", "macro study/b.svs")
    assert running(tmp_path) == running(*named) == set(named)


def test_the_folders_above_the_inputs_say_nothing(make):
    named = make("preview/a.png", "preview/b.png", "preview/c/d.svs")
    assert running(named[0].parent) == running(*named) == set(named)


def test_fields_run_though_they_are_numbered_as_slides_are_or_were_cut_from_one(make, tmp_path):
    named = make("1.svs", "a.svs", "b.tiff", "fields/1.png", "fields/a_x0_y0.png", "multilabel/c.png")
    assert running(tmp_path) == set(named)


def test_a_scanners_slide_may_be_of_a_thumb_or_a_macrometastasis(make, tmp_path):
    named = make("a.svs", "thumb_biopsy.svs", "thumb_biopsy_2.svs", "macro-met.svs")
    assert running(tmp_path) == set(named)


def test_a_large_scan_runs_unless_it_is_named_as_another_slides_label(make, tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "LARGEST_LABEL", 1000)
    named = make("a.svs", "a_2.tif", "no label.tif", "macro_met_01.ome.zarr")
    make("a_macro.tif", "a_label.ome.zarr")
    named += make("left_thumb.svs")
    assert running(tmp_path) == running(tmp_path, named[0], look_beside=True) == set(named)


@pytest.mark.parametrize("slide", ["a.svs", "a.tif", "a.ome.zarr"])
def test_a_label_that_xargs_parts_from_its_slide_runs_only_to_an_output_file(make, tmp_path, out, slide):
    _, *labels, field = make(slide, "a_label.jpg", "a.jpg", "liver.png")
    assert running(*labels, field, look_beside=True) == {field}
    for label in labels:
        assert not list(wsisr.upscale_batch(label, tmp_path / "out", dry_run=True))
        assert [each.status for each in wsisr.upscale_batch(label, out, dry_run=True)] == ["planned"]


@pytest.mark.parametrize(
    ("name", "length"),
    [
        *((f"x.{ending}", 0) for ending in ("tif", "svs", "ndpi", "dcm", "mrxs", "isyntax")),
        *(("x.svs", 3), ("x.svs", 100), ("x.tif", 3000), ("x.dcm", 200)),
    ],
)
def test_a_broken_slide_hides_only_its_own_labels(make, tmp_path, name, length):
    broken = (files.dicom if name.endswith(".dcm") else files.tiff)(tmp_path / name, PIXELS)
    broken.write_bytes(broken.read_bytes()[:length])
    pictures = make("a.png", "b.png")
    make("x.jpg", "x_2.png", "label.png")
    assert running(tmp_path) == {*pictures, broken}


def test_a_slide_that_has_no_reader_still_hides_the_pictures_beside_it(make, tmp_path):
    make("IMG_1.jpg")
    (slide := tmp_path / "a.isyntax").write_bytes(b"<DataObject")
    assert running(tmp_path) == {slide}
