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
    # The parameters among them, by name and in the shapes that they were given.
    cdef dict row_parameters
    cdef readonly str name
    cdef readonly Py_ssize_t position_count, generalized_count, aux_count
    cdef Kernel k_forward_kinematics, k_jacobian, k_mass_matrix, k_gravity, k_integrate
    cdef Kernel k_inverse_dynamics, k_forward_dynamics

    def __init__(self, *args, **kwargs):
        raise TypeError("a Robot comes from kinegen.build, or from a generated package's load()")

    cdef inline Kernel kernel(self, str name):
        kernel = self.library.kernels.get(name)
        if kernel is None:
            raise self.lack(name)
        return <Kernel>kernel

    cdef object lack(self, str kernel):
        if kernel.startswith("constraint"):
            return ValueError(f'robot "{self.name}" has no constraints')
        if kernel == "aux_rates":
            return ValueError(f'robot "{self.name}" has no first-order states')
        feature = "derivatives" if "derivatives" in kernel else "identification"
        if feature in self._manifest["features"]:
            return ValueError(f'robot "{self.name}" has no run-time parameters')
        return BuildError(
            f'this needs a feature that was not built: pass features=["{feature}"] to '
            f"kinegen.build or kinegen.generate, or --feature {feature} to the command"
        )

    cdef inline Robot with_aux(self, aux):
        if aux is None:
            return self
        cdef cnp.ndarray rows = finite_copy(aux, "aux", self.aux_count)
        if rows.ndim > 1:
            return self.with_rows("aux", rows, AUX_START)
        cdef Robot other = self.fork()
        memcpy(other.settings + AUX_START, data(rows), self.aux_count * sizeof(double))
        return other

    cdef Robot with_rows(self, str name, rows, Py_ssize_t start):
        """A fork in which some settings come from an array, which may have leading dimensions."""
        cdef Robot other = self.fork()
        other.row_settings = [*(self.row_settings or ()), (name, rows, start)]
        return other

    cdef inline object call(self, str kernel, a, b, c, loads, out):
        return run(self, self.kernel(kernel), a, b, c, NULL, loads, out)

    cdef inline object at_target(self, Kernel kernel, q, qd, qdd, target, tool, loads, out):
        cdef Frame room
        cdef const Frame *frame = self.library.targets.frame(target, tool, &room)
        return run(self, kernel, q, qd, qdd, frame, loads, out)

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
    def constraint_names(self):
        """The constraints, in the order of their equations and reactions."""
        return [constraint["name"] for constraint in self._manifest["constraints"]]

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
        """The reference configuration: zeros and identity quaternions, or what the model gives."""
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

    @property
    def parameters(self):
        """The run-time parameters by name, in the order of the columns of their derivatives."""
        values = self.setting_memory[AUX_START + self.aux_count:].tolist()
        by_row = {name: rows.copy() for name, rows in (self.row_parameters or {}).items()}
        return dict(zip(self._manifest["parameters"], values)) | by_row

    def set_parameters(self, values):
        """Set some run-time parameters from a dict by name.

        An array gives a parameter a value for each row: its dimensions then lead every result.
        """
        values = parameters.updated(self._manifest, self.parameters, values)
        by_row = {name: x for name, x in values.items() if x.ndim}
        start = AUX_START + self.aux_count
        self.row_settings = [("parameters", parameters.stacked(values), start)] if by_row else None
        self.row_parameters = by_row
        self.setting_memory[start:] = [0 if x.ndim else x for x in values.values()]

    def set_payload(self, link, mass, com=(0, 0, 0), inertia=None):
        """Have a link carry a body, in place of any earlier payload. Zero mass removes it.

        `com` and `inertia` (about com; 3x3 or its diagonal) are in the link's frame. The model must
        name the link in `variable_inertia`.
        """
        index = self.library.targets.index(link)
        self.set_parameters(parameters.payload(self._manifest, index, mass, com, inertia))

    def fork(self):
        """The same model with a copy of the settings. It accepts this robot's load buffers."""
        cdef Robot other = robot_of(self.library, self.setting_memory)
        other.row_settings, other.row_parameters = self.row_settings, self.row_parameters
        return other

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
        arguments = location, self.library.targets.fingerprint, self.setting_memory.tolist()
        return restore, arguments, self.parameters if self.row_settings else None

    def __setstate__(self, values):
        self.set_parameters(values)

    def __repr__(self):
        return f"<Robot {self.name!r}: {self.generalized_count} degrees of freedom>"

    # Configurations

    def integrate(self, q, dq, *, out=None):
        """q moved by the tangent vector dq. A rotation becomes exp(dθ)·R, for dθ in world axes."""
        return run(self, self.k_integrate, q, dq, None, NULL, None, out)

    def difference(self, q0, q1, *, out=None):
        """The tangent vector with which `integrate` takes q0 to q1."""
        return self.call("difference", q0, q1, None, None, out)

    # Kinematics

    def forward_kinematics(self, q, target, *, tool=None, out=None):
        """The target's `Pose` in the world."""
        return pose_of(
            self.at_target(self.k_forward_kinematics, q, None, None, target, tool, None, out)
        )

    def forward_kinematics_all(self, q, *, out=None):
        """Every link's `Pose` in the world, indexed by id: the matrix is (link_count, 4, 4)."""
        return pose_of(self.call("forward_kinematics_all", q, None, None, None, out))

    def forward_velocity_kinematics(self, q, qd, target, *, tool=None, out=None):
        """The target's angular velocity and the velocity of its origin, in world axes: (6,)."""
        cdef Kernel kernel = self.kernel("forward_velocity_kinematics")
        return self.at_target(kernel, q, qd, None, target, tool, None, out)

    def forward_acceleration_kinematics(self, q, qd, qdd, target, *, tool=None, out=None):
        """The time derivative of `forward_velocity_kinematics`, without gravity: (6,)."""
        cdef Kernel kernel = self.kernel("forward_acceleration_kinematics")
        return self.at_target(kernel, q, qd, qdd, target, tool, None, out)

    def jacobian(self, q, target, *, tool=None, out=None):
        """The (6, G) matrix from qd to the target's angular and linear velocity, in world axes."""
        return self.at_target(self.k_jacobian, q, None, None, target, tool, None, out)

    def jacobian_derivative(self, q, qd, target, *, tool=None, out=None):
        """The time derivative of `jacobian`: (6, G)."""
        cdef Kernel kernel = self.kernel("jacobian_derivative")
        return self.at_target(kernel, q, qd, None, target, tool, None, out)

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
        return self.call("coriolis_matrix", q, qd, None, None, out)

    def velocity_product_forces(self, q, qd, *, out=None):
        """The efforts that Coriolis and centrifugal effects need: (G,)."""
        return self.call("velocity_product_forces", q, qd, None, None, out)

    def gravity(self, q, loads=None, *, aux=None, out=None):
        """The efforts that hold the robot still: (G,).

        A `Load` resists, and adds to them. A `Force` or `Torque` is applied, and subtracts Jᵀf.
        """
        return run(self.with_aux(aux), self.k_gravity, q, None, None, NULL, loads, out)

    def passive_forces(self, q, qd, *, aux=None, out=None):
        """The generalized forces that connectors and friction apply to the robot: (G,)."""
        return self.with_aux(aux).call("passive_forces", q, qd, None, None, out)

    def inverse_dynamics(self, q, qd, qdd, loads=None, *, aux=None, out=None):
        """The efforts that give the accelerations qdd: (G,). Loads count as in `gravity`."""
        return run(self.with_aux(aux), self.k_inverse_dynamics, q, qd, qdd, NULL, loads, out)

    def forward_dynamics(self, q, qd, forces, loads=None, *, aux=None, out=None):
        """The accelerations that the efforts `forces` cause: (G,). It undoes `inverse_dynamics`.

        Raises `SolverError`, naming the joint, if the mass matrix is singular.
        """
        return run(self.with_aux(aux), self.k_forward_dynamics, q, qd, forces, NULL, loads, out)

    def control_terms(self, q, qd, target, loads=None, *, tool=None, aux=None, out=None):
        """In one call: the target's Pose, its Jacobian, the mass matrix, and the bias.

        The bias is `inverse_dynamics` at zero qdd.
        """
        cdef Kernel kernel = self.kernel("control_terms")
        terms = self.with_aux(aux).at_target(kernel, q, qd, None, target, tool, loads, out)
        return pose_of(terms[0]), terms[1], terms[2], terms[3]

    # The whole robot

    def center_of_mass(self, q, *, out=None):
        """The world position of the centre of mass of all links, a fixed base included: (3,)."""
        return self.call("center_of_mass", q, None, None, None, out)

    def center_of_mass_jacobian(self, q, *, out=None):
        """The (3, G) matrix from qd to the world velocity of `center_of_mass`."""
        return self.call("center_of_mass_jacobian", q, None, None, None, out)

    def centroidal_momentum_matrix(self, q, *, out=None):
        """The (6, G) matrix from qd to world momentum: angular about the centre, then linear."""
        return self.call("centroidal_momentum_matrix", q, None, None, None, out)

    def kinetic_energy(self, q, qd, *, out=None):
        """qd·M·qd / 2, in joules."""
        return number(self.call("kinetic_energy", q, qd, None, None, out), out)

    def potential_energy(self, q, *, aux=None, out=None):
        """The energy in gravity, zero at the world's origin, and in springs. In joules."""
        return number(self.with_aux(aux).call("potential_energy", q, None, None, None, out), out)

    # Markers and constraints. `aux` holds the first-order states, by default their references.

    def marker(self, target, q, qd=None, *, aux=None, out=None):
        """A marker's `MarkerState`: the quantities that its type promises. qd defaults to rest."""
        index = self.library.targets.index(target)
        return markers.marker_state(self.with_aux(aux), index, q, self.or_zeros(qd), out)

    def aux_rates(self, q, qd, loads=None, *, aux=None, out=None):
        """The rates of the first-order states: (aux_count,)."""
        return self.with_aux(aux).call("aux_rates", q, qd, None, loads, out)

    def constraints(self, q, qd=None, *, out=None):
        """The constraint equations' residuals and Jacobians, as a `ConstraintState`."""
        terms = self._call("constraint_equations", q, self.or_zeros(qd))
        return closed_chains.ConstraintState(*self._deliver(terms[:5], out))

    def constraint_forces(self, q, qd, forces, loads=None, *, aux=None, out=None):
        """What the constraints exert in `forward_dynamics`: `multipliers`, and `reactions`.

        A row of `reactions` is the torque and force on a constraint's marker 1, in world axes.
        """
        terms = self.with_aux(aux).call("constraint_forces", q, qd, forces, loads, out)
        return closed_chains.ConstraintForces(*terms)

    def assemble(self, q, qd=None, *, hold=(), out=None):
        """A nearby (q, qd) that satisfies the constraints, without moving the joints in `hold`.

        Raises `SolverError`, with the residual, if there is none.
        """
        self._require_one_model("assemble")
        return self._deliver(closed_chains.assemble(self, q, self.or_zeros(qd), hold), out)

    def actuator_efforts(self, q, qd, qdd, actuated, loads=None, *, aux=None, out=None):
        """Inverse dynamics of a closed chain: the least efforts, zero but at the joints named in
        `actuated`, with which `forward_dynamics` gives qdd. (G,)
        """
        self._require_one_model("actuator_efforts")
        needed = self.inverse_dynamics(q, qd, qdd, loads, aux=aux)
        efforts = closed_chains.actuator_efforts(self, needed, q, qd, qdd, actuated)
        return self._deliver((efforts,), out)[0]

    # Equilibrium and vibration

    def static_equilibrium(self, q0, loads=None, *, forces=None, load_steps=1, aux=None, out=None):
        """A q at which the robot stays at rest under gravity, the loads and the efforts `forces`.

        Newton's method goes there from q0 in at least `load_steps` steps, within the constraints.
        Raises `SolverError`, with the residual, if it finds none.
        """
        from kinegen_runtime.solvers import statics

        q = statics.static_equilibrium(
            self.with_aux(aux), q0, loads, self.or_zeros(forces), load_steps
        )
        return self._deliver((q,), out)[0]

    def eigenfrequencies(self, q, loads=None, *, count=None, aux=None, out=None):
        """Those of small undamped vibrations about q, in hertz and ascending.

        All of them, or the lowest `count`. Gravity, the loads and the constraints' reactions add
        to the stiffness. A negative one stands for a mode that is unstable.
        """
        from kinegen_runtime.solvers import vibration

        return self._deliver(vibration.modes(self.with_aux(aux), q, loads, count)[:1], out)[0]

    def mode_shapes(self, q, loads=None, *, count=None, aux=None, out=None):
        """A row x for each of `eigenfrequencies`: a tangent vector, scaled so that x·M·x = 1."""
        from kinegen_runtime.solvers import vibration

        return self._deliver(vibration.modes(self.with_aux(aux), q, loads, count)[1:], out)[0]

    # Motion over time

    def step(self, q, qd, forces, dt, loads=None, *, method="auto", aux=None, out=None):
        """The state (q, qd) after one step of `simulate`, with aux as a third if there is any."""
        dt = as_floats(dt, "dt")[..., None]
        method = simulation.method_name(self, method)
        if method == "implicit":
            from kinegen_runtime.solvers import implicit

            state = implicit.step(self, (q, qd, self.or_reference(aux)), forces, dt, loads)
        else:
            state = self.with_aux(aux)._call(f"step_{method}", q, qd, forces, dt, loads=loads)
        return self._deliver(state[:3 if self.aux_count else 2], out)

    def simulate(
        self, q0, qd0, duration, dt=1e-3, loads=None, *,
        forces=None, sensors=(), method="auto", aux=None, progress=None,
    ):
        """Integrate the motion in steps of dt, and return the `Run`. A batch gives rollouts.

        `forces` are efforts: constant (G,), a table (steps, G) held over each step, or a function
        of (t, q, qd) that is asked at every stage. `method` is "rk4", "semi_implicit_euler" or,
        for stiff models, "implicit"; "auto" is the last with flexible bodies and else the first.
        Constraints are restored after each step, and must hold at the start: see `assemble`.
        Progress shows on a terminal unless `progress` says otherwise. A run that diverges raises
        `SolverError`, with the `time` it reached.
        """
        start = q0, self.or_zeros(qd0), self.or_reference(aux)
        return simulation.simulate(
            self, start, duration, dt, forces, loads, sensors, method, progress
        )

    def right_hand_side(self, forces=None, loads=None):
        """f(t, y) for `scipy.integrate.solve_ivp`, where y joins q, qd and aux.

        `forces` is constant or a function of (t, q, qd). Nothing corrects a drift from constraints.
        """
        return stepping.right_hand_side(self, forces, loads)

    # Pictures, which need matplotlib

    def draw(self, q=None, path=None, *, ax=None, **settings):
        """Draw links, connectors, constraints and markers at q, and return matplotlib's figure.

        It is saved if there is a `path`, and `ax` gives 3-D axes to draw in. The settings are
        show_links, show_connectors, show_constraints, show_markers, marker_size, marker_color,
        simplified (a cross, not a cube), show_basis, basis_size, show_numbers, show_names and view.
        """
        from kinegen_runtime.drawing import figures as drawing

        return drawing.draw(self, self.neutral() if q is None else q, path, ax, settings)

    def animate(self, run, path, *, fps=25, speed=1.0, **settings):
        """Save a run as a GIF that plays `speed` times as fast. The settings are as in `draw`."""
        from kinegen_runtime.drawing import figures as drawing

        drawing.animate(self, run, path, fps, speed, settings)

    # The feature "derivatives". Those by q are along the tangent of `integrate`, and each load is
    # constant in the axes that it is given in.

    def inverse_dynamics_derivatives(self, q, qd, qdd, loads=None, *, aux=None, out=None):
        """The derivatives of the efforts by q, qd and qdd: each (G, G), and the last is M."""
        return self.with_aux(aux).call("inverse_dynamics_derivatives", q, qd, qdd, loads, out)

    def forward_dynamics_derivatives(self, q, qd, forces, loads=None, *, aux=None, out=None):
        """The derivatives of `forward_dynamics` by q, qd and forces: each (G, G)."""
        return self.with_aux(aux).call("forward_dynamics_derivatives", q, qd, forces, loads, out)

    def forward_velocity_derivatives(self, q, qd, target, *, tool=None, out=None):
        """The derivatives by q and qd of `forward_velocity_kinematics`: each (6, G).

        For a marker of coordinates, those of its `coordinate_rates`.
        """
        cdef Kernel kernel = self.kernel("forward_velocity_derivatives")
        index = self.library.targets.index(target)
        own = self.library.kernels.get(f"coordinate_rate_derivatives_{index}")
        if own is not None and tool is None:
            return run(self, own, q, qd, None, NULL, None, out)
        return self.at_target(kernel, q, qd, None, target, tool, None, out)

    def step_derivatives(self, q, qd, forces, dt, loads=None, *, method="auto", aux=None, out=None):
        """A and B, the derivatives of `step` by the state (q, qd, aux) and by forces."""
        name = f"step_derivatives_{simulation.method_name(self, method)}"
        if name.endswith("implicit"):
            raise ValueError('only explicit steps have derivatives: pass method="rk4"')
        dt = as_floats(dt, "dt")[..., None]
        return self.with_aux(aux)._call(name, q, qd, forces, dt, loads=loads, out=out)

    def inverse_dynamics_parameter_derivatives(self, q, qd, qdd, loads=None, *, aux=None, out=None):
        """The derivative of the efforts, with a column for each of `parameters`."""
        return self.with_aux(aux).call(
            "inverse_dynamics_parameter_derivatives", q, qd, qdd, loads, out
        )

    def forward_dynamics_parameter_derivatives(
        self, q, qd, forces, loads=None, *, aux=None, out=None
    ):
        """The derivative of the accelerations, with a column for each of `parameters`."""
        return self.with_aux(aux).call(
            "forward_dynamics_parameter_derivatives", q, qd, forces, loads, out
        )

    def forward_kinematics_parameter_derivatives(self, q, target, *, tool=None, out=None):
        """How the target turns and moves in world axes, with a column for each of `parameters`."""
        cdef Kernel kernel = self.kernel("forward_kinematics_parameter_derivatives")
        return self.at_target(kernel, q, None, None, target, tool, None, out)

    # The feature "identification"

    @property
    def inertial_parameters(self):
        """Ten numbers for each link that a joint moves, with the links fixed to it, in its frame:
        m, m·com, and Ixx, Ixy, Iyy, Ixz, Iyz, Izz about its origin.
        """
        return self._call("inertial_parameters")

    @property
    def inertial_parameter_names(self):
        links = self._manifest["moving_links"]
        return [f"{link}.{name}" for link in links for name in identification.INERTIAL]

    def regressor(self, q, qd, qdd, *, friction=False, armature=False, out=None):
        """The (G, P) matrix that takes `inertial_parameters` to rigid-body inverse dynamics.

        `friction` appends a column for each one-axis joint's damping, then for its Coulomb
        friction, and `armature` one for its rotor inertia.
        """
        if not (friction or armature):
            return self.call("regressor", q, qd, qdd, None, out)
        matrix = identification.Regression(self, friction, armature).matrix(q, qd, qdd)
        return self._deliver((matrix,), out)[0]

    def base_parameters(self, *, friction=False, armature=False, links=None):
        """The fewest combinations of the regressor's parameters that decide the efforts.

        `links` keeps to those links' parameters. The result depends on gravity's direction.
        """
        return identification.Regression(self, friction, armature).base(links)[0]

    def identify(
        self, q, qd, qdd, forces, loads=None, *, friction=False, armature=False, links=None
    ):
        """Fit `base_parameters` to logged rows of motion and efforts, by weighted least squares.

        The `Fit` has the residuals, the uncertainty, and what the motion did not excite.
        """
        return identification.Regression(self, friction, armature).fit(
            (q, qd, qdd), forces, loads, links
        )

    # For the Python modules of the runtime

    def _require_one_model(self, str user):
        if self.row_settings is not None:
            raise ValueError(f"{user} needs one value of each parameter, not one for each row")

    cdef object or_zeros(self, qd):
        return np.zeros(self.generalized_count) if qd is None else qd

    cdef object or_reference(self, aux):
        return self.setting_memory[AUX_START:AUX_START + self.aux_count] if aux is None else aux

    def _row(self, tuple lead, tuple row, loads):
        """For one row of a batch: a robot with that row's settings, and its loads or None."""
        cdef Robot other = robot_of(self.library, self.setting_memory)
        for _, rows, start in self.row_settings or ():
            own = row_of(rows, lead, row)
            other.setting_memory[start:start + len(own)] = own
        return other, loads_of_row(packed(loads, self.library.targets), lead, row)

    @property
    def _manifest(self):
        return self.library.package.manifest

    @property
    def _labels(self):
        return self.library.coordinates.labels() | {"aux": list(map(str, range(self.aux_count)))}

    def _with_aux(self, aux):
        return self.with_aux(aux)

    def _target_name(self, target):
        return self.library.targets.names[self.library.targets.index(target)]

    def _output_names(self, str kernel):
        return self.kernel(kernel).output_names

    def _rows(self, str name, value):
        """A checked argument, whose name says its size."""
        size = {"q": self.position_count, "q0": self.position_count, "aux": self.aux_count}
        cdef cnp.ndarray rows = as_rows(value, name, size.get(name, self.generalized_count))
        if not is_finite_array(rows):
            raise self.library.error(KINEGEN_NOT_FINITE, name)
        return rows

    def _lead_shape(self, loads):
        """The leading dimensions that the loads and the settings bring to a batch."""
        cdef AnyLoad load
        arrays = [rows for _, rows, _ in self.row_settings or ()]
        for _, load in packed(loads, self.library.targets).batched or ():
            arrays += [rows for rows in (load.torque_rows, load.force_rows) if rows is not None]
        return np.broadcast_shapes(*[rows.shape[:rows.ndim - 1] for rows in arrays])

    def _over_time(self):
        """A fork for states that have time after the leading dimensions."""
        cdef Robot other = self.fork()
        if self.row_settings:
            other.row_settings = [
                (name, rows[..., None, :], at) for name, rows, at in self.row_settings
            ]
        return other

    def _call(self, str name, *inputs, target=None, loads=None, out=None):
        cdef Kernel kernel = self.kernel(name)
        cdef const Frame *frame = NULL
        if kernel.takes_frame:
            frame = self.library.targets.frame(target, None, NULL)
        if kernel.input_count > 3:
            return run_batch(self, kernel, inputs, frame, loads, out)
        inputs += (None, None, None)
        return run(self, kernel, inputs[0], inputs[1], inputs[2], frame, loads, out)

    def _roll_out(self, str kernel, start, forces, times, dt, loads, ends):
        roll_out(self, self.kernel(kernel), start, forces, times, dt, loads, ends)

    def _roll_out_controlled(self, str method, start, controller, times, loads, ends):
        roll_out_controlled(self, method, start, controller, times, loads, ends)

    def _refuse_diverged(self, t, state):
        refuse_diverged(t, state)

    def _checked_efforts(self, t, given, qd):
        return checked_efforts(self, t, given, qd)

    def _deliver(self, tuple results, out):
        """The results, after copying them to `out` if that is given."""
        cdef cnp.ndarray result
        if out is None:
            return results
        given = out_tuple(out, len(results))
        arrays = [
            checked_out(array, result.ndim, result.shape) for array, result in zip(given, results)
        ]
        refuse_shared(arrays)
        for array, result in zip(arrays, results):
            array[...] = result
        return tuple(arrays)


cdef inline object number(object result, object out):
    return data(result)[0] if out is None and (<cnp.ndarray>result).ndim == 0 else result


cdef Robot robot_of(Library library, object settings):
    cdef Robot robot = Robot.__new__(Robot)
    robot.library, robot.name = library, library.targets.robot
    robot.setting_memory = one_vector(settings, "the settings", library.setting_count)
    robot.settings = data(robot.setting_memory)
    robot.position_count = len(library.coordinates.neutral)
    robot.generalized_count = len(library.coordinates.owners)
    robot.aux_count = library.package.manifest["aux_count"]
    robot.k_forward_kinematics = robot.kernel("forward_kinematics")
    robot.k_jacobian = robot.kernel("jacobian")
    robot.k_mass_matrix = robot.kernel("mass_matrix")
    robot.k_gravity = robot.kernel("gravity")
    robot.k_integrate = robot.kernel("integrate")
    robot.k_inverse_dynamics = robot.kernel("inverse_dynamics")
    robot.k_forward_dynamics = robot.kernel("forward_dynamics")
    return robot


def new_robot(package, settings=None):
    return robot_of(
        Library(package), package.manifest["settings"] if settings is None else settings
    )
