"""Runs inside GDB: opens each dump that $PLAN lists, and writes every variable of every frame to $ANSWERS.

A variable that has been given before, with the same value at the same place in the code, is left out.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import gdb
from gdb_values import convert, place, run, variables

MAX_FRAMES = 24
seen: set[Any] = set()
files: dict[tuple[int, int], list[tuple[gdb.Symbol, int, int]]] = {}


def fresh(where: Any, values: dict[str, Any]) -> dict[str, Any]:
    keyed = {(where, name, json.dumps(value)): name for name, value in values.items()}
    new = {name: values[name] for key, name in keyed.items() if key not in seen}
    seen.update(keyed)
    return new


def pointees(frame: gdb.Frame, names: dict[str, Any]) -> dict[str, Any]:
    """The structures in RAM that the frame's variables point to."""
    found = {}
    for name in (name for name, shown in names.items() if isinstance(shown, dict) and "$any" in shown):
        value = frame.read_var(name)
        kind = value.type.strip_typedefs()
        if kind.code == gdb.TYPE_CODE_PTR and kind.target().strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
            with contextlib.suppress(gdb.error):
                if 0x10000000 <= int(value) < 0x40000000:
                    found[f"*{name}"] = convert(value.dereference())
    return found


def stored_variables(blocks: list[gdb.Block]) -> Iterator[tuple[gdb.Symbol, int, int]]:
    """Each with its address and size. The linker leaves those that it discards at address 0."""
    for symbol in (symbol for block in blocks for symbol in block if symbol.addr_class == gdb.SYMBOL_LOC_STATIC):
        if symbol.is_variable and all(part.isidentifier() for part in symbol.name.split("::")):
            with contextlib.suppress(gdb.error):
                if 0 < (address := int(symbol.value().address)) < 0x40000000:
                    yield symbol, address, symbol.type.sizeof


def statics(frame: gdb.Frame, hidden: dict[str, Any]) -> dict[str, Any]:
    """The variables that the frame's file defines, if their bytes have changed."""
    own = frame.block().static_block
    if (own.start, own.end) not in files:
        files[own.start, own.end] = list(stored_variables([own, own.global_block]))
    found = {}
    for symbol, address, size in files[own.start, own.end]:
        with contextlib.suppress(gdb.error):
            key = (address, bytes(gdb.selected_inferior().read_memory(address, size)))
            if key not in seen and symbol.name not in hidden:
                seen.add(key)
                found[symbol.name] = convert(symbol.value())
    return found


def describe(frame: gdb.Frame) -> dict[str, Any]:
    frame.select()
    where = place(frame) | {"inlined": frame.type() == gdb.INLINE_FRAME}
    try:
        own = variables(frame)
    except RuntimeError:
        return where | {"variables": {}}
    values = fresh((frame.pc(), frame.name()), own) | fresh(frame.name(), pointees(frame, own)) | statics(frame, own)
    return where | {"variables": values}


def unless_unreadable(find: Callable[[], gdb.Frame | None]) -> gdb.Frame | None:
    try:
        return find()
    except gdb.error:
        return None


def frames(dump: str) -> list[dict[str, Any]]:
    """Code that was interrupted on the process stack is the dump's second thread."""
    run(f"core-file {dump}")
    found = []
    threads = sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.ptid[1])
    for thread in threads:
        thread.switch()
        frame = unless_unreadable(gdb.newest_frame)
        while frame is not None and (len(found) < MAX_FRAMES or found[-1]["inlined"]):
            if frame.type() == gdb.SIGTRAMP_FRAME and frame.pc() & 4:
                break
            if frame.type() in (gdb.NORMAL_FRAME, gdb.INLINE_FRAME):
                found.append(describe(frame))
            frame = unless_unreadable(frame.older)
        if frame is None:
            break
    return found


run("set confirm off")
run("set max-value-size unlimited")
with open(os.environ["PLAN"], encoding="utf-8") as plan_file:
    answers = [frames(dump) for dump in json.load(plan_file)]
with open(os.environ["ANSWERS"], "w", encoding="utf-8") as answers_file:
    json.dump(answers, answers_file)
