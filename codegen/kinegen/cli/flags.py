"""A model and its options, as the command line gives them."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from kinegen.model.options import ModelOptions
from kinegen.model.records import GROUND
from kinegen.model.soft.model_items import StepOptions
from kinegen.model.soft.shapes import Shape
from kinegen.source import Model, as_model, is_mjcf


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    formats = "a .urdf, a .xacro, an MJCF .xml, or a .py that defines `model`"
    parser.add_argument("model", metavar="MODEL", type=Path, help=formats)
    add = parser.add_argument_group("model options").add_argument
    switch, repeated = partial(add, action="store_true"), partial(add, action="append")
    switch("--floating-base", help="let the root link move freely")
    add("--no-mimic", dest="mimic", action="store_false", help="make mimic joints independent")
    add(
        "--friction",
        action=argparse.BooleanOptionalAction,
        help="count the joints' damping and friction everywhere, or nowhere (default: in steps)",
    )
    repeated(
        "--lock",
        metavar="JOINT[=VALUE]",
        help="hold a joint still; several values are separated by spaces",
    )
    repeated("--armature", metavar="JOINT=VALUE", help="a joint's rotor inertia")
    repeated("--variable-inertia", metavar="LINK", help="make its inertia a run-time parameter")
    repeated("--variable-placement", metavar="JOINT", help="make its origin a run-time parameter")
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
    switch("--collision", help="make shapes of a URDF's <collision> elements")
    repeated("--collision-link", metavar="LINK", help="as --collision, for this link only")
    switch("--self-collision", help="let those shapes touch each other")
    add("--srdf", type=Path, metavar="FILE", help="as --self-collision, without its disabled pairs")
    switch("--ground", help="add the plane z = 0, for shapes to touch")
    add("--max-contacts", type=int, metavar="N", help="the most contacts that one state can have")
    switch("--xacro", help="expand xacro, though the file is not named *.xacro")
    repeated(
        "--package-path",
        metavar="DIR",
        help="another folder in which xacro's $(find package) and the viewer look",
    )
    repeated("--xacro-arg", metavar="NAME=VALUE", help="a xacro file's argument; implies --xacro")


def pop_model(flags: dict[str, Any]) -> Model:
    """Makes the model, and removes its flags. An option left out keeps a .py model's choice."""
    path = flags.pop("model")
    options = {name: flags.pop(name) for name in ModelOptions.__annotations__ if name in flags}
    options["lock"] = dict(_setting("--lock", text) for text in options.get("lock", ()))
    options["armature"] = dict(map(_armature, options.get("armature", ())))
    if order := options.pop("joint_order", None):
        options["joint_order"] = order if order == "breadth_first" else order.split(",")
    options["xacro"] = flags.pop("xacro", False)
    options["xacro_args"] = dict(map(_xacro_argument, flags.pop("xacro_arg", ())))
    options["package_paths"] = flags.pop("package_path", ())
    shapes = {name: flags.pop(name) for name in ("self_collision", "srdf") if name in flags}
    collision = flags.pop("collision", flags.pop("collision_link", []))
    if collision or shapes:
        if path.suffix.lower() == ".py" or is_mjcf(path):
            raise ValueError(f"the options for collision apply to URDF, which {path} is not")
        model = Model.from_urdf(path, collision=collision, **shapes, **options)
    else:
        model = as_model(path, **options)
    if flags.pop("ground", False):
        model.add(Shape(GROUND, "plane"))
    if (max_contacts := flags.pop("max_contacts", None)) is not None:
        model.add(StepOptions(max_contacts=max_contacts))
    return model


def _setting(flag: str, text: str) -> tuple[str, list[float] | None]:
    name, equals, value = text.rpartition("=")
    try:
        return (name, [float(word) for word in value.split()]) if equals else (text, None)
    except ValueError:
        raise ValueError(f'{flag} {text}: "{value}" is not a number such as 0.25') from None


def _armature(text: str) -> tuple[str, float]:
    name, value = _setting("--armature", text)
    if value is None or len(value) != 1:
        raise ValueError(f"--armature needs one value, as in {name}=0.01")
    return name, value[0]


def _xacro_argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f'--xacro-arg takes NAME=VALUE, not "{text}"')
    return name.removesuffix(":"), value
