"""A profile keeps its colours and loses its text."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import wsisr
from slide_files import BUILT_IN, SHARED, info_of, needs_shared, texture
from wsisr.slides.readers.icc import rgb_profile

CASE = "Case 24-01234"


def with_text(version):
    """sRGB with red and blue swapped, and the case in its description, a private tag and its header."""
    profile = bytearray(
        BUILT_IN.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")
    )
    profile[8], profile[100:113] = version, CASE.encode()
    profile = profile.replace("sRGB built-in".encode("utf-16-be"), CASE.encode("utf-16-be"))
    entry = profile.index(b"chrm")
    profile[entry : entry + 12] = struct.pack(">4sII", b"CASE", len(profile), 16)
    profile += CASE.encode().ljust(16)
    return len(profile).to_bytes(4) + bytes(profile[4:])


def shown(profile):
    image, source = Image.fromarray(texture()), io.BytesIO(profile)
    return np.asarray(ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB")))


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("name", ["out.ome.tiff", "out.ome.zarr"])
def test_an_outputs_profile_gives_the_same_colours_and_names_no_case(tmp_path, version, name):
    original = with_text(version)
    Image.fromarray(texture()).save(tmp_path / "a.png", icc_profile=original)
    kept = info_of(wsisr.upscale(tmp_path / "a.png", tmp_path / name, model="bicubic").output).icc
    assert np.array_equal(shown(kept), shown(original)) and not np.array_equal(shown(kept), shown(BUILT_IN))
    assert original.replace(b"\0", b"").count(CASE.encode()) == 3 and b"01234" not in kept.replace(b"\0", b"")
    assert "of the scan" in ImageCms.getProfileDescription(io.BytesIO(kept))


@needs_shared
def test_a_scanners_tables_are_kept():
    from tifffile import TiffFile

    with TiffFile(SHARED / "slides" / "tcga-cr-7395-01a-01-ts1.svs") as tiff:
        original = tiff.pages.first.iccprofile
    assert np.array_equal(shown(rgb_profile(original)), shown(original))


@given(st.integers(0, len(BUILT_IN)), st.binary(max_size=8), st.booleans())
def test_a_damaged_profile_is_dropped_or_comes_out_settled(at, damage, cut):
    kept = rgb_profile(BUILT_IN[:at] + damage + (b"" if cut else BUILT_IN[at + len(damage) :]))
    assert kept is None or rgb_profile(kept) == kept
