"""Compiles the runtime. Everything else is in pyproject.toml."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

runtime = Path("runtime/kinegen_runtime")
extension = Extension(
    "kinegen_runtime._native",
    [str(runtime / "_native.pyx")],
    include_dirs=[numpy.get_include(), str(runtime)],
    depends=list(map(str, runtime.glob("*.h"))),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    extra_compile_args=["-O2", "-ftree-vectorize", "-g0"],
)
setup(
    packages=[*find_packages("codegen"), *find_packages("runtime"), "kinegen_templates"],
    ext_modules=cythonize([extension], build_dir="build"),
)
