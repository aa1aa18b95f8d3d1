"""`verify` fails a compiler with one fault planted in a collision routine or a soft constraint."""

import pytest

import kinegen as kg
from kinegen.derive.geometry import (
    box_box,
    box_capsule,
    box_sphere,
    clipping,
    convex_points,
    epa,
    gjk,
    height_field_candidates,
    height_field_prisms,
    height_field_shapes,
    height_fields,
    hulls,
    patches,
    planes,
    points,
    polygons,
    round_shapes,
    segments,
    witnesses,
)
from kinegen.derive.soft import (
    broad_phase,
    collision,
    contact_forces,
    contact_rows,
    joint_rows,
    joint_space,
    laws,
    softness,
)
from kinegen.model.soft.scene import Geom
from kinegen.verify.trial import verify_subject
from support.faults import failures, plant
from support.mujoco_models import mjcf_text
from support.subjects import SomeKernels
from support.two_shapes import two_shapes

MODELS = {name: mjcf_text(name) for name in ("pile", "machine", "hopper")}
MODELS["elliptic"] = MODELS["pile"].replace("<option", '<option cone="elliptic"')
MODELS["unsafe"] = MODELS["machine"].replace(
    '<option timestep="0.004"/>', '<option timestep="0.004"><flag refsafe="disable"/></option>'
)
for kinds in (
    "box-box",
    "capsule-box",
    "sphere-cylinder",
    "capsule-hull",
    "cylinder-box",
    "height_field-sphere",
    "height_field-box",
):
    MODELS[kinds] = two_shapes(*kinds.split("-"), 'margin="0.002" gap="0.003"')

#: By function: the model, some of the function's text, and what that becomes.
FAULTS = {
    softness.RowInputs.spring: {
        "no refsafe": ("hopper", "2 * self.dt", "0"),
        "refsafe at one step": ("pile", "2 * self.dt", "self.dt"),
        "refsafe when disabled": ("unsafe", "self.scene.refsafe", "True"),
    },
    softness.SpringLaw.of: {
        "direct stiffness": ("pile", "-time / d1**2", "-time / d1"),
        "direct damping": ("pile", "-ratio / d1", "-ratio"),
        "damping ratio": ("pile", "ratio**2", "ratio"),
    },
    softness.SpringLaw.impedance: {
        "impedance below its midpoint": ("pile", "self.below)", "1.01 * self.below)"),
        "impedance above its midpoint": ("pile", "self.above,", "1.01 * self.above,"),
        "impedance past its width": ("machine", "-math.inf, 1)", "-math.inf, 1.01)"),
        "midpoint": ("pile", "x > self.middle", "x > 0.5"),
    },
    round_shapes._capsule_capsule: {
        "no second parallel contact": ("pile", "only_if(~are_skew", "only_if(are_skew & ~are_skew"),
        "the same in a plane": ("hopper", "only_if(~are_skew", "only_if(are_skew & ~are_skew"),
        "parallel ends of one capsule": ("pile", "-first.half_length", "0"),
        "never parallel": ("pile", "_PARALLEL +", ""),
    },
    segments.nearest_points: {"skew capsules unclamped": ("pile", "a.nearest(on_b)", "on_a")},
    segments.Segment.clamp: {"one end of a segment": ("pile", "-self.half_length", "-1e9")},
    box_sphere.signed_distance: {
        "flipped normal in a box": ("pile", "x > 0, -1, 1", "x > 0, 1, -1"),
        "one side in a box": ("pile", "x > 0, -1, 1", "x > 0, -1, 1 - 2 * (i == 1)"),
        "depth in a box": ("pile", "0, height,", "0, 0,"),
    },
    box_sphere.beyond_box: {"one side outside a box": ("pile", "x, -half,", "x, -1.01 * half,")},
    box_sphere.sphere_cylinder: {
        "a cylinder's rim": ("sphere-cylinder", "* axial", "* axial**3"),
    },
    box_box.box_box: {
        "no edge against an edge": ("box-box", "only_if(on_edges", "only_if(on_face"),
    },
    box_box._edge_contact: {"a point on one edge": ("box-box", "(start + end) * 0.5", "start")},
    box_box._face_contacts: {
        "the second box's face": ("box-box", "-outward, outward", "outward, outward"),
        "a corner of a face": ("box-box", "centre - u - v", "centre - u * 0.9 - v"),
        "the slope of a face": ("box-box", "-side / m[2]", "-side * m[2]"),
    },
    clipping.clip_polygon: {"unclipped sides": ("box-box", "half_y))", "2 * half_y))")},
    box_capsule.capsule_box: {
        "no second point on a box": ("capsule-box", "contact(further)", "contact(t)"),
        "a capsule through a box": ("capsule-box", "distance - shift", "distance - 0.9 * shift"),
    },
    box_capsule._nearest: {"a capsule over an edge": ("capsule-box", "end, root", "end, middle")},
    broad_phase.reach: {"no gap": ("box-box", " + pair.gap", "")},
    broad_phase.BoundingSpheres._sphere: {
        "a small sphere about a body": ("pile", "float(radius)", "float(0.8 * radius)")
    },
    broad_phase.BoundingSpheres.__init__: {
        "a small sphere about a shape": ("box-box", "+ pair.second.radius", "")
    },
    broad_phase._box: {
        "a short box about a capsule": ("capsule-box", "r + half_length", "half_length")
    },
    collision._Packing.run: {
        "slots of another lane": ("pile", "Select(is_taken, x, empty)", "x"),
    },
    contact_forces.shape_contacts: {
        "a depth from the margin": ("box-box", " - margins.gather(contact.pair)", ""),
        "the shapes' order": ("box-box", "for k in (0, 1)", "for k in (1, 0)"),
    },
    joint_space.add_pair_stiffness: {
        "one sign of a coupling": ("pile", "shared, -1,", "shared, 1,")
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
    planes.lowest_corners: {
        "a hull's fourth corner": ("pile", "first, CORNERS", "first, 3"),
        "another face of a hull": ("pile", "cosine > lowest[1]", "lowest[0] < 0"),
    },
    gjk.gjk: {"GJK stops early": ("capsule-hull", "lower <= tolerance", "lower <= 0.03")},
    epa.epa: {"EPA stops early": ("cylinder-box", "lower <= tolerance", "lower <= 0.01")},
    witnesses.find_witness: {
        "no Newton step": ("cylinder-box", "curved_size <= 0", "curved_size >= 0")
    },
    hulls.Hull.climb: {
        "no hill climbing": ("capsule-hull", "height > so_far", "height > so_far + 0.01")
    },
    convex_points._between: {
        "a point on a capsule": ("capsule-hull", "radii[0] + distance / 2", "radii[0]")
    },
    patches._Choice.__init__: {
        "the normal of two faces": ("cylinder-box", "n_a, -n_b", "n_a, n_a")
    },
    patches._Choice._offer_edges: {
        "a slanted side": ("cylinder-box", "(end + aside)", "(end + aside * 0.99)")
    },
    polygons.Polygon.clip: {"no crossings": ("cylinder-box", "(h0 < -resolution)", "(h0 < -1)")},
    polygons.quadrilateral: {"the first four corners": ("cylinder-box", "count > 4", "count > 40")},
    convex_points._at_corner: {
        "a corner that does not slide": ("cylinder-box", "relative - slide)", "relative)")
    },
    height_field_prisms.Grid.node: {
        "a field's rows": ("height_field-sphere", "cells[0] + 1", "cells[1] + 1")
    },
    height_field_shapes._sphere_contact: {
        "no ridges": ("height_field-sphere", "_OVER_FACE * radius", "radius"),
    },
    height_field_shapes._below_top: {
        "a field's wall": (
            "height_field-sphere",
            "[beside.dot(offset),",
            "[0.9 * beside.dot(offset),",
        )
    },
    height_field_candidates.Candidates.add: {
        "duplicates": ("height_field-sphere", "> _SAME_NORMAL", "> 2")
    },
    height_fields._Pair._patch: {
        "one point on a prism": ("height_field-box", "and self._has_patch", "and False")
    },
    points.tangent_of: {"the tangent near y": ("pile", "Vector.unit(2)", "Vector.unit(0)")},
    Geom.radius.func: {"a short radius": ("pile", "sum(self.size)", "math.hypot(*self.size)")},
    collision.collide: {"no margin": ("pile", "distance - margin", "distance")},
    contact_rows._RowWriter._cone: {"impratio": ("pile", "math.sqrt(self._scene.impratio)", "1")},
    laws._normal_force: {"a sliding ellipse": ("elliptic", "let(mu**2) *", "mu *")},
    laws.cone_force: {"a sticking ellipse": ("elliptic", "bound > T, 1,", "bound > T, 0.99,")},
    joint_rows._one_sided: {"a limit's margin": ("machine", "gap - limit.margin", "gap")},
    joint_rows._limit: {"an upper limit": ("machine", "upper - length", "1.01 * upper - length")},
    laws.dry_friction: {"slipping friction": ("machine", "0, -bound", "0, -0.9 * bound")},
}
#: The faults that `soft_dynamics` may not show, such as a turned triangle of contacts that stick.
KERNELS = {
    planes._plane_cylinder: "shape_contacts",
    broad_phase.reach: "shape_contacts",
    contact_forces.shape_contacts: "shape_contacts",
    convex_points._at_corner: "scene_efforts_derivatives",
}
MUTANTS = {name: (f, *fault) for f, faults in FAULTS.items() for name, fault in faults.items()}


def kernel_of(function):
    return KERNELS.get(function, "soft_dynamics")


def failed_kernels(name, kernel):
    model = kg.Model.from_mjcf(MODELS[name])
    subject = SomeKernels(kg.build(model), [kernel])
    return [failures(verify_subject(subject, model, seed=seed)) for seed in range(2)]


@pytest.mark.parametrize(
    ("name", "kernel"), sorted({(model, kernel_of(f)) for f, model, *_ in MUTANTS.values()})
)
def test_the_true_compiler_passes(name, kernel, unoptimised):
    assert failed_kernels(name, kernel) == [set()] * 2


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_fails(name, monkeypatch, tmp_path, unoptimised):
    function, model, *fault = MUTANTS[name]
    monkeypatch.setenv("KINEGEN_CACHE", str(tmp_path))
    plant(monkeypatch, function, *fault)
    assert failed_kernels(model, kernel_of(function)) == [{kernel_of(function)}] * 2
