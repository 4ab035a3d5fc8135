//! Flash outside the chip: choosing its loader, and whether it can be read.

use probe_rs::config::{RawFlashAlgorithm, Target};

use crate::chip::{Chip, ReadWord, unless_unreadable};
use crate::firmware::Loader;
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Where the Cortex-M's memory map has room for external memories.
const EXTERNAL: AddressRange = AddressRange::new(0x6000_0000, 0x8000_0000);
/// The serial memory controllers that can serve each 256 MiB.
const CONTROLLERS: [(u32, &[&str]); 2] =
    [(0x7, &["OCTOSPI2", "XSPI2"]), (0x9, &["QUADSPI", "QUADSPI1", "OCTOSPI1", "XSPI1"])];
/// These map their flash only in `Verify`, which probe-rs's descriptions leave out. Each row has the offset of
/// `ProgramPage`, which shows that the code is still the same, and that of `Verify`.
const UNLISTED_VERIFY: [(&str, u64, u64); 4] = [
    ("stm32f469_quad_spi", 0x4AAD, 0x4EF5),
    ("stm32f7xx_qspi_disco", 0x9A7, 0x9BD),
    ("mt25tl01g_stm32h750b-disco", 0x117, 0x11B),
    ("stm32l562e_dk_mx25l51245g", 0x6F01, 0x749D),
];
const MEMORY_MAPPED: u32 = 3;
/// A loader's own limits can be minutes for each page, and a wrong loader often waits for ever.
const MOST_PAGE_MS: u32 = 500;
const MOST_ERASE_MS: u32 = 20_000;
const MOST_PAGE_BYTES: u32 = 4096;

/// Another maker's chip has whatever memories its probe-rs target describes.
pub fn is_external(chip: &Chip, address: u32) -> bool {
    chip.family().is_some() && EXTERNAL.contains(address)
}

/// Leaves `target` with the loaders that fit the board, in order of preference.
///
/// A loader drives the pins of one board, so one of probe-rs's is used only if it is asked for, is that of the named
/// board, or is the only way to boot the chip.
pub(super) fn choose_loaders(chip: &Chip, target: &mut Target, chosen: &[Loader]) -> Result<()> {
    let is_outside = |it: &RawFlashAlgorithm| is_external(chip, it.flash_properties.address_range.start as u32);
    // What remains comes from the user's own target file.
    let family = chip.family_algorithms();
    target.flash_algorithms.retain(|it| !is_outside(it) || family.iter().all(|known| known.name != it.name));
    let to_boot =
        family.iter().filter(|it| it.default && is_outside(it) && chip.flash_bytes() == 0).map(|it| it.name.clone());
    let implied: Vec<_> =
        chip.board().and_then(|board| board.loader.clone()).into_iter().chain(to_boot).map(Loader::BuiltIn).collect();
    for (index, loader) in chosen.iter().chain(&implied).enumerate() {
        let mut algorithm = match loader {
            Loader::File(algorithm) => (**algorithm).clone(),
            Loader::BuiltIn(name) => built_in(chip, name)?,
        };
        let range = &algorithm.flash_properties.address_range;
        if !is_outside(&algorithm) || range.end > EXTERNAL.end() {
            let message = format!(
                "the loader {} is for {:#010x}..{:#010x}, which is not external memory",
                algorithm.name, range.start, range.end
            );
            return Err(Error::new(ErrorCode::InvalidFile, message).hint("The chip's own flash needs no loader."));
        }
        (algorithm.default, algorithm.cores) = (true, Vec::new());
        target.flash_algorithms.insert(index, algorithm);
    }
    for algorithm in target.flash_algorithms.iter_mut().filter(|algorithm| is_outside(algorithm)) {
        let properties = &mut algorithm.flash_properties;
        properties.page_size = properties.page_size.min(MOST_PAGE_BYTES);
        properties.program_page_timeout = properties.program_page_timeout.min(MOST_PAGE_MS);
        properties.erase_sector_timeout = properties.erase_sector_timeout.min(MOST_ERASE_MS);
    }
    Ok(())
}

fn built_in(chip: &Chip, name: &str) -> Result<RawFlashAlgorithm> {
    let Some(algorithm) = chip.family_algorithms().iter().find(|it| it.name.eq_ignore_ascii_case(name)) else {
        let message = format!("probe-rs has no loader `{name}` for the {}", chip.name());
        return Err(Error::invalid_argument(message).hint(how_to_name(chip, None)));
    };
    let unlisted = UNLISTED_VERIFY.iter().find(|row| row.0 == algorithm.name && row.1 == algorithm.pc_program_page);
    Ok(RawFlashAlgorithm { pc_verify: algorithm.pc_verify.or(unlisted.map(|row| row.2)), ..algorithm.clone() })
}

pub(super) fn needs_loader(chip: &Chip, address: u32) -> Error {
    let message = format!("{} is in external memory, and no loader for it has been named", Address(address));
    let if_ram = "If that memory is RAM, mark its section NOLOAD.";
    Error::new(ErrorCode::Unsupported, message).hint(format!("{} {if_ram}", how_to_name(chip, Some(address))))
}

fn how_to_name(chip: &Chip, address: Option<u32>) -> String {
    let serves = |algorithm: &&RawFlashAlgorithm| {
        let range = &algorithm.flash_properties.address_range;
        is_external(chip, range.start as u32) && address.is_none_or(|address| range.contains(&address.into()))
    };
    let names: Vec<_> = chip.family_algorithms().iter().filter(serves).map(|it| it.name.as_str()).collect();
    let built_in = if names.is_empty() { String::new() } else { format!(" These are built in: {}.", names.join(", ")) };
    format!("Name this board's .FLM or .stldr as `loaders = [\"FILE\"]` in stm32-mcp.toml, or with --loader.{built_in}")
}

/// Whether the external memory at `address` can be read now. Its controller is asked first, because on some chips a
/// read of a window that is not mapped hangs the bus.
pub(super) fn is_mapped(chip: &Chip, address: u32, read: ReadWord) -> Result<bool> {
    let names = CONTROLLERS.iter().filter(|(window, _)| *window == address >> 28).flat_map(|(_, names)| *names);
    let mut controllers = names.filter_map(|name| chip.built_in_registers().peripheral(name));
    let mode = controllers.find_map(|controller| controller.registers().find_map(|register| register.field("FMODE")));
    let mode = mode.map(|mode| unless_unreadable(mode.read(read))).transpose()?.flatten();
    Ok(mode.is_none_or(|mode| mode == MEMORY_MAPPED) && unless_unreadable(read(address & !3))?.is_some())
}
