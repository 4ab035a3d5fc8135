//! A master and a slave of one chip, wired to each other.

use super::rig::*;

const SPI1: u32 = 0x4001_3000;
const SPI2: u32 = 0x4000_3800;
const I2C1: u32 = 0x4000_5400;
const I2C2: u32 = 0x4000_5800;
const H7: &str = "STM32H743ZI";

/// With SPI1, SPI2, I2C1, I2C2 and ports A and B clocked. Gives port A's address.
fn clocked(device: &str) -> (Rig, u32) {
    let rig = Rig::new(device);
    let (gpioa, [ports, apb1, apb2]) = match device {
        F4 => (0x4002_0000, [0x4002_3830, 0x4002_3840, 0x4002_3844]),
        G4 => (0x4800_0000, [0x4002_104C, 0x4002_1058, 0x4002_1060]),
        _ => (0x5802_0000, [0x5802_44E0, 0x5802_44E8, 0x5802_44F0]),
    };
    rig.write_all(&[(ports, 3), (apb1, 3 << 21 | 1 << 14), (apb2, 1 << 12)]);
    if device == H7 {
        // The SPIs count the HSI, through CKPER.
        rig.write(0x5802_4450, 4 << 12);
    }
    (rig, gpioa)
}

fn spi_pair(device: &str) -> Rig {
    let (rig, gpioa) = clocked(device);
    rig.alternate(gpioa, &["PA4", "PA5", "PA6", "PA7", "PB12", "PB13", "PB14", "PB15"], 5);
    rig.join(&[("PA4", "PB12"), ("PA5", "PB13"), ("PA6", "PB14"), ("PA7", "PB15")]);
    rig
}

#[test]
fn spi_exchanges_frames_and_their_crc_in_each_mode() {
    for (mode, polynomial) in [(0, 7), (1, 7), (2, 7), (3, 7), (0, 0x1D)] {
        let rig = spi_pair(F4);
        rig.write_all(&[(SPI1 + 4, 4), (SPI1, 0x2044 | mode), (SPI2 + 0x10, polynomial), (SPI2, 0x2040 | mode)]);
        for (index, byte) in (0..).zip(b"123456789") {
            let last = if index == 8 { 0x3040 } else { 0x2040 } | mode;
            rig.write_all(&[(SPI2 + 0xC, index), (SPI1 + 0xC, u32::from(*byte))]);
            assert_eq!((rig.read(SPI1 + 0xC), rig.read(SPI2 + 0xC)), (index, u32::from(*byte)), "mode {mode}");
            rig.write_all(&[(SPI2, last), (SPI1, last | 4)]);
        }
        let has_error = |spi: u32| rig.read(spi + 8) & 0x10 != 0;
        assert_eq!(rig.read(SPI2 + 0xC), 0xF4, "CRC-8's check value");
        assert_eq!([SPI1, SPI2].map(has_error), [polynomial != 7; 2]);
        assert_eq!(rig.board.observations().unmodelled, []);
    }
}

#[test]
fn an_spi_with_one_line_clocks_while_it_receives() {
    let rig = spi_pair(G4);
    rig.join(&[("PA7", "PB14")]);
    rig.write_all(&[(SPI2 + 4, 0x1700), (SPI2, 0xC240), (SPI2 + 0xC, 0x3CA5), (SPI1 + 4, 0x1700)]);
    rig.write_all(&[(SPI1, 0x8344), (SPI1, 0x8304)]);
    assert_eq!((rig.read(SPI1 + 8), rig.access(1, &[(SPI1 + 0xC, None)])), (0x203, Ok(vec![0xA5])), "one frame");
    rig.write(SPI1, 0x8344);
    assert_eq!(rig.read(SPI1 + 8) & 0x40, 0x40, "it runs on into an overrun");
}

#[test]
fn the_counting_spi_ends_its_transfer_after_tsize_frames() {
    let rig = spi_pair(H7);
    for (spi, role, data) in [(SPI2, 0, 0x8877_6655), (SPI1, 0x2040_0000, 0x4433_2211)] {
        rig.write_all(&[(spi + 8, 0x2007_0067), (spi + 0xC, role), (spi + 4, 5), (spi + 0x10, 0xA), (spi, 1)]);
        rig.write_all(&[(spi + 0x20, data), (spi + 0x20, !data)]);
        assert_eq!((rig.read(spi + 0x14), rig.read(spi + 0x10)), (0x5_0012, 8), "TXTF ends the TXP interrupt");
    }
    rig.write(SPI1, 0x201);
    for (spi, data) in [(SPI1, 0x8877_6655), (SPI2, 0x4433_2211)] {
        assert_eq!(rig.read(spi + 0x14), 0xB01F, "a word and a frame have come, with EOT and TXC");
        assert_eq!((rig.read(spi + 0x30), rig.read(spi + 0x14) & 0xE001), (data, 0x2000));
        assert_eq!(rig.read(spi + 0x30), !data & 0xFF);
    }
    assert_eq!((rig.read(SPI1), rig.level("PA4"), rig.is_pending(35)), (1, true, true));
}

#[test]
fn the_classic_i2c_slave_holds_the_clock_until_software_has_served_it() {
    let (rig, gpioa) = clocked(F4);
    rig.alternate(gpioa, &["PB6", "PB7", "PB10"], 4);
    rig.alternate(gpioa, &["PB3"], 9);
    rig.join(&[("PB6", "PB10"), ("PB7", "PB3")]);
    let status = |i2c: u32| rig.read(i2c + 0x14);
    let clear_address = |i2c: u32| (status(i2c), rig.read(i2c + 0x18));
    let send = |i2c: u32, byte| (status(i2c), rig.write(i2c + 0x10, byte)).0;
    rig.write_all(&[(I2C2 + 8, 0x8000 | 0x30F), (I2C2, 1), (I2C2, 0x401), (I2C1 + 0x1C, 80), (I2C1, 1), (I2C1, 0x101)]);
    assert_eq!([send(I2C1, 0xF6), send(I2C1, 0x0F)], [1, 8], "SB, then ADD10");
    assert_eq!(clear_address(I2C1), (0x82, 7));
    send(I2C1, 0x5A);
    assert_eq!((rig.level("PB6"), clear_address(I2C2)), (false, (2, 2)));
    assert_eq!((status(I2C2), rig.read(I2C2 + 0x10), status(I2C1)), (0x40, 0x5A, 0x84));

    rig.write(I2C1, 0x101);
    send(I2C1, 0xF7);
    assert_eq!((clear_address(I2C2), clear_address(I2C1)), ((0x82, 6), (2, 3)));
    rig.write(I2C1, 0x201);
    send(I2C2, 0xC3);
    assert_eq!((rig.read(I2C1 + 0x10), clear_address(I2C2)), (0xC3, (0x400, 0)), "AF, and a free bus");
}

#[test]
fn the_newer_i2c_slave_is_written_and_read_at_either_length_of_address() {
    for (own, address, code) in [(0x8000 | 0x42 << 1, 0x42 << 1, 0x42), (0x8400 | 0x30F, 0x800 | 0x30F, 0x7B)] {
        let (rig, gpioa) = clocked(G4);
        rig.alternate(gpioa, &["PB8", "PB9", "PA9", "PA8"], 4);
        rig.join(&[("PB8", "PA9"), ("PB9", "PA8")]);
        let status = |i2c: u32| rig.read(i2c + 0x18);
        rig.write_all(&[(I2C2 + 8, own), (I2C2, 1), (I2C1 + 0x10, 0x0030_3D5B), (I2C1, 1)]);
        rig.write_all(&[(I2C1 + 4, 0x202_2000 | address), (I2C1 + 0x28, 0x11)]);
        assert_eq!(status(I2C2), code << 17 | 0x8009, "ADDR");
        rig.write_all(&[(I2C2 + 0x1C, 8), (I2C1 + 0x28, 0x22)]);
        assert_eq!([rig.read(I2C2 + 0x24), rig.read(I2C2 + 0x24)], [0x11, 0x22]);
        assert_eq!([status(I2C1), status(I2C2) & 0xFFFF], [0x21; 2], "STOPF");

        rig.write_all(&[(I2C1 + 0x1C, 0x20), (I2C2 + 0x1C, 0x20), (I2C1 + 4, 0x201_2400 | address)]);
        while status(I2C2) & 8 != 0 {
            rig.write(I2C2 + 0x1C, 8);
        }
        assert_eq!(status(I2C2), code << 17 | 0x1_8003, "DIR and TXIS");
        rig.write(I2C2 + 0x28, 0x33);
        assert_eq!((rig.read(I2C1 + 0x24), status(I2C2) & 0xFFFF), (0x33, 0x31), "NACKF and STOPF");
    }
}
