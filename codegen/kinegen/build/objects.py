"""Compiles kernels into a shared library, from object files that are cached by their C."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from kinegen.build import toolchain
from kinegen.build.cache import Draft, key
from kinegen.build.output import write_files
from kinegen.build.toolchain import Toolchain


class Sources(NamedTuple):
    """The C of some kernels."""

    #: The text of each, by its name.
    headers: dict[str, str]
    #: The text of each translation unit.
    units: list[str]


def link(sources: Sources, tools: Toolchain, draft: Draft, activity: str) -> Path:
    """The library, in the draft's folder. It and its object files are in the cache too."""
    recipe = key(tools.request, tools.programs, sources.headers)
    units = {key(recipe, text): text for text in sources.units}
    if not draft.fetch(library := f"{key(*units)}.so"):
        cc, missing = tools.kernel_command(), [x for x in units if not draft.fetch(f"{x}.o")]
        write_files(sources.headers | {f"{stem}.c": units[stem] for stem in missing}, draft.folder)
        missing.sort(key=lambda stem: -len(units[stem]))  # No core is then left with a long one.
        toolchain.run_all([[*cc, "-c", f"{x}.c"] for x in missing], draft.folder, activity)
        objects = [f"{stem}.o" for stem in units]
        toolchain.run([*cc, *objects, *toolchain.link_flags(), "-o", library], draft.folder)
        for name in *(f"{stem}.o" for stem in missing), library:
            draft.keep(name)
    return draft.folder / library
