"""The package as it is installed, and the rules of its layout."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, levels


def test_only_the_command_line_prints():
    for path in set((ROOT / "wsisr").rglob("*.py")) - set((ROOT / "wsisr" / "cli").rglob("*.py")):
        names = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
        assert not names & {"print", "click", "rich"}, path


@pytest.mark.parametrize("arguments", [["--help"], ["models"], ["info", "SLIDE"]])
def test_quick_commands_do_not_load_torch(slide, arguments):
    code = "import sys, wsisr.cli; wsisr.cli.main(standalone_mode=False); assert 'torch' not in sys.modules"
    arguments = [slide if each == "SLIDE" else each for each in arguments]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True).stdout


def test_a_wheel_runs_outside_the_checkout_with_its_own_weights(tmp_path, slide, out):
    for name in ("wsisr", "models"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    site = tmp_path / "site"
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        tmp_path / "source",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}

    def python(code, *arguments):
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    assert python("from wsisr.models.checkpoint import WEIGHTS; print(WEIGHTS)").stdout.startswith(str(site))
    python("import wsisr.cli; wsisr.cli.main()", "upscale", slide, "-o", out)
    python("import wsisr.cli; wsisr.cli.main()", "report", out, "--source", slide, "-o", "report.html")
    assert levels(out)[0].shape == (1000, 1400, 3)
