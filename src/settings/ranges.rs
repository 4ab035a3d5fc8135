//! The address ranges that the operator guards. One that is misread guards nothing, so doubt is an error.

use base::{AddressRange, Error, Result, parse_number, variable};

/// Where every STM32 may have registers or external memory, of which a chip's memory map says nothing.
pub const BEYOND_THE_MAP: [AddressRange; 2] =
    [AddressRange::new(0x4000_0000, 0x4000_0000), AddressRange::new(0x9000_0000, 0x5010_0000)];
/// Where some STM32 has memory of its own: the boot alias, then everything from flash to the end of SRAM.
const ON_CHIP: [AddressRange; 2] = [AddressRange::new(0, 0x0040_0000), AddressRange::new(0x0800_0000, 0x3800_0000)];
const FLASH: AddressRange = AddressRange::new(0x0800_0000, 0x0800_0000);

/// Reads one range of `--protect`.
pub fn protected(text: &str) -> Result<AddressRange> {
    let (addresses, has_length) = text.split_once('+').map_or((text, false), |(start, _)| (start, true));
    addresses.split(['.', '-']).filter(|address| !address.is_empty()).try_for_each(check_base)?;
    let range: AddressRange = text.parse()?;
    Ok(if has_length { range } else { with_last_byte(range) })
}

/// Refuses a range in which no STM32 has anything, as after a slip of one digit.
pub fn check_exists(range: AddressRange) -> Result<()> {
    if ON_CHIP.iter().chain(&BEYOND_THE_MAP).any(|memory| memory.overlaps(range)) {
        return Ok(());
    }
    Err(Error::invalid_argument(format!("--protect {range} touches no memory"))
        .hint("Count the digits: flash starts at 0x08000000, and RAM at 0x20000000."))
}

/// The flash that `STMCP_FLASH_RANGE_START` and `STMCP_FLASH_RANGE_END` leave open, if either is set.
pub fn flash_window() -> Result<Option<AddressRange>> {
    let (start, end) = (variable(&["STMCP_FLASH_RANGE_START"]), variable(&["STMCP_FLASH_RANGE_END"]));
    if start.is_none() && end.is_none() {
        return Ok(None);
    }
    let start = start.unwrap_or_else(|| format!("{:#x}", FLASH.start()));
    let end = end.unwrap_or_else(|| format!("{:#x}", FLASH.end()));
    let window = protected(&format!("{start}..{end}")).and_then(|window| match window.overlaps(FLASH) {
        true => Ok(Some(window)),
        false => Err(Error::invalid_argument(format!("{window} holds no flash")).hint("Flash starts at 0x08000000.")),
    });
    window.map_err(|error| error.context("STMCP_FLASH_RANGE_START and STMCP_FLASH_RANGE_END"))
}

/// Refuses an address that could be decimal or hexadecimal. Nine digits are too many for 32 bits in hexadecimal.
fn check_base(address: &str) -> Result<()> {
    let digits = address.trim().replace('_', "");
    let is_clear = digits.to_ascii_lowercase().starts_with("0x")
        || parse_number(&digits) == Some(0)
        || digits.len() > 8 && !digits.starts_with('0');
    if is_clear {
        return Ok(());
    }
    Err(Error::invalid_argument(format!("`{digits}` is ambiguous: write an address with 0x, like 0x08000000")))
}

/// An end such as 0x08003FFF names the last byte, as the manuals write it, and not the first byte after the range.
fn with_last_byte(range: AddressRange) -> AddressRange {
    AddressRange::new(range.start(), range.length.saturating_add((range.end() & 0xFF == 0xFF).into()))
}
