"""However a run is stopped, the same command ends with what an undisturbed one gives."""

import errno
import os
import random
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import torch

import slide_files
import wsisr
from support import WSISR, cli, levels, log, results, tissue, wait_for
from wsisr.caching import Cache
from wsisr.errors import OutputError
from wsisr.writing import journal
from wsisr.writing.finished import read_provenance
from wsisr.writing.workspace import workspace_of

SLOWLY = ("--threshold", "0", "--precision", "float32")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A slide that takes a few seconds, with its undisturbed output."""
    folder = tmp_path_factory.mktemp("large")
    source = slide_files.svs(folder / "in.svs", tissue(5200, 3100), tile=256)
    wsisr.upscale(source, folder / "expected.ome.tiff", threshold=0, precision="float32")
    return source, folder / "expected.ome.tiff"


def assert_same(output, expected):
    assert all(np.array_equal(a, b) for a, b in zip(levels(output), levels(expected), strict=True))
    assert log(output) == log(expected)
    assert not workspace_of(output).exists()


def committed(output):
    path = workspace_of(output) / "journal"
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_signals_at_random_moments_lose_nothing_and_leave_no_worker(large, out):
    source, expected = large
    luck = random.Random(0)
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        before = committed(out)
        command = [WSISR, "upscale", source, "-o", out, "--threads", "1", *SLOWLY]
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda: committed(out) > before)  # noqa: B023
            (worker,) = process.children()
            time.sleep(luck.uniform(0, 0.1))
            process.send_signal(stop)
            said = process.stderr.read()
        assert process.returncode != 0 and "Traceback" not in said
        wait_for(lambda: is_gone(worker), 10)  # noqa: B023
        assert not out.exists()
    steps = []
    wsisr.upscale(source, out, threshold=0, precision="float32", watch=steps.append)
    assert steps[0].done > 0
    assert_same(out, expected)


def test_two_processes_given_one_output_make_it_once(large, out):
    source, expected = large
    command = ["upscale", source, "-o", out, "--json", *SLOWLY]
    with subprocess.Popen([WSISR, *command], stdout=subprocess.PIPE, text=True) as other:
        statuses = {
            results(cli(*command))[0]["status"],
            "done" if '"done",' in other.stdout.read() else "skipped",
        }
    assert other.returncode == 0 and statuses == {"done", "skipped"}
    assert_same(out, expected)


class TestEveryMoment:
    """Small blocks, each committed at once, and a failure at each write in turn."""

    OPTIONS = {"model": "linear", "block": 512, "threads": 1, "device": "cpu"}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def eager(self, monkeypatch):
        monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)

    def interrupt(self, slide, out, after, **options):
        def watch(step):
            if step.done > after * step.total:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            wsisr.upscale(slide, out, watch=watch, **self.OPTIONS | options)

    def test_a_full_disk(self, slide, out, monkeypatch):
        expected, pwrite = out.with_name("expected.ome.tiff"), os.pwrite
        wsisr.upscale(slide, expected, **self.OPTIONS)
        for room in range(1, 60, 2):
            writes = iter(range(room))

            def cramped(descriptor, data, offset, writes=writes):
                if next(writes, None) is None:
                    pwrite(descriptor, data[: len(data) // 2], offset)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return pwrite(descriptor, data, offset)

            with monkeypatch.context() as full:
                full.setattr(os, "pwrite", cramped)
                try:
                    wsisr.upscale(slide, out, **self.OPTIONS)
                    break
                except OutputError as error:
                    assert "No space left" in str(error) and not out.exists()
        assert room > 9
        assert_same(out, expected)

    def test_ome_zarr(self, slide, tmp_path):
        out, expected = tmp_path / "out.ome.zarr", tmp_path / "expected.ome.zarr"
        self.interrupt(slide, out, 0.6)
        assert committed(out) > 2 and not out.exists()
        for path in (out, expected):
            wsisr.upscale(slide, path, **self.OPTIONS)
        contents = [
            {f.relative_to(p): f.read_bytes() for f in p.rglob("*") if f.is_file()} for p in (out, expected)
        ]
        assert contents[0] == contents[1]

    @pytest.mark.parametrize("change", ["settings", "source", "lost tiles", "lost remainder"])
    def test_work_that_no_longer_fits_is_not_reused(self, slide, out, change):
        self.interrupt(slide, out, 0.4, blur=0.9 if change == "settings" else None)
        if change == "source":
            slide_files.svs(slide, tissue(700, 500, seed=3))
        if change == "lost tiles":
            os.truncate(workspace_of(out) / "image", 100)
        if change == "lost remainder":
            (workspace_of(out) / "0-0-0").unlink()
        for path in (out, expected := out.with_name("expected.ome.tiff")):
            wsisr.upscale(slide, path, **self.OPTIONS)
        assert_same(out, expected)

    def test_work_in_other_arithmetic_is_not_joined_but_a_finished_slide_stands(
        self, slide, out, monkeypatch
    ):
        def hardware(dtype):
            monkeypatch.setattr("wsisr.upscaled.model.fastest_float", lambda _: dtype)
            monkeypatch.setattr("wsisr.upscaled.model.has_integers", lambda: False)
            monkeypatch.setattr("wsisr.upscaled.slide._tilers", Cache(1))

        hardware(torch.bfloat16)
        self.interrupt(slide, out, 0.4)
        hardware(torch.float32)
        steps = []
        wsisr.upscale(slide, out, watch=steps.append, **self.OPTIONS)
        made = read_provenance(out)
        assert steps[0].done == 0
        assert (made.precision, made.device, made.arithmetic) == ("auto", "cpu", "float32")
        hardware(torch.bfloat16)
        assert wsisr.upscale(slide, out, **self.OPTIONS).status == "skipped"
