"""The manual's `sh` and `python` examples run, its links lead somewhere, and it names every option."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import slide_files
from scan_sets import Scanner, build_scan_set
from support import ROOT, WSISR, tissue
from wsisr.cli import main

PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted((ROOT / "tests").glob("manual-*.md"))
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in (*PAGES, *RELEASED) if EXAMPLE.search(page.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "scans" / "day1").mkdir(parents=True)
    for seed, name in enumerate(("slide.svs", "scans/day1/a.svs", "scans/b.svs")):
        slide_files.svs(tmp_path / name, tissue(320, 240, seed=seed))
    cores = {f"core{seed}": tissue(256, 256, seed=seed) for seed in range(2)}
    optics = {"10x": Scanner(ratio=4, blur=0.4), "20x": Scanner(ratio=2, blur=0.4), "40x": Scanner()}
    build_scan_set(tmp_path / "tma", cores, optics, mpp=0.25)
    environment = os.environ | {"PATH": f"{Path(WSISR).parent}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"SLURM_ARRAY_TASK_ID": "0", "SLURM_ARRAY_TASK_COUNT": "1", "SLURM_CPUS_PER_TASK": "1"}
    for language, code in EXAMPLE.findall(page.read_text()):
        # Training alone is changed, to a toy budget.
        code = re.sub(
            r"minutes=\d+", "minutes=0.01", re.sub(r"(?m)^wsisr train", r"\g<0> --minutes 0.01", code)
        )
        runner = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*runner, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (
                    heading
                )


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    options = [option.opts for command in main.commands.values() for option in command.params]
    assert not [
        names for names in options if names[0].startswith("-") and not any(x in manual for x in names)
    ]


def test_every_folder_of_the_package_is_on_the_architecture_page():
    page = (ROOT / "docs" / "architecture.md").read_text()
    folders = [path.parent.name for path in (ROOT / "wsisr").glob("*/__init__.py")]
    assert len(folders) > 5 and not [name for name in folders if f"`{name}/`" not in page]
