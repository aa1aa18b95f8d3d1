#!/usr/bin/env bash
# Installs kinegen on another platform, then generates, verifies and imports a package there.
# It needs micromamba, and keeps everything in build/<platform>.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD work=$PWD/build/${1:?name a platform: python314 or aarch64}

create() {
    [[ -d $work/env ]] || micromamba create --quiet --yes --prefix "$work/env" -c conda-forge "$@" pip
}

case $1 in
python314)
    create python=3.14
    python=$work/env/bin/python
    ;;
aarch64)
    export CC=aarch64-linux-gnu-gcc QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    export QEMU_CPU=cortex-a72 # On QEMU 7.2's default CPU, NumPy's matrix products are wrong.
    if ! hash qemu-aarch64 $CC; then
        echo "install Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross" >&2
        exit 1
    fi
    create --platform linux-aarch64 python=3.12
    # Python takes this script for itself, so the Pythons that it starts are emulated too.
    python=$work/env/bin/python-emulated
    printf '#!/bin/sh\nexec qemu-aarch64 -0 "$0" "${0%%-emulated}" "$@"\n' >"$python"
    chmod +x "$python"
    ;;
*)
    echo "unknown platform $1" >&2
    exit 1
    ;;
esac

# A copy keeps this platform's objects out of the checkout.
rm -rf "$work/source"
PYTHONPATH=tests python3 -c 'import pathlib, sys; from support.project import copy_sources
copy_sources(pathlib.Path(sys.argv[1]))' "$work/source"
cd "$work"
"$python" -m pip install --quiet --no-compile ./source
"$python" -c 'import platform; print("Python", platform.python_version(), "on", platform.machine())'
"$python" -m kinegen generate "$root/examples/robots/arm.urdf" -o generated
"$python" -m kinegen verify "$root/examples/robots/arm.urdf" --package generated/arm
PYTHONPATH=generated "$python" "$root/examples/generated_package.py"
