"""The runtime's `abi` module, as C spells it."""

from __future__ import annotations

from kinegen.emit.render import render
from kinegen_runtime.package.abi import LOAD_FIELDS, TABLE_VERSION, LoadKind, Status


def header() -> str:
    """kinegen_abi.h, which every package and the runtime's C core include."""
    return render(
        "c/abi.h",
        statuses=list(Status),
        load_kinds=list(LoadKind),
        load_fields=LOAD_FIELDS,
        table_version=TABLE_VERSION,
    )


def constants() -> dict[str, int]:
    """Its enumerators, without their prefix."""
    statuses = {status.name: status.value for status in Status}
    return statuses | {f"LOAD_{kind.name}": kind.value for kind in LoadKind}
