//! Passing time for someone who waits on the board: as fast as the host can, and only until there is news.
//!
//! The board is looked at on a schedule in its own time, so where a wait stops does not depend on the host.

use crate::board::Board;
use crate::cpu::State;
use crate::machine::Machine;
use crate::pace::Paced;
use crate::signals::PowerMode;
use crate::time::Time;

/// After a halt the next one may follow at once, as when semihosting prints a character at a time.
const SOONEST_LOOK: Time = Time::from_micros(31);
/// After a watched word has changed, a ring may be filling.
const PROMPT_LOOK: Time = Time::from_micros(249);
/// Just short of a millisecond, so that looks do not keep step with the firmware's tick.
const LATEST_LOOK: Time = Time::from_micros(997);
/// The most instructions that are run without releasing the lock.
const CHUNK_WORK: u64 = 500_000;

/// While one is held, a board of the default pace leaves the wall clock, and its time passes only when asked to.
pub struct Hurry(Board);

/// While one is held, each packet lets time pass, for a debugger that polls code which it has started itself.
pub struct Polled(Board);

/// What a debugger or a terminal would notice.
#[derive(PartialEq)]
struct Signs {
    halts: u64,
    resets: u64,
    locked_up: usize,
    is_in_standby: bool,
    is_reachable: bool,
    serial_bytes: u64,
    traced_bytes: usize,
    watched: Vec<Option<u32>>,
}

impl Signs {
    fn of(machine: &mut Machine, watched: &[u32]) -> Signs {
        let watched = watched.iter().map(|&address| machine.peek(address)).collect();
        let cpu = &machine.state.cpu;
        let cores = || [cpu].into_iter().chain(machine.state.other_core.as_ref().map(|other| &other.cpu));
        Signs {
            halts: cores().map(|cpu| cpu.halt_count()).sum(),
            resets: machine.logs.resets,
            locked_up: cores().filter(|cpu| cpu.state() == State::LockedUp).count(),
            is_in_standby: machine.state.soc.wires.power_mode == PowerMode::Standby,
            is_reachable: machine.answers_swd(),
            serial_bytes: machine.logs.serial.end(),
            traced_bytes: cpu.tapped_itm_bytes(),
            watched,
        }
    }
}

impl Board {
    pub fn hurry(&self) -> Hurry {
        self.0.shared.with(|paced| paced.hurries += 1);
        Hurry(self.clone())
    }

    pub fn polled(&self) -> Polled {
        self.0.shared.with(|paced| paced.pollers += 1);
        Polled(self.clone())
    }

    /// Says that this board's debugger passes time itself, with [`Board::advance`], so that packets need not.
    pub fn expect_waits(&self) {
        self.0.shared.with(|paced| paced.expects_waits = true);
    }

    /// Whether time passes only when asked to.
    pub fn is_driven(&self) -> bool {
        self.0.shared.with(|paced| !paced.follows_wall_clock())
    }

    /// Runs until `end`, until there is news for a debugger or a terminal, or until `goes_on` says no.
    /// A change to one of the `watched` words of RAM is news too.
    pub fn advance(&self, end: Time, watched: &[u32], goes_on: &dyn Fn() -> bool) {
        let before = self.0.shared.with(|paced| Signs::of(&mut paced.machine, watched));
        let mut next_look = None;
        while !self.0.shared.with(|paced| paced.advance(end, &mut next_look, &before, watched)) && goes_on() {}
    }
}

impl Paced {
    /// One chunk of [`Board::advance`]. True once that is over.
    fn advance(&mut self, end: Time, next_look: &mut Option<Time>, before: &Signs, watched: &[u32]) -> bool {
        let mut work = CHUNK_WORK;
        while self.machine.now() < end {
            let stop = *next_look.get_or_insert_with(|| {
                let wakes = self.machine.next_activity().unwrap_or(end);
                end.min(wakes.max(self.machine.now()) + self.between_looks)
            });
            if !self.run_until(stop, &mut work) {
                return false;
            }
            *next_look = None;
            let signs = Signs::of(&mut self.machine, watched);
            self.between_looks = match () {
                () if signs.halts != before.halts => SOONEST_LOOK,
                () if signs.watched != before.watched => PROMPT_LOOK,
                () => (self.between_looks + self.between_looks).clamp(SOONEST_LOOK, LATEST_LOOK),
            };
            if signs != *before {
                break;
            }
        }
        true
    }
}

impl Drop for Hurry {
    fn drop(&mut self) {
        self.0.0.shared.with(Paced::end_hurry);
    }
}

impl Drop for Polled {
    fn drop(&mut self) {
        self.0.0.shared.with(|paced| paced.pollers -= 1);
    }
}
