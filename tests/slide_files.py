"""Builders of small synthetic slide files. Each takes the path and the pixels, and returns the path."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from wsisr import omezarr
from wsisr.geometry import Region, Size
from wsisr.records import PixelSize
from wsisr.slides import open_slide
from wsisr.slides.readers.icc import rgb_profile

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "slides").is_dir(), reason="needs ../shared/slides")

BUILT_IN = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SRGB = rgb_profile(BUILT_IN)
"""With no text of its own, as wsisr reads and writes it."""
PATIENT = "Doe^Jane"


def texture(width=200, height=150, seed=0):
    """Smooth blotches of pink and purple, which survive JPEG and differ in every channel."""
    low, high = (120, 40, 110), (240, 170, 210)
    coarse = np.random.default_rng(seed).integers(low, high, (height // 12 + 2, width // 12 + 2, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def read_all(path, **options):
    with open_slide(path, **options) as slide:
        return slide.read(slide.bounds)


def info_of(path, **options):
    with open_slide(path, **options) as slide:
        return slide.info


def distance(a, b):
    """The mean difference in grey levels."""
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def tiff(path, pixels, *, tile=64, mpp=None, **options):
    """`tile=None` writes strips. Other options go to tifffile."""
    if mpp:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}
    if pixels.ndim == 3:
        options.setdefault("photometric", "rgb")
    tifffile.imwrite(path, pixels, tile=tile and (tile, tile), **options)
    return path


def svs(path, pixels, *, tile=64, mpp=0.5, quality=80, coding="subsampled", levels=1, **options):
    """An Aperio slide with a label, whose description names PATIENT."""
    height, width = pixels.shape[:2]
    head = "Aperio Image Library v12.0.0\n"
    text = f"{head}{width}x{height} ({tile}x{tile}) JPEG/RGB Q={quality}|Patient = {PATIENT}"
    arguments = {"level": quality} | ({"outcolorspace": "rgb"} if coding == "rgb" else {})
    options = options or {
        "compression": "jpeg",
        "compressionargs": arguments,
        "subsampling": (2, 2) if coding == "subsampled" else (1, 1),
    }
    common = {"photometric": "rgb", "metadata": None}
    tiled = {"tile": (tile, tile), **common, **options}
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, description=text + (f"|MPP = {mpp}" if mpp else ""), **tiled)
        writer.write(pixels[::8, ::8], description=f"{head}thumbnail", **common)
        for level in range(1, levels):
            writer.write(np.asarray(Image.fromarray(pixels).reduce(4**level)), description=head, **tiled)
        writer.write(texture(40, 30, 9), description=f"{head}label 40x30", subfiletype=1, **common)
    return path


def mirax(path, pixels, *, tile=64, corner=(2, 1), missing=(), background=(255, 255, 255), quality=85):
    """Whole tiles of `pixels`, placed `corner` tiles into a larger canvas, but for those in `missing`."""
    folder = path.with_suffix("")
    folder.mkdir()
    Image.fromarray(pixels[::8, ::8]).save(path, "JPEG")
    across, down = pixels.shape[1] // tile + corner[0] + 1, pixels.shape[0] // tile + corner[1] + 1
    data, records = b"\0" * 296, []
    for cell in Region(0, 0, *pixels.shape[1::-1]).cells(Size(tile, tile)):
        if (place := (cell.x // tile, cell.y // tile)) not in missing:
            stream = imagecodecs.jpeg8_encode(pixels[cell.y : cell.bottom, cell.x : cell.right], quality)
            records += [(place[1] + corner[1]) * across + place[0] + corner[0], len(data), len(stream), 0]
            data += stream
    (folder / "Data0000.dat").write_bytes(data)
    head = b"01.02" + b"0" * 32
    at = len(head)
    numbers = [at + 8, 0, at + 12, 0, at + 20, len(records) // 4, 0, *records]
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(numbers)}i", *numbers))
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_ID={'0' * 32}\nIMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\n"
        "OBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=1\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL\nNONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\n"
        "NONHIER_0_VAL_0=Other\n[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[LEVEL]\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=0.25\nMICROMETER_PER_PIXEL_Y=0.26\n"
        f"IMAGE_FORMAT=JPEG\nIMAGE_FILL_COLOR_BGR={int.from_bytes(bytes(background), 'little')}\n"
        f"DIGITIZER_WIDTH={tile}\nDIGITIZER_HEIGHT={tile}\nIMAGE_CONCAT_FACTOR=0\n"
    )
    return path


def dicom(
    path,
    pixels,
    *,
    series="1.2.3",
    flavour="VOLUME",
    tile=64,
    encode=None,
    mpp=None,
    syntax=None,
    **attributes,
):
    """One instance of a whole-slide series, of PATIENT. `pixels` may be a stack. By default it is JPEG."""
    import pydicom
    from pydicom import uid

    height, width = pixels.shape[-3:-1]
    padded = np.pad(
        pixels.reshape(-1, height, width, 3),
        ((0, 0), (0, -height % tile), (0, -width % tile), (0, 0)),
        "edge",
    )
    cells = list(Region(0, 0, width, height).cells(Size(tile, tile)))
    encode = encode or (lambda frame: imagecodecs.jpeg8_encode(frame, 80))
    frames = [encode(plane[c.y : c.bottom, c.x : c.right]) for plane in padded for c in cells]
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax = syntax or (
        uid.JPEGBaseline8Bit if frames[0][1] == 0xD8 else uid.JPEG2000
    )
    if mpp:
        group, measures = pydicom.Dataset(), pydicom.Dataset()
        measures.PixelSpacing, group.PixelMeasuresSequence = [mpp / 1000] * 2, [measures]
        data.SharedFunctionalGroupsSequence = [group]
    data.update(
        {
            "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": f"{series}.{width}.{len(flavour)}",
            "SeriesInstanceUID": series,
            "PatientName": PATIENT,
            "ImageType": ["ORIGINAL", "PRIMARY", flavour, "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "PhotometricInterpretation": "YBR_FULL_422",
            **{"SamplesPerPixel": 3, "PlanarConfiguration": 0, "PixelRepresentation": 0},
            **{"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7},
            **{"Rows": tile, "Columns": tile, "NumberOfFrames": len(frames)},
            **{"TotalPixelMatrixColumns": width, "TotalPixelMatrixRows": height},
            "TotalPixelMatrixFocalPlanes": len(padded),
            "PixelData": pydicom.encaps.encapsulate(frames) if syntax.is_encapsulated else b"".join(frames),
            **attributes,
        }
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def own_zarr(path, pixels, attributes, *, version="0.5", chunk=64, mpp=0.5, levels=2):
    """An OME-Zarr as wsisr writes it."""
    images = [np.asarray(Image.fromarray(pixels).reduce(2**level)) for level in range(levels)]
    sizes = [Size(*image.shape[1::-1]) for image in images]
    arrays = omezarr.create_image(path, sizes, chunk, mpp and PixelSize(mpp, mpp), version, attributes)
    for array, image in zip(arrays, images, strict=True):
        array.with_config({"write_empty_chunks": True})[:] = image.transpose(2, 0, 1)
    return path


def foreign_zarr(path, array, axes, *, labels=("red", "green", "blue"), name="", version="0.4", **options):
    """An OME-Zarr that zarr-python writes, with pixels of 0.25 µm. Options go to `create_array`."""
    import zarr

    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    described = [{"name": a, **kinds.get(a, {"type": "space", "unit": "nanometer"})} for a in axes]
    scale = {"type": "scale", "scale": [250 if axis in "xy" else 1 for axis in axes]}
    datasets = [{"path": "s0", "coordinateTransformations": [scale]}]
    colours = ("FF0000", "00FF00", "0000FF")
    image = {
        "multiscales": [{"name": name, "axes": described, "datasets": datasets}],
        "omero": {"channels": [{"label": a, "color": b} for a, b in zip(labels, colours, strict=False)]},
    }
    old = version == "0.4"
    attributes = image if old else {"ome": {"version": version, **image}}
    group = zarr.create_group(str(path), zarr_format=2 if old else 3, attributes=attributes)
    options.setdefault("chunks", [64 if axis in "xy" else 1 for axis in axes])
    group.create_array("s0", data=array, **options)
    return path


def set_tag(path, name, value):
    """Overwrites a tag of a TIFF's first page."""
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[name].overwrite(value)
    return path


def change_tile(path, index, change):
    """Replaces a TIFF tile's bytes by `change(bytes)`, which may not be longer."""
    with tifffile.TiffFile(path) as file:
        offset, counts = file.pages.first.dataoffsets[index], list(file.pages.first.databytecounts)
    with path.open("r+b") as stream:
        stream.seek(offset)
        data = change(stream.read(counts[index]))
        stream.seek(offset)
        stream.write(data)
    counts[index] = len(data)
    return set_tag(path, "TileByteCounts", counts)


def corrupt_tile(path, index):
    return change_tile(path, index, lambda data: b"\x07" * len(data))
