//! The instruction trace, coverage and SWO.

use stm32_mcp_sim::cpu::{Trace, TraceKind};

use super::*;

#[test]
fn the_trace_shows_calls_skips_exceptions_and_the_faulting_instruction() {
    // bl 1f; udf; 1: cmp r0, r0; it ne; nop; svc; bx lr
    let main = [0xF000, 0xF801, UDF, 0x4280, 0xBF18, NOP, 0xDF00, BX_LR];
    let mut core = m4(&main, &[BX_LR]);
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
    core.write(DEMCR, 1 << 10);
    core.trace = Some(Trace::new(100));
    core.run(1000);
    let events: Vec<_> = core.trace.as_ref().unwrap().recent().map(|entry| (entry.address, entry.kind)).collect();
    let expected = [
        (MAIN, TraceKind::Call { target: MAIN + 6 }),
        (MAIN + 6, TraceKind::Plain),
        (MAIN + 8, TraceKind::Plain),
        (MAIN + 10, TraceKind::Skipped),
        (MAIN + 12, TraceKind::Plain),
        (HANDLER, TraceKind::Exception { number: 11 }),
        (HANDLER, TraceKind::Return { target: MAIN + 14 }),
        (MAIN + 14, TraceKind::Return { target: MAIN + 4 }),
        (MAIN + 4, TraceKind::Faulted),
        (HANDLER, TraceKind::Exception { number: 3 }),
    ];
    assert_eq!(events, expected);
}

#[test]
fn coverage_outlasts_the_ring() {
    let mut core = m4(&[NOP, INCREMENT_R4, LOOP_BACK], &[]);
    core.trace = Some(Trace::new(4));
    core.run(301);
    let trace = core.trace.as_ref().unwrap();
    assert_eq!(trace.coverage(), [(MAIN, 1), (MAIN + 2, 100), (MAIN + 4, 100)]);
    assert_eq!((trace.recent().count(), trace.total()), (4, 201));
}

#[test]
fn stimulus_ports_send_packets_once_everything_is_set_up() {
    const UNLOCK: (u32, u32) = (0xE000_0FB0, 0xC5AC_CE55);
    const BYPASS_FORMATTER: (u32, u32) = (0xE004_0304, 0x100);
    let setup = [(DEMCR, TRCENA), UNLOCK, (0xE000_0E80, 0x1_0001), (0xE000_0E00, 2), BYPASS_FORMATTER];
    let output = |left_out: Option<(u32, u32)>| {
        // strb r1, [r0, #4]; str r1, [r0, #4]; and one to a disabled port
        let mut core = boot(Model::M4F, [0xE000_0000, 0x4443_4241], &[0x7101, 0x6041, STR_R1_AT_R0], &[]);
        setup
            .into_iter()
            .filter(|&step| Some(step) != left_out)
            .for_each(|(address, value)| core.write(address, value));
        core.run(100);
        core.cpu.take_swo()
    };
    assert_eq!(output(None), b"\x09A\x0BABCD");
    for step in &setup[..4] {
        assert_eq!(output(Some(*step)), b"", "{step:x?}");
    }
    let frames = output(Some(BYPASS_FORMATTER));
    assert_eq!(frames[..16], *b"\x03\x09\x01A\0\0\0\0\0\0\0\0\0\0\0\x02");
    assert_eq!(frames[16..], *b"\x03\x0B@BBD\x01\0\0\0\0\0\0\0\0\x06");
}
