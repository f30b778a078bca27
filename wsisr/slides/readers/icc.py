"""Takes the colour data of an ICC profile, and leaves its text, which can name a case or a laboratory."""

import re
import struct

_HEADER_BYTES = 128
_COLOUR_FIELDS = ((8, 24), (36, 40), (64, 80))
"""Of the header: version, class and colour spaces; the signature; the rendering intent and illuminant."""
_COLOUR_TAG = re.compile(rb"[rgb](XYZ|TRC)|(A2B|B2A|D2B|B2D|pre)[0-3]|wtpt|bkpt|chad|chrm|lumi|gamt|cicp")
_ENTRY = struct.Struct(">4sII")
_DESCRIPTION = "Colour profile of the scan"


def rgb_profile(icc: object) -> bytes | None:
    """None for a damaged profile, and for a grey or CMYK one, which does not describe a reader's pixels."""
    if not (isinstance(icc, bytes) and icc[16:20] == b"RGB " and icc[36:40] == b"acsp"):
        return None
    start, count = _HEADER_BYTES + 4, int.from_bytes(icc[_HEADER_BYTES : _HEADER_BYTES + 4])
    if len(icc) < start + count * _ENTRY.size:
        return None
    entries = _ENTRY.iter_unpack(icc[start : start + count * _ENTRY.size])
    spans = {name: (offset, size) for name, offset, size in entries if _COLOUR_TAG.fullmatch(name)}
    if not spans or any(offset + size > len(icc) for offset, size in spans.values()):
        return None
    tags = {name: icc[offset : offset + size] for name, (offset, size) in spans.items()}
    return _assembled(icc, _required_texts(version=icc[8]) | tags)


def _required_texts(version: int) -> dict[bytes, bytes]:
    if version >= 4:
        text = _DESCRIPTION.encode("utf-16-be")
        localised = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(text), 28) + text
        return {b"desc": localised, b"cprt": localised}
    text = _DESCRIPTION.encode() + b"\0"
    described = struct.pack(">4s4xI", b"desc", len(text)) + text + bytes(78)  # No Unicode or Macintosh form.
    return {b"desc": described, b"cprt": b"text" + bytes(4) + text}


def _assembled(original: bytes, tags: dict[bytes, bytes]) -> bytes:
    profile = bytearray(_HEADER_BYTES) + len(tags).to_bytes(4) + bytes(len(tags) * _ENTRY.size)
    for start, end in _COLOUR_FIELDS:
        profile[start:end] = original[start:end]
    profile[24:30] = struct.pack(">3H", 2000, 1, 1)  # It must have a date, but its own could be the scan's.
    offsets: dict[bytes, int] = {}
    for index, (name, data) in enumerate(tags.items()):
        if data not in offsets:  # Large tables often serve several tags.
            offsets[data] = len(profile)
            profile += data + bytes(-len(data) % 4)
        _ENTRY.pack_into(profile, _HEADER_BYTES + 4 + index * _ENTRY.size, name, offsets[data], len(data))
    profile[:4] = len(profile).to_bytes(4)
    return bytes(profile)
