"""One process at a time owns the folder of an output's unfinished work."""

import errno
import os
import subprocess
import sys

import pytest

import wsisr
from slide_files import read_all
from support import ROOT, cli, png, tissue
from wsisr.errors import OutputError
from wsisr.writing.workspace import workspace, workspace_of

CONTENDER = """
import sys, time
from pathlib import Path
from wsisr.writing import workspace
workspace.POLL_SECONDS = 0
output = Path(sys.argv[1])
input()
for _ in range(150):
    with workspace.workspace(output) as folder:
        (folder / "mine").touch(exist_ok=False)
        count = int(output.read_text())
        output.write_text(str(count + 1))
        (folder / "mine").unlink()
    time.sleep(0.0002)
"""


def test_no_two_own_it_though_each_removes_it_as_it_leaves(out):
    out.write_text("0")
    command = [sys.executable, "-c", CONTENDER, out]
    contenders = [subprocess.Popen(command, stdin=subprocess.PIPE) for _ in range(4)]
    for each in contenders:
        each.stdin.write(b"\n"), each.stdin.close()
    assert [each.wait(120) for each in contenders] == [0] * 4
    assert out.read_text() == "600" and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("obstacle", [lambda path: path.touch(), lambda path: path.symlink_to("nowhere")])
def test_something_else_under_its_name_is_an_error_and_not_a_wait(out, obstacle):
    obstacle(workspace_of(out))
    with pytest.raises(FileExistsError), workspace(out):
        pass


SHARED_FILE_SYSTEM = """
import errno, fcntl, os, stat
def refuse(*_):
    raise OSError(errno.{}, "refused")
fcntl.flock, fsync = refuse, os.fsync
os.fsync = lambda file: refuse() if stat.S_ISDIR(os.fstat(file).st_mode) else fsync(file)
"""


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        ("ENOSYS", "ome.tiff"),
        ("ENOLCK", "ome.zarr"),
        ("EINVAL", "ome.zarr"),
        ("EPERM", "ome.zarr"),
        ("EACCES", "ome.tiff"),
    ],
)
def test_without_locks_or_synced_folders_it_warns_once_and_goes_on(tmp_path, refusal, kind):
    (tmp_path / "sitecustomize.py").write_text(SHARED_FILE_SYSTEM.format(refusal))
    inputs = [png(tmp_path / f"{seed}.png", tissue(40, 30, seed=seed)) for seed in range(2)]
    options = ("-o", tmp_path / "out", "--format", kind, "--model", "bicubic", "--quiet")
    done = cli("upscale", *inputs, *options, env=os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert done.stderr.count("no locks") == len(done.stderr.splitlines()) == 1
    assert [read_all(path).shape for path in (tmp_path / "out").glob(f"*.{kind}")] == [(60, 80, 3)] * 2
    assert not list((tmp_path / "out").glob(".*"))


@pytest.mark.parametrize("name", ["o.ome.tiff", "o.ome.zarr"])
def test_a_file_that_cannot_be_synced_is_not_published(slide, tmp_path, monkeypatch, name):
    def refuse(_):
        raise OSError(errno.EINVAL, "refused")

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OutputError, match="refused"):
        wsisr.upscale(slide, tmp_path / name, model="bicubic")
    assert not (tmp_path / name).exists()


def test_the_temporary_store_goes_to_the_scratch_folder_and_leaves_nothing(tmp_path, out):
    source, scratch, stores = png(tmp_path / "a.png", tissue(900, 600)), tmp_path / "local", set()

    def watch(_):
        stores.update(path.parent.parent for path in tmp_path.glob("*/*/store.zarr"))

    wsisr.upscale(source, out, model="bicubic", block=512, scratch=scratch, watch=watch)
    assert stores == {scratch} and not list(scratch.iterdir())
    with pytest.raises(OutputError, match=r"a\.png: Not a directory"):
        wsisr.upscale(source, out, model="bicubic", scratch=source, overwrite=True)
