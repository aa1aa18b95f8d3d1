"""The optional features and flexible bodies come along in an export."""

import json

import pytest

import kinegen as kg
from support import exports as ex
from support import flexible_rigs, legged
from support.exports import C_FLAGS, CPP_FLAGS, need, run, write
from support.mujoco_models import side_by_side

FEATURES = ["derivatives", "identification"]
ADDED = {"inverse_dynamics_derivatives", "forward_dynamics_derivatives", "regressor"}


def test_c_and_cpp(tmp_path):
    need("gcc", "g++")
    kg.export(ex.hopper(), tmp_path, lang="cpp", features=FEATURES)
    calls = ex.calls(tmp_path, kg.build(ex.hopper()), "leg")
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


def test_a_model_without_links_and_markers(tmp_path):
    need("gcc", "g++")
    model = kg.Model("rope")
    model.add(kg.Cable2D("rope", start=(0, 0), end=(2, 0), elements=2, **flexible_rigs.CABLE))
    with pytest.raises(ValueError, match='"jacobian" needs a link or a marker'):
        kg.export(model, tmp_path, functions=["jacobian"])
    functions = ["forward_kinematics_all", "gravity", "position_rates"]
    kg.export(model, tmp_path, lang="cpp", functions=functions, verify=True)
    run("gcc", *C_FLAGS, "-Iinclude", *tmp_path.glob("[st]*/*.c"), "-lm", cwd=tmp_path)
    assert "all 6 cases passed" in run(tmp_path / "a.out")
    run("g++", *CPP_FLAGS, "-fsyntax-only", tmp_path / "include/rope.hpp")


def test_a_scene_gives_its_step_controls_and_keyframes(tmp_path):
    need("gcc", "g++")
    m, c, rust = side_by_side(0.1), tmp_path / "c", tmp_path / "rust"
    kg.export(m, c, lang="cpp", name="pair", functions=["total_mass"])
    text = """#include "pair.hpp"
        using namespace pair;
        static_assert(TIMESTEP == 0.002 && CONTROL_COUNT == 1 && CONTROL_COUNT_0 == 0);
        static_assert(KEYFRAME_Q_BENT[0] == 0.5 && KEYFRAME_CONTROLS_BENT[0] == 1.5);"""
    run("g++", *CPP_FLAGS, "-fsyntax-only", "-Iinclude", write(c / "main.cpp", text), cwd=c)
    assert "| 0 | `CONTROL_COUNT_0` | -1.0 | 2.0 |" in (c / "README.md").read_text()
    kg.export(m, rust, lang="rust", name="pair", functions=["total_mass"], float32=True)
    text = """use pair::*;
        const _: () = assert!(TIMESTEP < KEYFRAME_CONTROLS_BENT[CONTROL_COUNT_0]);"""
    write(rust / "tests/scene.rs", text)
    ex.cargo(rust, "check", "--tests")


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


def test_a_function_needs_no_feature_and_a_family_gives_all_its_kernels(tmp_path):
    kg.export(ex.hopper(), tmp_path, functions=["regressor", "step"], features=["derivatives"])
    functions = json.loads((tmp_path / "manifest.json").read_text())["functions"]
    assert [f["name"] for f in functions] == ["regressor", "step_rk4", "step_semi_implicit_euler"]
