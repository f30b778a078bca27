"""A source is its whole content: a changed one is never skipped, and a moved or copied one always is."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

import slide_files as files
import wsisr
from slide_files import read_all, texture
from support import png
from wsisr.errors import OutputError, SlideError
from wsisr.slides import digests, open_slide
from wsisr.writing import journal
from wsisr.writing.finished import log_of

QUICK = {"model": "bicubic", "compression": "deflate"}
PIXELS = texture(640, 512)


def identity(path):
    with open_slide(path) as slide:
        return slide.identity


def edited(path, x, y, channel):
    """One sample, in place, with the file's dates as they were."""
    before = path.stat()
    pixels = zarr.open_array(path / "s0") if path.is_dir() else tifffile.memmap(path)
    pixels[y, x, channel] ^= 1
    del pixels
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


WRITERS = {
    "a.tif": lambda path: files.tiff(path, PIXELS, tile=None),
    "a.zarr": lambda path: files.foreign_zarr(path, PIXELS, "yxc", chunks=(64, 64, 3)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_edit_changes_it_and_a_copy_does_not(tmp_path, name):
    source = WRITERS[name](tmp_path / name)
    original = identity(source)
    assert identity(source.copy(tmp_path / f"copy of {name}")) == original

    @given(st.integers(0, 639), st.integers(0, 511), st.integers(0, 2))
    def check(x, y, channel):
        edited(source, x, y, channel)
        assert identity(source) != original
        edited(source, x, y, channel)

    check()


def test_the_data_files_of_a_set_count(tmp_path):
    source = files.mirax(tmp_path / "a.mrxs", np.random.default_rng(0).integers(0, 255, (768, 768, 3), "u1"))
    before, data = identity(source), tmp_path / "a" / "Data0000.dat"
    with data.open("r+b") as file:
        file.seek(data.stat().st_size * 20 // 33 - 99), file.write(b"\1\2\3")
    assert identity(source).fingerprint == before.fingerprint and identity(source) != before


@pytest.mark.parametrize("name", WRITERS)
def test_a_redacted_source_is_not_skipped_reported_on_or_given_its_old_store(tmp_path, out, name):
    source, store = WRITERS[name](tmp_path / name), tmp_path / "kept.ome.zarr"
    wsisr.upscale(source, out, store=store, **QUICK)
    before = identity(source)
    edited(source, 100, 100, 0)
    assert identity(source).fingerprint == before.fingerprint
    for options in ({}, {"update": True}):
        with pytest.raises(OutputError, match="before it was changed"):
            wsisr.upscale(source, out, **QUICK | options)
    with pytest.raises(SlideError, match="has changed since"):
        wsisr.report(out, source, tmp_path / "page.html")
    with pytest.raises(OutputError, match="not a store of this source"):
        wsisr.upscale(source, tmp_path / "other.ome.tiff", store=store, **QUICK)


def test_a_chunk_that_arrives_late_or_changes_during_the_run_counts(tmp_path, out):
    source = WRITERS["a.zarr"](tmp_path / "a.zarr")
    late = (chunk := source / "s0" / "1.1.0").rename(tmp_path / "late")
    wsisr.upscale(source, out, **QUICK)
    late.rename(chunk)
    with pytest.raises(OutputError, match="before it was changed"):
        wsisr.upscale(source, out, **QUICK)
    with pytest.raises(SlideError, match="changed while"):
        wsisr.upscale(source, out, overwrite=True, watch=lambda _: chunk.touch(), **QUICK)


@pytest.mark.parametrize("name", WRITERS)
def test_an_edit_during_the_run_fails_it_though_the_dates_stay_and_a_chmod_or_link_does_not(
    tmp_path, out, name
):
    source = WRITERS[name](tmp_path / name)
    file = source / "s0" / "1.1.0" if source.is_dir() else source

    def edit(step):
        if step.done:
            before = file.stat()
            edited(source, 100, 100, 0)
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def tidy(step):
        if step.done:
            file.chmod(0o600), (tmp_path / "link").hardlink_to(file)

    with pytest.raises(SlideError, match="changed while"):
        wsisr.upscale(source, out, watch=edit, **QUICK)
    assert wsisr.upscale(source, out, watch=tidy, **QUICK).status == "done"


def test_an_altered_store_is_a_source_of_its_own(slide, tmp_path, out):
    store = wsisr.tile(slide, tmp_path / "kept.ome.zarr").output
    assert identity(store) == identity(slide)
    zarr.open_array(store / "0")[:, 100:200, 100:200] = 0
    assert identity(store).fingerprint != identity(slide).fingerprint
    with pytest.raises(OutputError, match="is damaged, or was changed"):
        wsisr.upscale(slide, out, store=store, **QUICK)
    wsisr.upscale(store, out, **QUICK)
    with pytest.raises(OutputError, match="another source"):
        wsisr.upscale(slide, out, **QUICK)


@pytest.mark.parametrize("kind", ["ome.tiff", "ome.zarr"])
def test_moved_renamed_and_copied_slides_get_no_second_output(tmp_path, kind):
    def statuses(folder):
        found = list(wsisr.upscale_batch(folder, tmp_path / "out", format=kind, **QUICK))
        assert all(np.array_equal(read_all(each.output).shape[:2], (128, 128)) for each in found)
        return sorted(each.status for each in found), len(list((tmp_path / "out").rglob(f"*.{kind}")))

    for seed, name in enumerate(("A", "B")):
        (tmp_path / "scans" / name).mkdir(parents=True)
        files.svs(tmp_path / "scans" / name / "1.svs", texture(64, 64, seed))
    shutil.copy(tmp_path / "scans/A/1.svs", tmp_path / "scans/A/copy.svs")
    assert statuses(tmp_path / "scans") == (["done", "done", "skipped"], 2)
    archive = (tmp_path / "scans").rename(tmp_path / "archive")
    (archive / "B/1.svs").rename(archive / "renamed.svs")
    assert statuses(archive) == (["skipped"] * 3, 2)


def batch(folder, **options):
    found = wsisr.upscale_batch(folder, folder.with_name("out"), **QUICK | options)
    return {each.input.name: each for each in found}


def test_each_new_slide_at_a_path_gets_an_output_and_is_told_of_the_last(tmp_path):
    outputs = []
    for seed in range(3):
        png(tmp_path / "in" / "a.png", texture(96, 96, seed))
        first, again = (batch(tmp_path / "in")["a.png"] for _ in range(2))
        assert (first.status, again.status, again.output) == ("done", "skipped", first.output)
        assert [note.split(" is of another")[0] for note in again.notices] == outputs[-1:]
        outputs.append(str(first.output))
    assert len(set(outputs)) == 3


def test_renumbered_slides_keep_their_outputs(tmp_path):
    first, second = (png(tmp_path / "in" / f"{n}.png", texture(96, 96, n)) for n in (1, 2))
    before = batch(tmp_path / "in")
    second.rename(second.with_stem("3")), first.rename(second)
    assert {name: (each.status, each.output) for name, each in batch(tmp_path / "in").items()} == {
        "2.png": ("skipped", before["1.png"].output),
        "3.png": ("skipped", before["2.png"].output),
    }


@pytest.mark.parametrize("options", [{}, {"compression": "jpeg", "region": (33, 20, 301, 47), "scale": 4}])
def test_a_slide_that_is_redacted_and_saved_again_fails_until_its_stale_output_is_gone(tmp_path, options):
    source = png(tmp_path / "in" / "a.png", pixels := PIXELS.copy())
    stale = batch(source.parent, **options)["a.png"].output
    pixels[:200, :130] = 0
    png(source, pixels)
    assert "before it was changed" in batch(source.parent, overwrite=True, **options)["a.png"].error
    stale.unlink(), log_of(stale).unlink()
    assert batch(source.parent, **options)["a.png"].output == stale


@pytest.mark.parametrize("harm", [Path.unlink, lambda log: os.truncate(log, 100)])
def test_a_moved_slide_whose_log_is_damaged_fails_and_gets_no_second_output(tmp_path, harm):
    source = png(tmp_path / "in" / "a.png", texture(96, 96))
    harm(log_of(output := batch(source.parent)["a.png"].output))
    moved = source.parent.rename(tmp_path / "moved")
    assert "action log is missing, damaged" in batch(moved)["a.png"].error
    assert batch(moved, update=True)["a.png"].output == output


def test_a_dry_run_counts_a_copy_once(tmp_path):
    for name in ("a.png", "b.png"):
        png(tmp_path / "in" / name, PIXELS)
    found = batch(tmp_path / "in", dry_run=True).values()
    assert {(each.status, bool(each.bytes_needed)) for each in found} == {
        ("planned", True),
        ("skipped", False),
    }


def test_slides_with_one_fingerprint_get_an_output_each(tmp_path):
    first, second = (WRITERS["a.tif"](Path(tempfile.mkdtemp(dir=tmp_path), "a.tif")) for _ in range(2))
    edited(second, 100, 100, 0)
    assert [each.status for each in wsisr.upscale_batch([first, second], tmp_path / "out", **QUICK)] == [
        "done"
    ] * 2


def test_a_moved_slide_goes_on_from_its_unfinished_work(slide, tmp_path, monkeypatch):
    def interrupt(step):
        if step.done:
            raise KeyboardInterrupt

    options = QUICK | {"block": 512}
    (planned,) = wsisr.upscale_batch(slide, tmp_path / "out", dry_run=True, **options)
    monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        wsisr.upscale(slide, planned.output, watch=interrupt, **options)
    steps, moved = [], slide.rename(tmp_path / "moved.svs")
    (done,) = wsisr.upscale_batch(moved, tmp_path / "out", watch=steps.append, **options)
    assert done.output == planned.output and steps[0].done > 0


def test_a_large_files_digest_is_remembered_until_it_is_written_to(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "REMEMBERED_BYTES", 0)
    source = WRITERS["a.tif"](tmp_path / "a.tif")
    first = digests.digest_of({"": source})
    digests.remember({"": source}, "0" * 32)
    assert digests.digest_of({"": source}) == "0" * 32
    edited(source, 1, 1, 1)
    assert digests.digest_of({"": source}) not in (first, "0" * 32)


def test_a_remembered_digest_ends_when_a_memory_map_that_was_open_already_writes(tmp_path, monkeypatch):
    if subprocess.check_output(["stat", "-fc", "%T", tmp_path]).strip() == b"tmpfs":
        pytest.skip("tmpfs keeps no times for a memory map's writes")
    monkeypatch.setattr(digests, "REMEMBERED_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    pixels = tifffile.memmap(source := WRITERS["a.tif"](tmp_path / "a.tif"))
    pixels[1, 1] = 0
    time.sleep(0.02)
    first = digests.digest_of({"": source})
    pixels[1, 1] = 1
    assert digests.digest_of({"": source}) != first


def test_describing_or_viewing_a_slide_does_not_read_it_whole(slide, monkeypatch):
    monkeypatch.setattr("wsisr.slides.base.digest_of", pytest.fail)
    with wsisr.open_upscaled(slide, model="bicubic") as upscaled:
        assert upscaled.read_region((0, 0), 0, (8, 8)).size == (8, 8)
