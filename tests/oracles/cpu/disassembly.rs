//! The printer agrees with objdump.

use std::collections::BTreeMap;
use std::process::Command;

use sim::Dice;
use sim::cpu::Model;
use thumb::{Address, FloatOperation, Indexing, Instruction, Offset, Operation, Register};

use super::generator::Generator;
use super::machine::{assemble, with_file};
use crate::support::output_of;

const NOP: u16 = 0xBF00;

/// objdump's text for each address, without comments.
fn objdump(code: &[u8]) -> BTreeMap<u32, String> {
    let listing = with_file(code, |path| {
        let options = ["-Dz", "-bbinary", "-marmv8-m.main", "-Mforce-thumb,reg-names-std", "--no-show-raw-insn"];
        output_of(Command::new("arm-none-eabi-objdump").args(options).arg(path))
    });
    let lines = listing.lines().filter_map(|line| {
        let (address, text) = line.split_once(":\t")?;
        let (text, comment) = text.split_once('@').unwrap_or((text, ""));
        let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((start, _)) = text.split_once('#').filter(|_| text.starts_with("vmov")) {
            // We print the constant's value, whose bits objdump leaves to the comment.
            let bits = u32::from_str_radix(comment.split_whitespace().next()?.strip_prefix("0x")?, 16).ok()?;
            text = format!("{start}#{:?}", f32::from_bits(bits));
        }
        Some((u32::from_str_radix(address.trim(), 16).ok()?, text))
    });
    lines.collect()
}

fn compare(halfwords: &[u16]) -> usize {
    let code: Vec<u8> = halfwords.iter().flat_map(|halfword| halfword.to_le_bytes()).collect();
    let theirs = objdump(&code);
    let (mut compared, mut differences) = (0, BTreeMap::new());
    for instruction in thumb::disassemble(0, &code) {
        let (ours, theirs) = (instruction.to_string(), &theirs.get(&instruction.address).cloned().unwrap_or_default());
        if ours.starts_with(".inst") || differs_on_purpose(&instruction, theirs) {
            continue;
        }
        compared += 1;
        if ours != *theirs {
            let mnemonic = ours.split(' ').next().unwrap().to_owned();
            differences.insert(mnemonic, format!("{:08x}: ours `{ours}`, objdump `{theirs}`", instruction.encoding));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    compared
}

fn differs_on_purpose(instruction: &Instruction, theirs: &str) -> bool {
    let moves_by_zero = |address: Address| {
        address.offset == Offset::Immediate(0) && (address.indexing != Indexing::Offset || theirs.contains("#-0"))
    };
    match instruction.operation {
        // The block of an `it al`.
        _ if matches!(theirs, "nopal" | "nop<und>") => true,
        // objdump leaves the condition of these out.
        _ if theirs.starts_with("tt") => {
            let (mnemonic, operands) = theirs.split_once(' ').unwrap();
            let ours = instruction.to_string();
            ours.starts_with(mnemonic) && ours.ends_with(operands) && ours.len() == theirs.len() + 2
        }
        // objdump calls these by the names that they have on A-profile cores.
        Operation::ReadSpecial { special: ..4, .. } | Operation::WriteSpecial { special: ..4, .. } => true,
        Operation::Barrier { option, .. } => option != 15,
        // Bits that should be zero.
        Operation::BranchExchange { .. } => instruction.encoding & 7 != 0,
        // Unallocated hints on M-profile.
        Operation::Hint(thumb::Hint::Other(_)) => true,
        Operation::Preload { .. } if instruction.encoding >> 21 & 1 != 0 => true,
        // objdump takes some literal loads for `ldrt`, and spells an offset of zero in several ways.
        Operation::Transfer { address, .. } if address.base == Register::PC && !theirs.contains(".w") => {
            instruction.length == 4
        }
        Operation::Transfer { address, .. }
        | Operation::Preload { address, .. }
        | Operation::Dual { address, .. }
        | Operation::Float(FloatOperation::Transfer { address, .. }) => moves_by_zero(address),
        _ => false,
    }
}

#[test]
fn every_narrow_encoding_prints_as_in_objdump() {
    let is_it = |halfword: u16| halfword >> 8 == 0xBF && halfword & 15 != 0;
    // An IT with condition 15 is undefined, but objdump starts a block with it.
    let padded = (0..=0xBFF0)
        .chain(0xC000..0xE800)
        .flat_map(|first| if is_it(first) { vec![first, NOP, NOP, NOP, NOP] } else { vec![first] });
    assert!(compare(&padded.collect::<Vec<_>>()) > 58_000);
}

#[test]
fn random_wide_encodings_print_as_in_objdump() {
    for seed in 0..super::rounds() {
        let mut dice = Dice(seed);
        let code = (0..100_000).flat_map(|_| {
            // Many encodings have a field of all ones or all zeros.
            let ones = dice.pick(&[0, 0, 0xF000, 0x0F00, 0xF0F0, 0x000F_0000, 0x0A00, 0x00B0_0A40]);
            let zeros = dice.pick(&[0, 0, 0, 0x00F0, 0x0F00, 0x7000, 0x0FC0, 0x006F]);
            let encoding = ((0xE800 + dice.below(0x1800)) << 16 | dice.below(0x1_0000) & !zeros) | ones;
            [(encoding >> 16) as u16, encoding as u16]
        });
        assert!(compare(&code.collect::<Vec<_>>()) > 20_000);
    }
}

#[test]
fn everything_that_the_assembler_makes_is_decoded_and_prints_as_in_objdump() {
    [Model::M4F, Model::M7Double, Model::M33].into_iter().for_each(compare_assembled);
}

fn compare_assembled(model: Model) {
    const DATA: [&str; 3] = [".word", ".hword", ".byte"];
    let mut generator = Generator::new(model, 0);
    let lines = (0..2500).map(|_| generator.sequence()).collect::<String>();
    let source: Vec<_> = lines.lines().filter(|line| !DATA.iter().any(|data| line.contains(data))).collect();
    let image = assemble(model, &format!("handler: main: .org 0x200\n{}", source.join("\n")));
    let code: Vec<_> = image[0x200..].as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes)).collect();
    let unknown: Vec<_> =
        thumb::disassemble(0, &image[0x200..]).filter(|one| one.to_string().starts_with('.')).collect();
    assert_eq!(unknown, []);
    assert!(compare(&code) > 12_000);
}
