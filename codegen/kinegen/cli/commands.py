"""The `kinegen` command."""

from __future__ import annotations

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from kinegen import api
from kinegen.build.cache import Cache
from kinegen.cli.flags import add_model_arguments, given_model
from kinegen.cli.summary import summary
from kinegen.export import LANGUAGES
from kinegen_runtime import KinegenError, ModelWarning
from kinegen_runtime.loader import load_robot
from kinegen_runtime.package.catalog import FEATURES


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(arguments.run(arguments) or 0)
    except BrokenPipeError:
        return 1
    except (KinegenError, ValueError, OSError, ImportError) as error:
        print(f"kinegen: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _generate(arguments: argparse.Namespace) -> None:
    """Write and compile a Python package that needs no SymPy or compiler."""
    package = api.generate(
        given_model(arguments),
        arguments.output,
        name=arguments.name,
        features=arguments.feature,
        functions=arguments.function,
        native=arguments.native,
        float32=arguments.float32,
        verify=arguments.verify,
    )
    _say_written(package, arguments)


def _export(arguments: argparse.Namespace) -> None:
    """Write a self-contained C library, C++ library or Rust crate."""
    folder = api.export(
        given_model(arguments),
        arguments.output,
        lang=arguments.lang,
        name=arguments.name,
        features=arguments.feature,
        functions=arguments.function,
        float32=arguments.float32,
        verify=arguments.verify,
    )
    _say_written(folder, arguments)
    if arguments.float32:
        readme = (folder / "README.md").read_text("utf-8")
        print(readme.partition("\n## Error of float32\n")[2], end="")


def _say_written(folder: Path, arguments: argparse.Namespace) -> None:
    print(f"wrote {folder}")
    if arguments.verify:
        print("verified against the reference")


def _verify(arguments: argparse.Namespace) -> int:
    """Compare every kernel with an independent reference."""
    model = given_model(arguments)
    if arguments.package:
        robot = load_robot(arguments.package)
    else:
        robot = api.build(model, features=arguments.feature, float32=arguments.float32)
    report = api.verify(robot, model)
    print(report)
    return int(not report.passed)


def _info(arguments: argparse.Namespace) -> None:
    """Print the tree, coordinates, limits, masses and warnings, without compiling."""
    warnings.simplefilter("ignore", ModelWarning)  # The summary holds them.
    print(summary(given_model(arguments)))


def _draw(arguments: argparse.Namespace) -> None:
    """Save a picture of the links, connectors, constraints and markers."""
    settings = {name: getattr(arguments, name) for name in arguments.settings}
    given = {name: value for name, value in settings.items() if value is not None}
    api.build(given_model(arguments)).draw(arguments.q, arguments.output, **given)
    print(f"wrote {arguments.output}")


def _view(arguments: argparse.Namespace) -> None:
    """Show the robot in a browser, with a slider for each joint, or play a saved run."""
    options = {name: getattr(arguments, name) for name in ("q", "host", "port", "browser")}
    api.view(given_model(arguments), arguments.played, **options)


def _equations(arguments: argparse.Namespace) -> None:
    """Print the equations of motion, positions and Jacobians."""
    equations = api.equations(given_model(arguments))
    print(equations.latex() if arguments.latex else equations)


def _cache(arguments: argparse.Namespace) -> None:
    """Show or empty the cache of compiled robots."""
    cache = Cache.chosen()
    files = cache.files()
    robots = f"{sum(name.endswith('.robot') for name in files)} robot(s)"
    if arguments.action == "clear":
        cache.clear()
        print(f"removed {robots} from {cache.folder}")
    else:
        size = sum(file.st_size for file in files.values())
        print(f"{cache.folder}: {robots}, {size / 1e6:.1f} MB of at most {cache.limit / 1e6:g}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kinegen", description="A compiler for robot dynamics.")
    parser.add_argument("--version", action="version", version=f"kinegen {version('kinegen')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], int | None], *, model: bool = True
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            run.__name__.lstrip("_"), help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run)
        if model:
            add_model_arguments(sub)
        return sub

    generate = command(_generate)
    generate.add_argument(
        "-o",
        "--output",
        default="generated",
        metavar="DIR",
        help="the folder that gets the package (default: generated)",
    )
    generate.add_argument("--name", help="the package's name (default: from the robot's)")
    generate.add_argument(
        "--native", action="store_true", help="tune to this CPU, and refuse lesser ones"
    )
    export = command(_export)
    export.add_argument("--lang", required=True, choices=LANGUAGES)
    export.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the library's own folder"
    )
    export.add_argument("--name", help="what its symbols start with (default: from the robot's)")
    export.add_argument(
        "--float32", action="store_true", help="use single precision, and report its error"
    )
    for sub in generate, export:
        sub.add_argument(
            "--function", action="append", metavar="F", help="only this one; repeat it for more"
        )
        sub.add_argument(
            "--no-verify",
            dest="verify",
            action="store_false",
            help="do not compare the compiled code with the reference",
        )
    verify = command(_verify)
    verify.add_argument(
        "--package",
        type=Path,
        metavar="DIR",
        help="a generated package to check, instead of a build",
    )
    for sub in generate, verify:
        sub.add_argument("--float32", action="store_true", help="compute in single precision")
    for sub in generate, export, verify:
        sub.add_argument("--feature", action="append", default=[], choices=FEATURES)
    command(_info)
    command(_equations).add_argument("--latex", action="store_true", help="print LaTeX, not text")
    _add_draw_arguments(command(_draw))
    _add_view_arguments(command(_view))
    command(_cache, model=False).add_argument("action", choices=("info", "clear"))
    return parser


def _add_draw_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf")
    add("--q", nargs="+", type=float, help="the configuration (default: the reference)")
    settings = [
        add("--view", nargs=2, type=float, metavar=("ELEVATION", "AZIMUTH"), help="in degrees"),
        add("--no-markers", dest="show_markers", action="store_false", help="leave markers out"),
        add("--cubes", dest="simplified", action="store_false", help="cubes in place of crosses"),
        add("--marker-size", type=float, metavar="METRES", help="the width of a marker"),
        add("--marker-color", metavar="COLOR", help="any colour that matplotlib knows"),
        add("--show-basis", action="store_true", help="draw the axes of each oriented marker"),
        add("--basis-size", type=float, metavar="METRES", help="the length of those axes"),
        add("--show-numbers", action="store_true", help="write each marker's id"),
        add("--show-names", action="store_true", help="write each marker's name"),
    ]
    parser.set_defaults(settings=[setting.dest for setting in settings])


def _add_view_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--run", dest="played", type=Path, metavar="FILE", help="a run saved as .npz")
    add("--q", nargs="+", type=float, help="where the sliders start (default: the reference)")
    add("--port", type=int, default=8080, help="0 takes a free one (default: 8080)")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"kinegen: warning: {message}", file=sys.stderr)
