"""Discovery, the usual ports and USB, for us and for the vendor's SDK. The argument is our program.

It must run in a network namespace of its own, where nothing but loopback exists and no packet can leave.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import tty
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from embeddedci.benchpod import BenchPod
from embeddedci.benchpod.discovery import discover
from zeroconf import ServiceInfo, Zeroconf

PROGRAM = sys.argv[1]
USB_ADDRESS = "10.237.0.1"
SET_FLAGS, SET_ADDRESS, UP_WITH_MULTICAST = 0x8914, 0x8916, 0x1049


def prepare_loopback() -> None:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a namespace of its own"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_WITH_MULTICAST))
        address = struct.pack("16sH2x4s16x", b"lo:usb", socket.AF_INET, socket.inet_aton(USB_ADDRESS))
        fcntl.ioctl(any_socket, SET_ADDRESS, address)


def start_pod(stack: ExitStack, host: str) -> None:
    command = [PROGRAM, "sim", "--benchpod", "--listen", f"{host}:8080"]
    pod = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
    stack.callback(pod.kill)
    assert pod.stdout and pod.stdout.readline()


def call(bench: str, tool: str, **arguments: object) -> Any:
    """The result, or the text of the error."""
    done = subprocess.run(
        [PROGRAM, "--bench", bench, "call", tool, json.dumps(arguments)], check=False, capture_output=True, text=True
    )
    return json.loads(done.stdout) if done.returncode == 0 else done.stdout + done.stderr


class Console:
    """A pod's text console on a pseudo-terminal."""

    def __init__(self, network: str) -> None:
        self.master, slave = os.openpty()
        tty.setraw(slave)
        self.port, self.network, self.voltage = os.ttyname(slave), network, "UNSET"
        self.heard: list[str] = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        line = ""
        while True:
            letter = os.read(self.master, 1).decode()
            if letter in "\r\n":
                os.write(self.master, f"{line}\r\n{self.answer(line.split())}> ".encode())
                self.heard.append(line)
            line = "" if letter in "\r\n" else line[:-1] if letter == "\b" else line + letter

    def answer(self, words: list[str]) -> str:
        match words:
            case ["status"]:
                return f"device : benchpod\r\nboard  : stm32h563 fw v3.9.4 rev v3\r\nusb    : {self.network}\r\n"
            case ["la-voltage", *millivolts]:
                self.voltage = f"{millivolts[0]} mV" if millivolts else self.voltage
                return f"LA VCCIO = {self.voltage} (st=0)\r\n"
            case ["power", "1" | "2", "on" | "off"] | []:
                return ""
        return "unknown command\r\n"


def check_discovery() -> None:
    assert "no pod announces" in call("discover", "bench_status")
    with Zeroconf(interfaces=["127.0.0.1"]) as responder:
        kind, address = "_benchpod._tcp.local.", socket.inet_aton("127.0.0.1")
        responder.register_service(
            ServiceInfo(kind, f"BenchPod a1b2c3.{kind}", 8080, addresses=[address], server="pod.local.")
        )
        assert [pod.addr for pod in discover()] == ["127.0.0.1:8080"]
        found = call("sim", "bench_pod", action="discover")
        assert found["pods"] == [{"connection": "127.0.0.1:8080", "name": "BenchPod a1b2c3"}], found
        status = call("discover", "bench_status")
        assert status["firmware"] == "3.9.4", status


def check_usual_ports() -> None:
    assert call("127.0.0.1", "bench_status")["link"] == "tcp"
    pins = Path(os.environ["XDG_CONFIG_HOME"], "benchpod-cli", "known_pods.json")
    pins.parent.mkdir(exist_ok=True)
    pins.write_text(json.dumps({"version": 1, "pods": {"127.0.0.1:8443": {"sha256": "ab" * 32}}}))
    assert "cannot reach the pod at 127.0.0.1:8443" in call("127.0.0.1", "bench_status"), (
        "a known pod was used in the clear"
    )


def check_usb() -> None:
    networked = Console(f"net on, link up, pod {USB_ADDRESS}, host 10.237.0.2")
    status = call(networked.port, "bench_status")
    assert status["link"] == "usb_network" and "can" in status["capabilities"], status

    console = Console("net off")
    with BenchPod(console.port, la_voltage=1.8) as pod:
        assert pod.status()["version"] == "3.9.4"
        pod.power_on(1)
    status = call(console.port, "bench_status")
    assert (status["link"], status["firmware"], status["la_voltage"]) == ("usb_console", "3.9.4", 1.8), status
    assert call(console.port, "set_la_voltage", voltage=3.3)["voltage"] == 3.3
    assert call(console.port, "bench_power", action="off", efuse=2)["ok"]
    assert {"power 1 on", "la-voltage 3300", "power 2 off"} <= set(console.heard), console.heard
    assert "USB console" in call(console.port, "bench_capture")


prepare_loopback()
with ExitStack() as pods:
    start_pod(pods, "127.0.0.1")
    start_pod(pods, USB_ADDRESS)
    check_discovery()
    check_usual_ports()
    check_usb()
print("found")
