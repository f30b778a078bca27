"""Shows the progress and results of slides."""

from __future__ import annotations

import time
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsisr.batch.many import LEFT_BEHIND
from wsisr.cli import terminal
from wsisr.writing.results import Advance, Result
from wsisr.writing.workspace import NO_LOCKS

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class Bars:
    """One bar for each slide under way."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._tasks: dict[Path | None, tuple[TaskID, int, float]] = {}

    def advance(self, step: Advance) -> None:
        if step.output not in self._tasks:
            name = terminal.plain(step.output.name)[:40]
            task = self._progress.add_task(name, total=step.total, completed=step.done, note="")
            self._tasks[step.output] = task, step.done, time.monotonic()
        task, first, started = self._tasks[step.output]
        rate = (step.done - first) / 1e6 / max(time.monotonic() - started, 1e-3)
        self._progress.update(
            task, completed=step.done, note=f"{rate:.0f} MP/s", visible=step.done < step.total
        )

    def end(self, result: Result) -> None:
        if result.output in self._tasks:
            self._progress.remove_task(self._tasks.pop(result.output)[0])


def summary(result: Result) -> str:
    facts = [f"{result.size} pixels", str(result.mpp or "no pixel size")]
    if result.status == "skipped":
        return f"{result.output}: skipped, done already"
    if result.status == "planned":
        facts.append(f"about {megabytes(result.bytes_needed or 0)} with temporary files")
        return f"{result.input} -> {result.output}: {', '.join(facts)}"
    if tiles := sum(result.stops.values()):
        glass, early = (result.stops.get(reason, 0) / tiles for reason in ("glass", "tpm"))
        why = f"{glass:.0%} glass, {early:.0%} by tpM"
        facts.append(f"{glass + early:.0%} of {tiles:,} tiles stopped early ({why})")
    where = f" on {result.device} in {result.arithmetic}" if result.device else ""
    return f"{result.output}: {', '.join(facts)}, {result.seconds:.1f} s{where}"


def show_notices(result: Result, quiet: bool, said: Container[str] = ()) -> None:
    for notice in result.notices:
        if notice == NO_LOCKS and notice not in said:
            terminal.say(f"Warning: {result.output}: {notice}")
        elif notice.endswith(LEFT_BEHIND.format("")):
            terminal.say(f"Warning: {result.input}: {notice}")
        elif not quiet and notice not in said:
            terminal.say(f"Note: {result.input}: {notice}")


def show_passed_over(path: Path, reason: str) -> None:
    terminal.result_json({"input": str(path), "status": "passed_over", "reason": reason, "output": None})


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"


def as_table(result: Result) -> dict[str, Any]:
    table = vars(result) | {"input": str(result.input), "seconds": round(result.seconds, 3)}
    table["stages"] = {stage: round(seconds, 3) for stage, seconds in result.stages.items()}
    table = {name: value for name, value in table.items() if value not in (None, (), {})}
    return table | {"output": result.output and str(result.output)}
