//! Both ends of the pod's protocol, fed with bytes.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base::{Job, Result};
use sim::Board;
use stm32_mcp::internals::instruments::pod::{AdcSource, Capture, CaptureRequest, Dial, Pod, Sampling, Wire};

pub const REQUESTS: &str = r#"{"cmd":"la_voltage","mv":3300}
{"cmd":"gpio","la":[7,8],"mode":"output","level":1}
{"cmd":"la","la":7,"steps":2,"delay_us":4,"dir_la":14,"direction":1}
{"cmd":"sensor_start","type":"bme280","sda":1,"scl":2,"addr":"0x76"}
{"cmd":"sensor_set","temperature_c":20.5,"humidity_pct":3}
{"cmd":"sensor_regs","start":"0xf7","len":8}
{"cmd":"can_config","bitrate":500000,"mode":"normal"}
{"cmd":"can_write","id":5,"ext":1,"data":[1,2]}
{"cmd":"can_status"}
{"cmd":"generate","waveform":"sine","freq":50.0,"path":"3v3","amplitude_v":1,"offset_v":1.5,"duration_ms":9}
{"cmd":"load_bin","total":4}
abcd{"cmd":"replay","samples":2,"sample_rate_mhz":0.01}
{"cmd":"dac_control_loop","curve":"AAD__w","k":9,"vmin":1,"vmax":900,"tick_div":64,"in_mv_per_unit":2,"in_min":0,"in_max":5}
{"cmd":"capture_dual","adc_samples":3,"la_samples":9,"la_rate_mhz":1.0,"stop_dac_after_us":1,"trigger":{"la":8,"edge":"high"}}
{"cmd":"spi_start","sck":9,"mosi":13,"miso":10,"cs":6,"hz":6000000,"mode":3}
{"cmd":"spi_xfer","tx":"nw"}
{"cmd":"spi_stop"}
{"cmd":"dap_start","swclk":11,"swdio":12,"packet_size":64}
"#;
pub const DAP_PACKETS: &[u8] = b"\x02\x00\x00\xFF\x02\x00\x02\x01\x04\x00\x05\x00\x01\x02\x00\x00{\"cmd\":\"ping\"}\n";
pub const CAPTURE_REPLY: &str = r#"{"status":"ok","data":"pong"}
{"status":"ok","adc_rate_hz":400000,"la_rate_hz":1000000,"data":[63052,65535],"more":true}
{"status":"chunk","b64":"BgDoAw","more":1}
{"status":"chunk","la":true,"la_edges":[[0,1],[3,256],[40,7]],"la_upto":60,"more":false}
"#;

/// What the simulated pod answers.
pub fn served(requests: &[u8]) -> String {
    let board = Board::new(None, "lock-step".parse().unwrap()).unwrap();
    board.hold_reset(true);
    let mut connection = sim::instruments::Pod::new(board).connect();
    connection.receive(requests);
    String::from_utf8_lossy(&(0..6).filter_map(|_| connection.poll()).flatten().collect::<Vec<_>>()).into()
}

/// A pod that answers a capture with these bytes and then hangs up.
struct Scripted(Vec<u8>, Mutex<Vec<u8>>);

impl Dial for Scripted {
    fn dial(&self) -> io::Result<Arc<dyn Wire>> {
        Ok(Arc::new(Self(self.0.clone(), Mutex::default())))
    }
}

impl Wire for Scripted {
    fn send(&self, request: &[u8]) -> io::Result<()> {
        let status = br#"{"status":"ok","data":{"version":"3.9.0","caps":["scope"]}}"#;
        *self.1.lock().unwrap() =
            if request.starts_with(br#"{"cmd":"ping"}"#) { self.0.clone() } else { [status, &b"\n"[..]].concat() };
        Ok(())
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let mut reply = self.1.lock().unwrap();
        let length = Some(reply.len().min(7)).filter(|length| *length > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
        into.extend(reply.drain(..length));
        Ok(())
    }

    fn hang_up(&self) {}
}

/// What our client makes of a reply.
pub fn captured(reply: Vec<u8>) -> Result<Capture> {
    let request = CaptureRequest {
        logic: Some(Sampling { samples: 60, rate_hz: 1.1e6 }),
        analog: Some((Sampling { samples: 4, rate_hz: 4e5 }, AdcSource::Ext)),
        stop_dac_after: Some(Duration::ZERO),
        trigger: None,
    };
    let job = Job::default();
    Pod::over("scripted", Box::new(Scripted(reply, Mutex::default())))
        .commands(&job)
        .arm_capture(request)?
        .collect(&job)
}
