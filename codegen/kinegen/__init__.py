"""A compiler for robot dynamics: `build` turns a model into a `Robot`."""

# `build` and `export` are also subpackages. `api` imports those first, so the functions keep the
# names.
from kinegen.api import build, export, generate, verify
from kinegen.model.builder import Model
from kinegen.model.denavit_hartenberg import DHRow
from kinegen.model.records import GROUND, Mimic
from kinegen_runtime import (
    BuildError,
    Force,
    IkOptions,
    KinegenError,
    Load,
    LoadBuffer,
    MassLoad,
    ModelError,
    ModelWarning,
    Pose,
    Robot,
    SolverError,
    Torque,
    set_num_threads,
)
from kinegen_runtime import CoordinateForce, MarkerState, SensorMarker, Run
from kinegen.model.markers import (
    MarkerBodyMass,
    MarkerBodyPosition,
    MarkerBodyRigid,
    MarkerKinematicTreeRigid,
    MarkerNodePosition,
    MarkerNodeRigid,
    MarkerNodeCoordinate,
    MarkerNodeCoordinates,
    MarkerNodeODE1Coordinate,
    MarkerNodeRotationCoordinate,
    MarkerBodiesRelativeTranslationCoordinate,
    MarkerBodiesRelativeRotationCoordinate,
    MarkerObjectODE2Coordinates,
)
from kinegen.model.connectors import (
    SpringDamper,
    CartesianSpringDamper,
    CoordinateSpringDamper,
    TorsionalSpringDamper,
    RigidBodySpringDamper,
)
from kinegen.model.constraints import (
    JointSpherical,
    JointRevoluteZ,
    JointPrismaticX,
    JointGeneric,
    ConnectorDistance,
    ConnectorCoordinate,
    ConnectorCoordinateVector,
)
from kinegen.model.laws import ForceLaw, StateEquation
from kinegen.model.nodes import PointMass, FirstOrderNode
from kinegen.model.items import Parameter

__all__ = [
    "BuildError",
    "CartesianSpringDamper",
    "ConnectorCoordinate",
    "ConnectorCoordinateVector",
    "ConnectorDistance",
    "CoordinateForce",
    "CoordinateSpringDamper",
    "DHRow",
    "FirstOrderNode",
    "Force",
    "ForceLaw",
    "GROUND",
    "IkOptions",
    "JointGeneric",
    "JointPrismaticX",
    "JointRevoluteZ",
    "JointSpherical",
    "KinegenError",
    "Load",
    "LoadBuffer",
    "MarkerBodiesRelativeRotationCoordinate",
    "MarkerBodiesRelativeTranslationCoordinate",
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
    "MassLoad",
    "Mimic",
    "Model",
    "ModelError",
    "ModelWarning",
    "Parameter",
    "PointMass",
    "Pose",
    "RigidBodySpringDamper",
    "Robot",
    "Run",
    "SensorMarker",
    "SolverError",
    "SpringDamper",
    "StateEquation",
    "Torque",
    "TorsionalSpringDamper",
    "build",
    "export",
    "generate",
    "set_num_threads",
    "verify",
]
