"""With default options the shipped models do not make a scan's faults worse."""

import imagecodecs
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import wsisr
from slide_files import SHARED, needs_shared, read_all
from support import NETWORKS, glass, png, tissue
from wsisr.data.images import resized
from wsisr.data.simulation.protocols import PROTOCOLS
from wsisr.evaluation.metrics import psnr
from wsisr.measuring.sample import measure_image
from wsisr.records import Degradation

every_model = pytest.mark.parametrize("name", ["linear", *NETWORKS])


def enlarged(name, pixels, **options):
    return wsisr.load_model(name).upscaler(**options).upscale(pixels)[0]


def block_edges(pixels):
    """The mean step between columns at the worst of 16 phases, over that at the median phase."""
    steps = np.abs(np.diff(pixels.astype(float), axis=1)).mean((0, 2))
    phases = [steps[phase::16].mean() for phase in range(16)]
    return max(phases) / np.median(phases)


@every_model
@pytest.mark.parametrize("protocol", ["resaved", "noisy", "salt", "pepper"])
def test_faults_that_no_container_tells_of_leave_it_above_bicubic(name, protocol):
    truths = [tissue(300, 300, seed=seed) for seed in range(4)]
    lows = [PROTOCOLS[protocol](truth, 2)[0] for truth in truths]
    gains = [
        psnr(x, enlarged(name, low)) - psnr(x, resized(low, 2)) for x, low in zip(truths, lows, strict=True)
    ]
    # On this stain, the filter alone only draws level with bicubic after heavy JPEG.
    assert np.mean(gains) > (-0.1 if (name, protocol) == ("linear", "resaved") else 0)


@every_model
def test_old_blocks_off_their_grid_are_softer_than_under_bicubic(name):
    low = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(tissue(300, 300), 30))[3:, 5:]
    assert block_edges(enlarged(name, low)) < min(1.25, block_edges(resized(low, 2)))


@every_model
@pytest.mark.parametrize("value", [0, 255])
def test_a_dead_pixel_stands_out_no_more_than_under_bicubic(name, value):
    clean = gaussian_filter(tissue(200, 200) // 2 + 60, 0.6, axes=(0, 1))
    dead = clean.copy()
    dead[20::40, 20::40] = value
    model = wsisr.load_model(name)
    upscaler = model.upscaler(degradation=measure_image(dead, Degradation(), model.meter))
    ours, plain = (
        np.square(enlarge(dead) - enlarge(clean).astype(float)).sum()
        for enlarge in (lambda pixels: upscaler.upscale(pixels)[0], lambda pixels: resized(pixels, 2))
    )
    assert ours <= 1.05 * plain


@every_model
@pytest.mark.parametrize("noise", [1, 2, 4])
def test_noisy_glass_beside_tissue_has_the_grain_and_colour_of_bare_glass(name, noise):
    pixels = glass(384, 384, noise=noise)
    pixels[:, :150] = (tissue(150, 384) + pixels[:, :150].astype(int) - (242, 240, 244)).clip(0, 255)
    result, records = wsisr.load_model(name).upscaler().upscale(pixels)
    assert "glass" not in [record["stop"] for record in records[:2]]
    beside, bare = result[:, 400:512], result[:, 512:640]
    assert beside.std((0, 1)) == pytest.approx(bare.std((0, 1)), rel=0.3 if name == "rcnn-large" else 0.2)
    assert beside.mean((0, 1)) == pytest.approx(bare.mean((0, 1)), abs=0.25)


@every_model
def test_on_weak_evidence_it_stays_nearer_to_bicubic(name):
    pixels = gaussian_filter(tissue(256, 256), 0.6, axes=(0, 1))
    with_all, plain, nearer = enlarged(name, pixels), resized(pixels, 2), []
    for at in range(20, 220, 40):
        alone = enlarged(name, pixels[at : at + 20, at : at + 20])[12:-12, 12:-12]
        middle = (slice(2 * at + 12, 2 * at + 28),) * 2
        nearer.append(psnr(plain[middle], alone) - psnr(plain[middle], with_all[middle]))
    assert np.mean(nearer) > 1


@needs_shared
@pytest.mark.parametrize("name", ["star-rl", "rcnn"])
def test_a_real_slides_container_hardly_matters(name, tmp_path):
    def written(source, **options):
        return read_all(
            wsisr.upscale(source, tmp_path / "o.ome.tiff", model=name, overwrite=True, **options).output
        )

    pixels, region = read_all(slide := SHARED / "slides" / "CMU-1-Small-Region.svs"), (800, 900, 700, 700)
    assert psnr(*(written(x, region=region) for x in (slide, png(tmp_path / "a.png", pixels)))) >= 34
    assert block_edges(written(png(tmp_path / "b.png", pixels[3:, 5:]), region=region)) <= 1.25
