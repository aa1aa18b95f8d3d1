"""The CUDA header on the host, and compiled for a GPU. corpus_cuda.py has larger models."""

import re

import pytest

import kinegen as kg
from kinegen.cli import main
from support import cuda
from support import exports as ex
from support.exports import need, run, write
from support.peers import XARM7
from support.project import ARM


def test_the_documented_program(tmp_path):
    need("g++")
    options = "--lang cuda --name arm --float32 --function gravity".split()  # noqa: SIM905
    assert main(["export", str(ARM), "-o", str(tmp_path), *options]) == 0
    assert [path.name for path in (tmp_path / "include").iterdir()] == ["arm.cuh"]
    source = write(tmp_path / "hold.cu", ex.documented("cuda", "cuda"))
    run(cuda.nvcc(), *cuda.FLAGS, *cuda.link_flags(), "-Iinclude", source, cwd=tmp_path)
    ex.assert_documented_result(run(tmp_path / "a.out"))


def test_the_dynamics_of_an_arm_stay_in_registers(tmp_path):
    functions = ["inverse_dynamics", "forward_dynamics"]
    cuda.nvcc()
    kg.export(XARM7, tmp_path, lang="cuda", functions=functions, float32=True)
    for with_loads in False, True:
        report = cuda.with_nvcc(tmp_path, cuda.kernels(tmp_path, with_loads=with_loads))
        assert {x: used.spilled for x, used in cuda.resources(report).items()} == dict.fromkeys(
            functions, 0
        )


def test_two_robots_in_two_files_leave_no_macro_behind(tmp_path):
    need("g++")
    for _ in range(2):  # The second export replaces the first.
        kg.export(ex.hopper(), tmp_path / "b", lang="cuda", functions="total_mass", float32=True)
    kg.export(ex.awkward(), tmp_path / "a", lang="cuda", name="odd", functions="total_mass")
    includes = '#include "a/include/odd.cuh"\n#include "b/include/hopper.cuh"\n'
    first = f"""#define KERNEL 1
        #define TABLE 2
        {includes}
        static_assert(KERNEL + TABLE == 3);
        double odd() {{ double mass = 0; odd_total_mass(nullptr, &mass); return mass; }}"""
    second = f"""#include <cstdio>
        {includes}
        double odd();
        int main() {{
            float mass = 0;
            hopper_total_mass(nullptr, &mass);
            std::printf("%g %g %d", odd(), double(mass), odd_link_id("tool-0"));
        }}"""
    sources = write(tmp_path / "first.cpp", first), write(tmp_path / "second.cpp", second)
    run("g++", *ex.CPP_FLAGS, *sources, cwd=tmp_path)
    masses = sum(link.mass for link in ex.awkward().links)
    assert run(tmp_path / "a.out") == f"{masses:g} 4.7 1"
    assert not re.findall(r"#define KG_\w+", run("g++", "-E", "-dM", sources[1]))


def test_a_compiler_without_cpp_is_named(tmp_path, monkeypatch):
    script = '#!/bin/sh\ncase "$*" in *c++*) exit 1;; esac\nexec cc "$@"\n'
    write(tmp_path / "only_c", script).chmod(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "only_c"))
    with pytest.raises(kg.BuildError, match=r"must also compile C\+\+17"):
        kg.export(ARM, tmp_path / "out", lang="cuda", functions="total_mass")
