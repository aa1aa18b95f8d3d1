"""The CUDA export: one header of functions for host and device, from the C export's text."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from kinegen.build import toolchain
from kinegen.emit.c_interface import STACK_WORK, Entry
from kinegen.emit.render import render
from kinegen.export.cuda_source import Reader, for_host_and_device, split_prototypes
from kinegen.export.library import ExportLibrary
from kinegen_runtime import BuildError

#: In bytes: the local memory that CUDA allows a thread, which holds its stack.
_LOCAL_MEMORY = 512 * 1024
#: An input of up to this many numbers is always copied. A test for overlap with the outputs would
#: take its address, and so keep it out of registers.
_ALWAYS_COPIED = 64
#: What every file of the C includes, and then the tables that the others only declare.
_FIRST = "src/kernels.h", "src/long_tables.c"
_ABI = "include/kinegen_abi.h"


class CudaLibrary(ExportLibrary):
    @property
    def interface(self) -> dict[str, Any]:
        return super().interface | {
            "cuda": True,
            "namespace": f"kinegen_cuda_{self.name}",
            "always_copied": _ALWAYS_COPIED,
        }

    @property
    def private_pointers(self) -> list[str]:
        return [f"default_{part.name}" for part in self.interface["optional_settings"]]

    def for_host(self) -> tuple[dict[str, str], list[str]]:
        """The header itself, as plain C++."""
        if self.optimizer:
            raise ValueError("optimize cannot be exported for CUDA: use C, C++ or Rust")
        _check_compiler()
        return {"all.cpp": self._header('extern "C"')}, ["-std=c++17", "-fno-exceptions", "all.cpp"]

    def files(self, context: dict[str, Any]) -> dict[str, str]:
        """The text of each, by its path. `context` is that of the C export's templates."""
        c_test = render("export/self_test.c", **context).removeprefix(self.banner)
        cases = for_host_and_device(Reader({"test.c": c_test}, ["KINEGEN_NO_MAIN"]).read("test.c"))
        tests = re.findall(r'^    failures \+= fails\("(\w+)", (\w+),', cases, re.MULTILINE)
        return {
            f"include/{self.name}.cuh": self._header("static inline"),
            "CMakeLists.txt": render("cuda/CMakeLists.txt", **context),
            "tests/self_test.cu": render("cuda/self_test.cu", **context, body=cases, tests=tests),
        }

    def _header(self, linkage: str) -> str:
        for entry in self.all_entries:
            self._check_stack(entry)
        files = {path: text.removeprefix(self.banner) for path, text in self.sources().items()}
        reader = Reader(files | {_ABI: ""})
        public = for_host_and_device(reader.read(f"include/{self.name}.h"))
        guard = reader.macros[0]
        types, prototypes = split_prototypes(public.replace(f"#define {guard}\n\n", ""))
        body = for_host_and_device(reader.read(*_FIRST, *(x for x in files if x.endswith(".c"))))
        return render(
            "cuda/header.cuh",
            **self.interface,
            linkage=linkage,
            abi_header=files[_ABI].strip(),
            types=types,
            prototypes=prototypes,
            macros=re.findall(r"^#define (\w+)", body, re.MULTILINE),
            body=body,
        )

    def _check_stack(self, entry: Entry) -> None:
        """A call copies its inputs and settings, and `advance` also keeps its results."""
        copied = entry.of("input") + ([] if entry.kernel else entry.outputs)
        count = sum(argument.size for argument in copied) + self.tree.settings.layout.size
        size = (count + min(entry.work, STACK_WORK)) * (4 if self.float32 else 8)
        if size > _LOCAL_MEMORY:
            raise ValueError(
                f'the function "{entry.name}" cannot be exported for CUDA: its arguments need '
                f"{size // 1024} KiB of stack, and a thread has at most {_LOCAL_MEMORY // 1024}. "
                "Choose the others with functions= (--function)"
            )


def _check_compiler() -> None:
    command = [*toolchain.compiler(), "-std=c++17", "-fsyntax-only", "-x", "c++", os.devnull]
    try:
        toolchain.run(command, Path(sys.prefix))
    except BuildError as error:
        raise BuildError(
            "a CUDA export runs its header on this computer, so the C compiler must also compile "
            f"C++17: install g++, or name another in CC ({error})"
        ) from None
