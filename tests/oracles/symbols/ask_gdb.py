"""Runs inside GDB: follows the plan in $PLAN on QEMU, and writes what GDB sees to $ANSWERS.

Values are written in the shape of `evaluate_expression`'s `value`. `{"$any": [...]}` allows any one of several
forms, `{"$float": x}` is compared in single precision, and null is a value that GDB does not have.
"""

import contextlib
import json
import math
import os
from typing import Any

import gdb

MAX_FRAMES = 6
MAX_STEPS = 450
COMMANDS = {"into": "step", "over": "next", "out": "finish"}


def run(command: str) -> str:
    return gdb.execute(command, to_string=True)


def text_of(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def is_character(kind: gdb.Type) -> bool:
    return kind.strip_typedefs().unqualified().name == "char" and kind.sizeof == 1


def pointer(value: gdb.Value, target: gdb.Type) -> Any:
    address = int(value.cast(value.type.strip_typedefs()))
    forms: list[Any] = [f"{address:#010x}"]
    if target.code == gdb.TYPE_CODE_FUNC and address:
        named = run(f"info symbol {address & ~1}").split(" in section")[0]
        forms += [named.split("(")[0]]
    if is_character(target) and 0 < address < 0x40000000:
        try:
            data = bytes(gdb.selected_inferior().read_memory(address, 64))
            forms += [text_of(data.split(b"\0")[0]) if b"\0" in data else None]
        except gdb.MemoryError:
            pass
    return None if None in forms else {"$any": forms}


def elements(first: gdb.Value, count: int) -> list[Any]:
    return [convert(first[index]) for index in range(count)]


def c_members(value: gdb.Value) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for field in value.type.strip_typedefs().fields():
        if not hasattr(field, "bitpos"):
            continue
        if field.is_base_class:
            members.update(c_members(value.cast(field.type)))
        elif field.name:
            members[field.name] = convert(value[field])
        else:
            members.update(c_members(value[field]))
    return members


def rust_record(value: gdb.Value, kind: gdb.Type) -> Any:
    fields = [field for field in kind.fields() if not field.artificial]
    if kind.name == "&str" or kind.name.startswith("&["):
        length = int(value["length"])
        if length > 64:
            return None
        items = elements(value["data_ptr"], length)
        return text_of(bytes(items)) if kind.name == "&str" else items
    if len(fields) != len(kind.fields()):
        if not fields:
            return None
        case, inner = fields[0].name, convert(value[fields[0]])
        if inner == []:
            return case
        return {case: inner[0] if isinstance(inner, list) and len(inner) == 1 else inner}
    if kind.name.startswith("core::sync::atomic::Atomic"):
        return int(value.address.cast(gdb.lookup_type("u32").pointer()).dereference())
    if kind.name.startswith("core::num::nonzero::NonZero"):
        return convert(value[fields[0]])[0]
    if all(field.name.startswith("__") for field in fields):
        return [convert(value[field]) for field in fields]
    return {field.name: convert(value[field]) for field in fields}


def shape(value: gdb.Value) -> Any:
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        return rust_record(value, kind) if PLAN["rust"] else c_members(value)
    if kind.code == gdb.TYPE_CODE_ARRAY:
        items = elements(value, min(kind.range()[1] + 1, 1000))
        if is_character(kind.target()) and None not in items:
            return text_of(bytes(items).split(b"\0")[0])
        return items if len(items) <= 256 else None
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        return convert(value.referenced_value())
    if value.is_optimized_out or "synthetic" in str(value):
        return None
    if kind.code == gdb.TYPE_CODE_PTR:
        return pointer(value, kind.target().strip_typedefs())
    if kind.code == gdb.TYPE_CODE_FLT:
        number = float(value)
        if not math.isfinite(number):
            return {math.inf: "inf", -math.inf: "-inf"}.get(number, "NaN")
        return {"$float": number} if kind.sizeof == 4 else number
    number = int(value)
    if kind.code == gdb.TYPE_CODE_ENUM:
        names = [field.name.split("::")[-1] for field in kind.fields() if field.enumval == number]
        return names[0] if names else number
    if kind.code == gdb.TYPE_CODE_BOOL and number in (0, 1):
        return {"$any": [bool(number), number]}
    return number


def convert(value: gdb.Value) -> Any:
    try:
        return shape(value)
    except gdb.error:
        return None


def variables(frame: gdb.Frame) -> dict[str, Any]:
    found: dict[str, Any] = {}
    block = frame.block()
    while block is not None:
        for symbol in block:
            is_named = symbol.name.isidentifier() and not symbol.name.startswith("__")
            if (symbol.is_variable or symbol.is_argument) and is_named and symbol.name not in found:
                try:
                    found[symbol.name] = convert(frame.read_var(symbol))
                except gdb.error:
                    found[symbol.name] = None
        block = None if block.function else block.superblock
    return found


def place(frame: gdb.Frame) -> dict[str, Any]:
    line = frame.find_sal()
    file = os.path.basename(line.symtab.filename) if line.symtab else None
    return {
        "function": frame.name(),
        "file": file,
        "line": line.line or None,
        "address": f"{frame.pc():#010x}",
    }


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
    for _ in range(request.get("instructions", 0)):
        # Where an inlined call begins, GDB's first step may only enter it.
        start = gdb.newest_frame().pc()
        while gdb.newest_frame().pc() == start:
            run("stepi")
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
