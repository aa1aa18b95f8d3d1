"""A kinegen cable as an Exudyn system on the same mesh. The benchmark uses it too."""

import itertools

import exudyn
import numpy as np
from exudyn import itemInterface as items


class ExudynCable:
    """For a cable along x whose start is clamped, or else pinned."""

    def __init__(self, cable, gravity=(0, 0, 0), tip_force=(0, 0, 0)):
        self.container = exudyn.SystemContainer()
        self.system = system = self.container.AddSystem()
        self.cable, d = cable, cable.dimension
        node, element = {
            2: (items.NodePoint2DSlope1, items.ObjectANCFCable2D),
            3: (items.NodePointSlope1, items.ObjectANCFCable),
        }[d]
        nodes = [system.AddNode(node(referenceCoordinates=e.ravel())) for e in cable.straight]
        for ends in itertools.pairwise(nodes):
            body = system.AddObject(
                element(
                    length=cable.element_length,
                    massPerLength=cable.mass_per_length,
                    bendingStiffness=cable.bending_stiffness,
                    axialStiffness=cable.axial_stiffness,
                    bendingDamping=cable.bending_damping,
                    axialDamping=cable.axial_damping,
                    referenceAxialStrain=cable.reference_strain,
                    useReducedOrderIntegration=cable.reduced_integration,
                    nodeNumbers=list(ends),
                    **({"referenceCurvature": cable.reference_curvature} if d == 2 else {}),
                )
            )
            if any(gravity):
                mass = system.AddMarker(items.MarkerBodyMass(bodyNumber=body))
                system.AddLoad(items.LoadMassProportional(markerNumber=mass, loadVector=gravity))
        if any(tip_force):
            tip = system.AddMarker(items.MarkerNodePosition(nodeNumber=nodes[-1]))
            system.AddLoad(items.LoadForceVector(markerNumber=tip, loadVector=tip_force))
        ground = system.AddNode(items.NodePointGround())
        zero = system.AddMarker(items.MarkerNodeCoordinate(nodeNumber=ground, coordinate=0))
        self.clamped = [k for k in range(2 * d) if k != d and cable.clamp_start]
        for k in self.clamped or range(d):
            held = system.AddMarker(items.MarkerNodeCoordinate(nodeNumber=nodes[0], coordinate=k))
            system.AddObject(items.ObjectConnectorCoordinate(markerNumbers=[zero, held]))
        system.Assemble()
        self.settings = settings = exudyn.SimulationSettings()
        settings.solution.file.write = False
        settings.staticSolver.verboseMode = 0
        settings.linearSolver.solverType = exudyn.LinearSolverType.EigenSparse

    @property
    def q(self):
        """In kinegen's coordinates."""
        e = self.cable.straight.ravel() + self.system.systemData.GetODE2Coordinates()
        return np.delete(e, self.clamped)

    def static_equilibrium(self):
        self.settings.staticSolver.numberOfLoadSteps = 20
        self.settings.staticSolver.newton.relativeTolerance = 1e-9
        exudyn.SolveStatic(self.system, self.settings)
        return self.q

    def simulate(self, duration, steps):
        self.settings.timeIntegration.endTime = duration
        self.settings.timeIntegration.numberOfSteps = steps
        exudyn.SolveDynamic(self.system, self.settings)
        return self.q

    def eigenfrequencies(self):
        self.settings.linearSolver.solverType = exudyn.LinearSolverType.EXUdense
        return self.system.ComputeODE2Eigenvalues(
            self.settings,
            constrainedCoordinates=self.clamped,
            ignoreAlgebraicEquations=True,
            convert2Frequencies=True,
        )[0]
