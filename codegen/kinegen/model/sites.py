from kinegen.model.material_points import CablePoint, MeshPoint
from kinegen.model.material_points import MaterialPoint as Site

__all__ = ["CablePoint", "MeshPoint", "Site"]
