"""Writes the firmware, projects and logs of one scale into the working directory."""

import re
import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "tests/suite/project/fixtures"
DEVICE = "STM32F407VG"


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def repeat(pattern: str, count: int) -> str:
    """The pattern so many times, with each `#` replaced by a number."""
    return "".join(pattern.replace("#", str(number)) for number in range(count))


def firmware(scale: int, kernel: list[str]) -> None:
    """`app.elf` and its other formats, and `tests.elf`. `kernel` is the compiler's arguments for FreeRTOS."""
    record = "struct record_# { int a, b, c, d; struct record_# *next; };\n"
    walk = "__attribute__((used)) static int walk_#(struct record_# *p) { return p->next->a + p->d * sink; }\n"
    kept = "static volatile int sink;\n__attribute__((constructor)) static void kept(void) { sink = 1; }\n"
    write("unit.c", kept + repeat(record + walk, 150))
    flags = "-c -g -O1 -ffunction-sections -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"
    subprocess.run(["arm-none-eabi-gcc", *flags.split(), "unit.c"], check=True)
    sources = [REPOSITORY / "benchmarks/everything/firmware.c", "common/rtt.c", *[Path.cwd() / "unit.o"] * 10 * scale]
    settings = [f"-DSCALE={scale}", "-DRTT_BLOCKING", "-DconfigTOTAL_HEAP_SIZE=70000", "-Itasks"]
    build = [REPOSITORY / "hil/firmware/build.sh", "app.elf", DEVICE, *sources, *settings, *kernel]
    subprocess.run([str(word) for word in build], check=True)
    for form in ["ihex", "srec"]:
        subprocess.run(["arm-none-eabi-objcopy", "-O", form, "app.elf", f"app.{form}"], check=True)

    tests = repeat("void test_#(void) { volatile int n = #; TEST_ASSERT_EQUAL(#, n); }\n", 200 * scale)
    main = "int main(void) { UNITY_BEGIN();\n" + repeat("RUN_TEST(test_#);\n", 200 * scale) + "return UNITY_END(); }\n"
    write("tests.c", '#include "unity.h"\nvoid setUp(void) {}\nvoid tearDown(void) {}\n' + tests + main)
    script = REPOSITORY / "hil/firmware/frameworks/build.sh"
    subprocess.run([script, "tests.elf", "unity", Path.cwd() / "tests.c"], check=True)
    shutil.copy(REPOSITORY / "hil/firmware/images/bench.elf", ".")


def projects(scale: int) -> None:
    """A project of each kind, with the 500 sources for each step of scale that are in `src`."""
    count = 500 * scale
    for number in range(count):
        write(f"src/file{number}.c", repeat(f"int value_{number}_# = #;\n", 40))
    for number in range(count // 50):
        write(f"new/new{number}.c", "")
    for ide, name, before, entry in [
        (
            "keil",
            "app.uvprojx",
            "</Files>",
            "<File>\n<FileType>1</FileType>\n<FilePath>..\\src\\file#.c</FilePath>\n</File>\n",
        ),
        ("iar", "app.ewp", "</group>", "<file>\n<name>$PROJ_DIR$\\..\\src\\file#.c</name>\n</file>\n"),
        (
            "cubeide",
            ".project",
            "</linkedResources>",
            (
                "<link>\n<name>User/file#.c</name>\n<type>1</type>\n"
                "<locationURI>PARENT-1-PROJECT_LOC/src/file#.c</locationURI>\n</link>\n"
            ),
        ),
    ]:
        shutil.copytree(FIXTURES / ide, ide)
        write(f"{ide}/{name}", Path(ide, name).read_text().replace(before, repeat(entry, count) + before))
    write(
        "make/Makefile",
        "C_SOURCES = \\\n" + repeat("../src/file#.c \\\n", count) + "\nall:\n\t@cat ../build.log; cp ../app.elf .\n",
    )
    write("cmake/CMakeLists.txt", "project(app C)\nadd_executable(app\n" + repeat("../src/file#.c\n", count) + ")\n")
    write("pio/platformio.ini", "[platformio]\nsrc_dir = ../src\n" + repeat("[env:e#]\nboard = nucleo_f401re\n", 4))
    contexts = "  target-types:\n    - {type: A, device: STM32F401RETx}\n  build-types:\n" + repeat(
        "    - type: B#\n", 4
    )
    write("cmsis/app.csolution.yml", f"solution:\n{contexts}  projects:\n    - project: app.cproject.yml\n")
    files = repeat("        - file: ../src/file#.c\n", count)
    write("cmsis/app.cproject.yml", f"project:\n  groups:\n    - group: App\n      files:\n{files}")
    write("west/CMakeLists.txt", "set(BOARD nucleo_f401re)\nfind_package(Zephyr REQUIRED)\n")
    shutil.copytree("src", "west/src")

    command = "arm-none-eabi-gcc -mcpu=cortex-m4 -DUSE_HAL_DRIVER -I../Core/Inc -Wall -c ../src/file#.c -o file#.o\n"
    warning = "../src/file#.c:30:9: warning: unused variable 'n#' [-Wunused-variable]\n   30 |     int n#;\n"
    write("build.log", repeat(command + warning, count))
    write("long.c", repeat("int value_# = #;\n", 2000 * scale))


def descriptions(scale: int) -> None:
    """An `.ioc` file and an SVD file."""
    board = (REPOSITORY / "tests/suite/cubemx/board.ioc").read_text()
    write(
        "board.ioc",
        re.sub("^RCC.SYS", repeat("RCC.Clock#_VALUE=1\n", 200 * scale) + "RCC.SYS", board, flags=re.MULTILINE),
    )
    fields = repeat("<field><name>F#</name><bitOffset>#</bitOffset><bitWidth>1</bitWidth></field>", 16)
    registers = "".join(
        f"<register><name>R{at}</name><addressOffset>{4 * at}</addressOffset><fields>{fields}</fields></register>"
        for at in range(20)
    )
    peripherals = "".join(
        f"<peripheral><name>P{at}</name><baseAddress>{0x40000000 + 1024 * at}</baseAddress>"
        f"<registers>{registers}</registers></peripheral>\n"
        for at in range(40 * scale)
    )
    write("chip.svd", f"<device><name>ACME</name><size>32</size><peripherals>{peripherals}</peripherals></device>")
