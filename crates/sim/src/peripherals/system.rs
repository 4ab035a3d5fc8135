//! The system blocks that do nothing that firmware can observe beyond a few flags, and the backup RAM.

use super::rules::Ruled;
use super::{Behaviour, Context, Field, Registers, Write};
use crate::device::{Fit, Spec};
use crate::observations::ResetCause;
use crate::signals::{Clock, Interrupts};
use crate::time::Time;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let length = spec.instance.size;
    let fit = match spec.kind {
        "bkpsram" => Fit::new(BackupRam(Registers::open(length))),
        "vrefbuf" => Fit::new(SystemBlock::new(spec, 8)).spanning(8),
        // Only a few of the bus matrix's registers are ever written, and none is read back.
        "interconnect" => Fit::new(SystemBlock::new(spec, 0)),
        "art" | "crs" | "dcache" | "gtzc" | "icache" | "octospim" | "ramcfg" | "ramecc" | "trace" => {
            Fit::new(SystemBlock::new(spec, length)).interrupts(&["GLOBAL"])
        }
        _ => return None,
    };
    Some(fit.clocked_by(Clock::Bus))
}

#[derive(Clone, PartialEq)]
pub struct SystemBlock {
    at_reset: Ruled,
    ruled: Ruled,
    /// Each flag that can interrupt, with its enable.
    causes: Vec<(Field, Field)>,
    ignored: Vec<(Field, &'static str)>,
}

impl SystemBlock {
    fn new(spec: &Spec, length: u32) -> SystemBlock {
        let ruled = Ruled::new(spec, length);
        let causes = ["BSYEND", "CMDEND"].map(|it| (spec.field(&format!("{it}F")), spec.field(&format!("{it}IE"))));
        let lack = |(_, name, field): (_, &str, _)| match name {
            "REN" => Some((field, "remapped regions")),
            "HITMEN" | "MISSMEN" | "RHITMEN" | "RMISSMEN" | "WHITMEN" | "WMISSMEN" => Some((field, "monitors")),
            "SYNCOKIE" => Some((field, "interrupts")),
            "SRAMER" => Some((field, "erasing RAM")),
            "ECCE" => Some((field, "error correction")),
            _ => None,
        };
        SystemBlock {
            at_reset: ruled.clone(),
            ruled,
            causes: causes.into(),
            ignored: spec.fields().filter_map(lack).collect(),
        }
    }
}

impl Behaviour for SystemBlock {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.ruled.registers.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.ruled.write(offset, data);
        cx.report_if_set(&self.ignored, offset, data);
        if cx.spec().kind == "gtzc" {
            cx.report_ignored("security filters");
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.ruled = self.at_reset.clone();
    }

    fn interrupts(&self) -> Interrupts {
        let registers = &self.ruled.registers;
        Interrupts(self.causes.iter().any(|&(flag, enable)| registers.is_set(flag) && registers.is_set(enable)).into())
    }
}

/// It outlasts every reset, and Standby.
#[derive(Clone, PartialEq)]
pub struct BackupRam(Registers);

impl Behaviour for BackupRam {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.0.get(offset)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        self.0.write(offset, data);
    }

    fn reset(&mut self, cx: &mut Context) {
        if cx.wires.resetting == Some(ResetCause::PowerOn) {
            self.0 = Registers::open(cx.spec().instance.size);
        }
    }
}
