"""The runtime's `abi` module, as C spells it."""

from __future__ import annotations

from kinegen.emit.render import render
from kinegen_runtime.package.abi import LOAD_FIELDS, TABLE_VERSION, LoadKind, Status

#: The header's enumerators, without their prefix.
CONSTANTS = {s.name: s.value for s in Status} | {f"LOAD_{k.name}": k.value for k in LoadKind}


def header() -> str:
    """kinegen_abi.h, which every package and the runtime's C core include."""
    return render(
        "c/abi.h",
        statuses=list(Status),
        load_kinds=list(LoadKind),
        load_fields=LOAD_FIELDS,
        table_version=TABLE_VERSION,
    )
