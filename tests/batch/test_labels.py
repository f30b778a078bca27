"""No label or macro is enlarged, unless it is all that was asked for."""

import pytest

import slide_files as files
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
            else:
                {".svs": files.svs, ".tif": files.tiff}.get(path.suffix, png)(path, PIXELS)
        return [tmp_path / name for name in names]

    return made


def running(*paths):
    return {found.path for found in discovery.discover(paths) if not found.passed_over}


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


def test_a_large_scan_runs_whatever_its_name(make, tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "LARGEST_LABEL", 1000)
    named = make("a.svs", "no label.tif")
    assert running(tmp_path) == set(named)


def test_an_empty_tiff_does_not_make_its_folder_one_of_slides(make, tmp_path):
    pictures = make("a.png", "b.png")
    (tmp_path / "x.tif").touch()
    assert running(tmp_path) == {*pictures, tmp_path / "x.tif"}
