//! The checks find the same whether the code is interpreted or translated.

use std::sync::Arc;

use object::read::elf::ElfFile32;
use object::{Endianness, Object, ObjectSymbol, SymbolKind};
use stm32_mcp_sim::checks::{Details, Frame, Function, Program, Role, Service, Variable};
use stm32_mcp_sim::cpu::Shortcuts;

use super::rig::*;
use super::state::{load, read_image};

const CHOSEN: u32 = 0x600D_C0DE;

/// Bugs of the gallery that strike after some laps of a loop, which has been translated by then.
const IN_LOOPS: [&str; 8] = [
    "loop_one_too_far",
    "pointer_walks_off",
    "countdown_passes_zero",
    "count_for_bytes",
    "array_half_filled",
    "recursion_too_deep",
    "shared_counter",
    "shared_port",
];

struct NoDetails;

impl Details for NoDetails {
    fn frame(&self, _: u32) -> Frame {
        Frame::default()
    }

    fn carries_data(&self, _: u32) -> bool {
        false
    }
}

fn describe(elf: &ElfFile32<Endianness>) -> Program {
    let of_kind = |kind| {
        let sized = elf.symbols().filter(|symbol| symbol.kind() == kind && symbol.size() > 0);
        let start = |address| if kind == SymbolKind::Text { address as u32 & !1 } else { address as u32 };
        let mut found: Vec<_> = sized.map(|it| (start(it.address()), it.size() as u32, it.name().unwrap())).collect();
        found.sort_unstable();
        found.dedup_by_key(|(start, ..)| *start);
        found.into_iter().map(|(start, size, name)| (start..start + size, name))
    };
    let role = |name| match name {
        "main" => Role::Main,
        "malloc" => Role::Allocator(Service::Allocate { size: 0 }),
        "free" => Role::Allocator(Service::Free { block: 0 }),
        _ => Role::Plain,
    };
    Program {
        functions: of_kind(SymbolKind::Text).map(|(code, name)| Function { code, role: role(name) }).collect(),
        variables: of_kind(SymbolKind::Data).map(|(bytes, _)| Variable { bytes, has_bounds: true }).collect(),
        labels: Vec::new(),
        unwritten: Vec::new(),
        task_name: None,
        details: Arc::new(NoDetails),
    }
}

#[test]
fn translated_code_has_the_findings_and_the_state_of_interpreted_code() {
    let bytes = read_image("mistakes");
    let elf = ElfFile32::<Endianness>::parse(&*bytes).unwrap();
    let address = |name| elf.symbol_by_name(name).unwrap().address() as u32;
    for bug in IN_LOOPS {
        let [interpreted, translated] = [Shortcuts::Never, Shortcuts::TranslateEagerly].map(|shortcuts| {
            let rig = Rig::unconnected("STM32F407VG", "");
            load(&rig.board, &bytes);
            rig.connect().unwrap();
            rig.wait_ms(1);
            let choice = (address("choice")..).step_by(4).zip([CHOSEN, address(bug) | 1, 0, 0]);
            rig.write_all(&choice.chain([(address("is_twin"), 0)]).collect::<Vec<_>>());
            rig.board.start_checks(describe(&elf));
            rig.board.set_shortcuts(shortcuts);
            rig.system_reset();
            rig.wait_ms(20);
            rig.board
        });
        assert!(interpreted.findings().is_some_and(|found| !found.is_empty()), "{bug}");
        assert_eq!(interpreted.findings(), translated.findings(), "{bug}");
        assert!(
            interpreted.checkpoint() == translated.checkpoint() && translated.translated_instructions() > 0,
            "{bug}"
        );
    }
}
