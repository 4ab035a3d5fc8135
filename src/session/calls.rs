//! What can be asked of a session. Each call is routed to the part that does the work.

use std::path::Path;
use std::sync::atomic::Ordering;

use schemars::JsonSchema;
use serde::Serialize;

use super::cores;
use super::restart;
use super::{Others, Session, access, connect, flashing};
use crate::analysis::dump;
use crate::analysis::fault::{self, Diagnosis};
use crate::analysis::value::{Context, FrameContext};
use crate::chip::cortex_m::CoreRegister;
use crate::console::{self, Link, Reader};
use crate::firmware::image::Image;
use crate::flash::{Comparison, Flashed, Plan, Start};
use crate::probe::Width;
use crate::run_control::breakpoints::{Access, Comparators, Listed, Request};
use crate::run_control::step::StepMode;
use crate::run_control::{Reason, State, Stop};
use base::{AddressRange, Job, Result};

/// What callers are told about a session.
#[derive(Serialize, JsonSchema)]
pub struct Description {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elf_path: Option<String>,
    /// Whether flash holds the ELF. Absent if that is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_matches: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_difference: Option<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frozen_while_halted: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<console::ConsoleStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Session {
    pub fn describe(&self) -> Description {
        let is_outdated = self.programs.application().is_some_and(|program| program.is_outdated());
        let outdated =
            is_outdated.then(|| "The ELF file has changed since it was loaded. Flash it to use the new one.".into());
        let unfinished = self.flash.unfinished_journal.as_ref().map(|journal| {
            format!(
                "An earlier flash of this board did not finish. Flash again, or delete {} if another program has \
                 flashed it since.",
                journal.display()
            )
        });
        Description {
            elf_path: self.programs.application().map(|program| self.settings.roots.display(program.path())),
            image_matches: self.flash.comparison.as_ref().and_then(Comparison::verdict),
            image_difference: self.flash.comparison.clone().filter(|comparison| !comparison.is_equal()),
            frozen_while_halted: self.link().map(|link| link.frozen.clone()).unwrap_or_default(),
            console: (self.core.consoles.is_wanted && !self.is_dump()).then(|| self.core.consoles.reader.status()),
            notes: self
                .notes
                .iter()
                .chain(&self.flash.contradiction)
                .cloned()
                .chain(unfinished)
                .chain(outdated)
                .chain(self.programs.missing_debug_files())
                .collect(),
        }
    }

    pub fn halt(&mut self) -> Result<()> {
        self.control()?.halt()
    }

    pub fn resume(&mut self) -> Result<()> {
        self.control()?.resume()
    }

    /// Starts a step. Its end is published like any other stop.
    pub fn step(&mut self, mode: StepMode) -> Result<()> {
        self.control()?.step(mode)
    }

    /// Resumes, to stop at `place` at the latest.
    pub fn run_to(&mut self, place: &str) -> Result<()> {
        self.control()?.run_to(place)
    }

    /// Has a simulated board `go_back` in time, and publishes `stop` there. `mark` notes that in the console.
    pub fn rewind(&mut self, go_back: impl FnOnce(), mark: &str, hidden_frames: usize, stop: Stop) -> Result<()> {
        self.control()?.rewind(go_back, mark, hidden_frames, stop)
    }

    /// Resets the chip. With `halt` this core stays at its reset vector, and any other runs.
    pub fn reset(&mut self, halt: bool) -> Result<()> {
        self.control()?.prepare_to_reset(halt)?;
        cores::restarting(self, !halt, Others::Run, |session| restart::restart(session, "reset"))
    }

    /// Runs `work` on a halted core. One that was running is resumed afterwards.
    pub fn paused<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_dump() || !self.control()?.pause()? {
            return work(self);
        }
        let result = work(self);
        let resumed = self.control().and_then(|mut control| control.unpause());
        result.and_then(|value| resumed.map(|()| value))
    }

    /// Whether the core stands at a stop that nobody has been told of. Running on would hide it.
    pub fn take_unseen_stop(&mut self) -> bool {
        let is_news = self.core.run.stop().is_some_and(|stop| stop.reason != Reason::Reset);
        let is_unseen = self.published.is_stop_unseen.swap(false, Ordering::Relaxed) && is_news && self.is_halted();
        if is_unseen {
            let note = "It had already stopped here, and was not resumed. Call again to run on.";
            self.core.run.amend_stop(|stop| _ = stop.note.get_or_insert(note.into()));
        }
        is_unseen
    }

    /// Sets a breakpoint at all of its places, or at none.
    pub fn set_breakpoint(&mut self, request: Request) -> Result<Listed> {
        self.control()?.set_breakpoint(request)
    }

    /// Changes a breakpoint, which keeps its number and its count of hits.
    pub fn change_breakpoint(&mut self, number: u32, change: impl FnOnce(&mut Request)) -> Result<Listed> {
        self.control()?.change_breakpoint(number, change)
    }

    /// Clears one breakpoint or all of them, and returns the numbers.
    pub fn clear_breakpoints(&mut self, number: Option<u32>) -> Result<Vec<u32>> {
        self.control()?.clear_breakpoints(number)
    }

    pub fn list_breakpoints(&mut self) -> Result<(Vec<Listed>, Comparators)> {
        Ok(self.control()?.list_breakpoints())
    }

    pub fn has_comparator_for(&mut self, address: u32) -> Result<bool> {
        Ok(self.control()?.target.core.comparator_reaches(address))
    }

    /// Takes the symbols of a further image. The application's own are there already.
    pub fn add_program(&mut self, program: std::sync::Arc<crate::firmware::Program>) {
        if self.programs.application().is_none_or(|application| application.path() != program.path()) {
            self.core.programs.add(program);
        }
    }

    /// Whether the core is in a fault's handler. That needs no halt, and shows a crash from before we attached.
    pub fn is_handling_fault(&mut self) -> Result<bool> {
        self.control()?.target.is_handling_fault()
    }

    pub fn diagnose(&mut self) -> Result<Diagnosis> {
        if self.is_dump() {
            let (programs, chip) = (self.programs.clone(), self.chip.clone());
            return fault::diagnose(self, &programs, &chip);
        }
        let diagnose = |session: &mut Self| session.control()?.diagnose();
        // The fault registers tell the cause even of a core that may not be halted.
        if self.settings.policy.may_halt() { self.paused(diagnose) } else { diagnose(self) }
    }

    /// Sets a hidden breakpoint that notes its first hit and lets the core run on.
    pub fn set_tripwire(&mut self, address: u32) -> Result<()> {
        self.control()?.set_tripwire(address, None)
    }

    /// Takes the tripwire out, and says whether it had been hit.
    pub fn clear_tripwire(&mut self) -> Result<bool> {
        self.control()?.clear_tripwire()
    }

    /// Makes each core at its reset vector wait for us at its first RTT write, before a burst can overrun the buffer.
    pub fn catch_first_rtt_writes(&mut self) {
        // With no comparator free, polling finds the channel a little later, and warns of what was lost.
        let _ = self.on_each(|core| match core.core.consoles.reader.word_to_catch() {
            Some(address) if core.is_halted() => core.control()?.set_tripwire(address, Some(Access::Write)),
            _ => Ok(()),
        });
    }

    /// Saves a dump, with the `extra` memory. A running core is halted meanwhile.
    pub fn write_dump(&mut self, path: &Path, extra: &[AddressRange], job: &Job) -> Result<dump::Written> {
        let request = dump::Request { simulated: self.is_simulated(), extra };
        cores::with_all_cores(self, Others::StayHalted, |session| {
            session.paused(|session| {
                let paused = session.on_others(|other| match other.status().state {
                    State::NotStarted => Ok(()),
                    _ => other.control()?.pause().map(drop),
                });
                let captured = paused.and_then(|()| session.capture(&request, job));
                let resumed = session.on_others(|other| other.control()?.unpause());
                captured.and_then(|capture| resumed.and_then(|()| capture.write(path)))
            })
        })
    }

    /// Reads a dump from cores that are all halted.
    fn capture(&mut self, request: &dump::Request, job: &Job) -> Result<dump::Capture> {
        let (programs, chip) = (self.programs.clone(), self.chip.clone());
        let mut capture = dump::Capture::of(self, &programs, &chip, request, job)?;
        self.on_others(|other| {
            let (programs, chip) = (other.programs.clone(), other.chip.clone());
            if other.status().state == State::NotStarted {
                Ok(())
            } else {
                capture.add_core(other, &programs, &chip, job)
            }
        })?;
        Ok(capture)
    }

    pub fn with_console<T>(&mut self, work: impl FnOnce(&mut Reader, &mut dyn Link) -> Result<T>) -> Result<T> {
        let mut control = self.control()?;
        control.consoles.with_reader(&mut control.target.core, work)
    }

    /// Reads memory for a person to see, with the likely cause if that fails.
    pub fn read_memory(&mut self, address: u32, length: usize) -> Result<Vec<u8>> {
        flashing::read_explained(self, address, length)
    }

    pub fn read_word_or_none(&mut self, address: u32) -> Option<u32> {
        self.read_sized(address, Width::Word).ok()
    }

    /// One guarded access of exactly this width. It is not read back.
    pub fn write_sized(&mut self, address: u32, width: Width, value: u32) -> Result<()> {
        access::write_guarded(self, address, &value.to_le_bytes()[..width.bytes() as usize])
    }

    /// A guarded write, read back unless reading has a side effect.
    pub fn write_memory(&mut self, address: u32, bytes: &[u8], job: &Job) -> Result<access::Written> {
        access::write_memory(self, address, bytes, job)
    }

    /// A guarded write to a register of the halted core. Returns what it reads back as.
    pub fn write_register(&mut self, register: CoreRegister, value: u32) -> Result<u32> {
        self.control()?.write_register(register, value)
    }

    pub fn call_function(&mut self, call: crate::analysis::Call, job: &Job) -> Result<crate::analysis::Returned> {
        let clock = self.clock().clone();
        self.control()?.call(call, &clock, job)
    }

    /// The address that a number or an expression names.
    pub fn address_of(&mut self, text: &str) -> Result<u32> {
        access::address_of(self, text)
    }

    /// The innermost frame, or none while the core runs.
    pub fn frame(&mut self) -> Result<Option<FrameContext>> {
        access::frame(self)
    }

    /// Evaluates in the innermost frame, or among the globals while the core runs.
    pub fn in_frame<T>(&mut self, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        access::in_frame(self, work)
    }

    /// Checks that `image` can go onto the chip that is really there, and says where. It changes nothing.
    pub fn plan_flash(&mut self, image: &Image) -> Result<Plan> {
        flashing::plan_flash(self, image)
    }

    /// Like [`Session::plan_flash`], for erasing `range` or all of flash.
    pub fn plan_erase(&mut self, range: Option<AddressRange>) -> Result<Plan> {
        flashing::plan_erase(self, range)
    }

    pub fn flash(&mut self, image: &Image, start: Start, job: &Job) -> Result<Flashed> {
        self.stop_checks();
        cores::with_all_cores(self, Others::Run, |session| flashing::flash(session, image, start, job))
    }

    /// Erases exactly `range`: the rest of a sector that it only touches is put back.
    pub fn erase(&mut self, range: Option<AddressRange>, job: &Job) -> Result<Flashed> {
        self.stop_checks();
        cores::with_all_cores(self, Others::Run, |session| flashing::erase(session, range, job))
    }

    /// They know only the firmware that they were started for.
    fn stop_checks(&self) {
        self.link().and_then(|link| link.claim.simulator()).iter().for_each(|board| board.checks().stop());
    }

    pub fn verify(&mut self, image: &Image, job: &Job) -> Result<Comparison> {
        flashing::verify(self, image, job)
    }

    /// Lets go of a link that has failed, so that the next call makes a new one.
    pub fn drop_broken_link(&mut self) {
        connect::drop_broken_link(self);
    }

    /// Detaches and gives up the lease, so that another program can use the probe. The next call takes it back.
    pub fn release_probe(&mut self) -> Result<()> {
        connect::release_probe(self)
    }

    /// The memory operations that have gone through probe-rs's driver on this connection.
    #[cfg(feature = "internals")]
    pub fn driver_operations(&self) -> u64 {
        self.link().map_or(0, |link| link.driver_operations())
    }
}
