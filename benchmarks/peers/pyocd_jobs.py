"""Does the jobs named on standard input with pyOCD, and prints `done` after each."""

import sys
import time

from pyocd.flash.file_programmer import FileProgrammer
from pyocd_session import open_session


def main() -> None:
    # pyOCD has no F401. The F412 has the same sectors.
    with open_session(int(sys.argv[1]), "stm32f412xe") as session:
        target = session.target
        for line in sys.stdin:
            job, _, argument = line.strip().partition(" ")
            if job in ("flash", "boot"):
                FileProgrammer(session).program(argument)
            if job == "boot":
                target.reset()
                time.sleep(0.05)
            elif job == "registers":
                target.halt()
                target.read_core_registers_raw(argument.split())
            elif job == "step":
                target.step()
                target.read_core_register("pc")
            elif job == "read":
                target.read_memory_block32(0x20000000, 1024)
            print("done", flush=True)


if __name__ == "__main__":
    main()
