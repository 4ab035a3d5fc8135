"""Gives each reader of files an input that is too large or built to explode, under a cap of 1 GiB on address space.

Usage: oversized.py PROGRAM [PART_OF_A_NAME]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable

from inputs import FIXTURES, REPOSITORY, repeat, write

CAPPED = ["prlimit", f"--as={1 << 30}", "--cpu=10", "--core=0"]
SOLUTION = "solution:\n  target-types: [{type: A}]\n  projects: [{project: a.cproject.yml}]\n"
ZEPHYR = "find_package(Zephyr)\n"
LAUGHS = "a0: &a0 {files: [{file: a.c}]}\n" + "".join(
    f"a{level + 1}: &a{level + 1} {{groups: [{f'*a{level}, ' * 9}]}}\n" for level in range(12)
)

Files = dict[str, str | None]
"""Each file's text. `None` stands for 4 GiB of zeros."""


def call(tool: str, **arguments: object) -> list[str]:
    return ["call", tool, json.dumps(arguments), "--probe", "sim", "--toolsets", "all"]


INSPECT = call("project_inspect")
FLASH = call("flash_program", file="image")
CASES: dict[str, tuple[list[str], Callable[[], Files]]] = {
    "An image of 4 GiB": (FLASH, lambda: {"image": None}),
    "Intel HEX: 60 MB of one record": (FLASH, lambda: {"image": ":0100000000FF\n" * 4_300_000 + ":00000001FF\n"}),
    "S-records: 60 MB on one line": (FLASH, lambda: {"image": "S3" + "00" * 30_000_000}),
    "A loader of 4 GiB": ([*call("flash_program", file="demo.elf"), "--loader", "a.FLM"], lambda: {"a.FLM": None}),
    "A dump of 4 GiB": (call("debug_connect", dump="a.core"), lambda: {"a.core": None}),
    "A build log of 4 GiB": (call("build_explain", log_path="a.log"), lambda: {"a.log": None}),
    "A recording of 4 GiB": (
        [*call("bench_analog", action="recordings"), "--bench", "sim"],
        lambda: {"bench-recordings/a.json": None},
    ),
    "A recording of 30 million samples": (
        [*call("bench_analog", action="replay", recording="a"), "--bench", "sim"],
        lambda: {
            "bench-recordings/a.json": f'{{"format":1,"unit":"V","sample_rate_hz":1,"values":[{"1," * 30_000_000}1]}}'
        },
    ),
    "PlatformIO: 4 GiB": (INSPECT, lambda: {"platformio.ini": None}),
    "PlatformIO: 50,000 environments": (INSPECT, lambda: {"platformio.ini": repeat("[env:e#]\n", 50_000)}),
    "PlatformIO: 20 MB of keys": (INSPECT, lambda: {"platformio.ini": "[env:a]\n" + repeat("k#=\n", 2_000_000)}),
    "PlatformIO: values that name each other": (
        INSPECT,
        lambda: {
            "platformio.ini": f"[env]\nbuild_flags = {'${env.build_flags} -Da' * 250}\n" + repeat("[env:e#]\n", 999)
        },
    ),
    "PlatformIO: 20,000 parents": (
        INSPECT,
        lambda: {
            "platformio.ini": f"[a]\nextends = {repeat('s#,', 20_000)}\n[env]\nbuild_flags = {'${a.b}' * 250}\n"
            + repeat("[env:e#]\n", 99)
        },
    ),
    "csolution: 30 MB of items": (INSPECT, lambda: {"a.csolution.yml": f"a: [{'a,' * 15_000_000}]"}),
    "csolution: 500,000 brackets deep": (INSPECT, lambda: {"a.csolution.yml": "a: " + "[" * 500_000}),
    "csolution: aliases of aliases": (
        INSPECT,
        lambda: {"a.csolution.yml": SOLUTION, "a.cproject.yml": LAUGHS + "project: *a12\n"},
    ),
    "csolution: 1,000 contexts of 40,000 files": (
        INSPECT,
        lambda: {
            "a.csolution.yml": f"{SOLUTION}  build-types: [{repeat('{type: B#},', 1000)}]\n",
            "a.cproject.yml": f"project: {{files: [{repeat('{file: f#.c},', 40_000)}]}}",
        },
    ),
    "csolution: one project 1,000 times": (
        INSPECT,
        lambda: {
            "a.csolution.yml": SOLUTION.replace("{project: a.cproject.yml}", "{project: a.cproject.yml}," * 1000),
            "a.cproject.yml": f"project: {{other: [{'a,' * 400_000}]}}",
        },
    ),
    "Zephyr: a cache of 4 GiB": (INSPECT, lambda: {"CMakeLists.txt": ZEPHYR, "build/CMakeCache.txt": None}),
    "Zephyr: 5,000 boards of 5,000 files": (
        INSPECT,
        lambda: {"CMakeLists.txt": ZEPHYR, **dict.fromkeys(repeat("boards/b#.conf src/f#.c ", 5000).split(), "")},
    ),
    "STM32CubeIDE: 1,000 configurations of 50,000 links": (
        INSPECT,
        lambda: {
            ".cproject": "<cproject><storageModule>"
            + repeat('<cconfiguration><storageModule><configuration name="c#"/></storageModule></cconfiguration>', 1000)
            + "</storageModule></cproject>",
            ".project": (FIXTURES / "cubeide/.project")
            .read_text()
            .replace("<link>", repeat("<link><name>#.c</name><location>/#.c</location></link>", 50_000) + "<link>", 1),
        },
    ),
    "IAR: 1,000 configurations of 50,000 files": (
        INSPECT,
        lambda: {
            "a.ewp": f"<project>{repeat('<configuration><name>c#</name></configuration>', 1000)}"
            f"{repeat('<file><name>#.c</name></file>', 50_000)}</project>"
        },
    ),
    "stm32-mcp.toml: 30 MB of items": (
        call("debug_connect"),
        lambda: {"stm32-mcp.toml": f"format = 1\nloaders = [{'1,' * 15_000_000}]"},
    ),
    "stm32-mcp.toml: 1,000 memories": (
        call("flash_program", file="demo.elf", confirm=True),
        lambda: {
            "stm32-mcp.toml": "format = 1\n[simulator]\nparts = ["
            + '{type = "sd-card", sck = "PA5", miso = "PA6", mosi = "PA7", cs = "PA4"},' * 1000
            + "]"
        },
    ),
    "launch.json: 30 MB of items": (
        call("debug_connect", launch_json="launch.json"),
        lambda: {"launch.json": f"[{'1,' * 15_000_000}]"},
    ),
}


def survives(name: str, command: list[str], files: Files) -> bool:
    shutil.copy(REPOSITORY / "hil/firmware/images/demo.elf", ".")
    for file in list(files):
        text = files.pop(file)
        write(file, text or "")
        if text is None:
            os.truncate(file, 4 << 30)
    process = subprocess.Popen(CAPPED + command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    has_survived = os.WIFEXITED(status) and b'"INTERNAL"' not in output
    answer = json.loads(output).get("error", {}).get("message", "read")[-100:] if has_survived else "DIED"
    print(f"| {name} | {usage.ru_utime + usage.ru_stime:.2f} s | {answer} |", flush=True)
    return has_survived


def main() -> None:
    print("| Input | CPU time | Answer |\n|---|---|---|")
    results = []
    for name, (arguments, files) in CASES.items():
        if "".join(sys.argv[2:]) in name:
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                results.append(survives(name, [sys.argv[1], *arguments], files()))
    assert all(results)


if __name__ == "__main__":
    main()
