"""Runs inside GDB: follows the plan in $PLAN on QEMU, and writes what GDB sees to $ANSWERS."""

import contextlib
import json
import os
from typing import Any

import gdb
from gdb_values import convert, place, run, variables

MAX_FRAMES = 6
MAX_STEPS = 450
COMMANDS = {"into": "step", "over": "next", "out": "finish"}


def run_to(location: str) -> list[str]:
    point = gdb.Breakpoint(location)
    addresses = sorted({f"{each.address:#010x}" for each in point.locations})
    assert addresses, f"GDB finds no code for {location}"
    # A place that is never reached would leave GDB waiting.
    end = gdb.Breakpoint(f"{PLAN['main']}:{PLAN['last_line']}")
    run("continue")
    reached = point.hit_count > 0
    point.delete()
    end.delete()
    return addresses if reached else []


def restart() -> None:
    run("monitor system_reset")
    run("maintenance flush register-cache")


def stop(request: dict[str, Any]) -> dict[str, Any]:
    addresses = run_to(request["location"])
    assert addresses, f"{request['location']} was never reached"
    frames, tail_calls = [], []
    frame = gdb.newest_frame()
    while frame is not None and len(frames) < MAX_FRAMES:
        if frame.type() == gdb.TAILCALL_FRAME:
            tail_calls.append(place(frame))
        else:
            frames.append(place(frame) | {"variables": variables(frame)})
        frame = None if (frame.name() or "").endswith("main") else frame.older()
    values = {text: convert(gdb.parse_and_eval(text)) for text in request["expressions"]}
    return {
        "addresses": addresses,
        "frames": frames,
        "tail_calls": tail_calls,
        "values": values,
    }


def walk(request: dict[str, Any]) -> list[dict[str, Any]]:
    restart()
    assert run_to(request["location"]), f"{request['location']} was never reached"
    landings = [place(gdb.newest_frame())]
    while len(landings) < MAX_STEPS:
        now = landings[-1]
        if (now["function"] or "").endswith("main") and (request["mode"] == "out" or now["line"] >= PLAN["last_line"]):
            break
        run(COMMANDS[request["mode"]])
        landings.append(place(gdb.newest_frame()))
    return landings


with open(os.environ["PLAN"], encoding="utf-8") as plan_file:
    PLAN = json.load(plan_file)
run("set confirm off")
run("set breakpoint pending off")
run("set print finish off")
run(
    "target remote | exec timeout 120 qemu-system-arm -M netduinoplus2 -S -gdb stdio -display none -serial null"
    f" -monitor none -kernel '{gdb.current_progspace().filename}'"
)
try:
    answers = {
        "stops": [stop(each) for each in PLAN["stops"]],
        "walks": [walk(each) for each in PLAN["walks"]],
    }
finally:
    # QEMU may be gone before it answers.
    with contextlib.suppress(gdb.error):
        run("kill")
with open(os.environ["ANSWERS"], "w", encoding="utf-8") as answers_file:
    json.dump(answers, answers_file)
