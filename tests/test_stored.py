"""What each format version stored still opens whole. The files under stored/ are never remade."""

import numpy as np
import pytest

import wsisr
from slide_files import info_of, read_all
from support import ROOT
from wsisr.evaluation.metrics import psnr
from wsisr.writing.finished import read_provenance


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def test_old_files_open(folder, tmp_path, out):
    source, store, output = folder / "source.png", folder / "store.ome.zarr", folder / "out.ome.tiff"
    assert np.array_equal(read_all(store), read_all(source))
    assert read_provenance(output).fingerprint == info_of(source).fingerprint == info_of(store).fingerprint
    assert psnr(wsisr.replay(folder / "actions.npz"), read_all(output)) > 60
    assert wsisr.report(output, store, tmp_path / "report.html").most_changed
    wsisr.upscale(source, out, model=folder / "model.safetensors", threshold=0, compression="deflate")
    assert psnr(read_all(out), read_all(output)) >= 50
