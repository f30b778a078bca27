"""Folders, lists of paths, shards and clusters."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

import slide_files
import wsisr
from slide_files import SHARED, needs_shared
from support import WSISR, cli, levels, png, results, tissue, wait_for
from wsisr.batch import cluster, supervisor
from wsisr.batch.naming import in_shard
from wsisr.resources import allotted_cpus
from wsisr.writing.workspace import workspace

QUICK = ("--model", "bicubic", "--json")
NAMES = ["a.svs", "a.tif", "A/1.svs", "B/1.svs", "B/é [x] (1).SVS", "B/\x1b[31m\n\udcff.svs"]


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate(NAMES):
        (path := tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        slide_files.svs(path, tissue(100 + seed, 80, seed=seed))
    png(tmp_path / "scans" / "label.png", tissue(20, 20))
    (tmp_path / "scans" / "notes.txt").write_text("hello")
    return tmp_path / "scans"


def widths(folder):
    return sorted(levels(path)[0].shape[1] // 2 for path in folder.rglob("*.ome.tiff"))


def test_a_folder_is_mirrored_and_a_second_run_redoes_nothing(scans):
    out = scans / "out"
    (scans / "empty.svs").touch()
    (scans / "cut.svs").write_bytes((scans / "a.svs").read_bytes()[:900])
    done = cli("upscale", scans, "-o", out, *QUICK, status=1)
    first = {Path(each["input"]).relative_to(scans): each for each in results(done)}
    assert {str(name) for name, each in first.items() if each["status"] == "failed"} == {
        "empty.svs",
        "cut.svs",
    }
    assert all(Path(first[Path(name)]["output"]).parent == (out / name).parent for name in NAMES)
    assert widths(out) == list(range(100, 106))
    assert first[Path("label.png")]["status"] == first[Path("notes.txt")]["status"] == "passed_over"
    assert all(name in done.stderr for name in ("label.png", "notes.txt", "empty.svs", "cut.svs"))
    stamps = {path: path.stat().st_mtime_ns for path in out.rglob("*.*")}
    again = cli("upscale", scans, "-o", out, "--model", "bicubic", status=1)
    assert again.stdout.count("skipped") == len(again.stdout.splitlines()) == len(NAMES)
    assert "\x1b" not in again.stdout + again.stderr
    assert stamps == {path: path.stat().st_mtime_ns for path in out.rglob("*.*")}


@pytest.mark.parametrize(
    "pipeline",
    [
        'find scans -iname "*.svs" -print0 | "$0" upscale - "$@"',
        'find scans -type f ! -name "*.txt" ! -name "*.tif" -print0 | xargs -0 -n 1 -P 3 "$0" upscale "$@"',
        'find scans -iname "*.svs" -print0 | parallel --will-cite -0 -j 2 -n 3 "$0" upscale {} "$@"',
    ],
    ids=["stdin", "xargs", "parallel"],
)
def test_slides_of_one_name_never_share_an_output(scans, pipeline):
    if "parallel" in pipeline and not shutil.which("parallel"):
        pytest.skip("needs GNU parallel")
    subprocess.run(
        ["bash", "-c", pipeline, WSISR, "-o", "out", *QUICK],
        cwd=scans.parent,
        check=True,
        capture_output=True,
    )
    assert widths(scans.parent / "out") == [100, 102, 103, 104, 105]


def test_a_list_saved_on_windows_works_and_names_do_not_depend_on_the_batch(scans):
    arguments = ("-o", "out", "--dry-run", *QUICK)
    listing = "\ufeffA/1.svs\r\n\r\nB/1.svs\r\n./B/1.svs\r\n".encode()
    both = results(cli("upscale", "-", *arguments, input=listing, cwd=scans))
    (alone,) = results(cli("upscale", scans / "B/1.svs", *arguments, cwd=scans))
    assert len(both) == 2 and alone["output"] in {each["output"] for each in both}
    assert (alone["status"], alone["size"]) == ("planned", [206, 160])
    assert not (scans / "out").exists()


def test_a_dry_run_estimates_the_disk(tmp_path, out):
    source = slide_files.svs(tmp_path / "in.svs", tissue(1500, 1000, glass_from=700))
    needed = wsisr.upscale(source, out, dry_run=True).bytes_needed - 3 * 1500 * 1000
    wsisr.upscale(source, out)
    assert 0.6 < needed / out.stat().st_size < 1.6


def test_overwrite_in_a_folder_spares_another_sources_output(scans, tmp_path):
    (first,) = wsisr.upscale_batch([scans / "a.svs"], tmp_path / "out", model="bicubic", format="ome.zarr")
    slide_files.svs(scans / "a.svs", tissue(64, 64))
    (second,) = wsisr.upscale_batch([scans / "a.svs"], tmp_path / "out", format="ome.zarr", overwrite=True)
    assert second.status == "done" and str(first.output) in second.notices[-1]
    assert slide_files.info_of(first.output).size == (200, 160)


def test_several_slides_need_a_folder_and_a_folder_needs_slides(scans, out):
    assert "must be a folder" in cli("upscale", scans, "-o", out, status=2).stderr
    (scans / "none").mkdir()
    assert "no slides" in cli("upscale", scans / "none", "-o", scans / "out", status=1).stderr


def test_labels_and_snapshots_elsewhere_in_the_folder_are_passed_over(scans, tmp_path):
    picture = tissue(20, 20)
    slide_files.tiff(scans / "a_label.tif", picture, tile=None)
    for name in ("Labels/a.png", "@eaDir/a.svs/M.png", ".snapshot/a.png", "fields/1.png"):
        png(scans / name, picture)
    planned = {
        each.input.relative_to(scans)
        for each in wsisr.upscale_batch(str(scans), tmp_path / "o", dry_run=True)
    }
    assert planned == set(map(Path, [*NAMES, "fields/1.png"]))


def test_an_empty_list_is_not_a_success(tmp_path):
    assert "no inputs" in cli("upscale", "-", "-o", tmp_path, input=b"", status=1).stderr


def test_a_file_that_is_no_image_fails_only_if_no_slide_comes_with_it(scans):
    (scans / "list.json").write_text('["a.svs"]')
    arguments = ("list.json", "label.png", "-o", "out", "--dry-run", *QUICK)
    alone = cli("upscale", *arguments, cwd=scans, status=1)
    assert [each["status"] for each in results(alone)] == ["passed_over", "failed"]
    assert "give - as the input" in alone.stderr
    cli("upscale", "a.svs", *arguments, cwd=scans)


def test_a_path_of_spaces_is_refused(slide):
    assert "only spaces" in cli("upscale", slide, "-o", " ", cwd=slide.parent, status=2).stderr


def test_waiting_for_another_process_is_not_taken_for_a_hang(slide, out):
    with ExitStack() as other:
        other.enter_context(workspace(out))
        (result,) = wsisr.upscale_batch(slide, out, model="bicubic", watch=lambda _: other.close())
    assert result.status == "done"


def test_the_limit_of_light_is_said_once(scans, tmp_path):
    done = cli("upscale", scans, "-o", tmp_path / "out", "--scale", "8", "--dry-run")
    assert done.stderr.count("light can") == 1


def test_shards_share_out_every_slide_once(scans, tmp_path):
    def shard(index):
        return [
            each.input
            for each in wsisr.upscale_batch([scans], tmp_path / "out", shard=(index, 2), dry_run=True)
        ]

    assert sorted(shard(0) + shard(1)) == sorted(scans / name for name in NAMES)
    counts = np.array([[in_shard(Path(f"{n}.svs"), i, 4) for i in range(1, 5)] for n in range(400)])
    assert (counts.sum(1) == 1).all() and counts.sum(0).min() > 70


def test_threads_follow_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cpus() == 1


def faulty_reader(folder, monkeypatch, fault):
    """Makes the worker process meet `fault` as it opens a.tif."""
    hook = "lambda event, args: event == 'open' and str(args[0]).endswith('a.tif') and " + fault
    (folder / "sitecustomize.py").write_text(f"import os, sys, time\nsys.addaudithook({hook})\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_a_decoder_that_crashes_fails_only_its_own_slide(scans, tmp_path, monkeypatch):
    faulty_reader(tmp_path, monkeypatch, "os.kill(os.getpid(), 11)")
    failed = [each for each in wsisr.upscale_batch([scans], tmp_path / "out", model="bicubic") if each.error]
    assert [(each.input.name, "crashed" in each.error) for each in failed] == [("a.tif", True)]
    assert widths(tmp_path / "out") == [100, 102, 103, 104, 105]


def test_a_decoder_that_hangs_is_given_up(scans, tmp_path, monkeypatch):
    hung = tmp_path / "hung"
    faulty_reader(tmp_path, monkeypatch, f"(os.mkdir({str(hung)!r}), time.sleep(60))")
    batch = wsisr.upscale_batch([scans / "a.svs", scans / "a.tif"], tmp_path / "out", model="bicubic")
    # The limit is shortened only once the worker has started up, and has really met the fault.
    assert next(batch).status == "done" and wait_for(hung.exists)
    monkeypatch.setattr(supervisor, "STALL_SECONDS", 0.5)
    (result,) = batch
    assert result.input.name == "a.tif" and "no progress" in result.error


@needs_shared
def test_other_peoples_files_all_end_as_results(tmp_path):
    done = cli("upscale", SHARED / "slides", "-o", tmp_path, *QUICK, status=1)
    failed = {
        Path(each["input"]).relative_to(SHARED / "slides").parts[0]
        for each in results(done)
        if "error" in each
    }
    assert failed == {"unreadable.svs", "multi-channel-z-series.ome.tif"}
    assert sum(each["status"] != "passed_over" for each in results(done)) == 16
    assert not any(b"Patient" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_dask_cluster_gives_the_same_pixels_though_a_worker_is_killed(tmp_path):
    from distributed import Client

    (scans := tmp_path / "scans").mkdir()
    for seed in range(6):
        slide_files.svs(scans / f"{seed}.svs", tissue(600, 500, seed=seed))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    dask, address = Path(sys.executable).with_name("dask"), f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL, **options))
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        start(dask, "scheduler", "--port", str(port), *loopback)
        workers = [
            start(dask, "worker", address, "--nthreads", "1", "--no-nanny", *loopback) for _ in range(2)
        ]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            slots = (
                client.submit(lambda: cluster._slot().number, workers=w, pure=False)
                for w in client.nthreads()
            )
            assert {slot.result() for slot in slots} == {0, 1}
        batch = start(WSISR, "upscale", "scans", "-o", "far", "--scheduler", address, cwd=tmp_path)
        (child,) = wait_for(workers[0].children)
        wait_for(lambda: any("partial" in file.path for file in child.open_files()))
        os.kill(workers[0].pid, signal.SIGKILL)
        assert batch.wait(180) == 0
    for result in wsisr.upscale_batch([scans], tmp_path / "near"):
        far = tmp_path / "far" / result.output.name
        assert all(map(np.array_equal, levels(result.output), levels(far), strict=True))
