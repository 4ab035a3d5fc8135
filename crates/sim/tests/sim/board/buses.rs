//! I2C against the bench's sensor, and SPI's FIFOs.

use stm32_mcp_sim::instruments::Pod;

use super::rig::*;

const RCC: u32 = 0x4002_1000;
const I2C1: u32 = 0x4000_5400;
const SPI1: u32 = 0x4001_3000;

#[test]
fn i2c_lines_idle_high_unless_the_bench_removes_the_resistors() {
    let rig = Rig::new(F1);
    rig.write_all(&[(RCC + 0x18, 9), (RCC + 0x1C, 1 << 21), (0x4001_0C00, 0xFF44_4444), (I2C1, 1)]);
    assert_eq!((rig.level("PB6"), rig.read(I2C1 + 0x18)), (true, 0));
    rig.board.with_bench(|_, pins| pins.set_pull(pin("PB6"), stm32_mcp_sim::pins::Pull::None));
    assert_eq!(rig.read(I2C1 + 0x18), 2, "BUSY");
}

/// A G0 whose I2C1 runs at 100 kHz on PB6 and PB7, with a BMP280 at address 0x76.
fn with_sensor() -> Rig {
    let rig = Rig::new(G0);
    let mut pod = Pod::new(rig.board.clone()).connect();
    pod.receive(
        br#"{"cmd":"la_voltage","mv":3300}
{"cmd":"la","la":1,"pullup":"on"}
{"cmd":"la","la":2,"pullup":"on"}
{"cmd":"sensor_start","type":"bmp280","sda":1,"scl":2}
"#,
    );
    let replies = String::from_utf8(pod.poll().unwrap()).unwrap();
    assert_eq!(replies.matches(r#""ok""#).count(), 4, "{replies}");
    let gpiob = 0x5000_0400;
    rig.write_all(&[(RCC + 0x34, 2), (gpiob + 4, 0xC0), (gpiob + 0x20, 0x6600_0000), (gpiob, 0xA000)]);
    rig.write_all(&[(RCC + 0x3C, 1 << 21), (I2C1 + 0x10, 0x3042_0F13), (I2C1, 1)]);
    rig
}

#[test]
fn the_newer_i2c_reads_a_sensor_with_a_restart_and_a_reload() {
    let rig = with_sensor();
    let (control, status) = (|value: u32| rig.write(I2C1 + 4, 0x76 << 1 | value), || rig.read(I2C1 + 0x18));
    control(0x1_2000);
    assert_eq!(status(), 0x8003, "BUSY, TXIS and TXE");
    rig.write(I2C1 + 0x28, 0x88);
    assert_eq!(status(), 0x8041, "TC");
    control(0x101_2400);
    assert_eq!((status(), rig.read(I2C1 + 0x24)), (0x8085, 0x70), "TCR and RXNE");
    control(0x201_0400);
    assert_eq!((status(), rig.read(I2C1 + 0x24)), (0x25, 0x6B), "STOPF; dig_T1 is 27504");
}

#[test]
fn the_newer_i2c_stops_by_itself_when_nobody_answers() {
    let rig = with_sensor();
    rig.write_all(&[(I2C1, 0x11), (I2C1 + 4, 0x201_2000 | 0x50 << 1)]);
    assert_eq!((rig.read(I2C1 + 0x18), rig.read(I2C1 + 4) & 0x2000), (0x31, 0), "STOPF and NACKF");
    assert!(rig.is_pending(23));
    rig.write(I2C1 + 0x1C, 0x30);
    assert_eq!(rig.read(I2C1 + 0x18), 1);
}

#[test]
fn the_newer_spi_packs_two_short_frames_into_a_half_word() {
    let rig = Rig::new(G4);
    rig.set_bit((RCC + 0x60, 12));
    [(5, true), (6, false), (7, true)].into_iter().for_each(|(number, is_output)| rig.route(number, 5, is_output));
    rig.drive("PA6", Some(true));
    rig.write(SPI1, 0x344);
    rig.access(1, &[(SPI1 + 0xC, Some(0x12))]).unwrap();
    assert_eq!(rig.read(SPI1 + 8), 0x202, "one byte is below the threshold of RXNE");
    rig.access(2, &[(SPI1 + 0xC, Some(0x0134))]).unwrap();
    assert_eq!((rig.read(SPI1 + 8), rig.access(2, &[(SPI1 + 0xC, None)])), (0x603, Ok(vec![0xFFFF])));
    rig.write(SPI1 + 4, 0x1700);
    assert_eq!((rig.read(SPI1 + 8), rig.access(1, &[(SPI1 + 0xC, None)])), (0x203, Ok(vec![0xFF])));
    assert_eq!(rig.read(SPI1 + 8), 2);
}

#[test]
fn switching_a_counting_spi_off_clears_its_flags() {
    let (rig, spi) = (Rig::new("STM32U575ZI"), 0x4001_3000);
    let ended = || rig.read(spi + 0x14) & 0x18;
    rig.write_all(&[(0x4602_0CA4, 1 << 12), (spi, 0x1000), (spi + 0x0C, 1 << 26 | 1 << 22), (spi + 4, 1)]);
    rig.write_all(&[(spi, 0x1001), (spi + 0x20, 0x55), (spi, 0x1201)]);
    rig.wait_ms(1);
    assert_eq!(ended(), 0x18, "EOT and TXTF");
    rig.write(spi, 0x1000);
    assert_eq!(ended(), 0);
}
