"""`verify` fails a compiler with one fault planted in a collision routine or a soft constraint."""

import inspect
import textwrap
from types import CodeType

import pytest

import kinegen as kg
from kinegen.derive.geometry import boxes, hulls, planes, points, round_shapes
from kinegen.derive.soft import collision, contact_rows, joint_rows, laws, softness
from kinegen.model.soft.scene import Geom
from kinegen.verify.trial import verify_subject
from support.faults import failures
from support.mujoco_models import mjcf_text
from support.subjects import SomeKernels

MODELS = {name: mjcf_text(name) for name in ("pile", "machine", "hopper")}
MODELS["elliptic"] = MODELS["pile"].replace("<option", '<option cone="elliptic"')
MODELS["unsafe"] = MODELS["machine"].replace(
    '<option timestep="0.004"/>', '<option timestep="0.004"><flag refsafe="disable"/></option>'
)

RowInputs, Hulls = softness.RowInputs, hulls.Hulls
#: By function: the model, some of the function's text, and what that becomes.
FAULTS = {
    RowInputs.spring: {
        "no refsafe": ("hopper", "2 * self.dt", "0"),
        "refsafe at one step": ("pile", "2 * self.dt", "self.dt"),
        "refsafe when disabled": ("unsafe", "self.scene.refsafe", "True"),
        "direct stiffness": ("pile", "-time / d1**2", "-time / d1"),
        "direct damping": ("pile", "-ratio / d1", "-ratio"),
        "damping ratio": ("pile", "ratio**2", "ratio"),
    },
    softness._impedance: {
        "impedance below its midpoint": ("pile", "middle ** (power - 1),", "middle,"),
        "impedance above its midpoint": ("pile", "let(1 - x) ** p", "let(1 - x) ** 2"),
        "impedance past its width": ("machine", "-math.inf, 1)", "-math.inf, 1.01)"),
        "midpoint": ("pile", "x > middle", "x > 0.5"),
    },
    round_shapes._capsule_capsule: {
        "no second parallel contact": ("pile", "only_if(has_second", "only_if(sp.false"),
        "the same in a plane": ("hopper", "only_if(has_second", "only_if(sp.false"),
        "parallel ends of one capsule": ("pile", "in _ends(b)", "in ()"),
        "never parallel": ("pile", "_PARALLEL +", ""),
        "skew capsules unclamped": ("pile", "_nearest(a, on_b),", "a.centre + a.axis * along,"),
    },
    round_shapes._nearest: {"one end of a segment": ("pile", "-capsule.size[1]", "-math.inf")},
    boxes.sphere_box: {
        "flipped normal in a box": ("pile", "x > 0, -1, 1", "x > 0, 1, -1"),
        "one side in a box": ("pile", "x > 0, -1, 1", "x > 0, -1, 1 - 2 * (i == 1)"),
        "depth in a box": ("pile", "0, -depth,", "0, 0,"),
        "one side outside a box": ("pile", "x, -size, size", "x, -1.01 * size, size"),
    },
    planes._plane_box: {"one corner of a box": ("pile", "-x - y + z", "-x - y * 0.99 + z")},
    planes._plane_capsule: {
        "one end of a capsule": ("pile", "below - half", "below - half * 0.99"),
        "an upright capsule": ("pile", "tangent_of(n).cross(n)", "tangent_of(n) * 0.99"),
    },
    planes._plane_cylinder: {
        "a cylinder's upper rim": ("pile", "out - down,", "out - down * 0.99,"),
        "a cylinder's triangle": ("pile", "back - aside", "back"),
        "a cylinder's other cap": ("pile", ", half_length)", ", 0.99 * half_length)"),
        "an upright cylinder": ("elliptic", "Vector.unit(0)", "Vector.unit(1)"),
    },
    planes._plane_ellipsoid: {"an ellipsoid's radii": ("pile", "up = times_A(", "up = (")},
    Hulls.lowest: {
        "a hull's fourth corner": ("pile", "(v >= 0)", "(v >= 0) & (len(corners) < 3)"),
        "a triangle's fourth corner": ("pile", "& (v >= 0)", ""),
        "another vertex's face": ("pile", "self._most_patches[shape]", "1"),
    },
    points.tangent_of: {"the tangent near y": ("pile", "Vector.unit(2)", "Vector.unit(0)")},
    Geom.radius.func: {"a short radius": ("pile", "sum(self.size)", "math.hypot(*self.size)")},
    collision.Collisions.__init__: {"no margin": ("pile", "distance - margin", "distance")},
    contact_rows.Contacts._cone: {"impratio": ("pile", "math.sqrt(self.scene.impratio)", "1")},
    laws.ellipse: {
        "a sliding ellipse": ("elliptic", "1 + mu**2", "1 + mu"),
        "a sticking ellipse": ("elliptic", "~slides, 1,", "~slides, 0.99,"),
    },
    joint_rows._one_sided: {"a limit's margin": ("machine", "gap - limit.margin", "gap")},
    joint_rows._limit: {"an upper limit": ("machine", "upper - length", "1.01 * upper - length")},
    laws.dry_friction: {"slipping friction": ("machine", "0, -bound", "0, -0.9 * bound")},
}
MUTANTS = {name: (f, *fault) for f, faults in FAULTS.items() for name, fault in faults.items()}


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
    function, model, *fault = MUTANTS[name]
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path))
    plant(monkeypatch, function, *fault)
    assert failed_kernels(model) == [{"soft_dynamics"}] * 2
