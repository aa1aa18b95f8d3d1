"""How hard the C compiler works.

Optimising is most of a build, so the tests default to `QUICK`. A few robots of different kinds
are built as users build them. `KINEGEN_CFLAGS= make test` builds them so by default.
"""

import shlex
from contextlib import contextmanager

import pytest

import kinegen as kg
from kinegen.build import toolchain

#: It compiles almost as quickly as -O0 does, and simulations run faster.
QUICK = "-Og"


@contextmanager
def users_flags():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("KINEGEN_CFLAGS", raising=False)
        yield


def build_optimised(model, **options):
    with users_flags():
        return kg.build(model, **options)


def quick_compiler(folder):
    """A CC for a further copy of the runtime, whose own flags come after any CFLAGS."""
    script = folder / "quick_cc"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(toolchain.compiler())} "$@" -O0\n')
    script.chmod(0o755)
    return str(script)
