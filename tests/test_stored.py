"""What each format version stored still opens whole. The files under stored/ are never remade."""

import shutil
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy

import wsisr
from slide_files import info_of, read_all
from support import ROOT, cli, png, results, tissue
from wsisr.evaluation.metrics import psnr
from wsisr.models import checkpoint
from wsisr.models.registry import EARLIER_WEIGHTS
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


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "stored").iterdir()), ids=lambda path: path.name)
def test_an_old_output_and_store_count_as_done_and_a_checkpoint_saves_as_it_was(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    source, model = tmp_path / "source.png", tmp_path / "model.safetensors"
    options = {"model": model, "mpp": 0.5, "threshold": 0, "precision": "float32", "compression": "deflate"}
    assert wsisr.upscale(source, tmp_path / "out.ome.tiff", **options).status == "skipped"
    kept = info_of(store := tmp_path / "store.ome.zarr").mpp
    assert wsisr.tile(source, store, mpp=kept and kept.x).status == "skipped"
    assert wsisr.explain(tmp_path / "out.ome.tiff", source, (0, 0), model=model).psnr >= 50
    assert (
        safetensors.numpy.load(wsisr.load_model(model).to_bytes()).keys()
        == safetensors.numpy.load_file(model).keys()
    )


def test_outputs_of_the_weights_that_0_1_0_shipped_are_skipped_with_one_notice_until_updated(tmp_path):
    sources = [png(tmp_path / "scans" / f"{seed}.png", tissue(40, 40, seed=seed)) for seed in range(2)]
    (sha256,) = (key for key, name in EARLIER_WEIGHTS.items() if name == "star-rl")
    outputs = sorted(
        x.output for x in wsisr.upscale_batch([tmp_path / "scans"], tmp_path / "out", dry_run=True)
    )
    real = checkpoint.Checkpoint
    with mock.patch.object(checkpoint, "Checkpoint", lambda _, card, __, x: real("star-rl", card, sha256, x)):
        for source, output in zip(sources, outputs, strict=True):
            wsisr.upscale(source, output, model=ROOT / "tests" / "stored" / "1" / "model.safetensors")

    def rerun(*options, status=0):
        done = cli("upscale", tmp_path / "scans", "-o", tmp_path / "out", "--json", *options, status=status)
        return {line["status"] for line in results(done)}, done.stderr.count("--update redoes them")

    assert rerun() == ({"skipped"}, 1)
    assert rerun("--model", "rcnn", status=1) == rerun("--blur", "0.5", status=1) == ({"failed"}, 0)
    assert wsisr.report(outputs[0], sources[0], tmp_path / "report.html").most_changed
    with pytest.raises(wsisr.WsisrError, match=r"--model that release's models/star-rl\.safetensors"):
        wsisr.explain(outputs[0], sources[0], (0, 0))
    assert rerun("--update") == ({"done"}, 0)
    assert rerun("--update") == ({"skipped"}, 0)


@pytest.mark.parametrize("name", ["out.ome.zarr", "default.ome.tiff"])
def test_a_sharded_output_and_one_with_its_own_jpeg_tables_open_and_count_as_done(tmp_path, name):
    shutil.copytree(ROOT / "tests" / "stored" / "3", tmp_path, dirs_exist_ok=True)
    assert psnr(read_all(tmp_path / name), read_all(tmp_path / "out.ome.tiff")) > 40
    options = {"model": tmp_path / "model.safetensors", "mpp": 0.5, "threshold": 0}
    assert wsisr.upscale(tmp_path / "source.png", tmp_path / name, **options).status == "skipped"
