"""The command line as scripts really call it: with unset variables, odd lists and broken streams."""

import subprocess

import pytest

import wsisr
from support import WSISR, cli, png, results, tissue
from wsisr.errors import UsageError

QUICK = ("--model", "bicubic", "--json")


@pytest.fixture
def here(tmp_path, monkeypatch):
    png(tmp_path / "a.png", tissue(64, 64)), png(tmp_path / "private" / "b.png", tissue(64, 64, seed=1))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("upscale a.png -o o --region 0,0,9,9 --region=1,1,9,9", "--region is given 2 times"),
        ("upscale a.png -o o --output p", "--output is given 2 times"),
        ("train --data . --data private", "--data is given 2 times"),
        ("upscale a.png -o s3://bucket/a.ome.zarr", "is a URL"),
        ("upscale http://localhost/a.svs -o o", "is a URL"),
        ("eval a.png --csv file:///scores.csv", "is a URL"),
        ("tile a.png -o -", "- is no path"),
        ("upscale a.png -o o --scratch -", "- is no path"),
        ("upscale a.png -o ", "--output is an empty string"),
        ("upscale a.png -o o --store ", "--store is an empty string"),
        ("upscale a.png -o o --scheduler ", "--scheduler is an empty string"),
        ("train --data . --from ", "--from is an empty string"),
        ("eval ", "empty string"),
    ],
)
def test_what_would_be_lost_or_misread_is_wrong_usage(here, command, cause):
    (line,) = cli(*command.split(" "), status=2).stderr.splitlines()
    assert cause in line and names(here) == ["a.png", "private"]


@pytest.mark.parametrize("path", ["", "-", "s3://bucket/a.ome.zarr"])
@pytest.mark.parametrize(
    "call",
    [
        lambda path: wsisr.upscale("a.png", path),
        lambda path: wsisr.upscale("a.png", "o.ome.tiff", store=path),
        lambda path: wsisr.upscale_batch("a.png", path),
        lambda path: wsisr.upscale_batch([path], "o"),
        lambda path: wsisr.tile("a.png", path),
        lambda path: wsisr.train(".", path),
        wsisr.evaluate,
        wsisr.open_slide,
    ],
)
def test_python_refuses_such_paths_too(here, call, path):
    with pytest.raises(UsageError):
        call(path)
    assert names(here) == ["a.png", "private"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_list_in_utf_16_is_read_or_refused_but_never_names_a_folder(here, encoding):
    arguments = ("upscale", "-", "-o", "out", "--dry-run", *QUICK)
    marked = cli(*arguments, input="\ufeffa.png\r\n".encode(encoding))
    assert [each["input"] for each in results(marked)] == ["a.png"]
    unmarked = cli(*arguments, input="a.png\r\n".encode(encoding), status=2)
    assert "UTF-8" in unmarked.stderr and not unmarked.stdout


def test_a_list_given_as_a_slide_fails_and_says_how_to_give_it(here):
    (here / "slides.csv").write_text("path,stain\na.png,HE\n"), (here / "notes.txt").write_text("hello")
    assert "give - as the input" in cli("upscale", "slides.csv", "-o", "out", "--quiet", status=1).stderr
    passed, _ = results(cli("upscale", "notes.txt", "a.png", "-o", "out", "--quiet", "--dry-run", "--json"))
    assert passed == {"input": "notes.txt", "status": "passed_over", "reason": "not an image", "output": None}


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("info a.png >/dev/full", 1, "No space left"),
        ("--help >/dev/full", 1, "No space left"),
        ("upscale a.png -o out --model bicubic --json >/dev/full", 1, "No space left"),
        ("upscale - -o out <&-", 1, "no inputs"),
        ("info a.png >&-", 0, ""),
        ("upscale . -o out --model bicubic <&- >&- 2>&-", 0, ""),
        ("upscale a.png private -o out --model bicubic 2>/dev/full", 0, ""),
    ],
)
def test_a_closed_or_full_stream_gives_at_most_one_line(here, command, status, said):
    done = subprocess.run(["bash", "-c", f'"$0" {command}', WSISR], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, status) and said in done.stderr
    if "upscale" in command and not status:
        assert len(list(here.rglob("*.ome.tiff"))) == 2
