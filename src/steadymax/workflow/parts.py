"""A table divided into the rows to learn from and the rows to be measured on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadymax.arrays import Floats, Indices
from steadymax.chunks.base import Chunks
from steadymax.diagnosis.results import Finding, warning
from steadymax.diagnosis.rows import Rows
from steadymax.errors import InputError
from steadymax.model.schema import Schema
from steadymax.tables.dataset import Dataset
from steadymax.uncertainty.copies import row_hashes
from steadymax.uncertainty.results import SplitSummary
from steadymax.uncertainty.split import Split, plan_split, plan_test
from steadymax.wording import percent
from steadymax.workflow.fills import count_categories, fitted_schema, recoded

_MOST_COPIES = 0.05
"""The share of a test table that may repeat training rows, beyond chance, and still be scored."""


@dataclass(frozen=True, eq=False)
class Part(Rows):
    """Labelled rows in memory. Those that share a unit depend on each other."""

    units: Indices

    @property
    def shared_units(self) -> Indices | None:
        """None when each row is its own unit, which is far quicker to count."""
        return None if (np.diff(self.units) > 0).all() else self.units


class Labelled(NamedTuple):
    """One chunk of a side."""

    cells: Floats
    labels: Indices
    units: Indices | None
    folds: NDArray[np.int8] | None = None
    position: int = 0


@dataclass(frozen=True)
class Side:
    """The training rows or the hold-out."""

    part: Part
    """All of the rows, or a random sample when there are `chunks`."""
    chunks: Chunks | None = None


@dataclass(frozen=True)
class Tested:
    """A table that is all hold-out."""

    side: Side
    split: SplitSummary
    notes: tuple[str, ...]
    classes: NDArray[Any]
    """The labels that occur."""
    table: Dataset | None = None
    """None when the rows are in chunks."""


@dataclass(frozen=True)
class Sampling:
    """How a sample differs from all the training rows. Rare classes are drawn more often."""

    even: NDArray[np.bool_]
    """The sampled rows that an equal chance for every class would have drawn."""
    weights: NDArray[np.float64]
    """For each class, the weight that undoes its higher chance."""
    has_gaps: NDArray[np.bool_]
    """For each column, whether any training row lacks it."""


@dataclass(frozen=True)
class Parts:
    schema: Schema
    training: Side
    holdout: Side | None
    folds: NDArray[np.int8]
    """The validation fold of each row of `training.part`."""
    class_rows: NDArray[np.intp]
    """The training rows of each class."""
    split: SplitSummary
    rows: int
    notes: tuple[str, ...]
    sampling: Sampling | None = None
    findings: tuple[Finding, ...] = ()

    def tested_on(self, test: Tested) -> "Parts":
        test, findings = _without_copies(test, self.training.part)
        names = self.schema.class_names
        absent = np.setdiff1d(np.arange(len(names)), test.classes)
        split: SplitSummary = {
            **test.split,
            "train_rows": self.split["train_rows"],
            "train_units": self.split["train_units"],
            "untested_classes": [names[label] for label in absent],
        }
        notes = *self.notes, *(f"Test table: {note}" for note in test.notes)
        return replace(self, holdout=test.side, split=split, notes=notes, findings=findings)


def _without_copies(test: Tested, training: Part) -> tuple[Tested, tuple[Finding, ...]]:
    """A new row equals a training row about as often as training rows equal each other."""
    rows = test.side.part
    trained, counts = np.unique(row_hashes(training.cells), return_counts=True)
    by_chance = counts[counts > 1].sum() / len(training)
    copies = np.isin(row_hashes(rows.cells), trained)
    if copies.mean() <= by_chance + _MOST_COPIES + 1 / np.sqrt(len(rows)):
        return test, ()
    found = (
        f"{percent(copies.mean())} of the test rows, such as row {rows.numbers[copies.argmax()]}, "
        "are copies of training rows"
    )
    remedy = "Remove them from one table, or leave out --test."
    if test.table is None or copies.all():
        raise InputError(f"{found}, so their scores and bounds would be too good. {remedy}")
    detail = f"{found}. They were left out of the scores and bounds."
    finding = warning("duplicates", "The test table repeats training rows", detail, remedy)
    return whole(test.table.take(~copies)), (finding,)


def divide(table: Dataset, holdout: float, seed: int, *, fit_schema: bool = True) -> Parts:
    """Hold out a share of a table whose rows all have a class."""
    assert table.labels is not None
    split = plan_split(
        table.cells,
        table.labels,
        holdout=holdout,
        groups=table.groups,
        times=table.times,
        seed=seed,
    )
    schema, training = table.schema, _part(table, split, split.train)
    if fit_schema:
        schema = fitted_schema(schema, training.cells, count_categories(schema, training.cells))

    def side(part: Part) -> Side:
        return Side(replace(part, cells=recoded(part.cells, table.schema, schema)))

    held = side(_part(table, split, split.holdout)) if len(split.holdout) else None
    counts = np.bincount(training.labels, minlength=len(schema.classes))
    summary = split.summary(schema.class_names)
    return Parts(
        schema, side(training), held, split.folds, counts, summary, len(table.cells), table.notes
    )


def whole(table: Dataset) -> Tested:
    assert table.labels is not None
    split = plan_test(table.cells, table.labels, groups=table.groups, times=table.times)
    side = Side(_part(table, split, slice(None)))
    return Tested(
        side, split.summary(table.schema.class_names), table.notes, np.unique(table.labels), table
    )


def _part(table: Dataset, split: Split, rows: NDArray[np.intp] | slice) -> Part:
    assert table.labels is not None
    return Part(table.cells[rows], table.labels[rows], table.row_numbers[rows], split.units[rows])
