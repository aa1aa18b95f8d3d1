# cython: language_level=3, binding=False, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, embedsignature=True, embedsignature.format=clinic
"""`Robot` and its arguments. The parts are one module so that calls between them are inlined."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, atan2, fabs, fmax, fmin, isfinite, sqrt
from libc.string cimport memcpy, memset

import math
import operator

import numpy as np

from kinegen_runtime.solvers import closed_chains
from kinegen_runtime.identification import regression as identification
from kinegen_runtime import markers
from kinegen_runtime import parameters
from kinegen_runtime.simulation import simulate as simulation
from kinegen_runtime.simulation import stepping
from kinegen_runtime import threads
from kinegen_runtime.package.coordinates import Coordinates
from kinegen_runtime.errors import BuildError, SolverError, listing, row_label, stopped, suggestion
from kinegen_runtime.package.ids import TargetId
from kinegen_runtime.solvers.options import IkOptions

cnp.import_array()

include "native/abi.pxi"
include "native/arrays.pxi"
include "native/pose.pxi"
include "native/targets.pxi"
include "native/loads.pxi"
include "native/load_buffer.pxi"
include "native/kernel.pxi"
include "native/single.pxi"
include "native/batch.pxi"
include "native/batch_call.pxi"
include "native/rollout.pxi"
include "native/controlled.pxi"
include "native/inverse_kinematics.pxi"
include "native/robot.pxi"
