"""PyTorch's custom operators for the calls of a robot. A tensor's batch axes come first.

The operators are `kinegen::call` and `kinegen::gradients`. Their first argument names a `CallSpec`.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor

from kinegen.bindings import call_specs
from kinegen_runtime.native.batch import Plan


def _lead(tensors: list[Tensor]) -> Any:
    shapes = [tensor.shape[:-1] for tensor in tensors if tensor.ndim > 1]
    return torch.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0] if shapes else ()


def _new_results(spec: str, operands: list[Tensor]) -> list[Tensor]:
    own, lead = call_specs.find(spec), _lead(operands)
    dtype = torch.float32 if own.is_float32 else operands[0].dtype
    return [operands[0].new_empty((*lead, output.size), dtype=dtype) for output in own.outputs]


def _new_gradients(
    spec: str, wanted: list[bool], operands: list[Tensor], weights: list[Tensor]
) -> list[Tensor]:
    lead, pairs = _lead(operands + weights), zip(operands, wanted, strict=True)
    return [x.new_empty((*lead, x.shape[-1])) for x, is_wanted in pairs if is_wanted]


def _filled(plan: Plan, inputs: list[Tensor], results: list[Tensor]) -> list[Tensor]:
    """NumPy's views share the tensors' memory, whatever their strides."""
    plan([tensor.numpy(force=True) for tensor in inputs + results])
    return results


@torch.library.custom_op("kinegen::call", mutates_args=(), device_types="cpu")
def call(spec: str, operands: list[Tensor]) -> list[Tensor]:
    return _filled(call_specs.find(spec).plan(), operands, _new_results(spec, operands))


@torch.library.custom_op("kinegen::gradients", mutates_args=(), device_types="cpu")
def gradients(
    spec: str, wanted: list[bool], operands: list[Tensor], weights: list[Tensor]
) -> list[Tensor]:
    """Each row's own by the wanted operands, from the `weights` that are those by the results."""
    plan = call_specs.find(spec).gradient_plan(tuple(wanted))
    return _filled(plan, operands + weights, _new_gradients(spec, wanted, operands, weights))


def _batched(tensors: list[Tensor], dimensions: list[int | None]) -> list[Tensor]:
    """With the dimension that is mapped over first, and before all those that broadcast."""
    pairs = zip(tensors, dimensions, strict=True)
    moved = [x[None] if dimension is None else x.movedim(dimension, 0) for x, dimension in pairs]
    count = max(x.ndim for x in moved)
    return [x[(slice(None),) + (None,) * (count - x.ndim)] for x in moved]


def _call_in_batch(_: Any, dimensions: Any, spec: str, operands: list[Tensor]) -> Any:
    results = call(spec, _batched(operands, dimensions[1]))
    return results, [0] * len(results)


def _gradients_in_batch(
    _: Any,
    dimensions: Any,
    spec: str,
    wanted: list[bool],
    operands: list[Tensor],
    weights: list[Tensor],
) -> Any:
    both = _batched([*operands, *weights], [*dimensions[2], *dimensions[3]])
    results = gradients(spec, wanted, both[: len(operands)], both[len(operands) :])
    return results, [0] * len(results)


def _pull_back(context: Any, weights: Any, needed: Any, operator: Any) -> list[Tensor | None]:
    operands = list(context.saved_tensors)
    wanted = list(call_specs.find(context.spec).differentiable(needed))
    rows = iter(operator(context.spec, wanted, operands, list(weights)) if any(wanted) else ())
    pairs = zip(operands, wanted, strict=True)
    return [next(rows).sum_to_size(x.shape) if is_wanted else None for x, is_wanted in pairs]


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.spec, operands = inputs
    ctx.save_for_backward(*operands)


def _backward(context: Any, weights: Any) -> Any:
    return None, _pull_back(context, weights, context.needs_input_grad[1], gradients)


def _refuse_second(*_: Any) -> NoReturn:
    raise NotImplementedError(
        "a robot has only first derivatives in PyTorch. kinegen.for_casadi gives those of any order"
    )


call.register_fake(_new_results)
call.register_vmap(_call_in_batch)
call.register_autograd(_backward, setup_context=_keep)
gradients.register_fake(_new_gradients)
gradients.register_vmap(_gradients_in_batch)
gradients.register_autograd(_refuse_second)


class KernelFunction(torch.autograd.Function):
    """An operator alone would give zeros in forward mode, and `torch.func.grad` refuses one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(spec: str, *operands: Tensor) -> tuple[Tensor, ...]:
        return tuple(call(spec, list(operands)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _keep(ctx, (inputs[0], inputs[1:]), output)

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> Any:
        def operator(spec: str, wanted: list[bool], *both: list[Tensor]) -> Any:
            return _Gradients.apply(spec, bytes(wanted), *both[0], *both[1])

        return None, *_pull_back(ctx, weights, ctx.needs_input_grad[1:], operator)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError(
            "a robot has no forward mode in PyTorch: use backward, grad or jacrev"
        )


class _Gradients(torch.autograd.Function):
    generate_vmap_rule = True
    backward = jvp = staticmethod(_refuse_second)

    @staticmethod
    def forward(spec: str, wanted: bytes, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands, weights = list(tensors[: len(wanted)]), list(tensors[len(wanted) :])
        return tuple(gradients(spec, list(map(bool, wanted)), operands, weights))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing is kept, since there is no second derivative."""
