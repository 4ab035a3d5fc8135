//! What the simulator reports about a run: missing models, clock mistakes, lost debug pins and resets.

use stm32_mcp_sim::{ClockFailure, DebugPortOff, Polling, ResetCause, VoltageRange};

use super::rig::*;

const F4_RCC: u32 = 0x4002_3800;
const F4_ACR: u32 = 0x4002_3C00;
const RCC: u32 = 0x4002_1000;
/// A register of I2S2ext, which has no model.
const UNMODELLED: u32 = 0x4000_3408;
const AIRCR: u32 = 0xE000_ED0C;
/// HSE at 8 MHz, divided by 8, times 336, divided by 4.
const F4_AT_84_MHZ: [(u32, u32); 3] = [(F4_RCC + 4, 0x0741_5408), (F4_RCC, 0x0101_0083), (F4_RCC + 8, 0x1002)];

/// Runs [`script`] for 50 ms.
fn after(device: &str, options: &str, writes: &[(u32, u32)], polled: u32, times: u32) -> Rig {
    let rig = Rig::unconnected(device, options);
    rig.board.load_flash(FLASH, &program(&script(writes, polled, times))).unwrap();
    rig.board.restart_observations();
    rig.wait_ms(50);
    rig
}

fn gaps(rig: &Rig) -> Vec<(String, Polling)> {
    rig.board.observations().unmodelled.iter().map(|used| (used.gap.to_string(), used.polling)).collect()
}

#[test]
fn ram_holds_noise_that_follows_the_seed() {
    let words = |options| Rig::running(F4, options, SPIN).access(4, &[(RAM, None), (RAM + 0x1_7FFC, None)]).unwrap();
    assert!(!words("").contains(&0));
    assert_eq!(words(""), words(""));
    assert_ne!(words(""), words("seed=1"));
}

#[test]
fn polling_a_missing_model_is_told_from_using_it_and_from_giving_up() {
    for (times, polling) in [(0, Polling::Now), (1000, Polling::GaveUp), (3, Polling::No)] {
        let rig = after(F4, "", &[(UNMODELLED, 0x80)], UNMODELLED, times);
        assert_eq!(gaps(&rig), [("I2S2ext".into(), polling)]);
        let used = &rig.board.observations().unmodelled[0];
        assert_eq!((used.address, used.pc, used.writes), (UNMODELLED, Some(FLASH + 0x224), 1));
        assert_eq!(used.last_at.as_secs_f64() > 0.049, times == 0);

        rig.connect().unwrap();
        rig.halt();
        rig.wait_ms(1000);
        assert_eq!(gaps(&rig)[0].1, polling, "time in a halt does not count");
        rig.board.restart_observations();
        assert_eq!(gaps(&rig), []);
    }
}

#[test]
fn switching_time_triggered_can_off_is_not_reported() {
    let time_triggers = 0x4000_A108;
    let run = |on: u32| {
        let writes = [(0x5802_44EC, 1 << 8), (time_triggers, 0x1_0000 | on)];
        gaps(&after("STM32H743ZI", "", &writes, RAM, 0)).len()
    };
    assert_eq!([run(0), run(1)], [0, 1]);
}

#[test]
fn every_left_out_mode_that_can_be_waited_on_is_named() {
    let (apb1, apb2) = ((F4_RCC + 0x40, !0), (F4_RCC + 0x44, !0));
    for (write, name) in [
        ((0x4001_3C08, 1 << 19), "EXTI lines from peripherals other than the RTC"),
        ((0x4000_5400, 3), "I2C1 SMBus mode and PEC"),
        ((0x4001_3004, 1 << 4), "SPI1 TI frames"),
    ] {
        assert_eq!(gaps(&after(F4, "", &[apb1, apb2, write], write.0, 0)), [(name.into(), Polling::Now)]);
    }
    let absent_usart3 = after(F4, "", &[], 0x4000_4800, 0);
    assert_eq!(gaps(&absent_usart3), [("reserved addresses".into(), Polling::No)]);
}

#[test]
fn too_few_wait_states_are_reported_with_the_numbers() {
    let finding =
        |device, writes: &[(u32, u32)]| after(device, "", writes, FLASH, 1).board.observations().too_few_wait_states;
    let at_84_mhz = |latency| [&[(F4_ACR, latency)], &F4_AT_84_MHZ[..]].concat();
    assert_eq!(finding(F4, &at_84_mhz(2)), None);
    assert_eq!(
        finding(F4, &at_84_mhz(1)).unwrap().to_string(),
        "FLASH.ACR.LATENCY is 1, but 84 MHz (from the simulated 8 MHz crystal) needs 2 wait states"
    );
    let set_too_late = [&F4_AT_84_MHZ[..], &[(F4_ACR, 2)]].concat();
    assert_eq!(finding(F4, &set_too_late).map(|found| found.latency), Some(0));

    // CubeMX lowers the voltage first, and sets the latency for it a little later.
    let range_2 = [(RCC + 0x58, 1 << 28), (0x4000_7000, 0x400), (0x4002_2000, 1)];
    assert_eq!(finding(G4, &range_2), None);
    let found = finding(G4, &range_2[..2]).unwrap();
    assert_eq!((found.hclk_hz, found.needed, found.range), (16_000_000, 1, VoltageRange::Lower(2)));
}

#[test]
fn a_clock_that_does_not_start_says_why() {
    // 170 MHz from an 8 MHz crystal.
    let writes = [(RCC, 0x1_0500), (RCC + 0xC, 0x0100_5513), (RCC, 0x0101_0500)];
    let failure = |rig: &Rig| rig.board.observations().clock_failure.map(|(failure, _)| failure);
    let rig = after(G4, "", &writes, FLASH, 1);
    assert_eq!(
        failure(&rig).unwrap().to_string(),
        "the PLL does not lock: it is set to 510 MHz from the simulated 24 MHz crystal"
    );
    assert_eq!(rig.board.fit_crystal(Some(8_000_000)), 8_000_000);
    rig.pull_nrst(true);
    rig.pull_nrst(false);
    rig.wait_ms(1);
    assert_eq!(failure(&rig), None);

    let rig = after(G4, "no-hse", &writes, FLASH, 1);
    assert_eq!((failure(&rig), rig.board.fit_crystal(Some(8_000_000))), (Some(ClockFailure::NoCrystal), 0));
    assert_eq!(failure(&after(G4, "", &[(RCC, 0x0100_0500)], FLASH, 1)), Some(ClockFailure::PllHasNoInput));
}

#[test]
fn switching_swd_off_is_reported() {
    for (device, writes, how) in [
        (F1, [(RCC + 0x18, 1), (0x4001_0004, 4 << 24)], DebugPortOff::SwjDisabled),
        (F4, [(F4_RCC + 0x30, 1), (0x4002_0000, !0)], DebugPortOff::PinTaken(pin("PA13"))),
    ] {
        let rig = after(device, "", &writes, FLASH, 1);
        assert_eq!(rig.board.observations().debug_port_off, Some(how));
        rig.pull_nrst(true);
        let seen = rig.board.observations();
        assert_eq!(seen.debug_port_off, None);
        assert_eq!(seen.swd_switched_off.map(|(how, moment)| (how, moment.pc)), Some((how, FLASH + 0x224)));
    }
}

#[test]
fn resets_are_counted_by_cause() {
    let counts = |rig: &Rig| rig.board.observations().resets.iter().map(|it| (it.cause, it.count)).collect::<Vec<_>>();
    // The watchdog bites after 512 ms.
    let rig = after(F4, "", &[(0x4000_3000, 0xCCCC)], FLASH, 1);
    rig.wait_ms(1100);
    rig.connect().unwrap();
    rig.system_reset();
    assert_eq!(counts(&rig), [(ResetCause::Debugger, 1), (ResetCause::IndependentWatchdog, 2)]);
    let rig = after(
        F4,
        "",
        &[(0x4000_3000, 0)].repeat(500).into_iter().chain([(AIRCR, 0x05FA_0004)]).collect::<Vec<_>>(),
        FLASH,
        1,
    );
    assert!(matches!(counts(&rig)[..], [(ResetCause::Software, 2..)]));
}

#[test]
fn firmware_has_moved_on_once_it_sets_up_another_peripheral() {
    let moved_on = |address| {
        let rig = after(F4, "", &[(F4_RCC + 0x40, !0), (UNMODELLED, 0x80), (address, 1)], FLASH, 1);
        rig.board.observations().unmodelled[0].moved_on
    };
    assert_eq!([0x4000_0400, 0x4000_4404].map(moved_on), [true, false], "TIM3, and USART2");
}

#[test]
fn external_memory_is_not_simulated_once_its_controller_is_on() {
    let rig = after("STM32F407VG", "", &[(F4_RCC + 0x38, 1), (0x6000_0000, 1)], 0x6000_0000, 1);
    assert_eq!(gaps(&rig), [("FSMC memory or display".into(), Polling::No)]);
    assert_eq!(Rig::new("STM32F407VG").try_read(0x6000_0000), Err(FAULT));
}

#[test]
fn entries_to_the_reset_handler_are_counted_whatever_shortcuts_are_taken() {
    use stm32_mcp_sim::cpu::{Shortcuts, Starts};
    for shortcuts in [Shortcuts::Never, Shortcuts::SkipEagerly, Shortcuts::TranslateEagerly] {
        // A nop, and then a branch to itself or to the nop.
        for (branch, count) in [(0xE7FE, 1), (0xE7FD, Starts::LOOP)] {
            let rig = Rig::running(F4, "", &[0xBF00, branch]);
            rig.board.set_shortcuts(shortcuts);
            rig.system_reset();
            rig.wait_ms(5);
            assert_eq!(rig.board.observations().starts, Starts { address: FLASH + 0x202, count });
        }
    }
}
