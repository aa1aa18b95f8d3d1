"""The sources that generated/ holds. `make generated` runs this to rewrite them."""

import shutil

import kinegen as kg
from kinegen.build.output import write_files
from kinegen.emit import abi
from kinegen.pipeline import package_sources
from kinegen.selection import Selection
from support.project import ARM, HOPPER, ROOT

GENERATED = ROOT / "generated"
RUNTIME_ABI = ROOT / "runtime/kinegen_runtime/c/kinegen_abi.h"
MODELS = {
    "arm": kg.Model.from_urdf(ARM),
    "hopper": kg.Model.from_urdf(HOPPER, floating_base=True),
}


def sources(name):
    return package_sources(MODELS[name], name, Selection())


if __name__ == "__main__":
    RUNTIME_ABI.write_text(abi.header())
    for name in MODELS:
        shutil.rmtree(GENERATED / name, ignore_errors=True)
        write_files(sources(name), GENERATED / name)
