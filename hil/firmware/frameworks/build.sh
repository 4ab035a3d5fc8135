#!/usr/bin/env bash
# Builds tests with a real framework, for an STM32F407VG that prints through semihosting.
#
#   build.sh OUT unity|fixture|cpputest|googletest ARGUMENT...
#
# ARGUMENTs are sources and compiler flags, with paths starting here. `.ci/install` sets the frameworks' folders.
set -euo pipefail
output=$(realpath -m "$1")
cd "$(dirname "$0")"
compiler=arm-none-eabi-gcc
case $2 in
  unity) framework=("-I$UNITY_SRC/src" "$UNITY_SRC/src/unity.c") ;;
  fixture)
    framework=("-I$UNITY_SRC/src" "-I$UNITY_SRC/extras/fixture/src" -DUNITY_FIXTURE_NO_EXTRAS "$UNITY_SRC/src/unity.c"
      "$UNITY_SRC/extras/fixture/src/unity_fixture.c")
    ;;
  cpputest)
    # One unit compiles ten times as fast as the framework's files one by one.
    printf '#include "%s"\n' "$CPPUTEST_SRC"/src/{CppUTest/*,Platforms/Gcc/UtestPlatform}.cpp >"$output.cpp"
    compiler=arm-none-eabi-g++
    framework=("-I$CPPUTEST_SRC/include" -DCPPUTEST_MEM_LEAK_DETECTION_DISABLED -DCPPUTEST_STD_CPP_LIB_DISABLED
      -DCPPUTEST_FENV_DISABLED -fno-exceptions "$output.cpp")
    ;;
  googletest)
    compiler=arm-none-eabi-g++
    framework=("-I$GOOGLETEST_SRC" "-I$GOOGLETEST_SRC/include" -D_GNU_SOURCE -DPATH_MAX=256
      -DGTEST_HAS_{POSIX_RE,PTHREAD,STREAM_REDIRECTION}=0 -fno-exceptions -Wno-psabi "$GOOGLETEST_SRC/src/gtest-all.cc")
    ;;
  *) echo "unknown framework $2" >&2 && exit 2 ;;
esac
# newlib's own start-up code asks for the command line, and needs these names.
link=(--specs=rdimon.specs -Thosted.ld "-Wl,--gc-sections,--no-warn-rwx-segments")
$compiler -mthumb -mcpu=cortex-m4 -g -Og -ffunction-sections -fdata-sections "${framework[@]}" "${link[@]}" \
  "${@:3}" -xc hosted.c -o "$output"
