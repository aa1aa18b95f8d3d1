"""Seeded MuJoCo models of a few bodies, with every kind of joint, shape, row and actuator.

Shapes overlap at the start, numbers vary widely, and the whole may be ten times as small.
"""

from xml.etree import ElementTree

import mujoco
import numpy as np

from support.mujoco_models import converged

SHAPES = ("sphere", "sphere", "capsule", "capsule", "box", "cylinder", "ellipsoid")


def random_scene(seed, *, all_touch=False):
    """Unless `all_touch`, only spheres and capsules touch more than the plane.

    Steps then agree with MuJoCo's to round-off, which its search for other contacts does not reach.
    """
    return converged(mujoco.MjModel.from_xml_string(_Scene(seed, all_touch).text()))


def _add(parent, tag, **attributes):
    """Those that are None are left out."""
    given = {name: value for name, value in attributes.items() if value is not None}
    return ElementTree.SubElement(
        parent, tag, {name: " ".join(map(str, np.ravel(x))) for name, x in given.items()}
    )


class _Scene:
    def __init__(self, seed, all_touch):
        self.touching = SHAPES if all_touch else ("sphere", "capsule")
        self.rng = rng = np.random.default_rng(seed)
        self.uniform, self.joints, self.bodies = rng.uniform, [], []
        self.multi_axis = []
        self.length = rng.choice([1, 1, 1, 0.1, 5])
        self.torque, self.inertia = self.length**4, self.length**5

    def text(self):
        rng, root = self.rng, ElementTree.Element("mujoco")
        _add(
            root,
            "option",
            timestep=rng.choice([0.001, 0.002, 0.004]),
            cone=rng.choice(["pyramidal", "elliptic"]),
            impratio=rng.choice([1, 1, 10, 100]),
        )
        world, tilt = _add(root, "worldbody"), self.maybe(0.4, self.uniform(-8, 8, 3))
        _add(world, "geom", type="plane", size=(9, 9, 1), contype=3, euler=tilt)
        for _ in range(rng.choice([1, 2])):
            self.add_body(world, is_root=True)
        driven = [{"joint": joint} for joint in self.joints if rng.random() < 0.7]
        if len(self.joints) > 1 and rng.random() < 0.5:
            self.add_tendon(_add(root, "tendon"))
            driven.append({"tendon": "tendon"})
        for target in driven:
            self.add_actuator(_add(root, "actuator"), target)
        self.add_equalities(_add(root, "equality"))
        for target, axes in self.multi_axis:
            self.add_velocity_servo(_add(root, "actuator"), target, axes)
        return ElementTree.tostring(root, encoding="unicode")

    def maybe(self, chance, value):
        return value if self.rng.random() < chance else None

    def offset(self, most=0.05):
        return self.length * self.uniform(-most, most, 3)

    def softness(self, suffix=""):
        timed, direct = (
            self.uniform((0.004, 0.5), (0.05, 1.5)),
            -self.uniform((500, 20), (5e3, 100)),
        )
        solimp = self.uniform((0.1, 0.9, 0.0005, 0.1, 1), (0.9, 0.999, 0.02, 0.9, 3.5))
        return {
            f"solref{suffix}": self.maybe(0.3, timed if self.rng.random() < 0.7 else direct),
            f"solimp{suffix}": self.maybe(0.3, solimp),
        }

    def add_body(self, parent, *, is_root=False):
        rng = self.rng
        self.bodies.append(name := f"body{len(self.bodies)}")
        place = self.offset(0.2) + np.array([0, 0, 0.35 * self.length * is_root])
        body = _add(parent, "body", name=name, pos=place, quat=rng.normal(size=4))
        if is_root and rng.random() < 0.7:
            armature = self.maybe(0.3, 0.005 * self.inertia)
            _add(body, "joint", name=name, type="free", armature=armature)
            self.multi_axis.append(({"jointinparent": name}, 6))
        elif rng.random() < 0.15:
            limit = self.maybe(0.6, (0, self.uniform(10, 60)))
            _add(body, "joint", name=name, type="ball", range=limit, **self.passive())
            self.multi_axis.append(({"joint": name}, 3))
        else:
            for _ in range(2 if is_root else rng.choice([0, 1, 1, 1, 2])):
                self.add_joint(body)
        for _ in range(rng.choice([1, 1, 1, 2])):
            self.add_shape(body)
        for _ in range(1 if is_root else rng.choice([0, 1, 1, 2])):
            if is_root or len(self.bodies) < 6:
                self.add_body(body)

    def passive(self):
        return {
            "damping": self.uniform(0, 0.3) * self.inertia,
            "stiffness": self.maybe(0.3, self.uniform(0, 3) * self.inertia),
            "frictionloss": self.maybe(0.3, self.uniform(0, 0.3) * self.torque),
            **self.softness("friction"),
            **self.softness("limit"),
        }

    def add_joint(self, body):
        self.joints.append(name := f"joint{len(self.joints)}")
        kind, reach = ("slide", 0.2 * self.length) if self.rng.random() < 0.25 else ("hinge", 60)
        _add(
            body,
            "joint",
            name=name,
            type=kind,
            axis=self.rng.normal(size=3),
            pos=self.offset(),
            ref=self.maybe(0.2, reach * self.uniform(-0.1, 0.1)),
            range=self.maybe(0.6, reach * self.uniform(0.1, 1, 2) * (-1, 1)),
            margin=self.maybe(0.2, 0.01),
            armature=self.uniform(0, 0.02) * self.inertia,
            actuatorfrcrange=self.maybe(0.2, (-self.torque, self.torque)),
            **self.passive(),
        )

    def add_shape(self, body):
        kind = self.rng.choice(SHAPES)
        filters = {} if kind in self.touching else {"contype": 0, "conaffinity": 2}
        _add(
            body,
            "geom",
            type=kind,
            size=self.length * self.uniform(0.03, 0.12, 3),
            pos=self.offset(),
            quat=self.rng.normal(size=4),
            density=10 ** self.uniform(2, 3.7),
            condim=self.rng.choice([1, 3, 3, 4, 6]),
            friction=self.uniform((0.2, 1e-3, 1e-4), (1.5, 0.05, 0.02)),
            priority=self.maybe(0.2, 1),
            margin=self.maybe(0.2, self.length * self.uniform(0, 0.01)),
            **filters,
            **self.softness(),
        )

    def add_tendon(self, tendons):
        limit = self.maybe(0.5, (-0.1, 0.1))
        tendon = _add(tendons, "fixed", name="tendon", range=limit, **self.passive())
        for joint, sign in zip(self.two_of(self.joints), (1, -1), strict=True):
            _add(tendon, "joint", joint=joint, coef=sign * self.uniform(0.5, 2))

    def add_actuator(self, actuators, target):
        k = self.inertia
        laws = {
            "motor": {"gear": self.uniform(0.5, 2) * self.torque},
            "position": {"kp": self.uniform(1, 10) * k, "kv": self.uniform(0, 0.3) * k},
            "velocity": {"kv": 0.3 * k},
            "general": {
                "gaintype": "affine",
                "gainprm": k * self.uniform(-0.2, 1, 3) * (1, 1, 0.1),
                "biastype": "affine",
                "biasprm": -k * self.uniform(0, 0.3, 3),
            },
        }
        kind = self.rng.choice(list(laws))
        ranges = {"ctrlrange": self.maybe(0.5, (-0.8, 0.8)), "forcerange": self.maybe(0.4, (-k, k))}
        _add(actuators, kind, **target, **laws[kind], **ranges)

    def add_velocity_servo(self, actuators, target, axes):
        k, gear = self.inertia, self.rng.normal(size=axes)
        limit = self.maybe(0.4, (-0.1 * k, 0.1 * k))
        _add(actuators, "velocity", **target, gear=gear, kv=0.1 * k, forcerange=limit)

    def add_equalities(self, equalities):
        if len(self.joints) > 1 and self.rng.random() < 0.3:
            a, b = self.two_of(self.joints)
            law = (0, self.uniform(-1, 1), self.uniform(0, 0.3), 0, 0)
            _add(equalities, "joint", joint1=a, joint2=b, polycoef=law, **self.softness())
        if self.rng.random() < 0.35:
            (a, b), kind = self.two_of(self.bodies), self.rng.choice(["connect", "weld"])
            other = self.maybe(0.7, b)
            _add(equalities, kind, body1=a, body2=other, anchor=self.offset(), **self.softness())

    def two_of(self, names):
        return self.rng.choice(names, 2, replace=False)
