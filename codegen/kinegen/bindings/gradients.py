"""Finds the kernel for a gradient: in the robot's package, or else by building it alone."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from kinegen.build import cache as builds
from kinegen.build.kept_model import has_model, kept_model
from kinegen_runtime import BuildError
from kinegen_runtime.native.library import Kernel, Library
from kinegen_runtime.package import manifest
from kinegen_runtime.package.files import open_package
from kinegen_runtime.package.gradients import GRADIENTS, WITH_GRADIENTS, gradient_family


@cache
def gradient_kernel(library: Library, function: manifest.Kernel) -> Kernel:
    if function.family not in WITH_GRADIENTS:
        raise NotImplementedError(f"{function.family} has no gradient")
    name = manifest.Kernel(gradient_family(function.family), (), function.variant).name
    if name in library:
        return library.kernel(name)
    own, location = library.manifest, library.package.location

    def make(folder: Path) -> None:
        from kinegen.pipeline import make_package

        model, float32 = kept_model(location), own.float32
        make_package(
            model, folder, "robot", [GRADIENTS], native=True, float32=float32, bare=True, only=name
        )

    if not has_model(location):
        raise BuildError(
            f'a gradient of {function.family} needs a feature that the package of "{own.name}" '
            f'lacks: pass features=["{GRADIENTS}"] to kinegen.build or kinegen.generate, or '
            f"--feature {GRADIENTS} to the command"
        )
    subject = own.fingerprint, name, own.float32
    return builds.entry(subject, make, lambda folder: Library(open_package(folder))).kernel(name)
