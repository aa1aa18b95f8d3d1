"""Sphinx's settings. The site's root is the repository's, so links hold as they are written."""

import inspect
import re
from pathlib import Path

import kinegen

ROOT = Path(__file__).parents[1]

project = "kinegen"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/*.rst"]
html_theme = "furo"
html_title = "kinegen"
html_show_copyright = False
highlight_language = "text"
myst_heading_anchors = 4

default_role = "py:obj"
napoleon_use_ivar = True
add_module_names = False
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "BaseException, tuple",
}
autodoc_mock_imports = ["casadi", "jax", "PIL", "trimesh", "viser"]
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
python_maximum_signature_line_length = 100


def add_contents(app, name, source):
    """The sidebar has the pages in the order of the README's last link to each, then the rest."""
    if name == root_doc:
        pages = sorted(app.env.found_docs - {name})
        places = {match[1]: match.start() for match in re.finditer(r"\(([\w/]+)\.\w+\)", source[0])}
        pages.sort(key=lambda page: places.get(page, len(source[0])))
        source[0] += "\n".join(["\n\n```{toctree}", ":hidden:", *pages, "```\n"])


def unlink_the_rest(app, name, source):
    """The site has copies of source files, but no folders, nor the pages that lie among them."""

    def kept(link):
        target = (ROOT / name).parent / link[2]
        is_page = app.env.path2doc(str(target.resolve())) in app.env.found_docs
        return link[1] if target.is_dir() or (target.suffix == ".md" and not is_page) else link[0]

    source[0] = re.sub(r"\[([^][]*)]\(([\w./-]+)\)", kept, source[0])


def escape_docstring(app, what, name, thing, options, lines):
    """Docstrings are plain text with names in backticks: |d| is a length, and * a product."""
    for i, line in enumerate(lines):
        line = re.sub(r"(`[^`]*`)|([|*])", lambda part: part[1] or rf"\{part[2]}", line)
        lines[i] = re.sub(r"(`[^`]*`)(\w)?", lambda x: rf"{x[1]}\ {x[2]}" if x[2] else x[1], line)


def hide_item_members(app, what, name, member, skip, options):
    """A model's items are made and added. All but their constructors is the compiler's."""
    owner = getattr(kinegen, app.env.current_document.autodoc_class, None)
    if what == "module" or not getattr(owner, "__module__", "").startswith("kinegen.model."):
        return None
    return skip or not isinstance(inspect.getattr_static(owner, name, None), classmethod)


def setup(app):
    app.connect("source-read", unlink_the_rest)
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", hide_item_members)
    app.connect("autodoc-process-docstring", escape_docstring, priority=100)
