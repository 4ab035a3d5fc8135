"""Runs the demo firmware into its crash through the official MCP client, with each style of handshake."""

import asyncio
import sys

from mcp import Client, StdioServerParameters


async def crash(server: str, image: str, mode: str) -> None:
    # The client checks each result against its tool's output schema.
    async with Client(StdioServerParameters(command=server), mode=mode, read_timeout_seconds=120) as client:
        tools = await client.list_tools()
        assert {"firmware_run", "fault_diagnose", "project_build"} <= {tool.name for tool in tools.tools}
        early = await client.call_tool("debug_halt", {})
        assert early.is_error
        arguments = {"file": image, "probe": "sim", "timeout_ms": 30000, "confirm": True}
        ran = (await client.call_tool("firmware_run", arguments)).structured_content
        value = await client.call_tool("evaluate_expression", {"expression": "temperature_c", "frame": 2})
        print(
            f"{mode}: {ran['outcome']} at line {ran['fault']['location']['line']},",
            f"{value.structured_content['value']} degrees, {early.structured_content['error']['code']}",
        )


for handshake in ("legacy", "2026-07-28"):
    asyncio.run(crash(sys.argv[1], sys.argv[2], handshake))
