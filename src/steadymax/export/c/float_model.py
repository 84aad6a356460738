"""The C of a float model."""

import numpy as np

from steadymax.export.c.common import KnownAnswers, model_context
from steadymax.export.c.plan import BLOCK, CHUNK, Plan, block_widths, blocked
from steadymax.export.rendering import render
from steadymax.export.rows import self_test_rows
from steadymax.model.model import Model


def float_sources(model: Model, name: str) -> tuple[str, str, str]:
    """The header, the source and the example."""
    rows = self_test_rows(model)
    decision = model.decide(rows)
    plan = Plan.of(model)
    context = model_context(model, name) | {
        "plan": plan,
        "kinds": {step.kind for step in model.steps},
        "has_codes": (plan.codes >= 0).any(),
        "reads_in_order": np.array_equal(plan.features, range(len(model.features))),
        "reads_every_feature": len(np.unique(plan.features)) == len(model.features),
        "block_widths": block_widths(model),
        "blocked": blocked,
        "BLOCK": BLOCK,
        "CHUNK": CHUNK,
        "test_rows": rows,
        "known": KnownAnswers.of(decision, decision.probabilities.view(np.uint32)),
    }
    return (
        render("c/float.h.j2", name, **context),
        render("c/float.c.j2", name, **context),
        render("c/example.c.j2", name, **context, certain=1),
    )
