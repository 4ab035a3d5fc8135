//! Converts what stm32-metapac says of one part: memory, peripherals, interrupts and DMA channels.

use crate::literal::Value;
use crate::model::{
    Clock, DmaChannel, DmaRoute, DmaVia, FieldName, Instance, Interrupt, InterruptLine, KernelClock, Memory,
    MemoryKind, PinRoute, Remap,
};

/// Windows for external memory, gated backup RAM, and OTP, whose addresses the product has by die.
const LEFT_OUT: [&str; 5] = ["FMC_", "SDRAM_", "OCTOSPI_", "BKPSRAM", "OTP"];

pub fn memory(metadata: &Value) -> Vec<Memory> {
    let mut regions: Vec<Memory> = Vec::new();
    for region in metadata.list("memory")[0].as_list() {
        let name = region.text("name");
        let (mut address, size) = (region.number("address"), region.number("size"));
        if size == 0 || LEFT_OUT.iter().any(|prefix| name.starts_with(prefix)) {
            continue;
        }
        let kind = match region.member("kind").as_text() {
            "MemoryRegionKind::Flash" => MemoryKind::Flash,
            "MemoryRegionKind::Eeprom" => MemoryKind::Eeprom,
            _ => MemoryKind::Ram,
        };
        // A bank is listed once for each sector size.
        let name = name.split("_REGION_").next().unwrap_or_default().to_owned();
        match regions.last_mut() {
            Some(last) if last.name == name => last.size += size,
            last => {
                // The second bank of the U3 is listed inside the first.
                if let Some(last) = last.filter(|last| kind == MemoryKind::Flash && last.kind == kind) {
                    address = (last.address + last.size).max(address);
                }
                regions.push(Memory { name, kind, address, size });
            }
        }
    }
    regions
}

/// A peripheral, still without its registers.
pub fn instance(peripheral: &Value) -> Instance {
    let pin =
        |pin: &Value| PinRoute { pin: pin.text("pin"), signal: pin.text("signal"), af: pin.optional_number("af") };
    let line = |line: &Value| InterruptLine { signal: line.text("signal"), interrupt: line.text("interrupt") };
    Instance {
        name: peripheral.text("name"),
        address: peripheral.number("address"),
        clock: peripheral.optional("rcc").map(clock),
        pins: peripheral.list("pins").iter().map(pin).collect(),
        remap: peripheral.optional("afio").map(remap),
        dma: peripheral.list("dma_channels").iter().map(dma_route).collect(),
        interrupts: peripheral.list("interrupts").iter().map(line).collect(),
        ..Instance::default()
    }
}

pub fn interrupt(interrupt: &Value) -> Interrupt {
    Interrupt { name: interrupt.text("name"), number: interrupt.number("number") }
}

pub fn dma_channel(channel: &Value) -> DmaChannel {
    DmaChannel {
        name: channel.text("name"),
        controller: channel.text("dma"),
        mux: channel.optional("dmamux").map(|_| (channel.text("dmamux"), channel.number("dmamux_channel"))),
    }
}

fn field_name(field: &Value) -> FieldName {
    FieldName { register: field.text("register"), field: field.text("field") }
}

fn clock(rcc: &Value) -> Clock {
    let kernel = match rcc.member("kernel_clock") {
        Value::Text(name) => KernelClock::Fixed((*name).to_owned()),
        field => KernelClock::Selected(field_name(field)),
    };
    Clock { enable: rcc.optional("enable").map(field_name), reset: rcc.optional("reset").map(field_name), kernel }
}

fn remap(afio: &Value) -> Remap {
    let pins = |group: &Value| group.list("pins").iter().map(|pin| pin.as_text().to_owned()).collect();
    let groups = afio.list("values").iter().map(|group| (group.number("value"), pins(group))).collect();
    Remap { field: field_name(afio), groups }
}

fn dma_route(route: &Value) -> DmaRoute {
    let via = if route.optional("channel").is_some() {
        DmaVia::Channel(route.text("channel"))
    } else if route.optional("dmamux").is_some() {
        DmaVia::Mux(route.text("dmamux"))
    } else {
        DmaVia::Controller(route.text("dma"))
    };
    DmaRoute { signal: route.text("signal"), via, request: route.optional_number("request") }
}
