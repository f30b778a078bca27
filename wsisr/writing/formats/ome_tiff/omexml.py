"""The OME-XML of an output, and wsisr's own metadata within it."""

import json
import uuid
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from wsisr.provenance import NOTICE
from wsisr.records import SIGNATURE
from wsisr.version import __version__
from wsisr.writing.formats.base import ImageSpec

SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
SOFTWARE = f"{SIGNATURE} {__version__}"


def ome_xml(spec: ImageSpec) -> bytes:
    # The same source and settings give the same bytes, and so the same digest in the log.
    name = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(spec.metadata))
    root = Element("OME", xmlns=SCHEMA, Creator=SOFTWARE, UUID=name.urn)
    root.set("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance")
    root.set("xsi:schemaLocation", f"{SCHEMA} {SCHEMA}/ome.xsd")
    image = SubElement(root, "Image", ID="Image:0", Name="Super-resolved image")
    SubElement(image, "Description").text = NOTICE
    sizes = {f"Size{axis}": str(count) for axis, count in zip("XYCZT", (*spec.size, 3, 1, 1), strict=True)}
    if spec.mpp:  # Micrometres are the default unit. Spelling that out makes Bio-Formats drop the pyramid.
        sizes |= {"PhysicalSizeX": repr(spec.mpp.x), "PhysicalSizeY": repr(spec.mpp.y)}
    pixels = SubElement(
        image, "Pixels", sizes, ID="Pixels:0", DimensionOrder="XYCZT", Type="uint8", Interleaved="true"
    )
    SubElement(pixels, "Channel", ID="Channel:0:0", SamplesPerPixel="3")
    SubElement(pixels, "TiffData", IFD="0", PlaneCount="1")
    SubElement(image, "AnnotationRef", ID="Annotation:0")
    annotations = SubElement(root, "StructuredAnnotations")
    values = SubElement(
        SubElement(annotations, "MapAnnotation", ID="Annotation:0", Namespace=SIGNATURE), "Value"
    )
    for key, value in spec.metadata.items():
        SubElement(values, "M", K=key).text = json.dumps(value)
    return b'<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root)


def metadata_of(xml: str) -> dict[str, Any]:
    entries = ElementTree.fromstring(xml).iterfind(f".//{{*}}MapAnnotation[@Namespace='{SIGNATURE}']//{{*}}M")
    return {entry.attrib["K"]: json.loads(entry.text or "") for entry in entries}
