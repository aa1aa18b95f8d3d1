"""Compiles CUDA exports for an H100, which needs neither a GPU nor a driver."""

import ctypes
import math
import re
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path
from typing import NamedTuple

import pytest

from support.exports import manifest, write

ARCHITECTURE = "sm_90"
FLAGS = [f"-arch={ARCHITECTURE}", "-Werror=all-warnings"]


class Resources(NamedTuple):
    """Of one thread. All but the registers are in bytes."""

    registers: int
    stack: int
    spilled: int


def installed(package):
    """The paths of its files, or none."""
    try:
        return [Path(file.locate()) for file in files(package)]
    except PackageNotFoundError:
        return []


def find_nvcc():
    """The one on the PATH, or else NVIDIA's from PyPI, which the extra `bench` installs."""
    from_pypi = (str(path) for path in installed("nvidia-cuda-nvcc") if path.name == "nvcc")
    return shutil.which("nvcc") or next(from_pypi, None)


def nvcc():
    """The test is skipped without one, also in CI, which installs no CUDA toolkit."""
    return find_nvcc() or pytest.skip("nvcc is not installed, so nothing is compiled for a GPU")


def link_flags():
    """The nvcc from PyPI looks for its libraries in lib64, and has them in lib."""
    return [f"-L{Path(nvcc()).parents[1] / 'lib'}"]


def kernels(folder, *, with_loads=True):
    """CUDA with a kernel for each exported function of arrays, and a row on each thread.

    Without loads it has no context either, unless the export needs scratch memory.
    """
    export = manifest(folder)
    name = export["name"]
    real = "float" if "single precision" in (folder / "README.md").read_text("utf-8") else "double"
    text = f'#include "{name}.cuh"\n'
    for function in export["functions"]:
        if any(kind in ("goals", "options") for _, kind, _ in function["arguments"]):
            continue  # The self-test calls it.
        declared = [f"{name}_context context", "int *status"]
        passed = ["&context" if with_loads else f"{name.upper()}_SCRATCH_COUNT ? &context : NULL"]
        for number, (_, kind, shape) in enumerate(function["arguments"]):
            x, size = f"a{number}", math.prod(2 if n == "target_count" else n for n in shape)
            parameter, argument = {
                "input": (f"const {real} *{x}", f"{x} + {size} * row"),
                "output": (f"{real} *{x}", f"{x} + {size} * row"),
                "number": (f"{real} {x}", x),
                "count": (f"size_t {x}", x),
                "target": (f"int {x}", x),
                "targets": (f"const int *{x}", f"{x}, 2"),
                "loads": (f"const {name}_load *{x}", f"{x} + row, 1" if with_loads else "NULL, 0"),
            }[kind]
            declared.append(parameter)
            passed.append(argument)
        text += f"""extern "C" __global__ void {function["name"]}_rows({", ".join(declared)})
{{
    const size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    context.scratch += row * {name.upper()}_SCRATCH_COUNT;
    status[row] = {name}_{function["name"]}({", ".join(passed)});
}}
"""
    return text


def with_nvcc(folder, source):
    """What ptxas reports."""
    path = write(folder / "rows.cu", source)
    command = [nvcc(), *FLAGS, "-cubin", "--resource-usage", "-Iinclude", path.name]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[:3000]
    return result.stderr


def with_nvrtc(source, *folders):
    """The same. NVRTC is given the exports' headers, and no other."""
    paths = installed("nvidia-cuda-nvrtc") or pytest.skip("nvidia-cuda-nvrtc is not installed")
    libraries = {path.name.partition(".so")[0]: str(path) for path in paths if ".so" in path.name}
    ctypes.CDLL(libraries["libnvrtc-builtins"])
    nvrtc, program, size = ctypes.CDLL(libraries["libnvrtc"]), ctypes.c_void_p(), ctypes.c_size_t()

    def strings(items):
        return (ctypes.c_char_p * len(items))(*items)

    headers = [path for folder in folders for path in folder.glob("include/*")]
    texts, names = [x.read_bytes() for x in headers], [x.name.encode() for x in headers]
    given = source.encode(), b"rows.cu", len(headers), strings(texts), strings(names)
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), *given) == 0
    options = [f"-arch={ARCHITECTURE}".encode(), b"--ptxas-options=--verbose", b"--no-cache"]
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0 and b"warning" not in log.value, log.value.decode()[:3000]
    return log.value.decode()


def resources(report):
    """For each of `kernels`, by its function's name. The spills include those of its callees."""
    found = {}
    for part in report.split("Compiling entry function '")[1:]:
        stack = re.search(r"(\d+) bytes cumulative stack", part)
        found[part.partition("_rows'")[0]] = Resources(
            int(re.search(r"Used (\d+) registers", part)[1]),
            int((stack or re.search(r"(\d+) bytes stack frame", part))[1]),
            sum(map(int, re.findall(r"(\d+) bytes spill stores", part))),
        )
    return found
