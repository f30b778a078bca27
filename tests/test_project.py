"""The package as it is installed, and the rules of its layout."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import slide_files
import toys
import toys.format
from support import ROOT, cli, levels, png, results, tissue, toy_model


def test_only_the_command_line_prints():
    for path in set((ROOT / "wsisr").rglob("*.py")) - set((ROOT / "wsisr" / "cli").rglob("*.py")):
        names = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
        assert not names & {"print", "click", "rich"}, path


@pytest.mark.parametrize("arguments", [["--help"], ["models"], ["info", "SLIDE"]])
def test_quick_commands_do_not_load_torch(slide, arguments):
    code = "import sys, wsisr.cli; wsisr.cli.main(standalone_mode=False); assert 'torch' not in sys.modules"
    arguments = [slide if each == "SLIDE" else each for each in arguments]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True).stdout


def test_importing_and_using_wsisr_leaves_a_programs_logs_and_warnings_alone(tmp_path):
    pixels = tissue(64, 64)
    paths = [
        slide_files.svs(tmp_path / "a.svs", pixels),
        slide_files.dicom(tmp_path / "a.dcm", pixels),
        slide_files.own_zarr(tmp_path / "a.zarr", pixels, {}),
        png(tmp_path / "a.png", pixels),
    ]
    code = """
import contextlib, logging, sys, unittest.mock, warnings
import distributed, numcodecs, PIL.Image, pydicom, pyvips, tifffile, torch, zarr

def state():
    loggers = map(logging.getLogger, ("tifffile", "PIL", "pydicom", "zarr", "numcodecs", "distributed"))
    return [(each.propagate, each.level, each.handlers[:], each.isEnabledFor(40)) for each in loggers]

before, filters = state(), warnings.filters[:]
import wsisr, wsisr.batch.cluster
for index, path in enumerate(sys.argv[1:]):
    wsisr.upscale(path, f"{index}.ome.tiff", model="bicubic")
with contextlib.suppress(wsisr.WsisrError), unittest.mock.patch("distributed.Client", side_effect=OSError):
    list(wsisr.upscale_batch(sys.argv[1:], "out", scheduler="mocked"))
assert state() == before and warnings.filters == filters
"""
    subprocess.run([sys.executable, "-c", code, *paths], cwd=tmp_path, check=True)


def test_the_command_keeps_libraries_complaints_to_itself(tmp_path):
    path = slide_files.set_tag(slide_files.tiff(tmp_path / "a.tif", tissue(64, 64)), "ResolutionUnit", 77)
    code = "import sys, wsisr; wsisr.open_slide(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True).stderr
    assert cli("info", path).stderr == cli("upscale", path, "-o", tmp_path / "out", "--dry-run").stderr == ""


@pytest.mark.parametrize(
    "too_old", ["scipy 1.14.1", "pydicom 3.0.0", "rich 14.2.0", "msgspec 0.20.0", "zarr 3.1.5"]
)
def test_a_dependency_that_is_known_not_to_do_is_not_allowed(too_old):
    name, version = too_old.split()
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert version not in {each.name: each.specifier for each in needed}[name]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel of the project, installed in a folder of its own."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("wsisr", "models"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return site


def test_a_wheel_has_every_module_and_runs_outside_the_checkout_with_its_own_weights(installed, slide, out):
    modules = [path.relative_to(ROOT) for path in (ROOT / "wsisr").rglob("*.py")]
    assert not [module for module in modules if not (installed / module).exists()]
    there = {"cwd": out.parent, "env": os.environ | {"PYTHONPATH": str(installed)}}
    code = "from wsisr.models.checkpoint import WEIGHTS; print(WEIGHTS)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, **there).startswith(
        str(installed)
    )
    cli("upscale", slide, "-o", out, **there)
    cli("report", out, "--source", slide, "-o", "report.html", **there)
    assert levels(out)[0].shape == (1000, 1400, 3)


def test_a_new_architecture_and_a_new_format_are_each_one_module_and_one_line(
    installed, slide, tmp_path_factory
):
    site = tmp_path_factory.mktemp("extended")
    shutil.copytree(installed / "wsisr", site / "wsisr")
    shutil.copytree(ROOT / "tests" / "toys", site / "toys")
    for registry, start, entry in (
        ("models/registry.py", "ARCHITECTURES = {\n", toys.ARCHITECTURE),
        ("writing/formats/registry.py", "FORMATS = {\n", repr(toys.FORMAT)),
    ):
        path = site / "wsisr" / registry
        path.write_text(path.read_text().replace(start, f'{start}    "toy": {entry},\n'))
    (model := site / "toy.safetensors").write_bytes(toy_model().to_bytes())
    folder, there = slide.parent, {"cwd": site, "env": os.environ | {"PYTHONPATH": str(site)}}
    command = ("upscale", folder, "-o", folder / "out", "--model", model, "--format", "toy", "--json")
    first, second = (results(cli(*command, **there))[-1] for _ in range(2))
    assert (first["status"], second["status"]) == ("done", "skipped")
    assert toys.format.levels(Path(first["output"]))[0].shape == (1000, 1400, 3)
    assert "toy" in cli("models", model, **there).stdout
    assert "cannot train" in cli("train", "--data", folder, "--from", model, status=2, **there).stderr
