"""Compiles the runtime. Everything else is in pyproject.toml."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

CORE, BINDING = Path("runtime/kinegen_runtime/c"), Path("runtime/kinegen_runtime/native")
DIRECTIVES = {
    "language_level": 3,
    "binding": False,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}


def extension(source: Path) -> Extension:
    """Only the module for batches calls the C core's functions, so it holds them."""
    core = sorted(CORE.glob("*.c")) if source.stem == "batch" else []
    return Extension(
        f"kinegen_runtime.native.{source.stem}",
        list(map(str, [source, *core])),
        include_dirs=[numpy.get_include(), str(CORE)],
        depends=list(map(str, CORE.glob("*.h"))),
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        # The checks for NaN must survive a -ffast-math in CFLAGS.
        extra_compile_args=[
            "-O2",
            "-fno-fast-math",
            "-ftree-vectorize",
            "-fvisibility=hidden",
            "-g0",
        ],
    )


extensions = [extension(source) for source in sorted(BINDING.glob("*.pyx"))]
setup(
    packages=[*find_packages("codegen"), *find_packages("runtime"), "kinegen_templates"],
    ext_modules=cythonize(
        extensions, build_dir="build", include_path=["runtime"], compiler_directives=DIRECTIVES
    ),
    options={"build_ext": {"parallel": True}},
)
