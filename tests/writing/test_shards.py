"""OME-Zarr 0.5 has shards, and its root's metadata is checked too."""

import json

import numpy as np
import pytest
import zarr

import slide_files as files
import wsisr
from slide_files import read_all
from support import tissue
from wsisr.errors import OutputError, SlideError
from wsisr.writing import journal
from wsisr.writing.write import write


def test_an_interrupted_store_of_several_shards_ends_whole(tmp_path, monkeypatch):
    def interrupt(step):
        if step.done > step.total * 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)
    pixels, store, steps = tissue(9000, 600), tmp_path / "kept.ome.zarr", []
    source = files.tiff(tmp_path / "a.tif", pixels, tile=512)
    with wsisr.open_slide(source) as scan:
        with pytest.raises(KeyboardInterrupt):
            write(scan, store, watch=interrupt)
        write(scan, store, watch=steps.append)
    level = zarr.open_array(store / "0")
    assert steps[0].done and (level.chunks, level.shards) == ((3, 512, 512), (3, 4096, 4096))
    assert np.array_equal(level[:].transpose(1, 2, 0), pixels) and np.array_equal(read_all(store), pixels)
    assert sorted(file.name for file in (store / "0/c/0/0").iterdir()) == ["0", "1", "2"]
    (store / "0/c/0/0/1").unlink()
    with pytest.raises(SlideError, match="missing"):
        read_all(store)


@pytest.mark.parametrize("make", [wsisr.tile, wsisr.upscale])
def test_one_whose_pixel_size_or_root_was_spoiled_is_damaged_and_can_be_redone(slide, tmp_path, make):
    root = make(slide, path := tmp_path / "o.ome.zarr").output / "zarr.json"
    whole = root.read_text()
    edited = json.loads(whole)
    edited["attributes"]["ome"]["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"][
        2
    ] = 2
    for text in (json.dumps(edited), whole[:50]):
        root.write_text(text)
        with pytest.raises((OutputError, SlideError), match="is damaged"):
            make(slide, path)
        assert make(slide, path, overwrite=True).status == "done" and root.read_text() == whole


def test_an_output_is_not_made_into_a_store_which_would_hide_that_it_is_computed(slide, out, tmp_path):
    wsisr.upscale(slide, out, model="bicubic")
    with pytest.raises(SlideError, match="would pass for a scan"):
        wsisr.tile(out, tmp_path / "kept.ome.zarr")
