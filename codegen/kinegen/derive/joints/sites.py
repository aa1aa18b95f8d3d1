from kinegen.derive.joints.material_points import material_joint as site_joint

__all__ = ["site_joint"]
