//! A loop that polls a peripheral leaves the same board, and the same observations, whether it is skipped or run.

use std::time::Duration;

use proptest::prelude::*;
use stm32_mcp_sim::Dice;
use stm32_mcp_sim::cpu::Shortcuts;

use super::rig::*;
use crate::seeded;

/// Peripherals of the F4, each with the stores, by offset, that set it going.
const BUSY: [(u32, &[(u32, u32)]); 11] = [
    // USART1 sends two bytes, and SPI1 one.
    (0x4001_1000, &[(0x08, 139), (0x0C, 0x200C), (0x04, 0x55), (0x04, 0xAA)]),
    (0x4001_3000, &[(0x00, 0x037C), (0x0C, 0x55)]),
    // I2C1 starts a transfer.
    (0x4000_5400, &[(0x04, 16), (0x1C, 80), (0x00, 1), (0x00, 0x101)]),
    // TIM2 counts slowly, and compares.
    (0x4000_0000, &[(0x28, 499), (0x2C, 9), (0x34, 4), (0x14, 1), (0x10, 0), (0x00, 1)]),
    // ADC1 converts again and again.
    (0x4001_2000, &[(0x10, 7), (0x08, 3), (0x08, 0x4000_0003)]),
    // DMA2 copies from flash to RAM.
    (0x4002_6400, &[(0x14, 200), (0x18, FLASH), (0x1C, RAM), (0x10, 0x0681)]),
    // The RCC starts its oscillators, and the watchdog its count.
    (0x4002_3800, &[(0x00, 0x0101_0083), (0x74, 1)]),
    (0x4000_3000, &[(0x00, 0x5555), (0x08, 9), (0x00, 0xCCCC)]),
    // SDIO sends a command to an empty slot.
    (0x4001_2C00, &[(0x00, 3), (0x04, 0x110), (0x0C, 0x448)]),
    // Port A, and I2S2ext, which is not modelled.
    (0x4002_0000, &[]),
    (0x4000_3400, &[]),
];
const CLOCKS_ON: [(u32, u32); 3] = [(0x4002_3830, 0x0040_0001), (0x4002_3840, 0x0020_0001), (0x4002_3844, 0x1910)];

/// Waits for the register to change, and sums the turns that each wait took, so that when it ends matters:
/// mov r3, r1; adds r4, #1; ldr r1, [r0]; cmp r1, r3; beq; adds r5, r5, r4; b
const WAIT_FOR_CHANGES: [u16; 7] = [0x460B, 0x3401, 0x6801, 0x4299, 0xD0FB, 0x192D, 0xE7F8];

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn polling_a_busy_peripheral_ends_alike_whether_skipped_or_run(seed: u64) {
        let mut dice = Dice(seed);
        let (base, stores) = dice.pick(&BUSY);
        let stores = stores.iter().map(|&(offset, value)| (base + offset, value));
        let polled = base + 4 * dice.below(10);
        let mut code = script(&CLOCKS_ON.into_iter().chain(stores).collect::<Vec<_>>(), polled, 0);
        // In place of the script's own loop.
        code.splice(code.len() - 4.., WAIT_FOR_CHANGES);
        let rigs = [Shortcuts::Never, Shortcuts::SkipEagerly].map(|shortcuts| {
            let rig = Rig::running(F4, "", &code);
            rig.board.set_shortcuts(shortcuts);
            rig
        });
        for _ in 0..4 {
            let (time, level) = (Duration::from_micros(dice.below(1500).into()), dice.below(2) == 0);
            let [run, skipped] = rigs.each_ref().map(|rig| {
                rig.drive("PA0", Some(level));
                rig.board.run_for(time);
                (rig.board.checkpoint(), format!("{:?}", rig.board.observations()))
            });
            prop_assert!(run == skipped, "polling {:#x}:\n{}\n{}", polled, run.1, skipped.1);
        }
    }
}
