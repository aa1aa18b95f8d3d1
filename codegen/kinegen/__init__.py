"""A compiler for robot dynamics: `build` turns a model into a `Robot`."""

# `build`, `export` and `verify` are also subpackages. `api` imports those first, so the functions
# keep the names.
from kinegen import moved as _moved
from kinegen.api import (
    build,
    equations,
    export,
    for_casadi,
    for_jax,
    for_torch,
    generate,
    verify,
    view,
)
from kinegen.formats.denavit_hartenberg import DHRow
from kinegen.model.flexible.cables import Cable2D, Cable3D
from kinegen.model.flexible.modal_links import ModalLink
from kinegen.model.functions import Function
from kinegen.model.items.cable_items import ContactCircleCable2D, JointSliding, JointSliding2D
from kinegen.model.items.connectors import (
    CartesianSpringDamper,
    CoordinateSpringDamper,
    RigidBodySpringDamper,
    SpringDamper,
    TorsionalSpringDamper,
)
from kinegen.model.items.constraints import (
    ConnectorCoordinate,
    ConnectorCoordinateVector,
    ConnectorDistance,
    JointGeneric,
    JointPrismaticX,
    JointRevoluteZ,
    JointRollingDisc,
    JointSpherical,
)
from kinegen.model.items.contacts import RigidContact
from kinegen.model.items.flexible_markers import (
    MarkerBodyBeamShape,
    MarkerBodyCable2DCoordinates,
    MarkerBodyCable2DShape,
    MarkerSuperElementPosition,
    MarkerSuperElementRigid,
)
from kinegen.model.items.laws import ForceLaw, StateEquation
from kinegen.model.items.markers import (
    MarkerBodyMass,
    MarkerBodyPosition,
    MarkerBodyRigid,
    MarkerKinematicTreeRigid,
    MarkerNodeCoordinate,
    MarkerNodeCoordinates,
    MarkerNodeODE1Coordinate,
    MarkerNodePosition,
    MarkerNodeRigid,
    MarkerNodeRotationCoordinate,
    MarkerObjectODE2Coordinates,
)
from kinegen.model.items.nodes import FirstOrderNode, PointMass
from kinegen.model.items.relative_markers import (
    MarkerBodiesRelativeRotationCoordinate,
    MarkerBodiesRelativeTranslationCoordinate,
)
from kinegen.model.items.tendons import Tendon
from kinegen.model.parameters import Parameter
from kinegen.model.records import GROUND, Mimic
from kinegen.model.soft.actuators import Actuator, Muscle, Servo
from kinegen.model.soft.joint_items import (
    DryFriction,
    JointLimit,
    JointSpringDamper,
)
from kinegen.model.soft.model_items import StepOptions
from kinegen.model.soft.shapes import NoContact, Shape, ShapePair
from kinegen.source import Model
from kinegen_runtime import (
    BuildError,
    CoordinateForce,
    Force,
    IkOptions,
    KinegenError,
    Load,
    LoadBuffer,
    MarkerState,
    MassLoad,
    ModelError,
    ModelWarning,
    Pose,
    Robot,
    Run,
    SensorMarker,
    SensorObject,
    SolverError,
    Spheres,
    Torque,
    set_num_threads,
)

_moved.register()

__all__ = [
    "GROUND",
    "Actuator",
    "BuildError",
    "Cable2D",
    "Cable3D",
    "CartesianSpringDamper",
    "ConnectorCoordinate",
    "ConnectorCoordinateVector",
    "ConnectorDistance",
    "ContactCircleCable2D",
    "CoordinateForce",
    "CoordinateSpringDamper",
    "DHRow",
    "DryFriction",
    "FirstOrderNode",
    "Force",
    "ForceLaw",
    "Function",
    "IkOptions",
    "JointGeneric",
    "JointLimit",
    "JointPrismaticX",
    "JointRevoluteZ",
    "JointRollingDisc",
    "JointSliding",
    "JointSliding2D",
    "JointSpherical",
    "JointSpringDamper",
    "KinegenError",
    "Load",
    "LoadBuffer",
    "MarkerBodiesRelativeRotationCoordinate",
    "MarkerBodiesRelativeTranslationCoordinate",
    "MarkerBodyBeamShape",
    "MarkerBodyCable2DCoordinates",
    "MarkerBodyCable2DShape",
    "MarkerBodyMass",
    "MarkerBodyPosition",
    "MarkerBodyRigid",
    "MarkerKinematicTreeRigid",
    "MarkerNodeCoordinate",
    "MarkerNodeCoordinates",
    "MarkerNodeODE1Coordinate",
    "MarkerNodePosition",
    "MarkerNodeRigid",
    "MarkerNodeRotationCoordinate",
    "MarkerObjectODE2Coordinates",
    "MarkerState",
    "MarkerSuperElementPosition",
    "MarkerSuperElementRigid",
    "MassLoad",
    "Mimic",
    "ModalLink",
    "Model",
    "ModelError",
    "ModelWarning",
    "Muscle",
    "NoContact",
    "Parameter",
    "PointMass",
    "Pose",
    "RigidBodySpringDamper",
    "RigidContact",
    "Robot",
    "Run",
    "SensorMarker",
    "SensorObject",
    "Servo",
    "Shape",
    "ShapePair",
    "SolverError",
    "Spheres",
    "SpringDamper",
    "StateEquation",
    "StepOptions",
    "Tendon",
    "Torque",
    "TorsionalSpringDamper",
    "build",
    "equations",
    "export",
    "for_casadi",
    "for_jax",
    "for_torch",
    "generate",
    "set_num_threads",
    "verify",
    "view",
]
