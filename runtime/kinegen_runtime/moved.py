"""Keeps the names of modules that stored pickles have in them."""

from __future__ import annotations

import sys

#: Each former module, and one that holds its classes.
_MOVED = {
    "kinegen_runtime._native": "kinegen_runtime",
    "kinegen_runtime.closed_chains": "kinegen_runtime.mechanism.constraints",
    "kinegen_runtime.ids": "kinegen_runtime.package.manifest",
    "kinegen_runtime.markers": "kinegen_runtime",
    "kinegen_runtime.options": "kinegen_runtime",
    "kinegen_runtime.package.ids": "kinegen_runtime.package.manifest",
    "kinegen_runtime.run": "kinegen_runtime",
}


def keep_former_names() -> None:
    sys.modules.update({former: sys.modules[present] for former, present in _MOVED.items()})
