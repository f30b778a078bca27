"""What holds for an output of any format."""

from typing import NamedTuple

import numpy as np
import pytest
import zarr

import slide_files
import support
import toys.format
import wsisr
from support import log, tissue
from wsisr.batch.discovery import discover
from wsisr.errors import OutputError, UsageError
from wsisr.slides.pyramid import halved
from wsisr.writing import journal
from wsisr.writing.finished import is_store, log_of, read_provenance
from wsisr.writing.formats.registry import FORMATS
from wsisr.writing.options import WriteOptions
from wsisr.writing.workspace import workspace_of
from wsisr.writing.write import write

OPTIONS = {"model": "linear", "compression": "deflate", "block": 512, "threads": 1}


def zarr_levels(path):
    return [array[:].transpose(1, 2, 0) for _, array in sorted(zarr.open_group(path, mode="r").arrays())]


class Format(NamedTuple):
    ending: str
    levels: object
    """A reader that shares no code with the writer."""


READERS = {"ome.tiff": support.levels, "ome.zarr": zarr_levels, "toy": toys.format.levels}
pytestmark = pytest.mark.filterwarnings("ignore:Object at actions.jsonl")


@pytest.fixture(params=[*FORMATS, "toy"])
def format(request, toy_registered):
    return Format(request.param, READERS[request.param])


@pytest.fixture
def out(format, tmp_path):
    return tmp_path / "made" / f"é [1].{format.ending}"


def assert_pyramid_of(pixels, levels):
    assert len(levels) > 1 and max(levels[-1].shape) <= 512
    for level in levels:
        assert np.array_equal(level, pixels)
        pixels = halved(pixels)


def upscaled(slide):
    with wsisr.open_upscaled(slide, "linear") as opened:
        return np.asarray(opened.read_region((0, 0), 0, opened.dimensions))[..., :3]


def test_it_holds_every_level_with_its_provenance_and_log(format, slide, out):
    wsisr.upscale(slide, out, **OPTIONS)
    assert_pyramid_of(upscaled(slide), format.levels(out))
    header, tiles = log(out)
    assert header["provenance"]["fingerprint"] == read_provenance(out).fingerprint
    assert sum(tile["width"] * tile["height"] for tile in tiles) == 1400 * 1000
    assert set(out.parent.iterdir()) <= {out, log_of(out)}


def test_it_is_skipped_when_done_and_replaced_only_when_asked(format, slide, out):
    assert wsisr.upscale(slide, out, dry_run=True, **OPTIONS).bytes_needed > 100_000
    assert [wsisr.upscale(slide, out, **OPTIONS).status for _ in range(2)] == ["done", "skipped"]
    with pytest.raises(OutputError, match="blur"):
        wsisr.upscale(slide, out, blur=0.5, **OPTIONS)
    assert wsisr.upscale(slide, out, blur=0.5, update=True, **OPTIONS).status == "done"
    assert read_provenance(out).blur == 0.5


def test_it_goes_on_after_an_interruption(format, slide, out, monkeypatch):
    def interrupt(step):
        if step.done > step.total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        wsisr.upscale(slide, out, watch=interrupt, **OPTIONS)
    assert not out.exists()
    steps = []
    wsisr.upscale(slide, out, watch=steps.append, **OPTIONS)
    assert steps[0].done > 0 and not workspace_of(out).exists()
    assert_pyramid_of(upscaled(slide), format.levels(out))


def test_it_is_never_taken_for_an_input_or_named_as_a_store(format, slide, out):
    wsisr.upscale(slide, out, **OPTIONS)
    for given in (out, out.parent):
        assert {found.path: found.passed_over for found in discover([given])}[out] == "an output of wsisr"
    if format.ending != "ome.zarr":
        with pytest.raises(UsageError, match="a store is OME-Zarr"):
            wsisr.tile(slide, out)


def test_writing_copies_a_scan_just_as_well(format, tmp_path, out):
    pixels = tissue(701, 551)
    with wsisr.open_slide(slide_files.tiff(tmp_path / "in.tif", pixels)) as scan:
        statuses = [write(scan, out, WriteOptions(compression="deflate")).status for _ in range(2)]
    assert statuses == ["done", "skipped"] and is_store(out)
    assert_pyramid_of(pixels, format.levels(out))


def test_an_output_of_another_format_keeps_its_log(toy_registered, slide, tmp_path):
    wsisr.upscale(slide, tmp_path / "a.toy", **OPTIONS)
    with pytest.raises(OutputError, match=r"belongs to a\.toy"):
        wsisr.upscale(slide, tmp_path / "a.ome.tiff", overwrite=True, **OPTIONS)
