"""Compiles small programs that belong to no robot, to run them singly and on SIMD lanes."""

import ctypes
import subprocess

import numpy as np

from kinegen.build import toolchain
from kinegen.emit import abi
from kinegen.emit.c_kernels import CKernels
from kinegen.pipeline import write_files
from kinegen.program.settings import SettingArrays
from kinegen_runtime.package.settings import SettingsLayout

_HEADER = '#include "kinegen_abi.h"\ntypedef struct small_load small_load;\n'
_WARNINGS = ["-std=c99", "-Wall", "-Wextra", "-Wshadow", "-Werror"]


class Subject:
    def __init__(self):
        self.sizes, self.programs, self.settings = {}, {}, SettingArrays(SettingsLayout())


class _Call(ctypes.Structure):
    _fields_ = (
        ("arrays", ctypes.POINTER(ctypes.c_void_p)),
        ("body", ctypes.c_int),
        ("load_count", ctypes.c_int),
        ("loads", ctypes.c_void_p),
        ("work", ctypes.c_void_p),
    )


_Functions = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Call)))


class _Table(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_int),
        ("content", ctypes.c_char_p),
        ("count", ctypes.c_int),
        ("functions", _Functions),
        ("lane_count", ctypes.c_int),
        ("lane_functions", _Functions),
    )


def lane_count(extension):
    """That of a package's compiled module."""
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(_Table), ctypes.py_object, ctypes.c_char_p)
    table_of = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return table_of(extension.table, b"kinegen.table").contents.lane_count


class Compiled:
    """Inputs are given by name, with a row for each call or lane. Others are zero."""

    def __init__(self, programs, folder, *, compiler=None, flags=("-O1",), float32=False):
        self.programs, self.dtype = list(programs), np.float32 if float32 else np.float64
        self.code = CKernels(self.programs, SettingsLayout(), float32=float32)
        files = self.code.sources("small", "") | {
            "src/table.c": self.code.table_source("small", "", ""),
            "include/small.h": _HEADER,
            "include/kinegen_abi.h": abi.header(),
        }
        unit = "".join(f'#include "{path}"\n' for path in files if path.endswith(".c"))
        write_files(files | {"single.c": unit, "lanes.c": "#define KG_LANES\n" + unit}, folder)
        cc = [compiler] if compiler else toolchain.compiler()
        # Linking with -ffast-math would change the floating-point mode of this whole process.
        compile_only = [*cc, *_WARNINGS, *flags, "-fPIC", "-c", "single.c", "lanes.c"]
        link = [*cc, "single.o", "lanes.o", "-shared", "-lm", "-o", "small.so"]
        for command in compile_only, link:
            subprocess.run(command, cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "small.so"))
        self._table = _Table.in_dll(self._library, "kinegen_package_table")
        self.lane_count = self._table.lane_count

    def singly(self, program, **inputs):
        """The status of each call, and the outputs by name."""
        return self._run(program, inputs, self._table.functions, 1)

    def on_lanes(self, program, **inputs):
        """The same, with one status for each vector of rows."""
        return self._run(program, inputs, self._table.lane_functions, self.lane_count)

    def _run(self, program, inputs, functions, width):
        assert set(inputs) <= {parameter.name for parameter in program.parameters}
        count = len(next(iter(inputs.values())))
        rows = np.arange(-(-count // width) * width).reshape(-1, width) % count
        statuses, outputs = [], {p.name: [] for p in program.parameters if p.is_output}
        for lanes in rows:
            arrays = {p.name: self._memory(p.size, width, 0) for p in program.parameters}
            for name, values in inputs.items():
                arrays[name][:] = np.reshape(values, (count, -1))[lanes].T
            work = self._memory(self.code.units[program].work, width, np.nan)
            pointers = (ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays.values()))
            call = _Call(pointers, 0, 0, None, work.ctypes.data)
            statuses.append(functions[self.programs.index(program)](call))
            for name, found in outputs.items():
                found += list(arrays[name].T)
        return statuses, {name: np.squeeze(found[:count]) for name, found in outputs.items()}

    def _memory(self, size, width, value):
        """Aligned for the widest vectors."""
        raw = np.full(size * width + 16, value, self.dtype)
        start = -raw.ctypes.data % 64 // raw.itemsize
        return raw[start : start + size * width].reshape(size, width)
