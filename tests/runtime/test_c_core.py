"""The C core runs batches and rollouts, on threads, in a program that has no Python."""

import json
import subprocess
from pathlib import Path

from kinegen.build import toolchain
from kinegen_runtime.package.documents import from_document
from kinegen_runtime.package.manifest import Manifest
from kinegen_runtime.package.migrations import migrated
from kinegen_runtime.package.signature import Role
from support.project import ROOT

CORE, PACKAGE = ROOT / "runtime/kinegen_runtime/c", ROOT / "generated/arm"


def definitions():
    """What a host reads in the manifest."""
    manifest = from_document(
        Manifest, migrated(json.loads((PACKAGE / "manifest.json").read_text()))
    )
    yield f"-DSETTINGS={','.join(map(str, manifest.settings.defaults))}"
    for macro, name in ("DYNAMICS", "inverse_dynamics"), ("STEP", "step_rk4"):
        number = [kernel.name for kernel in manifest.kernels].index(name)
        kernel = manifest.kernels[number]
        sizes = [str(p.size) for p in kernel.parameters if p.role != Role.LOADS]
        yield f"-D{macro}={number}"
        yield (
            f"-D{macro}_SIZES=.array_count={len(sizes)},.sizes={{{','.join(sizes)}}},"
            f".first_output={len(sizes) - len(kernel.outputs)},"
            f".work={kernel.work},.operations={kernel.operations}"
        )


def test_a_host_in_c(tmp_path):
    def cc(*arguments):
        subprocess.run([*toolchain.compiler(), *arguments], cwd=tmp_path, check=True)

    sources = sorted(PACKAGE.glob("src/*.c"))
    (tmp_path / "single.c").write_text("".join(f'#include "{path}"\n' for path in sources))
    lanes = "".join(f'#include "{path}"\n' for path in sources if path.name != "interface.c")
    (tmp_path / "lanes.c").write_text(f"#define KG_LANES\n{lanes}")
    cc("-c", "single.c", "lanes.c")
    strict = "-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"
    host = Path(__file__).with_name("core_host.c")
    includes = f"-I{CORE}", f"-I{PACKAGE / 'include'}"
    objects = "single.o", "lanes.o", "-pthread", "-lm"
    cc(*strict, *includes, *definitions(), host, *CORE.glob("*.c"), *objects, "-o", "host")
    result = subprocess.run(tmp_path / "host", capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
