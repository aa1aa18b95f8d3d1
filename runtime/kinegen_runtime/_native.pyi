"""Types of the compiled module. Its docstrings state frames and signs: see `help(Robot)`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias, final, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kinegen_runtime.drawing.figures import File
from kinegen_runtime.identification.regression import BaseParameters, Fit
from kinegen_runtime.loader import Package
from kinegen_runtime.markers import MarkerState, SensorMarker
from kinegen_runtime.simulation.run import Run
from kinegen_runtime.simulation.simulate import Forces
from kinegen_runtime.solvers.closed_chains import ConstraintForces, ConstraintState
from kinegen_runtime.solvers.options import IkOptions

_Array: TypeAlias = NDArray[np.float64]
_Out: TypeAlias = _Array | None
_Outs: TypeAlias = Sequence[_Array] | None
_Aux: TypeAlias = ArrayLike | None
_Vector: TypeAlias = ArrayLike | None
_Target: TypeAlias = str | SupportsIndex
_Frame: TypeAlias = Pose | ArrayLike
_Loads: TypeAlias = Iterable[AnyLoad] | AnyLoad | LoadBuffer | None

@final
class Pose:
    def __init__(self, translation: ArrayLike = ..., rotation_xyzw: ArrayLike = ...) -> None: ...
    @property
    def matrix(self) -> _Array: ...
    @property
    def translation(self) -> _Array: ...
    @property
    def rotation(self) -> _Array: ...
    @property
    def rotation_xyzw(self) -> _Array: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any) -> Pose: ...
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> _Array: ...

class AnyLoad:
    def _record(self) -> tuple[Any, ...]: ...

@final
class Load(AnyLoad):
    def __init__(
        self, link_id: _Target, torque: ArrayLike = ..., force: ArrayLike = ...
    ) -> None: ...
    @property
    def link_id(self) -> _Target: ...
    @property
    def torque(self) -> _Array: ...
    @property
    def force(self) -> _Array: ...

class AppliedLoad(AnyLoad):
    @property
    def target(self) -> _Target: ...

@final
class Force(AppliedLoad):
    def __init__(
        self, target: _Target, vector: ArrayLike, body_fixed: bool = False, point: ArrayLike = ...
    ) -> None: ...
    @property
    def vector(self) -> _Array: ...
    @property
    def body_fixed(self) -> bool: ...
    @property
    def point(self) -> _Array: ...

@final
class Torque(AppliedLoad):
    def __init__(self, target: _Target, vector: ArrayLike, body_fixed: bool = False) -> None: ...
    @property
    def vector(self) -> _Array: ...
    @property
    def body_fixed(self) -> bool: ...

@final
class MassLoad(AppliedLoad):
    def __init__(self, target: _Target, acceleration: ArrayLike) -> None: ...
    @property
    def acceleration(self) -> _Array: ...

@final
class CoordinateForce(AppliedLoad):
    def __init__(self, target: _Target, value: ArrayLike) -> None: ...
    @property
    def value(self) -> float | _Array: ...

@final
class LoadBuffer:
    @overload
    def set(self, link_id: AnyLoad) -> None: ...
    @overload
    def set(self, link_id: _Target, torque: _Vector = None, force: _Vector = None) -> None: ...
    @overload
    def add(self, link_id: AnyLoad) -> None: ...
    @overload
    def add(self, link_id: _Target, torque: _Vector = None, force: _Vector = None) -> None: ...
    def remove(self, link_id: _Target) -> None: ...
    def clear(self) -> None: ...
    def __len__(self) -> int: ...

@final
class Robot:
    @property
    def name(self) -> str: ...
    @property
    def position_count(self) -> int: ...
    @property
    def generalized_count(self) -> int: ...
    @property
    def joint_count(self) -> int: ...
    @property
    def link_count(self) -> int: ...
    @property
    def joint_names(self) -> list[str]: ...
    @property
    def link_names(self) -> list[str]: ...
    @property
    def marker_names(self) -> list[str]: ...
    @property
    def floating_base(self) -> bool: ...
    @property
    def lower_limits(self) -> _Array: ...
    @property
    def upper_limits(self) -> _Array: ...
    @property
    def velocity_limits(self) -> _Array: ...
    @property
    def effort_limits(self) -> _Array: ...
    @property
    def _manifest(self) -> dict[str, Any]: ...
    def link_id(self, name: str) -> int: ...
    def marker_id(self, name: str) -> int: ...
    def position_slice(self, joint: str) -> slice: ...
    def velocity_slice(self, joint: str) -> slice: ...
    def neutral(self) -> _Array: ...
    def random_configuration(self, rng: np.random.Generator | int | None = None) -> _Array: ...
    def set_gravity(self, gravity: ArrayLike) -> None: ...
    def set_base_frame(self, frame: _Frame) -> None: ...
    def fork(self) -> Robot: ...
    def load_buffer(self) -> LoadBuffer: ...
    def integrate(self, q: ArrayLike, dq: ArrayLike, *, out: _Out = None) -> _Array: ...
    def difference(self, q0: ArrayLike, q1: ArrayLike, *, out: _Out = None) -> _Array: ...
    def forward_kinematics(
        self, q: ArrayLike, target: _Target, *, tool: _Frame | None = None, out: Pose | _Out = None
    ) -> Pose: ...
    def forward_kinematics_all(self, q: ArrayLike, *, out: Pose | _Out = None) -> Pose: ...
    def forward_velocity_kinematics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: _Target,
        *,
        tool: _Frame | None = None,
        out: _Out = None,
    ) -> _Array: ...
    def forward_acceleration_kinematics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        target: _Target,
        *,
        tool: _Frame | None = None,
        out: _Out = None,
    ) -> _Array: ...
    def jacobian(
        self, q: ArrayLike, target: _Target, *, tool: _Frame | None = None, out: _Out = None
    ) -> _Array: ...
    def jacobian_derivative(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: _Target,
        *,
        tool: _Frame | None = None,
        out: _Out = None,
    ) -> _Array: ...
    def inverse_kinematics(
        self,
        q0: ArrayLike,
        target: _Target,
        desired: _Frame,
        options: IkOptions | None = None,
        *,
        tool: _Frame | None = None,
        out: _Out = None,
    ) -> _Array: ...
    def mass_matrix(self, q: ArrayLike, *, out: _Out = None) -> _Array: ...
    def coriolis_matrix(self, q: ArrayLike, qd: ArrayLike, *, out: _Out = None) -> _Array: ...
    def velocity_product_forces(
        self, q: ArrayLike, qd: ArrayLike, *, out: _Out = None
    ) -> _Array: ...
    def gravity(
        self, q: ArrayLike, loads: _Loads = None, *, aux: _Aux = None, out: _Out = None
    ) -> _Array: ...
    def passive_forces(
        self, q: ArrayLike, qd: ArrayLike, *, aux: _Aux = None, out: _Out = None
    ) -> _Array: ...
    def inverse_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def forward_dynamics(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def control_terms(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: _Target,
        loads: _Loads = None,
        *,
        tool: _Frame | None = None,
        aux: _Aux = None,
        out: Sequence[Pose | _Array] | None = None,
    ) -> tuple[Pose, _Array, _Array, _Array]: ...
    def center_of_mass(self, q: ArrayLike, *, out: _Out = None) -> _Array: ...
    def center_of_mass_jacobian(self, q: ArrayLike, *, out: _Out = None) -> _Array: ...
    def centroidal_momentum_matrix(self, q: ArrayLike, *, out: _Out = None) -> _Array: ...
    def kinetic_energy(
        self, q: ArrayLike, qd: ArrayLike, *, out: _Out = None
    ) -> float | _Array: ...
    def potential_energy(
        self, q: ArrayLike, *, aux: _Aux = None, out: _Out = None
    ) -> float | _Array: ...
    @property
    def aux_count(self) -> int: ...
    @property
    def constraint_names(self) -> list[str]: ...
    def marker(
        self,
        target: _Target,
        q: ArrayLike,
        qd: ArrayLike | None = None,
        *,
        aux: _Aux = None,
        out: MarkerState | None = None,
    ) -> MarkerState: ...
    def aux_rates(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def constraints(
        self, q: ArrayLike, qd: ArrayLike | None = None, *, out: _Outs = None
    ) -> ConstraintState: ...
    def constraint_forces(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Outs = None,
    ) -> ConstraintForces: ...
    def assemble(
        self,
        q: ArrayLike,
        qd: ArrayLike | None = None,
        *,
        hold: Iterable[str] = (),
        out: _Outs = None,
    ) -> tuple[_Array, _Array]: ...
    def actuator_efforts(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        actuated: Iterable[str],
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def step(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        dt: ArrayLike,
        loads: _Loads = None,
        *,
        method: str = "auto",
        aux: _Aux = None,
        out: _Outs = None,
    ) -> tuple[_Array, ...]: ...
    def static_equilibrium(
        self,
        q0: ArrayLike,
        loads: _Loads = None,
        *,
        forces: ArrayLike | None = None,
        load_steps: int = 1,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def eigenfrequencies(
        self,
        q: ArrayLike,
        loads: _Loads = None,
        *,
        count: int | None = None,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def mode_shapes(
        self,
        q: ArrayLike,
        loads: _Loads = None,
        *,
        count: int | None = None,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def simulate(
        self,
        q0: ArrayLike,
        qd0: ArrayLike | None,
        duration: float,
        dt: float = 1e-3,
        loads: _Loads = None,
        *,
        forces: Forces = None,
        sensors: Iterable[SensorMarker] = (),
        method: str = "auto",
        aux: _Aux = None,
        progress: bool | None = None,
    ) -> Run: ...
    def right_hand_side(
        self, forces: Forces = None, loads: _Loads = None
    ) -> Callable[[float, ArrayLike], _Array]: ...
    def draw(
        self,
        q: ArrayLike | None = None,
        path: File | None = None,
        *,
        ax: Any = None,
        **settings: Any,
    ) -> Any: ...
    def animate(
        self, run: Run, path: File, *, fps: float = 25, speed: float = 1.0, **settings: Any
    ) -> None: ...
    @property
    def _labels(self) -> dict[str, list[str]]: ...
    def _with_aux(self, aux: ArrayLike) -> Robot: ...
    @property
    def parameters(self) -> dict[str, Any]: ...
    def set_parameters(self, values: Mapping[str, ArrayLike]) -> None: ...
    def set_payload(
        self, link: _Target, mass: ArrayLike, com: ArrayLike = ..., inertia: ArrayLike | None = None
    ) -> None: ...
    def inverse_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Outs = None,
    ) -> tuple[_Array, _Array, _Array]: ...
    def forward_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Outs = None,
    ) -> tuple[_Array, _Array, _Array]: ...
    def forward_velocity_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        target: _Target,
        *,
        tool: _Frame | None = None,
        out: _Outs = None,
    ) -> tuple[_Array, _Array]: ...
    def step_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        dt: ArrayLike,
        loads: _Loads = None,
        *,
        method: str = "auto",
        aux: _Aux = None,
        out: _Outs = None,
    ) -> tuple[_Array, _Array]: ...
    def inverse_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def forward_dynamics_parameter_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: _Loads = None,
        *,
        aux: _Aux = None,
        out: _Out = None,
    ) -> _Array: ...
    def forward_kinematics_parameter_derivatives(
        self, q: ArrayLike, target: _Target, *, tool: _Frame | None = None, out: _Out = None
    ) -> _Array: ...
    @property
    def inertial_parameters(self) -> _Array: ...
    @property
    def inertial_parameter_names(self) -> list[str]: ...
    def regressor(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        *,
        friction: bool = False,
        armature: bool = False,
        out: _Out = None,
    ) -> _Array: ...
    def base_parameters(
        self, *, friction: bool = False, armature: bool = False, links: Iterable[str] | None = None
    ) -> BaseParameters: ...
    def identify(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        forces: ArrayLike,
        loads: _Loads = None,
        *,
        friction: bool = False,
        armature: bool = False,
        links: Iterable[str] | None = None,
    ) -> Fit: ...
    def _require_one_model(self, user: str) -> None: ...
    def _target_name(self, target: _Target) -> str: ...
    def _output_names(self, kernel: str) -> list[str]: ...
    def _rows(self, name: str, value: ArrayLike) -> _Array: ...
    def _lead_shape(self, loads: _Loads) -> tuple[int, ...]: ...
    def _row(
        self, lead: tuple[int, ...], row: tuple[int, ...], loads: _Loads
    ) -> tuple[Robot, LoadBuffer | None]: ...
    def _over_time(self) -> Robot: ...
    def _call(
        self,
        name: str,
        *inputs: ArrayLike,
        target: _Target | None = None,
        loads: _Loads = None,
        out: Any = None,
    ) -> Any: ...
    def _roll_out(
        self,
        kernel: str,
        start: tuple[_Array, ...],
        forces: _Array,
        times: _Array,
        dt: _Array,
        loads: _Loads,
        ends: tuple[_Array, ...],
    ) -> None: ...
    def _roll_out_controlled(
        self,
        method: str,
        start: tuple[_Array, ...],
        controller: Callable[[float, _Array, _Array], ArrayLike],
        times: _Array,
        loads: _Loads,
        ends: tuple[_Array, ...],
    ) -> None: ...
    def _refuse_diverged(self, t: float, state: tuple[_Array, ...]) -> None: ...
    def _checked_efforts(self, t: float, given: ArrayLike, qd: _Array) -> _Array: ...
    def _deliver(self, results: tuple[_Array, ...], out: Any) -> tuple[_Array, ...]: ...

def new_robot(package: Package, settings: Sequence[float] | None = None) -> Robot: ...
