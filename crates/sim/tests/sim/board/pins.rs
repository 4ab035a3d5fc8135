//! GPIO and EXTI against drivers and resistors outside the chip.

use stm32_mcp_sim::pins::Pull;

use super::rig::*;

#[test]
fn outputs_follow_odr_and_bsrr() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        let gpio = rig.map.gpioa;
        rig.set_bit(rig.map.gpioa_gate);
        let (mode, odr) = if device == F1 { (0x4414_4444, 0x0C) } else { (rig.read(gpio) & !0xC00 | 0x400, 0x14) };
        rig.write(gpio, mode);
        let levels = [(odr, 1 << 5), (odr + 4, 1 << 21), (odr + 4, 1 << 21 | 1 << 5)].map(|(offset, value)| {
            rig.write(gpio + offset, value);
            (rig.level("PA5"), rig.read(gpio + odr - 4) >> 5 & 1)
        });
        assert_eq!(levels, [(true, 1), (false, 0), (true, 1)], "{device}");
        rig.board.set_power(false);
        assert_eq!(rig.board.with_bench(|_, pins| pins.chip_drive(pin("PA5"))), None);
    }
}

#[test]
fn an_open_drain_pin_is_decided_by_drivers_then_by_pulls() {
    let rig = Rig::new(F4);
    let gpio = rig.map.gpioa;
    rig.set_bit(rig.map.gpioa_gate);
    let is_high = || rig.read(gpio + 0x10) & 1 == 1;
    rig.write_all(&[(gpio + 4, 1), (gpio + 0x14, 1), (gpio, 0xA800_0001), (gpio + 0xC, 2)]);
    assert!(!is_high());
    rig.board.with_bench(|_, pins| pins.set_pull(pin("PA0"), Pull::Up));
    assert!(is_high());
    rig.drive("PA0", Some(false));
    assert!(!is_high());
    rig.drive("PA0", Some(true));
    rig.write(gpio + 0x14, 0);
    assert!(!is_high());
    rig.write(gpio, 0xA800_0003);
    assert!(!is_high(), "an analog pin reads zero");
}

#[test]
fn a_locked_pin_keeps_its_mode() {
    let rig = Rig::new(F4);
    let (gpio, lock) = (rig.map.gpioa, rig.map.gpioa + 0x1C);
    rig.set_bit(rig.map.gpioa_gate);
    rig.write_all(&[(lock, 0x1_0002), (lock, 2), (lock, 0x1_0002), (gpio, 0xA800_0005)]);
    assert_eq!((rig.read(lock), rig.read(gpio)), (0x1_0002, 0xA800_0001));
}

#[test]
fn exti_flags_the_chosen_edge_of_the_chosen_port() {
    // The clock that the choice needs, the choice of port C for line 13, EXTI's FTSR, IMR and pending register, the IRQ.
    for (device, gate, choice, [falling, mask, pending], interrupt) in [
        (F4, (0x4002_3844, 14), (0x4001_3814, 0x20), [0x4001_3C0C, 0x4001_3C00, 0x4001_3C14], 40),
        (F1, (0x4002_1018, 0), (0x4001_0014, 0x20), [0x4001_040C, 0x4001_0400, 0x4001_0414], 40),
        (G4, (0x4002_1060, 0), (0x4001_0014, 0x20), [0x4001_040C, 0x4001_0400, 0x4001_0414], 40),
        (G0, (0x4002_1040, 0), (0x4002_186C, 0x200), [0x4002_1804, 0x4002_1880, 0x4002_1810], 7),
    ] {
        let rig = Rig::new(device);
        rig.set_bit(gate);
        if device != F1 {
            rig.set_bit((rig.map.gpioa_gate.0, 2));
            rig.write(rig.map.gpioa + 0x800, 0);
        }
        rig.write_all(&[(falling, 1 << 13), (mask, 1 << 13), choice]);
        rig.drive("PB13", Some(true));
        rig.drive("PB13", Some(false));
        rig.drive("PC13", Some(true));
        assert_eq!((rig.read(pending), rig.is_pending(interrupt)), (0, false), "{device}");
        rig.drive("PC13", Some(false));
        assert_eq!((rig.read(pending), rig.is_pending(interrupt)), (1 << 13, true), "{device}");
        rig.write_all(&[(pending, 1 << 13), (mask, 0)]);
        rig.drive("PC13", Some(true));
        rig.drive("PC13", Some(false));
        rig.write(mask, 1 << 13);
        assert_eq!(rig.read(pending), 0, "{device}: a masked edge is lost");
    }
}

#[test]
fn the_f1_has_spi_and_i2c_on_its_own_pins() {
    let rig = Rig::new(F1);
    let (spi1, i2c1) = (0x4001_3000, 0x4000_5400);
    rig.write_all(&[(0x4002_1018, 0x100D), (0x4002_101C, 1 << 21)]);
    rig.write_all(&[(rig.map.gpioa, 0xB4B4_4444), (rig.map.gpioa + 0x400, 0xFF44_4444)]);
    rig.drive("PA6", Some(true));
    rig.board.with_bench(|_, pins| pins.listen(&[pin("PA5")]));
    rig.write_all(&[(spi1, 0x37C), (spi1 + 0xC, 0x55)]);
    assert_eq!(rig.edges("PA5", 100, 4).len(), 16);
    assert_eq!(rig.read(spi1 + 0xC), 0xFF);

    rig.board.with_bench(|_, pins| ["PB6", "PB7"].map(|name| pins.set_pull(pin(name), Pull::Up)));
    rig.write_all(&[(i2c1 + 4, 8), (i2c1 + 0x1C, 40), (i2c1, 1), (i2c1, 0x101)]);
    assert_eq!((rig.read(i2c1 + 0x14) & 1, rig.level("PB7")), (1, false), "a start condition");
}

#[test]
fn port_g_works_only_once_its_own_supply_is_declared_valid() {
    // The gates of the port and of PWR, the port, and the bit that ends the isolation.
    for (device, gates, port, valid) in [
        ("STM32L496ZG", [(0x4002_104C, 6), (0x4002_1058, 28)], 0x4800_1800, (0x4000_7004, 9)),
        ("STM32L552ZE", [(0x4002_104C, 6), (0x4002_1058, 28)], 0x4202_1800, (0x4000_7004, 9)),
        ("STM32U575ZI", [(0x4602_0C8C, 6), (0x4602_0C94, 2)], 0x4202_1800, (0x4602_0810, 29)),
    ] {
        let rig = Rig::new(device);
        gates.into_iter().for_each(|gate| rig.set_bit(gate));
        rig.write_all(&[(port, 0x5555_5555), (port + 0x14, 0xFFFF)]);
        assert_eq!((rig.level("PG1"), rig.level("PG7"), rig.read(port + 0x10)), (true, false, 3), "{device}");
        rig.set_bit(valid);
        assert_eq!((rig.level("PG7"), rig.read(port + 0x10)), (true, 0xFFFF), "{device}");
    }
}
