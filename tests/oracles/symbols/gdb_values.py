"""Runs inside GDB: its values, frames and variables, in the shape of `evaluate_expression`'s `value`.

- `{"$any": [...]}` allows any one of several forms.
- `{"$float": x}` is compared in single precision.
- `{"$starts": text}` is the start of a string that is long or is not UTF-8.
- `{"$unplaced": x}` is a Rust enum that is not in memory. It is compared like any other, but GDB often misreads those.
- `{"$skipped": name}` is not compared: a container, whose members GDB shows, or a reference within a reference's target.
- Null is a value that GDB does not have.
"""

import contextlib
import functools
import math
import os
import re
from typing import Any

import gdb

# Library types that we show as one of their members, by the start of their name.
WRAPPERS = {
    r"core::cell::(Unsafe|SyncUnsafe|Ref)?Cell<|core::mem::(maybe_uninit|manually_drop)::|vcell::": "value",
    r"embassy_executor::raw::util::SyncUnsafeCell<": "value",
    r"core::mem::maybe_dangling::|core::num::(nonzero|niche_types|wrapping)::|core::sync::atomic::private::": "__0",
    r"embassy_executor::raw::util::UninitCell<": "__0",
    r"core::ptr::non_null::|core::pin::Pin<": "pointer",
    r"critical_section::mutex::|bare_metal::Mutex<|embassy_sync::mutex::Mutex<": "inner",
    r"embassy_sync::blocking_mutex::Mutex<": "data",
    r"embassy_sync::signal::Signal<": "state",
}
CONTAINERS = re.compile(r"(alloc|heapless|std)::|embassy_sync::channel::Channel<")
AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY)
followed: list[gdb.Value] = []


def run(command: str) -> str:
    return gdb.execute(command, to_string=True)


def start_of(data: bytes) -> Any:
    return {"$starts": re.split(rb"[^ !#-\[\]-~]", data)[0].decode()}


def text_of(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return start_of(data)


def is_character(kind: gdb.Type) -> bool:
    return kind.strip_typedefs().unqualified().name == "char" and kind.sizeof == 1


@functools.cache
def function_names() -> dict[int, list[str]]:
    """By address, since a function may have aliases."""
    names: dict[int, list[str]] = {}
    for address, name in re.findall(r"^\[ *\d+\] [Tt] 0x(\w+) (\S+)", run("maintenance print msymbols"), re.MULTILINE):
        names.setdefault(int(address, 16) & ~1, []).append(name)
    return names


def pointer(value: gdb.Value, target: gdb.Type) -> Any:
    address = int(value.cast(value.type.strip_typedefs()))
    forms: list[Any] = [f"{address:#010x}"]
    if target.code == gdb.TYPE_CODE_FUNC and address:
        named = run(f"info symbol {address & ~1}").split(" in section")[0]
        forms += [named.split("(")[0], re.sub(r"\[[0-9a-f]{8,}\]|::h[0-9a-f]{16}$", "", named)]
        forms += function_names().get(address & ~1, [])
    if is_character(target) and 0 < address < 0x40000000:
        try:
            data = bytes(gdb.selected_inferior().read_memory(address, 1))
            with contextlib.suppress(gdb.MemoryError):
                while len(data) < 64 and data[-1]:
                    data += bytes(gdb.selected_inferior().read_memory(address + len(data), 1))
            forms += [text_of(data.split(b"\0")[0]) if b"\0" in data else start_of(data)]
        except gdb.MemoryError:
            pass
    return {"$any": forms}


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
    if kind.name == "&str" or re.match(r"(&|&mut |\*const |\*mut )\[", kind.name) and len(fields) == 2:
        length = int(value["length"])
        if length > 64:
            return {"$skipped": kind.name}
        items = elements(value["data_ptr"], length)
        return text_of(bytes(items)) if kind.name == "&str" else items
    if len(fields) != len(kind.fields()):
        if not fields:
            return None
        case, inner = fields[0].name, convert(value[fields[0]])
        shown = case if inner == [] else {case: inner[0] if isinstance(inner, list) and len(inner) == 1 else inner}
        return shown if value.address is not None else {"$unplaced": shown}
    if kind.name.startswith("core::sync::atomic::Atomic"):
        inner = convert(value[fields[0]])
        return bool(inner) if re.search("Bool|<bool>", kind.name) and inner in (0, 1) else inner
    for pattern, member in WRAPPERS.items():
        if re.match(pattern, kind.name):
            return convert(value[member])
    if all(re.fullmatch(r"__\d+", field.name) for field in fields):
        return [convert(value[field]) for field in fields]
    return {field.name: convert(value[field]) for field in fields}


def referent(reference: gdb.Value) -> Any:
    """References may lead in a circle."""
    if followed:
        return {"$skipped": "reference"}
    followed.append(reference)
    try:
        return convert(reference.referenced_value())
    finally:
        followed.pop()


def shape(value: gdb.Value) -> Any:
    kind = value.type.strip_typedefs()
    if value.is_lazy and kind.code in AGGREGATES:
        # One read is quicker, and GDB takes parts from the wrong place if a value in pieces has not been read whole.
        with contextlib.suppress(gdb.MemoryError):
            value.fetch_lazy()
    if kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        if CONTAINERS.match(kind.name or ""):
            return {"$skipped": kind.name}
        return rust_record(value, kind) if gdb.selected_frame().language() == "rust" else c_members(value)
    if kind.code == gdb.TYPE_CODE_ARRAY:
        # We show no more than 256 elements, or 512 characters.
        items = elements(value, min(kind.range()[1] + 1, 513 if is_character(kind.target()) else 257))
        if is_character(kind.target()) and None not in items:
            return text_of(bytes(items).split(b"\0")[0])
        return items
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        return referent(value)
    if kind.sizeof == 0:
        return []
    if value.is_optimized_out:
        return None
    if kind.code == gdb.TYPE_CODE_PTR:
        if CONTAINERS.match(kind.name or ""):
            return {"$skipped": kind.name}
        if value.address is None and "synthetic" in str(value):
            return None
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
