from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from kinegen_runtime.native.arguments import Given, Loads, Outs, Parameters
from kinegen_runtime.native.library import Library
from kinegen_runtime.native.parameters import ParameterTable
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.coordinates import Array

class Core:
    _library: Library
    _settings: Settings
    _parameter_table: ParameterTable
    #: `KernelMethods` describes these, and declares the public methods that are left out here.
    _call: Callable[..., Any]
    _call_at: Callable[..., Any]
    _call_listing: Callable[..., Any]
    _call_among: Callable[..., Any]
    @property
    def position_count(self) -> int:
        """The length of q."""
    @property
    def generalized_count(self) -> int:
        """G: the length of qd, qdd and efforts."""
    def _open(self, library: Library, settings: Settings) -> None: ...
    def fork(self) -> Self:
        """The same model with a copy of the settings. It accepts this robot's load buffers."""

    def inverse_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        qdd: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[Array, Array, Array]:
        """The derivatives of the efforts by q, qd and qdd: each (G, G), and the last is M."""

    def forward_dynamics_derivatives(
        self,
        q: ArrayLike,
        qd: ArrayLike,
        forces: ArrayLike,
        loads: Loads = None,
        *,
        aux: Given = None,
        time: ArrayLike = 0,
        parameters: Parameters = None,
        out: Outs = None,
    ) -> tuple[Array, Array, Array]:
        """The derivatives of `forward_dynamics` by q, qd and forces: each (G, G)."""

class FunctionCore:
    def _open(self, robot: Core, index: int, values: tuple[Any, ...]) -> None: ...
    def __call__(self, *given: ArrayLike, **named: Any) -> Any: ...
    def derivatives(self, *given: ArrayLike, **named: Any) -> tuple[Array, ...]: ...

def as_distance(arrays: tuple[Any, ...]) -> tuple[Any, ...]: ...
