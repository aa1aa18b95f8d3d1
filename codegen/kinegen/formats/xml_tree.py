"""XML as a tree of elements that know their line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from kinegen_runtime import ModelError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list[Element] = field(default_factory=list)
    has_text: bool = False

    def descendants(self) -> Iterator[Element]:
        for child in self.children:
            yield child
            yield from child.descendants()


def read_bytes(path: Path) -> bytes:
    """A file's content, or just enough of it for `parse` to refuse its size."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}") from None


def root_tag(data: bytes | str) -> str | None:
    """That of the first element, even in the XML that MuJoCo reads and expat refuses."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    tags = (found[1] for found in re.finditer(r"(?s)<!--.*?(?:-->|\Z)|<([\w:]+)", text))
    return next(filter(None, tags), None)


def parse(data: bytes | str, source: str) -> Element:
    """Parse without namespace processing, since real files use prefixes they never declare."""
    return _parse(data, source)[0]


def checked(data: bytes | str, source: str) -> bytes | str:
    """The document, without blank lines before it or the NULs that C programs leave after it."""
    return _parse(data, source)[1]


def _parse(data: bytes | str, source: str) -> tuple[Element, bytes | str]:
    if len(data) > MAX_BYTES:
        raise ModelError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MB")
    content = data.lstrip().rstrip("\0 \t\r\n") if isinstance(data, str) else data.lstrip()
    skipped_lines = len(data[: len(data) - len(data.lstrip()) + 1].splitlines()[:-1])
    parser = expat.ParserCreate()
    open_elements = [Element("", {}, 0)]

    def refusal(problem: str) -> ModelError:
        return ModelError(f"{source}:{parser.CurrentLineNumber + skipped_lines}: {problem}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MAX_DEPTH:
            raise refusal(f"elements are nested deeper than the limit of {MAX_DEPTH}")
        element = Element(tag, attributes, parser.CurrentLineNumber + skipped_lines)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def text(characters: str) -> None:
        open_elements[-1].has_text |= not characters.isspace()

    def entity(name: str, *_: object) -> None:
        raise refusal(f'the entity "{name}" is refused; write its text in place')

    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        is_closed = len(open_elements) == 1 and open_elements[0].children
        rest = content[parser.ErrorByteIndex :]
        if is_closed and isinstance(rest, bytes) and not rest.strip(b"\0 \t\r\n"):
            return open_elements[0].children[0], content[: parser.ErrorByteIndex]
        problem = expat.ErrorString(error.code)
        raise refusal(f"invalid XML: {problem}. {_ADVICE.get(problem, '')}".strip()) from None
    except (LookupError, ValueError) as error:
        raise refusal(f"the encoding cannot be read ({error}). Save the file as UTF-8") from None
    return open_elements[0].children[0], content


_ADVICE = {
    expat.errors.XML_ERROR_MISPLACED_XML_PI: "Put the <?xml ...?> declaration first, or remove it",
    expat.errors.XML_ERROR_INVALID_TOKEN: (
        "Check that the file is saved in the encoding it declares (UTF-8 if none), "
        'and look for a stray "&", "<" or curly quote, or "--" inside a comment'
    ),
    expat.errors.XML_ERROR_INCORRECT_ENCODING: "Save the file in the encoding that it declares",
    expat.errors.XML_ERROR_NO_ELEMENTS: "The file is empty or cut short",
    expat.errors.XML_ERROR_SYNTAX: "The file must be XML, with nothing but comments before <robot>",
    expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT: "Only comments may follow the closing </robot>",
    expat.errors.XML_ERROR_TAG_MISMATCH: 'An element above is not closed; look for a missing "/"',
    expat.errors.XML_ERROR_UNCLOSED_TOKEN: "The file is cut short, or a comment is not closed",
}
