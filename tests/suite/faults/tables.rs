//! Unwind tables assembled by hand, for what the free compilers do not write.

use base::{Error, ErrorCode, Result};
use object::write::elf::{FileHeader, SectionHeader, Writer};
use object::{Endianness, elf};
use proptest::prelude::*;
use stm32_mcp::internals::analysis::Target;
use stm32_mcp::internals::analysis::unwind::{self, End, Stack};
use stm32_mcp::internals::chip::cortex_m::CoreRegister;

use super::programs_of;
use crate::support::seeded;

const CODE: u32 = 0x0800_0000;
const TABLE: u32 = 0x0800_1000;
const STACK: u32 = 0x2000_0000;
/// Two functions of eight bytes that begin with `blx r3`. Their code shows no frame, so only a table can unwind them.
const INNER: u32 = CODE;
const OUTER: u32 = CODE + 8;

fn little_endian(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn elf_with(name: &str, table: &[u8]) -> Vec<u8> {
    let code = little_endian(&[0xBF00_4798, 0xBF00_BF00].repeat(2));
    let table_flags = if name.starts_with(".ARM") { elf::SHF_ALLOC } else { 0 };
    let sections = [(".text", CODE, elf::SHF_ALLOC | elf::SHF_EXECINSTR, &code[..]), (name, TABLE, table_flags, table)];
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, false, &mut file);
    writer.reserve_file_header();
    let placed = sections.map(|(name, _, _, bytes)| {
        writer.reserve_section_index();
        (writer.add_section_name(name.as_bytes()), writer.reserve(bytes.len(), 4))
    });
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();
    let header =
        FileHeader { os_abi: 0, abi_version: 0, e_type: elf::ET_EXEC, e_machine: elf::EM_ARM, e_entry: 0, e_flags: 0 };
    writer.write_file_header(&header).unwrap();
    for (.., bytes) in sections {
        writer.write_align(4);
        writer.write(bytes);
    }
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, address, flags, bytes), (name, offset)) in sections.into_iter().zip(placed) {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: flags.into(),
            sh_addr: address.into(),
            sh_offset: offset as u64,
            sh_size: bytes.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 4,
            sh_entsize: 0,
        });
    }
    writer.write_shstrtab_section_header();
    file
}

/// Stopped in the inner function, whose frame of 24 bytes ends with d8, r4 and the return address.
struct Stopped;

impl Target for Stopped {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        let stack = little_endian(&[0, 0, 16, 17, 44, OUTER + 3, 0, u32::MAX]);
        let held = stack.get(address.wrapping_sub(STACK) as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(held.ok_or_else(|| Error::new(ErrorCode::MemoryUnreadable, "not the stack"))?);
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        Ok(match register {
            CoreRegister::PC => INNER + 4,
            CoreRegister::SP | CoreRegister::R(7) => STACK,
            CoreRegister::Xpsr => 1 << 24,
            _ => 0,
        })
    }
}

fn unwound(section: &str, table: &[u8]) -> Stack {
    unwind::unwind(&mut Stopped, &programs_of(elf_with(section, table)).unwrap(), 10).unwrap()
}

#[track_caller]
fn assert_both_frames(stack: &Stack) {
    let frames: Vec<_> = stack.frames.iter().map(|frame| (frame.pc, frame.cfa)).collect();
    assert_eq!(
        (frames, stack.end),
        (vec![(INNER + 4, Some(STACK + 24)), (OUTER + 2, Some(STACK + 32))], End::Outermost)
    );
    let caller = &stack.frames[1];
    assert_eq!((caller.register(4), caller.register(0)), (Some(44), None));
    assert_eq!([16, 17].map(|single| caller.registers.fpu[single].unwrap().value), [16, 17]);
}

fn entry(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [little_endian(&[body.len() as u32]), body].concat()
}

/// Version 3, code in halfwords, data in words downwards, the return address in r14, and the CFA at sp.
fn cie(augmentation: &str) -> Vec<u8> {
    entry(&[&[0xFF; 4], &[3], augmentation.as_bytes(), &[0, 2, 0x7C, 14, 0x12, 13, 0]])
}

fn fde(cie_offset: usize, start: u32, instructions: &[u8]) -> Vec<u8> {
    entry(&[&little_endian(&[cie_offset as u32, start, 8]), instructions])
}

/// r14, r4 and d8 at 1, 2 and 4 words under the CFA.
const INNER_SAVES: [u8; 8] = [0x8E, 1, 0x84, 2, 0x05, 0x88, 0x02, 4];
const OUTER_FRAME: [u8; 4] = [0x0E, 8, 0x8E, 1];

fn debug_frame(inner_cfa: &[u8]) -> Vec<u8> {
    let keil = [cie("armcc+"), fde(0, INNER | 1, &[inner_cfa, &INNER_SAVES].concat())].concat();
    let ordinary = [cie(""), fde(keil.len(), OUTER, &OUTER_FRAME)].concat();
    [keil, ordinary].concat()
}

#[test]
fn keil_entries_are_read_and_do_not_hide_ordinary_ones() {
    assert_both_frames(&unwound(".debug_frame", &debug_frame(&[0x13, 0x7A])));
}

#[test]
fn the_cfa_may_be_an_expression() {
    assert_both_frames(&unwound(".debug_frame", &debug_frame(&[0x0F, 2, 0x77, 24])));
}

#[test]
fn an_entry_of_unknown_dialect_fails_alone() {
    let mut table = [cie("armcc"), fde(0, INNER, &[0x0E, 4])].concat();
    let known = table.len();
    table.extend(
        [cie(""), fde(known, INNER, &[&[0x0E, 24], &INNER_SAVES[..]].concat()), fde(known, OUTER, &OUTER_FRAME)]
            .concat(),
    );
    assert_both_frames(&unwound(".debug_frame", &table));
}

#[test]
fn a_frame_that_moves_down_the_stack_or_returns_nowhere_ends_it() {
    assert_eq!(unwound(".debug_frame", &debug_frame(&[0x13, 1])).end, End::StackOutOfOrder);
    assert_eq!(unwound(".debug_frame", &debug_frame(&[0x0E, 20])).end, End::BadReturnAddress(44));
    assert_eq!(unwound(".debug_frame", &[]).frames.len(), 1);
}

/// An index of the two functions. The inner one's entry is `inner`, which follows the index.
fn exception_index(inner: &[u32]) -> Vec<u8> {
    let relative = |to: u32, from: u32| to.wrapping_sub(TABLE + from) & 0x7FFF_FFFF;
    let index =
        [relative(INNER, 0), relative(TABLE + 24, 4), relative(OUTER, 8), 0x8000_8400, relative(OUTER + 8, 16), 1];
    little_endian(&[&index[..], inner].concat())
}

#[test]
fn exception_tables_serve_when_there_is_no_debug_frame() {
    // sp += 8, pop d8, pop r4 and r14: under the long personality, then under GCC's with sp taken from r7.
    assert_both_frames(&unwound(".ARM.exidx", &exception_index(&[0x8101_01D0, 0xA8B0_B0B0])));
    assert_both_frames(&unwound(".ARM", &exception_index(&[0x100, 0x0197_01C9, 0x80A8_B0B0, 0])));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_table_gives_at_least_the_frame_that_the_core_is_in(words in any::<[u32; 3]>(), instructions in any::<Vec<u8>>()) {
        let opcodes = [0x8102_0000 | words[0] >> 16, words[1], words[2], 0];
        prop_assert_eq!(unwound(".ARM.exidx", &exception_index(&opcodes)).frames[0].pc, INNER + 4);
        prop_assert_eq!(unwound(".debug_frame", &debug_frame(&instructions)).frames[0].pc, INNER + 4);
    }
}
