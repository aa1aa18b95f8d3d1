"""Every kernel of the models of which `make test` verifies only some."""

import pytest
from test_rolling import coin, turntable
from test_turns import wheels

import kinegen as kg
from support import driven_rigs, linkages


@pytest.mark.parametrize(
    ("rig", "features"),
    [
        (linkages.geared_hoist, []),
        (lambda: linkages.parallelogram(1.5708), []),
        (lambda: linkages.parallelogram(unit=1e-3), []),
        (coin, []),
        (turntable, []),
        (wheels, []),
        (driven_rigs.shaken, ["derivatives"]),
        (driven_rigs.restless, []),
    ],
)
def test_rig(rig, features):
    report = kg.verify(kg.build(rig(), features=features), rig(), samples=2)
    assert report.passed, report
