"""The device path, on a real GPU or on the one in simulated/."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

import wsisr
from support import NETWORKS, cli, glass, levels, log, paper_model, png, results, tissue, wait_for
from wsisr.errors import DeviceError, ModelError
from wsisr.evaluation.metrics import psnr
from wsisr.models import devices
from wsisr.models.checkpoint import WEIGHTS
from wsisr.models.devices import gpus
from wsisr.records import Degradation, Measures
from wsisr.upscaled import gpu_batches

Card = getattr(sys.modules.get("simulated_gpu"), "Card", None)
pytestmark = pytest.mark.skipif(not gpus().is_available(), reason="needs a GPU")
simulated = pytest.mark.skipif(not Card, reason="a real GPU does not fail on request")
TOLD = Degradation(0.25)
LAST = f"cuda:{gpus().device_count() - 1}"


def tiler(name, scale=2, told=TOLD, device=LAST, **options):
    model = paper_model() if name == "paper" else wsisr.load_model(name)
    return model.tiler(scale, told, device=device, **options)


@pytest.mark.parametrize("name", ["bicubic", "linear", *NETWORKS])
@pytest.mark.parametrize("scale", [2, 8])
def test_it_agrees_with_the_cpu_and_logs_the_same(name, scale):
    pixels, told = tissue(600 // scale, 300 // scale, glass_from=256 // scale - 20), Measures(0.25, noise=2)
    pixels[5, 5] = 0
    actual, records = tiler(name, scale, told).upscale(pixels)
    expected, reference = tiler(name, scale, told, "cpu", precision="float32").upscale(pixels)
    assert psnr(actual, expected) >= 50
    assert [record["stop"] for record in records] == [record["stop"] for record in reference]
    for record, other in zip(records, reference, strict=True):
        assert record.get("change", 0) == pytest.approx(other.get("change", 0), abs=0.05)


@pytest.mark.parametrize("name", ["linear", "rcnn-large"])
def test_its_float32_is_whole(name):
    on_gpu, on_cpu = (tiler(name, device=each, precision="float32") for each in (LAST, "cpu"))
    assert psnr(on_gpu.upscale(tissue(128, 128))[0], on_cpu.upscale(tissue(128, 128))[0]) > 85


@pytest.mark.parametrize("name", ["star-rl", "rcnn"])
def test_what_tpm_stops_is_left_to_the_linear_filter(name):
    result, records = tiler(name, threshold=1).upscale(tissue(200, 100))
    assert {(record["stop"], record["change"], *record.get("patches", ())) for record in records} == {
        ("tpm", 0)
    }
    assert psnr(result, tiler("linear").upscale(tissue(200, 100))[0]) > 70


@pytest.mark.parametrize(("name", "scale"), [("linear", 2), ("rcnn", 4), ("star-rl", 4), ("paper", 2)])
def test_a_batch_is_waited_for_once_even_at_the_slides_edge(name, scale):
    model, pixels = tiler(name, scale), tissue(300 // scale, 70 // scale)
    model.upscale(pixels)
    if Card:
        Card.waits = 0
        model.upscale(pixels)
        assert Card.waits == 1
        return
    torch.cuda.set_sync_debug_mode("error")  # It does not count the wait for an event.
    try:
        assert model.upscale(pixels)[1]
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_tiles_of_waiting_threads_go_as_one_batch():
    model, images = tiler("star-rl"), [tissue(128 * (1 + seed % 2), 128, seed=seed) for seed in range(4)]
    expected, batches = list(map(model.upscale, images)), model.batches
    streams = [batches._streams.get() for _ in range(gpu_batches.STREAMS)]
    with ThreadPoolExecutor(4) as pool, mock.patch.object(batches, "_sent", wraps=batches._sent) as sent:
        actual = pool.map(model.upscale, images)
        wait_for(lambda: len(batches._waiting) == 4)
        for stream in streams:
            batches._streams.put(stream)
        for (pixels, records), (alone, its_records) in zip(actual, expected, strict=True):
            assert psnr(pixels, alone) > 60 and len(records) == len(its_records)
    assert [call.args[2] for call in sent.call_args_list] == [6]


def test_glass_never_goes_to_it():
    with mock.patch.object(gpu_batches.GpuBatches, "_sent", side_effect=AssertionError):
        assert {record["stop"] for record in tiler("rcnn").upscale(glass(200, 200))[1]} == {"glass"}


@pytest.mark.parametrize("name", ["star-rl", "rcnn"])
def test_a_slide_is_written_and_its_result_names_the_device(slide, out, tmp_path, name):
    result = wsisr.upscale(slide, out, model=name, compression="deflate", block=512, threads=4)
    assert (
        result.device.endswith(":0")
        and result.arithmetic == log(out)[0]["provenance"]["arithmetic"] == "float16"
    )
    options = {"model": name, "compression": "deflate", "device": "cpu", "precision": "float32"}
    expected = wsisr.upscale(slide, tmp_path / "cpu.ome.tiff", **options).output
    assert psnr(levels(out)[0], levels(expected)[0]) >= 50
    assert wsisr.explain(out, slide, (5, 5)).psnr >= 50


@pytest.mark.parametrize(("name", "teacher"), [("star-rl", ""), ("rcnn", 'teacher = "linear"')])
def test_it_trains(tmp_path, name, teacher):
    for seed in range(2):
        png(tmp_path / "data" / f"{seed}.png", tissue(256, 256, seed=seed))
    model = (WEIGHTS / f"{name}.toml").read_text().partition("[training]")[0]
    training = f'steps = 3\nbatch = 2\nmanager_steps = 2\nscales = [2]\nkeep = "last"\n{teacher}'
    (recipe := tmp_path / "recipe.toml").write_text(f"{model}[training]\n{training}")
    with torch.autograd.set_multithreading_enabled(not Card):
        trained = wsisr.train(
            tmp_path / "data", tmp_path / "m", config=recipe, start=name, device=LAST, threads=2
        )
    before, after = (wsisr.load_model(each).net.trunk[0].matrix for each in (name, trained.output))
    assert trained.gains["×2 scanner"] > 0 and not torch.equal(before, after)


@simulated
class TestFaults:
    def test_the_simulation_is_strict(self):
        values, before = torch.zeros(3, device=torch.device(devices.GPU, 0)), Card.waits
        with torch.inference_mode():
            assert not values.any() and not len(values[values > 0]) and not values.cpu().any()
            assert Card.waits == before + 3
            with pytest.raises(AssertionError, match="both the host and"):
                values + torch.ones(3)

    def test_a_batch_is_sized_by_the_free_memory(self, monkeypatch):
        monkeypatch.setattr(Card, "free_bytes", 250 << 20)
        monkeypatch.setattr(Card, "batches", [])
        tiler("linear").upscale(tissue(640, 128))
        assert Card.batches == [2, 2, 1]

    def test_a_batch_shrinks_when_memory_runs_out(self, monkeypatch):
        model, pixels, room = tiler("rcnn"), tissue(640, 128), 1
        expected = model.upscale(pixels)

        def cramped(features):
            if len(features) > room:
                raise torch.OutOfMemoryError

        monkeypatch.setattr(Card, "before_convolution", cramped)
        result, records = model.upscale(pixels)
        assert model.batches.size == 1 and psnr(result, expected[0]) > 60 and records == expected[1]
        room = 0
        with pytest.raises(ModelError, match="too little free memory"):
            model.upscale(pixels)

    @pytest.mark.parametrize("name", ["rcnn", "star-rl"])
    def test_only_a_tile_that_is_not_finite_is_redone_in_float32(self, monkeypatch, name):
        model, pixels = tiler(name, threshold=0), tissue(256, 128)
        expected = model.upscale(pixels)[0]
        expected[:, 256:] = tiler(name, threshold=0, precision="float32").upscale(pixels)[0][:, 256:]

        def overflow(result):
            if result.dtype in spoiled and result.shape[1] <= 16:
                result[-1, :, 9, 9] = torch.nan

        spoiled = {torch.float16}
        monkeypatch.setattr(Card, "after_convolution", overflow)
        assert np.array_equal(model.upscale(pixels)[0], expected)
        spoiled.add(torch.float32)
        with pytest.raises(ModelError, match="not finite"):
            model.upscale(pixels)

    def test_a_fatal_fault_ends_every_thread_with_one_error(self, monkeypatch):
        model, together = tiler("linear"), threading.Barrier(6)
        monkeypatch.setattr(Card, "spoiled", True)
        with ThreadPoolExecutor(6) as pool:
            tries = [pool.submit(lambda: [together.wait(), model.upscale(tissue(99, 99))]) for _ in range(6)]
        assert {type(each.exception()) for each in tries} == {DeviceError}

    def test_after_a_fatal_fault_the_batch_goes_on_in_a_new_process(self, tmp_path):
        scans = [png(tmp_path / f"{seed}.png", tissue(60, 60, seed=seed)) for seed in range(4)]
        (fault := tmp_path / "fault").touch()
        environment = os.environ | {"SIMULATED_FAULT": str(fault)}
        done = cli("upscale", *scans, "-o", tmp_path / "out", "--json", env=environment)
        assert [line["status"] for line in results(done)] == ["done"] * 4 and not fault.exists()

    def test_a_card_without_kernels_is_passed_over_with_a_notice_unless_it_was_asked_for(self, slide, out):
        environment = os.environ | {"SIMULATED_NO_KERNELS": "1"}
        assert (
            "no kernel image"
            in cli("upscale", slide, "-o", out, "--device", "cuda", env=environment, status=2).stderr
        )
        done = cli("upscale", slide, "-o", out, env=environment)
        assert " on cpu in " in done.stdout and "the CPU is used" in done.stderr
