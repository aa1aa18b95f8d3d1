from kinegen.derive.dynamics.whole_body import control_terms

__all__ = ["control_terms"]
