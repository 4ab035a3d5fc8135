//! The backup registers and tamper inputs of BKP (RM0008, chapter 6) and TAMP (RM0440, "Tamper and backup registers").

use super::{DomainWatch, Tamper, Waker, wake};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::pins::{Edge, Pin};
use crate::signals::Interrupts;

const BKP_CR: u32 = 0x30;
const BKP_CSR: u32 = 0x34;
const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const FLTCR: u32 = 0x0C;
const IER: u32 = 0x2C;
const SR: u32 = 0x30;
const MISR: u32 = 0x34;
const SCR: u32 = 0x3C;
const COUNTR: u32 = 0x40;
const ERASE: Field = Field::bit(CR2, 23);
const UNMODELLED: [(Field, &str); 2] =
    [(Field::new(CR1, 3, 5), "tamper inputs above 3"), (Field::new(0x10, 0, 8), "active tamper detection")];

#[derive(Clone, Copy, PartialEq)]
pub enum BackupVersion {
    Bkp,
    Tamp,
}

#[derive(Clone, PartialEq)]
pub struct BackupRegisters {
    version: BackupVersion,
    length: u32,
    pins: [Pin; 3],
    registers: Registers,
    flags: u32,
    watch: DomainWatch,
}

impl BackupRegisters {
    pub(super) fn new(version: BackupVersion, length: u32, pins: [Pin; 3]) -> BackupRegisters {
        let registers = Registers::open(length);
        BackupRegisters { version, length, pins, registers, flags: 0, watch: DomainWatch::default() }
    }

    fn tampers(&self) -> Vec<Tamper> {
        let get = |offset| self.registers.get(offset);
        let (enables, triggers, keeps, is_filtered) = match self.version {
            BackupVersion::Bkp => (get(BKP_CR) & 1, get(BKP_CR) >> 1, 0, false),
            BackupVersion::Tamp => (get(CR1), get(CR2) >> 24, get(CR2), field(get(FLTCR), 3, 2) != 0),
        };
        let tamper = |(number, pin)| Tamper {
            number,
            pin,
            trigger: is_set(triggers, number),
            is_filtered,
            erases: !is_set(keeps, number),
        };
        (0..).zip(self.pins).map(tamper).filter(|it| is_set(enables, it.number)).collect()
    }

    fn erase(&mut self) {
        let data = match self.version {
            BackupVersion::Bkp => [0x04..0x2C, 0x40..self.length],
            BackupVersion::Tamp => [0..0, 0x100..self.length],
        };
        data.into_iter().flat_map(|range| range.step_by(4)).for_each(|offset| self.registers.set(offset, 0));
    }

    fn interrupting(&self) -> u32 {
        match self.version {
            BackupVersion::Bkp => self.flags >> 1 & self.registers.get(BKP_CSR) >> 2,
            BackupVersion::Tamp => self.flags & self.registers.get(IER),
        }
    }

    fn detect(&mut self, edge: Option<Edge>, cx: &mut Context) {
        let tampers = self.tampers();
        for tamper in tampers.iter().filter(|it| it.trips(edge, cx)) {
            // BKP has a flag for the event and one for its interrupt.
            self.flags |= if self.version == BackupVersion::Bkp { 3 } else { 1 << tamper.number };
            if tamper.erases {
                self.erase();
            }
        }
        cx.watch(&tampers.iter().map(|it| it.pin).collect::<Vec<_>>());
        wake(Waker::Tamper, self.interrupting() != 0, cx);
    }
}

impl Behaviour for BackupRegisters {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match (self.version, offset) {
            (BackupVersion::Bkp, BKP_CSR) => self.registers.get(offset) & 4 | self.flags << 8,
            (BackupVersion::Bkp, _) => self.registers.get(offset) & 0xFFFF,
            (_, SR) => self.flags,
            (_, MISR) => self.interrupting(),
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match (self.version, offset) {
            _ if !cx.wires.backup_is_writable => return,
            (BackupVersion::Bkp, _) => {
                self.flags &= !if offset == BKP_CSR { data.value } else { 0 };
                self.registers.write(offset, data);
            }
            (_, SCR) => self.flags &= !data.value,
            (_, COUNTR) => self.registers.set(COUNTR, self.registers.get(COUNTR).saturating_add(1)),
            _ => {
                self.registers.write(offset, data);
                cx.report_if_set(&UNMODELLED, offset, data);
                if self.registers.is_set(ERASE) {
                    self.registers.set_field(ERASE, false);
                    self.erase();
                }
            }
        }
        self.detect(None, cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.watch.was_reset(cx) {
            (self.registers, self.flags) = (Registers::open(self.length), 0);
            self.detect(None, cx);
        }
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        self.detect(Some(edge), cx);
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.interrupting() != 0).into())
    }
}
