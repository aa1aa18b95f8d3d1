# The one class that stands for every model.

@cython.final
cdef class Robot:
    """A compiled model, with its own gravity and base frame. `kinegen.build` makes one.

    `q` has `position_count` entries; `qd`, `qdd` and efforts have `generalized_count` (G). A
    floating base comes first, as [x y z qx qy qz qw] and [angular velocity, velocity of the root's
    origin] in world axes. Six-vectors are angular first. A `target` is the name or id of a link or
    marker, and `tool` is a Pose in the target's frame to use instead of the target itself.

    Leading dimensions on states or load vectors make a batch, with NumPy's broadcasting. Results
    are new arrays unless `out` gives one, which may be an input. Threads may share a robot.
    """

    cdef Library library
    cdef object setting_memory, __weakref__
    cdef double *settings
    # Parts of the settings that differ by row: name, array and position.
    cdef list row_settings
    cdef readonly str name
    cdef readonly Py_ssize_t position_count, generalized_count
    cdef Kernel k_forward_kinematics, k_jacobian, k_mass_matrix, k_gravity, k_integrate
    cdef Kernel k_inverse_dynamics, k_forward_dynamics

    def __init__(self, *args, **kwargs):
        raise TypeError("a Robot comes from kinegen.build, or from a generated package's load()")

    cdef inline Kernel kernel(self, str name):
        return <Kernel>self.library.kernels[name]

    cdef inline object at_target(self, Kernel kernel, q, qd, qdd, target, tool, loads, out):
        cdef Frame room
        return run(self, kernel, q, qd, qdd, self.library.targets.frame(target, tool, &room), loads, out)

    # The model

    @property
    def joint_names(self):
        """The joints with coordinates of their own, in order. A floating base precedes them."""
        return [name for name in self.library.coordinates.slices if name]

    @property
    def link_names(self):
        """The links, in the order of their ids."""
        return list(self.library.targets.names[:self.library.targets.link_count])

    @property
    def marker_names(self):
        """The markers. Their ids follow those of the links."""
        return list(self.library.targets.names[self.library.targets.link_count:])

    @property
    def joint_count(self):
        return len(self.joint_names)

    @property
    def link_count(self):
        return self.library.targets.link_count

    @property
    def floating_base(self):
        return "" in self.library.coordinates.slices

    @property
    def lower_limits(self):
        """For each entry of q, or -inf."""
        return self.library.coordinates.lower

    @property
    def upper_limits(self):
        """For each entry of q, or inf."""
        return self.library.coordinates.upper

    @property
    def velocity_limits(self):
        """For each entry of qd, or inf."""
        return self.library.coordinates.velocity_limits

    @property
    def effort_limits(self):
        """For each effort, or inf."""
        return self.library.coordinates.effort_limits

    @property
    def _manifest(self):
        return self.library.package.manifest

    def link_id(self, name):
        """The id of a link or marker: an integer that robots of another model refuse."""
        if not isinstance(name, str):
            raise TypeError(f"a name is a string, not {type(name).__name__}")
        return self.library.targets.ids[self.library.targets.index(name)]

    def marker_id(self, name):
        """The same as `link_id`: links and markers share their names and ids."""
        return self.link_id(name)

    def position_slice(self, joint):
        """The part of q that belongs to a joint."""
        return self.library.coordinates.part(joint)[0]

    def velocity_slice(self, joint):
        """The part of qd, qdd and efforts that belongs to a joint."""
        return self.library.coordinates.part(joint)[1]

    def neutral(self):
        """The reference configuration: zeros and identity quaternions, unless the model says more."""
        return self.library.coordinates.neutral.copy()

    def random_configuration(self, rng=None):
        """Uniform within the limits; without any, within a turn or a metre either way.

        `rng` is a NumPy Generator or a seed.
        """
        return self.library.coordinates.random(rng)

    # Settings

    def set_gravity(self, gravity):
        """Set the acceleration of free fall, in world axes. At first it is (0, 0, -9.80665)."""
        vector = one_vector(gravity, "gravity", 3)
        if not sum_of_squares(data(vector), 3) < MODERATE:
            raise ValueError(f"gravity is too large: {vector}")
        self.setting_memory[:3] = vector

    def set_base_frame(self, frame):
        """Set the pose of a fixed root link in the world: a Pose or a 4x4 matrix."""
        if not self._manifest["has_base_frame"]:
            raise ValueError("the robot has no fixed root link: a floating base's pose is in q")
        read_pose(frame, "frame", self.settings + 3)

    def fork(self):
        """The same model with a copy of the settings. It accepts this robot's load buffers."""
        return robot_of(self.library, self.setting_memory)

    def load_buffer(self):
        """An empty `LoadBuffer`, with room for every kind of load on every target."""
        return new_buffer(self.library.targets, 4 * self.library.targets.count)

    def __copy__(self):
        return self.fork()

    def __deepcopy__(self, memo):
        return self.fork()

    def __reduce__(self):
        from kinegen_runtime.loader import restore

        location = str(self.library.package.location)
        return restore, (location, self.library.targets.fingerprint, self.setting_memory.tolist())

    def __repr__(self):
        return f"<Robot {self.name!r}: {self.generalized_count} degrees of freedom>"

    # Configurations

    def integrate(self, q, dq, *, out=None):
        """q moved by the tangent vector dq. A rotation becomes exp(dθ)·R, with dθ in world axes."""
        return run(self, self.k_integrate, q, dq, None, NULL, None, out)

    def difference(self, q0, q1, *, out=None):
        """The tangent vector with which `integrate` takes q0 to q1."""
        return run(self, self.kernel("difference"), q0, q1, None, NULL, None, out)

    # Kinematics

    def forward_kinematics(self, q, target, *, tool=None, out=None):
        """The target's `Pose` in the world."""
        return pose_of(self.at_target(self.k_forward_kinematics, q, None, None, target, tool, None, out))

    def forward_kinematics_all(self, q, *, out=None):
        """Every link's `Pose` in the world, indexed by id: the matrix is (link_count, 4, 4)."""
        return pose_of(run(self, self.kernel("forward_kinematics_all"), q, None, None, NULL, None, out))

    def forward_velocity_kinematics(self, q, qd, target, *, tool=None, out=None):
        """The target's angular velocity and the velocity of its origin, in world axes: (6,)."""
        return self.at_target(self.kernel("forward_velocity_kinematics"), q, qd, None, target, tool, None, out)

    def forward_acceleration_kinematics(self, q, qd, qdd, target, *, tool=None, out=None):
        """The time derivative of `forward_velocity_kinematics`, without gravity: (6,)."""
        return self.at_target(self.kernel("forward_acceleration_kinematics"), q, qd, qdd, target, tool, None, out)

    def jacobian(self, q, target, *, tool=None, out=None):
        """The (6, G) matrix from qd to the target's angular and linear velocity, in world axes."""
        return self.at_target(self.k_jacobian, q, None, None, target, tool, None, out)

    def jacobian_derivative(self, q, qd, target, *, tool=None, out=None):
        """The time derivative of `jacobian`: (6, G)."""
        return self.at_target(self.kernel("jacobian_derivative"), q, qd, None, target, tool, None, out)

    def inverse_kinematics(self, q0, target, desired, options=None, *, tool=None, out=None):
        """A q within the limits that puts the target at `desired`, searched from q0.

        `desired` is a Pose or 4x4 matrix in the world, or a position alone. `options` is an
        `IkOptions`. Raises `SolverError`, with the residual, if none is found.
        """
        cdef Frame room
        cdef const Frame *frame = self.library.targets.frame(target, tool, &room)
        options = DEFAULT_IK if options is None else options
        return solve_inverse_kinematics(self, q0, frame, desired, options, out)

    # Dynamics: forces = M qdd + velocity_product_forces + gravity - passive_forces

    def mass_matrix(self, q, *, out=None):
        """The symmetric joint-space inertia M, armature included: (G, G)."""
        return run(self, self.k_mass_matrix, q, None, None, NULL, None, out)

    def coriolis_matrix(self, q, qd, *, out=None):
        """The (G, G) matrix C with C·qd = `velocity_product_forces` and C + Cᵀ = dM/dt."""
        return run(self, self.kernel("coriolis_matrix"), q, qd, None, NULL, None, out)

    def velocity_product_forces(self, q, qd, *, out=None):
        """The efforts that Coriolis and centrifugal effects need: (G,)."""
        return run(self, self.kernel("velocity_product_forces"), q, qd, None, NULL, None, out)

    def gravity(self, q, loads=None, *, out=None):
        """The efforts that hold the robot still: (G,).

        A `Load` resists, and adds to them. A `Force` or `Torque` is applied, and Jᵀf is subtracted.
        """
        return run(self, self.k_gravity, q, None, None, NULL, loads, out)

    def passive_forces(self, q, qd, *, out=None):
        """The generalized forces that connectors and friction apply to the robot: (G,)."""
        return run(self, self.kernel("passive_forces"), q, qd, None, NULL, None, out)

    def inverse_dynamics(self, q, qd, qdd, loads=None, *, out=None):
        """The efforts that give the accelerations qdd: (G,). Loads count as in `gravity`."""
        return run(self, self.k_inverse_dynamics, q, qd, qdd, NULL, loads, out)

    def forward_dynamics(self, q, qd, forces, loads=None, *, out=None):
        """The accelerations that the efforts `forces` cause: (G,). It undoes `inverse_dynamics`.

        Raises `SolverError`, naming the joint, if the mass matrix is singular.
        """
        return run(self, self.k_forward_dynamics, q, qd, forces, NULL, loads, out)

    def control_terms(self, q, qd, target, loads=None, *, tool=None, out=None):
        """In one call: the target's Pose, its Jacobian, the mass matrix, and the bias.

        The bias is `inverse_dynamics` at zero qdd.
        """
        terms = self.at_target(self.kernel("control_terms"), q, qd, None, target, tool, loads, out)
        return pose_of(terms[0]), terms[1], terms[2], terms[3]

    # The whole robot

    def center_of_mass(self, q, *, out=None):
        """The world position of the centre of mass of all links, a fixed base included: (3,)."""
        return run(self, self.kernel("center_of_mass"), q, None, None, NULL, None, out)

    def center_of_mass_jacobian(self, q, *, out=None):
        """The (3, G) matrix from qd to the world velocity of `center_of_mass`."""
        return run(self, self.kernel("center_of_mass_jacobian"), q, None, None, NULL, None, out)

    def centroidal_momentum_matrix(self, q, *, out=None):
        """The (6, G) matrix from qd to momentum in world axes: angular about the centre, then linear."""
        return run(self, self.kernel("centroidal_momentum_matrix"), q, None, None, NULL, None, out)

    def kinetic_energy(self, q, qd, *, out=None):
        """qd·M·qd / 2, in joules."""
        return number(run(self, self.kernel("kinetic_energy"), q, qd, None, NULL, None, out), out)

    def potential_energy(self, q, *, out=None):
        """The energy in gravity, zero at the world's origin, and in springs. In joules."""
        return number(run(self, self.kernel("potential_energy"), q, None, None, NULL, None, out), out)


cdef inline object number(object result, object out):
    return data(result)[0] if out is None and (<cnp.ndarray>result).ndim == 0 else result


cdef Robot robot_of(Library library, object settings):
    cdef Robot robot = Robot.__new__(Robot)
    robot.library, robot.name = library, library.targets.robot
    robot.setting_memory = one_vector(settings, "the settings", library.setting_count)
    robot.settings = data(robot.setting_memory)
    robot.position_count = len(library.coordinates.neutral)
    robot.generalized_count = len(library.coordinates.owners)
    robot.k_forward_kinematics = robot.kernel("forward_kinematics")
    robot.k_jacobian = robot.kernel("jacobian")
    robot.k_mass_matrix = robot.kernel("mass_matrix")
    robot.k_gravity = robot.kernel("gravity")
    robot.k_integrate = robot.kernel("integrate")
    robot.k_inverse_dynamics = robot.kernel("inverse_dynamics")
    robot.k_forward_dynamics = robot.kernel("forward_dynamics")
    return robot


def new_robot(package, settings=None):
    return robot_of(Library(package), package.manifest["settings"] if settings is None else settings)
