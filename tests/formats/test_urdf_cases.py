"""The awkward files in urdf_cases/, whose README explains the expectations."""

import json

import numpy as np
import pytest

import kinegen as kg
from support.project import ROOT


def cases(expect):
    files = sorted(ROOT.glob("tests/data/urdf_cases/*.json"))
    known = {path.with_suffix(".urdf"): json.loads(path.read_bytes()) for path in files}
    chosen = [
        pytest.param(path, case, id=path.stem)
        for path, case in known.items()
        # A case that may be either read or refused lists the words of a refusal. We refuse it.
        if ("error" if "mentions" in case else case["expect"]) == expect
    ]
    assert chosen
    return pytest.mark.parametrize(("path", "case"), chosen)


@cases("ok")
def test_numbers(path, case, unoptimised):
    robot = kg.build(path)
    assert sorted(robot.joint_names) == sorted(case["joints"])
    q, qd, qdd, tau = ([case[x][j] for j in robot.joint_names] for x in ("q", "qd", "qdd", "tau"))
    for actual, expected in [
        (robot.inverse_dynamics(q, qd, qdd), tau),
        (robot.forward_kinematics(q, case["tip"]).translation, case["tip_position"]),
    ]:
        assert np.abs(actual - expected).max() <= 1e-9 * np.abs(expected).max()


@cases("loads")
def test_builds(path, case, unoptimised):
    robot = kg.build(path)
    assert robot.generalized_count == case["generalized_count"]
    assert kg.verify(robot, path).passed


@cases("error")
def test_refusal(path, case):
    with pytest.raises(kg.ModelError) as refusal:
        kg.Model.from_urdf(path)
    assert str(refusal.value).startswith(f"{path}:")
    message = str(refusal.value).removeprefix(str(path)).lower()
    assert any(word in message for word in case["mentions"])
