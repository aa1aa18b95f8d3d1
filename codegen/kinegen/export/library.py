"""The C of an export: that of a package, and what Python would otherwise add for a controller."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.emit import names
from kinegen.emit.c_function import Unit
from kinegen.emit.c_interface import STACK_WORK, Argument, Entry
from kinegen.emit.c_library import CLibrary
from kinegen.emit.c_spelling import literal
from kinegen.emit.manifest import joints, manifest
from kinegen_runtime import IkOptions
from kinegen_runtime.package.catalog import EXPORTED_IK, KernelSpec
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.package.inverse_kinematics import Goal, Option, Progress

#: They are copied to the stack.
MOST_GOALS = 16


@dataclass(frozen=True)
class NamedJoint:
    name: str
    constant: str
    positions: range
    velocities: range


@dataclass(frozen=True)
class Carrier:
    """A link that can take a payload, and the place of each of its ten parameters."""

    constant: str
    places: list[int]


class ExportLibrary(CLibrary):
    def __init__(
        self, tree: Tree, name: str, kernels: Iterable[KernelSpec], *, float32: bool = False
    ) -> None:
        super().__init__(tree, name, kernels, float32=float32)
        self.coordinates = Coordinates(joints(tree))
        units = (self.code.units[p] for k, p in self.kernels.items() if k.family is EXPORTED_IK)
        #: The kernel of inverse kinematics, if that is exported.
        self.search: Unit | None = next(units, None)
        #: Each function that takes a target, and each of those again with a tool.
        self.all_entries = [*self.entries, *(_with_tool(e) for e in self.entries if e.of("target"))]

    @property
    def counts(self) -> dict[str, int]:
        counts = super().counts | {"JOINT_COUNT": len(self.named_joints)}
        if self.search and self.search.work > STACK_WORK:
            counts["SCRATCH_COUNT"] = max(counts["SCRATCH_COUNT"], self.search.work)
        return counts | ({"MOST_GOALS": MOST_GOALS} if self.search else {})

    @property
    def interface(self) -> dict[str, Any]:
        has_tools = len(self.all_entries) > len(self.entries)
        additions = {
            "joints": True,
            "tool": bool(has_tools or self.search),
            "payload": bool(self.carriers),
            "solve_ik": bool(self.search),
        }
        limits = "lower", "upper", "velocity_limits", "effort_limits"
        return super().interface | {
            "entries": self.all_entries,
            "additions": [addition for addition, is_wanted in additions.items() if is_wanted],
            "named_joints": self.named_joints,
            "limits": {
                name.removesuffix("_limits"): self._literals(getattr(self.coordinates, name))
                for name in limits
            },
            "carriers": self.carriers,
            "search": self.search,
            "search_is_on_stack": bool(self.search and self.search.work <= STACK_WORK),
            "ik_options": {
                name: str(value) if isinstance(value, int) else literal(value, float32=self.float32)
                for name, value in asdict(IkOptions()).items()
            },
            "ik_integers": [name for name, x in asdict(IkOptions()).items() if isinstance(x, int)],
            "floating_base": "" in self.coordinates.slices,
            "Goal": Goal,
            "Option": Option,
            "Progress": Progress,
        }

    @cached_property
    def named_joints(self) -> list[NamedJoint]:
        """As `Robot.joint_names`."""
        slices = {name: parts for name, parts in self.coordinates.slices.items() if name}
        return [
            NamedJoint(name, f"JOINT_{word}", *(range(s.start, s.stop) for s in slices[name]))
            for name, word in zip(slices, names.identifiers(slices), strict=True)
        ]

    @cached_property
    def carriers(self) -> list[Carrier]:
        parameters = list(self.tree.parameters)
        return [
            Carrier(target.constant, list(map(parameters.index, described.inertia_parameters)))
            for target, described in zip(self.targets, manifest(self.tree).targets, strict=True)
            if described.inertia_parameters
        ]


def _with_tool(entry: Entry) -> Entry:
    place = entry.arguments.index(entry.of("target")[0]) + 1
    return replace(
        entry,
        name=f"{entry.name}_with_tool",
        summary=f"As {entry.name}, for the frame whose pose in the target's is `tool`.",
        arguments=[*entry.arguments[:place], Argument("tool", "tool"), *entry.arguments[place:]],
        call=["tool_offset" if text.startswith("target_offset") else text for text in entry.call],
    )
