//! The tools of embeddedci-mcp. Results have the fields of the tool that does the job.

mod adapters;
mod flash;

use super::Alias;
use super::row::{adapt, instead, row, same};

const NO_CLOUD: &str =
    "The vendor's cloud is not supported. Start the server with --bench HOST for a pod on the network.";
const NO_LIBRARY: &str = "Recordings live in the vendor's cloud. Use bench_analog, action replay, with values or a capture_id; \
                          bench_decode saves a capture as VCD.";
const NO_ADMINISTRATION: &str = "Administer and calibrate the pod with the vendor's tools, or with bench_command.";
const NO_GPS: &str = "Write NMEA sentences with bench_uart, or send gps_start with bench_command.";
const NO_SPI_FLASH: &str = "Send the flash chip's own commands with bench_spi: 9f000000 reads its identity, and 03 with an address \
                            its data.";

pub fn aliases() -> Vec<Alias> {
    vec![
        adapt("connect", "bench_setup", adapters::connect),
        row!("disconnect", "bench_setup", {"release": true}),
        same("status", "bench_status"),
        same("wiring", "bench_status"),
        row!("set_la_voltage", "bench_setup", {}, "voltage" => "la_voltage"),
        row!("set_wiring", "bench_setup", {}, "profile" => "wiring"),
        row!("command", "bench_command", {}, "request" => "command"),
        row!("power_on", "bench_power", {"action": "on"}),
        row!("power_off", "bench_power", {"action": "off"}),
        same("power_status", "bench_status"),
        same("measure_power", "bench_power_profile"),
        row!("power_profile_start", "bench_power_profile", {"action": "start"}, "max_duration" => "duration"),
        row!("power_profile_stop", "bench_power_profile", {"action": "stop"}),
        adapt("reset_target", "bench_power", adapters::reset_target),
        adapt("flash", "bench_setup, bench_power, flash_program", flash::flash),
        row!("capture_uart", "bench_uart", {"action": "read"}, "duration" => "timeout", "until_regex" => "until"),
        adapt("power_cycle_and_capture", "bench_uart, bench_power", adapters::power_cycle_and_capture),
        row!("uart_open", "bench_uart", {"action": "open"}),
        row!("uart_write", "bench_uart", {"action": "write", "text": ""}),
        row!("uart_read", "bench_uart", {"action": "read", "timeout": 2}, "until_regex" => "until"),
        row!("uart_close", "bench_uart", {"action": "close"}),
        same("spi_transfer", "bench_spi"),
        adapt("enable_i2c_sensor", "bench_sensor", |call, arguments| adapters::sensor(call, arguments, "start")),
        adapt("set_i2c_sensor", "bench_sensor", |call, arguments| adapters::sensor(call, arguments, "set")),
        row!("disable_i2c_sensor", "bench_sensor", {"action": "stop"}),
        row!("i2c_sensor_status", "bench_sensor", {"action": "status"}),
        row!("i2c_sensor_types", "bench_sensor", {"action": "models"}),
        row!("i2c_sensor_regs", "bench_sensor", {"action": "registers"}),
        adapt("i2c_sensor_capture", "bench_capture, bench_decode", adapters::i2c_sensor_capture),
        adapt("set_pull", "bench_gpio", adapters::set_pull),
        row!("pull_status", "bench_gpio", {"action": "read", "pins": [1, 2, 3, 4, 5, 6, 7, 8]}),
        row!("la_pins", "bench_gpio", {"action": "read"}),
        row!("gpio_mode", "bench_gpio", {"action": "write", "mode": "output"}, "la" => "pins"),
        row!("gpio_write", "bench_gpio", {"action": "write"}, "la" => "pins"),
        row!("gpio_read", "bench_gpio", {"action": "read"}, "la" => "pins"),
        row!("gpio_release", "bench_gpio", {"action": "release"}, "la" => "pins"),
        row!("gpio_wait", "bench_gpio", {"action": "wait"}, "la" => "pins"),
        row!("gpio_pulse", "bench_gpio", {"action": "pulse"}, "la" => "pins"),
        row!("la_step", "bench_gpio", {"action": "pulse"},
            "la" => "pins", "steps" => "count", "delay" => "width", "dir_la" => "dir_pin", "direction" => "level"),
        row!("capture_adc", "bench_capture", {"samples": 0, "adc_samples": 4096, "adc_sample_rate_hz": 400_000, "points": 200},
            "samples" => "adc_samples", "sample_rate_hz" => "adc_sample_rate_hz", "source" => "adc_source",
            "trigger_la" => "trigger_pin"),
        row!("capture_la", "bench_capture", {"samples": 4096}, "trigger_la" => "trigger_pin"),
        row!("capture_correlated", "bench_capture", {"samples": 4096, "adc_samples": 4096, "points": 200},
            "la_samples" => "samples", "la_sample_rate_hz" => "sample_rate_hz", "source" => "adc_source",
            "trigger_la" => "trigger_pin"),
        adapt("decode_la", "bench_capture, bench_decode", adapters::decode_la),
        row!("la_timing", "bench_decode", {"protocol": "timing", "max_items": 100},
            "la" => "pin", "to_la" => "to_pin", "max_edges" => "max_items"),
        row!("adc_read", "bench_analog", {"action": "read"}),
        adapt("dac_output", "bench_analog", adapters::dac_output),
        row!("current_out", "bench_analog", {"action": "level", "dac_path": "current_out"}, "current" => "level"),
        adapt("generate", "bench_analog", adapters::generate),
        adapt("replay", "bench_analog", adapters::replay),
        row!("dac_stop", "bench_analog", {"action": "off"}),
        row!("fpga_image", "bench_analog", {"action": "image"}),
        instead(
            "control_loop",
            "Use bench_control_loop, action start. Its curve, limits and input are in volts, not raw codes.",
        ),
        adapt("loop_input", "bench_control_loop", adapters::loop_input),
        row!("loop_probe", "bench_control_loop", {"action": "read"}),
        row!("can_open", "bench_can", {"action": "open"}),
        row!("can_write", "bench_can", {"action": "write"}, "can_id" => "id"),
        row!("can_read", "bench_can", {"action": "read", "timeout": 0}, "can_id" => "id"),
        adapt("can_respond", "bench_can", adapters::can_respond),
        row!("can_status", "bench_can", {"action": "status"}),
        row!("can_close", "bench_can", {"action": "close"}),
        instead(
            "analog_path",
            "Routing follows from use: give dac_path or source to bench_analog, or adc_source to bench_capture.",
        ),
        instead("cloud_list_devices", NO_CLOUD),
        instead("list_waveforms", NO_LIBRARY),
        instead("replay_waveform", NO_LIBRARY),
        instead("save_capture_as_recording", NO_LIBRARY),
        instead("usb_network", NO_ADMINISTRATION),
        instead("lan_tls", NO_ADMINISTRATION),
        instead("calibration", NO_ADMINISTRATION),
        instead("calibrate", NO_ADMINISTRATION),
        instead("calibrate_dac", NO_ADMINISTRATION),
        instead("calibrate_adc_gain", NO_ADMINISTRATION),
        instead("enable_gps", NO_GPS),
        instead("set_gps", NO_GPS),
        instead("disable_gps", NO_GPS),
        instead("gps_status", NO_GPS),
        instead("spi_flash_info", NO_SPI_FLASH),
        instead("spi_flash_read", NO_SPI_FLASH),
        instead("spi_flash_program", NO_SPI_FLASH),
    ]
}
