//! How virtual time relates to the packets and to the wall clock.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::machine::Machine;
use super::options::Pace;
use super::probe::{LinkFault, Probe};
use super::time::Time;

/// In lock step, a packet lets one USB frame pass, unless the core is too busy to get that far.
const LOCK_STEP: Time = Time::from_micros(1000);
const LOCK_STEP_WORK: u64 = 16_000;
/// The most instructions run without releasing the lock, when catching up with the wall clock.
const SLICE_WORK: u64 = 2000;
/// A board that falls further behind the wall clock than this does not try to make up the difference.
const MOST_LAG: Time = Time::from_micros(100_000);
/// The board's thread rests at least this long once it has caught up. Callers catch up for themselves.
const LEAST_REST: Duration = Duration::from_millis(4);

pub struct Paced {
    pub machine: Machine,
    pub probe: Probe,
    pace: Pace,
    /// An instant on the wall clock, and the virtual time that is due at it.
    anchor: (Instant, Time),
    /// When the resting thread will look again by itself. It is zero while the thread works.
    thread_wakes: Time,
    is_closed: bool,
}

pub struct Shared {
    state: Mutex<Paced>,
    woken: Condvar,
}

impl Shared {
    pub fn new(machine: Machine, probe: Probe, pace: Pace) -> Shared {
        let anchor = (Instant::now(), machine.now());
        let paced = Paced { machine, probe, pace, anchor, thread_wakes: Time::ZERO, is_closed: false };
        Shared { state: Mutex::new(paced), woken: Condvar::new() }
    }

    /// Works on the board at the present time.
    pub fn with<R>(&self, action: impl FnOnce(&mut Paced) -> R) -> R {
        let mut paced = self.state.lock();
        if paced.pace == Pace::WallClock {
            paced.follow_wall_clock();
        }
        let result = action(&mut paced);
        if paced.machine.next_activity().is_some_and(|at| at + LEAST_REST.into() < paced.thread_wakes) {
            self.woken.notify_one();
        }
        MutexGuard::unlock_fair(paced);
        result
    }

    /// The body of the board's own thread.
    pub fn keep_pace(&self) {
        let mut paced = self.state.lock();
        while !paced.is_closed {
            if !paced.follow_wall_clock() {
                MutexGuard::bump(&mut paced);
                continue;
            }
            let due = paced.due();
            match paced.machine.next_activity() {
                Some(at) => {
                    let rest = Duration::from(at - due).max(LEAST_REST);
                    paced.thread_wakes = due + rest.into();
                    self.woken.wait_for(&mut paced, rest);
                }
                None => {
                    paced.thread_wakes = Time::NEVER;
                    self.woken.wait(&mut paced);
                }
            }
            paced.thread_wakes = Time::ZERO;
        }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.woken.notify_one();
    }
}

impl Paced {
    fn due(&self) -> Time {
        self.anchor.1 + self.anchor.0.elapsed().into()
    }

    /// Runs one slice towards the wall clock, and returns whether the board has caught up.
    fn follow_wall_clock(&mut self) -> bool {
        let due = self.due();
        let has_caught_up = self.run_until(due, SLICE_WORK);
        let furthest = self.machine.now() + MOST_LAG;
        if due > furthest {
            self.anchor = (Instant::now(), furthest);
        }
        has_caught_up
    }

    pub fn run_until(&mut self, end: Time, mut work: u64) -> bool {
        let has_arrived = self.machine.run_until(end, &mut work);
        self.probe.collect_trace(&mut self.machine);
        has_arrived
    }

    /// Answers a packet, and says how long the caller must wait for the answer.
    pub fn exchange(&mut self, request: &[u8]) -> Result<(Vec<u8>, Duration), LinkFault> {
        self.probe.admit()?;
        if self.pace == Pace::LockStep {
            self.run_until(self.machine.now() + LOCK_STEP, LOCK_STEP_WORK);
        }
        let start = self.machine.now();
        let response = self.probe.answer(request, &mut self.machine);
        let waited = match self.pace {
            Pace::WallClock => self.machine.now() - self.due().max(start),
            Pace::LockStep => Time::ZERO,
        };
        Ok((response, self.probe.link().latency + Duration::from(waited)))
    }
}
