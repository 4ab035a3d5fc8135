//! A bare CMSIS-DAP client for a board in lock step, and tiny programs to run on it.

use std::time::Duration;

use stm32_mcp_sim::{Board, Pin};

pub const F1: &str = "STM32F103RB";
pub const F4: &str = "STM32F401RE";
pub const G0: &str = "STM32G071RB";
pub const G4: &str = "STM32G431RB";
pub const FAMILIES: [&str; 4] = [F1, F4, G0, G4];

pub const FLASH: u32 = 0x0800_0000;
pub const RAM: u32 = 0x2000_0000;
pub const DHCSR: u32 = 0xE000_EDF0;
pub const SCR: u32 = 0xE000_ED10;
pub const NVIC_ISER: u32 = 0xE000_E100;
const NVIC_ISPR: u32 = 0xE000_E200;

// Acknowledges.
pub const WAIT: u8 = 2;
pub const FAULT: u8 = 4;
pub const NO_ANSWER: u8 = 7;

// Transfer requests.
pub const READ_DPIDR: u8 = 0x02;
pub const WRITE_CSW: u8 = 0x01;
pub const WRITE_TAR: u8 = 0x05;
pub const WRITE_DRW: u8 = 0x0D;
pub const READ_DRW: u8 = 0x0F;

/// `b .`
pub const SPIN: &[u16] = &[0xE7FE];
/// `wfi` for ever.
pub const SLEEP: &[u16] = &[0xBF30, 0xE7FD];
/// Counts in the first word of RAM for ever.
pub const COUNT: &[u16] = &[0x2120, 0x0609, 0x3001, 0x6008, 0xE7FC];

/// Stores each value at its address, then reads `polled` so many times and spins. Zero times is for ever.
pub fn script(writes: &[(u32, u32)], polled: u32, times: u32) -> Vec<u16> {
    // movw and movt.
    let load = |register: u16, value: u32| {
        let half = |opcode: u16, n: u16| {
            [opcode | n >> 12 | (n >> 11 & 1) << 10, (n >> 8 & 7) << 12 | register << 8 | n & 0xFF]
        };
        [half(0xF240, value as u16), half(0xF2C0, (value >> 16) as u16)].concat()
    };
    // str r1, [r0]
    let stores = writes.iter().flat_map(|&(address, value)| [load(0, address), load(1, value), vec![0x6001]].concat());
    // ldr r1, [r0]; subs r2, #1; bne back; b .
    stores.chain(load(0, polled)).chain(load(2, times)).chain([0x6801, 0x3A01, 0xD1FC, 0xE7FE]).collect()
}

/// Where a family keeps what the tests need. A gate is an enable register and a bit.
pub struct Map {
    pub rcc_csr: u32,
    pub gpioa: u32,
    pub gpioa_gate: (u32, u32),
    pub apb1_enable: u32,
    pub dbgmcu: u32,
    pub hsi_hz: u32,
}

pub struct Rig {
    pub board: Board,
    pub map: Map,
}

pub fn pin(name: &str) -> Pin {
    name.parse().unwrap()
}

/// An image whose every vector but reset leads to `bx lr`.
pub fn program(code: &[u16]) -> Vec<u8> {
    let mut vectors = [FLASH + 0x201; 128];
    (vectors[0], vectors[1]) = (RAM + 0x1000, FLASH + 0x203);
    let code = [0x4770].iter().chain(code).flat_map(|half: &u16| half.to_le_bytes());
    vectors.iter().flat_map(|vector| vector.to_le_bytes()).chain(code).collect()
}

impl Rig {
    /// A board that nobody has spoken to.
    pub fn unconnected(device: &str, options: &str) -> Rig {
        let board = Board::new(Some(device), format!("lock-step,{options}").parse().unwrap()).unwrap();
        let (rcc_csr, gpioa, gpioa_gate, apb1_enable, dbgmcu, hsi_hz) = match &board.device()[5..7] {
            "F1" => (0x4002_1024, 0x4001_0800, (0x4002_1018, 2), 0x4002_101C, 0xE004_2000, 8_000_000),
            "F4" => (0x4002_3874, 0x4002_0000, (0x4002_3830, 0), 0x4002_3840, 0xE004_2000, 16_000_000),
            "G0" => (0x4002_1060, 0x5000_0000, (0x4002_1034, 0), 0x4002_103C, 0x4001_5800, 16_000_000),
            _ => (0x4002_1094, 0x4800_0000, (0x4002_104C, 0), 0x4002_1058, 0xE004_2000, 16_000_000),
        };
        Rig { board, map: Map { rcc_csr, gpioa, gpioa_gate, apb1_enable, dbgmcu, hsi_hz } }
    }

    pub fn running(device: &str, options: &str, code: &[u16]) -> Rig {
        let rig = Rig::unconnected(device, options);
        rig.board.load_flash(FLASH, &program(code)).unwrap();
        rig.connect().unwrap();
        rig
    }

    pub fn new(device: &str) -> Rig {
        Rig::running(device, "", SPIN)
    }

    pub fn send(&self, request: &[u8]) -> Vec<u8> {
        self.board.exchange(request).unwrap()
    }

    /// Switches to SWD and powers the debug port up. Gives DPIDR.
    pub fn connect(&self) -> Result<u32, u8> {
        assert_eq!(self.send(&[0x02, 1]), [0x02, 1]);
        let sequence = [&[0x12, 136][..], &[0xFF; 7], &[0x9E, 0xE7], &[0xFF; 7], &[0]].concat();
        assert_eq!(self.send(&sequence), [0x12, 0]);
        // The H5's core is behind its second access port.
        let port = u32::from(self.board.device().starts_with("STM32H5")) << 24;
        Ok(self.transfer(&[(READ_DPIDR, None), (0x00, Some(0x1E)), (0x08, Some(port)), (0x04, Some(0x5000_0000))])?[0])
    }

    /// One DAP_Transfer: the words read, or the acknowledge that ended it.
    pub fn transfer(&self, requests: &[(u8, Option<u32>)]) -> Result<Vec<u32>, u8> {
        let mut packet = vec![0x05, 0, requests.len() as u8];
        for (request, word) in requests {
            packet.push(*request);
            packet.extend(word.iter().flat_map(|word| word.to_le_bytes()));
        }
        let response = self.send(&packet);
        if response[2] != 1 {
            return Err(response[2]);
        }
        assert_eq!(usize::from(response[1]), requests.len());
        Ok(words(&response[3..]))
    }

    /// Accesses of `bytes` each, all at one instant. `None` reads. A fault is cleared afterwards.
    pub fn access(&self, bytes: u32, accesses: &[(u32, Option<u32>)]) -> Result<Vec<u32>, u8> {
        let mut requests = vec![(WRITE_CSW, Some(0x2300_0000 | bytes.ilog2()))];
        for &(address, value) in accesses {
            let in_lane = value.map(|value| value << (8 * (address & 3)));
            requests
                .extend([(WRITE_TAR, Some(address)), (if value.is_some() { WRITE_DRW } else { READ_DRW }, in_lane)]);
        }
        self.transfer(&requests).inspect_err(|&refusal| {
            if refusal == FAULT {
                self.send(&[0x08, 0, 0x1E, 0, 0, 0]);
            }
        })
    }

    pub fn try_read(&self, address: u32) -> Result<u32, u8> {
        self.access(4, &[(address, None)]).map(|words| words[0])
    }

    #[track_caller]
    pub fn read(&self, address: u32) -> u32 {
        self.try_read(address).unwrap()
    }

    #[track_caller]
    pub fn write(&self, address: u32, value: u32) {
        self.write_all(&[(address, value)]);
    }

    #[track_caller]
    pub fn write_all(&self, writes: &[(u32, u32)]) {
        self.access(4, &writes.iter().map(|&(address, value)| (address, Some(value))).collect::<Vec<_>>()).unwrap();
    }

    pub fn set_bit(&self, (register, bit): (u32, u32)) {
        self.write(register, self.read(register) | 1 << bit);
    }

    pub fn enable_on_apb1(&self, bit: u32) {
        self.set_bit((self.map.apb1_enable, bit));
    }

    /// Gives a pin of port A, below 8, to a peripheral. On the F1 an input stays as it is.
    pub fn route(&self, number: u32, function: u32, is_output: bool) {
        self.set_bit(self.map.gpioa_gate);
        let replace = |offset: u32, width: u32, value: u32| {
            let (register, shift) = (self.map.gpioa + offset, width * number);
            self.write(register, self.read(register) & !(((1 << width) - 1) << shift) | value << shift);
        };
        if !self.board.device().starts_with("STM32F1") {
            replace(0x20, 4, function);
            replace(0x00, 2, 2);
        } else if is_output {
            replace(0x00, 4, 0xB);
        }
    }

    /// Gives pins to a peripheral, on a chip whose ports have MODER and are already clocked.
    pub fn alternate(&self, gpioa: u32, names: &[&str], function: u32) {
        for Pin { port, number } in names.iter().map(|name| pin(name)) {
            let (port, number) = (gpioa + 0x400 * u32::from(port), u32::from(number));
            for (register, shift, mask, value) in
                [(port + 0x20 + number / 8 * 4, number % 8 * 4, 15, function), (port, 2 * number, 3, 2)]
            {
                self.write(register, self.read(register) & !(mask << shift) | value << shift);
            }
        }
    }

    pub fn join(&self, pairs: &[(&str, &str)]) {
        self.board.with_bench(|_, pins| pairs.iter().for_each(|(one, other)| pins.join(pin(one), pin(other))));
    }

    /// What has been reported as having no model, in alphabetical order.
    pub fn gaps(&self) -> Vec<String> {
        let mut names: Vec<_> = self.board.observations().unmodelled.iter().map(|used| used.gap.to_string()).collect();
        names.sort();
        names
    }

    pub fn fit(&self, parts: serde_json::Value) {
        self.board.fit_circuit(&serde_json::from_value(serde_json::json!({"parts": parts})).unwrap()).unwrap();
        self.board.restart_observations();
    }

    pub fn halt(&self) {
        self.write(DHCSR, 0xA05F_0003);
    }

    pub fn system_reset(&self) {
        self.write(0xE000_ED0C, 0x05FA_0004);
    }

    pub fn pull_nrst(&self, is_low: bool) {
        self.send(&[0x10, if is_low { 0 } else { 0x80 }, 0x80, 0, 0, 0, 0]);
    }

    pub fn is_pending(&self, interrupt: u32) -> bool {
        self.read(NVIC_ISPR + interrupt / 32 * 4) >> (interrupt % 32) & 1 == 1
    }

    pub fn pc(&self) -> u32 {
        self.board.with_cpu(|cpu| cpu.register(15))
    }

    pub fn wait_ms(&self, milliseconds: u64) {
        self.board.run_for(Duration::from_millis(milliseconds));
    }

    pub fn level(&self, name: &str) -> bool {
        self.board.with_bench(|_, pins| pins.level(pin(name)))
    }

    /// Looks at a pin `count` times, `step` microseconds apart. Gives each change: its step and the new level.
    pub fn edges(&self, name: &str, count: u64, step: u64) -> Vec<(u64, bool)> {
        // Half a step in, no sample falls on an edge.
        self.board.run_for(Duration::from_nanos(step * 500));
        let mut level = self.level(name);
        let look = |index| {
            self.board.run_for(Duration::from_micros(step));
            let new = self.level(name);
            (new != std::mem::replace(&mut level, new)).then_some((index, new))
        };
        (1..=count).filter_map(look).collect()
    }

    pub fn drive(&self, name: &str, level: Option<bool>) {
        self.board.with_bench(|_, pins| pins.drive(pin(name), level));
    }
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(4).map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect()
}
