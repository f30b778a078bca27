"""Damage to kept or finished work is never published, and never counted as done."""

import shutil

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import slide_files as files
import wsisr
from slide_files import read_all
from support import ROOT, cli, results
from wsisr.errors import OutputError, SlideError
from wsisr.writing import journal
from wsisr.writing.workspace import remove, workspace_of

QUICK = {"model": "bicubic", "block": 512, "threads": 1}
NAMES = ["o.ome.tiff", "o.ome.zarr"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def harm(file, how, share):
    data = file.read_bytes()
    at = int(share * len(data))
    if how == "delete":
        file.unlink()
    else:
        file.write_bytes(data[:at] if how == "cut" else data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


HARMS = st.sampled_from(["flip", "cut", "delete"]), st.floats(0, 0.999), st.integers(0, 999)


@pytest.mark.parametrize("name", NAMES)
def test_after_a_kill_and_harm_to_any_kept_file_a_rerun_gives_the_undisturbed_output(
    slide, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)
    wsisr.upscale(slide, tmp_path / "expected" / name, **QUICK)
    out, resumed = tmp_path / "actual" / name, []

    @given(st.floats(0.1, 0.99), *HARMS)
    def check(after, how, share, which):
        def kill(step):
            if step.done > after * step.total:
                raise KeyboardInterrupt

        shutil.rmtree(out.parent, ignore_errors=True)
        with pytest.raises(KeyboardInterrupt):
            wsisr.upscale(slide, out, watch=kill, **QUICK)
        kept, steps = sorted(x for x in workspace_of(out).rglob("*") if x.is_file() and x.stat().st_size), []
        harm(kept[which % len(kept)], how, share)
        wsisr.upscale(slide, out, watch=steps.append, **QUICK)
        assert contents(out.parent) == contents(tmp_path / "expected")
        resumed.append(steps[0].done > 0)

    check()
    assert any(resumed)


@pytest.mark.parametrize("name", NAMES)
def test_a_harmed_output_is_called_damaged_and_update_redoes_it(slide, tmp_path, name):
    out = tmp_path / "out" / name
    wsisr.upscale(slide, out, **QUICK)
    whole = contents(out.parent)

    @given(*HARMS)
    def check(how, share, which):
        kept = sorted(out.parent / path for path in whole if path.parts != (name, "zarr.json"))
        file = kept[which % len(kept)]
        if how == "delete" and file == out:
            return
        # A log's header may be harmed where it says nothing that is used.
        harm(file, how, max(share, 0.7) if file.suffix == ".jsonl" and how == "flip" else share)
        with pytest.raises(OutputError, match="damaged"):
            wsisr.upscale(slide, out, **QUICK)
        assert wsisr.upscale(slide, out, update=True, **QUICK).status == "done"
        assert contents(out.parent) == whole

    check()


@pytest.mark.parametrize("lost", ["0", "zarr.json"])
def test_a_zarr_that_lost_a_level_or_its_metadata_is_damaged(slide, tmp_path, lost):
    (done,) = wsisr.upscale_batch(slide, tmp_path / "out", format="ome.zarr", **QUICK)
    remove(done.output / lost)
    (again,) = wsisr.upscale_batch(slide, tmp_path / "out", format="ome.zarr", **QUICK)
    assert "is damaged" in again.error
    (redone,) = wsisr.upscale_batch(slide, tmp_path / "out", format="ome.zarr", overwrite=True, **QUICK)
    assert redone.status == "done"


def test_what_0_1_0_wrote_is_damaged_if_some_is_missing(tmp_path):
    shutil.copytree(ROOT / "tests" / "stored" / "1", tmp_path, dirs_exist_ok=True)
    source, store = tmp_path / "source.png", tmp_path / "store.ome.zarr"
    mpp = files.info_of(store).mpp
    harm(tmp_path / "out.actions.jsonl", "cut", 0.99)
    max(x for x in (store / "0").rglob("0") if x.is_file()).unlink()
    options = {"mpp": 0.5, "threshold": 0, "precision": "float32", "compression": "deflate"}
    with pytest.raises(OutputError, match="jsonl is damaged"):
        wsisr.upscale(source, tmp_path / "out.ome.tiff", model=tmp_path / "model.safetensors", **options)
    with pytest.raises(SlideError, match="is damaged"):
        wsisr.tile(source, store, mpp=mpp and mpp.x)


def test_a_store_that_lost_a_chunk_is_not_done_and_can_be_redone(slide, tmp_path):
    store = wsisr.tile(slide, tmp_path / "kept.ome.zarr").output
    (store / "0/c/0/0/0").unlink()
    with pytest.raises(SlideError, match="is damaged"):
        wsisr.tile(slide, store)
    wsisr.tile(slide, store, overwrite=True)
    assert np.array_equal(read_all(store), read_all(slide))


@pytest.mark.parametrize("layout", [{"compressors": zarr.codecs.BloscCodec()}, {"shards": (3, 1024, 1024)}])
def test_a_store_is_read_by_the_codecs_that_its_metadata_names(slide, tmp_path, layout):
    store = wsisr.tile(slide, tmp_path / "kept.ome.zarr").output
    pixels = zarr.open_array(store / "0")[:]
    zarr.create_array(store / "0", data=pixels, chunks=(3, 256, 256), overwrite=True, **layout)
    assert np.array_equal(read_all(store), read_all(slide))


@pytest.mark.parametrize("theirs", ["notes.txt", "2024", "0/notes.txt", "0/c/0/0/notes", "labels/0/0"])
def test_a_folder_with_someone_elses_file_is_never_replaced(slide, tmp_path, theirs):
    out = wsisr.upscale(slide, tmp_path / "o.ome.zarr", **QUICK).output
    (out / theirs).parent.mkdir(parents=True, exist_ok=True), (out / theirs).write_text("mine")
    assert wsisr.upscale(slide, out, **QUICK).status == "skipped"
    with pytest.raises(OutputError, match="holds other files"):
        wsisr.upscale(slide, out, overwrite=True, **QUICK)
    assert (out / theirs).read_text() == "mine"


@pytest.mark.parametrize("theirs", [["actions.jsonl"], ["actions.jsonl", "0/c/0/0/0"], ["zarr.json"]])
def test_names_like_ours_do_not_make_a_folder_ours(slide, tmp_path, theirs):
    out = tmp_path / "o.ome.zarr"
    for name in theirs:
        (out / name).parent.mkdir(parents=True, exist_ok=True), (out / name).write_text("{}")
    with pytest.raises(OutputError, match="holds other files"):
        wsisr.upscale(slide, out, overwrite=True, **QUICK)
    assert len(contents(out)) == len(theirs)


def test_a_file_named_with_a_date_is_not_taken_for_a_chunk(slide, tmp_path):
    out = wsisr.upscale(slide, tmp_path / "o.ome.zarr", **QUICK).output
    (out / "0/2024.01.05").write_text("mine")
    assert wsisr.upscale(slide, out, **QUICK).status == "skipped"
    with pytest.raises(OutputError, match="holds other files"):
        wsisr.upscale(slide, out, overwrite=True, **QUICK)


def test_update_spares_another_programs_tiff_in_an_outputs_place(slide, out):
    wsisr.upscale(slide, out, **QUICK)
    theirs = files.tiff(out, files.texture(), bigtiff=True).read_bytes()
    with pytest.raises(OutputError, match="not an output of wsisr"):
        wsisr.upscale(slide, out, update=True, **QUICK)
    assert out.read_bytes() == theirs


def test_a_skipped_slide_still_lists_its_filled_tiles(tmp_path, out):
    source = files.corrupt_tile(files.tiff(tmp_path / "a.tif", files.texture(), compression="zlib"), 1)
    runs = [
        cli("upscale", source, "-o", out, "--model", "bicubic", "--fill-corrupt", "--json") for _ in range(2)
    ]
    assert [(x["status"], x["filled"]) for (x,) in map(results, runs)] == [
        (status, [[64, 0, 64, 64]]) for status in ("done", "skipped")
    ]
    assert all("was filled with white" in run.stderr for run in runs)
