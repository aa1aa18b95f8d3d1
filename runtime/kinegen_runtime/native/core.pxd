from kinegen_runtime.native.library cimport Kernel, Library
from kinegen_runtime.native.parameters cimport ParameterTable
from kinegen_runtime.native.settings cimport Settings


cdef class Core:
    cdef readonly Library _library
    cdef readonly Py_ssize_t position_count, generalized_count
    cdef readonly ParameterTable _parameter_table
    cdef Settings settings
    cdef object __weakref__
    # The settings' values, or None if some differ by row.
    cdef object shared_settings
    # Those that are too quick to look up by name. Each is None until its first call.
    cdef Kernel integrate_kernel, pose_kernel, jacobian_kernel, mass_kernel, gravity_kernel
    cdef Kernel inverse_dynamics_kernel, forward_dynamics_kernel, collides_kernel, distance_kernel
