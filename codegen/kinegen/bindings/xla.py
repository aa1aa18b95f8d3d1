"""Runs plans as XLA's custom calls. The handler is compiled once for each version of jaxlib."""

from __future__ import annotations

import ctypes
import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

import kinegen_runtime
from kinegen.build import cache as builds
from kinegen.build import toolchain
from kinegen_runtime.native.batch import APPLY_ADDRESS, Plan
from kinegen_runtime.package.files import checksum

#: XLA prints this name where it has no handler for a device.
_TARGET = "kinegen_runs_only_on_the_cpu"
_SOURCE = Path(__file__).with_name("xla_handler.c")
_lock = threading.Lock()


def custom_call(name: object, plan: Plan, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    """The repr of `name` stands for the plan. All arrays must have as many dimensions."""
    with _lock:
        key = _entered(name, plan)
    call = jax.ffi.ffi_call(_TARGET, list(results), vmap_method="expand_dims")
    return call(*operands, plan=np.uint64(key))


@cache
def _entered(name: object, plan: Plan) -> int:
    key = int(hashlib.sha256(repr(name).encode()).hexdigest()[:15], 16)  # JAX takes under 2⁶³.
    addresses = map(ctypes.c_void_p, (APPLY_ADDRESS, plan.address))
    if not _handler().kinegen_xla_enter(ctypes.c_uint64(key), *addresses):
        raise MemoryError
    return key


@cache
def _handler() -> ctypes.CDLL:
    core, headers = Path(kinegen_runtime.__file__).with_name("c"), Path(jax.ffi.include_dir())
    store, tools = builds.Cache.chosen(), toolchain.Toolchain.chosen()
    sources = _SOURCE, core / "plan.h", headers / "xla/ffi/api/c_api.h"
    name = f"{builds.key(tools.request, *map(checksum, sources))}.so"

    def make(draft: builds.Draft) -> ctypes.CDLL:
        options = [*tools.flags, f"-I{core}", f"-I{headers}", *toolchain.link_flags()]
        toolchain.run([*tools.command(), str(_SOURCE), *options, "-o", name], draft.folder)
        draft.keep(name)
        return builds.load_library(draft.folder / name)

    library = store.find_or_make(name, lambda: store.library(name), make)
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(library.kinegen_xla_handler), "cpu")
    return library
