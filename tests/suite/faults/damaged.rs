//! Damaged dumps, stacks and unwind tables give an answer or an error, never a panic.

use std::fs;
use std::sync::LazyLock;

use base::Result;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use serde_json::json;
use stm32_mcp::internals::analysis::dump::Dump;
use stm32_mcp::internals::analysis::{Target, fault};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::chip::cortex_m::CoreRegister;

use super::gallery::{Context, Gallery, USE_FPU};
use super::programs_of;
use crate::support::{image, repository, seeded};

static CRASH: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let gallery = Gallery::new("STM32F401RE", &image("crashes"));
    gallery.late("null_callback", Context::Interrupt, USE_FPU);
    gallery.client.call("debug_dump", json!({"path": "a.core"}));
    fs::read(gallery.client.path("a.core")).unwrap()
});

/// A dump with some words and registers replaced.
struct Altered {
    dump: Dump,
    words: Vec<(u32, u32)>,
    registers: Vec<(usize, u32)>,
}

impl Target for Altered {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.dump.read(address, buffer)?;
        for (at, value) in &self.words {
            if let Some(word) =
                buffer.get_mut(at.wrapping_sub(address) as usize..).and_then(|rest| rest.first_chunk_mut())
            {
                *word = value.to_le_bytes();
            }
        }
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        let altered = self.registers.iter().find(|(index, _)| CoreRegister::all().nth(*index) == Some(register));
        altered.map_or_else(|| self.dump.register(register), |(_, value)| Ok(*value))
    }
}

fn believable_word() -> impl Strategy<Value = u32> {
    prop_oneof![
        any::<u32>(),
        0..64u32,
        0x0800_0180..0x0800_0F00u32,
        0x2001_7E00..0x2001_8008u32,
        0xFFFF_FFA0..=u32::MAX
    ]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_stack_registers_and_status_are_diagnosed_briefly(
        words in prop::collection::vec(
            (prop_oneof![3 => 0x2001_7F00..0x2001_8000u32, 1 => 0xE000_ED28..0xE000_ED30u32], believable_word()),
            1..12,
        ),
        registers in prop::collection::vec((0..19usize, believable_word()), 0..4),
    ) {
        static CHIP: LazyLock<Chip> = LazyLock::new(|| Chip::named("STM32F401RE").unwrap());
        let programs = programs_of(fs::read(image("crashes")).unwrap()).unwrap();
        let words = words.into_iter().map(|(at, value)| (at & !3, value)).collect();
        let mut target = Altered { dump: Dump::parse(&CRASH).unwrap(), words, registers };
        let diagnosis = fault::diagnose(&mut target, &programs, &*CHIP).unwrap();
        prop_assert!(serde_json::to_string(&diagnosis).unwrap().len() < 4096);
    }

    #[test]
    fn damaged_unwind_tables_never_hide_the_fault(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40)) {
        let mut elf = fs::read(image("crashes")).unwrap();
        let (start, size) = object::File::parse(&*elf).unwrap().section_by_name(".debug_frame").unwrap().file_range().unwrap();
        for (at, byte) in damage {
            elf[start as usize + at.index(size as usize)] = byte;
        }
        prop_assert!(fault::diagnose(&mut Dump::parse(&CRASH).unwrap(), &programs_of(elf).unwrap(), None).is_ok());
    }

    #[test]
    fn a_damaged_dump_opens_or_is_refused(damage in prop::collection::vec((0..3000usize, any::<u8>()), 1..6), cut in 0..3usize) {
        let mut bytes = fs::read(repository(super::dumps::SAMPLE)).unwrap();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(bytes.len() - cut / 2 * 999);
        let programs = programs_of(fs::read(image("crashes")).unwrap()).unwrap();
        if let Err(error) = Dump::parse(&bytes).and_then(|mut dump| fault::diagnose(&mut dump, &programs, None)) {
            prop_assert!(!error.message.is_empty() && !error.hint.is_empty());
        }
    }
}
