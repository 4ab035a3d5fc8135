//! Every bug at -O0 and -O2, in `main`, in an interrupt and in a FreeRTOS task: live, after a late attach and dumped.

use serde_json::{Value, json};

use super::gallery::{BUGS, Bug, CONTEXTS, Context, Gallery, HANDLER_FAULTS, Line, OWN_FAULT_HANDLERS, USE_FPU};
use super::{GALLERY, build, build_with_kernel};

const KERNEL_BUGS: [Bug; 4] = [
    Bug {
        name: "queue_never_created",
        cause: "assertion",
        line: Line::Guilty("kernel.c"),
        mention: "xQueueGenericSend",
    },
    Bug { name: "heap_exhausted", cause: "out_of_memory", line: Line::Guilty("kernel.c"), mention: "pvPortMalloc" },
    Bug { name: "task_returns", cause: "task_returned", line: Line::None, mention: "blinker" },
    Bug { name: "task_stack_too_small", cause: "stack_overflow", line: Line::Guilty("kernel.c"), mention: "reporter" },
];

/// What must not depend on when the debugger arrived. A handler that has run may have locked up and added flags.
fn verdict(diagnosis: &Value) -> [Option<&Value>; 5] {
    ["/faulted", "/cause", "/summary", "/location/line", "/address"].map(|field| diagnosis.pointer(field))
}

fn check_three_ways(gallery: &Gallery, bug: &Bug, context: Context, options: u32) -> Result<(), String> {
    let live = gallery.live(bug.name, context, options);
    bug.check(&live)?;
    let late = gallery.late(bug.name, context, options);
    if verdict(&late) != verdict(&live) {
        return Err(format!("live {live}\nlate {late}"));
    }
    let [dumped] = gallery.on_dump([("fault_diagnose", json!({}))]);
    bug.check(&dumped)?;
    if dumped == late { Ok(()) } else { Err(format!("late {late}\ndumped {dumped}")) }
}

fn assert_all_right<'a>(cases: impl Iterator<Item = (&'a Bug, Context, Result<(), String>)>) {
    let results: Vec<_> = cases
        .map(|(bug, context, result)| result.map_err(|why| format!("{} in {context:?}: {why}", bug.name)))
        .collect();
    let wrong: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
    assert!(wrong.is_empty() && results.len() > 20, "{} of {}:\n{}", wrong.len(), results.len(), wrong.join("\n\n"));
}

fn whole_gallery(optimisation: &str) {
    let built =
        build_with_kernel("STM32G431RB", "ARM_CM4F", &[&GALLERY[..], &[optimisation, "crashes/kernel.c"]].concat());
    let gallery = Gallery::new("STM32G431RB", &built.elf);
    let everywhere = BUGS.iter().flat_map(|bug| CONTEXTS.map(|context| (bug, context)));
    let cases = everywhere
        .filter(|(bug, context)| bug.can_happen_in(*context))
        .chain(KERNEL_BUGS.iter().map(|bug| (bug, Context::Task)));
    assert_all_right(cases.enumerate().map(|(number, (bug, context))| {
        // With the FPU switched off, the core cannot save its registers either.
        let options = if number % 2 == 1 && bug.name != "fpu_left_off" { USE_FPU } else { 0 };
        (bug, context, check_three_ways(&gallery, bug, context, options))
    }));
}

#[test]
fn unoptimised() {
    whole_gallery("-O0");
}

#[test]
fn optimised() {
    whole_gallery("-O2");
}

#[test]
fn on_a_cortex_m0_the_cause_is_inferred_from_the_instruction() {
    let built = build("STM32G071RB", &[&GALLERY[..], &["-Og"]].concat());
    let gallery = Gallery::new("STM32G071RB", &built.elf);
    // These need Armv7-M, or more RAM to be missing, or a flag to be told from a wild call.
    let unfit = [
        "divide_by_zero",
        "fpu_left_off",
        "unprivileged_system_access",
        "write_to_absent_sdram",
        "empty_list",
        "code_in_no_execute_ram",
    ];
    let bugs = BUGS.iter().filter(|bug| !unfit.contains(&bug.name));
    assert_all_right(bugs.zip(CONTEXTS.into_iter().cycle()).map(|(bug, context)| {
        let diagnosis = gallery.live(bug.name, context, 0);
        let is_labelled =
            diagnosis["faulted"] == false || diagnosis["location"].is_null() || diagnosis["inferred"] == true;
        (bug, context, bug.check(&diagnosis).and(is_labelled.then_some(()).ok_or(format!("not labelled: {diagnosis}"))))
    }));
}

#[test]
fn clang_builds_are_never_blamed_on_a_wrong_line() {
    let flags = ["--clang", "-Os", "-Wno-unknown-attributes", "-Wno-null-dereference", "-Dnoipa=noinline"];
    let built = build("STM32G431RB", &[&GALLERY[1..], &flags].concat());
    let gallery = Gallery::new("STM32G431RB", &built.elf);
    assert_all_right(BUGS.iter().filter_map(|bug| {
        let diagnosis = gallery.live(bug.name, Context::Main, 0);
        let line = if let Line::Guilty(file) = bug.line { Line::GuiltyOrNone(file) } else { bug.line };
        // It optimises some of the bugs away, or into others.
        let survived = diagnosis["cause"] == bug.cause;
        survived.then(|| (bug, Context::Main, Bug { line, mention: "", ..*bug }.check(&diagnosis)))
    }));
}

#[test]
fn lockup_in_the_handler_costs_no_verdict() {
    let built = build("STM32G431RB", &[&GALLERY[..], &["-O0"]].concat());
    let gallery = Gallery::new("STM32G431RB", &built.elf);
    let cases = BUGS.iter().zip(CONTEXTS.into_iter().cycle()).filter(|(bug, context)| bug.can_happen_in(*context));
    assert_all_right(cases.enumerate().map(|(number, (bug, context))| {
        let options = HANDLER_FAULTS | if number % 2 == 1 { OWN_FAULT_HANDLERS } else { 0 };
        // Lockup loses the registers that a pointer's name, or an overflowed stack's frames, would be traced with.
        let line = match bug.line {
            Line::Guilty(file) if bug.cause == "stack_overflow" => Line::GuiltyOrNone(file),
            line => line,
        };
        (bug, context, Bug { line, mention: "", ..*bug }.check(&gallery.late(bug.name, context, options)))
    }));
}
