"""The `kinegen` command. A subcommand passes the flags that were given on as keywords."""

from __future__ import annotations

import io
import sys
import warnings
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kinegen import api
from kinegen.build.cache import Cache
from kinegen.cli.flags import add_model_arguments, pop_model
from kinegen.cli.summary import summary
from kinegen.export import LANGUAGES
from kinegen_runtime import KinegenError, ModelWarning
from kinegen_runtime.loader import load_robot
from kinegen_runtime.package.catalog import FEATURES


def main(argv: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(argv))
    command = flags.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(command(**flags) or 0)
    except BrokenPipeError:
        return 1
    except (KinegenError, ValueError, OSError, ImportError) as error:
        print(f"kinegen: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _generate(**flags: Any) -> None:
    """Write and compile a Python package that needs no SymPy or compiler."""
    _write(api.generate, flags)


def _export(**flags: Any) -> None:
    """Write a self-contained C library, C++ library, Rust crate or CUDA header."""
    readme = (_write(api.export, flags) / "README.md").read_text("utf-8")
    print(readme.partition("\n## Error of float32\n")[2], end="")


def _write(writer: Callable[..., Path], flags: dict[str, Any]) -> Path:
    model, directory = pop_model(flags), flags.pop("output")
    folder = writer(model, directory, **flags)
    print(f"wrote {folder}")
    if flags["verify"]:
        print("verified against the reference")
    return folder


def _verify(package: Path | None = None, **flags: Any) -> int:
    """Compare every kernel with an independent reference."""
    model = pop_model(flags)
    report = api.verify(load_robot(package) if package else api.build(model, **flags), model)
    print(report)
    return int(not report.passed)


def _info(**flags: Any) -> None:
    """Print the tree, coordinates, limits, masses and warnings, without compiling."""
    warnings.simplefilter("ignore", ModelWarning)  # The summary holds them.
    print(summary(pop_model(flags)))


def _draw(output: str, **flags: Any) -> None:
    """Save a picture of the links, connectors, constraints and markers."""
    robot = api.build(pop_model(flags))
    robot.draw(path=output, **flags)
    print(f"wrote {output}")


def _view(**flags: Any) -> None:
    """Show the robot in a browser, with a slider for each joint, or play a saved run."""
    model = pop_model(flags)
    api.view(model, **flags)


def _equations(latex: bool = False, **flags: Any) -> None:
    """Print the equations of motion, positions and Jacobians."""
    equations = api.equations(pop_model(flags))
    print(equations.latex() if latex else equations)


def _cache(action: str) -> None:
    """Show or empty the cache of compiled robots."""
    cache = Cache.chosen()
    files = cache.files()
    robots = f"{sum(name.endswith('.robot') for name in files)} robot(s)"
    if action == "clear":
        cache.clear()
        print(f"removed {robots} from {cache.folder}")
    else:
        size = sum(file.st_size for file in files.values())
        print(f"{cache.folder}: {robots}, {size / 1e6:.1f} MB of at most {cache.limit / 1e6:g}")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="kinegen", description="A compiler for robot dynamics.")
    parser.add_argument("--version", action="version", version=f"kinegen {version('kinegen')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., int | None], *, model: bool = True) -> Callable[..., object]:
        """Adds a subcommand, and returns its `add_argument`."""
        name, text = run.__name__.lstrip("_"), run.__doc__
        sub = commands.add_parser(name, help=text, description=text, argument_default=SUPPRESS)
        sub.set_defaults(command=run)
        if model:
            add_model_arguments(sub)
        return sub.add_argument

    generate, export, verify = command(_generate), command(_export), command(_verify)
    parent = "the folder that gets the package (default: generated)"
    generate("-o", "--output", metavar="DIR", default="generated", help=parent)
    generate("--name", help="the package's name (default: from the robot's)")
    generate("--native", action="store_true", help="tune to this CPU, and refuse lesser ones")
    export("--lang", required=True, choices=LANGUAGES)
    export("-o", "--output", metavar="DIR", required=True, help="the library's own folder")
    export("--name", help="what its symbols start with (default: from the robot's)")
    export("--float32", action="store_true", help="use single precision, and report its error")
    for add in generate, export:
        add(
            "--function",
            dest="functions",
            action="append",
            metavar="F",
            help="only this one; repeat it for more",
        )
        add(
            "--no-verify",
            dest="verify",
            action="store_false",
            default=True,
            help="do not compare the compiled code with the reference",
        )
    verify("--package", type=Path, metavar="DIR", help="check a generated package, not a build")
    for add in generate, verify:
        add("--float32", action="store_true", help="compute in single precision")
    for add in generate, export, verify:
        add("--feature", dest="features", action="append", choices=FEATURES)
    command(_info)
    command(_equations)("--latex", action="store_true", help="print LaTeX, not text")

    draw = command(_draw)
    draw("-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf")
    draw("--q", nargs="+", type=float, help="the configuration (default: the reference)")
    draw("--view", nargs=2, type=float, metavar=("ELEVATION", "AZIMUTH"), help="in degrees")
    draw("--no-markers", dest="show_markers", action="store_false", help="leave markers out")
    draw("--cubes", dest="simplified", action="store_false", help="cubes in place of crosses")
    draw("--marker-size", type=float, metavar="METRES", help="the width of a marker")
    draw("--marker-color", metavar="COLOR", help="any colour that matplotlib knows")
    draw("--show-basis", action="store_true", help="draw the axes of each oriented marker")
    draw("--basis-size", type=float, metavar="METRES", help="the length of those axes")
    draw("--show-numbers", action="store_true", help="write each marker's id")
    draw("--show-names", action="store_true", help="write each marker's name")

    view = command(_view)
    view("--run", type=Path, metavar="FILE", help="a run saved as .npz")
    view("--q", nargs="+", type=float, help="where the sliders start (default: the reference)")
    view("--port", type=int, help="0 takes a free one (default: 8080)")
    view("--host", help="the address to listen on (default: 127.0.0.1)")
    view("--no-browser", dest="browser", action="store_false", help="only print the address")

    command(_cache, model=False)("action", choices=("info", "clear"))
    return parser


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"kinegen: warning: {message}", file=sys.stderr)
