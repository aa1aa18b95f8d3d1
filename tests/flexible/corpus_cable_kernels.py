"""Every kernel of the models of which `make test` verifies only some."""

import pytest
from test_cable_solves import crane

import kinegen as kg
from support import flexible_rigs as rigs


@pytest.mark.parametrize(
    ("rig", "features"),
    [
        (rigs.cantilever, ["derivatives"]),
        (rigs.planar_items, ["derivatives"]),
        (rigs.zip_line, ["derivatives"]),
        (lambda: crane(is_held=False), []),
        (lambda: crane(is_held=True), []),
    ],
)
def test_rig(rig, features):
    report = kg.verify(kg.build(rig(), features=features), rig(), samples=2)
    assert report.passed and "refused" not in str(report), report
