"""A subject for `verify` that spares compiling the kernels that a test is not about."""

from unittest.mock import patch

from kinegen.verify.subject import RobotSubject
from kinegen_runtime.mechanism import calls
from kinegen_runtime.package import catalog


class SomeKernels(RobotSubject):
    def __init__(self, robot, families):
        every = catalog.kernels(calls.manifest(robot))
        with patch.object(catalog, "kernels") as kernels:
            kernels.return_value = [x for x in every if {x.family.name, x.name} & set(families)]
            super().__init__(robot)
