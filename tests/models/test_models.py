"""What is particular to each model."""

import json
from dataclasses import replace
from unittest import mock

import imagecodecs
import numpy as np
import pytest
import safetensors.numpy
import torch
from msgspec import structs
from scipy import ndimage

import wsisr
from support import NETWORKS, cli, glass, results, tissue
from wsisr.data.images import resized
from wsisr.data.simulation.protocols import STANDARD
from wsisr.errors import ModelError
from wsisr.evaluation.metrics import psnr
from wsisr.geometry import Size
from wsisr.models import checkpoint
from wsisr.models.layers import Layer
from wsisr.models.rcnn.stages import run_stages
from wsisr.models.registry import SHIPPED
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.agents import Agents
from wsisr.records import ACTIONS, Degradation, Measures
from wsisr.upscaled.glass import is_glass
from wsisr.upscaled.model import Model


@pytest.mark.parametrize("name", ["linear", *NETWORKS])
def test_tiles_give_what_one_untiled_pass_gives(name):
    model, pixels = wsisr.load_model(name), tissue(256, 256)
    untiled = Model.untrained(
        replace(model.card, settings=structs.replace(model.card.settings, tile_output_px=512))
    )
    untiled.net.load_state_dict(model.net.state_dict())
    first, second = (each.upscaler(patches=64, threshold=0).upscale(pixels)[0] for each in (model, untiled))
    assert psnr(first, second) >= 60


@pytest.mark.parametrize("name", ["linear", *NETWORKS])
def test_with_default_settings_none_is_worse_than_bicubic_on_glass_or_black(name):
    model = wsisr.load_model(name)
    for truth in (glass(256, 256), glass(256, 256, noise=5), np.zeros((256, 256, 3), np.uint8)):
        for protocol in STANDARD.values():
            low, degradation = protocol(truth, 2)
            result = model.upscaler(2, replace(degradation, blur=model.card.blur)).upscale(low)[0]
            assert psnr(truth, result) >= psnr(truth, resized(low, 2)) - 0.1


@pytest.mark.parametrize("name", ["linear", *NETWORKS])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (241, 238, 244)])
def test_flat_ground_beside_tissue_keeps_its_colour_so_no_border_shows(name, colour):
    pixels = np.full((128, 256, 3), colour, np.uint8)
    pixels[:, :40] = tissue(40, 128)
    result, records = wsisr.load_model(name).upscaler(threshold=0).upscale(pixels)
    assert [record["stop"] for record in records] == ["done", "glass"]
    assert np.abs(result[:, 140:256].astype(int) - colour).mean() < 0.25
    assert (result[:, 256:] == colour).all()


def test_faint_tissue_fat_and_single_cells_are_not_glass():
    ground = glass(144, 144).astype(float)
    y, x = np.indices((144, 144))[..., None]
    faint = ground - 0.06 * (255 - tissue(144, 144))
    fat, cell, speck = (
        ground - 14 * (x % 70 == 30),
        ground - 12 * (np.hypot(x - 90, y - 20) < 3),
        ground.copy(),
    )
    speck[70, 70] -= 60
    crops = torch.tensor(np.stack([ground, faint, fat, cell, speck]).round().astype(np.uint8))
    assert is_glass(crops).tolist() == [True, False, False, False, False]


def test_the_actions_are_the_papers_filters():
    image = torch.tensor(tissue(24, 24)).permute(2, 0, 1)[None].float()
    planes, strengths = image[0].numpy(), [0.02, 0.04, 0.06, 0.08, 0.1, 0.7]
    sobel = np.outer([1, 2, 1], [1, 0, -1])
    kernels = [sobel, -sobel, sobel.T, -sobel.T, np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])]
    smooth = ndimage.gaussian_filter(planes, 0.5, radius=2, axes=(1, 2))
    expected = [s * ndimage.correlate(planes, k[None]) for s, k in zip(strengths[:5], kernels, strict=True)]
    expected += [smooth - planes, 0.7 * (planes - smooth), 0 * planes + 3, 0 * planes - 3, 0 * planes]
    multiples = actions.multiples(torch.tensor([strengths]), 3)
    for index, name in enumerate(ACTIONS):
        change = actions.changes(actions.responses(image), multiples, torch.full((1, 20, 20), index))
        assert np.allclose(change[0], expected[index][:, 2:-2, 2:-2], atol=1e-3), name


@pytest.mark.parametrize(
    "image", [np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8), np.zeros((4, 4, 4), np.uint8)]
)
def test_an_array_of_the_wrong_kind_is_refused(image):
    with pytest.raises(wsisr.WsisrError, match="uint8"):
        wsisr.load_model("linear").upscaler().upscale(image)


def test_the_fast_choice_is_the_least_cost():
    costs = torch.rand(3, 10, 16, 16, generator=torch.Generator().manual_seed(0))
    assert torch.equal(costs.argmin(1), actions.cheapest(costs.clone()))


def test_stopping_saves_the_workers_steps():
    model, pixels = wsisr.load_model("star-rl"), tissue(256, 128)

    def worked(**effort):
        with mock.patch.object(Agents, "step", autospec=True, side_effect=Agents.step) as step:
            result, records = model.upscaler(**effort).upscale(pixels)
        steps = sum(len(call.args[1].image) for call in step.call_args_list)
        assert steps == sum(len(record["patches"]) for record in records)
        return steps, {record["stop"] for record in records}, result

    assert worked(threshold=0)[:2] == (32, {"done"})
    assert worked(threshold=0, patches=5)[:2] == (10, {"budget"})
    count, stops, untouched = worked(threshold=1)
    assert (count, stops) == (0, {"tpm"})
    assert psnr(untouched, wsisr.load_model("linear").upscaler().upscale(pixels)[0]) > 70


def test_the_rcnns_gate_leaves_a_tile_to_the_linear_filter():
    pixels = tissue(100, 100)
    result, records = wsisr.load_model("rcnn").upscaler(4, threshold=1).upscale(pixels)
    assert {(record["stop"], record["change"]) for record in records} == {("tpm", 0)}
    assert psnr(result, wsisr.load_model("linear").upscaler(4).upscale(pixels)[0]) > 70


def test_the_rcnns_connections_matter_only_past_the_first_stage():
    model, pixels = wsisr.load_model("rcnn"), tissue(64, 64)

    def both():
        return [model.upscaler(scale, threshold=0).upscale(pixels)[0] for scale in (2, 4)]

    before = both()
    with torch.no_grad():
        for conv in (*model.net.recurrent, *model.net.prelayer):
            conv.matrix.zero_()
    assert list(map(np.array_equal, before, both(), strict=True)) == [True, False]


def test_the_full_mode_makes_use_of_the_finer_scan():
    model, truth = wsisr.load_model("rcnn"), tissue(200, 168)
    low, middle = resized(truth, 1 / 4), resized(truth, 1 / 2)
    assert (
        psnr(truth, model.net.full_mode([low, middle], Degradation())) > psnr(truth, resized(middle, 2)) + 0.5
    )


def test_an_overflow_in_half_precision_is_redone_in_float32():
    model, pixels = wsisr.load_model("rcnn-large"), tissue(40, 40)
    with torch.no_grad():
        model.net.trunk[-1].matrix *= 1e6
        model.net.head.matrix *= 1e-6
    half, exact = (model.upscaler(threshold=0, precision=p) for p in ("float16", "float32"))
    assert np.array_equal(half.upscale(pixels)[0], exact.upscale(pixels)[0])


def test_an_overflow_in_one_tile_changes_no_other(monkeypatch):
    model, pixels = wsisr.load_model("linear"), tissue(256, 128)
    half, exact = (
        model.tiler(2, Degradation(0.25), device="cpu", precision=p) for p in ("bfloat16", "float32")
    )
    expected, restore = half.upscale(pixels)[0], half.upscaler.restore
    assert not np.array_equal(expected[:, 256:], exact.upscale(pixels)[0][:, 256:])
    expected[:, 256:] = exact.upscale(pixels)[0][:, 256:]

    def overflowing(crops, extents):
        image, decisions = restore(crops, extents)
        image[[np.array_equal(crop[4:-4, 4:-4], pixels[:, 128:]) for crop in crops], 0, 5, 5] = torch.inf
        return image, decisions

    monkeypatch.setattr(half.upscaler, "restore", overflowing)
    assert np.array_equal(half.upscale(pixels)[0], expected)


@pytest.mark.parametrize("name", ["star-rl", "rcnn"])
@pytest.mark.parametrize("scale", [2, 4])
def test_in_training_each_image_of_a_batch_gets_the_weights_that_it_would_alone(name, scale):
    net, crops = (
        wsisr.load_model(name).net,
        torch.tensor(np.stack([tissue(48, 48, seed=s) for s in range(3)])),
    )
    told = [Measures(0.1, noise=3), Measures(0.6, 40, "subsampled"), Measures(sharpening=1)]

    def result(crops, told):
        if name == "star-rl":
            agents = net.agents(scale, told, torch.float32)
            return agents.propose(agents.begin(crops)).output
        stages = net.stages(scale, told, torch.float32)
        return list(run_stages(stages, stages[0].kernel.of_crops(crops, spare_dead=True)))[-1].image

    alone = torch.cat([result(crop[None], each) for crop, each in zip(crops, told, strict=True)])
    assert torch.allclose(result(crops, told), alone, atol=0.01)
    with mock.patch.object(Layer, "_one_by_one", Layer._as_groups):  # A GPU's way.
        assert torch.allclose(result(crops, told), alone, atol=0.01)
    assert not torch.allclose(result(crops, told[::-1]), alone, atol=1)


def test_rcnn_large_keeps_within_its_multiply_adds():
    (stage,) = wsisr.load_model("rcnn-large").net.stages(2, Degradation(), torch.float32)
    assert sum(layer.weight.numel() for layer in (stage.kernel.layer, *stage.layers, stage.head)) <= 500_000


class TestCheckpoints:
    @pytest.fixture
    def path(self, tmp_path):
        return tmp_path / "m\udcffodel.safetensors"

    def test_models_lists_what_is_shipped(self):
        assert {each["name"]: each["scales"] for each in results(cli("models", "--json"))} == {
            key: [2, 4, 8] for key in SHIPPED
        }

    def test_a_truncated_one_is_refused(self, path):
        path.write_bytes(wsisr.load_model("rcnn").to_bytes()[:-100])
        with pytest.raises(ModelError, match="damaged"):
            wsisr.load_model(path)

    def test_a_flipped_bit_is_noticed(self, path):
        data = bytearray(wsisr.load_model("rcnn").to_bytes())
        data[-1000] ^= 1
        path.write_bytes(data)
        with pytest.raises(ModelError, match="checksum"):
            wsisr.load_model(path)

    def test_another_programs_is_refused(self, path):
        path.write_bytes(safetensors.numpy.save({"weight": np.zeros(3)}, {"format": json.dumps("pt")}))
        with pytest.raises(ModelError, match="not a wsisr checkpoint"):
            wsisr.load_model(path)

    def test_a_pickle_is_never_loaded(self, tmp_path):
        torch.save({"size": Size(1, 2)}, tmp_path / "model.pth")
        with pytest.raises(ModelError, match="not a checkpoint"):
            wsisr.load_model(tmp_path / "model.pth")

    def test_a_newer_one_asks_for_an_upgrade(self, path, monkeypatch):
        model = wsisr.load_model("linear")
        with monkeypatch.context() as future:
            future.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
            path.write_bytes(model.to_bytes())
        with pytest.raises(ModelError, match="upgrade wsisr"):
            wsisr.load_model(path)


def test_the_worker_is_not_sent_to_the_glass_beside_tissue():
    scan = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(tissue(128, 128, glass_from=56), 80))
    (record,) = wsisr.load_model("star-rl").upscaler(2, Degradation(0.25, 80, "subsampled")).upscale(scan)[1]
    assert record["stop"] == "tpm"
    assert {patch["x"] for patch in record["patches"]} == {0, 64}
