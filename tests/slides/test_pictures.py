"""PNG, JPEG, WebP and BMP."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from slide_files import SRGB, distance, info_of, read_all, texture
from wsisr.errors import SlideError
from wsisr.records import WAVELET_QUALITY, Degradation
from wsisr.slides import open_slide

PIXELS = texture(600, 70)
IMAGE = Image.fromarray(PIXELS)


def saved(path, image=IMAGE, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize(
    ("ending", "mode"),
    [*(("png", mode) for mode in ("RGB", "L", "P", "1")), ("bmp", "RGB"), ("bmp", "P"), ("webp", "RGB")],
)
def test_lossless_pictures_give_their_exact_pixels(tmp_path, ending, mode):
    path = saved(tmp_path / f"a.{ending}", IMAGE.convert(mode), lossless=True)
    assert np.array_equal(read_all(path), IMAGE.convert(mode).convert("RGB"))
    assert info_of(path).degradation == Degradation()


@pytest.mark.parametrize(
    ("ending", "mode", "options", "quality", "coding"),
    [
        ("jpg", "RGB", {"quality": 60}, 60, "subsampled"),
        ("jpg", "RGB", {"quality": 100, "subsampling": 0, "progressive": True}, 100, "ycbcr"),
        ("jpg", "RGB", {"quality": 45, "keep_rgb": True}, 45, "rgb"),
        ("jpg", "CMYK", {"quality": 90}, 90, "rgb"),
        ("webp", "RGB", {"quality": 90, "icc_profile": SRGB}, WAVELET_QUALITY, "subsampled"),
    ],
)
def test_lossy_pictures_say_what_they_went_through(tmp_path, ending, mode, options, quality, coding):
    path = saved(tmp_path / f"a.{ending}", IMAGE.convert(mode), **options)
    assert distance(read_all(path), PIXELS) < 4
    assert info_of(path).degradation == Degradation(quality=quality, coding=coding)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(tmp_path, mode):
    image = Image.new(mode, (5, 5), 0)
    assert (
        read_all(saved(tmp_path / "a.png", image, **({"transparency": 0} if mode == "P" else {}))) == 255
    ).all()


@pytest.mark.parametrize("samples", [PIXELS, PIXELS[..., :1]])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, samples):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples.astype(np.uint16) * 257))
    assert (read_all(path) == samples).all()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_as_viewers_turn_it(tmp_path, orientation, ending):
    exif = Image.Exif()
    exif[274] = orientation
    with Image.open(path := saved(tmp_path / f"a.{ending}", exif=exif)) as image:
        assert np.array_equal(read_all(path), ImageOps.exif_transpose(image))


def test_a_printing_resolution_is_no_pixel_size(tmp_path):
    for dpi in (72, 96, 300, 600):
        assert info_of(saved(tmp_path / "a.png", dpi=(dpi, dpi))).mpp is None
    info = info_of(saved(tmp_path / "a.png", dpi=(50800, 101600), icc_profile=SRGB))
    assert info.mpp == pytest.approx((0.5, 0.25))
    assert info.icc == SRGB


@pytest.mark.parametrize("ending", ["jpg", "webp"])
@pytest.mark.parametrize(("unit", "mpp"), [(1, None), (2, (1.27, 0.635)), (3, (0.5, 0.25))])
def test_the_pixel_size_in_exif(tmp_path, ending, unit, mpp):
    (exif := Image.Exif()).update({282: 20000, 283: 40000, 296: unit})
    assert info_of(saved(tmp_path / f"a.{ending}", exif=exif)).mpp == (mpp and pytest.approx(mpp))


@pytest.mark.parametrize("tail", [0, 2])
@pytest.mark.parametrize("ending", ["png", "jpg", "webp", "bmp"])
def test_a_truncated_picture_fails(tmp_path, ending, tail):
    data = (path := saved(tmp_path / f"a.{ending}")).read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3] + data[len(data) - tail :])
    with pytest.raises(SlideError, match=f"a.{ending}: "):
        read_all(path)


def test_stray_bytes_in_a_sound_jpeg_change_nothing(tmp_path):
    whole = read_all(path := saved(tmp_path / "a.jpg"))
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"\0\1\2\xff\xda", 1) + b"trailer")
    assert np.array_equal(read_all(path), whole)


def test_a_flipped_bit_in_a_png_is_noticed(tmp_path):
    data = bytearray((path := saved(tmp_path / "a.png", compress_level=0)).read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)
    with pytest.raises(SlideError, match="PNG data is damaged"):
        read_all(path)


def test_a_picture_too_large_to_load_is_refused_with_the_limit(tmp_path):
    data = bytearray((path := saved(tmp_path / "a.png")).read_bytes())
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(SlideError, match=r"20000×20000 .* 120 megapixels"):
        open_slide(path)


def test_an_animation_is_refused(tmp_path):
    with pytest.raises(SlideError, match="time series of 2 frames"):
        open_slide(saved(tmp_path / "a.png", save_all=True, append_images=[ImageOps.invert(IMAGE)]))
