"""`verify` reaches each branch of the collision routines. `corpus_mutants.py` plants faults."""

from types import SimpleNamespace

import numpy as np
import pytest

import kinegen as kg
from kinegen.reference.flexible import FlexibleReference
from kinegen.reference.soft.rows import Rows
from kinegen.reference.soft.solver import solve
from kinegen.verify.cases import Cases, Topic
from kinegen.verify.states import State
from kinegen.verify.ties import Judge
from kinegen.verify.trial import verify_subject
from kinegen_runtime.mechanism import calls
from support.faults import failures
from support.mujoco_models import mjcf_text
from support.subjects import SomeKernels
from support.two_shapes import two_shapes


def cases_of(model, rng):
    subject = SimpleNamespace(manifest=calls.manifest(kg.build(model)), round_off=1e-16)
    return Cases(FlexibleReference(model), subject, rng, samples=2)


def test_contacts_carry_force_in_each_branch(rng):
    cases, seen = cases_of(kg.Model.from_mjcf(mjcf_text("pile")), rng), set()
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


@pytest.mark.parametrize(
    ("kinds", "meetings", "several"),
    [(("box", "hull"), 6, 4), (("capsule", "cylinder"), 10, 2), (("height_field", "sphere"), 5, 2)],
)
def test_each_two_features_meet(kinds, meetings, several, rng):
    cases = cases_of(kg.Model.from_mjcf(two_shapes(*kinds)), rng)
    states = [case.state for case in cases.all if case.topic == Topic.FEATURES]
    assert not cases.missed
    assert len(states) == meetings
    assert all(map(cases.judge.is_clear, states))
    counts = [len(state.touching[0].points) for state in states]
    assert min(counts) == 1
    assert max(counts) >= several


def test_features_that_cannot_meet_are_listed(rng):
    text = two_shapes("box", "box").replace("<freejoint/>", '<joint type="slide" axis="0 0 1"/>')
    cases = cases_of(kg.Model.from_mjcf(text), rng)
    (missed,) = (what for topic, what in cases.missed if topic == Topic.FEATURES)
    assert "edge on edge" in missed
    assert "face on face" not in missed


@pytest.mark.parametrize(
    ("position", "doubt"),
    [((0.01, 0, 0.1), ""), ((0.05, 0, 0.03), "round-off decides"), ((0.01, 0, 0.005), "")],
)
def test_a_tie_is_doubted(position, doubt):
    """The second centre is as deep under the cylinder's cap as under its side."""
    reference = FlexibleReference(kg.Model.from_mjcf(two_shapes("cylinder", "sphere")))
    state = State(reference, np.array([*position, 0, 0, 0, 1]), np.zeros(6))
    assert len(state.touching) == 1
    assert Judge(1e-16, 1).doubt(state)[:17] == doubt


class WrongList(SomeKernels):
    def __init__(self, robot, output, change):
        super().__init__(robot, ["shape_contacts"])
        self.output, self.change = output, change

    def call(self, *arguments):
        outputs = super().call(*arguments)
        outputs[self.output] = self.change(outputs[self.output])
        return outputs


def test_each_part_of_the_list_of_contacts_is_compared(unoptimised):
    model = kg.Model.from_mjcf(two_shapes("cylinder", "sphere", 'margin="0.002" gap="0.003"'))
    robot = kg.build(model)
    report = verify_subject(WrongList(robot, 0, lambda x: x), model)
    assert report.passed
    assert not report.unchecked
    for output in range(6):
        report = verify_subject(WrongList(robot, output, lambda x: x * 1.001), model)
        assert failures(report) == {"shape_contacts"}
