//! QUADSPI and OCTOSPI: where their registers are, and where each shows its flash.

use super::{Layout, SerialFlash};
use crate::device::{Fit, Spec};
use crate::peripherals::Field;

/// RM0385, "Quad-SPI interface". Its flash answers as a Winbond W25Q128.
const QUAD: Layout = Layout {
    status: 0x08,
    length: 0x10,
    address: 0x18,
    data: 0x20,
    poll_mask: 0x24,
    poll_match: 0x28,
    function: Field::new(0x14, 26, 2),
    instruction: Field::new(0x14, 0, 8),
    instruction_size: Field::ABSENT,
    address_lines: Field::new(0x14, 10, 2),
    address_size: Field::new(0x14, 12, 2),
    data_lines: Field::new(0x14, 24, 2),
    memory_type: Field::ABSENT,
    flash_id: 0xEF_4018,
};

/// RM0432, "Octo-SPI interface". Its flash answers as a Macronix MX25LM51245G.
const OCTO: Layout = Layout {
    status: 0x20,
    length: 0x40,
    address: 0x48,
    data: 0x50,
    poll_mask: 0x80,
    poll_match: 0x88,
    function: Field::new(0x00, 28, 2),
    instruction: Field::new(0x110, 0, 32),
    instruction_size: Field::new(0x100, 4, 2),
    address_lines: Field::new(0x100, 8, 3),
    address_size: Field::new(0x100, 12, 2),
    data_lines: Field::new(0x100, 24, 3),
    memory_type: Field::new(0x08, 24, 3),
    flash_id: 0xC2_853A,
};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let (layout, window) = match spec.name {
        "QUADSPI" | "QUADSPI1" => (&QUAD, 0x9000_0000),
        "OCTOSPI" | "OCTOSPI1" => (&OCTO, 0x9000_0000),
        "OCTOSPI2" => (&OCTO, 0x7000_0000),
        _ => return None,
    };
    Some(Fit::new(SerialFlash::new(layout, window)).interrupts(&["GLOBAL"]))
}
