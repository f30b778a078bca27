"""Imitations of vendors' files, from the public descriptions of their formats."""

import struct

import imagecodecs
import numpy as np
import tifffile

from slide_files import texture

TILED = {"tile": (64, 64), "photometric": "rgb", "metadata": None}


def leica(path, *scans):
    """Each scan is a stack of focal planes, with its µm per pixel. A macro comes first."""
    images, pages = [], []
    for number, (stack, mpp) in enumerate([([texture(190, 64, 9)], 300), *scans]):
        height, width, _ = stack[0].shape
        size = f'sizeX="{width}" sizeY="{height}"'
        planes = "".join(
            f'<dimension {size} r="0" z="{z}" ifd="{len(pages) + z}"/>' for z in range(len(stack))
        )
        images.append(
            f'<image name="image_{number}"><pixels {size}>{planes}</pixels>'
            f'<view sizeX="{width * mpp * 1000:.0f}" sizeY="{height * mpp * 1000:.0f}" '
            'offsetX="0" offsetY="0"/>'
            f"<scanSettings><objectiveSettings><objective>{10 / mpp}</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )
        pages += list(stack)
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="76000000" sizeY="25600000">{"".join(images)}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for index, page in enumerate(pages):
            writer.write(page, description=None if index else xml, **TILED)
    return path


def philips(path, pixels, mpp):
    """One level and a label. `mpp` is across, then down."""

    def attribute(name, kind, value):
        return f'<Attribute Name="{name}" PMSVR="{kind}">{value}</Attribute>'

    def array(name, kind, content):
        member = f'<Array><DataObject ObjectType="{kind}">{content}</DataObject></Array>'
        return attribute(name, "IDataObjectArray", member)

    spacing = attribute("DICOM_PIXEL_SPACING", "IDoubleArray", f'"{mpp[1] / 1000}" "{mpp[0] / 1000}"')
    levels = array("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", spacing)
    scan = attribute("PIM_DP_IMAGE_TYPE", "IString", "WSI") + spacing + levels
    images = array("PIM_DP_SCANNED_IMAGES", "DPScannedImage", scan)
    xml = f'<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">{images}</DataObject>'
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, description=xml, software="Philips DP v1.0", **TILED)
        writer.write(texture(40, 30, 9), description="Label", metadata=None)
    return path


def ventana(path, pixels, overlap=8):
    """As a DP 200 writes it: one row of 64 px tiles, each of which repeats the end of the last."""
    starts = range(0, pixels.shape[1] - overlap, 64 - overlap)
    scanner = '<iScan Mode="brightfield" Magnification="20" ScanRes="0.465" ScannerModel="VENTANA DP 200"/>'
    grid = f'NumRows="1" NumCols="{len(starts)}" Pos-X="0" Pos-Y="0"'
    joints = "".join(
        f'<TileJointInfo FlagJoined="1" Confidence="100" Direction="LEFT" Tile1="{tile}" Tile2="{tile + 1}" '
        f'OverlapX="{overlap}" OverlapY="0"/>'
        for tile in range(1, len(starts))
    )
    stitching = (
        f'<EncodeInfo Ver="2"><SlideInfo>{scanner}<AoiInfo XIMAGESIZE="64" YIMAGESIZE="64" {grid}/>'
        "</SlideInfo><SlideStitchInfo>"
        f'<ImageInfo AOIScanned="1" AOIIndex="0" Width="64" Height="64" {grid}>{joints}'
        '</ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        xmp = [(700, "B", None, f"<Metadata>{scanner}</Metadata>".encode())]
        writer.write(texture(40, 90, 9), description="Label_Image", metadata=None, extratags=xmp)
        stored, xmp = (
            np.hstack([pixels[:, x : x + 64] for x in starts]),
            [(700, "B", None, stitching.encode())],
        )
        writer.write(
            stored, description="level=0 mag=20 quality=95", extratags=xmp, compression="jpeg", **TILED
        )
    return path


def czi(path, stack, jpeg_xr=False, hole=0):
    """Each focal plane is two subblocks side by side, `hole` pixels apart, away from the origin."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    distances = "".join(f'<Distance Id="{axis}"><Value>2.5e-07</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>"
    content, entries, header_bytes = b"", [], 32 + 512
    for z, plane in enumerate(stack):
        half = plane.shape[1] // 2
        for index, (x, part) in enumerate(((0, plane[:, : half - hole]), (half, plane[:, half:]))):
            height, width, _ = part.shape
            axes = [(b"X", x - 500, width), (b"Y", 70, height), (b"C", 0, 1), (b"Z", z, 1), (b"M", index, 1)]
            at = header_bytes + len(content)
            entry = struct.pack("<2siqiiB5xi", b"DV", 3, at, 0, 4 * jpeg_xr, 0, len(axes))
            entries.append(entry + b"".join(struct.pack("<4siifi", *axis, 0, axis[2]) for axis in axes))
            data = (
                bytes(imagecodecs.jpegxr_encode(part.copy(), 1.0)) if jpeg_xr else part[..., ::-1].tobytes()
            )
            head = struct.pack("<iiq", 0, 0, len(data)) + entries[-1]
            content += segment(b"ZISRAWSUBBLOCK", head.ljust(256, b"\0") + data)
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml.encode())
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    at = header_bytes + len(content)
    header = struct.pack("<ii8x32xiqqiq", 1, 0, 0, at + len(metadata), at, 0, 0).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + content + metadata + directory)
    return path
