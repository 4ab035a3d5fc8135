"""Times every tool, command and `hil` call on a usual input, and on one ten times as large.

Usage: run.py PROGRAM STAND_IN HIL_CALLS FREERTOS_ARGUMENT...   `cargo bench -- everything` gives these.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import inputs
from server import Cost, Server

RUNS = int(os.environ.get("RUNS", "3"))
PROGRAM, STAND_IN, HIL_CALLS, *KERNEL = sys.argv[1:]
BOARD = ["--probe", "sim", "--device", inputs.DEVICE]
# Their time is that of a vendor's debugger, or of another call.
UNTIMED = {"vendor_debug", "job_status", "job_cancel"}

costs: dict[str, dict[int, list[Cost]]] = defaultdict(lambda: defaultdict(list))


class Calls:
    """Each attribute is a tool, which times itself. `_` tells a row from the tool's other rows."""

    def __init__(self, scale: int, *flags: str) -> None:
        self.scale = scale
        self.server = Server([PROGRAM, "--toolsets", "all", "--allow", "erase,raw-bench", "--job-after", "900", *flags])

    def __getattr__(self, tool: str) -> Any:
        def call(_: str = "", **arguments: Any) -> Any:
            result, cost = self.server.call(tool, arguments)
            assert "error" not in result, f"{tool} {_}: {result}"
            costs[f"`{tool}` {_}".strip()][self.scale].append(cost)
            return result

        return call


def debugging(scale: int) -> None:
    call = Calls(scale, *BOARD)
    call.doctor()
    call.list_probes()
    call.firmware_inspect(file="app.elf", compare_with="tests.elf")
    call.code_lookup("by prefix", file="app.elf", query="record_1")
    call.chip_info(device="STM32F103C8" if scale == 1 else "STM32H743ZI", register="RCC")
    call.chip_info("with an SVD file", svd="chip.svd", register="P3")
    call.debug_connect(elf_path="app.elf")
    call.flash_program(file="app.elf", confirm=True, run=False)
    call.flash_verify("of Intel HEX", file="app.ihex")
    call.flash_verify("of S-records", file="app.srec")
    assert call.firmware_run(file="app.elf", until="ready", confirm=True)["ok"]
    call.console_read(cursor=0, until="ready", max_bytes=30000)
    call.console_write(text="x" * scale)
    call.debug_run("for 1 s, or 10", wait_for_stop_ms=1000 * scale)
    call.debug_sample(expressions=["counter", "samples[3].value"], duration_ms=1000 * scale, plot=True)
    call.debug_sample("as a profile", profile=True, duration_ms=1000 * scale)
    call.debug_halt()
    call.debug_session_status()
    call.task_list()
    call.breakpoint_set(location="tick")
    call.breakpoint_list()
    call.debug_run("to a breakpoint")
    call.breakpoint_clear(all=True)
    call.stack_trace(locals=True)
    call.debug_step()
    call.debug_step("backwards", reverse=True)
    call.evaluate_expression(expression="samples")
    call.code_lookup("with disassembly", query="vTaskDelay", disassemble=True)
    call.memory_read(address="table", length=1600 * scale)
    call.memory_write(address="samples", bytes_hex="00" * 800 * scale)
    call.register_read(registers=["RCC", "GPIOA", "TIM1", "SPI1", "I2C1", "PWR", "EXTI", "ADC1", "DMA1", "RTC"][:scale])
    call.register_write(register="RCC.AHB1ENR.GPIOAEN", value="1")
    call.peripheral_check()
    call.debug_trace(lcov="trace.info", overwrite=True)
    call.debug_history("of a variable", expression="samples[3].time")
    call.debug_history("as a timeline", timeline=True)
    call.evaluate_expression("that assigns", expression="should_crash", assign="1")
    assert call.debug_run("to a crash")["fault"]
    assert call.fault_diagnose()["faulted"]
    call.debug_dump(path="crash.core", overwrite=True)
    call.debug_reset()
    call.flash_erase(address="0x08000000", length=40000 * scale, confirm=True)
    call.debug_disconnect()
    assert call.firmware_run("with checks", file="app.elf", until="ready", checks=True, confirm=True)["ok"]
    call.debug_disconnect()
    assert call.firmware_test(file="tests.elf", confirm=True)["passed"] == 200 * scale
    call.server.close()


def projects(scale: int) -> None:
    call = Calls(scale)
    call.project_list()
    for kind in ["keil", "iar", "cubeide", "make", "cmake", "pio", "cmsis", "west"]:
        call.project_inspect(kind, project=kind)
    for kind in ["keil", "iar", "cubeide"]:
        removed = [f"src/file{number * 50}.c" for number in range(10 * scale)]
        call.project_edit(f"{kind}, removing", project=kind, remove_sources=removed)
        call.project_edit(f"{kind}, adding", project=kind, add_sources=[str(it) for it in Path("new").iterdir()])
    assert call.project_build(project="make")["ok"]
    assert call.build_explain(log_path="build.log")["warning_count"] == 500 * scale
    call.source_search(pattern="value_499_39", path="src")
    call.source_read(file="long.c", start_line=1900 * scale)
    call.source_edit(file="long.c", start_line=5, end_line=5, new_content=f"int at_{time.time_ns()};\n")

    call.cubemx_inspect_ioc(path="board.ioc")
    call.cubemx_validate_ioc(path="board.ioc")
    shutil.copy("board.ioc", "changed.ioc")
    outputs = [{"pin": f"PB{pin}", "signal": "GPIO_Output"} for pin in range(scale)]
    request = {"path": "changed.ioc", "pin_assignments": [{"signal": "TIM1_CH1"}, *outputs]}
    plan = call.cubemx_plan_ioc_changes(**request)
    call.cubemx_apply_ioc_changes(plan_request=request, expected_source_sha256=plan["source_sha256"])
    call.cubemx_create_ioc(target_kind="board", target="NUCLEO-F401RE", output_directory="created", project_name="a")
    call.cubemx_generate_project(
        ioc_path="board.ioc", output_directory="generated", project_name="a", toolchain="CMake"
    )
    shutil.copytree("src", "generated/Drivers/more")
    plan = call.cubemx_plan_regeneration(project_directory="generated")
    call.cubemx_apply_regeneration(project_directory="generated", plan_id=plan["plan_id"])
    for folder in ["created", "generated"]:
        shutil.rmtree(folder)
    call.server.close()


def bench(scale: int) -> None:
    call = Calls(scale, "--bench", "sim", "--probe", "sim", "--device", "STM32F401RE")
    call.server.call("flash_program", {"file": "bench.elf", "confirm": True})
    call.bench_status()
    call.bench_power(action="reset", until="ready", timeout=60)
    call.bench_uart(text="x" * 6 * scale, until="\n", timeout=60)
    call.bench_gpio(action="read")
    call.bench_power_profile(duration=0.1 * scale)
    call.bench_sensor(action="start")
    call.bench_sensor(action="stop")
    call.bench_gps(action="start", tx="14", baud=115200, rate_hz=10)
    call.bench_analog(action="replay", values=[1, 2] * 1000 * scale, sample_rate_hz=10000)
    call.bench_capture(duration=0.1 * scale, adc_source="ext", plot=True)
    call.bench_decode(protocol="uart", pin="14", baud=115200)
    call.bench_gps(action="stop")
    call.bench_control_loop(action="start", curve=[step / 100 for step in range(20 * scale)])
    call.bench_control_loop(action="stop")
    call.bench_can(action="open", mode="internal")
    call.bench_can(action="write", id="5", data=[1, 2])
    pins = {"sck": "9", "mosi": "13", "miso": "10", "cs": "8"}
    call.server.call("debug_disconnect", {})
    call.bench_spi(tx_hex="03" * 100 * scale, **pins)
    inputs.write("spi.bin", "0123456789" * 1000 * scale)
    call.bench_spi_flash(action="program", file="spi.bin", confirm=True, **pins)
    call.bench_pod(action="calibration")
    call.bench_command(command={"cmd": "ping"})
    call.bench_setup(release=True)
    call.server.close()


def commands(scale: int) -> None:
    started = ["--elf", "app.elf", "--flash"]
    for name, words in {
        "demo": [],
        "doctor": [],
        "completions": ["bash"],
        "call": ["project_inspect", '{"project": "keil"}'],
        "build": ["make"],
        "flash": ["app.elf", *BOARD],
        "erase": [f"0x08000000+{40000 * scale}", "--allow", "erase", *BOARD],
        "reset": BOARD,
        "run": ["app.elf", "--until", "ready", *BOARD],
        "run --seeds": ["4", "app.elf", "--until", "ready", "--timeout", "5", *BOARD],
        "rtt": ["app.elf", "--flash", "--until", "ready", *BOARD],
        "test": ["tests.elf", *BOARD],
        "test --no-checks": ["tests.elf", *BOARD],
        "test --coverage": ["tests.info", "tests.elf", *BOARD],
        "read": ["samples", "--dump", "crash.core", "--elf", "app.elf"],
        "diagnose": ["crash.core", "--elf", "app.elf"],
        "tasks": ["crash.core", "--elf", "app.elf"],
        "plot": ["counter", "--duration", str(scale), "-o", "plot.png", *started, *BOARD],
        "profile": ["--duration", str(scale / 10), "-o", "flame.svg", *started, *BOARD],
    }.items():
        wall = time.monotonic()
        command = [PROGRAM, *name.split(), *words]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) == 0 or name in ["diagnose", "doctor"], command
        cost = Cost((usage.ru_utime + usage.ru_stime) * 1e3, (time.monotonic() - wall) * 1e3)
        costs[f"`stm32-mcp {name}`"][scale].append(cost)


def hil(scale: int) -> None:
    settings = {"HIL_SCALE": str(scale), "STM32_MCP_PROBE": "sim", "STM32_MCP_DEVICE": inputs.DEVICE}
    for line in subprocess.check_output([HIL_CALLS], env=os.environ | settings, text=True).splitlines():
        name, cpu, wall = line.split()
        costs[f"`hil`: `{name}`"][scale].append(Cost(float(cpu), float(wall)))


def measure(scale: int, folder: Path) -> None:
    os.chdir(folder)
    inputs.firmware(scale, KERNEL)
    inputs.projects(scale)
    inputs.descriptions(scale)
    inputs.write("STM32Cube/Repository/STM32Cube_FW_F4_V1.28.0/package.xml", "")
    os.environ.update(
        HOME=str(folder),
        WORK=str(folder),
        STM32_MCP_STATE_DIR=str(folder / ".state"),
        TEMPLATE=str(folder / "board.ioc"),
        STM32_MCP_CUBEMX_PATH=shutil.copy(STAND_IN, str(folder / "STM32CubeMX")),
    )
    for part in [debugging, projects, bench, commands, hil] * RUNS:
        part(scale)


def main() -> None:
    for scale in [1, 10]:
        with tempfile.TemporaryDirectory() as folder:
            measure(scale, Path(folder))
    os.chdir(inputs.REPOSITORY)
    calls = Calls(1)
    missed = {tool for tool in calls.server.tools if not any(row.startswith(f"`{tool}`") for row in costs)} - UNTIMED
    calls.server.close()
    assert not missed, f"{missed} are not timed"
    print(f"| Median of {RUNS}, in ms | CPU | CPU, ten times the input | Ratio | Waited | Waited, ten times |")
    print("|---" * 6 + "|")
    for row, by_scale in costs.items():
        cpu, large_cpu = (statistics.median(cost.cpu for cost in by_scale[scale]) for scale in [1, 10])
        wall, large_wall = (statistics.median(cost.wall for cost in by_scale[scale]) for scale in [1, 10])
        print(f"| {row} | {cpu:.1f} | {large_cpu:.1f} | {large_cpu / cpu:.1f} | {wall:.0f} | {large_wall:.0f} |")


if __name__ == "__main__":
    main()
