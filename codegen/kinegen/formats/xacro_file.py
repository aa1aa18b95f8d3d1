"""Expands xacro. This runs the Python expressions that it holds."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, cast
from xml.dom import minidom
from xml.parsers import expat

from kinegen.formats import ros_packages, xml_tree
from kinegen_runtime import ModelError
from kinegen_runtime.errors import suggestion

#: Uses of a macro, a block or an include, and the elements that they copy. A model of 500 joints
#: with ten macros each stays within both, and reaching either takes a few seconds.
MAX_USES = 10_000
MAX_ELEMENTS = 100_000

#: What to do about a fault, by words in xacro's message.
_CURES = {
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

    def __init__(self, given: Mapping[str, object]) -> None:
        for name, value in given.items():
            self[name] = str(value).lower() if isinstance(value, bool) else str(value)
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
    xml_tree.parse(data, str(path))  # Holds the source to the same limits as a URDF.
    document, texts = _document(data, str(path)), _Arguments(arguments)
    expansion = _Expansion(path.absolute(), [folder.absolute() for folder in folders])
    try:
        expansion.xacro.process_doc(document, mappings=texts)
        text = document.toxml()
    except Exception as error:  # The file's expressions can raise anything.
        raise ModelError(f"{path}: xacro failed{expansion.place}: {_explained(error)}") from None
    return text, [
        f'{path} does not use the argument "{name}".{suggestion(name, texts.asked)}'
        for name in sorted(arguments.keys() - texts.asked)
    ]


class _Expansion:
    """A private copy of the xacro module, with our ways to find files and our limits.

    xacro keeps its state in globals. With a copy each, expansions disturb neither one another nor
    the program's own use of xacro.
    """

    def __init__(self, path: Path, folders: Sequence[Path]) -> None:
        spec: Any = find_spec("xacro")
        self.xacro = cast(Any, module_from_spec(spec))
        spec.loader.exec_module(self.xacro)
        self.xacro.init_stacks(str(path))
        self._package = cache(partial(ros_packages.find, file=path, folders=folders))
        self._uses = self._elements = self._characters = 0
        # None of these is on the way of a macro's recursion, which may thus go as deep as in xacro.
        wrappers: dict[str, Callable[..., Any]] = {
            "abs_filename_spec": self._locate,
            "eval_extension": self._substitute,
            "eval_text": self._evaluate,
            "get_include_files": self._included_files,
            "parse": self._parse_included,
            "replace_node": self._replace,
            "resolve_macro": self._resolve_macro,
        }
        for name, wrapper in wrappers.items():
            setattr(self.xacro, name, partial(wrapper, getattr(self.xacro, name)))
        self.xacro.load_yaml = self._load_yaml
        self.xacro._global_symbols = self.xacro.create_global_symbols()

    @property
    def place(self) -> str:
        """Where the expansion has got to."""
        files, macros = self.xacro.filestack, self.xacro.macrostack
        file = f" in {files[-1]}" if len(files) > 1 else ""
        return file + (f' in the macro "{macros[-1].body.getAttribute("name")}"' if macros else "")

    def _locate(self, original: Callable[[str], str], name: str) -> str:
        """Beside the current file. If that is a symbolic link, then beside its target too."""
        beside_target = Path(self.xacro.filestack[-1]).resolve().parent / name
        if not os.path.exists(original(name)) and beside_target.exists():
            return str(beside_target)
        return original(name)

    def _substitute(self, original: Callable[[str], str], text: str) -> str:
        package = re.fullmatch(r"\$\(\s*find\s+(\S+)\s*\)", text)
        return str(self._package(package[1])) if package else original(text)

    def _included_files(self, original: Callable[..., Any], name: str, symbols: Any) -> Any:
        """A file that exists is no pattern, though its folder be called "robots [2]"."""
        file = self.xacro.abs_filename_spec(self.xacro.eval_text(name, symbols))
        return [file] if os.path.exists(file) else original(name, symbols)

    def _parse_included(self, original: Callable[..., Any], _: None, file: str) -> Any:
        if not os.path.exists(file):
            return original(None, file)  # Fails in the way that an optional include forgives.
        document = _document(xml_tree.read_bytes(Path(file)), file)
        self._count(document)
        return document

    def _load_yaml(self, name: str) -> Any:
        """xacro's own would teach its tags for units to every reader of YAML in the process."""
        import yaml

        loader: Any = type("Loader", (yaml.SafeLoader,), {})
        for unit in self.xacro.ConstructUnits:
            loader.add_constructor(unit.value.tag, unit.constructor)
        with open(self.xacro.abs_filename_spec(name), "rb") as file:
            return self.xacro.YamlListWrapper.wrap(yaml.load(file, loader))

    def _resolve_macro(self, original: Callable[..., Any], *arguments: Any) -> Any:
        macros, symbols, macro = original(*arguments)
        self._count(macro.body)
        return macros, symbols, macro

    def _replace(self, original: Callable[..., None], node: Any, by: Any, **options: bool) -> None:
        if node.nodeName == "xacro:insert_block":
            self._count(by)
        original(node, by, **options)

    def _count(self, copied: Any) -> None:
        self._uses += 1
        if self._uses > MAX_USES:
            raise _endless(f"{MAX_USES} uses of macros, blocks and includes")
        self._elements += 1 + len(copied.getElementsByTagName("*"))
        if self._elements > MAX_ELEMENTS:
            raise _endless(f"{MAX_ELEMENTS} elements")

    def _evaluate(self, original: Callable[..., Any], text: str, symbols: Any) -> Any:
        value = original(text, symbols)
        if isinstance(value, str | list | tuple):
            self._characters += len(value)
        if self._characters > xml_tree.MAX_BYTES:
            raise _endless(f"{xml_tree.MAX_BYTES // 2**20} MB of text")
        return value


def _endless(limit: str) -> ModelError:
    return ModelError(
        f"the expansion passes the limit of {limit}. Look for a macro or property that doubles "
        "at each level, or run xacro on the file first"
    )


def _document(data: bytes | str, source: str) -> minidom.Document:
    try:
        return minidom.parseString(xml_tree.trimmed(data))
    except (expat.ExpatError, LookupError, ValueError) as error:
        xml_tree.parse(data, source)  # It explains every fault but this one.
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
    if isinstance(cause, RecursionError):
        return (
            "the recursion goes too deep. Look for a file that includes itself, "
            "or a macro that calls itself with no <xacro:if> to stop it"
        )
    # Around some errors xacro puts their class and a second copy of their text.
    is_repeated = isinstance(cause, OSError) or "<class" in str(error)
    problem = " ".join(str(cause if is_repeated else error).split())
    problem = re.sub(r"\[Errno \d+\] ", "", problem)
    cure = next((cure for words, cure in _CURES.items() if words in problem), None)
    return f"{problem}. {cure}" if cure else problem
