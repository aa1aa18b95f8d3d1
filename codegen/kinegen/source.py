"""`Model` with its readers, and `as_model`, which takes a model or any file of one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from kinegen.formats import denavit_hartenberg, python_file, urdf, xml_tree
from kinegen.formats.documents import MjcfDocument, UrdfDocument
from kinegen.model.builder import BaseModel
from kinegen.model.functions import Function, FunctionParameter
from kinegen.model.options import ModelOptions
from kinegen.model.soft.model_items import SoftWeld
from kinegen.model.soft.shapes import Shape
from kinegen.model.tree.layout import Layout
from kinegen_runtime import ModelError

Folders: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Model(BaseModel):
    """A robot's description: the input of `build`, `generate` and `verify`.

    Args:
        floating_base: Let the root link move freely. Its coordinates come first.
        mimic: Let mimic joints follow their leaders. False gives each a coordinate.
        friction: By default the joints' damping and Coulomb friction act in `step`, `simulate`
            and `accelerations`. True adds them to the passive forces too, and False turns them off.
        lock: Joints to hold still: names and positions, or names alone for the reference position.
        joint_order: The order of coordinates: every independent joint's name, or "breadth_first".
            By default it is the order of declaration.
        armature: Rotor inertia by joint name, as seen at the joint.
        variable_inertia: Links whose mass, centre and inertia are run-time parameters.
        variable_placement: Joints whose position and rotation are run-time parameters.
        rounding: How far the angles of closed loops, in radians, and their lengths, as a fraction
            of the loop's size, may be from what was meant. 1e-5 suits 1.5708, and 1e-3 suits 1.57.
        gravity: The acceleration of free fall that a robot starts with, in world axes.
    """

    _document: UrdfDocument | MjcfDocument | None = None
    _has_srdf = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if any(weld.is_drive is None for weld in self._assembly.of_type(SoftWeld)):
            from kinegen.formats.mjcf.equalities import upgrade_welds

            upgrade_welds(self)

    def _add_function(self, function: Function) -> str:
        from kinegen.tracing.trace import trace

        if any(other.name == function.name for other in self._functions):
            raise ModelError(f'another function is named "{function.name}": give this one name=')
        traced, new_parameters = trace(self, function)
        for parameter in new_parameters:
            self.add(FunctionParameter(parameter, name=parameter.name))
        self._functions = *self._functions, traced
        return function.name

    def _scene_warnings(self, layout: Layout) -> list[str]:
        """Overlaps count only in a URDF without an SRDF, which has no way to exclude pairs."""
        from kinegen.model.soft.sensor_layout import sensor_warnings

        texts = [*sensor_warnings(self._assembly, self._scope())]
        is_unfiltered = isinstance(self._document, UrdfDocument) and not self._has_srdf
        if is_unfiltered and self._assembly.of_type(Shape):
            from kinegen.model.soft.overlaps import overlap_warnings

            texts += overlap_warnings(self._assembly, layout)
        return [f'robot "{self.name}": {text}' for text in texts]

    @classmethod
    def from_urdf(
        cls,
        source: str | os.PathLike[str],
        *,
        xacro: bool = False,
        xacro_args: Mapping[str, object] | None = None,
        package_paths: Folders = (),
        collision: Iterable[str] | bool = False,
        self_collision: bool | None = None,
        srdf: str | os.PathLike[str] | None = None,
        **options: Unpack[ModelOptions],
    ) -> Model:
        """Read a URDF file, or URDF text (a string that holds "<").

        Xacro is expanded in a file named `*.xacro`, or on request: with `xacro=True` or any
        `xacro_args`. That runs the Python expressions in it, so expand only what you trust.
        `package_paths` are more folders in which to look for `$(find package)` and for meshes.

        `collision` makes a `Shape` of each <collision> of the links that it names, or of all if it
        is True. They touch the shapes that you add, and with `self_collision` each other too.
        `srdf` is the file or text of an SRDF, whose disabled pairs of links do not touch. It turns
        `self_collision` on, unless that is False. It may be xacro, as the URDF may.
        """
        model = cls(**options)
        folders = _folders(package_paths)

        def expanded(path: Path, data: bytes | str) -> tuple[bytes | str, str, list[str]]:
            """The document, what messages call it, and warnings."""
            if not (xacro or xacro_args or path.suffix.lower() == ".xacro"):
                return data, str(path), []
            from kinegen.formats import xacro_file  # A cached build of a URDF need not pay for it.

            text, warnings = xacro_file.expand(data, path, xacro_args or {}, folders)
            return text, f"{path} (expanded)", warnings

        path, data = _content(source)
        data, name, warnings = expanded(path, data)
        model._file_warnings = (*warnings, *urdf.read(model, data, name))
        model._document = UrdfDocument(data, path.absolute(), [f.absolute() for f in folders])
        self_collision = srdf is not None if self_collision is None else self_collision
        if links := collision or self_collision:
            from kinegen.formats import urdf_shapes

            urdf_shapes.read(model, model._document, name, links, self_collision=self_collision)
        if srdf is not None:
            from kinegen.formats.srdf import read as read_srdf

            data, name, _ = expanded(*_content(srdf, "SRDF"))  # It need not use each argument.
            model._file_warnings += tuple(read_srdf(model, data, name))
            model._has_srdf = True
        model._layout()
        return model

    @classmethod
    def from_mjcf(
        cls,
        source: str | os.PathLike[str] | Any,
        *,
        variable_friction: Iterable[str] | Literal[True] = (),
        variable_gains: Iterable[str] | Literal[True] = (),
        **options: Unpack[ModelOptions],
    ) -> Model:
        """Read a MuJoCo model: a file, MJCF text (a string that holds "<") or a `mujoco.MjModel`.

        `variable_friction` names the geoms and pairs whose sliding friction is a run-time
        parameter, and `variable_gains` the actuators whose gains are. True names them all.
        """
        from kinegen.formats.mjcf import reader as mjcf
        from kinegen.formats.mjcf.compiled import compile_source

        compiled = compile_source(source)
        model = cls(compiled.name or "robot", **(mjcf.options(compiled) | options))
        mjcf.read(model, compiled, variable_friction, variable_gains)
        model._document = MjcfDocument.of(source)
        model._layout()
        return model

    @classmethod
    def from_dh(
        cls,
        table: Iterable[denavit_hartenberg.DHRow],
        *,
        name: str = "robot",
        modified: bool = False,
        **options: Unpack[ModelOptions],
    ) -> Model:
        """Make the chain base, link1, link2, ... with the joints joint1, joint2, ...

        Each link's frame is its Denavit-Hartenberg frame: Rz(theta) Tz(d) Tx(a) Rx(alpha) from the
        one before, or Rx(alpha) Tx(a) Rz(theta) Tz(d) if `modified` (Craig's convention).
        """
        model = cls(name, **options)
        denavit_hartenberg.add_chain(model, table, modified)
        return model


Source: TypeAlias = Model | str | os.PathLike[str]


def as_model(
    source: Source,
    xacro_args: Mapping[str, object] | None = None,
    *,
    xacro: bool = False,
    package_paths: Folders = (),
    **options: Unpack[ModelOptions],
) -> Model:
    """A checked model. The options apply to a file."""
    if hasattr(source, "jnt_qposadr"):  # An MjModel
        return Model.from_mjcf(source, **options)
    if not isinstance(source, Model | str | os.PathLike):
        raise TypeError(f"expected a Model or the path of one, not {type(source).__name__}")
    if isinstance(source, Model):
        source._layout()
        return source
    is_python = os.fspath(source).lower().endswith(".py")
    if not is_python and not is_mjcf(source):
        return Model.from_urdf(
            source, xacro=xacro, xacro_args=xacro_args, package_paths=package_paths, **options
        )
    if xacro or xacro_args or package_paths:
        subject = f"{source} is Python" if is_python else "the model is MJCF"
        raise ModelError(f"{subject}, and the options for xacro do not apply to it")
    if not is_python:
        return Model.from_mjcf(source, **options)
    model = python_file.read(Path(source), Model)
    model._configure(options)
    model._layout()
    return model


def is_mjcf(source: str | os.PathLike[str]) -> bool:
    """By its suffix, or else by its first element: a URDF may be named *.xml too."""
    suffix = Path(source).suffix.lower()
    if suffix == ".xml" or (isinstance(source, str) and "<" in source):
        return xml_tree.root_tag(_content(source)[1]) == "mujoco"
    return suffix == ".mjcf"


def _content(source: str | os.PathLike[str], kind: str = "URDF") -> tuple[Path, bytes | str]:
    """Text counts as a file in the working folder."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected a path or {kind} text, not {type(source).__name__}")
    if isinstance(source, str) and "<" in source:
        return Path(f"{kind} text"), source
    return Path(source), xml_tree.read_bytes(Path(source))


def _folders(given: Folders) -> list[Path]:
    folders = [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))
    for folder in folders:
        if not folder.is_dir():
            raise ModelError(f"package_paths (--package-path) names {folder}, which is no folder")
    return folders
