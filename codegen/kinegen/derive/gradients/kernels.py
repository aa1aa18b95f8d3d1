"""The vector-Jacobian kernel of a routine."""

from __future__ import annotations

from kinegen.derive.tree.tree import Tree
from kinegen.program.statements import Program
from kinegen.program.vjp import vector_jacobian
from kinegen_runtime.package.signature import Role

_CONSTANT = Role.BODY, Role.OFFSET, Role.TARGETS, Role.FLAGS


def gradient(tree: Tree, program: Program) -> Program:
    """By every input, and by the settings if a call can give any of those."""
    own = tree.settings
    has_settings = own.aux.size + own.parameters.size + own.time.size > 0
    constant = _CONSTANT if has_settings else (*_CONSTANT, Role.SETTINGS)
    by = [p.name for p in program.parameters if not p.is_output and p.role not in constant]
    return vector_jacobian(tree, program, by)
