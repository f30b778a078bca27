"""Measures the two papers' claims, as they score. DATA holds train/, val/ and test/."""

import argparse
import re
from pathlib import Path
from unittest import mock

import torch

import wsisr
from wsisr.models.checkpoint import WEIGHTS
from wsisr.models.star_rl.agents import Agents

PROTOCOLS = ("bicubic", "blur", "scanner")


def gains(images, model, scale=2, protocols=PROTOCOLS, **options):
    """Of the last method, which is the model's."""
    options |= {"scale": scale, "metrics": ["psnr"], "threads": 1, "true_blur": True}
    return [wsisr.evaluate(images, [model], protocol=each, **options)[-1].means["gain"] for each in protocols]


def show(name, values):
    print(f"{name:36}", *(f"{value:6.3f}" for value in values), flush=True)


def trained(options, name, recipe, minutes=None, **changes):
    """A checkpoint from a shipped recipe with some settings changed. It is kept for the next run."""
    path = options.work / f"{name}.safetensors"
    if not path.exists():
        text = (WEIGHTS / recipe).read_text()
        for key, value in changes.items():
            table = "[model]" if key == "connections" else "[training]"
            text = re.sub(rf"(?m)^{key} = .*\n", "", text).replace(table, f"{table}\n{key} = {value}")
        options.work.mkdir(parents=True, exist_ok=True)
        (config := path.with_suffix(".toml")).write_text(text)
        data = options.data
        wsisr.train(data / "train", path, config=config, val=data / "val", minutes=minutes, threads=1)
    return path


def managers(options):
    """Gains at ×2 on each protocol, then the share of patch positions that were worked."""
    images, luck = options.data / options.split, torch.Generator().manual_seed(0)
    at_random = mock.patch.object(Agents, "goals", lambda _, seen: torch.rand(seen.shape[:3], generator=luck))
    everything = None

    def row(name, **effort):
        nonlocal everything
        values, steps = [], []
        for protocol in PROTOCOLS:
            with mock.patch.object(Agents, "step", autospec=True, side_effect=Agents.step) as step:
                values += gains(images, options.model, protocols=[protocol], **effort)
            steps.append(sum(len(call.args[1].image) for call in step.call_args_list))
        everything = everything or steps[0]
        show(name, values + [count / everything for count in steps])

    row("worker alone, every position", threshold=0)
    row("spM and tpM")
    for budget in (8, 4):
        row(f"spM, {budget} patches", threshold=0, patches=budget)
        with at_random:
            row(f"random, {budget} patches", threshold=0, patches=budget)
    row("no patch", patches=0)


def paper(options):
    """The paper's recipe for about the time that the shipped one takes, in more and smaller updates."""
    images, model = options.data / options.split, trained(options, "paper", "star-rl-paper.toml", 14, batch=2)
    show("paper's recipe, spM", gains(images, model, threshold=0))
    show("paper's recipe, spM and tpM", gains(images, model))
    show("shipped recipe", gains(images, "star-rl"))


def rcnn(options):
    """Gains at ×4 and then ×8, on the bicubic and scanner protocols."""
    images, protocols = options.data / options.split, ("bicubic", "scanner")
    short = {"steps": 2500, "scales": [4, 8], "scale_shares": [1, 2, 1], "manager_steps": 0, "full_share": 0}

    def row(name, model, **more):
        show(name, [gain for s in (4, 8) for gain in gains(images, model, s, protocols, threshold=0, **more)])

    for name, change in {
        "complete": {},
        "no connections": {"connections": "false"},
        "one intermediate": {"intermediates": 1},
        "no intermediate": {"intermediates": 0},
    }.items():
        row(name, trained(options, name, "rcnn.toml", **short, **change))
    row("shipped rcnn, one input", "rcnn")
    row("shipped rcnn, full", "rcnn", full=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (managers, paper, rcnn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="star-rl")
    parser.add_argument("--work", default="build/claims", type=Path)
    options = parser.parse_args()
    print(parts[options.part].__doc__)
    parts[options.part](options)
