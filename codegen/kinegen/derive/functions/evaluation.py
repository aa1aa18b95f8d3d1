"""Records a user's function in the program being derived."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

import sympy as sp

from kinegen.derive.algebra.spatial import Pose
from kinegen.derive.functions.calls import KernelCall, Recorded, Values, record, signature
from kinegen.derive.tree.tables import flat_pose
from kinegen.derive.tree.tree import Tree
from kinegen.model.functions import Operands, Operation, Query, Trace
from kinegen.program.inline import Inliner, NeedsCall, applied
from kinegen.program.operands import Scalar
from kinegen.program.polynomials import add, polynomial, product
from kinegen.program.primitives import Select
from kinegen.program.recorder import let, note
from kinegen_runtime import ModelError
from kinegen_runtime.package.signature import Parameter, Role

#: The kernels from whose result the generalized forces of the loads subtract.
_EFFORTS = "gravity", "inverse_dynamics"


class Evaluation:
    """A function at some arguments, which are given by name, each as its entries by rows.

    The robot's kernels are inlined where they can be, so they share what they have in common.
    """

    def __init__(self, tree: Tree, trace: Trace, arguments: Mapping[str, Iterable[Scalar]]) -> None:
        self.tree, self.trace, self.inliner = tree, trace, Inliner()
        self.arguments = {x.name: [*map(let, arguments[x.name])] for x in trace.arguments}
        #: The calls of kernels, in order.
        self.calls: list[Recorded] = []
        self._answers: dict[int, Values] = {}
        self._values: Values = []
        addends = (x.operands for x in trace.operations if x.name == "Add")
        in_sums, uses = Counter(chain(*addends)), Counter(chain(*(x[1] for x in trace.operations)))
        for index, operation in enumerate(trace.operations):
            value = self._value(operation)
            # A product that only one sum uses becomes a term of it.
            self._values.append(value if in_sums[index] == uses[index] == 1 else let(value))
        #: The entries of each result, by rows.
        self.results = [self._bound(result.entries) for result in trace.results]

    def identifier(self, argument: str) -> str:
        return next(x.identifier for x in self.trace.arguments if x.name == argument)

    def reads(self, values: Iterable[Scalar]) -> bool:
        """Whether the function uses any of these results of a call."""
        return not set(self._values).isdisjoint(values)

    def _bound(self, operands: Operands) -> Values:
        return [let(self._values[index]) for index in operands]

    def _value(self, operation: Operation) -> Scalar:
        match operation:
            case "number", _, value:
                return let(value)
            case "parameter", _, name:
                return self.tree.settings.parameters[self._parameter_index(name)]
            case "argument", _, (name, entry):
                return self.arguments[name][entry]
            case "result", _, (query, entry):
                if query not in self._answers:
                    self._answers[query] = self._answer(self.trace.queries[query])
                return self._answers[query][entry]
            case "Add", operands, _:
                return let(add(self._values[index] for index in operands))
            case "Mul", operands, _:
                weight, factors = product(1.0, self._bound(operands))
                return polynomial({tuple(sorted(factors, key=id)): weight})
        function = Select if operation.name == "Select" else getattr(sp, operation.name)
        return applied(function, *self._bound(operation.operands), is_formula=True)

    def _answer(self, query: Query) -> Values:
        call = self._kernel_call(query)
        parameters = signature(self.tree, call.family, call.variant)
        given = [p for p in parameters if p.is_argument]
        size = sum(p.for_targets(len(call.targets)).size for p in parameters if p.is_output)
        if size != query.size or [p.size for p in given] != [*map(len, call.arguments)]:
            raise self.trace.outdated(f"sizes in {query.family}")
        note(f"The robot's {query.family}.")
        call = replace(call, arguments=[*map(self._of_role, given, call.arguments)])
        names = [parameter.name for parameter in given]
        is_step = any(parameter.role == Role.DURATION for parameter in given) and call.variant
        if call.loads and (call.family in _EFFORTS or ("forces" in names and not is_step)):
            return self._with_loads_apart(call, names)
        try:
            return self._results(call)
        except NeedsCall:
            raise ModelError(
                f'Function "{self.trace.name}": {query.family} cannot take loads in a function for '
                "this robot. Add their efforts to the forces: gravity(q) - gravity(q, loads)"
            ) from None

    def _of_role(self, parameter: Parameter, values: Values) -> Values:
        """A flag that the function computed is set wherever it is not zero."""
        if parameter.role != Role.FLAGS or values == self.arguments.get("active"):
            return values
        return [applied(Select, applied(sp.Ne, x, let(0)), let(1), let(0)) for x in values]

    def _with_loads_apart(self, call: KernelCall, names: list[str]) -> Values:
        """As generalized forces, so that the kernel itself may stay a call, and keep its rule."""
        of_loads = self._results(replace(call, family="load_forces", arguments=call.arguments[:1]))
        call = replace(call, loads=())
        if call.family in _EFFORTS:
            return [let(x - Q) for x, Q in zip(self._results(call), of_loads, strict=True)]
        arguments = dict(zip(names, call.arguments, strict=True))
        arguments["forces"] = [
            let(x + Q) for x, Q in zip(arguments["forces"], of_loads, strict=True)
        ]
        return self._results(replace(call, arguments=list(arguments.values())))

    def _results(self, call: KernelCall) -> Values:
        self.calls.append(record(self.tree, self.inliner, call))
        return list(chain(*self.calls[-1].results))

    def _kernel_call(self, query: Query) -> KernelCall:
        tree = self.tree
        is_marker = query.family == "marker"
        call = KernelCall(
            query.family,
            self._settings(query),
            [*map(self._bound, query.arguments)],
            (tree.target_ids[str(query.variant[0])],) if is_marker else query.variant,
            loads=[
                {
                    "link_id": tree.target_ids[load.target],
                    "kind": load.kind,
                    "torque": self._bound(load.torque),
                    "force": self._bound(load.force),
                    "point": load.point,
                }
                for load in query.loads
            ],
        )
        if not any(p.role == Role.BODY for p in signature(tree, call.family, call.variant)):
            return replace(call, targets=[tree.target_ids[name] for name in query.targets])
        frame = tree.targets[query.targets[0]]
        offset = Pose.of(flat_pose(frame))
        if query.tool:
            offset = offset.then(Pose.of(self._bound(query.tool)).transform)
        return replace(call, body=frame.body, offset=[*map(let, offset)])

    def _settings(self, query: Query) -> Values:
        """The robot's, but aux and the time are the query's own, also within a simulation."""
        layout, settings = self.tree.settings.layout, list(self.tree.settings.all)
        if len(query.aux) not in (0, layout.aux.size):
            raise self.trace.outdated("aux_count")
        for part, given in (layout.aux, query.aux), (layout.time, query.time):
            settings[part.span] = (self._bound(given) or [*map(let, part.defaults)])[: part.size]
        if query.mocap:
            if len(query.mocap) != layout.mocap.size:
                raise self.trace.outdated("mocap bodies")
            settings[layout.mocap.span] = self._bound(query.mocap)
        for name, operand in query.parameters:
            settings[layout.parameters.start + self._parameter_index(name)] = self._bound(
                (operand,)
            )[0]
        return settings

    def _parameter_index(self, name: str) -> int:
        if name not in self.tree.parameters:
            raise self.trace.outdated("parameters")
        return list(self.tree.parameters).index(name)
