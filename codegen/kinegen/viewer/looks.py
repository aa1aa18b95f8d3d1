"""What a model looks like: the visuals of the file that it was read from, and its shapes."""

from __future__ import annotations

import warnings

from kinegen.formats.documents import MjcfDocument, UrdfDocument
from kinegen.formats.mjcf.compiled import compile_source
from kinegen.model.records import GROUND
from kinegen.model.soft.shapes import Shape
from kinegen.source import Model
from kinegen.viewer import mjcf_looks, urdf_looks
from kinegen.viewer.surfaces import Looks, surface_of
from kinegen_runtime import ModelError, ModelWarning


def looks_of(model: Model) -> Looks:
    """Warns once of all the shapes that cannot be shown."""
    looks = _of_document(model._document)
    geoms, planes = [shape.geom for shape in model._assembly.of_type(Shape)], []
    if any(geom.link is not GROUND for geom in geoms):
        looks.collisions = {}
    visible = set(looks.visuals)
    for geom in geoms:
        if geom.kind == "plane" and geom.link is GROUND:
            planes.append(geom.placement.matrix)
            continue
        looks.collisions.setdefault(geom.link, []).append(surface := surface_of(geom))
        # The file has no visual for what was added to it, such as a table or a loose box.
        if visible and geom.name not in looks.shapes and geom.link not in visible - {GROUND}:
            looks.visuals.setdefault(geom.link, []).append(surface)
    looks.has_terrain |= any(geom.heights for geom in geoms)
    looks.planes = looks.planes or planes
    if looks.problems:
        first, *others = looks.problems
        more = f", and {len(others)} more shape(s) cannot be shown" if others else ""
        where = ". If meshes are in another folder, give it in package_paths= (--package-path)"
        advice = where if isinstance(model._document, UrdfDocument) else ""
        message = f"{first}{more}. Bars stand for the links that lack a visual{advice}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    return looks


def _of_document(document: UrdfDocument | MjcfDocument | None) -> Looks:
    if isinstance(document, UrdfDocument):
        return urdf_looks.read(document)
    if document is None or document.source is None:
        return Looks()
    try:
        return mjcf_looks.read(compile_source(document.source))
    except ModelError as error:
        return Looks(problems=[str(error)])
