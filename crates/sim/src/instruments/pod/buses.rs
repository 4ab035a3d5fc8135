//! The commands for the emulated sensor, CAN, the SPI master and the UART.

use serde_json::{Map, Value, json};

use super::{Refusal, Reply, Request, whole};
use crate::instruments::Bench;
use crate::instruments::can_bus::{ERROR_PASSIVE, Frame};
use crate::instruments::header::{Line, Owner};
use crate::instruments::i2c_target::OnI2c;
use crate::instruments::sensor::Sensor;
use crate::instruments::sensor_models::{Device, MODELS, Model, Reading};
use crate::instruments::transmitters::{SerialOut, SpiLines, SpiMaster};
use crate::pins::Pins;

const SENSOR_OWNERS: [Owner; 2] = [Owner::I2cSda, Owner::I2cScl];
const SPI_OWNERS: [Owner; 4] = [Owner::SpiSck, Owner::SpiMosi, Owner::SpiMiso, Owner::SpiCs];
const SPI_CLOCK_HZ: u64 = 12_000_000;
const CAN_CLOCK_HZ: u64 = 40_000_000;

pub fn sensor_types(_: &mut Bench, _: &mut Pins, _: &Request) -> Reply {
    let parameter = |Reading { key, unit, min, max, default }: &Reading| json!({"key": key, "unit": unit, "min": min, "max": max, "default": default});
    let entry = |Model { name, address, readings, .. }: &Model| {
        let parameters: Vec<_> = readings.iter().map(parameter).collect();
        json!({"type": name, "label": name.to_uppercase(), "addr": address, "alt_addr": address + 1, "params": parameters})
    };
    Ok(json!({"types": MODELS.iter().map(entry).collect::<Vec<_>>()}))
}

pub fn start_sensor(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let model = MODELS.iter().find(|model| request.text("type") == Some(model.name)).ok_or("unknown sensor type")?;
    let address = request.number("addr", 0x03..=0x77, Some(model.address.into()))? as u8;
    let (sda, scl) = (request.line("sda")?, request.line("scl")?);
    bench.header.claim(&[(sda, Owner::I2cSda), (scl, Owner::I2cScl)], &SENSOR_OWNERS, pins)?;
    bench.sensor = Some(OnI2c::new(Sensor::new(Device::new(model), address), sda.pin(), scl.pin(), pins));
    bench.listen(pins);
    Ok(json!({"type": model.name, "addr": address, "sda": sda.number(), "scl": scl.number()}))
}

pub fn set_sensor(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    let device = &mut bench.sensor.as_mut().ok_or("no sensor active")?.part.device;
    let checked = |(Reading { key, min, max, .. }, old): (&Reading, f64)| match request.get(key)?.unwrap_or(old) {
        value if (*min..=*max).contains(&value) => Ok(value),
        _ => Err(format!("{key} out of range ({min} to {max})")),
    };
    device.set_values(device.values().map(checked).collect::<Result<_, Refusal>>()?);
    Ok(json!({"type": device.model.name, "values": values(device)}))
}

pub fn sensor_status(bench: &mut Bench, _: &mut Pins, _: &Request) -> Reply {
    let Some(OnI2c { part: sensor, .. }) = &bench.sensor else { return Ok(json!({"active": false})) };
    Ok(json!({
        "active": true, "type": sensor.device.model.name, "addr": sensor.address, "transactions": sensor.transactions,
        "writes": sensor.writes, "last_reg": sensor.pointer, "values": values(&sensor.device),
    }))
}

pub fn sensor_registers(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    let start = request.number("start", 0..=255, Some(0))?;
    let length = request.number("len", 1..=256 - start, Some(256 - start))?;
    let registers = &bench.sensor.as_ref().ok_or("no sensor active")?.part.device.registers;
    Ok(json!(registers[start as usize..][..length as usize]))
}

pub fn stop_sensor(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    bench.sensor = None;
    bench.header.release(&SENSOR_OWNERS, pins);
    bench.listen(pins);
    Ok(Value::Null)
}

fn values(device: &Device) -> Map<String, Value> {
    device.values().map(|(reading, value)| (reading.key.into(), json!(value))).collect()
}

pub fn configure_can(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    let (bitrate, mode) = (request.number("bitrate", 10_000..=1_000_000, Some(500_000))?, request.get("mode")?);
    if !CAN_CLOCK_HZ.is_multiple_of(bitrate) || request.flag("fd") {
        return Err("no exact bit timing for that bitrate".into());
    }
    bench.can.configure(Some(bitrate as u32), mode.unwrap_or_default());
    bench.can.terminated = request.flag("term");
    Ok(json!({"bitrate": bitrate, "mode": bench.can.mode, "term": bench.can.terminated}))
}

pub fn write_can(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let frame = Frame { remote: request.flag("rtr"), ..frame(request, "id", "ext", Some("data"))? };
    let reply = json!({"id": frame.id, "ext": frame.extended, "dlc": frame.data.len()});
    bench.can.send(frame, pins.now()).map(|()| reply)
}

pub fn read_can(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    bench.can.bitrate.ok_or("can not enabled")?;
    let count = bench.can.received.len().min(request.number("max", 1..=8, Some(8))? as usize);
    let frames = bench.can.received.drain(..count).map(|(at, Frame { id, extended, remote, data, .. })| {
        let (shown, milliseconds) = (if remote { &[][..] } else { &data }, whole(at.as_secs_f64() * 1e3));
        json!({"id": id, "ext": extended, "rtr": remote, "dlc": data.len(), "data": shown, "ts": milliseconds})
    });
    Ok(json!({"frames": frames.collect::<Vec<_>>(), "overflow": bench.can.overflow}))
}

pub fn respond_on_can(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    if request.flag("clear") {
        bench.can.rules.clear();
        return Ok(json!({"rules": 0}));
    }
    let reply = frame(request, "reply_id", "reply_ext", Some("reply_data"))?;
    bench.can.add_rule(frame(request, "match_id", "ext", None)?, reply)?;
    Ok(json!({"rule": bench.can.rules.len() - 1, "rules": bench.can.rules.len()}))
}

pub fn can_status(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    let (can, errors) = (&bench.can, bench.can.transmit_errors(pins.now()));
    Ok(json!({
        "enabled": can.bitrate.is_some(), "mode": can.mode, "bitrate": can.bitrate.unwrap_or(0), "term": can.terminated,
        "tec": errors, "rec": 0, "bus_off": false, "error_passive": errors >= ERROR_PASSIVE,
        "rx_pending": can.received.len(), "rx_overflow": can.overflow, "responder_rules": can.rules.len(),
        "responder_hits": can.rule_hits, "bus_off_recoveries": 0,
    }))
}

pub fn terminate_can(bench: &mut Bench, _: &mut Pins, request: &Request) -> Reply {
    bench.can.terminated = request.flag("on");
    Ok(json!({"term": bench.can.terminated}))
}

pub fn disable_can(bench: &mut Bench, _: &mut Pins, _: &Request) -> Reply {
    bench.can.configure(None, bench.can.mode);
    Ok(json!({"enabled": false}))
}

fn frame(request: &Request, id: &str, extended: &str, data: Option<&str>) -> Result<Frame, Refusal> {
    let extended = request.flag(extended);
    let id = request.number(id, 0..=if extended { 0x1FFF_FFFF } else { 0x7FF }, None)? as u32;
    let data: Vec<u8> = data.map(|key| request.get(key)).transpose()?.flatten().unwrap_or_default();
    if data.len() > 8 {
        Err("too many data bytes".into())
    } else {
        Ok(Frame { id, extended, data, ..Frame::default() })
    }
}

pub fn start_spi(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Reply {
    let [sck, mosi, miso, cs] = ["sck", "mosi", "miso", "cs"].map(|key| request.line(key));
    let lines = SpiLines { sck: sck?, mosi: mosi?, miso: miso?, cs: cs? };
    let hz =
        SPI_CLOCK_HZ / SPI_CLOCK_HZ.div_ceil(request.number("hz", 1..=u32::MAX.into(), Some(1_000_000))?).clamp(2, 63);
    let mode =
        Some(request.number("mode", 0..=3, Some(0))?).filter(|mode| mode % 3 == 0).ok_or("mode must be 0 or 3")?;
    check_engine_free(bench, Owner::SwdClk)?;
    let claims: Vec<_> = [lines.sck, lines.mosi, lines.miso, lines.cs].into_iter().zip(SPI_OWNERS).collect();
    bench.header.claim(&claims, &SPI_OWNERS, pins)?;
    bench.spi = Some(SpiMaster::start(lines, hz as u32, mode == 3, pins));
    spi_status(bench, pins, request)
}

pub fn spi_status(bench: &mut Bench, _: &mut Pins, _: &Request) -> Reply {
    let Some(SpiMaster { lines, hz, clock_idles_high, .. }) = &bench.spi else { return Ok(json!({"active": false})) };
    let [sck, mosi, miso, cs] = [lines.sck, lines.mosi, lines.miso, lines.cs].map(Line::number);
    let mode = if *clock_idles_high { 3 } else { 0 };
    Ok(json!({"active": true, "sck": sck, "mosi": mosi, "miso": miso, "cs": cs, "hz": hz, "mode": mode}))
}

pub fn stop_spi(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    bench.spi = None;
    bench.header.release(&SPI_OWNERS, pins);
    Ok(json!({"active": false}))
}

/// SWD and the SPI master share one engine.
pub fn check_engine_free(bench: &Bench, clock: Owner) -> Result<(), Refusal> {
    let taken = Line::all().find(|&line| bench.header.state(line).owner == clock);
    taken.map_or(Ok(()), |line| Err(format!("pin conflict: {line} is in use by {clock}")))
}

/// Returns the pin to listen on, and the rate.
pub fn start_uart(bench: &mut Bench, pins: &mut Pins, request: &Request) -> Result<(Line, u32), Refusal> {
    let (rx, tx) = (request.line("rx")?, request.line("tx")?);
    let baud = request.number("baud", 300..=4_000_000, Some(115_200))? as u32;
    if bench.serial.as_ref().is_some_and(|serial| !serial.is_closing) {
        return Err("uart busy".into());
    }
    bench.header.claim(&[(rx, Owner::UartRx), (tx, Owner::UartTx)], &[], pins)?;
    let mut serial = SerialOut::start(tx, baud, pins);
    match bench.serial.take() {
        Some(closing) if closing.line == tx => serial.queue = closing.queue,
        Some(closing) => pins.drive(closing.line.pin(), None),
        None => {}
    }
    bench.serial = Some(serial);
    Ok((rx, baud))
}

pub fn end_uart(bench: &mut Bench, pins: &mut Pins) {
    bench.header.release(&[Owner::UartRx, Owner::UartTx], pins);
    if let Some(serial) = &mut bench.serial {
        serial.is_closing = true;
    }
}
