#!/usr/bin/env bash
# Usage: measure.sh DIR NAME, where DIR holds `kinegen export --lang c --float32 --name NAME`.
# Runs the self-test on an emulated Cortex-M4F, and prints each function's flash and stack in bytes.
set -euo pipefail
shopt -s inherit_errexit
here=$(realpath "$(dirname "$0")") library=$(realpath "$1") name=$2
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT
cd "$build"

cc="arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os"
$cc -std=c99 -pedantic -Wall -Wextra -Wdouble-promotion -Werror -fno-math-errno \
    -ffp-contract=fast -ffunction-sections -fdata-sections -DKINEGEN_NO_MAIN \
    -c "$library"/src/*.c "$library/tests/self_test.c"
$cc --specs=rdimon.specs -Wl,--section-start=.vectors=0 -DSELF_TEST="${name}_self_test" \
    "$here/main.c" ./*.o -lm -o self_test.elf
timeout 60 qemu-system-arm -machine mps2-an386 -nodefaults -display none -semihosting \
    -kernel self_test.elf >cases 2>errors || { cat cases errors >&2; exit 1; }

# Links the functions alone, with what they need of the C library, and prints the size of that.
flash() {
    $cc -nostartfiles --specs=nano.specs -Wl,--gc-sections,--entry="${name}_$1" \
        "${@/#/-Wl,--require-defined=${name}_}" ./*.o -lm -o part.elf
    if arm-none-eabi-nm part.elf | grep -E '__aeabi_(d|[a-z]+2d)|malloc' >&2; then
        echo "$* needs double arithmetic or the heap" >&2
        exit 1
    fi
    arm-none-eabi-size part.elf | awk 'NR == 2 { print $1 + $2 }'
}

row() {
    local label=$1 size stack
    shift
    size=$(flash "$@")
    stack=$(grep -Ff <(printf ' %s \n' "$@") <(sed 's/^/ /' cases) | sort -nk3 | tail -1)
    printf '%-34s %6s %6s\n' "$label" "$size" "${stack##* }"
}

mapfile -t functions < <(cut -d' ' -f1 cases | uniq)
printf '%-34s %6s %6s\n' function flash stack
for function in "${functions[@]}"; do row "$function" "$function"; done
row all "${functions[@]}"
