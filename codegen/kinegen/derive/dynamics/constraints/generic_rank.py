"""The rank of G at a generic (random) position, found while deriving."""

from __future__ import annotations

import numpy as np

from kinegen.derive.items.catalog import all_equations
from kinegen.derive.items.markers import Markers
from kinegen.derive.tree.tree import Tree
from kinegen.program.operands import Entry, constant
from kinegen.program.recorder import Recorder, let
from kinegen.program.statements import Program


def generic_rank(tree: Tree) -> int:
    """At the default settings. Numbers stand for the inputs, so the derivation folds into numbers.

    Rows that vary in time do not count, and with flexible bodies, which need loops, it is zero.
    """
    if tree.flexible:
        return 0
    scales, settings = tree.redundancy, tree.settings
    q = np.random.default_rng(0).uniform(0.2, 0.8, tree.sizes["nq"])
    for _, body in tree.owners:
        if body.joint.position_count == body.joint.velocity_count:
            own = slice(body.drive.position, body.drive.position + body.joint.position_count)
            q[own] *= [scales.coordinate_scales[k] for k in body.coordinates]
    recorder = Recorder(Program("generic_rank"))
    defaults = enumerate(settings.layout.defaults[: settings.layout.time.start])
    recorder.given = {Entry(settings.all.buffer, i): constant(value) for i, value in defaults}
    with recorder.active():
        equations = all_equations(Markers(tree, [*map(constant, q)], [constant(0)] * tree.nv))
        G = [[let(equation.G.entries.get(k, 0)) for k in range(tree.nv)] for equation in equations]
    G = [row if all(entry.is_Number for entry in row) else [0] * tree.nv for row in G]
    scaled = np.array(G, float) * scales.coordinate_scales / np.c_[[*scales.equation_scales]]
    return int(np.linalg.matrix_rank(scaled, tol=scales.distinct))
