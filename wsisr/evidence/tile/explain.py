"""Explains one tile of a finished output."""

from pathlib import Path

from wsisr.errors import ModelError, OutputError
from wsisr.evidence.files import Target, encoded
from wsisr.evidence.subject import Subject, open_subject
from wsisr.evidence.tile.explanation import Explanation
from wsisr.evidence.tile.figure import draw
from wsisr.evidence.tile.tracing import trace
from wsisr.geometry import Region, Size
from wsisr.models.checkpoint import read_checkpoint
from wsisr.models.linear import Linear
from wsisr.models.registry import EARLIER_WEIGHTS, SHIPPED
from wsisr.records import TileRecord
from wsisr.threads import model_threads
from wsisr.upscaled.model import Model
from wsisr.writing.action_log import parse_line, read_lines
from wsisr.writing.finished import log_of


def explain(
    output: str | Path,
    source: str | Path,
    at: tuple[int, int],
    picture: str | Path | None = None,
    *,
    model: str | Path | None = None,
    actions: str | Path | None = None,
    scan: int | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Redoes the tile that holds the output pixel `at`, draws it to `picture` and saves its `actions`."""
    inputs = [output, source, log_of(Path(output)), *([model] if model else [])]
    drawing = Target(picture, (".png",), inputs, overwrite) if picture else None
    saving = Target(actions, (".npz",), inputs, overwrite) if actions else None
    with open_subject(Path(output), Path(source), scan) as subject:
        point = Region(int(at[0]), int(at[1]), 1, 1)
        if not subject.output.bounds.contains(point):
            raise OutputError(f"{output}: {at[0]},{at[1]} lies outside its {subject.output.info.size} pixels")
        with model_threads(1) as thread:
            found = thread.submit(_explain, subject, _recorded_model(subject, model), point).result()
    if saving:
        if found.trace.episode is None:
            raise ModelError(
                f"{output} was made by {found.provenance.model}; only STAR-RL has actions to save"
            )
        saving.write(found.trace.episode.to_bytes())
    if drawing:
        drawing.write(encoded(draw(found), compress_level=3))
    return found


def _recorded_model(subject: Subject, model: str | Path | None) -> Model:
    made, output = subject.provenance, subject.output.path
    if model is None and made.model not in SHIPPED:
        raise ModelError(f"{output} was made by a checkpoint file ({made.model}); give that with --model")
    if model is None and made.model_sha256 in EARLIER_WEIGHTS:
        raise ModelError(
            f"{output} was made by the weights of wsisr 0.1.0; give --model that release's "
            f"models/{made.model}.safetensors, or redo it with `wsisr upscale --update`"
        )
    checkpoint = read_checkpoint(model or made.model)
    if checkpoint.sha256 != made.model_sha256:
        raise ModelError(
            f"{model or made.model} is not the model that made {output}: its SHA-256 begins "
            f"{checkpoint.sha256[:12]}, not {made.model_sha256[:12]}; give the right weights with --model"
        )
    return Model.of(checkpoint)


def _explain(subject: Subject, model: Model, point: Region) -> Explanation:
    side = model.card.settings.tile_output_px // subject.scale
    region = subject.provenance.in_source(point).aligned(side)
    cell = subject.provenance.from_source(region)
    place = cell.clipped(subject.output.bounds)
    logged = _logged(subject, place, sum(1 for _ in subject.window.cells(Size(side, side))))
    scan, stored = subject.source.read_mirrored(region), subject.output.read(place)
    traced = trace(model, subject, region)
    if traced.record["stop"] == "glass" or isinstance(model.net, Linear):
        name, baseline = "Bicubic", subject.bicubic(region)
    elif traced.episode:
        name, baseline = f"{model.card.settings.start.title()} start", traced.episode.start_pixels()
    else:
        name, baseline = "Linear filter", trace(model.filter_alone(), subject, region).result
    regions = traced.episode.regions if traced.episode else []
    patches = [patch.moved(cell.x, cell.y).clipped(place) for patch in regions]
    as_logged = logged == (traced.record["stop"], sorted(patch[:2] for patch in patches if patch.area))
    return Explanation(subject.provenance, cell, place, scan, baseline, name, traced, stored, as_logged)


def _logged(subject: Subject, place: Region, tiles: int) -> tuple[str, list[tuple[int, ...]]]:
    """Why the log says that the tile stopped, and where its patches begin."""
    record: TileRecord | None = None
    beginning = b'{"x":%d,"y":%d,' % place[:2]
    for line in read_lines(subject.log):
        tiles -= line.endswith(b"}\n")
        if line.startswith(beginning):
            record = parse_line(subject.log, line)
    if tiles or record is None:
        raise subject.damaged_log()
    try:
        return record["stop"], sorted((patch["x"], patch["y"]) for patch in record.get("patches", ()))
    except (KeyError, TypeError) as error:
        raise subject.damaged_log() from error
