"""The keywords of the Python API."""

import dataclasses
import inspect
import warnings

import pytest

import wsisr
from wsisr.cli import main
from wsisr.errors import ModelError, SlideError, UsageError
from wsisr.upscaled.options import PixelOptions
from wsisr.writing.options import WriteOptions


def defaults(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def fields(*kinds):
    return {field.name: field.default for kind in kinds for field in dataclasses.fields(kind)}


@pytest.mark.parametrize("name", sorted(set(wsisr.__all__) - {"WsisrError", "__version__"}))
def test_no_keyword_is_hidden(name):
    parameters = inspect.signature(getattr(wsisr, name)).parameters.values()
    assert inspect.Parameter.VAR_KEYWORD not in {each.kind for each in parameters}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("upscale", [PixelOptions, WriteOptions]),
        ("upscale_batch", [PixelOptions, WriteOptions]),
        ("open_upscaled", [PixelOptions]),
        ("UpscaledPatches", [PixelOptions]),
    ],
)
def test_every_option_is_a_keyword_with_the_same_default(name, kinds):
    assert fields(*kinds).items() <= defaults(getattr(wsisr, name)).items()


@pytest.mark.parametrize(("command", "name"), [("upscale", "upscale_batch"), ("tile", "tile")])
def test_keywords_are_named_as_the_options_are(command, name):
    options = {each.name for each in main.commands[command].params if each.param_type_name == "option"}
    assert options - set(defaults(getattr(wsisr, name))) - {"output"} == {"as_json", "quiet"}


def test_tile_takes_no_option_that_it_would_ignore(slide, tmp_path):
    with pytest.raises(TypeError, match="scale"):
        wsisr.tile(slide, tmp_path / "store", scale=4)


@pytest.mark.parametrize("name", ["model", "threshold", "block", "precision", "compression", "device"])
def test_none_for_an_option_that_needs_a_value_is_named(slide, out, name):
    with pytest.raises(UsageError, match=name):
        wsisr.upscale(slide, out, **{name: None})


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (UsageError, {"scale": 3}),
        (UsageError, {"format": "png"}),
        (UsageError, {"shard": (3, 2)}),
        (UsageError, {"output": "out.png"}),
        (ModelError, {"model": "esrgan"}),
        (SlideError, {"inputs": []}),
    ],
)
def test_a_batch_is_checked_at_the_call(slide, tmp_path, error, arguments):
    with pytest.raises(error):
        wsisr.upscale_batch(**{"inputs": slide, "output": tmp_path / "out"} | arguments)


def test_a_batch_that_is_dropped_unread_warns_and_one_that_is_begun_does_not(slide, tmp_path):
    with pytest.warns(RuntimeWarning, match="did nothing") as caught:
        wsisr.upscale_batch(slide, tmp_path / "out")
    assert caught[0].filename == __file__ and not (tmp_path / "out").exists()
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert next(wsisr.upscale_batch(slide, tmp_path / "out", dry_run=True)).status == "planned"
    assert not caught
