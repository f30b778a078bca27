"""What OME-XML says of a file's images."""

from typing import NamedTuple
from xml.etree import ElementTree

from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks


class OmeImage(NamedTuple):
    pixels: ElementTree.Element
    objective: str | None
    name: str


def images_in(xml: str | None) -> list[OmeImage]:
    try:
        root = ElementTree.fromstring(xml or "<none/>")
    except ElementTree.ParseError as error:
        raise Refusal(f"its OME-XML is damaged: {error}") from error
    powers = {each.get("ID"): each.get("NominalMagnification") for each in root.iterfind("*/{*}Objective")}
    images = []
    for image in root.iterfind("{*}Image"):
        power = next((powers.get(used.get("ID")) for used in image.iterfind("{*}ObjectiveSettings")), None)
        images += [OmeImage(pixels, power, image.get("Name", "")) for pixels in image.iterfind("{*}Pixels")]
    return images


def channel_of(element: ElementTree.Element) -> checks.Channel:
    rgba = int(element.get("Color", -1)) & 0xFFFFFFFF
    glows = any(element.get(f"{way}Wavelength") for way in ("Emission", "Excitation"))
    glows |= any("fluor" in element.get(key, "").lower() for key in ("ContrastMethod", "IlluminationType"))
    return checks.Channel(
        element.get("Fluor") or element.get("Name") or "fluorescence" * glows, f"{rgba >> 8:06X}"
    )
