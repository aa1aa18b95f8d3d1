"""`Model` with its readers, and a checked model from whatever stands for one."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias, Unpack

from kinegen.formats import denavit_hartenberg, urdf
from kinegen.model.builder import BaseModel
from kinegen.model.options import ModelOptions
from kinegen_runtime import ModelError


class Model(BaseModel):
    """A robot's description: the input of `build`, `generate` and `verify`.

    Args:
        floating_base: Let the root link move freely. Its coordinates come first.
        mimic: Let mimic joints follow their leaders. False gives each a coordinate.
        friction: Include the joints' damping and Coulomb friction in the passive forces.
        lock: Joints to hold still: names and positions, or names alone for the reference position.
        joint_order: The order of coordinates: every independent joint's name, or "breadth_first".
            By default it is the order of declaration.
        armature: Rotor inertia by joint name, as seen at the joint.
        variable_inertia: Links whose mass, centre and inertia are run-time parameters.
        variable_placement: Joints whose position and rotation are run-time parameters.
    """

    @classmethod
    def from_urdf(
        cls,
        source: str | os.PathLike[str],
        *,
        xacro_args: Mapping[str, object] | None = None,
        **options: Unpack[ModelOptions],
    ) -> Model:
        """Read a URDF file, a file named `*.xacro`, or URDF text (a string that holds "<").

        Expanding xacro runs the Python expressions in it: load only xacro files that you trust.
        """
        model = cls(**options)
        urdf.read(model, source, xacro_args or {})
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
    source: Source, xacro_args: Mapping[str, object] | None = None, **options: Unpack[ModelOptions]
) -> Model:
    """A checked model. The options apply to a file."""
    if not isinstance(source, Model | str | os.PathLike):
        raise TypeError(f"expected a Model or the path of one, not {type(source).__name__}")
    if isinstance(source, Model):
        model = source
    elif os.fspath(source).lower().endswith(".py") and not xacro_args:
        model = _run(Path(source))
        model._configure(options)
    else:
        return Model.from_urdf(source, xacro_args=xacro_args, **options)
    model._layout()
    return model


def _run(path: Path) -> Model:
    folder = str(path.parent.absolute())
    sys.path.insert(0, folder)  # As when Python runs the file.
    try:
        model = runpy.run_path(str(path)).get("model")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == str(path)][-1:])
        raise ModelError(f"{path}{line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if not isinstance(model, Model):
        raise ModelError(f"{path} must set a variable `model` to a kinegen.Model")
    return model
