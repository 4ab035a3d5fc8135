#!/usr/bin/env bash
# Builds the test firmware.
#
#   build.sh                       rebuild the committed images; each */images.txt has lines of NAME CHIP ARGUMENT...
#   build.sh --check               fail if a committed image is stale
#   build.sh OUT CHIP ARGUMENT...  build one program from sources and compiler flags, with paths starting here
#
# Besides compiler flags, an ARGUMENT may be --clang (compile with clang, link with GNU ld) or --no-startup.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
m33=(-mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16)

build() {
  local output=$1 chip=$2 family flash ram compiler=arm-none-eabi-gcc
  local core=(-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16) sources=() flags=() startup=(common/startup.c)
  local starts=() libraries=()
  shift 2
  case $chip in
    STM32F401RE) family=F4 flash=512K ram=96K ;;
    STM32F411RE) family=F4 flash=512K ram=128K ;;
    STM32F407VG) family=F4 flash=1024K ram=128K ;;
    STM32L552ZE) family=L5 flash=512K ram=192K core=("${m33[@]}") ;;
    STM32L552ZE:secure) family=L5 flash=248K ram=96K core=("${m33[@]}") starts=(0x0C000000 0x30000000) ;;
    STM32L552ZE:guest) family=L5 flash=256K ram=96K core=("${m33[@]}") starts=(0x08040000 0x20018000) ;;
    STM32G431CB | STM32G431RB) family=G4 flash=128K ram=32K ;;
    STM32F103C8) family=F1 flash=64K ram=20K core=(-mcpu=cortex-m3) ;;
    STM32F103RB) family=F1 flash=128K ram=20K core=(-mcpu=cortex-m3) ;;
    STM32G071RB) family=G0 flash=128K ram=32K core=(-mcpu=cortex-m0plus) ;;
    STM32H745ZI) family=H7 flash=1024K ram=128K core=(-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16) ;;
    STM32H745ZI:cm4) family=H7 flash=1024K ram=128K starts=(0x08100000 0x10000000) ;;
    STM32WL55JC) family=WL flash=128K ram=32K core=(-mcpu=cortex-m4) ;;
    STM32WL55JC:cm0p) family=WL flash=128K ram=16K core=(-mcpu=cortex-m0plus) starts=(0x08020000 0x20008000) ;;
    *) echo "unknown chip $chip" >&2 && return 2 ;;
  esac
  for argument in "$@"; do
    case $argument in
      --clang) compiler=clang ;;
      --no-startup) startup=() ;;
      -l*) libraries+=("$argument") ;;
      -*) flags+=("$argument") ;;
      *) sources+=("$argument") ;;
    esac
  done
  sources+=("${startup[@]}")
  # Debug information names sources from the top of the checkout, so that an image is the same wherever it is built.
  flags=(-mthumb "${core[@]}" -g -Og -Wall -Wextra -Werror -ffunction-sections -fdata-sections -Icommon
    "-DSTM32$family" "-ffile-prefix-map=$here=hil/firmware" "${flags[@]}")
  local link=(-nostartfiles --specs=nano.specs --specs=nosys.specs "-Wl,--gc-sections,--no-warn-rwx-segments"
    "-Wl,--defsym=FLASH_SIZE=$flash,--defsym=RAM_SIZE=$ram")
  [[ ${#starts[@]} == 0 ]] || link+=("-Wl,--defsym=FLASH_START=${starts[0]},--defsym=RAM_START=${starts[1]}")
  [[ " ${flags[*]}" == *" -T"* ]] || link+=(-Tcommon/link.ld)

  if [[ $compiler == clang ]]; then
    local headers index
    headers=$(dirname "$(realpath "$(arm-none-eabi-gcc -print-file-name=libc.a)")")/../include
    [[ -d $headers ]] || headers=/usr/include/newlib
    for index in "${!sources[@]}"; do
      clang --target=arm-none-eabi -fshort-enums -Qunused-arguments -isystem "$headers" "${flags[@]}" \
        -c "${sources[index]}" -o "$output.$index.o"
      sources[index]=$output.$index.o
    done
    arm-none-eabi-gcc -mthumb "${core[@]}" "${link[@]}" -Wl,-z,noexecstack "${sources[@]}" -o "$output"
    rm "${sources[@]}"
  else
    arm-none-eabi-gcc "${flags[@]}" "${link[@]}" "${sources[@]}" "${libraries[@]}" -o "$output"
  fi
}

build_images() {
  local line
  cat ./*/images.txt | while read -r -a line; do
    [[ ${#line[@]} == 0 || ${line[0]} == \#* ]] || build "$1/${line[0]}.elf" "${line[@]:1}"
  done
  chmod -x "$1"/*.elf
}

case ${1:-} in
  "") cd "$here" && build_images images ;;
  --check)
    fresh=$(mktemp -d)
    trap 'rm -rf "$fresh"' EXIT
    cd "$here"
    build_images "$fresh"
    diff -r "$fresh" images || { echo "Run hil/firmware/build.sh and commit the images." >&2 && exit 1; }
    ;;
  *)
    output=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
    cd "$here"
    build "$output" "${@:2}"
    ;;
esac
