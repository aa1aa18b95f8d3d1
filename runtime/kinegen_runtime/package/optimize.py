"""What the kernels of `Robot.optimize` are compiled for, and how they are named and laid out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from kinegen_runtime.errors import listing, suggestion
from kinegen_runtime.package.integrators import COMPILED, EXPLICIT, WITH_CONTACTS
from kinegen_runtime.package.manifest import Kernel, Manifest

#: In the order of `kinegen_ddp_kernels`.
FIELDS = "step", "gap", "linearize", "final", "riccati"
FAMILIES = tuple(f"optimize_{field}" for field in FIELDS)
RICCATI = FAMILIES[-1]
#: The arguments that the solver gives the final cost, and those that it gives the running cost.
FED_TO_FINAL = "q", "qd", "aux", "time"
FED = *FED_TO_FINAL, "qdd", "forces", "controls", "active", "wrenches"
#: A knot's numbers start with dt and the time. Then come `active`, and a cost's own arguments.
CLOCK = 2
DEFAULT_METHOD, MAX_ITERATIONS, TOLERANCE = "semi_implicit_euler", 100, 1e-6
#: The Riccati step is dense, and its factorization is unrolled.
MOST_STATES, MOST_INPUTS = 256, 64

#: What is optimised: every effort, all but those of a floating base, or the actuators' controls.
INPUTS = FORCES, JOINTS, CONTROLS = "forces", "joints", "controls"
_NONE, _ACTIVE, _FREE = "none", "active", "free"
_NAME = re.compile(
    rf"({'|'.join(FAMILIES)})_({'|'.join(COMPILED)})_({'|'.join(INPUTS)})_({_ACTIVE}|{_FREE})"
    rf"_(\d+|{_NONE})_(\d+|{_NONE})"
)


class Formulation(NamedTuple):
    #: Each is an index among the model's functions, if there is such a cost.
    running: int | None
    final: int | None
    method: str
    inputs: str
    #: Whether the steps have a schedule of rigid contacts.
    has_contacts: bool

    @property
    def costs(self) -> list[int]:
        return [index for index in (self.running, self.final) if index is not None]

    @property
    def variant(self) -> tuple[int | str, ...]:
        costs = (_NONE if index is None else index for index in (self.running, self.final))
        return self.method, self.inputs, _ACTIVE if self.has_contacts else _FREE, *costs

    @staticmethod
    def of(variant: Sequence[int | str]) -> Formulation:
        method, inputs, contacts, *costs = map(str, variant)
        running, final = (None if index == _NONE else int(index) for index in costs)
        return Formulation(running, final, method, inputs, contacts == _ACTIVE)

    def request(self, model: Manifest) -> str:
        """The entry of `functions=` that asks for it."""
        words = ["None" if i is None else model.functions[i].name for i in self[:2]]
        words += [self.method] * (self.method != DEFAULT_METHOD)
        words += [self.inputs] * (self.inputs != default_inputs(model, self.running))
        return f"optimize({', '.join(words + [_ACTIVE] * self.has_contacts)})"

    @staticmethod
    def requested(text: str, model: Manifest) -> Formulation | None:
        """The converse of `request`, or None for an entry that asks for something else."""
        if not (match := re.fullmatch(r"optimize\b(?:\((.*)\))?", text.strip())):
            return None
        words = [word.strip() for word in (match[1] or "").split(",")]
        options = *COMPILED, *INPUTS, _ACTIVE
        if len(words) < 2 or not set(words[2:]) <= set(options):
            raise ValueError(
                f'"{text}" must name the running and the final cost, as in "optimize(stage, end)". '
                f"Either may be None, and any of {listing(options)} may follow"
            )
        names = [function.name for function in model.functions]
        for name in words[:2]:
            if name not in (*names, "None"):
                raise ValueError(f'the model has no function "{name}".{suggestion(name, names)}')
        running, final = (names.index(name) if name in names else None for name in words[:2])
        method = next((word for word in words[2:] if word in COMPILED), DEFAULT_METHOD)
        inputs = next((x for x in words[2:] if x in INPUTS), default_inputs(model, running))
        inputs = undriven_base(model) if inputs == JOINTS else inputs
        return Formulation(running, final, method, inputs, _ACTIVE in words[2:])

    def input_counts(self, model: Manifest) -> tuple[int, int]:
        """How many entries at the start of a row of inputs stay zero, and how many follow."""
        if self.inputs == CONTROLS:
            return 0, len(model.scene.controls) if model.scene else 0
        idle = 6 if self.inputs == JOINTS else 0
        return idle, _velocity_count(model) - idle

    def check(self, model: Manifest) -> None:
        """Refuses what cannot be compiled."""
        methods = COMPILED if model.scene else EXPLICIT
        states, inputs = 2 * _velocity_count(model) + len(model.aux), self.input_counts(model)[1]
        if model.float32:
            raise ValueError("optimize needs double precision: build the robot without float32")
        if self.method not in methods:
            raise ValueError(f'optimize has no method "{self.method}"; use {listing(methods)}')
        if self.running is None and self.final is None:
            raise ValueError("optimize needs a cost: give running=, final= or both")
        if self.has_contacts and self.method != WITH_CONTACTS:
            raise ValueError(f'with active contacts the method must be "{WITH_CONTACTS}"')
        if not inputs:
            raise ValueError(f'robot "{model.name}" has no {self.inputs} to optimize')
        if states > MOST_STATES or inputs > MOST_INPUTS:
            raise ValueError(
                f"optimize takes up to {MOST_STATES} states and {MOST_INPUTS} inputs, and this "
                f"problem has {states} and {inputs}"
            )
        if self.final is not None:
            final = model.functions[self.final]
            if of_step := [x.name for x in final.arguments if x.name in FED[len(FED_TO_FINAL) :]]:
                raise ValueError(
                    f'the final cost "{final.name}" takes {listing(of_step)}, but no step follows '
                    f"the last state. It may take {listing(FED_TO_FINAL)}"
                )


def formulation_of(kernel: str) -> Formulation | None:
    """The one in a kernel's name, if that is of these families."""
    match = _NAME.fullmatch(kernel)
    return Formulation.of(match.groups()[1:]) if match else None


def default_inputs(model: Manifest, running: int | None) -> str:
    """The controls, if the running cost takes those and no efforts."""
    taken = {x.name for x in model.functions[running].arguments} if running is not None else ()
    return CONTROLS if CONTROLS in taken and FORCES not in taken else undriven_base(model)


def undriven_base(model: Manifest) -> str:
    """The efforts without those of a floating base, unless that is all that moves."""
    return JOINTS if _velocity_count(model) > 6 and model.joints[0].name == "" else FORCES


def _velocity_count(model: Manifest) -> int:
    return sum(joint.velocity_count for joint in model.joints)


def sizes(model: Manifest, formulation: Formulation, kernels: Sequence[Kernel]) -> dict[str, int]:
    """The numbers of `kinegen_ddp_kernels`, from the kernels in the order of `FAMILIES`."""
    step, _, linearize, final, _ = ({p.name: p.size for p in k.parameters} for k in kernels)
    idle, inputs = formulation.input_counts(model)
    nv, aux = _velocity_count(model), len(model.aux)
    return {
        "settings": step["settings"],
        "nq": step["state"] - nv - aux,
        "nv": nv,
        "aux": aux,
        "wrenches": step["wrenches"],
        "knot": step["knot"],
        "final_knot": final["knot"],
        "model": linearize["model"],
        "quadratic": final["H"],
        "work": max(kernel.work for kernel in kernels),
        "idle": idle,
        "inputs": inputs,
    }
