"""The fingerprint keys the cache, so it must cover everything in a model."""

import dataclasses
import pickle

import pytest

import kinegen as kg
from kinegen.model.formulas import Formula
from kinegen.model.records import Ground
from support import flexible_rigs, rigs
from support.project import ARM, DATA

#: What a model has besides its content.
UNHASHED = {"_document", "_file_warnings", "_warned", "_draft"}
HASHED = {"name", "_options", "_links", "_joints", "_flexible", "_first_order", "_assembly"}
#: The `repr` of these is whole, and that of the last two has tests of its own.
LEAVES = str, bool, int, float, type(None), Ground, Formula, kg.ModalLink


def assert_repr_is_whole(value):
    """An array's `repr` would round it or leave entries out, and a set's has no fixed order."""
    if isinstance(value, LEAVES):
        return
    if isinstance(value, dict):
        value = list(value.items())
    if dataclasses.is_dataclass(value):
        shown = [field.name for field in dataclasses.fields(value) if field.name != "where"]
        assert all(f"{name}={getattr(value, name)!r}" in repr(value) for name in shown), value
        value = [getattr(value, name) for name in shown]
    assert isinstance(value, tuple | list), type(value)
    for entry in value:
        assert_repr_is_whole(entry)


@pytest.mark.parametrize(
    "make",
    [
        rigs.everything,
        rigs.constrained,
        flexible_rigs.planar_items,
        flexible_rigs.flexible_arm,
        lambda: kg.Model.from_mjcf(DATA / "mjcf/machine.xml"),
        lambda: kg.Model.from_mjcf(DATA / "mjcf/pile.xml", variable_friction=True),
    ],
)
def test_every_part_is_hashed(make):
    model = make()
    assert vars(model).keys() - UNHASHED == HASHED
    assembly = vars(model._assembly)
    assert assembly.keys() == {"markers", "items"}
    assert_repr_is_whole([assembly, *(getattr(model, name) for name in HASHED - {"_assembly"})])
    assert pickle.loads(pickle.dumps(model)).fingerprint == model.fingerprint


def test_a_change_of_the_hash_needs_another_version():
    """If a release has this version, raise `fingerprint.VERSION`. Then enter the new hash here."""
    assert kg.Model.from_urdf(ARM).fingerprint.startswith("2-b23f1959aeb6fcb1")
