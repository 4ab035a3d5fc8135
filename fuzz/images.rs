//! Firmware images in each container, and the loaders that program external flash.

use std::sync::LazyLock;

use base::Roots;
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::firmware::Loader;
use stm32_mcp::internals::firmware::image::{FLASH_START, Image, Segment, hex};
use stm32_mcp::internals::flash::Plan;
use stm32_mcp::internals::settings::Policy;

use crate::Target;
use crate::server::{elf, repository, save};

pub const TARGETS: &[Target] = &[
    Target { name: "image", seeds: image_seeds, run: image },
    Target { name: "container", seeds: container_seeds, run: container },
    Target { name: "loader", seeds: || ["loader-cmsis", "loader-st"].map(elf).into(), run: loader },
];

/// A stack pointer and a reset vector.
const VECTORS: [u8; 8] = [0x00, 0x10, 0x00, 0x20, 0x05, 0x00, 0x00, 0x08];
const S_RECORDS: &str = "S0030000FC\nS30D080000000010002005000008AD\nS5030001FB\nS70508000005ED\n";
/// With no vendor, product or checksum.
const DFU_SUFFIX: &[u8; 16] = b"\xff\xff\xff\xff\xff\xff\x1a\x01UFD\x10\0\0\0\0";

fn image_seeds() -> Vec<Vec<u8>> {
    let demo = Image::load(&repository("hil/firmware/images/demo.elf"), None).unwrap();
    vec![elf("demo"), elf("in-ram"), hex::write(&demo.segments).into(), demo.segments[0].bytes.clone()]
}

fn image(bytes: &[u8]) {
    static CHIP: LazyLock<Chip> = LazyLock::new(|| Chip::named("STM32F401RE").unwrap());
    let Ok(image) = Image::load(&save("app.bin", bytes), None) else { return };
    assert!(image.segments.is_sorted_by(|one, next| one.range().end() < next.address.into()));
    if let Ok(plan) = Plan::new(&CHIP, None, &image, &Policy::default()) {
        assert!(plan.sectors.iter().all(|sector| sector.range.start() >> 24 == 0x08));
    }
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn container_seeds() -> Vec<Vec<u8>> {
    let uf2_block = |number: u32| {
        let head = words(&[0x0A32_4655, 0x9E5D_5157, 0x2000, FLASH_START + 8 * number, 8, number, 2, 0x5775_5A57]);
        [&head[..], &VECTORS, &[0; 468], &words(&[0x0AB1_6F30])].concat()
    };
    let target = [&b"Target"[..], &[0; 260], &words(&[16, 1, FLASH_START, 8]), &VECTORS].concat();
    let seeds = vec![
        hex::write(&[Segment { address: FLASH_START, bytes: VECTORS.into() }]).into(),
        S_RECORDS.into(),
        [uf2_block(0), uf2_block(1)].concat(),
        [&VECTORS[..], DFU_SUFFIX].concat(),
        [&b"DfuSe\x01"[..], &words(&[11 + target.len() as u32]), &[1], &target, DFU_SUFFIX].concat(),
    ];
    for seed in &seeds {
        assert_eq!(
            Image::load(&save("app.bin", &with_checksums(seed)), None).unwrap().vectors().unwrap().0,
            0x2000_1000
        );
    }
    seeds
}

/// Nearly every change would spoil a checksum, and so hide all that lies behind it.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    if let Some((rest, _)) = bytes.split_last_chunk::<4>().filter(|(rest, _)| rest.ends_with(b"UFD\x10")) {
        return [rest, &words(&[!crc32fast::hash(rest)])].concat();
    }
    let mended = |line: &[u8]| {
        let (start, total) = if line.starts_with(b":") { (1, 0u8) } else { (2, 0xFF) };
        let fields = line.get(start..line.len().checked_sub(2)?)?;
        let checksum = ::hex::decode(fields).ok()?.into_iter().fold(total, u8::wrapping_sub);
        Some([&line[..start], fields, format!("{checksum:02X}").as_bytes()].concat())
    };
    let lines = bytes.split(|byte| *byte == b'\n').map(|line| mended(line).unwrap_or_else(|| line.into()));
    lines.collect::<Vec<_>>().join(&b'\n')
}

fn container(bytes: &[u8]) {
    image(&with_checksums(bytes));
}

fn loader(bytes: &[u8]) {
    static CHIP: LazyLock<Chip> = LazyLock::new(|| Chip::named("STM32G474RE").unwrap());
    let path = save("board.FLM", bytes);
    let Ok(loaders) = Loader::load_all([&path], &Roots::only(path.parent().unwrap()).unwrap()) else { return };
    let Loader::File(algorithm) = &loaders[0] else { unreachable!("it was read from a file") };
    let memory = &algorithm.flash_properties.address_range;
    for address in [memory.start, memory.end.saturating_sub(8)] {
        let segment = Segment { address: address as u32, bytes: VECTORS.into() };
        if let Ok(plan) = Plan::of_segments(&CHIP, None, vec![segment], loaders.clone(), &Policy::default()) {
            assert!(plan.sectors.iter().any(|sector| sector.range.contains(plan.segments[0].address)));
        }
    }
}
