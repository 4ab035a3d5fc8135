//! The faults and interrupts of `exceptions.txt` leave the same status registers and stack frames as on QEMU.

use sim::cpu::Model;

use super::machine::{Outcome, assemble, on_our_core, on_qemu};

/// Both stacks, which end each report.
const STACK_WORDS: usize = 128;

/// The exceptions taken and the first CFSR, written as in the scenario's heading.
fn summary(outcome: &Outcome, report_words: usize) -> String {
    let mut taken: Vec<_> = outcome.words.chunks(report_words).map(|report| report[0].to_string()).collect();
    taken.extend(outcome.locked_up.then(|| "lockup".into()));
    format!("{} | {:#x}", taken.join(" "), outcome.words.get(1).unwrap_or(&0))
}

fn compare(model: Model, core: &str, register_words: usize) {
    let report_words = register_words + STACK_WORDS;
    let (mut failures, mut count) = (Vec::new(), 0);
    for scenario in include_str!("exceptions.txt").split("\n\n").skip(1) {
        let (heading, code) = scenario.split_once('\n').unwrap();
        let [name, cores, taken, cfsr] = heading.split(" | ").collect::<Vec<_>>()[..] else { panic!("{heading}") };
        if !cores.contains(core) {
            continue;
        }
        let ending = if code.contains("then:") { "" } else { "then:" };
        let image = assemble(model, &format!("{}{code}\n{ending} bl exit", include_str!("exceptions.s")));
        let (ours, theirs) = (on_our_core(model, &image), on_qemu(model, &image));
        let expected = format!("{taken} | {}", if model == Model::M0Plus || cfsr == "0" { "0x0" } else { cfsr });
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
fn exceptions_match_qemu_on_m4f() {
    compare(Model::M4F, "4", 20);
}

#[test]
fn exceptions_match_qemu_on_m3() {
    compare(Model::M3, "3", 18);
}

#[test]
fn exceptions_match_qemu_on_m0() {
    compare(Model::M0Plus, "0", 11);
}
