"""An export, from the model to the text of its files."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from kinegen.build.progress import steps
from kinegen.derive.kernels.programs import program
from kinegen.derive.tree.tree import Tree
from kinegen.emit.manifest import manifest
from kinegen.emit.render import as_json, render
from kinegen.export import cpp, cuda, rust
from kinegen.export.accuracy import measure
from kinegen.export.host import HostLibrary
from kinegen.export.library import ExportLibrary
from kinegen.export.subject import ExportSubject
from kinegen.model.builder import BaseModel
from kinegen.selection import Selection
from kinegen_runtime.package import catalog
from kinegen_runtime.package.files import MANIFEST
from kinegen_runtime.package.own_step import advance_kernels
from kinegen_runtime.package.signature import Role

#: Of the crate and the CMake package. Their interface changes only by addition.
_VERSION = "1.0.0"
#: What an export's own build asks of gcc and clang.
_C_FLAGS = [
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=fast",
    "-ffunction-sections",
    "-fdata-sections",
]


def make_export(
    model: BaseModel, name: str, selection: Selection, *, lang: str, float32: bool
) -> tuple[dict[str, str], ExportSubject]:
    """The text of each file by its path, and the C among them compiled for this computer."""
    tree = Tree(model)
    kernels, with_advance = _chosen(tree, selection)
    library = (cuda.CudaLibrary if lang == "cuda" else ExportLibrary)(
        tree, name, steps(kernels, "deriving"), float32=float32, with_advance=with_advance
    )
    compiled = HostLibrary(library)
    cases, ik_cases, optimize_cases, errors = measure(compiled)
    samples = {case.sample for group in (cases, ik_cases, optimize_cases) for case in group}

    files = library.sources()
    context = library.interface | {
        "lang": lang,
        "version": _VERSION,
        "c_flags": _C_FLAGS,
        "sources": sorted(path for path in files if path.endswith(".c")),
        "errors": errors,
        "cases": cases,
        "ik_cases": ik_cases,
        "optimize_cases": optimize_cases,
        "samples": sorted(samples, key=lambda sample: sample.seed),
        "target_constants": library.target_constants,
    }
    if lang == "rust":
        files = {f"c/{path}": text for path, text in files.items()} | rust.sources(library, context)
    elif isinstance(library, cuda.CudaLibrary):
        files = library.files(context)
    else:
        files["CMakeLists.txt"] = render("export/CMakeLists.txt", **context)
        files["tests/self_test.c"] = render("export/self_test.c", **context)
        files |= cpp.sources(library) if lang == "cpp" else {}
    files["README.md"] = render("export/README.md", **context)
    files[MANIFEST] = as_json(
        {
            "name": name,
            "lang": lang,
            "fingerprint": model.fingerprint,
            "features": list(selection.features),
            "functions": [{"name": n, "arguments": x} for n, x in _signatures(library).items()],
            "float32_errors": [error._asdict() for error in errors],
            "files": sorted(files),
        }
    )
    return files, ExportSubject(compiled, selection.features)


def _signatures(library: ExportLibrary) -> dict[str, list[Any]]:
    """For each function, the name, kind and shape of its arguments."""
    signatures: dict[str, list[Any]] = {
        entry.name: [(a.name, a.kind, a.dimensions("target_count")) for a in entry.arguments]
        for entry in library.entries
    }
    if library.ik:
        shape = [library.counts["POSITION_COUNT"]]
        given = [("q0", "input", shape), ("goals", "goals", []), ("options", "options", [])]
        rest = [("posture", "input", shape), ("q", "output", shape), ("residual", "output", [])]
        signatures["solve_ik"] = given + rest
    return signatures


def _chosen(tree: Tree, selection: Selection) -> tuple[list[catalog.KernelSpec], bool]:
    """The kernels to export, and whether `advance` is exported too."""
    model = manifest(tree)
    offered = [kernel for kernel in catalog.kernels(model) if kernel.family.is_public]
    # A package's C interface has no spheres, and an export's has them in its context.
    with_spheres = [k.family for k in catalog.kernels(model) if k.name.endswith("_with_spheres")]
    offered += (catalog.KernelSpec(replace(family, is_public=True)) for family in with_spheres)
    if tree.nv and any("position" in target.provides for target in model.targets):
        offered.append(catalog.KernelSpec(catalog.EXPORTED_IK))
        if with_spheres and catalog.PLANNING in selection.features:
            offered.append(catalog.KernelSpec(catalog.EXPORTED_CLEAR_IK))
    # A user's function of the same name takes the place of one of these.
    own = {function.name for function in model.functions}
    offered += (catalog.KernelSpec(x) for x in catalog.EXPORTED_POSES.values() if x.name not in own)
    of_advance = advance_kernels(model)
    chosen = selection.among(offered, model, {"advance": of_advance})
    for kernel in [] if model.targets else list(chosen):
        if any(p.role in (Role.BODY, Role.TARGETS) for p in program(tree, kernel).parameters):
            if selection.functions:
                raise ValueError(
                    f'the function "{kernel.name}" needs a link or a marker, and the model has none'
                )
            chosen.remove(kernel)
    is_wanted = selection.functions is None or "advance" in selection.functions
    return chosen, is_wanted and {kernel.name for kernel in chosen} >= set(of_advance)
