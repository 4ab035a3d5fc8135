//! The state of a board is a value: copies of it behave alike, and leave each other alone.

use std::time::Duration;

use object::Endianness;
use object::read::elf::{ElfFile32, ProgramHeader};
use stm32_mcp_sim::Board;
use stm32_mcp_sim::cpu::Shortcuts;

use super::rig::*;

pub fn read_image(image: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../hil/firmware/images/{image}.elf", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn load(board: &Board, bytes: &[u8]) {
    let elf = ElfFile32::<Endianness>::parse(bytes).unwrap();
    for segment in elf.elf_program_headers() {
        let (address, data) = (segment.p_paddr(elf.endian()), segment.data(elf.endian(), bytes).unwrap());
        if !data.is_empty() {
            board.load_flash(address, data).unwrap();
        }
    }
}

/// A board that has run one of the repository's images for 5 ms.
pub fn running(image: &str) -> Board {
    let board = Rig::unconnected(F4, "").board;
    load(&board, &read_image(image));
    board.run_for(Duration::from_millis(5));
    board
}

/// Types a line, presses a button, cuts the power, and returns what the firmware sent.
fn exercise(board: &Board) -> Vec<u8> {
    let mut terminal = board.uart(None).unwrap();
    terminal.write(b"help\n");
    board.with_bench(|_, pins| pins.drive(pin("PA0"), Some(true)));
    board.run_for(Duration::from_millis(40));
    board.set_power(false);
    board.set_power(true);
    board.run_for(Duration::from_millis(20));
    terminal.read()
}

#[test]
fn copies_of_a_running_board_end_in_equal_states() {
    for image in ["shell", "bench"] {
        let original = running(image);
        let (start, [first, second, idle]) = (original.checkpoint(), [(); 3].map(|()| original.fork()));
        // The copies have decoded no code yet, and the second is traced and takes no shortcuts.
        second.set_shortcuts(Shortcuts::Never);
        second.start_trace(16);
        for _ in 0..2 {
            let boards = [&original, &first, &second];
            boards.iter().for_each(|board| board.run_for(Duration::from_micros(1500)));
            let states = boards.map(Board::checkpoint);
            assert!(states[0] != start && states[0] == states[1] && states[0] == states[2], "{image}");
            let sent = boards.map(exercise);
            assert!(!sent[0].is_empty() && sent[0] == sent[1] && sent[0] == sent[2], "{image}");
        }
        assert!(idle.checkpoint() == start, "{image}: a copy that did not run has not changed");
    }
}

#[test]
fn a_write_after_a_fork_reaches_only_its_own_board() {
    let rig = Rig::running(F4, "", COUNT);
    let copy = rig.board.fork();
    let count = |board: &Board| board.read_memory(RAM, 4).unwrap();
    let before = count(&copy);
    rig.wait_ms(1);
    assert!(count(&rig.board) != before && count(&copy) == before);
    copy.run_for(Duration::from_millis(1));
    assert!(copy.checkpoint() == rig.board.checkpoint());
    rig.write(RAM + 0x800, 1);
    assert_ne!(copy.read_memory(RAM + 0x800, 4), rig.board.read_memory(RAM + 0x800, 4));
}

#[test]
fn skipped_polling_leaves_the_state_and_the_observations_of_real_polling() {
    const APB1_ENABLE: u32 = 0x4002_3840;
    const AHB1_ENABLE: u32 = 0x4002_3830;
    const AHB2_ENABLE: u32 = 0x4002_3834;
    const USART2: u32 = 0x4000_4400;
    let sending = [(APB1_ENABLE, 1 << 17), (USART2 + 8, 139), (USART2 + 12, 0x2008), (USART2 + 4, 0x55)];
    let polls: [(&[(u32, u32)], u32); 4] = [
        (&sending, USART2),
        (&[(AHB1_ENABLE, 1)], 0x4002_0010),
        (&[(AHB2_ENABLE, 1 << 7)], 0x5000_0014),
        (&[], 0x4002_3800),
    ];
    for (writes, polled) in polls {
        let ends = [Shortcuts::Never, Shortcuts::WhenWorthwhile].map(|shortcuts| {
            let rig = Rig::unconnected(F4, "");
            rig.board.set_shortcuts(shortcuts);
            rig.board.load_flash(FLASH, &program(&script(writes, polled, 100_000))).unwrap();
            [1, 25, 20].map(|milliseconds| {
                rig.wait_ms(milliseconds);
                rig.drive("PA0", Some(milliseconds == 1));
                (rig.board.checkpoint(), rig.board.observations())
            })
        });
        assert!(ends[0] == ends[1], "{polled:#x}");
    }
}

#[test]
fn a_loop_that_polls_a_pin_sees_every_pulse() {
    let (rcc, port) = (0x4002_3800, 0x4002_0000);
    // The watch crystal, divided by 4, on PA8.
    let clock = [(rcc + 0x40, 1 << 28), (0x4000_7000, 0x100), (rcc + 0x70, 1), (rcc + 8, 6 << 24 | 1 << 21)];
    let mut code = script(&[&clock[..], &[(rcc + 0x30, 1), (port, 0xA802_0000)]].concat(), port + 0x10, 0);
    // Waits for bit 8 to rise and to fall, and counts that in r2.
    code.splice(code.len() - 4.., [0x6801, 0x05C9, 0xD5FC, 0x6801, 0x05C9, 0xD4FC, 0x3201, 0xE7F7]);
    let ends = [Shortcuts::Never, Shortcuts::WhenWorthwhile].map(|shortcuts| {
        let rig = Rig::unconnected(F4, "");
        rig.board.set_shortcuts(shortcuts);
        rig.board.load_flash(FLASH, &program(&code)).unwrap();
        rig.wait_ms(125);
        assert_eq!(rig.board.with_cpu(|cpu| cpu.register(2)), 8192 / 8);
        rig.board.checkpoint()
    });
    assert!(ends[0] == ends[1]);
}
