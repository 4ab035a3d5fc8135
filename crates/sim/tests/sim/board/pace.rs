//! Virtual time against packets and against the wall clock.

use std::thread;
use std::time::{Duration, Instant};

use super::rig::*;

#[test]
fn lock_step_repeats_exactly() {
    let run = || {
        let rig = Rig::running(F4, "", COUNT);
        [(); 3].map(|()| (rig.read(RAM), rig.board.now()))
    };
    let first = run();
    assert!(first[0].0 > 0 && first[1].0 > first[0].0);
    assert_eq!(run(), first);
}

#[test]
fn wall_clock_time_is_never_ahead() {
    let started = Instant::now();
    let rig = Rig::running(F4, "wall-clock", SLEEP);
    rig.wait_ms(50);
    rig.send(&[0x09, 0x50, 0xC3]);
    let now = Duration::from(rig.board.now());
    assert!(Duration::from_millis(100) <= now && now <= started.elapsed(), "{now:?}");
}

#[test]
fn the_board_runs_between_calls() {
    let rig = Rig::running(F4, "wall-clock", COUNT);
    let instructions = || rig.board.with_cpu(|cpu| cpu.instructions());
    // A call itself runs at most a few thousand instructions.
    let runs_unattended = |_| {
        let before = instructions();
        thread::sleep(Duration::from_millis(100));
        instructions() - before > 20_000
    };
    assert!((0..300).any(runs_unattended));
}

#[test]
fn an_hour_passes_on_an_idle_core() {
    // The branch takes two cycles at 16 MHz.
    for (code, instructions) in [(SPIN, 3600 * 8_000_000), (SLEEP, 0)] {
        let rig = Rig::running(F4, "", code);
        let before = rig.board.with_cpu(|cpu| cpu.instructions());
        rig.wait_ms(3_600_000);
        assert_eq!(rig.board.with_cpu(|cpu| cpu.instructions()) - before, instructions);
    }
}

#[test]
fn a_routine_that_the_debugger_calls_takes_its_time() {
    for options in ["", "real-flash"] {
        let rig = Rig::running(F4, options, SPIN);
        rig.halt();
        // bkpt; then: subs r0, #1; bne back; bx lr
        rig.write_all(&[(RAM, 0x3801_BE00), (RAM + 4, 0x4770_D1FD)]);
        for (register, value) in [(0, 50_000), (14, RAM + 1), (15, RAM + 2)] {
            rig.write_all(&[(DHCSR + 8, value), (DHCSR + 4, 0x1_0000 | register)]);
        }
        rig.write(DHCSR, 0xA05F_0001);
        // 150,000 cycles at 16 MHz.
        rig.wait_ms(9);
        assert_ne!(rig.pc(), RAM, "{options}");
        rig.wait_ms(1);
        assert_eq!(rig.pc(), RAM, "{options}");
    }
}
