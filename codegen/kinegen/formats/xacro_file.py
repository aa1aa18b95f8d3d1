"""Expands xacro, in a child process with limits. This runs the Python expressions that it holds."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.parsers import expat

from kinegen.formats import child_process, ros_packages, xml_tree
from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion

#: Of processor time and of memory. A model of 500 joints with ten macros each takes about 1 s.
MAX_SECONDS, MAX_MEGABYTES = 10.0, 1024
_PAST_LIMIT = (
    "the expansion passes the limit of {}. Look for a macro or property that doubles at each "
    "level, or run xacro on the file first"
)

#: Advice on an error, by the words in xacro's message.
_ADVICE = {
    "unknown macro name": "Define the macro before it is used, or include the file that does",
    "is not defined": "Define it with <xacro:property>, or include the file that does",
    "No such file": "A relative name starts from the folder of the file that holds it",
    "environment variable": "Set it, or give it a default with $(optenv NAME default)",
    "Undefined parameters": "Give each where the macro is called, or a default as in name:=1",
    "Invalid parameter": "Add it to the macro's params, or remove it from the call",
    "invalid expression": "Close the bracket, or write $${ or $$( for the characters themselves",
    "when evaluating expression": "Correct that expression, or the values that it uses",
}


class _Arguments(dict[str, str]):
    """Notes which names the file asks for, since xacro ignores a misspelled one."""

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.asked: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return super().__getitem__(name)

    def __missing__(self, name: str) -> str:
        raise ModelError(
            f'the argument "{name}" has no value. '
            f'Pass xacro_args={{"{name}": ...}} (--xacro-arg {name}=VALUE)'
        )


def expand(
    data: bytes | str, path: Path, arguments: Mapping[str, object], folders: Sequence[Path]
) -> tuple[str, list[str]]:
    """The URDF that the content of `path` stands for, and warnings."""
    texts = {
        name: str(x).lower() if isinstance(x, bool) else str(x) for name, x in arguments.items()
    }
    absolute = [folder.absolute() for folder in folders]
    expansion = partial(_expand, data, path, texts, absolute, (MAX_SECONDS, MAX_MEGABYTES))
    # NumPy's threads would reserve much of the memory.
    return child_process.call(path, expansion, OPENBLAS_NUM_THREADS="1")


def _expand(
    data: bytes | str,
    path: Path,
    texts: dict[str, str],
    folders: list[Path],
    limits: tuple[float, int],
) -> tuple[str, list[str]]:
    """In the child process."""
    xacro: Any = import_module("xacro")
    xacro.init_stacks(str(path.absolute()))
    _replace_lookups(
        xacro, cache(partial(ros_packages.find, file=path.absolute(), folders=folders))
    )
    document, arguments = _document(data, str(path)), _Arguments(texts)
    _limit(*limits)
    try:
        xacro.process_doc(document, mappings=arguments)
        text = document.toxml()
    except Exception as error:  # The file's expressions can raise anything.
        files, macros = xacro.filestack, xacro.macrostack
        file = f" in {files[-1]}" if len(files) > 1 else ""
        macro = f' in the macro "{macros[-1].body.getAttribute("name")}"' if macros else ""
        raise ModelError(f"{path}: xacro failed{file}{macro}: {_explained(error)}") from None
    return text, [
        f'{path} does not use the argument "{name}".{suggestion(name, arguments.asked)}'
        for name in sorted(texts.keys() - arguments.asked)
    ]


def _limit(seconds: float, megabytes: int) -> None:
    def stop(*_: object) -> None:
        raise ModelError(_PAST_LIMIT.format(f"{seconds:g} s of processor time"))

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.5)  # Again, if xacro ignores the error.
    with contextlib.suppress(ValueError):  # A lower limit is in force.
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)


def _replace_lookups(xacro: Any, package: Callable[[str], Path]) -> None:
    """Replaces the functions with which xacro finds packages and included files."""
    locate, match, parse = xacro.abs_filename_spec, xacro.get_include_files, xacro.parse

    def beside_link_or_target(name: str) -> str:
        beside_target = Path(xacro.filestack[-1]).resolve().parent / name
        is_there = not os.path.exists(locate(name)) and beside_target.exists()
        return str(beside_target if is_there else locate(name))

    def included_files(name: str, symbols: Any) -> Any:
        """A file that exists is no pattern, even in a folder such as "robots [2]"."""
        file = beside_link_or_target(xacro.eval_text(name, symbols))
        return [file] if os.path.exists(file) else match(name, symbols)

    def parse_included(_: None, file: str) -> Any:
        """An optional include catches xacro's own error for a missing file."""
        exists = os.path.exists(file)
        return _document(xml_tree.read_bytes(Path(file)), file) if exists else parse(None, file)

    substitutions: Any = import_module("xacro.substitution_args")
    substitutions._eval_find = substitutions._eval_dict["find"] = lambda name: str(package(name))
    xacro.abs_filename_spec, xacro.get_include_files = beside_link_or_target, included_files
    xacro.parse = parse_included


def _document(data: bytes | str, source: str) -> minidom.Document:
    content = xml_tree.checked(data, source)
    try:
        return minidom.parseString(content)
    except expat.ExpatError as error:
        raise ModelError(
            f"{source}: invalid XML: {error}. Declare each prefix on <robot>, "
            'as in xmlns:xacro="http://www.ros.org/wiki/xacro"'
        ) from None


def _explained(error: Exception) -> str:
    cause = error
    while isinstance(inner := getattr(cause, "exc", None), Exception):
        cause = inner
    if isinstance(cause, ModelError):
        return str(cause)
    if isinstance(cause, MemoryError):
        return _PAST_LIMIT.format(
            f"{resource.getrlimit(resource.RLIMIT_DATA)[0] >> 20} MB of memory"
        )
    if isinstance(cause, RecursionError):
        return (
            "the recursion goes too deep. Look for a file that includes itself, "
            "or a macro that calls itself with no <xacro:if> to stop it"
        )
    # Around some errors xacro puts their class and a second copy of their text.
    is_repeated = isinstance(cause, OSError) or "<class" in str(error)
    problem = " ".join(str(cause if is_repeated else error).split())
    problem = re.sub(r"\[Errno \d+\] ", "", problem)
    advice = next((advice for words, advice in _ADVICE.items() if words in problem), None)
    return f"{problem}. {advice}" if advice else problem
