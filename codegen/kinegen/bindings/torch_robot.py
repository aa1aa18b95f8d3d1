"""`TorchRobot`: a robot on PyTorch's tensors."""

from __future__ import annotations

from typing import Any

import torch

from kinegen.bindings import call_specs, torch_operators
from kinegen.bindings.robot import Array, BoundRobot
from kinegen_runtime.native.arrays import as_floats


@torch.compiler.assume_constant_result
def _prepared(*fields: Any) -> Any:
    return call_specs.prepared(*fields)


@torch.compiler.allow_in_graph
def _run(spec: str, *operands: Array) -> Any:
    return torch_operators.KernelFunction.apply(spec, *operands)


class TorchRobot(BoundRobot):
    """A robot whose methods work with autograd, `vmap` and `torch.compile`.

    `kinegen.for_torch` makes one.
    """

    def _is_own(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def _floats(self, value: Array, name: str, *, takes_integers: bool = False) -> Array:
        if isinstance(value, list | tuple) and _holds_tensor(value):
            entries = [self._floats(entry, name, takes_integers=True) for entry in value]
            return torch.stack(entries)
        if not isinstance(value, torch.Tensor):
            is_plain = type(value) is float or torch.compiler.is_compiling()
            numbers = value if is_plain else as_floats(value, name)
            return torch.tensor(numbers, dtype=torch.float64, device="cpu")
        if not value.is_cpu:
            raise ValueError(
                f"{name} is on {value.device}, and kinegen runs on the CPU. Move it with .cpu()"
            )
        if value.layout != torch.strided:
            raise TypeError(f"{name} must be a dense tensor, not {value.layout}")
        if takes_integers and not (value.is_floating_point() or value.is_complex()):
            return value.double()
        if value.dtype not in (torch.float32, torch.float64):
            raise TypeError(f"{name} must hold float32 or float64, not {value.dtype}")
        return value

    def _typed(self, first: Array, deciding: list[Array]) -> Array:
        is_single = len(deciding) > 0 and all(x.dtype == torch.float32 for x in deciding)
        return first.float() if is_single else first.double()

    def _where(self, condition: Array, first: float, second: Array) -> Array:
        return torch.where(condition, first, second)

    def _integers(self, array: Array) -> Array:
        return array.long()

    @torch.compiler.disable
    def _loads(self, loads: Any) -> Any:
        patterns, vectors = super()._loads(loads)
        return patterns, [self._floats(x, "a load's vector", takes_integers=True) for x in vectors]

    def _prepared(self, *fields: Any) -> Any:
        return _prepared(*fields)

    def _run(self, spec: str, operands: list[Array]) -> list[Array]:
        return list(_run(spec, *operands))


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_tensor(entry) for entry in value)
    return isinstance(value, torch.Tensor)
