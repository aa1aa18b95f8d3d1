"""Items that concern links or the whole model."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Self

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items.assembly import Assembly, SceneItem
from kinegen.model.items.loops import WeldLoop
from kinegen.model.records import IDENTITY, ZERO, Ground, Placement
from kinegen.model.soft.item import Joints, SoftConstraint
from kinegen.model.soft.scene import Cone, FrictionMix, Method, SoftnessMix, Stepping
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Count, Index, Positive
from kinegen_runtime import ModelError

#: MuJoCo computes a weld's second anchor. A shorter one is zero, and must not be its loop's scale.
_ANCHOR_ROUND_OFF = 1e-12


@dataclass(frozen=True, kw_only=True)
class StepOptions(SceneItem):
    """Sets how a model steps, by the names of MuJoCo's options and flags.

    What it leaves out stays as the model has it, which at first is MuJoCo's default. A call may
    override `timestep` and `method`. `max_contacts` is the size of the contact pool: the most
    contacts that one state can have. With `contact=False` shapes pass through each other, and
    serve only `collides` and the distances.
    """

    timestep: Positive | None = None
    method: Method | None = None
    cone: Cone | None = None
    impratio: Positive | None = None
    fricmix: FrictionMix | None = None
    solmix: SoftnessMix | None = None
    eulerdamp: bool | None = None
    refsafe: bool | None = None
    filterparent: bool | None = None
    multiccd: bool | None = None
    contact: bool | None = None
    max_contacts: Count | None = None
    noslip_iterations: Index | None = None

    noun = "options"


def step_options(assembly: Assembly) -> Stepping:
    """For each option, the last value that any `StepOptions` gives."""
    items = assembly.of_type(StepOptions)
    given = ((f.name, getattr(item, f.name)) for item in items for f in fields(Stepping))
    return Stepping(**{name: value for name, value in given if value is not None})


def _by_name(value: Any, what: str) -> ByName:
    if not isinstance(value, Mapping | tuple):
        raise ModelError(f"{what} gives values by name, as in {{'elbow': 0.5}}, not {value!r}")
    return tuple(
        (values.name_of(name), values.numbers(entry, f'{what} of "{name}"'))
        for name, entry in dict(value).items()
    )


ByName = Annotated[Mapping[str, ArrayLike] | tuple[tuple[str, tuple[float, ...]], ...], _by_name]


@dataclass(frozen=True)
class Keyframe(SceneItem):
    """A state by the names of its joints, and controls and activations by their actuators'."""

    q: ByName = ()
    qd: ByName = ()
    controls: ByName = ()
    aux: ByName = ()
    #: By the names of mocap bodies.
    mocap: ByName = ()

    noun = "key"
    makes_scene = False


@dataclass(frozen=True)
class GravityCompensation(SceneItem):
    """Cancels a fraction of the gravity on a link, in every kind of dynamics."""

    body: str
    fraction: float = 1.0

    noun = "gravcomp"
    makes_scene = False

    def resolved(self, scope: Scope) -> Self:
        scope.link(self.body)
        return self


@dataclass(frozen=True)
class SoftWeld(SoftConstraint):
    """Joins a frame in one link to a frame in another. `scene.Weld` describes the fields.

    It is soft in a step. Elsewhere it is exact, unless it is a drive.
    """

    links: tuple[str | Ground, str | Ground]
    placements: tuple[Placement, Placement]
    torque_scale: float | None = None
    #: Whether a mocap body pulls the mechanism along by it, and so it closes no loop. It is None
    #: until the reader of a file, or of an older pickle, has called `with_mocap`.
    is_drive: bool | None = None

    noun = "equality"

    def as_loop(self, scope: Scope) -> WeldLoop | None:
        paths = [[joint.child for joint in scope.path(link)] for link in self.links]
        moving = [[link for link in path if link in scope.layout.drives] for path in paths]
        if self.is_drive or moving[0] == moving[1]:
            return None
        turns = self.torque_scale is not None
        placements = (
            Placement(
                at.xyz if math.hypot(*at.xyz) > _ANCHOR_ROUND_OFF else ZERO,
                at.rotation if turns else IDENTITY,
            )
            for at in self.placements
        )
        # Ties go by name, so that two equalities between the same links choose alike.
        depths = [(len(path), path) for path in moving]
        frames = tuple(zip(self.links, placements, strict=True))
        return WeldLoop(frames, turns, int(depths[1] < depths[0]), name=self.name)

    def with_mocap(self, scope: Scope, mocap: Container[str]) -> Self:
        """It is a drive if one end is fixed on a mocap body that does not also carry the other."""
        paths = [list(scope.path(link)) for link in self.links]
        roots = [path[-1].child if path else "" for path in paths]
        is_held = (
            root in mocap and not any(joint.velocity_count for joint in path)
            for root, path in zip(roots, paths, strict=True)
        )
        return replace(self, is_drive=roots[0] != roots[1] and any(is_held))


@dataclass(frozen=True, kw_only=True)
class GivenInverseInertias(SceneItem):
    """Where a compiled MuJoCo model's `invweight0` values are not the computed ones."""

    #: Constants, which were edited or not updated by `mj_setConst`. Of translation and of rotation.
    links: dict[str | Ground, tuple[float, float]] = field(default_factory=dict)
    joints: dict[Joints, float] = field(default_factory=dict)
    #: MuJoCo's simple bodies on slides alone. Until one gets a child, it and they have 1 / mass.
    sliders: tuple[str, ...] = ()

    noun = "invweight"
