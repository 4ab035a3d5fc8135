//! An SD card behind each design of controller and on SPI, and the other parts for SPI.

use serde_json::json;

use super::rig::*;

const RCC: u32 = 0x4002_3800;
const SDIO: u32 = 0x4001_2C00;
const SPI1: u32 = 0x4001_3000;
const GPIOA: u32 = 0x4002_0000;
const CTIMEOUT: u32 = 1 << 2;
const DATAEND: u32 = 1 << 8;

struct Host {
    rig: Rig,
    base: u32,
    /// CPSMEN, and WAITRESP for a short response.
    sends: u32,
}

impl Host {
    fn first_design() -> Host {
        let rig = Rig::new(F4);
        rig.write_all(&[(RCC, 1 << 24 | 0x83), (RCC + 0x30, 1 << 22), (RCC + 0x44, 1 << 11)]);
        Host { rig, base: SDIO, sends: 0x440 }
    }

    fn second_design() -> Host {
        let rig = Rig::new("STM32H743ZI");
        // PLL1 from HSI.
        rig.write_all(&[
            (0x5802_4428, 32 << 4),
            (0x5802_442C, 7 << 16),
            (0x5802_4400, 1 << 24 | 1),
            (0x5802_44D4, 1 << 16),
        ]);
        Host { rig, base: 0x5200_7000, sends: 0x1100 }
    }

    fn write(&self, writes: &[(u32, u32)]) {
        writes.iter().for_each(|&(offset, value)| self.rig.write(self.base + offset, value));
    }

    fn command(&self, index: u32, argument: u32) -> Option<u32> {
        self.write(&[(0x38, !0), (0x08, argument), (0x0C, self.sends | index)]);
        (self.rig.read(self.base + 0x34) & CTIMEOUT == 0).then(|| self.rig.read(self.base + 0x14))
    }

    fn select_card(&self) {
        self.rig.fit(json!([{"type": "sd-card"}]));
        self.write(&[(0, 3), (4, 0x102), (0x24, !0)]);
        assert_eq!((self.command(8, 0x1AA), self.command(17, 0)), (Some(0x1AA), None));
        self.command(55, 0).unwrap();
        assert_eq!(self.command(41, 0x4010_0000), Some(0xC0FF_8000));
        self.command(2, 0).unwrap();
        self.command(7, self.command(3, 0).unwrap() & 0xFFFF_0000).unwrap();
    }
}

#[test]
fn a_command_to_an_empty_slot_times_out_and_is_reported() {
    let host = Host::first_design();
    host.write(&[(0, 3), (4, 0x102)]);
    assert_eq!((host.command(8, 0x1AA), host.rig.gaps()), (None, vec!["SDIO card".into()]));
}

#[test]
fn a_block_written_through_the_fifo_is_read_by_a_stream_that_the_controller_ends() {
    let host = Host::first_design();
    let (rig, stream) = (&host.rig, 0x4002_6458);
    host.select_card();
    host.command(24, 77).unwrap();
    host.write(&[(0x28, 512), (0x2C, 0x91)]);
    (0..128).for_each(|word| rig.write(SDIO + 0x80, word));
    assert_eq!(rig.read(SDIO + 0x34) & DATAEND, DATAEND);

    rig.write_all(&[(stream + 8, SDIO + 0x80), (stream + 12, RAM), (stream, 4 << 25 | 0x5421)]);
    host.write(&[(0x2C, 0x9B)]);
    host.command(17, 77).unwrap();
    assert_eq!(words(&rig.board.read_memory(RAM, 512).unwrap()), Vec::from_iter(0..128));
    assert_eq!(
        (rig.read(SDIO + 0x34) & DATAEND, rig.read(stream) & 1, rig.read(stream + 4)),
        (DATAEND, 0, 0xFFFF - 128)
    );
    assert_eq!(rig.gaps(), [""; 0]);
}

#[test]
fn the_controllers_own_dma_reads_the_volume_that_the_card_comes_with() {
    let (host, buffer) = (Host::second_design(), 0x2400_0000);
    host.select_card();
    host.write(&[(0x28, 1024), (0x2C, 0x92), (0x58, buffer), (0x50, 1)]);
    host.command(0x40 | 18, 8192).unwrap();
    host.rig.wait_ms(50);
    assert_eq!(host.rig.read(host.base + 0x34) & 0x1000_11FF, DATAEND | 1 << 6);
    let blocks = host.rig.board.read_memory(buffer, 1024).unwrap();
    assert_eq!((&blocks[82..87], &blocks[510..516]), (&b"FAT32"[..], &b"\x55\xAARRaA"[..]));
    assert_eq!(host.command(0x80 | 12, 0).map(|status| status >> 9), Some(5), "it was still sending");
}

/// SPI1 on PA5 to PA7, and a way to exchange bytes with the part that a pin of port A selects.
fn spi(rig: &Rig, mode: u32) -> impl Fn(u32, &[u8], usize) -> Vec<u8> {
    rig.write_all(&[(RCC + 0x30, 1), (RCC + 0x44, 1 << 12), (GPIOA + 0x14, 0x18), (GPIOA, 0xA800_0140)]);
    rig.alternate(GPIOA, &["PA5", "PA6", "PA7"], 5);
    rig.write(SPI1, 0x344 | mode);
    |select, bytes, answered| {
        let exchange = |&byte: &u8| {
            rig.write(SPI1 + 0x0C, byte.into());
            rig.read(SPI1 + 0x0C) as u8
        };
        rig.write(GPIOA + 0x18, 0x1_0000 << select);
        let answer = [bytes, &vec![0xFF; answered]].concat().iter().map(exchange).collect::<Vec<_>>();
        rig.write(GPIOA + 0x18, 1 << select);
        answer[bytes.len()..].to_vec()
    }
}

#[test]
fn a_card_and_a_file_of_registers_share_an_spi_bus() {
    for mode in [0, 3] {
        let rig = Rig::new(F4);
        let on_bus = |kind, cs| json!({"type": kind, "sck": "PA5", "miso": "PA6", "mosi": "PA7", "cs": cs});
        let mut sensor = on_bus("registers", "PA3");
        sensor["0x0F"] = json!(0xD4);
        rig.fit(json!([on_bus("sd-card", "PA4"), sensor]));
        let talk = spi(&rig, mode);
        let command = |index: u8, argument: u32, answered: usize| {
            talk(4, &[&[0x40 | index][..], &argument.to_be_bytes(), &[0x95, 0xFF]].concat(), answered)
        };
        assert_eq!([command(0, 0, 1), command(17, 0, 1), command(8, 0x1AA, 5)], [&[1][..], &[5], &[1, 0, 0, 1, 0xAA]]);
        assert_eq!([command(55, 0, 1), command(41, 1 << 30, 1), command(24, 9, 1)], [[1], [0], [0]]);
        assert_eq!(talk(4, &[&[0xFE][..], &[0xFF; 514]].concat(), 3), [0xE5, 0, 0xFF]);
        let size = command(9, 0, 21)[10..13].iter().fold(0, |size, &byte| size << 8 | u32::from(byte)) + 1;
        assert!(size.checked_mul(512 << 10).is_some_and(|bytes| bytes > 3_900_000_000), "{size}");
        talk(3, &[0x10, 1, 2], 0);
        assert_eq!(talk(3, &[0x8F], 3), [0xD4, 1, 2]);
        // The specification gives this CRC for a block of ones.
        assert_eq!(command(17, 9, 517), [&[0, 0xFF, 0xFE][..], &[0xFF; 512], &[0x7F, 0xA1]].concat());
        assert_eq!(rig.gaps(), [""; 0]);
    }
}

#[test]
fn a_display_on_spi_is_company_and_answers_nothing() {
    for (parts, gaps) in [(json!([]), 1), (json!([{"type": "display", "sck": "PA5"}]), 0)] {
        let rig = Rig::new(F4);
        rig.fit(parts);
        assert_eq!((spi(&rig, 0)(4, &[0x04], 1), rig.gaps().len()), (vec![0], gaps));
    }
}
