"""One process at a time owns the folder of an output's unfinished work."""

import subprocess
import sys

import pytest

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
