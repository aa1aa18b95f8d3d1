"""`JaxRobot`: a robot on JAX's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from kinegen.bindings import call_specs, xla
from kinegen.bindings.robot import Array, BoundRobot
from kinegen_runtime.native.arrays import as_floats

#: More steps than this go in a loop, which compiles in constant time, but again at each eager call.
_MOST_UNROLLED = 32


class JaxRobot(BoundRobot):
    """A robot whose methods work under `jit`, `vmap`, `grad` and `scan`.

    `kinegen.for_jax` makes one.
    """

    def _is_own(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def _floats(self, value: Array, name: str, *, takes_integers: bool = False) -> Array:
        if not isinstance(value, jax.Array):
            leaves = jax.tree.leaves(value) if isinstance(value, list | tuple) else ()
            has_arrays = any(map(self._is_own, leaves))
            return jnp.asarray(value, float) if has_arrays else jnp.asarray(as_floats(value, name))
        if not isinstance(value, jax.core.Tracer):
            for device in (device for device in value.devices() if device.platform != "cpu"):
                raise ValueError(
                    f"{name} is on {device}, and kinegen runs on the CPU. "
                    'Move it with jax.device_put(x, jax.devices("cpu")[0])'
                )
        if takes_integers and value.dtype.kind in "biu":
            return value.astype(float)
        if value.dtype not in (jnp.float32, jnp.float64):
            raise TypeError(f"{name} must hold float32 or float64, not {value.dtype}")
        return value

    def _typed(self, first: Array, deciding: list[Array]) -> Array:
        return first.astype(jnp.result_type(*deciding)) if deciding else first

    def _where(self, condition: Array, first: float, second: Array) -> Array:
        return jnp.where(condition, first, second)

    def _integers(self, array: Array) -> Array:
        return array.astype(int)

    def _repeated(self, start: int, stop: int, step: Callable[..., Any], state: Any) -> Any:
        if stop - start > _MOST_UNROLLED:
            return jax.lax.fori_loop(start, stop, step, state)
        return super()._repeated(start, stop, step, state)

    def _run(self, spec: str, operands: list[Array]) -> list[Array]:
        return list(_function(spec)(*operands))


@cache
def _function(key: str) -> Any:
    spec = call_specs.find(key)

    @jax.custom_vjp
    def function(*operands: Array) -> Any:
        dtype, lead = jnp.float32 if spec.is_float32 else operands[0].dtype, _lead(operands)
        results = [jax.ShapeDtypeStruct((*lead, output.size), dtype) for output in spec.outputs]
        return xla.custom_call(key, spec.plan(), _aligned(operands), results)

    def forward(*primals: Any) -> Any:
        operands = [primal.value for primal in primals]
        # Which operands are differentiated goes in the shapes of empty residuals. It must not go
        # in their pytree: JAX traces this rule for each choice, but keeps only the last pytree.
        marks = [np.zeros((0, int(primal.perturbed))) for primal in primals]
        return function(*operands), (operands, marks)

    def backward(kept: Any, weights: Sequence[Any]) -> tuple[Array, ...]:
        operands, marks = kept
        wanted = spec.differentiable([mark.shape[-1] > 0 for mark in marks])
        weights = [jnp.zeros(x.shape[-1:]) if isinstance(x, SymbolicZero) else x for x in weights]
        rows = iter(_gradients(key, wanted, *operands, *weights) if any(wanted) else ())
        pairs = zip(operands, wanted, strict=True)
        return tuple(_summed(next(rows), x.shape) if is_wanted else None for x, is_wanted in pairs)

    function.__name__ = spec.kernel.name
    function.defvjp(forward, backward, symbolic_zeros=True)
    return jax.jit(function, inline=True)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _gradients(key: str, wanted: tuple[bool, ...], *arrays: Array) -> Any:
    """Each row's own, by the wanted operands. The weights of the results follow the operands."""
    lead, chosen = _lead(arrays), compress(arrays, wanted)
    results = [jax.ShapeDtypeStruct((*lead, x.shape[-1]), x.dtype) for x in chosen]
    plan = call_specs.find(key).gradient_plan(wanted)
    return xla.custom_call((key, wanted), plan, _aligned(arrays), results)


@_gradients.defjvp
def _no_second_derivative(key: str, *_: Any) -> NoReturn:
    raise NotImplementedError(
        f"{call_specs.find(key).kernel.name} has only first derivatives in JAX. "
        "kinegen.for_casadi gives those of any order"
    )


def _lead(arrays: Sequence[Array]) -> tuple[int, ...]:
    return tuple(jnp.broadcast_shapes(*(array.shape[:-1] for array in arrays)))


def _aligned(arrays: Sequence[Array]) -> list[Array]:
    """With as many dimensions each, so that those which `vmap` puts first are the same."""
    count = max(array.ndim for array in arrays)
    return [jnp.expand_dims(array, range(count - array.ndim)) for array in arrays]


def _summed(rows: Array, shape: tuple[int, ...]) -> Array:
    """Over the dimensions along which an operand of this shape was broadcast."""
    padded = (1,) * (rows.ndim - len(shape)) + shape
    axes = [i for i, length in enumerate(padded) if length != rows.shape[i]]
    return rows.sum(axes).reshape(shape)
