"""`verify` reaches each branch of the collision routines. `corpus_mutants.py` plants faults."""

from types import SimpleNamespace

import numpy as np

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.rows import Rows
from kinegen.reference.soft.solver import solve
from kinegen.verify.cases import Cases, Topic
from kinegen_runtime.mechanism import calls
from support.mujoco_models import mjcf_text


def test_contacts_carry_force_in_each_branch(rng):
    model = kg.Model.from_mjcf(mjcf_text("pile"))
    subject = SimpleNamespace(manifest=calls.manifest(kg.build(model)), round_off=1e-16)
    cases, seen = Cases(FlexibleReference(model), subject, rng, samples=2), set()
    assert not cases.missed
    for case in (case for case in cases.all if case.topic == Topic.SOFT_ROWS):
        state, loaded = case.state, {}
        blocks = list(Rows(state.reference.soft, state.scene, case.duration))
        bias = state.reference.inverse_dynamics(state.q, state.qd, 0 * state.qd)
        _, forces = solve(state.mass_matrix, case.tangents[0] - bias, blocks)
        for block in (block for block, force in zip(blocks, forces, strict=True) if force.any()):
            loaded.setdefault(block.contact[0], []).append(block)
        for pair, own in loaded.items():
            seen.add((pair.first.kind, pair.second.kind, len(own)))
            if pair.second.kind == "box" and -np.min(own[0].residual) > pair.first.size[0] > 0:
                seen.add("a centre inside a box")
            if 0 < pair.softness.solref[0] < 2 * case.duration:
                seen.add("refsafe")
    full = {("plane", kind, 4) for kind in ("box", "cylinder", "hull")}
    assert seen >= {*full, ("capsule", "capsule", 2), "a centre inside a box", "refsafe"}
