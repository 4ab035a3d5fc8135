"""Has the vendor's SDK use the stand-in for its cloud, so that our client is not checked only against our own reading."""

from embeddedci.benchpod import BenchPod
from embeddedci.benchpod.errors import DeviceBusyError, PinConflictError

NAME = "embeddedci:Bench-1"

with BenchPod(NAME, la_voltage=3.3) as pod:
    assert pod.leased and pod.status()["version"] == "3.9.4"
    assert pod.wiring.source == "server" and pod.wiring.uart_baud == 57600
    pod.save_wiring(pod.wiring.with_changes(uart_baud=9600))
    try:
        BenchPod(NAME, lease_wait=0)
        raise AssertionError("a leased pod was taken")
    except DeviceBusyError:
        pass
    with pod.open_uart():
        try:
            pod.configure_gpio([5], "output")
            raise AssertionError("the UART's pin was taken")
        except PinConflictError:
            pass
    pod.replay([1.0] * 1000 + [2.0] * 1000, sample_rate_hz=400_000)
    capture = pod.capture_adc(4000)
    assert (round(capture.min(), 2), round(capture.max(), 2)) == (1.0, 2.0)
    saved = pod.save_capture_as_recording(capture, "steps")
    assert len(pod.waveforms.download_recording(saved.id)) == 8000
    assert pod.server_api.download_build_artifact(pod.server_api.build_artifact(repo="acme/app")) == b"image"
print("accepted")
