"""A server over stdio, and the time that its calls take."""

import json
import subprocess
import time
from dataclasses import dataclass
from typing import Any


@dataclass
class Cost:
    """In milliseconds. CPU time leaves out compilers and other programs that the server starts."""

    cpu: float
    wall: float


class Server:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})
        self.tools: list[str] = [tool["name"] for tool in self.ask("tools/list", {})["tools"]]

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdout
        self.send({"id": 1, "method": method, "params": params})
        return json.loads(self.process.stdout.readline())["result"]

    def cpu_seconds(self) -> float:
        # The number of another process's CPU clock, as Linux's clock_getcpuclockid gives it.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def call(self, tool: str, arguments: dict[str, Any]) -> tuple[Any, Cost]:
        cpu, wall = self.cpu_seconds(), time.monotonic()
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]
        return result, Cost((self.cpu_seconds() - cpu) * 1e3, (time.monotonic() - wall) * 1e3)

    def close(self) -> None:
        self.process.communicate()
