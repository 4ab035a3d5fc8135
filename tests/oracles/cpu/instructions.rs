//! Random instruction sequences leave the same registers, flags and memory as on QEMU.

use sim::cpu::Model;

use super::generator::Generator;
use super::machine::{assemble, on_our_core, on_qemu};

/// One sequence with the state that it starts from, laid out as `load_state` reads it.
fn case(generator: &mut Generator, model: Model) -> String {
    let mut state = Vec::new();
    if model.has_fpu() {
        // Any rounding mode, with each of AHP, DN and FZ a quarter of the time, and inexact already half of it.
        let dice = &mut generator.dice;
        state.push(dice.word() & 0xF0C0_0010 | dice.word() & dice.word() & 0x0700_0000);
        for _ in 0..4 {
            let is_double = model == Model::M7Double && generator.dice.below(4) != 0;
            state.extend(if is_double { generator.double() } else { [generator.float(), generator.float()] });
        }
    }
    state.push(generator.dice.word() & 0xF00F_0000);
    state.extend((0..13).map(|_| generator.integer()));
    let state: Vec<_> = state.iter().map(|word| format!("{word:#x}")).collect();
    format!(".balign 4\nbl load_state\n.word {}\n{}bl report_state\n", state.join(", "), generator.sequence())
}

/// `count` sequences must fit the flash of QEMU's machine.
fn compare(model: Model, count: usize) {
    // The stack pointer, the FPU's state, APSR, r8 to r12, r0 to r7, and the memory.
    let report_words = if model.has_fpu() { 1 + 9 + 14 + 32 } else { 1 + 14 + 32 };
    for seed in 0..super::rounds() {
        let mut generator = Generator::new(model, seed);
        let cases: Vec<_> = (0..count).map(|_| case(&mut generator, model)).collect();
        let image = assemble(model, &format!("{}{}bl exit", include_str!("instructions.s"), cases.concat()));
        let (ours, theirs) = (on_our_core(model, &image).words, on_qemu(model, &image).words);
        let (mut ours, mut theirs) = (ours.chunks(report_words), theirs.chunks(report_words));
        for case in &cases {
            let (ours, theirs) = (ours.next().unwrap_or_default(), theirs.next().unwrap_or_default());
            assert!(ours == theirs && !ours.is_empty(), "seed {seed}:\n{case}ours {ours:08x?}\nQEMU {theirs:08x?}");
        }
    }
}

#[test]
fn random_sequences_match_qemu_on_m7() {
    compare(Model::M7Double, 8000);
}

#[test]
fn random_sequences_match_qemu_on_m33() {
    compare(Model::M33, 5000);
}

#[test]
fn random_sequences_match_qemu_on_m4f() {
    compare(Model::M4F, 5000);
}

#[test]
fn random_sequences_match_qemu_on_m3() {
    compare(Model::M3, 1100);
}

#[test]
fn random_sequences_match_qemu_on_m0() {
    compare(Model::M0, 2000);
}
