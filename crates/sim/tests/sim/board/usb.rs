//! The USB host, against a CDC device whose firmware is played by the debugger.

use super::rig::*;

const DEVICE: [u8; 18] = [18, 1, 0, 2, 2, 0, 0, 64, 0x83, 4, 0x40, 0x57, 0, 1, 0, 0, 0, 1];
const CONFIGURATION: [u8; 41] = [
    9, 2, 41, 0, 2, 1, 0, 0x80, 50, 9, 4, 0, 0, 0, 2, 2, 1, 0, 9, 4, 1, 0, 2, 10, 0, 0, 0, 7, 5, 0x01, 2, 64, 0, 0, 7,
    5, 0x81, 2, 64, 0, 0,
];

trait Driver {
    /// Opens endpoints 0 and 1 after a bus reset.
    fn open(&self);
    fn set_address(&self, address: u32);
    /// Waits for a SETUP or OUT packet.
    fn receive(&self, endpoint: u32, is_setup: bool) -> Vec<u8>;
    fn send(&self, endpoint: u32, bytes: &[u8]);
}

#[track_caller]
fn await_bits(rig: &Rig, address: u32, bits: u32) {
    assert!((0..200).any(|_| rig.read(address) & bits != 0), "{bits:#x} at {address:#x}");
}

fn padded(bytes: &[u8]) -> Vec<u32> {
    words(&[bytes, &[0; 3]].concat()[..bytes.len().next_multiple_of(4)])
}

fn enumerate_and_echo(rig: &Rig, driver: &impl Driver) {
    let terminal = &mut rig.board.uart(Some("usb")).unwrap();
    assert_eq!(terminal.write(b"early"), 0);
    driver.open();
    let mut codes = Vec::new();
    while codes.last() != Some(&0x22) {
        let request = driver.receive(0, true);
        let descriptor: &[u8] = if request[3] == 1 { &DEVICE } else { &CONFIGURATION };
        match request[1] {
            6 => {
                driver.send(0, &descriptor[..request[6].into()]);
                assert!(driver.receive(0, false).is_empty());
            }
            0x20 => {
                assert_eq!((&driver.receive(0, false)[..4], driver.send(0, &[])), (&115_200u32.to_le_bytes()[..], ()))
            }
            _ => driver.send(0, &[]),
        }
        if request[1] == 5 {
            driver.set_address(request[2].into());
        }
        codes.push(request[1]);
    }
    assert_eq!(codes, [6, 5, 6, 6, 6, 9, 0x20, 0x22]);
    let text: Vec<u8> = (0..71).collect();
    assert_eq!(rig.board.uart(None).unwrap().write(&text), 71);
    for length in [64, 7] {
        let packet = driver.receive(1, false);
        assert_eq!(packet.len(), length);
        driver.send(1, &packet);
    }
    assert_eq!((terminal.read(), rig.board.observations().unmodelled), (text, vec![]));
    rig.system_reset();
    assert_eq!(terminal.write(b"late"), 0);
}

const USB: u32 = 0x4000_5C00;

/// With the bytes of bus address that a half-word of packet memory takes.
struct PacketDriver<'a>(&'a Rig, u32);

impl PacketDriver<'_> {
    fn memory(&self, address: u32, value: Option<u32>) -> u32 {
        let address = 0x4000_6000 + address / 2 * self.1;
        self.0.access(2, &[(address, value)]).unwrap().first().map_or(0, |word| word >> (8 * (address & 2)) & 0xFFFF)
    }

    /// Toggles some bits, and clears some flags.
    fn change(&self, endpoint: u32, toggled: u32, cleared: u32) {
        self.0.write(USB + 4 * endpoint, [0x200, 1][endpoint as usize] | toggled | 0x8080 & !cleared);
    }

    fn make_valid(&self, endpoint: u32, status: u32) {
        self.change(endpoint, !self.0.read(USB + 4 * endpoint) & status, 0);
    }
}

impl Driver for PacketDriver<'_> {
    fn open(&self) {
        self.0.write_all(&[(USB + 0x40, 0x8400), (USB + 0x44, 0), (USB + 0x58, 0x8000)]);
        await_bits(self.0, USB + 0x44, 0x400);
        for (address, value) in (0..).step_by(2).zip([0x40, 0, 0x80, 0x8400, 0xC0, 0, 0x100, 0x8400]) {
            self.memory(address, Some(value));
        }
        [0, 1].into_iter().for_each(|endpoint| self.change(endpoint, 0x2020, 0));
        self.set_address(0);
    }

    fn set_address(&self, address: u32) {
        self.0.write(USB + 0x4C, 0x80 | address);
    }

    fn receive(&self, endpoint: u32, is_setup: bool) -> Vec<u8> {
        if !is_setup {
            self.make_valid(endpoint, 0x3000);
        }
        await_bits(self.0, USB + 4 * endpoint, 0x8000);
        assert_eq!(self.0.read(USB + 0x44) & 0x801F, 0x8010 | endpoint, "CTR and DIR");
        assert_eq!(self.0.read(USB + 4 * endpoint) & 0x800 != 0, is_setup);
        let length = self.memory(8 * endpoint + 6, None) & 0x3FF;
        let halves = (0..length).step_by(2).map(|at| self.memory(0x80 + 0x80 * endpoint + at, None) as u16);
        let packet = halves.flat_map(u16::to_le_bytes).take(length as usize).collect();
        self.change(endpoint, 0, 0x8000);
        packet
    }

    fn send(&self, endpoint: u32, bytes: &[u8]) {
        for (at, half) in (0..).step_by(2).zip(padded(bytes).into_iter().flat_map(|word| [word & 0xFFFF, word >> 16])) {
            self.memory(0x40 + 0x80 * endpoint + at, Some(half));
        }
        self.memory(8 * endpoint + 2, Some(bytes.len() as u32));
        self.make_valid(endpoint, 0x30);
        await_bits(self.0, USB + 4 * endpoint, 0x80);
        self.change(endpoint, 0, 0x80);
    }
}

#[test]
fn the_packet_controller_is_a_console_with_either_layout_of_memory() {
    let rig = Rig::new(F1);
    // The PLL makes 48 MHz of HSI, and USB takes it undivided.
    rig.write_all(&[(0x4002_1004, 10 << 18 | 1 << 22), (0x4002_1000, 0x0100_0083), (0x4002_101C, 1 << 23)]);
    enumerate_and_echo(&rig, &PacketDriver(&rig, 4));
    let rig = Rig::new(G4);
    rig.write_all(&[(0x4002_1098, 1), (0x4002_1058, 1 << 23)]);
    enumerate_and_echo(&rig, &PacketDriver(&rig, 2));
}

#[test]
fn a_wrong_clock_keeps_the_host_away_and_is_named() {
    let rig = Rig::new(F1);
    rig.write_all(&[(0x4002_101C, 1 << 23), (USB + 0x40, 0), (USB + 0x44, 0)]);
    rig.wait_ms(300);
    assert_eq!(rig.read(USB + 0x44), 0);
    assert_eq!(rig.board.observations().unmodelled[0].gap.to_string(), "USB on a clock that is not 48 MHz");
}

const OTG: u32 = 0x5000_0000;

struct OtgDriver<'a>(&'a Rig);

impl Driver for OtgDriver<'_> {
    fn open(&self) {
        self.0.write_all(&[(OTG + 0x38, 0x21_0000), (OTG + 0x18, 0x2000), (OTG + 8, 1)]);
        await_bits(self.0, OTG + 0x14, 0x2000);
        assert!(self.0.is_pending(67));
        self.0.write_all(&[(OTG + 0x920, 0x0848_8040), (OTG + 0xB20, 0x0808_8040)]);
    }

    fn set_address(&self, address: u32) {
        self.0.write(OTG + 0x800, address << 4 | 3);
    }

    fn receive(&self, endpoint: u32, is_setup: bool) -> Vec<u8> {
        let (rig, registers) = (self.0, OTG + 0xB00 + 0x20 * endpoint);
        if !is_setup {
            rig.write_all(&[(registers + 0x10, 1 << 19 | 64), (registers, rig.read(registers) | 0x8400_0000)]);
        }
        await_bits(rig, OTG + 0x14, 0x10);
        let (status, [data, done, flag]) = (rig.read(OTG + 0x20), if is_setup { [6, 4, 8] } else { [2, 3, 1] });
        let length = status as usize >> 4 & 0x7FF;
        let words: Vec<_> = (0..length.div_ceil(4)).map(|_| rig.read(OTG + 0x1000)).collect();
        assert_eq!([status >> 17, rig.read(OTG + 0x20) >> 17, rig.read(registers + 8)], [data, done, flag]);
        rig.write(registers + 8, flag);
        words.into_iter().flat_map(u32::to_le_bytes).take(length).collect()
    }

    fn send(&self, endpoint: u32, bytes: &[u8]) {
        let (rig, registers) = (self.0, OTG + 0x900 + 0x20 * endpoint);
        rig.write_all(&[
            (registers + 0x10, 1 << 19 | bytes.len() as u32),
            (registers, rig.read(registers) | 0x8400_0000),
        ]);
        padded(bytes).into_iter().for_each(|word| rig.write(OTG + 0x1000 * (endpoint + 1), word));
        await_bits(rig, registers + 8, 1);
        rig.write(registers + 8, 1);
    }
}

#[test]
fn the_otg_controller_is_a_console() {
    let rig = Rig::new(F4);
    // At reset the PLL's dividers make 48 MHz of HSI.
    rig.write_all(&[(0x4002_3800, 0x0100_0083), (0x4002_3834, 1 << 7)]);
    enumerate_and_echo(&rig, &OtgDriver(&rig));
}
