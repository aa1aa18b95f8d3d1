"""The optional features and flexible bodies come along in an export."""

import pytest

import kinegen as kg
from support import exports as ex
from support import flexible_rigs, legged
from support.exports import C_FLAGS, CPP_FLAGS, need, run, write

FEATURES = ["derivatives", "identification"]
ADDED = {"inverse_dynamics_derivatives", "forward_dynamics_derivatives", "regressor"}


def test_c_and_cpp(tmp_path):
    need("gcc", "g++")
    kg.export(ex.hopper(), tmp_path, lang="cpp", features=FEATURES)
    calls = ex.calls(tmp_path, kg.build(ex.hopper(), features=FEATURES), "leg")
    assert {call.name for call in calls} >= ADDED
    main = write(tmp_path / "main.c", ex.c_program("hopper", calls, "leg"))
    run("gcc", *C_FLAGS, "-Iinclude", main, *tmp_path.glob("src/*.c"), "-lm", cwd=tmp_path)
    ex.assert_printed(run(tmp_path / "a.out"), calls)
    run("g++", *CPP_FLAGS, "-fsyntax-only", tmp_path / "include/hopper.hpp")


def test_rust(tmp_path):
    kg.export(ex.hopper(), tmp_path, lang="rust", features=FEATURES, functions=ADDED, float32=True)
    assert "6 passed" in ex.cargo(tmp_path, "test", "--test", "self_test")


@pytest.mark.parametrize("rig", [flexible_rigs.planar_items, flexible_rigs.flexible_arm])
def test_flexible_bodies(rig, tmp_path):
    need("gcc")
    kg.export(rig(), tmp_path, functions=["forward_dynamics", "element_matrices", "step_rk4"])
    run("gcc", *C_FLAGS, "-Iinclude", *tmp_path.glob("[st]*/*.c"), "-lm", cwd=tmp_path)
    assert "all 6 cases passed" in run(tmp_path / "a.out")


CONTACTS = ["contact_dynamics", "impact", "contact_dynamics_derivatives", "impact_derivatives"]


def test_contacts_in_c_and_cpp(tmp_path):
    need("gcc", "g++")
    options = {"features": ["derivatives"], "functions": CONTACTS, "verify": True}
    kg.export(legged.one_leg(), tmp_path, lang="cpp", name="leg", **options)
    run("gcc", *C_FLAGS, "-Iinclude", *tmp_path.glob("[st]*/*.c"), "-lm", cwd=tmp_path)
    assert "all 8 cases passed" in run(tmp_path / "a.out")
    run("g++", *CPP_FLAGS, "-fsyntax-only", tmp_path / "include/leg.hpp")


def test_contacts_in_rust(tmp_path):
    model = ex.hopper()
    model.add(kg.RigidContact("leg", "surface"))
    kg.export(model, tmp_path, lang="rust", functions=CONTACTS[:2], float32=True)
    assert "4 passed" in ex.cargo(tmp_path, "test", "--test", "self_test")


def test_a_function_names_the_feature_that_it_needs(tmp_path):
    with pytest.raises(ValueError, match='"regressor" needs the feature "identification"'):
        kg.export(ex.hopper(), tmp_path, functions=["regressor"], features=["derivatives"])
