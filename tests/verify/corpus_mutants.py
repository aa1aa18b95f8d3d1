"""`verify` fails a compiler with one fault planted in a collision routine or a soft constraint."""

import inspect
import textwrap
from types import CodeType

import pytest

import kinegen as kg
from kinegen.derive.soft import collision, contact_rows, hulls, joint_rows, laws, shapes, softness
from kinegen.verify.trial import verify_subject
from support.faults import failures
from support.mujoco_models import mjcf_text
from support.subjects import SomeKernels

MODELS = {name: mjcf_text(name) for name in ("pile", "machine", "hopper")}
MODELS["elliptic"] = MODELS["pile"].replace("<option", '<option cone="elliptic"')
MODELS["unsafe"] = MODELS["machine"].replace(
    '<option timestep="0.004"/>', '<option timestep="0.004"><flag refsafe="disable"/></option>'
)

Contacts, Spring = contact_rows.Contacts, softness.Spring
#: The model, the function, some of its text, and what that becomes.
MUTANTS = {
    "no refsafe on contacts": ("hopper", softness.Instant.spring, "2 * self.dt", "0"),
    "refsafe at one step": ("pile", softness.Instant.spring, "2 * self.dt", "self.dt"),
    "refsafe when disabled": ("unsafe", softness.Instant.spring, "self.scene.refsafe", "True"),
    "direct stiffness": ("pile", Spring.of, "-time / d1**2", "-time / d1"),
    "direct damping": ("pile", Spring.of, "-ratio / d1", "-ratio"),
    "damping ratio": ("pile", Spring.of, "ratio**2", "ratio"),
    "impedance below its midpoint": (
        "pile",
        softness._impedance,
        "middle ** (power - 1),",
        "middle,",
    ),
    "impedance above its midpoint": (
        "pile",
        softness._impedance,
        "let(1 - x) ** p",
        "let(1 - x) ** 2",
    ),
    "impedance past its width": (
        "machine",
        softness._impedance,
        "-math.inf, 1)",
        "-math.inf, 1.01)",
    ),
    "midpoint": ("pile", softness._impedance, "x - middle", "x - 0.5"),
    "no second parallel contact": ("pile", shapes._capsule_capsule, "count - 1", "count - 9"),
    "the same in a plane": ("hopper", shapes._capsule_capsule, "count - 1", "count - 9"),
    "parallel ends of one capsule": ("pile", shapes._capsule_capsule, "in _ends(second)", "in ()"),
    "never parallel": ("pile", shapes._capsule_capsule, "- _PARALLEL", ""),
    "skew capsules unclamped": (
        "pile",
        shapes._capsule_capsule,
        "_nearest(first, on_second),",
        "first.centre + first.axis * along,",
    ),
    "one end of a segment": ("pile", shapes._nearest, "-capsule.size[1]", "-math.inf"),
    "flipped normal in a box": ("pile", shapes._sphere_box, "Select(x, -1, 1)", "Select(x, 1, -1)"),
    "one side in a box": (
        "pile",
        shapes._sphere_box,
        "Select(x, -1, 1)",
        "Select(x, -1, 1 - 2 * (i == 1))",
    ),
    "depth in a box": ("pile", shapes._sphere_box, "depth, -depth,", "depth, 0,"),
    "one side outside a box": (
        "pile",
        shapes._sphere_box,
        "x, -size, size",
        "x, -1.01 * size, size",
    ),
    "one corner of a box": ("pile", shapes._plane_box, "-x - y + z", "-x - y * 0.99 + z"),
    "one end of a capsule": ("pile", shapes._plane_capsule, "below - half", "below - half * 0.99"),
    "an upright capsule's tangent": (
        "pile",
        shapes._plane_capsule,
        "tangent_of(n).cross(n)",
        "(tangent_of(n) + tangent_of(n).cross(n)) * 0.5**0.5",
    ),
    "a cylinder's upper rim": ("pile", shapes._plane_cylinder, "out - down,", "out - down * 0.99,"),
    "a cylinder's triangle": ("pile", shapes._plane_cylinder, "back - aside", "back"),
    "a cylinder's other cap": (
        "pile",
        shapes._plane_cylinder,
        "-half_length, half_length",
        "-half_length, 0.99 * half_length",
    ),
    "an upright cylinder": ("elliptic", shapes._plane_cylinder, "Vector.unit(0)", "Vector.unit(1)"),
    "an ellipsoid's radii": ("pile", shapes._plane_ellipsoid, "up = stretched(", "up = ("),
    "a hull's fourth corner": (
        "pile",
        hulls.Hulls.lowest,
        "face[1] - n",
        "face[1] - n - 9 * (n == 2)",
    ),
    "a triangle's fourth corner": ("pile", hulls.Hulls.lowest, "face[1] - n", "face[1] - n + 1"),
    "the tangent near y": ("pile", shapes.tangent_of, "Vector.unit(2)", "Vector.unit(0)"),
    "a short bounding radius": (
        "pile",
        shapes.bounding_radius,
        "sum(geom.size)",
        "math.hypot(*geom.size)",
    ),
    "no margin": ("pile", collision.collide, "touch.distance - margin", "touch.distance"),
    "impratio": ("pile", Contacts._cone, "math.sqrt(self.scene.impratio)", "1"),
    "a sliding ellipse": ("elliptic", laws.ellipse, "1 + mu**2", "1 + mu"),
    "a sticking ellipse": ("elliptic", laws.ellipse, "outside, 0, 1)", "outside, 0, 0.99)"),
    "a limit's margin": ("machine", joint_rows._one_sided, "distance - limit.margin", "distance"),
    "an upper limit": (
        "machine",
        joint_rows._limit,
        "let(upper - length))",
        "let(1.01 * upper - length))",
    ),
    "slipping friction": ("machine", laws.dry_friction, "z[0], -bound", "z[0], -0.9 * bound"),
}


def plant(monkeypatch, function, old, new):
    """Replace a function's code, so that every table that holds the function has the fault too."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    module = compile(source.replace(old, new), "mutant", "exec")
    (code,) = (constant for constant in module.co_consts if isinstance(constant, CodeType))
    monkeypatch.setattr(function, "__code__", code)


def failed_kernels(name):
    model = kg.Model.from_mjcf(MODELS[name])
    subject = SomeKernels(kg.build(model), ["soft_dynamics"])
    return [failures(verify_subject(subject, model, seed=seed)) for seed in range(2)]


@pytest.mark.parametrize("name", MODELS)
def test_the_true_compiler_passes(name, unoptimised):
    assert failed_kernels(name) == [set()] * 2


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_fails(name, monkeypatch, tmp_path, unoptimised):
    model, *fault = MUTANTS[name]
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path))
    plant(monkeypatch, *fault)
    assert failed_kernels(model) == [{"soft_dynamics"}] * 2
