"""The C sources of a robot: a header, a file for each kernel, and what they share."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from kinegen.derive.kernels import programs
from kinegen.derive.tree.tree import Tree
from kinegen.emit import abi, c_interface, names
from kinegen.emit.c_kernels import CKernels
from kinegen.emit.c_spelling import enumerator, literal, setting_name
from kinegen.emit.function_names import PublicName, is_users, public_names
from kinegen.emit.manifest import kernel_description, manifest
from kinegen.emit.render import render
from kinegen.model.options import Options
from kinegen_runtime.package.abi import LOAD_FIELDS, LoadKind, Quantity, Status
from kinegen_runtime.package.catalog import KernelSpec
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.functions import FunctionRecord
from kinegen_runtime.package.manifest import Manifest

_BANNER_WIDTH = 96


class CLibrary:
    """Derives each of the kernels that the tree has not derived yet."""

    def __init__(
        self, tree: Tree, name: str, kernels: Iterable[KernelSpec], *, float32: bool = False
    ) -> None:
        self.tree, self.name, self.float32 = tree, name, float32
        self.model = model = manifest(tree, float32=float32)
        self.coordinates, settings = Coordinates(model.joints), tree.settings.layout
        self.kernels = {kernel: programs.program(tree, kernel) for kernel in kernels}
        on_lanes = [p for kernel, p in self.kernels.items() if kernel.family.is_lanes_only]
        self.code = CKernels(
            list(self.kernels.values()), settings, float32=float32, lanes_only=on_lanes
        )
        self.banner = self._banner()
        #: A context holds its size, the first of these, its scratch memory, pointers, and any time.
        self.held_settings = [settings.gravity, settings.base_rotation, settings.base_translation]
        self.pointed_settings = [settings.aux, settings.parameters]
        self.pointed_settings += [settings.mocap] if settings.mocap.size else []
        words = names.identifiers(tree.targets)
        self.target_constants = [
            f"{'LINK' if i < model.link_count else 'MARKER'}_{word}" for i, word in enumerate(words)
        ]
        public = [kernel for kernel in self.kernels if kernel.family.is_public]
        #: For each entry that is a user's function or its derivatives, that function.
        self.users_functions: dict[PublicName, FunctionRecord] = {}
        self.entries = []
        for kernel, own in public_names(public, model, name, self._private_symbols()).items():
            if is_users(kernel):
                self.users_functions[own] = model.functions[kernel.functions[0]]
            program, function = self.kernels[kernel], self.users_functions.get(own)
            self.entries.append(c_interface.entry(own, program, self.code.units[program], function))
        #: The public sizes, by the names of their constants.
        self.counts = {
            "POSITION_COUNT": tree.sizes["nq"],
            "GENERALIZED_COUNT": tree.nv,
            "TARGET_COUNT": len(model.targets),
            "AUX_COUNT": len(model.aux),
            "PARAMETER_COUNT": len(model.parameters),
            "SCRATCH_COUNT": c_interface.scratch_count(entry.work for entry in self.entries),
        } | ({"CONTROL_COUNT": len(model.scene.controls)} if model.scene else {})
        if model.mocap_bodies:
            self.counts["MOCAP_COUNT"] = len(model.mocap_bodies)

    @property
    def interface(self) -> dict[str, Any]:
        """What the template of any language's interface needs."""
        model, layout = self.model, self.tree.layout
        controls = model.scene.controls if model.scene else ()
        words = names.identifiers(key.name for key in model.keyframes)
        return {
            "banner": self.banner,
            "name": self.name,
            "NAME": self.name.upper(),
            "robot": model.name,
            "real": "float" if self.float32 else "double",
            "float32": self.float32,
            "cuda": False,
            "has_spheres": False,
            "literals": self.literals,
            "abi": abi.CONSTANTS,
            "counts": self.counts,
            "stack_limit": c_interface.STACK_WORK,
            "entries": self.entries,
            "additions": [],
            "targets": dict(zip(self.target_constants, self.tree.targets, strict=True)),
            "parameters": names.constants("PARAMETER", model.parameters),
            "controls": names.constants("CONTROL", [control.name for control in controls]),
            "shapes": names.constants("SHAPE", model.scene.shape_names if model.scene else ()),
            "keyframes": {
                f"KEYFRAME_{part.upper()}_{word}": values
                for key, word in zip(model.keyframes, words, strict=True)
                for part in ("q", "qd", "controls", "aux", "mocap")
                if (values := getattr(key, part))
            },
            "scene": model.scene,
            "joints": [(joint, layout.drives[joint.child]) for joint in layout.independent],
            "load_fields": LOAD_FIELDS,
            "held_settings": self.held_settings,
            "pointed_settings": self.pointed_settings,
            "optional_settings": [part for part in self.pointed_settings if part.size],
            "has_time": model.has_time,
            "has_base_frame": model.has_base_frame,
        }

    def manifest(self, features: Sequence[str]) -> Manifest:
        """Without the hash and the list of the files, which follow from it."""
        kernels = tuple(
            kernel_description(self.tree, kernel, program, self.code.units[program])
            for kernel, program in self.kernels.items()
        )
        return replace(self.model, features=tuple(features), kernels=kernels)

    def sources(self) -> dict[str, str]:
        """The text of each file, by its path."""
        tree, model = self.tree, self.model
        context = self.interface | {
            "messages": {enumerator(s): s.meaning for s in Status if s < Status.SINGULAR},
            "singular": Status.SINGULAR.meaning,
            "quantities": list(Quantity),
            "provides": {t.name: _bit_mask(Quantity.among(t.provides)) for t in model.targets},
            "load_needs": {enumerator(kind): _bit_mask(kind.needs) for kind in LoadKind},
            "quaternions": self.coordinates.quaternion_starts,
            # A model's own value is never refused, and rounding can have left a moment below zero.
            "inertias": [x for x in model.masses + model.moments if tree.parameters[x] >= 0],
            "settings": model.settings,
            "starts": {part: setting_name(part) for part in model.settings},
            "neutral": tree.layout.neutral,
        }
        public_tables = tree.tables.target_body.buffer, tree.tables.target_offset.buffer
        return {
            f"include/{self.name}.h": render("c/header.h", **context),
            "include/kinegen_abi.h": abi.header(),
            "src/checks.h": render("c/checks.h", **context),
            "src/interface.c": render("c/interface.c", **context),
        } | self.code.sources(self.name, self.banner, public_tables)

    def literals(self, numbers: Iterable[float]) -> list[str]:
        return [literal(number, float32=self.float32) for number in numbers]

    def _private_symbols(self) -> set[str]:
        """Without the prefix, as kernels.h spells them."""
        units = self.code.units.values()
        kernels = {f"{kind}_{unit.name}" for unit in units for kind in ("kernel", "lanes")}
        return kernels | {f"table_{table.name}" for unit in units for table in unit.tables}

    def _banner(self) -> str:
        """The comment that opens each C file: kinegen's version, and the options given."""
        given, defaults = vars(self.tree.model._options), vars(Options())
        features = sorted({k.family.feature for k in self.kernels if k.family.feature})
        options = ["single precision" if self.float32 else "double precision"]
        options += [f"{key}={value}" for key, value in given.items() if value != defaults[key]]
        options += [f"feature {feature}" for feature in features]
        robot = names.comment(self.model.name)
        lines = [
            f'Generated by kinegen {version("kinegen")} for the robot "{robot}". Do not edit.',
            *textwrap.wrap(names.comment(f"Options: {', '.join(options)}."), _BANNER_WIDTH),
        ]
        return "/* " + "\n * ".join(lines) + " */"


def _bit_mask(quantities: Quantity) -> str:
    return " | ".join(f"KG_{quantity.name}" for quantity in quantities) or "0"
