"""What `explain` finds out about one tile, and how that is put in words."""

from dataclasses import dataclass

import numpy as np

from wsisr.evaluation.metrics import psnr
from wsisr.evidence.subject import storage
from wsisr.evidence.tile.tracing import Trace
from wsisr.geometry import Region
from wsisr.provenance import Provenance
from wsisr.records import Pixels


@dataclass(frozen=True)
class Explanation:
    provenance: Provenance
    cell: Region
    """The whole tile in output pixels. It may reach past the output, and so do the pictures of it."""
    place: Region
    """The part of it that is in the output."""
    scan: Pixels
    baseline: Pixels
    baseline_name: str
    trace: Trace
    stored: Pixels
    as_logged: bool
    """Whether the log has the same patches and the same reason to stop."""

    @property
    def pixels(self) -> Pixels:
        """The result in `place`, before any compression."""
        return self.trace.result[self.place.within(self.cell)]

    @property
    def psnr(self) -> float:
        """Against the stored tile, in dB; 100 if they are the same."""
        return psnr(self.stored, self.pixels)

    @property
    def largest_difference(self) -> int:
        """From the stored tile, in grey levels."""
        return int(np.abs(self.pixels.astype(int) - self.stored).max())

    @property
    def outcome(self) -> str:
        """Why work on the tile ended."""
        record, count = self.trace.record, len(self.trace.states)
        patches = f"{count} {'patch' if count == 1 else 'patches'}"
        if record["stop"] == "glass":
            return "Bare glass: it was interpolated, and no model ran."
        if record["stop"] == "tpm":
            why = f"{record['probability']:.3f}, under the threshold of {self.provenance.threshold:g}"
            if count:
                return f"tpM stopped after {patches}: its probability for the next was {why}."
            return f"tpM stopped before any work, which leaves the linear filter: its probability was {why}."
        if record["stop"] == "budget":
            return f"The budget ran out after {patches}."
        if self.trace.episode:
            return f"Every position was worked ({patches}); tpM did not stop."
        return f"{self.provenance.model} worked the tile as a whole."

    @property
    def agreement(self) -> str:
        what = "Replayed with the filters alone, the result" if self.trace.states else "The result"
        if self.largest_difference:
            said = (
                f"{what} agrees with the stored tile ({storage(self.provenance)}) to {self.psnr:.1f} dB; "
                f"no pixel is more than {self.largest_difference} of 255 levels off."
            )
        else:
            said = f"{what} is identical to the stored tile."
        if not self.as_logged:
            said += " The log has other decisions for this tile, as can happen on other hardware."
        return said
