"""Flashes, breaks and reads a simulated board with pyOCD.

Arguments: port, pyOCD target, image, then the addresses of the breakpoint and of two variables.
"""

import socket
import struct
import sys
import time

from pyocd.core.session import Session
from pyocd.flash.file_programmer import FileProgrammer
from pyocd.probe.cmsis_dap_probe import CMSISDAPProbe
from pyocd.probe.pydapaccess.dap_access_cmsis_dap import DAPAccessCMSISDAP
from pyocd.probe.pydapaccess.interface.interface import Interface

HEADER = struct.Struct("<4sHBx")
TIMEOUT_S = 20


class TcpInterface(Interface):
    """CMSIS-DAP packets in OpenOCD's TCP framing, on loopback."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self.serial_number = "sim"
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    def write(self, data: list[int]) -> None:
        self.socket.sendall(HEADER.pack(b"DAP\0", len(data), 1) + bytes(data))

    def read(self) -> bytes:
        _, length, _ = HEADER.unpack(self.reader.read(HEADER.size))
        return self.reader.read(length)


def open_session(port: int, target: str) -> Session:
    probe = CMSISDAPProbe(DAPAccessCMSISDAP(None, interface=TcpInterface(port)))
    options = {
        "target_override": target,
        "no_config": True,
        "hide_programming_progress": True,
    }
    return Session(probe, options=options)


def main() -> None:
    port, target_name, image, *addresses = sys.argv[1:]
    stop_at, counter, initialised = map(int, addresses)
    with open_session(int(port), target_name) as session:
        target = session.target
        FileProgrammer(session).program(image, file_format="elf")
        target.reset_and_halt()
        for _ in range(3):
            target.step()
            target.set_breakpoint(stop_at)
            target.resume()
            deadline = time.monotonic() + TIMEOUT_S
            while not target.is_halted():
                assert time.monotonic() < deadline, "the breakpoint was not hit"
                time.sleep(0.01)
            target.remove_breakpoint(stop_at)
        pc = target.read_core_register("pc")
        print(f"pc={pc:#010x} counter={target.read32(counter)} initialised={target.read32(initialised):#x}")


if __name__ == "__main__":
    main()
