"""Items that concern links or the whole model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Self

from numpy.typing import ArrayLike

from kinegen.model import values
from kinegen.model.items.assembly import Assembly, SceneItem
from kinegen.model.records import Ground, Placement
from kinegen.model.soft.item import Joints, SoftConstraint
from kinegen.model.soft.scene import Cone, FrictionMix, Method, SoftnessMix, Stepping
from kinegen.model.tree.scope import Scope
from kinegen.model.values import Positive
from kinegen_runtime import ModelError


@dataclass(frozen=True, kw_only=True)
class StepOptions(SceneItem):
    """Sets how a model steps, by the names of MuJoCo's options and flags.

    What it leaves out stays as the model has it, which at first is MuJoCo's default. A call may
    override `timestep` and `method`.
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
    """A state by the names of its joints, and controls by those of their actuators."""

    q: ByName = ()
    qd: ByName = ()
    controls: ByName = ()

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
    """Joins a frame in one link to a frame in another. `scene.Weld` describes the fields."""

    links: tuple[str | Ground, str | Ground]
    placements: tuple[Placement, Placement]
    torque_scale: float | None = None

    noun = "equality"


@dataclass(frozen=True, kw_only=True)
class GivenInverseInertias(SceneItem):
    """A compiled MuJoCo model's `invweight0` values, which replace computed ones."""

    #: Of translation and of rotation.
    links: dict[str | Ground, tuple[float, float]] = field(default_factory=dict)
    joints: dict[Joints, float] = field(default_factory=dict)

    noun = "invweight"
