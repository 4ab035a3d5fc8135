"""A `board` fixture, which calls any tool of stm32-mcp through the official MCP client."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


@pytest.fixture
def board(request: pytest.FixtureRequest) -> Iterator[Callable[..., Any]]:
    # The client passes on only a few variables by itself, and STM32_MCP_PROBE must reach the server.
    server = StdioServerParameters(
        command="stm32-mcp", args=["--job-after", "3600"], env=dict(os.environ), cwd=request.config.rootpath
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(tool: str, **arguments: Any) -> Any:
            result = portal.call(client.call_tool, tool, arguments)
            assert not result.is_error and result.structured_content.get("ok", True), result.structured_content
            return result.structured_content

        yield call
