//! The faults and interrupts of `exceptions.txt` and `security.txt` leave the same status registers and stack frames
//! as on QEMU.

use sim::cpu::Model;

use super::machine::{Outcome, assemble, on_our_core, on_qemu};

/// Both stacks, which end each report.
const STACK_WORDS: usize = 128;
const SFAR_WORD: usize = 23;
const AUVIOL: u32 = 1 << 3;
const SFARVALID: u32 = 1 << 6;

/// The exceptions taken and the first CFSR, written as in the scenario's heading.
fn summary(outcome: &Outcome, report_words: usize) -> String {
    let mut taken: Vec<_> = outcome.words.chunks(report_words).map(|report| report[0].to_string()).collect();
    taken.extend(outcome.locked_up.then(|| "lockup".into()));
    format!("{} | {:#x}", taken.join(" "), outcome.words.get(1).unwrap_or(&0))
}

/// The code around each scenario, and the scenarios.
const EXCEPTIONS: [&str; 2] = [include_str!("exceptions.s"), include_str!("exceptions.txt")];
const SECURITY: [&str; 2] = [include_str!("security.s"), include_str!("security.txt")];

fn compare([frame, scenarios]: [&str; 2], model: Model, core: &str, register_words: usize) {
    let report_words = register_words + STACK_WORDS;
    let (mut failures, mut count) = (Vec::new(), 0);
    for scenario in scenarios.split("\n\n").skip(1) {
        let (heading, code) = scenario.split_once('\n').unwrap();
        let [name, cores, taken, cfsr] = heading.split(" | ").collect::<Vec<_>>()[..] else { panic!("{heading}") };
        if !cores.contains(core) {
            continue;
        }
        let has_own_ending = code.split_whitespace().any(|word| word == "then:");
        let ending = if has_own_ending { "" } else { "then:" };
        let image = assemble(model, &format!("{frame}{code}\n.text 0\n{ending} bl exit"));
        let (ours, mut theirs) = (on_our_core(model, &image), on_qemu(model, &image));
        // For a refused load or store QEMU leaves SFAR unset, where the architecture gives the address.
        for (ours, theirs) in ours.words.chunks(report_words).zip(theirs.words.chunks_mut(report_words)) {
            if frame == SECURITY[0] && (ours[1], theirs[1]) == (AUVIOL | SFARVALID, AUVIOL) {
                (theirs[1], theirs[SFAR_WORD]) = (ours[1], ours[SFAR_WORD]);
            }
        }
        let expected = format!("{taken} | {}", if model.is_v6m() || cfsr == "0" { "0x0" } else { cfsr });
        let (seen, seen_by_qemu) = (summary(&ours, report_words), summary(&theirs, report_words));
        if ours != theirs || seen != expected {
            let words = ours.words.iter().zip(&theirs.words).enumerate().filter(|(_, (ours, theirs))| ours != theirs);
            let place = |at| format!("report {} word {}", at / report_words, at % report_words);
            let differences: Vec<_> = words.map(|(at, pair)| format!("{}: {pair:x?}", place(at))).collect();
            failures.push(format!("{name}: expected {expected}, ours {seen}, QEMU {seen_by_qemu}, {differences:?}"));
        }
        count += 1;
    }
    assert!(failures.is_empty() && count >= 16, "of {count} scenarios:\n{}", failures.join("\n"));
}

#[test]
fn exceptions_match_qemu_on_m7() {
    compare(EXCEPTIONS, Model::M7Double, "7", 20);
}

#[test]
fn exceptions_match_qemu_on_m33() {
    compare(EXCEPTIONS, Model::M33, "8", 20);
}

#[test]
fn trustzone_matches_qemu() {
    compare(SECURITY, Model::M33, "8", 32);
}

#[test]
fn exceptions_match_qemu_on_m4f() {
    compare(EXCEPTIONS, Model::M4F, "4", 20);
}

#[test]
fn exceptions_match_qemu_on_m3() {
    compare(EXCEPTIONS, Model::M3, "3", 18);
}

#[test]
fn exceptions_match_qemu_on_m0() {
    compare(EXCEPTIONS, Model::M0, "0", 11);
}
