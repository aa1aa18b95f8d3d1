"""Compiles kernels into a shared library each, from object files that are cached by their C."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kinegen.build import toolchain
from kinegen.build.cache import Draft, key
from kinegen.build.output import write_files
from kinegen.build.toolchain import Toolchain


class Sources(NamedTuple):
    """The C of one kernel."""

    #: The text of each, by the path that it is included as.
    headers: dict[str, str]
    #: The text of each translation unit.
    units: list[str]


def link(kernels: Sequence[Sources], tools: Toolchain, draft: Draft, activity: str) -> list[Path]:
    """A library for each kernel, in the draft's folder and in the cache."""
    recipe = tools.request, tools.programs
    libraries: dict[str, list[str]] = {}
    texts: dict[str, str] = {}
    paths = []
    for headers, units in kernels:
        folder = key(headers)  # Kernels differ in their headers, so each set has its own folder.
        write_files(headers, draft.folder / folder)
        own = {f"{folder}/{key(recipe, folder, unit)}.c": unit for unit in units}
        paths.append(path := draft.folder / f"{key(*own)}.so")
        if not draft.fetch(path.name):
            libraries[path.name], texts = [f"{Path(name).stem}.o" for name in own], texts | own
    texts = {name: text for name, text in texts.items() if not draft.fetch(f"{Path(name).stem}.o")}
    write_files(texts, draft.folder)
    cc = tools.kernel_command() if libraries else []
    longest_first = sorted(texts, key=lambda name: -len(texts[name]))
    toolchain.run_all([[*cc, "-c", name] for name in longest_first], draft.folder, activity)
    links = [[*cc, *own, *toolchain.link_flags(), "-o", name] for name, own in libraries.items()]
    toolchain.run_all(links, draft.folder, "linking")
    for name in *(f"{Path(name).stem}.o" for name in texts), *libraries:
        draft.keep(name)
    return paths
