"""The C of an export: that of a package, and what Python would otherwise add for a controller."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace
from importlib import resources
from typing import Any

from kinegen.derive.tree.tree import Tree
from kinegen.emit import names
from kinegen.emit.c_interface import Argument, Entry, scratch_count
from kinegen.emit.c_library import CLibrary
from kinegen.emit.function_names import PublicName, is_identifier
from kinegen.export.optimize import Optimizer
from kinegen_runtime import IkOptions
from kinegen_runtime.package import sphere_tree
from kinegen_runtime.package.catalog import EXPORTED_CLEAR_IK, EXPORTED_IK, KernelSpec
from kinegen_runtime.package.inverse_kinematics import Goal, Option, Progress
from kinegen_runtime.package.own_step import DIVERGED, advance_kernels, own_timestep
from kinegen_runtime.package.signature import Role

#: They are copied to the stack.
MOST_GOALS = 16
#: An export sorts spheres by the runtime's own code.
_SPHERE_TREE = resources.files("kinegen_runtime") / "c/sphere_tree.h"


class ExportLibrary(CLibrary):
    def __init__(
        self,
        tree: Tree,
        name: str,
        kernels: Iterable[KernelSpec],
        *,
        float32: bool = False,
        with_advance: bool = False,
    ) -> None:
        super().__init__(tree, name, kernels, float32=float32)
        self._refuse_taken_names()
        self.joint_names = [joint.name for joint in self.model.joints if joint.name]
        self.counts["JOINT_COUNT"] = len(self.joint_names)
        #: Each function that takes a target, and each of those again with a tool.
        self.all_entries = [*self.entries, *(_with_tool(e) for e in self.entries if e.of("target"))]
        steps = {entry.name: entry for entry in self.entries}
        #: The functions that `advance` calls, if it is exported: for earlier steps, and the last.
        self.advance = [steps[x] for x in advance_kernels(self.model)] if with_advance else []
        if self.advance:
            self.all_entries.append(_advance(self.advance[1]))
        units = {kernel.family: self.code.units[p] for kernel, p in self.kernels.items()}
        #: The kernels of inverse kinematics without and with a clearance, if they are exported.
        self.ik, self.clear_ik = units.get(EXPORTED_IK), units.get(EXPORTED_CLEAR_IK)
        roles = {p.role for program in self.kernels.values() for p in program.parameters}
        #: Whether its context has a tree of spheres.
        self.has_spheres = Role.SPHERES in roles
        if self.ik:
            work = self.counts["SCRATCH_COUNT"], self.ik.work, (self.clear_ik or self.ik).work
            self.counts |= {"SCRATCH_COUNT": scratch_count(work), "MOST_GOALS": MOST_GOALS}
        self.optimizer = Optimizer.of(self)

    def sources(self) -> dict[str, str]:
        return super().sources() | (
            {"src/ddp.h": Optimizer.solver_source()} if self.optimizer else {}
        )

    def _refuse_taken_names(self) -> None:
        """A call by the name that the user chose must never reach another function."""
        for public, function in self.users_functions.items():
            expected = function.name, f"{function.name}_derivatives"
            if is_identifier(function.name) and public.name not in expected:
                raise ValueError(
                    f'the function "{function.name}" cannot be exported under that name: '
                    f"{self.name}_{expected[0]} or {self.name}_{expected[1]} is taken. "
                    "Give it another with kinegen.Function(..., name=)"
                )

    @property
    def private_pointers(self) -> list[str]:
        """The fields at the end of a context that a caller leaves alone."""
        return []

    def for_host(self) -> tuple[dict[str, str], list[str]]:
        """Files by their paths, and the arguments by which $CC compiles them as one unit."""
        files = self.sources()
        unit = "".join(f'#include "{path}"\n' for path in files if path.endswith(".c"))
        return files | {"all.c": unit}, ["all.c"]

    @property
    def interface(self) -> dict[str, Any]:
        model, coordinates = self.model, self.coordinates
        # For each link that can take a payload, the indices of its ten inertial parameters.
        carriers = {
            constant: list(map(model.parameters.index, target.inertia_parameters))
            for constant, target in zip(self.target_constants, model.targets, strict=True)
            if target.inertia_parameters
        }
        has_tools = self.ik or any(entry.of("tool") for entry in self.all_entries)
        additions = {
            "joints": True,
            "pose": has_tools or any(x.is_pose for entry in self.entries for x in entry.arguments),
            "tool": has_tools,
            "payload": carriers,
            "spheres": self.has_spheres,
            "solve_ik": self.ik,
            "optimize": self.optimizer,
            "advance": self.advance,
        }
        return super().interface | {
            "entries": self.all_entries,
            "users_functions": self.users_functions,
            "additions": [addition for addition, is_wanted in additions.items() if is_wanted],
            "joint_ids": names.constants("JOINT", self.joint_names),
            "slices": coordinates.slices,
            "limits": {
                "lower": coordinates.lower,
                "upper": coordinates.upper,
                "velocity": coordinates.velocity_limits,
                "effort": coordinates.effort_limits,
            },
            "carriers": carriers,
            "advance": self.advance,
            "timestep": own_timestep(model),
            "diverged": DIVERGED,
            "ik": self.ik,
            "clear_ik": self.clear_ik,
            "has_spheres": self.has_spheres,
            "sphere_tree": _SPHERE_TREE.read_text("utf-8").strip(),
            "most_spheres": sphere_tree.MOST_SPHERES,
            "largest_sphere": sphere_tree.LARGEST,
            "Node": sphere_tree.Node,
            "optimizer": self.optimizer,
            "ik_options": asdict(IkOptions()),
            "floating_base": "" in coordinates.slices,
            "Goal": Goal,
            "Option": Option,
            "Progress": Progress,
        }


def _advance(last_step: Entry) -> Entry:
    """It has the last step's arguments, with the number of steps in place of dt."""
    arguments = [
        Argument("steps", "count") if argument.kind == "number" else argument
        for argument in last_step.arguments
    ]
    summary = (
        f"The results of {last_step.name} after `steps` of the model's own step, with the inputs "
        "held. A state that diverges is an overflow, and a call that fails writes nothing."
    )
    return Entry(PublicName.of("advance"), "", summary, arguments, [], 0)


def _with_tool(entry: Entry) -> Entry:
    name = f"{entry.name}_with_tool"
    place = entry.arguments.index(entry.of("target")[0]) + 1
    return replace(
        entry,
        public=entry.public._replace(name=name, method=name),
        summary=f"As {entry.name}, for the frame whose pose in the target's is `tool`.",
        arguments=[*entry.arguments[:place], Argument("tool", "tool"), *entry.arguments[place:]],
        call=["tool_offset" if text.startswith("target_offset") else text for text in entry.call],
    )
