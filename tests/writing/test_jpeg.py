"""The JPEG tables that follow the source."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import wsisr
from slide_files import read_all
from support import glass, levels, png, tissue
from wsisr.data.simulation.protocols import defocused
from wsisr.errors import OutputError
from wsisr.evaluation.metrics import psnr
from wsisr.slides.pyramid import chunks_of
from wsisr.writing.finished import read_provenance
from wsisr.writing.formats.ome_tiff import jpeg


@pytest.mark.parametrize(
    ("quality", "coding"),
    [
        (30, {"keep_rgb": True}),
        (70, {"keep_rgb": True}),
        (82, {"keep_rgb": True}),
        (92, {"keep_rgb": True}),
        (80, {}),
        (90, {"subsampling": 0}),
    ],
)
def test_an_output_is_at_most_four_times_its_source_and_loses_little_more_than_quality_90(
    tmp_path, out, quality, coding
):
    truth, source = tissue(2048, 1024, glass_from=1500), tmp_path / "in.jpg"
    Image.fromarray(defocused(truth, 2)).save(source, quality=quality, **coding)
    wsisr.upscale(source, out, model="rcnn")
    usual = wsisr.upscale(source, tmp_path / "usual.ome.tiff", model="rcnn", quality=90).output
    assert out.stat().st_size <= 4 * source.stat().st_size
    assert psnr(truth, read_all(out)) >= psnr(truth, read_all(usual)) - 0.15


def test_a_lossless_source_keeps_its_full_chroma(tmp_path, out):
    wsisr.upscale(png(tmp_path / "in.png", tissue(300, 300)), out)
    with tifffile.TiffFile(out) as tiff:
        assert {page.photometric.name for page in tiff.pages} == {"RGB"}


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"quality": 75}, ("jpeg-rgb", 75)),
        ({"compression": "jpeg"}, ("jpeg", 90)),
        ({"compression": "deflate"}, ("deflate", None)),
    ],
)
def test_a_quality_or_compression_that_is_given_has_the_usual_tables(tmp_path, out, options, stored):
    wsisr.upscale(png(tmp_path / "in.png", tissue(99, 99)), out, model="bicubic", **options)
    made = read_provenance(out)
    assert (made.compression, made.quality, made.steps) == (*stored, None)
    with wsisr.open_slide(out) as written:
        assert written.info.degradation.quality == (made.quality or 100)


def test_an_output_with_the_default_of_0_1_0_counts_as_done_but_one_of_another_quality_does_not(
    slide, tmp_path
):
    for quality in (90, 60):
        wsisr.upscale(slide, tmp_path / f"{quality}.ome.tiff", model="bicubic", quality=quality)
    assert wsisr.upscale(slide, tmp_path / "90.ome.tiff", model="bicubic").status == "skipped"
    with pytest.raises(OutputError, match="quality 60"):
        wsisr.upscale(slide, tmp_path / "60.ome.tiff", model="bicubic")


@pytest.mark.parametrize("rgb", [False, True])
def test_chunks_encoded_together_are_each_a_whole_jpeg_with_the_pixels_that_it_has_alone(rgb):
    chunks = chunks_of(tissue(2560, 1000, glass_from=1100))
    for index, data in enumerate(jpeg.of_step(chunks, 6, rgb)):
        row, column = divmod(index, 5)
        (alone,) = jpeg.of_step(chunks[row, column][None, None], 6, rgb)
        assert np.array_equal(imagecodecs.jpeg8_decode(data), imagecodecs.jpeg8_decode(alone))
        assert psnr(imagecodecs.jpeg8_decode(data), chunks[row, column]) > 38
    assert index == 9


def test_the_huffman_tables_are_optimised():
    (data,) = jpeg.of_step(glass(512, 512, noise=0)[None, None], 6, rgb=False)
    assert len(data) < 2000  # The usual ones take 4,096 bytes for any such chunk.


def test_pure_noise_is_written_too(tmp_path, out):
    noise = np.random.default_rng(0).integers(0, 2, (1024, 1024, 3), np.uint8) * 255
    (data,) = jpeg.of_step(chunks_of(noise[:512, :512]), 2, rgb=True)
    assert len(data) > 2 * 512**2 and psnr(imagecodecs.jpeg8_decode(data), noise[:512, :512]) > 45
    wsisr.upscale(png(tmp_path / "in.png", noise), out, model="bicubic")
    assert levels(out)[0].shape == (2048, 2048, 3)
