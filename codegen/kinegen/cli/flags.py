"""A model and its options, as the command line gives them."""

from __future__ import annotations

import argparse
from pathlib import Path

from kinegen.model.options import ModelOptions
from kinegen.model.records import GROUND
from kinegen.model.soft.shapes import Shape
from kinegen.source import Model, as_model, is_mjcf


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        type=Path,
        help="a .urdf, a .xacro, an MJCF .xml, or a .py that defines `model`",
    )
    add = parser.add_argument_group("model options").add_argument
    add("--floating-base", action="store_true", default=None, help="let the root link move freely")
    add(
        "--no-mimic",
        dest="mimic",
        action="store_false",
        default=None,
        help="give mimic joints coordinates of their own",
    )
    add(
        "--friction",
        action="store_true",
        default=None,
        help="include the joints' damping and friction",
    )
    add(
        "--lock",
        action="append",
        default=[],
        metavar="JOINT[=VALUE]",
        help="hold a joint still; several values are separated by spaces",
    )
    add(
        "--armature",
        action="append",
        default=[],
        metavar="JOINT=VALUE",
        help="a joint's rotor inertia",
    )
    for flag, part, what in ("inertia", "LINK", "inertia"), ("placement", "JOINT", "origin"):
        add(
            f"--variable-{flag}",
            action="append",
            default=[],
            metavar=part,
            help=f"make its {what} a run-time parameter",
        )
    add(
        "--rounding",
        type=float,
        help="how far off a closed loop's angles are: 1e-3 for 1.57 (default: 1e-5)",
    )
    add(
        "--joint-order",
        metavar="ORDER",
        help="breadth_first, or the joints' names separated by commas",
    )
    add("--collision", action="store_true", help="make shapes of a URDF's <collision> elements")
    add(
        "--collision-link",
        action="append",
        default=[],
        metavar="LINK",
        help="as --collision, for this link only",
    )
    add("--self-collision", action="store_true", help="let those shapes touch each other")
    add("--ground", action="store_true", help="add the plane z = 0, for shapes to touch")
    add("--xacro", action="store_true", help="expand xacro, though the file is not named *.xacro")
    add(
        "--package-path",
        action="append",
        default=[],
        metavar="DIR",
        help="another folder in which xacro's $(find package) and the viewer look",
    )
    add(
        "--xacro-arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument of a xacro file; implies --xacro",
    )


def given_model(arguments: argparse.Namespace) -> Model:
    options = ModelOptions(
        variable_inertia=arguments.variable_inertia,
        variable_placement=arguments.variable_placement,
        lock=dict(_setting("--lock", text) for text in arguments.lock),
        armature={
            name: _one(name, value)
            for name, value in (_setting("--armature", text) for text in arguments.armature)
        },
    )
    # Those left out keep a .py model's choice.
    for flag in "floating_base", "mimic", "friction", "rounding":
        if (value := getattr(arguments, flag)) is not None:
            options[flag] = value
    if order := arguments.joint_order:
        options["joint_order"] = order if order == "breadth_first" else order.split(",")
    xacro_args = {}
    for text in arguments.xacro_arg:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f'--xacro-arg takes NAME=VALUE, not "{text}"')
        xacro_args[name.removesuffix(":")] = value
    path, collision = arguments.model, arguments.collision or arguments.collision_link
    given = {"xacro": arguments.xacro, "package_paths": arguments.package_path, **options}
    if collision or arguments.self_collision:
        if path.suffix.lower() == ".py" or is_mjcf(path):
            raise ValueError(f"the options for collision apply to URDF, which {path} is not")
        given |= {"collision": collision, "self_collision": arguments.self_collision}
        model = Model.from_urdf(path, xacro_args=xacro_args, **given)
    else:
        model = as_model(path, xacro_args, **given)
    if arguments.ground:
        model.add(Shape(GROUND, "plane"))
    return model


def _setting(flag: str, text: str) -> tuple[str, list[float] | None]:
    name, equals, value = text.rpartition("=")
    try:
        return (name, [float(word) for word in value.split()]) if equals else (text, None)
    except ValueError:
        raise ValueError(f'{flag} {text}: "{value}" is not a number such as 0.25') from None


def _one(name: str, value: list[float] | None) -> float:
    if value is None or len(value) != 1:
        raise ValueError(f"--armature needs one value, as in {name}=0.01")
    return value[0]
