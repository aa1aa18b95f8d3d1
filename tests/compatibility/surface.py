"""Lists what callers can rely on, as facts about each subject: a function, a command or a file."""

import argparse
import contextlib
import inspect
import re
import typing
from unittest import mock

import kinegen as kg
import kinegen_runtime
import scenario
from kinegen.cli import main

#: Starts the one kind of fact that may be dropped, and must not be added.
REQUIRES = "requires "


def broken(released, today):
    """What a caller of the release would trip over."""
    problems = []
    for subject, facts in released.items():
        if subject not in today:
            problems.append(f"{subject} is gone")
            continue
        for fact in sorted({*facts} ^ {*today[subject]}):
            if fact.startswith(REQUIRES) != (fact in facts):
                problems.append(f"{subject}: {'lost' if fact in facts else 'newly'} {fact}")
    return problems


def python_surface(arm, arm_file):
    """`arm` is built from `arm_file`, with the feature "identification"."""
    surface = {}
    for module in kg, kinegen_runtime:
        surface[module.__name__] = list(module.__all__)
    for name in kg.__all__:
        value = getattr(kg, name)
        if callable(value) and (facts := signature(value)):
            surface[name] = facts
        if inspect.isclass(value):
            surface |= members(name, value)
    for name, result in results(arm, arm_file).items():
        surface |= members(name, result)
    return surface


def results(arm, arm_file):
    """Objects that only calls give, or whose attributes only an instance has."""
    pendulum = kg.Model("pendulum")
    pendulum.add_link("bob", mass=1, com=(0, 0, -1))
    pendulum.add_joint("pivot", "revolute", kg.GROUND, "bob")
    robot = kg.build(scenario.model())
    report, fit = kg.verify(arm, arm_file, samples=2), scenario.fit(arm)
    return {
        "a model": pendulum,
        "a solver error": kg.SolverError("failed"),
        "a report": report,
        "a fit": fit,
        "base parameters": fit.base,
        "equations": kg.equations(pendulum),
        "a run": arm.simulate(arm.neutral(), None, 0.001),
        "a constraint state": robot.constraints(scenario.Q),
        "constraint forces": robot.constraint_forces(scenario.Q, scenario.QD, scenario.EFFORTS),
    }


def members(subject, value):
    kind = value if inspect.isclass(value) else type(value)
    builtin = [base for base in kind.__mro__ if base.__module__ == "builtins"]
    names = {
        *dir(value),
        *(name for base in kind.__mro__ for name in inspect.get_annotations(base)),
    }
    protocols = {"__len__", "__getitem__", "__array__", "_repr_latex_"}
    names = {name for name in names if not name.startswith("_") or name in protocols}
    names = sorted(names.difference(*map(dir, builtin)))
    bases = [
        base.__name__ for base in kind.__mro__ if base in builtin or base.__name__ in kg.__all__
    ]
    facts = [*names, *(f"is a {base}" for base in bases)]
    if hasattr(kind, "_fields"):  # Callers unpack it, so it cannot even grow.
        facts.append(f"unpacks to {', '.join(kind._fields)}")
    methods = {name: getattr(kind, name, None) for name in names if not name.startswith("_")}
    return {f"members of {subject}": facts} | {
        f"{kind.__name__}.{name}": signature(method)
        for name, method in methods.items()
        if inspect.isroutine(method) and not inspect.isdatadescriptor(method) and callable(method)
    }


def signature(function):
    try:
        parameters = [
            p for p in inspect.signature(function).parameters.values() if p.name != "self"
        ]
    except ValueError:  # A class with a built-in constructor.
        return []
    facts = []
    for position, parameter in enumerate(parameters):
        name, kind = parameter.name, parameter.kind
        if kind == parameter.VAR_KEYWORD:
            facts += [f"{option} by name" for option in options(function, parameter)]
        elif kind == parameter.VAR_POSITIONAL:
            facts.append("any number of arguments")
        else:
            if kind != parameter.KEYWORD_ONLY:
                facts.append(f"{name} at {position}")
            if kind != parameter.POSITIONAL_ONLY:
                facts.append(f"{name} by name")
            has_default = parameter.default is not parameter.empty
            facts.append(f"{name}={parameter.default!r}" if has_default else REQUIRES + name)
    return facts


def options(function, parameter):
    """The keys of `**options: Unpack[...]`."""
    if "Unpack" not in str(parameter.annotation):
        return ["anything"]
    function = function.__init__ if inspect.isclass(function) else function
    (keys,) = typing.get_args(eval(parameter.annotation, function.__globals__))
    return list(keys.__annotations__)


def command_surface():
    parse = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with parse as called, contextlib.suppress(SystemExit):
        main([])
    parser = called.call_args.args[0]
    (commands,) = (a.choices for a in parser._actions if isinstance(a.choices, dict))
    return {"kinegen command": flags(parser)} | {
        f"kinegen {name}": flags(command) for name, command in commands.items()
    }


def flags(parser):
    facts = []
    for action in parser._actions:
        for flag in action.option_strings or [action.metavar or action.dest]:
            facts.append(f"{flag} takes {1 if action.nargs is None else action.nargs}")
            facts += [f"{flag} {choice}" for choice in action.choices or ()]
            facts += [REQUIRES + flag] if action.required else []
            facts += [f"{flag} repeats"] if isinstance(action, argparse._AppendAction) else []
            if action.nargs != 0 and action.default:
                facts.append(f"{flag}={action.default}")
    return facts


def export_surface(folder, arm_file):
    """The arm has the features' functions, and the scenario's model has everything else."""
    features = "derivatives", "identification"
    arm = kg.export(arm_file, folder / "arm", lang="cpp", features=features)
    cpp = kg.export(scenario.model(), folder / "cpp", lang="cpp")
    rust = kg.export(scenario.model(), folder / "rust", lang="rust")
    headers = [*sorted(arm.glob("include/arm.*")), *sorted(cpp.glob("include/*"))]
    readers = {".h": c_declarations, ".hpp": cpp_declarations}
    surface = {path.name: readers[path.suffix](code(path)) for path in headers}
    public = [path for path in sorted(rust.glob("src/*.rs")) if path.name != "ffi.rs"]
    return surface | {"the crate": rust_declarations(" ".join(map(code, public)))}


def cython_surface(package):
    """What other Cython modules cimport from a package."""
    kernels, constants = (
        re.sub(r"#.*", "", (package / name).read_text())
        for name in ("kernels.pxd", "constants.pxd")
    )
    structs = re.findall(r"cdef struct (\w+).*\n((?: +.*\n)+)", kernels)
    return {
        "kernels.pxd": [
            *map(squeezed, re.findall(r"cdef [^\n(]*\([^)]*\).*", kernels)),
            *(f for name, body in structs for f in numbered(name, body.strip().split("\n"))),
        ],
        "constants.pxd": enumerators(constants),
    }


def code(path):
    """A source without its comments, on one line."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*|^#[^\n]*", "", path.read_text(), flags=re.S | re.M)
    return squeezed(text)


def squeezed(text):
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(text.split()))


def numbered(owner, fields):
    return [f"{owner} field {index}: {field.strip()}" for index, field in enumerate(fields)]


def enumerators(text):
    """How much scratch memory a robot needs may change: callers use the name."""
    pairs = re.findall(r"\b([A-Z][A-Z_0-9]+) = (\d+)", text)
    return [name if name.endswith("SCRATCH_COUNT") else f"{name} = {x}" for name, x in pairs]


def c_declarations(text):
    facts = enumerators(text) + re.findall(r"\} (\w+);", text)
    for body, name in re.findall(r"typedef struct \w* ?\{(.*?)\} (\w+);", text):
        fields = []
        for declaration in body.split(";")[:-1]:
            first, *others = declaration.split(", ")
            fields += [first, *(f"{first.rpartition(' ')[0]} {other}" for other in others)]
        facts += numbered(name, fields)
    return facts + re.findall(r"(?<=[;{] )(\w[^;{}]*\));", text)


def cpp_declarations(text):
    text = re.sub(r"namespace detail \{.*?\} (?=template <class Real)|private:.*? \};", "", text)
    text = re.sub(r"\[\[nodiscard\]\] |(?<=\)) : [^{]*(?= \{)", "", text).replace("= {}", "= none")
    functions = re.findall(
        r"(?<=[;{}:] )(\w[^;{}()]*\([^;{}()]*\)(?: const)?)(?: noexcept)? [{:]", text
    )
    structs = re.findall(r"struct (\w+) \{([^(){}]*)\};", text)
    return [
        *(f.removeprefix("public: ") for f in functions if not re.match(r"(for|if|else)\b", f)),
        *re.findall(r"inline constexpr [^;]*|using \w+", text),
        *(field for name, body in structs for field in numbered(name, body.split(";")[:-1])),
    ]


def rust_declarations(text):
    (errors,) = re.findall(r"pub enum Error \{(.*?\),) \}", text)
    return [
        *re.findall(r"pub (?:const )?fn .*?(?= \{)", text),
        *re.findall(r"pub (?:const \w+:|type) [^;]*|pub (?:struct|enum) \w+", text),
        *re.findall(r"pub \w+: [^,]*", text),
        *(
            f"Error::{variant}"
            for variant in re.findall(r"\b[A-Z]\w+(?: \{.*?\}|\(.*?\))?", errors)
        ),
    ]
