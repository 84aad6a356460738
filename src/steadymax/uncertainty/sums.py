"""Everything that is reported on a hold-out, in a form that adds up over blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from steadymax.arrays import Floats
from steadymax.model.rule import Rule
from steadymax.model.schema import Schema
from steadymax.uncertainty.deciding.measure import RuleSums
from steadymax.uncertainty.metrics import ProbabilitySums, ScoreSums
from steadymax.uncertainty.results import Calibration, Measurement, Scores
from steadymax.uncertainty.rows import AnsweredRows, LargestUnit


@dataclass(frozen=True)
class HoldoutSums:
    """A unit's rows may be spread over blocks, as long as it has the same number in each."""

    temperature: float
    uncalibrated: ProbabilitySums
    answers: ScoreSums
    decisions: RuleSums

    @classmethod
    def of(
        cls,
        schema: Schema,
        rule: Rule,
        logits: Floats,
        rows: AnsweredRows,
        temperature: float = 1.0,
    ) -> "HoldoutSums":
        """`logits` are already divided by the temperature."""
        answers = ScoreSums.of(logits, rows)
        uncalibrated = answers.probabilities
        if temperature != 1:
            uncalibrated = ProbabilitySums.scaled(logits, rows.labels, temperature)
        return cls(float(temperature), uncalibrated, answers, RuleSums.of(schema, rule, rows))

    def __add__(self, other: "HoldoutSums") -> "HoldoutSums":
        return HoldoutSums(
            self.temperature,
            self.uncalibrated + other.uncalibrated,
            self.answers + other.answers,
            self.decisions + other.decisions,
        )

    def scores(self, names: Sequence[str]) -> Scores:
        return self.answers.scores(names)

    def calibration(self) -> Calibration:
        after = self.answers.probabilities.scores()
        return Calibration(
            temperature=self.temperature, before=self.uncalibrated.scores(), after=after
        )

    def measurement(
        self, schema: Schema, rule: Rule, largest: LargestUnit | None = None
    ) -> Measurement:
        return self.decisions.measurement(schema, rule, largest)
