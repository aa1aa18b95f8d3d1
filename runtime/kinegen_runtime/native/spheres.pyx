"""Binds `c/sphere_tree.h`."""

cimport numpy as cnp

from kinegen_runtime.native.arrays cimport data

import numpy as np

cnp.import_array()

cdef extern from * nogil:
    """
    typedef double real;
    #define kg_sqrt sqrt
    #include "sphere_tree.h"
    """
    enum: KG_NODE_SIZE
    void kg_sort_spheres(const double *, const double *, long, long, double *)


def sorted_spheres(cnp.ndarray centres, cnp.ndarray radii):
    """The tree of checked, contiguous arrays of float64. There is one radius, or one for each."""
    cdef long count = centres.shape[0], radius_step = radii.ndim
    tree = np.empty((2 * count + 1, KG_NODE_SIZE))
    cdef double *first = data(centres)
    cdef double *sizes = data(radii)
    cdef double *rows = data(tree)
    with nogil:
        kg_sort_spheres(first, sizes, radius_step, count, rows)
    return tree
