//! No code and no debugger can make the core panic or hang, and its fast paths change no result.

use proptest::prelude::*;
use stm32_mcp_sim::cpu::{Reset, Shortcuts, Size, State, Trace};

use super::*;
use crate::seeded;
use stm32_mcp_sim::{Dice, Irq};

const MODELS: [Model; 4] = [Model::M0Plus, Model::M3, Model::M4F, Model::M4F];

fn register_address(dice: &mut Dice) -> u32 {
    let (start, length) = dice.pick(&[
        (0xE000_ED00, 0x100),
        (0xE000_ED00, 0x40),
        (0xE000_EDF0, 0x10),
        (0xE000_E000, 0x20),
        (0xE000_E100, 0x340),
        (0xE000_EF00, 0x100),
        (0xE000_1000, 0x60),
        (0xE000_2000, 0x30),
        (0xE000_0000, 0x1000),
        (0xE000_0000, 0x10_0000),
    ]);
    start + dice.below(length)
}

/// Often an address or a value that means something.
fn value(dice: &mut Dice) -> u32 {
    match dice.below(8) {
        0 => register_address(dice),
        1 | 2 => BareCore::RAM + dice.below(BareCore::RAM_BYTES),
        3 => dice.below(0x400),
        4 => dice.pick(&[0xA05F_0000, 0x05FA_0000, 0x0001_0000, 0x0100_0000, 0x2200_0000]) | dice.below(0x80),
        5 => u32::MAX - dice.below(32),
        _ => dice.word(),
    }
}

/// Random instructions, most of them defined, in flash and in RAM, under a table of random handlers.
fn random_core(dice: &mut Dice) -> BareCore {
    let mut flash = STACK.to_le_bytes().to_vec();
    flash.extend((1..64).flat_map(|_| ((0x100 + dice.below(0x300)) | 1).to_le_bytes()));
    while flash.len() < 0x400 {
        let bytes = (dice.word() | dice.pick(&[0, 0, 0xE800, 0x0A00_EE00, 0xF000_FA00])).to_le_bytes();
        let instruction = thumb::decode(0, &bytes, thumb::ItState::OUTSIDE).unwrap();
        if !matches!(instruction.operation, thumb::Operation::Undefined | thumb::Operation::Coprocessor) {
            flash.extend(&bytes[..instruction.length as usize]);
        }
    }
    let mut core = BareCore::new(dice.pick(&MODELS), &flash);
    assert!(core.memory().put(BareCore::RAM, &flash[..0x400]));
    core
}

fn restart_anywhere(core: &mut BareCore, dice: &mut Dice) {
    if dice.below(2) == 0 {
        core.reset(if dice.below(4) == 0 { Reset::PowerOn } else { Reset::System });
        core.write(0xE000_ED88, u32::MAX);
    }
    core.write(BareCore::DHCSR, BareCore::HALT);
    for selector in (0..13).chain([14, 33, 64, 65, 66, 67]) {
        core.set_register(selector, value(dice));
    }
    core.set_register(15, dice.pick(&[0, BareCore::RAM]) + 0x100 + dice.below(0x300));
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON - dice.below(2));
}

fn act(core: &mut BareCore, dice: &mut Dice) {
    let size = dice.pick(&[Size::Byte, Size::Half, Size::Word, Size::Word, Size::Word, Size::Word]);
    match dice.below(10) {
        0 | 1 => restart_anywhere(core, dice),
        2 => core.cpu.port.set_irq(Irq(dice.word() as u16 >> dice.below(16)), dice.below(2) == 0),
        3 => _ = core.with_bus(|cpu, bus| cpu.debug_read(bus, value(dice), size)),
        4 => _ = core.with_bus(|cpu, bus| cpu.debug_read(bus, register_address(dice), size)),
        _ => _ = core.with_bus(|cpu, bus| cpu.debug_write(bus, register_address(dice), size, value(dice))),
    }
    let budget = dice.below(200).into();
    let used = core.with_bus(|cpu, bus| cpu.run(bus, budget));
    assert!(used <= budget + 100, "{used} of {budget} cycles");
    _ = core.idle_cycles();
}

fn snapshot(core: &BareCore) -> (State, u64, Vec<u32>) {
    (core.cpu.state(), core.cpu.port.cycles(), (0..96).map(|selector| core.cpu.register(selector)).collect())
}

proptest! {
    #![proptest_config(seeded(48))]

    /// The twin checks every instruction for its trace and takes no shortcut. It also loses its cache now and then.
    #[test]
    fn random_code_and_register_accesses_act_alike_with_and_without_shortcuts(seed: u64) {
        let (mut dice, mut twin_dice) = (Dice(seed), Dice(seed));
        let (mut core, mut twin) = (random_core(&mut dice), random_core(&mut twin_dice));
        core.set_shortcuts(Shortcuts::SkipEagerly);
        twin.set_shortcuts(Shortcuts::Never);
        twin.trace = Some(Trace::new(8));
        for step in 0..500 {
            act(&mut core, &mut dice);
            if step % 16 == 0 {
                twin.memory().clear_cache();
            }
            act(&mut twin, &mut twin_dice);
            prop_assert_eq!(snapshot(&core), snapshot(&twin));
            prop_assert!(core.cpu == twin.cpu);
        }
        prop_assert!(core.cpu.instructions() > 0);
    }

    #[test]
    fn any_bytes_decode_print_and_explain_themselves(address: u32, seed: u64, registers: [u32; 16]) {
        let mut dice = Dice(seed);
        let bytes: Vec<_> = (0..200).flat_map(|_| (dice.word() | dice.pick(&[0, 0xE800])).to_le_bytes()).collect();
        let mut covered = 0;
        for instruction in thumb::disassemble(address, &bytes) {
            prop_assert!(!instruction.to_string().is_empty());
            prop_assert!(instruction.literal_address().is_none() || instruction.access(&registers).is_some());
            prop_assert!(instruction.stack_growth().is_none() || instruction.written_registers() & 1 << 13 != 0);
            covered += instruction.length;
        }
        prop_assert!(covered >= 798);
    }
}
