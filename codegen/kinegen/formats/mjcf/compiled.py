"""A `mujoco.MjModel`, with the names and flags that the reader asks of it."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kinegen.model.records import GROUND, Ground
from kinegen_runtime import ModelError

#: The releases whose fields `unsupported` has been through: from the first, and before the second.
_VERSIONS = (4, 2), (4, 3)
#: The `where` of a model that came compiled.
_GIVEN = "MjModel"
_INSTALL = 'Install it with: pip install "mujoco-core>=4.2,<4.3"'


def compile_source(source: Any) -> Compiled:
    """From a path, from XML text, or from a model as it is."""
    try:
        import mujoco
    except ImportError:
        raise ImportError(f"reading MJCF needs MuJoCo. {_INSTALL}") from None
    if not _VERSIONS[0] <= tuple(map(int, mujoco.mj_versionString().split(".")[:2])) < _VERSIONS[1]:
        wanted = ".".join(map(str, _VERSIONS[0]))
        raise ImportError(
            f"reading MJCF needs MuJoCo {wanted}, not {mujoco.__version__}. {_INSTALL}"
        )
    if isinstance(source, mujoco.MjModel):
        return Compiled(mujoco, source, _GIVEN)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected a path, MJCF text or an MjModel, not {type(source).__name__}")
    is_text = isinstance(source, str) and "<" in source
    where = "MJCF text" if is_text else os.fspath(source)
    try:
        if is_text:
            return Compiled(mujoco, mujoco.MjModel.from_xml_string(source), where)
        Path(source).open("rb").close()
        return Compiled(mujoco, mujoco.MjModel.from_xml_path(where), where)
    except OSError as error:
        raise ModelError(f"{where}: cannot be read: {error.strerror}") from None
    except (ValueError, mujoco.FatalError) as error:
        problem = " ".join(str(error).split())
        raise ModelError(f"{where}: MuJoCo cannot compile it: {problem}") from None


class Compiled:
    """Each list of names has one for every id, and no two alike."""

    def __init__(self, mujoco: Any, m: Any, where: str) -> None:
        self.mujoco, self.m, self.where = mujoco, m, where
        self.name = m.names.partition(b"\0")[0].decode(errors="replace")
        #: Links and markers share their names, and a body keeps its own before a site does.
        self.targets = {*self._given("BODY", m.nbody), *self._given("SITE", m.nsite)}
        self.bodies = self._named("BODY", m.nbody, "body", self.targets)
        self.sites = self._named("SITE", m.nsite, "site", self.targets, taken=self.bodies[1:])
        self.joints = self._named("JOINT", m.njnt, "joint")
        self.geoms = self._named("GEOM", m.ngeom, "geom")
        self.pairs = self._named("PAIR", m.npair, "pair")
        self.tendons = self._named("TENDON", m.ntendon, "tendon")
        self.actuators = self._named("ACTUATOR", m.nactuator, "actuator")
        self.equalities = self._named("EQUALITY", m.neq, "equality")
        self.sensors = self._named("SENSOR", m.nsensor, "sensor")
        self.keys = self._named("KEY", m.nkey, "key")

    def updated(self) -> Any:
        """The model as `mj_setConst` would leave it. Only a user's own can have been edited."""
        if self.where != _GIVEN:
            return self.m
        other = copy.copy(self.m)
        try:
            self.mujoco.mj_setConst(other, self.mujoco.MjData(other))
        except self.mujoco.FatalError:  # A simple body whose inertial frame was moved.
            return self.m
        return other

    def link(self, body: int) -> str | Ground:
        return self.bodies[body] if body else GROUND

    def enum(self, enum: str, value: Any) -> str:
        """The name of a value, such as "hinge" for mjtJoint's 3, or its number if it has none."""
        members = getattr(self.mujoco, enum).__members__
        names = (name for name, member in members.items() if int(member) == value)
        return next(names, f"_number {value}").partition("_")[2].lower()

    def has(self, flag: str) -> bool:
        """Whether a feature that a disable flag names is on."""
        bit = getattr(self.mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}")
        return not self.m.opt.disableflags & int(bit)

    def has_rows(self, flag: str) -> bool:
        return self.has("constraint") and self.has(flag)

    def joint_type(self, joint: int) -> str:
        return self.enum("mjtJoint", self.m.jnt_type[joint])

    def is_active(self, actuator: int) -> bool:
        group = int(self.m.actuator_group[actuator])
        is_off = 0 <= group <= 30 and self.m.opt.disableactuator >> group & 1
        return self.has("actuation") and not is_off

    @property
    def colliding(self) -> list[int]:
        """The geoms that a filter or a pair lets touch something."""
        m = self.m
        paired = {*m.pair_geom1.tolist(), *m.pair_geom2.tolist()}
        chosen = (g for g in range(m.ngeom) if m.geom_contype[g] or m.geom_conaffinity[g])
        return sorted({*chosen, *paired}) if self.has_rows("contact") else []

    def _given(self, kind: str, count: int) -> list[str]:
        kind = getattr(self.mujoco.mjtObj, f"mjOBJ_{kind}")
        return [self.mujoco.mj_id2name(self.m, kind, i) or "" for i in range(count)]

    def _named(
        self,
        kind: str,
        count: int,
        stem: str,
        used: set[str] | None = None,
        taken: Sequence[str] = (),
    ) -> list[str]:
        """One without a name is "body3", and one whose name is `taken` is "foot.site"."""
        names, clashing = self._given(kind, count), set(taken)
        used = set(names) if used is None else used
        for i, name in enumerate(names):
            if not name or name in clashing:
                names[i] = fresh(f"{name}.{stem}" if name else f"{stem}{i}", used)
        return names


def fresh(name: str, used: set[str]) -> str:
    """The name, with as many underscores after it as make it new. It is then used too."""
    while name in used:
        name += "_"
    used.add(name)
    return name


def xyzw(wxyz: Iterable[float]) -> list[float]:
    w, x, y, z = wxyz
    return [x, y, z, w]
