"""The front door. Each function imports the compiler only if it has to run it."""

from __future__ import annotations

import copy
import importlib
import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kinegen.verify  # noqa: F401  Imported later, it would hide the function of its name.
from kinegen.build.output import replacing, write_files
from kinegen.export import LANGUAGES
from kinegen.on_demand import OnDemand
from kinegen.selection import Selection
from kinegen.source import Source, as_model
from kinegen_runtime import BuildError, ModelError, Robot, Run
from kinegen_runtime.errors import listing
from kinegen_runtime.loader import load_robot
from kinegen_runtime.native.library import Library
from kinegen_runtime.package.catalog import GRADIENTS
from kinegen_runtime.package.files import build_record, usable_extensions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from kinegen.bindings.jax_robot import JaxRobot
    from kinegen.bindings.torch_robot import TorchRobot
    from kinegen.casadi_backend.robot import CasadiRobot
    from kinegen.symbolic.terms import Equations
    from kinegen.verify.report import Report
    from kinegen.viewer.page import Viewer

_SKIP_VERIFYING = "--no-verify (verify=False) writes it unchecked"


def build(
    model: Source,
    *,
    features: Iterable[str] = (),
    functions: Iterable[str] | None = None,
    float32: bool = False,
) -> Robot:
    """A new robot for this CPU. Each method compiles when it is first called, and is then cached.

    `model` is a `Model`, or the path of a `.urdf`, a `.xacro`, an MJCF `.xml`, or a `.py` that
    defines `model`. `functions` names methods to compile now, as a control loop needs. Without it,
    `features` compiles all the usual ones now, with "derivatives", "gradients" or "identification".
    With `float32` the robot computes in single precision and returns it, and a batch has twice the
    SIMD lanes.
    """
    model, selection = copy.deepcopy(as_model(model)), Selection.of(features, functions)
    library = Library(OnDemand(model, float32=bool(float32), features=selection.features))
    if selection.features or selection.functions:
        library.load([kernel.name for kernel in selection.of_robot(library.manifest)])
    return Robot._of(library, library.manifest.settings.defaults)


def generate(
    model: Source,
    directory: str | os.PathLike[str] = ".",
    *,
    name: str | None = None,
    features: Iterable[str] = (),
    functions: Iterable[str] | None = None,
    native: bool = False,
    float32: bool = False,
    verify: bool = False,
) -> Path:
    """Write and compile the Python package `directory/name`, and return its path.

    `name.load()` then gives a robot without SymPy or a compiler. The package runs on any CPU of
    this architecture, with the widest vectors that it finds, unless `native` ties it to this one.
    It holds the usual methods and those of the `features`, or only the `functions`. `float32` is
    as in `build`. With `verify`, a package that fails `kinegen.verify` raises `BuildError` and is
    not written.
    """
    from kinegen.emit.names import package_name
    from kinegen.pipeline import make_package

    model, selection = as_model(model), Selection.of(features, functions)
    name = package_name(model.name, name)
    with replacing(Path(directory, name)) as draft:
        make_package(model, draft, name, selection, native=native, float32=bool(float32))
        if verify:
            _verify_package(draft, model)
    return Path(directory, name)


def export(
    model: Source,
    directory: str | os.PathLike[str],
    *,
    lang: str = "c",
    name: str | None = None,
    features: Iterable[str] = (),
    functions: Iterable[str] | None = None,
    float32: bool = False,
    verify: bool = False,
) -> Path:
    """Write a self-contained library with a self-test into `directory`, and return its path.

    `lang` is "c", "cpp", "rust" or "cuda", and `name` starts every C symbol. `functions` names the
    only ones to export. With `float32`, README.md and manifest.json give the measured error. With
    `verify`, C that disagrees with the reference raises `BuildError` and is not written.
    """
    from kinegen.export.naming import export_name
    from kinegen.export.pipeline import make_export

    if lang not in LANGUAGES:
        raise ValueError(f"unknown language {lang!r}; choose from {listing(LANGUAGES)}")
    model, selection = as_model(model), Selection.of(features, functions)
    if GRADIENTS in selection.features:
        raise ValueError(
            f'the feature "{GRADIENTS}" serves JAX and PyTorch, and cannot be exported. '
            'The feature "derivatives" can'
        )
    name = export_name(model.name, name, lang)
    with replacing(Path(directory)) as draft:
        files, subject = make_export(model, name, selection, lang=lang, float32=float32)
        if verify:
            from kinegen.verify.trial import verify_subject

            _accept(verify_subject(subject, model))
        write_files(files, draft)
    return Path(directory)


def verify(robot: Robot, model: Source, *, samples: int = 4, seed: int = 0) -> Report:
    """Compare every kernel of a robot, in single calls and batches and with loads, against a
    NumPy reference that shares no mechanics with the compiler. The report prints as a table.
    """
    from kinegen.verify import trial as verification

    return verification.verify(robot, as_model(model), samples, seed)


def equations(model: Source, *, gravity: Sequence[Any] | None = None) -> Equations:
    """A model's equations as SymPy matrices, which print as text and in Jupyter as LaTeX.

    Run-time parameters are symbols, and `gravity` may hold symbols too. Nothing is compiled.
    """
    from kinegen.symbolic import equations as symbolic

    if (model := as_model(model))._flexible:
        raise ModelError("a model with flexible bodies has no closed-form equations")
    return symbolic.equations(model, gravity)


def for_jax(robot: Robot) -> JaxRobot:
    """A robot with its present settings, whose methods take and give JAX's arrays.

    They work under `jit`, `vmap`, `grad` and `scan` on the CPU. A row that fails gives NaN.
    """
    _import_extra("jax", "for_jax", "jax")
    from kinegen.bindings.jax_robot import JaxRobot

    return JaxRobot(robot)


def for_torch(robot: Robot) -> TorchRobot:
    """A robot with its present settings, whose methods take and give PyTorch's tensors.

    They work with autograd, `vmap` and `torch.compile` on the CPU. A row that fails gives NaN.
    """
    _import_extra("torch", "for_torch", "torch")
    from kinegen.bindings.torch_robot import TorchRobot

    return TorchRobot(robot)


def for_casadi(model: Source, *, singular: bool = False) -> CasadiRobot:
    """A model with the methods of `Robot`, which take and give CasADi's SX and MX.

    Its expressions are CasADi's own, with derivatives of any order. Nothing is compiled. Where
    contacts or constraints lose rank at a singular position they give NaN, unless `singular`
    asks for the much larger expressions that hold there too.
    """
    _import_extra("casadi", "for_casadi", "casadi")
    from kinegen.casadi_backend.robot import CasadiRobot

    return CasadiRobot(as_model(model), singular=singular)


def view(
    model: Source,
    run: Run | str | os.PathLike[str] | None = None,
    *,
    q: ArrayLike | None = None,
    host: str = "127.0.0.1",
    port: int = 8080,
    browser: bool = True,
    block: bool = True,
) -> Viewer:
    """Serve a 3D page of a model, with sliders that start at `q`, or playing a `run` or its file.

    It opens a `browser` and serves until Ctrl-C. Without `block` it returns at once, and serves
    until the viewer's `close()`. A `port` of 0 is any free one, and a taken one raises `OSError`.
    """
    _import_extra("view", "the viewer", "viser", "trimesh")
    import webbrowser

    from kinegen.viewer import looks, page, playback, server

    if run is not None and q is not None:
        raise ValueError("give a run to play or a q to start the sliders at, but not both")
    model, run = as_model(model), None if run is None else playback.checked_run(run)
    server.require_free(host, port)
    robot = build(model)
    viewer = page.Viewer(model, robot, looks.looks_of(model), run, q, (host, port))
    if browser:  # One that runs in the terminal returns only when it ends.
        threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    if block:
        print(f"serving {viewer.url} until Ctrl-C", flush=True)
        viewer.wait()
    return viewer


def _import_extra(extra: str, user: str, *packages: str) -> None:
    try:
        for package in packages:
            importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'{user} needs the extra "{extra}": pip install {" ".join(packages)} ({error})',
            name=error.name,
        ) from None


def _verify_package(package: Path, model: Source) -> None:
    """With each of its extensions that this CPU can run."""
    for choice in range(len(usable_extensions(build_record(package)))):
        try:
            robot = load_robot(package, choice)
        except BuildError as error:
            raise BuildError(f"nothing was written: {error}. {_SKIP_VERIFYING}") from None
        _accept(verify(robot, model), warns=choice == 0)


def _accept(report: Report, *, warns: bool = True) -> None:
    """Raise if a check failed, and warn of what could not be checked."""
    if not report.passed:
        raise BuildError(
            "the compiled code disagrees with the reference, so nothing was written. Look at CC "
            f"and KINEGEN_CFLAGS; {_SKIP_VERIFYING}.\n{report}"
        )
    for what in report.unchecked if warns else ():
        warnings.warn(f"not verified: {what}", RuntimeWarning, stacklevel=3)
