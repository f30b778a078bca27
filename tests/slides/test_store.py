"""The temporary store between the reader and the model."""

from unittest import mock

import numpy as np
import pytest
import zarr

import slide_files
from support import tissue
from wsisr.geometry import Region
from wsisr.slides import open_slide
from wsisr.slides.store import Store

PIXELS = tissue(1900, 900)
LEFT, RIGHT = Region(-4, -4, 1000, 908), Region(990, -4, 914, 908)


@pytest.fixture
def scan(tmp_path):
    with open_slide(slide_files.tiff(tmp_path / "a.tif", PIXELS, tile=256)) as slide:
        yield slide


def test_it_is_zarr_decodes_each_chunk_once_and_drops_what_is_no_longer_needed(scan, tmp_path):
    store = Store(tmp_path / "store", scan, scan.bounds)
    store.hold(LEFT), store.hold(RIGHT)
    with mock.patch.object(scan, "read", wraps=scan.read) as read:
        assert np.array_equal(store.take(LEFT)[4:-4, 4:], PIXELS[:, :996])
        assert np.array_equal(zarr.open_array(store.root)[:, 768:1536], PIXELS[:, 768:1536])
        assert np.array_equal(store.take(RIGHT)[4:-4, :-4], PIXELS[:, 990:])
    assert read.call_count == len({call.args for call in read.call_args_list}) == 6
    assert [path.name for path in store.root.iterdir()] == [".zarray"]


def test_what_only_one_block_needs_is_not_stored(scan, tmp_path):
    store = Store(tmp_path / "store", scan, scan.bounds)
    store.hold(LEFT)
    assert np.array_equal(store.take(LEFT)[4:-4, 4:], PIXELS[:, :996])
    assert not store.root.exists()
