"""The description of a package, which the compiler writes as manifest.json and the loader reads.

A field that is added later needs a default that keeps the meaning of earlier packages.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kinegen_runtime.package.functions import FunctionRecord
from kinegen_runtime.package.redundancy import Redundancy
from kinegen_runtime.package.sensors import Sensor, SensorSlices
from kinegen_runtime.package.settings import STANDARD_GRAVITY, SettingsLayout
from kinegen_runtime.package.signature import Parameter, Role
from kinegen_runtime.package.terrain import Terrain

#: An addition that an older runtime may ignore keeps the version. `migrations` reads earlier ones.
FORMAT = 3
_SLIDES = {"prismatic": [0], "planar": [0, 1], "translation": [0, 1, 2], "floating": [3, 4, 5]}


@dataclass(frozen=True)
class Joint:
    """A joint with coordinates of its own, or the deformation of a flexible body."""

    #: Empty for a floating base.
    name: str
    type: str
    neutral: tuple[float, ...]
    velocity_count: int
    #: Lower, upper, velocity and effort. None is no limit, since JSON has no infinity.
    limits: tuple[float | None, ...] = (None, None, None, None)
    #: What the kernels include, which identification starts from.
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0

    @property
    def slides(self) -> list[int]:
        """Which of its velocity coordinates are translations."""
        return _SLIDES.get(self.type, [])


@dataclass(frozen=True)
class BallLimit:
    """The largest angle by which a ball joint may turn, about any axis."""

    name: str
    #: Where its quaternion starts in q. The scalar is first.
    position: int
    angle: float


@dataclass(frozen=True)
class TendonLimit:
    """lower ≤ Σ coefficient · q[position] ≤ upper. None is no limit."""

    name: str
    positions: tuple[int, ...]
    coefficients: tuple[float, ...]
    lower: float | None = None
    upper: float | None = None

    @property
    def range(self) -> tuple[float, float]:
        lower, upper = self.lower, self.upper
        return -math.inf if lower is None else lower, math.inf if upper is None else upper


@dataclass(frozen=True)
class Target:
    """A link or a marker."""

    name: str
    provides: tuple[str, ...]
    body: int
    #: Its rotation, by rows, and its position in that body.
    offset: tuple[float, ...]
    #: The link that it hangs on, or None for the ground.
    parent: str | None = None
    #: Of a link: whether a joint ties it to its parent's place, and whether that joint moves.
    attached: bool = True
    moves: bool = False
    com: tuple[float, ...] = (0.0, 0.0, 0.0)
    #: The run-time parameter that replaces each entry of `com`, or "" for none.
    com_parameters: tuple[str, ...] = ()
    #: Of a link that can take a payload: the parameters for its mass, centre and inertia.
    inertia_parameters: tuple[str, ...] = ()
    #: Of a marker: its class, and whether it is drawn.
    type: str = ""
    show: bool = True


class TargetId(int):
    """An integer that remembers its model, so that another model can refuse it."""

    fingerprint: str

    def __new__(cls, index: int, fingerprint: str) -> TargetId:
        self = super().__new__(cls, index)
        self.fingerprint = fingerprint
        return self

    def __getnewargs__(self) -> tuple[int, str]:  # type: ignore[override]
        return int(self), self.fingerprint


@dataclass(frozen=True)
class Constraint:
    name: str
    #: The number of its equations.
    rows: int
    #: The axes, 0 for x to 2 for z, that its two markers keep parallel. They tell a flipped joint.
    parallel: tuple[int, ...] = ()
    #: Whether it is an equality of MJCF, which is soft in a step. Those follow all the others.
    is_soft: bool = False


@dataclass(frozen=True)
class Item:
    """A connector or a constraint, between two targets."""

    name: str
    type: str
    ends: tuple[str, ...]
    is_constraint: bool = False


@dataclass(frozen=True)
class Control:
    """An actuator's input."""

    name: str
    #: None is no limit.
    lower: float | None = None
    upper: float | None = None
    #: Those of its activation, if it has one. The activations are the first entries of aux.
    dynamics: str | None = None


@dataclass(frozen=True)
class Scene:
    """What a model with actuators, soft constraints or their options says of its steps."""

    timestep: float
    method: str
    controls: tuple[Control, ...] = ()
    #: Whether it has shapes, joint limits, dry friction or equalities.
    has_soft_constraints: bool = True
    #: Whether its explicit steps are MuJoCo's, which hold every input over a step.
    follows_mujoco: bool = True
    #: The size of its largest moving part, which makes a translation dimensionless.
    length: float = 1.0
    #: The sources of friction, in the order of the powers of `scene_efforts`: the name of each row
    #: of dry friction, and then for each two links that may touch, the names of their shapes.
    dry_frictions: tuple[str, ...] = ()
    touching: tuple[tuple[str, ...], ...] = ()
    terrains: tuple[Terrain, ...] = ()
    #: The names of the shapes that can touch another, by the ids that the kernels give.
    shapes: tuple[str, ...] = ()
    sensors: tuple[Sensor, ...] = ()
    #: Whether those shapes make contact in a step.
    has_contact: bool = True
    #: Whether the size of a shape has parameters, and those that are a size by themselves.
    has_variable_sizes: bool = False
    size_parameters: tuple[str, ...] = ()
    #: The names of the shapes that a caller's spheres are obstacles for.
    moving_shapes: tuple[str, ...] = ()

    @property
    def shape_names(self) -> list[str]:
        """By their ids. Those that can touch only a caller's spheres come last."""
        return list(dict.fromkeys(self.shapes + self.moving_shapes))


@dataclass(frozen=True)
class Keyframe:
    name: str
    q: tuple[float, ...]
    qd: tuple[float, ...]
    controls: tuple[float, ...] = ()
    aux: tuple[float, ...] = ()
    mocap: tuple[float, ...] = ()


@dataclass(frozen=True)
class CableOutline:
    """The nodal coordinates are constant + weight * q[index]."""

    dimension: int
    element_length: float
    constant: tuple[float, ...]
    weight: tuple[float, ...]
    index: tuple[int, ...]


@dataclass(frozen=True)
class MeshOutline:
    """Some nodes are at positions + shapes @ q[start:], in the link's frame."""

    start: int
    positions: tuple[tuple[float, ...], ...]
    shapes: tuple[tuple[tuple[float, ...], ...], ...]


@dataclass(frozen=True)
class FlexibleBody:
    name: str
    #: For each element, the velocity coordinate of each row of its `element_matrices`.
    blocks: tuple[tuple[int, ...], ...]
    #: It has one of the two.
    cable: CableOutline | None = None
    mesh: MeshOutline | None = None


def kernel_name(family: str, variant: Sequence[int | str]) -> str:
    return "_".join(map(str, (family, *variant)))


@dataclass(frozen=True)
class Kernel:
    #: The routine that it was derived from, such as "marker".
    family: str
    parameters: tuple[Parameter, ...]
    #: What was fixed while deriving it, such as the marker's id.
    variant: tuple[int | str, ...] = ()
    #: The numbers of working memory that a call needs.
    work: int = 0
    operations: int = 0
    #: Whether inputs of ordinary size can give a result that is not finite.
    needs_result_check: bool = True

    @property
    def name(self) -> str:
        return kernel_name(self.family, self.variant)

    @cached_property
    def arguments(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.is_argument)

    @cached_property
    def outputs(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.is_output)

    def named(self, role: Role) -> str:
        """The name of its first parameter with a role."""
        return next(parameter.name for parameter in self.parameters if parameter.role == role)

    def takes(self, role: Role) -> bool:
        return any(p.role == role and not p.is_output for p in self.parameters)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    #: It has no default, so that it is always written: a reader needs it to know the defaults.
    format: int
    name: str
    #: The hash of the model, with its options.
    fingerprint: str
    features: tuple[str, ...] = ()
    #: Whether the kernels compute in single precision.
    float32: bool = False
    has_base_frame: bool = False
    gravity: tuple[float, ...] = STANDARD_GRAVITY
    #: In the order of q.
    joints: tuple[Joint, ...] = ()
    #: The limits that are no range of one coordinate.
    ball_limits: tuple[BallLimit, ...] = ()
    tendon_limits: tuple[TendonLimit, ...] = ()
    #: Their names. Only the kernel of inverse kinematics knows their ranges.
    limited_spatial_tendons: tuple[str, ...] = ()
    #: The reference values of the first-order states.
    aux: tuple[float, ...] = ()
    #: The run-time parameters, and the model's values of them.
    parameters: tuple[str, ...] = ()
    parameter_values: tuple[float, ...] = ()
    #: Whether anything in the model varies in time, which is then among the settings.
    has_time: bool = False
    #: The parameters that are masses, and those that are moments of inertia: none is negative.
    masses: tuple[str, ...] = ()
    moments: tuple[str, ...] = ()
    #: The links whose inertia the regressor has.
    moving_links: tuple[str, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    #: The names of the rigid contacts.
    contacts: tuple[str, ...] = ()
    redundancy: Redundancy = Redundancy()  # noqa: RUF009 (it is frozen)
    items: tuple[Item, ...] = ()
    permanent_load_count: int = 0
    #: None for a model without contact shapes, soft limits, actuators or their options.
    scene: Scene | None = None
    #: Whether joints have damping or friction that steps count, and inverse dynamics does not.
    has_step_friction: bool = False
    keyframes: tuple[Keyframe, ...] = ()
    #: The links whose poses are among the settings, and the model's poses of them.
    mocap_bodies: tuple[str, ...] = ()
    mocap: tuple[float, ...] = ()
    flexible: tuple[FlexibleBody, ...] = ()
    #: By id. The first `link_count` are links.
    targets: tuple[Target, ...] = ()
    link_count: int = 0
    #: The user's own.
    functions: tuple[FunctionRecord, ...] = ()
    #: In the order of the compiled table.
    kernels: tuple[Kernel, ...] = ()
    #: A hash of the sources, which the table repeats.
    content: str = ""
    #: The sources that kinegen wrote.
    files: tuple[str, ...] = ()

    @cached_property
    def hard_constraints(self) -> tuple[Constraint, ...]:
        """Those that a step holds exactly."""
        return tuple(constraint for constraint in self.constraints if not constraint.is_soft)

    @property
    def activations(self) -> tuple[str, ...]:
        """The names of the actuators with state."""
        return tuple(x.name for x in self.scene.controls if x.dynamics) if self.scene else ()

    @cached_property
    def sensor_slices(self) -> SensorSlices:
        return SensorSlices(self.name, self.scene.sensors if self.scene else ())

    @property
    def sensordata_size(self) -> int:
        return sum(sensor.size for sensor in self.scene.sensors) if self.scene else 0

    @property
    def has_drives(self) -> bool:
        """Whether steps may add efforts to those of inverse and forward dynamics."""
        return bool(self.scene or self.has_step_friction)

    @cached_property
    def settings(self) -> SettingsLayout:
        values = self.aux, self.parameter_values
        return SettingsLayout(
            *values, has_time=self.has_time, gravity=self.gravity, mocap=self.mocap
        )


@dataclass(frozen=True)
class TunedExtension:
    """The same kernels, compiled for the CPUs that have some more features."""

    extension: str
    cpu_features: tuple[str, ...]


@dataclass(frozen=True)
class BuildRecord:
    """build.json: how the extension was compiled."""

    extension: str
    #: The SHA-256 of each extension and of the manifest, by file name.
    checksums: dict[str, str]
    cpu_features: tuple[str, ...] = ()
    #: The fastest first.
    tuned: tuple[TunedExtension, ...] = ()
