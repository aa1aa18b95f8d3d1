"""Spatial tendons from the builder, against closed forms."""

import pickle

import numpy as np
import pytest

import kinegen as kg
from support.families import verify_families

RADIUS = 0.1
Point, wrap = kg.MarkerBodyPosition, kg.Tendon.wrap
CENTRE, START = kg.MarkerBodyRigid(kg.GROUND), Point(kg.GROUND, (-0.5, 0, 0))


def bead():
    model = kg.Model("bead")
    model.add(kg.PointMass("bead", 0.2, xyz=(0.4, 0.1, 0.2)))
    return model


@pytest.fixture(scope="module")
def wrapped():
    model, above = bead(), Point(kg.GROUND, (0, 1, 0))
    for name, element in {
        "sphere": wrap("sphere", CENTRE, RADIUS),
        "helix": wrap("cylinder", CENTRE, RADIUS, side=above),
        "ring": wrap("cylinder", CENTRE, RADIUS, side=CENTRE),
    }.items():
        model.add(kg.Tendon([START, element, "bead"], name=name))
    return kg.build(model)


def around(angle):
    """The length from START to a point at the same distance, this far round."""
    return 2 * np.sqrt(0.5**2 - RADIUS**2) + RADIUS * (angle - 2 * np.arccos(RADIUS / 0.5))


def on_circle(angle, z=0):
    return -0.5 * np.cos(angle), 0.5 * np.sin(angle), z


@pytest.mark.parametrize(
    ("name", "q", "length"),
    [
        ("sphere", on_circle(1), np.sin(0.5)),
        ("sphere", on_circle(-3), around(3)),
        ("sphere", (0.5, 0, 0), around(np.pi)),
        ("sphere", (0, 0, 0), 0.5),
        ("sphere", (-0.5, 0, 0), 0),
        ("helix", on_circle(3, 0.3), np.hypot(around(3), 0.3)),
        ("helix", on_circle(4.5, -0.3), np.hypot(around(4.5), 0.3)),
        ("helix", (0, 0, 1.2), 1.3),
        ("ring", (0.5, 0, 0), 1),
        ("ring", on_circle(0, 0.6), 1),
        ("ring", on_circle(1), 2 * np.sqrt(0.5**2 + RADIUS**2 - RADIUS * np.cos(0.5))),
    ],
)
def test_lengths(wrapped, name, q, length):
    state = wrapped.marker(name, q)
    np.testing.assert_allclose(state.coordinates, length, rtol=0, atol=1e-14)
    # The gradient by the end point is the unit tangent there.
    np.testing.assert_allclose(np.linalg.norm(state.coordinate_jacobian), length > 0, atol=1e-14)


def test_verify_covers_a_spring_and_its_derivatives():
    model = bead()
    path = [START, wrap("cylinder", CENTRE, 0.3), "bead", kg.Tendon.pulley(2), "bead", CENTRE]
    model.add(kg.JointSpringDamper(kg.Tendon(path), stiffness=30, damping=4))
    families = ["potential_energy", "inverse_dynamics_derivatives"]
    report = verify_families(pickle.loads(pickle.dumps(model)), families)
    assert report, report


def test_softness_follows_a_placement_on_the_ground():
    def model(x, **options):
        model = kg.Model("slider", **options)
        model.add_link("cart", mass=2, inertia=(1, 1, 1))
        model.add_joint("rail", "prismatic", kg.GROUND, "cart", xyz=(x, 0, 0), axis=(0, 1, 0))
        name = model.add(kg.Tendon([Point(kg.GROUND, (0, -1, 0), name="post"), "cart"]))
        model.add(kg.DryFriction(name, 50))
        return model

    moved = kg.build(model(0.5, variable_placement=["rail"]))
    moved.set_parameters({"rail.xyz.x": 2})
    state = [0.1], [0.01], [5.0]
    np.testing.assert_allclose(
        moved.accelerations(*state), kg.build(model(2)).accelerations(*state)
    )


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (lambda: "bead", "must be a list"),
        (lambda: ["bead"], "must start at a marker and end at another"),
        (lambda: [START, "bead", kg.Tendon.pulley(2)], "must start at a marker"),
        (lambda: [START, wrap("sphere", CENTRE, 1)], "must start at a marker"),
        (lambda: [START, *[wrap("sphere", CENTRE, 1)] * 2, "bead"], "between two wraps"),
        (lambda: [START, wrap("box", CENTRE, 1), "bead"], "kind"),
        (lambda: [START, wrap("sphere", CENTRE, 0), "bead"], "radius must be positive"),
        (lambda: [START, wrap("cylinder", START, 1), "bead"], "provide position and orientation"),
        (lambda: [START, "beat"], 'Did you mean "bead"'),
        (lambda: [START, Point("nothing")], 'no link "nothing"'),
        (lambda: [START, kg.MarkerNodeCoordinate("bead")], "provide position"),
    ],
)
def test_a_wrong_path_is_refused(path, message):
    model = bead()
    before = model.fingerprint
    with pytest.raises(kg.ModelError, match=message):
        model.add(kg.Actuator(kg.Tendon(path())))
    assert model.fingerprint == before
