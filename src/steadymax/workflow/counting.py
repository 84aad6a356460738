"""Rows that depended on each other in training still do, and later bounds must count them so."""

from dataclasses import replace

from steadymax.model.model import Model
from steadymax.tables.options import ReadOptions
from steadymax.uncertainty.results import SplitSummary


def unit_column(reading: ReadOptions, split: SplitSummary) -> dict[str, str]:
    """The entry of a model's metrics that names the column from which its units came."""
    group, time = reading.group or reading.usual_group, reading.time or reading.usual_time
    if split["unit"] == "groups" and group:
        return {"group": group}
    return {"time": time} if split["unit"] == "blocks" and time else {}


def counted_as_trained(reading: ReadOptions, model: Model) -> ReadOptions:
    group, time = map(model.metrics.get, ("group", "time"))
    return replace(reading, usual_group=group, usual_time=time)


def counting_notes(model: Model, split: SplitSummary) -> tuple[str, ...]:
    """For a table that lacks the column."""
    trained = model.metrics.get("split", {}).get("unit")
    if trained not in ("groups", "blocks") or split["unit"] in ("groups", trained):
        return ()
    remedy = "their column with --group" if trained == "groups" else "their order with --time"
    return (
        f"Training counted {trained} of dependent rows, and these bounds do not. If this table "
        f"has such rows too, the bounds are too low: name {remedy}.",
    )
