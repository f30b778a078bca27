"""Draws an explanation, after figure 7 of the STAR-RL paper."""

import math

import numpy as np

from wsisr.evidence.palette import ACTION_COLOURS, ACTION_NAMES, INK, MUTED, RULE, SIGNED, rgb, shaded
from wsisr.evidence.tile.explanation import Explanation
from wsisr.evidence.tile.replay import Episode
from wsisr.evidence.tile.sheet import Sheet
from wsisr.geometry import Region
from wsisr.records import ACTIONS, Pixels

PANEL, GAP, MARGIN = 512, 48, 64
COLUMNS = [MARGIN + index * (PANEL + GAP) for index in range(4)]
WIDTH = 4 * PANEL + 3 * GAP
TITLE, HEADING, BODY = 48, 34, 27
THUMBNAIL, SEAM = 128, 3
MOST_PATCHES = 64
MANAGERS = "spM picks each patch. tpM gives the probability that it is worth working."


def draw(found: Explanation) -> Pixels:
    sheet, made, place = Sheet(WIDTH + 2 * MARGIN), found.provenance, found.place
    sheet.text(MARGIN, MARGIN - 12, f"How the tile at {place.x}, {place.y} was made", TITLE)
    facts = [made.model, f"enlarged {made.scale} times", f"{place.width} by {place.height} output pixels"]
    facts += ["the faded part lies outside the output"] * (place != found.cell)
    sheet.text(MARGIN, MARGIN + 54, "  ·  ".join(facts), BODY, MUTED)
    y = _panels(sheet, found, MARGIN + 124)
    if (episode := found.trace.episode) and found.trace.states:
        y = _rule(sheet, y)
        y = max(_places(sheet, found, episode, y), _patches(sheet, found, episode, y))
        y = _rule(sheet, _legend(sheet, episode, y + 24))
    else:
        y = sheet.paragraph(MARGIN, _rule(sheet, y), WIDTH, found.outcome, BODY)
    y = sheet.paragraph(MARGIN, y, WIDTH, found.agreement, BODY)
    y = sheet.paragraph(MARGIN, y, WIDTH, made.notice, BODY, MUTED)
    return sheet.cut(y + MARGIN - 12)


def _rule(sheet: Sheet, y: int) -> int:
    sheet.box(Region(MARGIN, y + 28, WIDTH, 2), RULE)
    return y + 60


def _panel(sheet: Sheet, found: Explanation, x: int, y: int, heading: str, pixels: Pixels) -> Region:
    sheet.text(x, y, heading, HEADING)
    faded, inside = 192 + pixels // 4, found.place.within(found.cell)
    faded[inside] = pixels[inside]
    sheet.picture(frame := Region(x, y + 52, PANEL, PANEL), faded)
    return frame


def _panels(sheet: Sheet, found: Explanation, y: int) -> int:
    """From the scan to the result, and the difference that the model made."""
    scale, result = found.provenance.scale, found.trace.result
    change = result.astype(int) - found.baseline
    inside = np.abs(change[found.place.within(found.cell)])
    limit = max(2, math.ceil(np.percentile(inside, 99.5)))
    furthest = np.take_along_axis(change, np.abs(change).argmax(2)[..., None], 2)[..., 0]
    plain = (
        "Plain resizing." if found.baseline_name.startswith("Bicubic") else "One fixed filter; no network."
    )
    moved = f"Differs from the {found.baseline_name.lower()} by {inside.mean():.2f} of 255 levels on average"
    panels = [
        ("Scan", found.scan.repeat(scale, 0).repeat(scale, 1), "The input, pixel for pixel."),
        (found.baseline_name, found.baseline, plain),
        ("Result", result, f"{moved}, {inside.max()} at most."),
        ("What changed", shaded(furthest / limit / 2 + 0.5, SIGNED), ""),
    ]
    bottoms = []
    for x, (heading, pixels, caption) in zip(COLUMNS, panels, strict=True):
        below = _panel(sheet, found, x, y, heading, pixels).bottom + 14
        bottoms.append(sheet.paragraph(x, below, PANEL, caption, BODY, MUTED))
    sheet.picture(Region(x, below + 6, PANEL, 20), shaded(np.linspace(0, 1, PANEL)[None], SIGNED))
    for share, label, anchor in ((0, f"{limit} darker", "la"), (1, "0", "ma"), (2, f"{limit} lighter", "ra")):
        sheet.text(x + share * PANEL // 2, below + 36, label, BODY, MUTED, anchor)
    return max(bottoms)


def _places(sheet: Sheet, found: Explanation, episode: Episode, y: int) -> int:
    """The tile with spM's patches numbered on it. What no patch covers is grey."""
    pixels = found.baseline.mean(2, keepdims=True).astype(np.uint8).repeat(3, 2) // 2 + 120
    whole = Region.of(found.cell.size)
    for patch in episode.regions:
        pixels[patch.within(whole)] = found.baseline[patch.within(whole)]
    frame = _panel(sheet, found, MARGIN, y, "Where spM sent the worker", pixels)
    boxes = [
        Region(*(round(length * PANEL / whole.width) for length in patch)).moved(frame.x, frame.y)
        for patch in episode.regions[:MOST_PATCHES]
    ]
    for box in boxes:
        sheet.box(box, outline="white", width=2)
    badges: list[Region] = []
    for number, box in enumerate(boxes, 1):
        badge = Region(box.x + 2, box.y + 2, 42, 36)
        while any(badge.clipped(other).area for other in badges):  # Free patches can lie on one another.
            fits = badge.right + badge.width < box.right
            badge = badge.moved(badge.width + 1, 0) if fits else badge.moved(box.x + 2 - badge.x, 37)
        badges.append(badge)
        sheet.box(badge, INK)
        sheet.text(badge.x + 21, badge.y + 18, str(number), BODY, "white", "mm")
    y = sheet.paragraph(MARGIN, frame.bottom + 14, PANEL, found.outcome, BODY)
    return sheet.paragraph(MARGIN, y + 8, PANEL, MANAGERS, BODY, MUTED)


def _patches(sheet: Sheet, found: Explanation, episode: Episode, y: int) -> int:
    """A card for each patch: its state, then each step's actions and the state after them."""
    left, room = COLUMNS[1], WIDTH - PANEL - GAP
    _, steps, side, _ = episode.actions.shape
    order = "before, the action at each pixel, after" + f", for {steps} steps" * (steps > 1)
    sheet.text(left, y, f"Each patch in turn: {order}", HEADING)
    size = min(side * max(1, round(THUMBNAIL / side)), 2 * THUMBNAIL)
    pitch = size + SEAM
    in_row = min(1 + 2 * steps, room // pitch)
    width, height = in_row * pitch - SEAM, math.ceil((1 + 2 * steps) / in_row) * pitch + 54
    across = max(1, (room + 16) // (width + 16))
    stride = min((room - width) // max(1, across - 1), width + GAP)
    for index, states in enumerate(found.trace.states[:MOST_PATCHES]):
        x, top = left + index % across * stride, y + 52 + index // across * height
        sheet.text(x, top, str(index + 1), BODY)
        sheet.text(x + 46, top, f"tpM {episode.probabilities[index]:.2f}", BODY, MUTED)
        maps = rgb(ACTION_COLOURS)[episode.actions[index]]
        strip = [states[0], *(each for pair in zip(maps, states[1:], strict=True) for each in pair)]
        for count, pixels in enumerate(strip):
            row, column = divmod(count, in_row)
            sheet.picture(Region(x + column * pitch, top + 38 + row * pitch, size, size), pixels)
    if (rest := len(found.trace.states) - MOST_PATCHES) > 0:
        return sheet.paragraph(left, top + height, room, f"And {rest} more, which --actions saves.", BODY)
    return top + height - 16


def _legend(sheet: Sheet, episode: Episode, y: int) -> int:
    shares = np.bincount(episode.actions.ravel(), minlength=len(ACTIONS)) / episode.actions.size
    sheet.text(MARGIN, y + 8, "The ten actions", HEADING)
    sheet.text(MARGIN, y + 56, "and how often each was taken here", BODY, MUTED)
    for index, (name, colour, share) in enumerate(zip(ACTION_NAMES, ACTION_COLOURS, shares, strict=True)):
        x, top = COLUMNS[1] + index // 2 * 334, y + 12 + index % 2 * 44
        sheet.box(Region(x, top, 32, 32), colour, RULE)
        sheet.text(x + 44, top, f"{name}  {share:.0%}", BODY)
    return y + 92
