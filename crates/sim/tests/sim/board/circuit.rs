//! The board around the chip: wires, buttons, voltages and parts.

use serde_json::{Value, json};
use stm32_mcp_sim::Circuit;

use super::rig::*;
use super::serial::open_usart2;

const RCC: u32 = 0x4002_1000;
const I2C1: u32 = 0x4000_5400;

pub fn circuit(table: Value) -> Circuit {
    serde_json::from_value(table).unwrap()
}

#[test]
fn a_wire_from_tx_to_rx_echoes() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        rig.board.fit_circuit(&circuit(json!({"join": [["PA2", "pb0"], ["PB0", "PA3"]]}))).unwrap();
        let port = open_usart2(&rig, 115_200);
        rig.write(port.transmit, 0xA7);
        assert_eq!((rig.read(port.status) & 0x2F, rig.read(port.receive)), (0x20, 0xA7), "{device}");
        rig.board.fit_circuit(&Circuit::default()).unwrap();
        assert_eq!((rig.level("PA2"), rig.level("PA3")), (true, false), "{device}");
    }
}

#[test]
fn each_press_takes_a_pin_from_its_resting_level_and_back() {
    let rig = Rig::new(F4);
    rig.board.fit_circuit(&circuit(json!({"pins": {"PC13": "pull-up"}}))).unwrap();
    for name in ["PC13", "PC13", "PA0"] {
        rig.board.set_pin(pin(name), "press".parse().unwrap());
    }
    assert_eq!((rig.level("PC13"), rig.level("PA0")), (false, true));
    assert_eq!(rig.edges("PC13", 50, 10_000), [(10, true), (20, false), (30, true)]);
    assert!(rig.board.pin(pin("PA0")).is_floating);
}

#[test]
fn a_refused_circuit_changes_nothing() {
    let rig = Rig::new(F4);
    rig.board.fit_circuit(&circuit(json!({"pins": {"PA0": 2.5}, "crystal_hz": 12_000_000}))).unwrap();
    let part = |more: Value| {
        let mut part = json!({"type": "bmp280", "scl": "PB8", "sda": "PB9"});
        part.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"parts": [{"type": "24C02", "scl": "PB8", "sda": "PB9"}, part]})
    };
    for (table, cause) in [
        (json!({"join": [["PA1"]]}), "a wire needs two pins"),
        (json!({"join": [[]]}), "a wire needs two pins"),
        (json!({"crystal_hz": 8}), "no crystal runs at 8 Hz"),
        (part(json!({"type": "bmp999"})), "is unknown"),
        (part(json!({"address": 0xEC})), "cannot have the address 0xec"),
        (part(json!({"address": 0x50})), "would share the address 0x50"),
        (part(json!({"sda": "PB8"})), "both SCL and SDA on PB8"),
        (part(json!({"cs": "PA4"})), "is not on an I2C bus"),
        (json!({"parts": [{"type": "bme280"}]}), "is not on an I2C bus"),
        (json!({"parts": [{"type": "sd-card", "sck": "PA5"}]}), "lacks a pin"),
        (json!({"parts": [{"type": "sd-card", "cs": "PA4"}]}), "has no \"cs\""),
        (json!({"parts": [{"type": "sd-card"}, {"type": "sd-card"}]}), "take the place of another"),
        (json!({"parts": [{"type": "sdram", "bank": 3, "size_kib": 64}]}), "needs a valid \"bank\""),
        (json!({"parts": [{"type": "sram", "bank": 1, "size_kib": -1}]}), "needs a valid \"size_kib\""),
        (json!({"parts": [{"type": "lan8742", "address": 32}]}), "cannot have the address 32"),
        (part(json!({"humidity_pct": 3})), "has no \"humidity_pct\""),
        (part(json!({"temperature_c": 300})), "cannot read temperature_c = 300"),
    ] {
        let refusal = rig.board.fit_circuit(&circuit(table)).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!((rig.level("PA0"), rig.level("PB8"), rig.board.fit_crystal(None)), (true, false, 12_000_000));
    }
}

#[test]
fn a_sensor_and_an_eeprom_share_a_bus_on_any_pins() {
    let rig = Rig::new(G0);
    let on_bus = |kind| json!({"type": kind, "scl": "PB8", "sda": "PB9"});
    rig.board.fit_circuit(&circuit(json!({"parts": [on_bus("bme280"), on_bus("24c04")]}))).unwrap();
    let gpiob = 0x5000_0400;
    rig.write_all(&[(RCC + 0x34, 2), (gpiob + 4, 0x300), (gpiob + 0x24, 0x66), (gpiob, 0xA_0000)]);
    rig.write_all(&[(RCC + 0x3C, 1 << 21), (I2C1 + 0x10, 0x3042_0F13), (I2C1, 1)]);
    // Whether the address was acknowledged.
    let write = |address: u32, bytes: &[u32]| {
        rig.write_all(&[(I2C1 + 0x1C, 0x30), (I2C1 + 4, 0x200_2000 | (bytes.len() as u32) << 16 | address << 1)]);
        bytes.iter().for_each(|&byte| rig.write(I2C1 + 0x28, byte));
        rig.read(I2C1 + 0x18) & 0x30 == 0x20
    };
    let read = |address: u32, count: u32| {
        rig.write(I2C1 + 4, 0x200_2400 | count << 16 | address << 1);
        (0..count).map(|_| rig.read(I2C1 + 0x24)).collect::<Vec<_>>()
    };
    assert!(write(0x76, &[0xD0]));
    assert_eq!(read(0x76, 1), [0x60]);
    assert!(write(0x51, &[0x0F, 1, 2]));
    assert!(!write(0x51, &[]), "it is silent while it writes");
    rig.wait_ms(5);
    for (address, cell, bytes) in [(0x51, 0x0F, [1, 0xFF]), (0x51, 0, [2, 0xFF]), (0x50, 0xFF, [0xFF, 2])] {
        assert!(write(address, &[cell]));
        assert_eq!(read(address, 2), bytes, "a write wraps in its page, and a read goes on");
    }
    assert_eq!(rig.board.observations().unmodelled, []);
}
