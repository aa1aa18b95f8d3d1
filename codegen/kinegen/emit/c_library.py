"""The C sources of a robot: a header, a file for each kernel, and what they share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kinegen.derive.kernels import programs
from kinegen.derive.tree.tree import Tree
from kinegen.emit import abi, c_interface, names
from kinegen.emit.banner import banner
from kinegen.emit.c_kernels import CKernels
from kinegen.emit.c_spelling import enumerator, literal, setting_name
from kinegen.emit.inertias import masses, moments
from kinegen.emit.manifest import kernel_description, manifest
from kinegen.emit.render import render
from kinegen.emit.scene_constants import scene_constants
from kinegen.emit.targets import targets
from kinegen_runtime.package.abi import LOAD_FIELDS, LoadKind, Quantity, Status
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.manifest import Manifest


class CLibrary:
    """Derives each of the kernels that the tree has not derived yet."""

    def __init__(
        self, tree: Tree, name: str, kernels: Iterable[KernelSpec], *, float32: bool = False
    ) -> None:
        self.tree, self.name, self.float32 = tree, name, float32
        self.kernels = {kernel: programs.program(tree, kernel) for kernel in kernels}
        on_lanes = [p for kernel, p in self.kernels.items() if kernel.family.is_lanes_only]
        self.code = CKernels(
            list(self.kernels.values()), tree.settings.layout, float32=float32, lanes_only=on_lanes
        )
        features = sorted({k.family.feature for k in self.kernels if k.family.feature})
        self.banner = banner(tree.model, features, float32=float32)
        self.targets = targets(tree)
        settings = tree.settings.layout
        #: A context holds its size, the first of these, its scratch memory, pointers, and any time.
        self.held_settings = [settings.gravity, settings.base_rotation, settings.base_translation]
        self.pointed_settings = [settings.aux, settings.parameters]
        words = [target.word for target in self.targets]
        self.entries = [
            c_interface.entry(names.function_name(kernel, words), program, self.code.units[program])
            for kernel, program in self.kernels.items()
            if kernel.family.is_public
        ]

    @property
    def counts(self) -> dict[str, int]:
        """The public sizes, by the names of their constants."""
        sizes = self.tree.sizes
        return {
            "POSITION_COUNT": sizes["nq"],
            "GENERALIZED_COUNT": sizes["nv"],
            "TARGET_COUNT": len(self.targets),
            "AUX_COUNT": sizes["aux"],
            "PARAMETER_COUNT": sizes["parameters"],
            "SCRATCH_COUNT": max((e.work for e in self.entries if not e.on_stack), default=0),
        } | ({"CONTROL_COUNT": sizes["controls"]} if self.tree.scene else {})

    @property
    def interface(self) -> dict[str, Any]:
        """What the template of any language's interface needs."""
        layout = self.tree.layout
        return {
            "banner": self.banner,
            "name": self.name,
            "NAME": self.name.upper(),
            "robot": self.tree.model.name,
            "real": "float" if self.float32 else "double",
            "float32": self.float32,
            "abi": abi.constants(),
            "counts": self.counts,
            "parameters": [f"PARAMETER_{word}" for word in names.identifiers(self.tree.parameters)],
            "entries": self.entries,
            "additions": [],
            "targets": self.targets,
            "joints": [(joint, layout.drives[joint.child]) for joint in layout.independent],
            "load_fields": LOAD_FIELDS,
            "held_settings": self.held_settings,
            "pointed_settings": self.pointed_settings,
            "optional_settings": [part for part in self.pointed_settings if part.size],
            "has_time": self.tree.assembly.has_time,
            "has_base_frame": layout.fixed_root is not None,
            **scene_constants(self.tree, float32=self.float32),
        }

    def manifest(self, features: Sequence[str]) -> Manifest:
        """Without the hash and the list of the files, which follow from it."""
        kernels = tuple(
            kernel_description(self.tree, kernel, program, self.code.units[program])
            for kernel, program in self.kernels.items()
        )
        model = manifest(self.tree, float32=self.float32)
        return replace(model, features=tuple(features), kernels=kernels)

    def sources(self) -> dict[str, str]:
        """The text of each file, by its path."""
        tree, settings = self.tree, self.tree.settings.layout
        context = self.interface | {
            "messages": {enumerator(s): s.meaning for s in Status if s < Status.SINGULAR},
            "singular": Status.SINGULAR.meaning,
            "quantities": list(Quantity),
            "load_needs": {enumerator(kind): kind.needs for kind in LoadKind},
            "quaternions": self._quaternion_starts(),
            "inertias": self._inertias(),
            "settings": settings,
            "starts": {part: setting_name(part) for part in settings},
            "defaults": {part: self._literals(part.defaults) for part in settings if part.size},
            "neutral": self._literals(tree.layout.neutral),
        }
        public_tables = tree.tables.target_body.buffer, tree.tables.target_offset.buffer
        return {
            f"include/{self.name}.h": render("c/header.h", **context),
            "include/kinegen_abi.h": abi.header(),
            "src/checks.h": render("c/checks.h", **context),
            "src/interface.c": render("c/interface.c", **context),
        } | self.code.sources(self.name, self.banner, public_tables)

    def _quaternion_starts(self) -> list[int]:
        joints, drives = self.tree.layout.independent, self.tree.layout.drives
        return [drives[j.child].position + j.position_count - 4 for j in joints if j.has_quaternion]

    def _inertias(self) -> list[str]:
        """The constants of the parameters that are a mass or a moment of inertia.

        A model's own value is never refused, and rounding can have left a moment below zero.
        """
        named = masses(self.tree) + moments(self.tree)
        bounded = {name for name in named if self.tree.parameters[name] >= 0}
        constants = zip(self.tree.parameters, self.interface["parameters"], strict=True)
        return [constant for name, constant in constants if name in bounded]

    def _literals(self, numbers: Sequence[float]) -> list[str]:
        return [literal(number, float32=self.float32) for number in numbers]
