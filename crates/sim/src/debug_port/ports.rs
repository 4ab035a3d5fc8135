//! Which access ports a chip has, and what lies behind each (the reference manuals' "Debug infrastructure").

use std::ops::RangeInclusive;

use super::Refusal;
use crate::device::{Device, Series};
use crate::machine::Machine;

pub(super) const MOST_PORTS: usize = 4;
const IDR: u8 = 0xFC;
const BASE: u8 = 0xF8;

/// The ports with no core behind them: the series, the number, the IDR, the ROM table and what it reaches.
const SYSTEM_PORTS: [(Series, u8, u32, u32, RangeInclusive<u32>); 3] = [
    (Series::H7, 1, 0x8477_0001, 0x2, 0x3800_0000..=0x5FFF_FFFF),
    (Series::H7, 2, 0x5477_0002, 0xE00E_0003, 0xE00E_0000..=0xE00F_FFFF),
    (Series::H5, 0, 0x5477_0002, 0xE00E_0003, 0xE00E_0000..=0xE00F_FFFF),
];

fn second_core_port_id(device: &Device) -> u32 {
    if device.series == Series::H7 { 0x2477_0011 } else { 0x6477_0001 }
}

impl Machine {
    /// A port that does not exist reads as zero.
    pub(super) fn access_port_register(
        &mut self,
        number: u8,
        register: u8,
        value: Option<u32>,
    ) -> Result<u32, Refusal> {
        let device = self.device();
        let core = device.cores.iter().position(|core| core.access_port == number);
        let system = SYSTEM_PORTS.iter().find(|port| (port.0, port.1) == (device.series, number));
        if core.is_none() && system.is_none() {
            return Ok(0);
        }
        let port = &mut self.state.debug_port;
        port.ports[port.last_port] = port.memory_port;
        (port.last_port, port.memory_port) = (number.into(), port.ports[usize::from(number)]);
        match (core, system, register) {
            (Some(0), ..) => self.memory_port_register(register, value),
            (Some(_), _, IDR) => Ok(second_core_port_id(device)),
            (Some(_), ..) => self.recorded(|machine| {
                let result = machine.as_second_core(|second| second.memory_port_register(register, value));
                machine.follow_core();
                result
            }),
            (_, Some(&(_, _, id, ..)), IDR) => Ok(id),
            (_, Some(&(.., table, _)), BASE) => Ok(table),
            (_, Some((.., reach)), _)
                if port.memory_port.target_of(register).is_some_and(|at| !reach.contains(&at)) =>
            {
                Err(Refusal::Fault)
            }
            _ => self.memory_port_register(register, value),
        }
    }
}
