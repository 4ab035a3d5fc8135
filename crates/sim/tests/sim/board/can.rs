//! CAN controllers that hear themselves, and each other.

use super::rig::*;

#[test]
fn two_basic_controllers_share_their_filters_and_a_bus_that_wires_make() {
    let (can1, can2) = (0x4000_6400, 0x4000_6800);
    let rig = Rig::new("STM32F407VG");
    rig.write_all(&[(0x4002_3830, 3), (0x4002_3840, 3 << 25)]);
    rig.alternate(rig.map.gpioa, &["PB8", "PB9", "PB12", "PB13"], 9);
    // Bank 14, the second controller's first, passes everything.
    rig.write_all(&[(can1 + 0x20C, 1 << 14), (can1 + 0x21C, 1 << 14), (can1 + 0x200, 14 << 8)]);
    for can in [can1, can2] {
        rig.write_all(&[(can, 1), (can + 0x1C, 0x001C_0001), (can + 0x14, 0x8202), (can, 0)]);
    }
    rig.write_all(&[(can1 + 0x184, 2), (can1 + 0x188, 0xBEEF), (can1 + 0x180, 0x123 << 21 | 1)]);
    rig.wait_ms(5);
    assert_eq!((rig.read(can1 + 0x18), rig.read(can2 + 0xC)), (0x80_0033, 0), "unacknowledged, and error passive");
    assert!(rig.is_pending(22) && rig.board.observations().unmodelled[0].gap.is_absent_device());
    rig.join(&[("PB8", "PB12")]);
    assert_eq!([0xC, 0x1B0, 0x1B4, 0x1B8].map(|offset| rig.read(can2 + offset)), [1, 0x123 << 21, 2, 0xBEEF]);
    assert_eq!((rig.read(can1 + 8) & 3, rig.read(can1 + 0xC), rig.is_pending(64)), (3, 0, true));
}

#[test]
fn the_smaller_fdcan_filters_long_frames_into_its_fixed_fifos() {
    let (can, ram) = (0x4000_6400, 0x4000_A400);
    let rig = Rig::new(G4);
    rig.write_all(&[(0x4002_1088, 2 << 24), (0x4002_1058, 1 << 25), (can + 0x18, 3), (can + 0x18, 0x3A3)]);
    // One filter sends 0x120 to 0x12F to FIFO 1, whose interrupt is on line 1, and other frames are rejected.
    rig.write_all(&[(can + 0x10, 0x10), (can + 0x80, 0x1_0028), (ram, 0x9120_07F0), (can + 0x54, 8)]);
    rig.write_all(&[(can + 0x58, 2), (can + 0x5C, 3), (can + 0x18, 0x3A0)]);
    for (buffer, id) in [(0, 0x200), (1, 0x123)] {
        assert_eq!(rig.read(can + 0xC4), buffer * 0x1_0100 + 3);
        let element = ram + 0x278 + 72 * buffer;
        rig.write_all(&[
            (element, id << 18),
            (element + 4, 0x55BF_0000),
            (element + 68, 0xCAFE),
            (can + 0xCC, 1 << buffer),
        ]);
    }
    assert_eq!([0x98, 0x90, 0xD4, 0x50, 0xE4].map(|offset| rig.read(can + offset)), [0x1_0001, 0, 3, 0x608, 0x2_0002]);
    assert_eq!(
        [0x188, 0x18C, 0x1CC, 0x26C].map(|at| rig.read(ram + at)),
        [0x123 << 18, 0x3F_0000, 0xCAFE, 0x557F_0000]
    );
    assert_eq!((rig.is_pending(21), rig.is_pending(22)), (false, true));
    rig.write(can + 0x9C, 0);
    assert_eq!((rig.read(can + 0x98), rig.board.observations().unmodelled), (0x1_0100, vec![]));
}

#[test]
fn the_larger_fdcan_follows_the_layout_that_firmware_gives_its_ram() {
    let (can, ram) = (0x4000_A000, 0x4000_AC00);
    let rig = Rig::new("STM32H743ZI");
    rig.write_all(&[
        (0x5802_4400, 0x1_0001),
        (0x5802_44EC, 1 << 8),
        (can + 0x18, 3),
        (can + 0x18, 0xA3),
        (can + 0x10, 0x10),
    ]);
    // An extended filter for receive buffer 2, a FIFO of one element, and two transmit buffers.
    rig.write_all(&[(can + 0x88, 0x1_0010), (ram + 0x10, 0xE001_2345), (ram + 0x14, 2), (can + 0xAC, 0x100)]);
    rig.write_all(&[(can + 0xA0, 0x1_0200), (can + 0xC0, 0x2_2000), (can + 0x18, 0xA0)]);
    rig.write_all(&[(ram + 0x2000, 0x4001_2345), (ram + 0x2004, 0x4_0000), (ram + 0x2008, 7), (ram + 0x2010, 5 << 18)]);
    rig.write(can + 0xD0, 3);
    assert_eq!([0x98, 0xA4, 0xD8, 0x50].map(|offset| rig.read(can + offset)), [4, 0x100_0001, 3, 0x8_0005]);
    assert_eq!([0x120, 0x128, 0x200, 0x204].map(|at| rig.read(ram + at)), [0x4001_2345, 7, 5 << 18, 1 << 31]);
    rig.write(can + 0xD0, 2);
    assert_eq!(rig.read(can + 0xA4), 0x300_0001, "the second frame is lost");
}
