"""Every fast path against the float32 reference, and the fallback for each private call."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wsisr
from support import tissue
from wsisr.evaluation.metrics import psnr
from wsisr.models import native
from wsisr.models.rounding import rounded
from wsisr.records import SCALES, Measures

needs_integers = pytest.mark.skipif(not native.has_integers(), reason="needs an x86 CPU with AVX2")


def pictures(side):
    dead, edges = tissue(side, side), np.zeros((side, side, 3), np.uint8)
    dead[::9, ::7], edges[: side // 2, 5:], edges[:, 20:23, 1] = 255, 255, 90
    return {"tissue": tissue(side, side), "dead pixels": dead, "hard edges": edges}


@needs_integers
@pytest.mark.parametrize("name", ["linear", "rcnn", "star-rl"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    "told", [Measures(0.6), Measures(0.3, 50, "subsampled", noise=3)], ids=["soft", "noisy"]
)
def test_integers_agree_with_float32(name, scale, told):
    fast, exact = (
        wsisr.load_model(name).tiler(scale, told, threshold=0, device="cpu", precision=p)
        for p in ("auto", "float32")
    )
    assert fast.upscaler.arithmetic == "int8"
    for kind, pixels in pictures(256 // scale).items():
        actual, expected = fast.upscale(pixels)[0], exact.upscale(pixels)[0]
        # Between stages, integers cut off what overshoots black or white.
        assert psnr(actual, expected) >= (48 if scale == 2 else 47 if kind == "tissue" else 30), kind
        assert kind != "tissue" or np.abs(actual.mean((0, 1)) - expected.mean((0, 1))).max() < 0.1


@needs_integers
@given(st.integers(0, 999), st.sampled_from([(16, 3), (16, 1), (3, 9)]), st.sampled_from([0, 1]))
def test_rounded_weights_cannot_overflow_and_keep_each_channels_sum(seed, shape, lean):
    (channels, side), rng = shape, np.random.default_rng(seed)
    weight = rng.laplace(lean, 1, (16, channels, side, side))
    whole, steps = rounded(weight, colours=channels == 3)
    assert np.abs(whole.sum((2, 3)) - weight.sum((2, 3)) / steps[:, None]).max() < 0.51
    for sign in (1, -1):  # The worst input for the first channel.
        worst = torch.tensor((sign * whole[:1] > 0) * np.uint8(255))
        actual = native.IntegerConv(whole, np.ones(16), np.zeros(16)).floats(worst).flatten()
        assert actual.tolist() == (whole.astype(int) * worst.numpy()).sum((1, 2, 3)).tolist()


@pytest.mark.parametrize("name", ["rcnn", "star-rl"])
def test_without_torchs_private_calls_a_model_runs_in_float32(monkeypatch, name):
    def forget():
        for tried in (native.has_integers, native.has_bfloat16, native._has_mkldnn):
            tried.cache_clear()

    model, pixels = wsisr.load_model(name), tissue(99, 99)
    expected = model.upscaler(precision="float32", device="cpu").upscale(pixels)[0]
    with monkeypatch.context() as older:
        older.setattr(torch.ops.onednn, "qconv_prepack", None)
        older.delattr(torch, "mkldnn_convolution")
        older.delattr(torch.cpu, "_is_avx512_bf16_supported")
        forget()
        try:
            assert model.tiler(2, Measures(), device="cpu").upscaler.arithmetic == "float32"
            assert psnr(model.upscaler(device="cpu").upscale(pixels)[0], expected) > 60
        finally:
            forget()
