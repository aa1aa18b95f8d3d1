"""A model's description and settings, and one call of a kernel on CasADi's matrices."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import casadi as ca
import numpy as np

from kinegen.casadi_backend.arguments import Entries, column, inputs, load_entries, pattern
from kinegen.casadi_backend.functions import Functions, Specialization, input_arrays
from kinegen.casadi_backend.replay import Iterates
from kinegen.derive.tree.tree import Tree
from kinegen.emit.manifest import manifest
from kinegen.model.builder import BaseModel
from kinegen_runtime import ModelError
from kinegen_runtime.mechanism.description import Description
from kinegen_runtime.mechanism.facts import ManifestFacts
from kinegen_runtime.mechanism.methods import refuse_out
from kinegen_runtime.native.arguments import Parameters, Target, Tool, listed_loads, listed_targets
from kinegen_runtime.native.parameters import ParameterTable, refuse_unknown
from kinegen_runtime.native.settings import Settings
from kinegen_runtime.package.abi import Quantity
from kinegen_runtime.package.catalog import absent_kernel
from kinegen_runtime.package.signature import Role

#: An SX, an MX or a DM. As an argument, also numbers, or a list of numbers and such scalars.
Matrix: TypeAlias = Any


class CasadiCalls(ManifestFacts):
    set_gravity, set_base_frame = Description.set_gravity, Description.set_base_frame

    def __init__(self, model: BaseModel, *, singular: bool) -> None:
        tree = Tree(copy.deepcopy(model))  # Kernels are derived later, and the model may change.
        described = manifest(tree)
        super().__init__(described)
        self._settings = Settings.of(tree.settings.layout, tree.settings.layout.defaults)
        self._functions = Functions(tree, described, singular=singular)
        self._scene = tree.scene

    @property
    def parameters(self) -> dict[str, float]:
        """The run-time parameters by name, with the values that a call takes unless told others."""
        described = self._library.manifest
        return dict(zip(described.parameters, described.parameter_values, strict=True))

    def _call_at(self, kernel: str, arguments: Any, target: Target, tool: Tool, *rest: Any) -> Any:
        if isinstance(tool, ca.SX | ca.MX):
            raise TypeError("tool must be a Pose of numbers. Multiply the target's pose by yours")
        return self._call(kernel, arguments, *rest, at=(target, tool))

    def _call_listing(self, kernel: str, arguments: Any, targets: Any, *rest: Any) -> Any:
        return self._call(kernel, arguments, *rest, targets=listed_targets(targets))

    def _call(
        self,
        kernel: str,
        arguments: Sequence[Matrix],
        parameters: Parameters = None,
        out: object = None,
        loads: Any = None,
        aux: Matrix = None,
        time: Matrix = 0,
        *,
        at: tuple[Target, Tool] | None = None,
        targets: Iterable[Target] = (),
    ) -> Any:
        """The kernel's one result, or a tuple of them."""
        refuse_out(out)
        described, known = self._library.manifest, self._library.targets
        if kernel not in self._functions.kernels:
            raise absent_kernel(described, kernel)
        signature, given = self._functions.parameters(kernel), iter(arguments)
        body, offset = known.placement(*at) if at else (0, [])
        arrays = []
        for p in input_arrays(signature):
            if p.role == Role.OFFSET:
                arrays.append(offset)
            elif p.role == Role.SETTINGS:
                arrays.append(self._call_settings(parameters, aux, time))
            else:
                x = column(next(given), p.name, p.size)
                # Flags and the restitution decide which equations there are, and are checked.
                folds = (p.role == Role.FLAGS or not p.shape) and isinstance(x, ca.DM)
                arrays.append(x.elements() if folds else [x])
        is_array = isinstance(loads, ca.SX | ca.MX | ca.DM)
        loads = [] if loads is None else listed_loads(loads, is_array=is_array)
        acting = [load_entries(known, load, f"loads[{i}]") for i, load in enumerate(loads)]
        listed = tuple(known.providing(x, Quantity.POSITION, "kinematics") for x in targets)
        patterns = tuple(map(pattern, arrays)), tuple(load for load, _ in acting)
        values = inputs([*arrays, *(vectors for _, vectors in acting)])
        try:
            function = self._functions[Specialization(kernel, *patterns, body, listed)]
        except Iterates:
            raise ModelError(
                f'CasADi cannot hold {kernel} of robot "{described.name}": it iterates. For a '
                "step with constraints or contacts, integrate forward_dynamics or "
                "right_hand_side, and give the equations of constraints() to your solver. For the "
                "energy of a ForceLaw with no closed-form integral, give it energy="
            ) from None
        shapes = (p.for_targets(len(listed)).shape for p in signature if p.is_output)
        results = tuple(map(_shaped, function.call([values]), shapes))
        return results if len(results) > 1 else results[0]

    def _call_settings(self, parameters: Parameters, aux: Matrix, time: Matrix) -> Entries:
        """What a call does not give is folded in."""
        layout = self._settings.layout
        parts = {part.name: self._settings.part(part.name).tolist() for part in layout}
        if aux is not None:
            parts["aux"] = [column(aux, "aux", layout.aux.size)]
        now = column(time, "time", 1)
        if layout.time.size:
            parts["time"] = [now]
        if parameters is not None:
            parts["parameters"] = self._parameters(parameters)
        return [entry for part in parts.values() for entry in part]

    def _parameters(self, given: Mapping[str, Matrix]) -> Entries:
        if not isinstance(given, Mapping):
            raise TypeError(f"give the parameters as a dict by name, not {type(given).__name__}")
        refuse_unknown(given, self.parameters)
        values = {name: column(x, f'the parameter "{name}"', 1) for name, x in given.items()}
        for name, x in values.items():
            if isinstance(x, ca.DM) and x < 0:
                ParameterTable(self._library.manifest).refuse_negative(name)
        return [values.get(name, float(own)) for name, own in self.parameters.items()]


def _shaped(entries: Matrix, shape: tuple[int, ...]) -> Any:
    """A column of entries by rows as a column, a matrix, or a list of matrices."""
    if len(shape) > 2:
        parts = ca.vertsplit(entries, int(np.prod(shape[1:]))) if shape[0] else []
        return [_shaped(part, shape[1:]) for part in parts]
    return ca.reshape(entries, shape[1], shape[0]).T if len(shape) == 2 else entries
