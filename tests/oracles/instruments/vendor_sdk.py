"""Drives a simulated pod that runs the `bench` firmware with the vendor's SDK: vendor_sdk.py HOST:PORT WIRING."""

import math
import struct
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from embeddedci import benchpod
from embeddedci.benchpod import BenchPod, LaCapture, UartSession

PATIENCE = 60.0
HOST, PORT = sys.argv[1].rsplit(":", 1)


def only_the_pod(event: str, arguments: tuple[object, ...]) -> None:
    if event == "socket.connect":
        assert arguments[1] == ("127.0.0.1", int(PORT)), arguments[1]
    elif event == "socket.getaddrinfo":
        assert arguments[0] == "127.0.0.1", arguments[0]


def near(value: float, expected: float, tolerance: float) -> None:
    assert abs(value - expected) <= tolerance, (value, expected)


def eventually(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def raises(kind: type[Exception], text: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def ask(uart: UartSession, command: str) -> str:
    uart.write(command + "\n")
    return str(uart.read_until("\n", timeout=PATIENCE)).strip()


def capture_while(pod: BenchPod, la: int, cause: Callable[[], object]) -> LaCapture:
    """The SDK cannot tell when a capture is armed, so the cause is repeated until one has triggered."""
    trigger = benchpod.Trigger(la, "falling")
    with ThreadPoolExecutor() as pool:
        capture = pool.submit(pod.capture_la, 30000, sample_rate_hz=1e6, trigger=trigger, trigger_timeout=PATIENCE)
        while not wait([capture], timeout=0.1).done:
            cause()
        return capture.result()


def status(pod: BenchPod, uart: UartSession) -> None:
    capabilities = pod.capabilities
    assert (capabilities.board, capabilities.adc_bits, capabilities.nrst_pin) == ("stm32h563", 16, True)
    assert pod.get_la_voltage().voltage == 3.3
    assert (pod.wiring.spi_cs, pod.wiring.la("PC13")) == (6, 14), "the SDK reads the profile that we saved"
    with raises(benchpod.FirmwareError, "unknown cmd"):
        pod.command({"cmd": "no_such_command"})


def power(pod: BenchPod, uart: UartSession) -> None:
    pod.power_off()
    assert not pod.target_status().internal.enabled
    assert pod.measure_power(0.05).peak_current == 0
    pod.power_on(delay=0.05)
    assert uart.read_until("bench ready\n", timeout=PATIENCE)
    assert pod.target_status().internal.enabled and pod.power_status().internal.bus_voltage == 5.0
    assert pod.set_reset(True).asserted
    profile = pod.measure_power(0.2, keep_samples=8)
    assert (profile.duration, profile.avg_current, profile.samples[0][1:]) == (0.2, 0.001, (0.001, 5.0)), profile
    near(profile.energy, 0.001, 2e-6)
    near(profile.charge, 0.0002, 2e-6)
    uart.read()
    assert not pod.reset_target(pulse=0.01).asserted
    assert uart.read_until("ready\n", timeout=PATIENCE) == "bench ready\n"


def pins(pod: BenchPod, uart: UartSession) -> None:
    button = pod.gpio("PA0", "output", level=1)
    assert pod.wait_for_level("PB0", 1, timeout=PATIENCE)
    button.low()
    button.pulse(0.0002, count=3)
    eventually(lambda: ask(uart, "b") == "presses=4")
    assert [pin.function for pin in pod.la_pins()][3:7] == ["uart_tx", "uart_rx", "none", "gpio"]
    with raises(benchpod.PinConflictError, "LA4 is in use by uart_tx"):
        pod.gpio(4)
    with raises(benchpod.PinConflictError, "bp.release_gpio(7)"):
        pod.enable_i2c_sensor(sda=7, scl=2)
    pod.release_gpio()
    pod.enable_pulldown(7)
    with raises(benchpod.PullConflictError, "LA7"):
        pod.gpio(7, "open_drain")
    assert (pod.enabled_pulls(), pod.pull_state(3).ohms) == ([7], "2.2k")


def sensors(pod: BenchPod, uart: UartSession) -> None:
    pod.enable_pullup(1, 2)
    assert pod.enable_i2c_sensor(benchpod.Sensor.SHT4X, temperature_c=85.523, humidity_pct=50)["addr"] == 0x44
    # The data sheet gives 0x92 as the checksum of 0xBEEF.
    assert pod.i2c_sensor_regs(start=0xFD, length=3) == [0xBE, 0xEF, 0x92]
    pod.enable_i2c_sensor(benchpod.Sensor.MPU6050, accel_x_g=-0.5, gyro_z_dps=100)
    motion = struct.unpack(">7h", bytes(pod.i2c_sensor_regs(start=0x3B, length=14)))
    assert (motion[0], motion[2], motion[6]) == (-8192, 16384, 13100), motion
    pod.enable_i2c_sensor(temperature_c=25.08, pressure_pa=100653)
    assert ask(uart, "t") == "temperature=2508"
    near(int(ask(uart, "p").split("=")[1]), 100653, 1)
    assert pod.i2c_sensor_status()["transactions"] == 12
    with raises(benchpod.BenchPodError, "pressure_pa"):
        pod.set_i2c_sensor(temperature_c=0, pressure_pa=1)
    assert ask(uart, "t") == "temperature=2508"


def logic(pod: BenchPod, uart: UartSession) -> None:
    capture = capture_while(pod, 4, lambda: ask(uart, "t"))
    text = "".join(chr(frame.value) for frame in pod.decode(capture, "uart", rx=5, baud=115200))
    assert text.endswith("=2508\n"), text
    messages = [message for transaction in pod.decode(capture, "i2c", sda=1, scl=2) for message in transaction.messages]
    assert [(m.address, m.read, m.values) for m in messages[:2]] == [(0x76, False, [0xD0]), (0x76, True, [0x58])]
    assert ask(uart, "w") == "wave on"
    capture = pod.capture_la(200000, sample_rate_hz=2304000, trigger=benchpod.Trigger(3, "rising"))
    assert capture.sample_rate_hz == 24_000_000 // 11
    near(capture.frequency(3), 1000, 0.1)
    near(capture.duty_cycle(3), 0.25, 0.005)
    with raises(benchpod.TriggerTimeout, "LA14"):
        pod.capture_la(64, trigger=benchpod.Trigger(14, "rising"), trigger_timeout=0.01)


def spi(pod: BenchPod, uart: UartSession) -> None:
    capture = capture_while(pod, 4, lambda: ask(uart, "m"))
    frames = pod.decode(capture, "spi", sclk=9, mosi=13, cs=6)
    assert [frame.mosi for frame in frames] == [0x9F, 0x01, 0x80, 0xA5], frames
    assert ask(uart, "s") == "slave on"
    with pod.open_spi(hz=200000) as bus:
        assert (bus.hz, bus.transfer(b"\x01\x7f\x00")) == (200000, b"\x5a\x02\x80")


def can(pod: BenchPod, uart: UartSession) -> None:
    with pod.open_can(bitrate=500000) as bus:
        assert ask(uart, "c") == "can on"
        bus.write(0x123, [1, 2, 3])
        assert bus.expect(can_id=0x124, timeout=PATIENCE).data == bytes([2, 3, 4])
        bus.add_responder(0x7DF, 0x123, [7])
        assert ask(uart, "h") == "hello sent"
        assert bus.expect(can_id=0x124, timeout=PATIENCE).data == bytes([8])
        assert pod.can_status()["responder_hits"] == 1


def analog(pod: BenchPod, uart: UartSession) -> None:
    near(pod.dac_output("3v3", volts=1.25).voltage, 1.25, 1e-4)
    assert (pod.adc_read().voltage, ask(uart, "a")) == (1.25, "millivolts=1250")
    near(pod.current_out(0.012).current, 0.012, 1e-6)
    with pod.generate("sine", freq_hz=100, amplitude=2, offset=-3, dac_path="12v", on_capture=True):
        both = pod.capture_correlated(adc_samples=600, adc_sample_rate_hz=20000, la_samples=500)
    assert (len(both.adc.volts), len(both.la.words)) == (600, 500)
    for index, volts in enumerate(both.adc.volts):
        near(volts, -3 + 2 * math.sin(math.tau * index / 200), 0.002)
    with pod.replay([0.5] * 1500 + [2.5] * 1500, sample_rate_hz=100000, on_capture=True) as replay:
        assert replay.deep and replay.switched_image
        volts = pod.capture_adc(300, sample_rate_hz=10000).volts
    assert [round(level, 2) for level in volts] == [0.5] * 150 + [2.5] * 150
    curve = benchpod.build_linear_curve(60000)
    with pod.control_loop(curve=curve, source="fixed", input_code=20000) as loop:
        eventually(lambda: loop.probe().v == benchpod.curve_output_at(curve, 20000))


def swd(pod: BenchPod, uart: UartSession) -> None:
    link = pod.transport.dap_start(11, 12)

    def read(count: int) -> bytes:
        return b"".join(link.read(1) for _ in range(count))

    def exchange(packet: bytes) -> bytes:
        link.write(struct.pack("<H", len(packet)) + packet)
        return read(struct.unpack("<H", read(2))[0])

    assert exchange(b"\x02\x01") == b"\x02\x01"
    assert exchange(b"\x12\x88" + b"\xff" * 7 + b"\x9e\xe7" + b"\xff" * 7 + b"\x00") == b"\x12\x00"
    assert exchange(b"\x05\x00\x01\x02") == b"\x05\x01\x01" + struct.pack("<I", 0x2BA01477)
    assert exchange(b"\x17\x01") == b"\xff", "a pod has no SWO"
    link.close()


def main() -> None:
    assert HOST == "127.0.0.1"
    sys.addaudithook(only_the_pod)
    with BenchPod(sys.argv[1], la_voltage=3.3, wiring=sys.argv[2], timeout=PATIENCE) as pod, pod.open_uart() as uart:
        for check in (status, power, pins, sensors, logic, spi, can, analog, swd):
            check(pod, uart)
            print(check.__name__, flush=True)


main()
