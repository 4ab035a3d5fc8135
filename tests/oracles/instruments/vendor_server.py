"""Gives the same calls to the vendor's MCP server and to ours, and judges ours by the vendor's schemas.

Arguments: our program, the file of calls, and the address of each server's pod.
"""

import asyncio
import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

import jsonschema
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

Json = Any
NO_DEFAULT: tuple[Json, ...] = (None, "", [], {})


def has(actual: Json, wanted: Json) -> bool:
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(key in actual and has(actual[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list) and wanted:
        return isinstance(actual, list) and len(actual) >= len(wanted) and all(map(has, actual, wanted))
    if isinstance(wanted, str) and wanted.startswith("~"):
        return re.search(wanted[1:], str(actual)) is not None
    if type(wanted) in (int, float) and type(actual) in (int, float):
        return math.isclose(actual, wanted, rel_tol=1e-4, abs_tol=1e-9)
    return bool(actual == wanted)


def default_of(argument: Json) -> Json:
    default = argument.get("default")
    return None if default is False or default in NO_DEFAULT else default


async def run(command: list[str], pod: str, calls: list[Json], faults: list[str]) -> tuple[Json, list[Json]]:
    """Returns the server's tools by name, and the result of each call."""
    server = StdioServerParameters(command=command[0], args=command[1:], env={**os.environ, "BENCHPOD_CONNECTION": pod})
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = {tool.name: tool for tool in (await session.list_tools()).tools}
        results: list[Json] = []
        for name, arguments, wanted, *limits in calls:
            if "confirm" not in tools[name].inputSchema["properties"]:
                if "needs OpenOCD" in limits:
                    results.append(None)
                    continue
                arguments = {key: value for key, value in arguments.items() if key != "confirm"}
            result = await session.call_tool(name, arguments)
            if result.isError or not has(result.structuredContent, wanted):
                faults.append(f"{command[-1]}: {name} {arguments} gave {str(result.content)[:900]}")
            results.append(result.structuredContent)
        return tools, results


async def main(program: str, script: str, our_pod: str, their_pod: str) -> None:
    calls = [json.loads(line) for line in Path(script).read_text().splitlines()]
    faults: list[str] = []
    (ours, our_results), (theirs, their_results) = await asyncio.gather(
        run([program, "--allow", "raw-bench", "--toolsets", "embeddedci-mcp"], our_pod, calls, faults),
        run([sys.executable, "-m", "embeddedci_mcp"], their_pod, calls, faults),
    )
    assert set(ours) == set(theirs) == {call[0] for call in calls}
    for name, tool in theirs.items():
        mine, vendors = (
            {key: (default_of(value), key in schema.get("required", [])) for key, value in schema["properties"].items()}
            for schema in (ours[name].inputSchema, tool.inputSchema)
        )
        mine.pop("confirm", None)
        if mine != vendors:
            faults.append(f"{name} takes {mine}, not {vendors}")
    for (name, *_), mine, vendors in zip(calls, our_results, their_results, strict=True):
        validator = jsonschema.Draft202012Validator(theirs[name].outputSchema)
        faults.extend(f"{name}: {error.message[:300]}" for error in validator.iter_errors(mine))
        faults.extend(f"{name} lacks {key}" for key in vendors or {} if key not in (mine or {}))
    assert not faults, "\n".join(faults)
    print(len(theirs), "tools")


asyncio.run(main(*sys.argv[1:]))
