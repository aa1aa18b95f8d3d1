"""Whatever a release let callers write, they still can."""

import json

import pytest

import kinegen as kg
import surface
from support.project import ARM, DATA, ROOT

RECORDS = sorted(DATA.glob("*/surface.json"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return (
        surface.python_surface(kg.build(ARM, features=["identification"]), ARM)
        | surface.command_surface()
        | surface.export_surface(tmp_path_factory.mktemp("exports"), ARM)
        | surface.cython_surface(ROOT / "generated/arm")
    )


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.parent.name)
def test_nothing_is_removed_or_changed(record, today):
    assert surface.broken(json.loads(record.read_bytes()), today) == []


def released(q, qd=None, *, out=None): ...


@pytest.mark.parametrize(
    ("later", "problem"),
    [
        (lambda q, qd=None, loads=(), out=None, *, aux=None: None, None),
        (lambda q=None, qd=None, *, out=None: None, None),
        (lambda q, qd=None: None, "lost out by name"),
        (lambda q, v=None, *, out=None: None, "lost qd by name"),
        (lambda q, loads=(), qd=None, *, out=None: None, "lost qd at 1"),
        (lambda q, *, qd=None, out=None: None, "lost qd at 1"),
        (lambda q, qd=0, *, out=None: None, "lost qd=None"),
        (lambda q, qd=None, *, aux, out=None: None, "newly requires aux"),
    ],
)
def test_a_signature_may_only_grow(later, problem):
    found = surface.broken({"f": surface.signature(released)}, {"f": surface.signature(later)})
    assert f"f: {problem}" in found if problem else not found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("int kind;", "long kind;"),
        ("int link_id;", "int flags; int link_id;"),
        ("TETHERED_LINK_BOB = 2", "TETHERED_LINK_BOB = 3"),
        ("tethered_neutral(double *q)", "tethered_neutral(float *q)"),
        ("tethered_mass_matrix(", "tethered_inertia("),
    ],
)
def test_a_changed_header_is_noticed(old, new):
    header = surface.code(DATA / "dd49be9/tethered/include/tethered.h")
    before, after = map(surface.c_declarations, (header, header.replace(old, new)))
    assert surface.broken({"header": before}, {"header": after})
    assert surface.broken({"header": before}, {}) == ["header is gone"]
