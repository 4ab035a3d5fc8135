"""Runs inside GDB: writes to $ANSWERS the file and line of each address in $PLAN."""

import json
import os

import gdb


def line_at(address: int) -> tuple[str, int] | None:
    found = gdb.find_pc_line(address)
    return (found.symtab.filename, found.line) if found.symtab else None


# Every byte of a file name is a character in this set, whatever code page the compiler used.
gdb.execute("set host-charset ISO-8859-1")
with open(os.environ["PLAN"]) as plan, open(os.environ["ANSWERS"], "w") as answers:
    json.dump({"lines": [line_at(address) for address in json.load(plan)]}, answers)
