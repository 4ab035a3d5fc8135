//! How virtual time relates to the packets and to the wall clock.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::machine::Machine;
use super::options::Pace;
use super::probe::{LinkFault, Probe};
use super::time::Time;

/// For a debugger that cannot ask for time, a packet lets one USB frame pass, unless the core is too busy for that.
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
    /// How many hold a [`crate::Hurry`], and how many a [`crate::Polled`].
    pub hurries: u32,
    pub pollers: u32,
    pub expects_waits: bool,
    pub between_looks: Time,
}

pub struct Shared {
    state: Mutex<Paced>,
    woken: Condvar,
}

impl Shared {
    pub fn new(machine: Machine, probe: Probe, pace: Pace) -> Shared {
        let anchor = (Instant::now(), machine.now());
        let paced = Paced {
            machine,
            probe,
            pace,
            anchor,
            thread_wakes: Time::ZERO,
            is_closed: false,
            hurries: 0,
            pollers: 0,
            expects_waits: false,
            between_looks: Time::from_micros(1),
        };
        Shared { state: Mutex::new(paced), woken: Condvar::new() }
    }

    /// Works on the board at the present time.
    pub fn with<R>(&self, action: impl FnOnce(&mut Paced) -> R) -> R {
        let mut paced = self.state.lock();
        if paced.follows_wall_clock() {
            paced.follow_wall_clock();
        }
        let result = action(&mut paced);
        if paced.follows_wall_clock()
            && paced.machine.next_activity().is_some_and(|at| at + LEAST_REST.into() < paced.thread_wakes)
        {
            self.woken.notify_one();
        }
        MutexGuard::unlock_fair(paced);
        result
    }

    /// The body of the board's own thread.
    pub fn keep_pace(&self) {
        let mut paced = self.state.lock();
        while !paced.is_closed {
            if paced.follows_wall_clock() && !paced.follow_wall_clock() {
                MutexGuard::bump(&mut paced);
                continue;
            }
            let due = paced.due();
            match paced.machine.next_activity().filter(|_| paced.follows_wall_clock()) {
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
    pub fn follows_wall_clock(&self) -> bool {
        self.pace == Pace::WallClock || self.pace == Pace::Hurried && self.hurries == 0
    }

    pub fn end_hurry(&mut self) {
        self.hurries -= 1;
        if self.pace == Pace::Hurried {
            self.restart_wall_clock();
        }
    }

    /// Makes the board's present time the one that is due now.
    pub fn restart_wall_clock(&mut self) {
        self.anchor = (Instant::now(), self.machine.now());
    }

    fn due(&self) -> Time {
        self.anchor.1 + self.anchor.0.elapsed().into()
    }

    /// Runs one slice towards the wall clock, and returns whether the board has caught up.
    fn follow_wall_clock(&mut self) -> bool {
        let due = self.due();
        let has_caught_up = self.run_until(due, &mut { SLICE_WORK });
        let furthest = self.machine.now() + MOST_LAG;
        if due > furthest {
            self.anchor = (Instant::now(), furthest);
        }
        has_caught_up
    }

    pub fn run_until(&mut self, end: Time, work: &mut u64) -> bool {
        let has_arrived = self.machine.run_until(end, work);
        self.probe.collect_trace(&mut self.machine);
        has_arrived
    }

    /// Answers a packet, and says how long the caller must wait for the answer.
    pub fn exchange(&mut self, request: &[u8]) -> Result<(Vec<u8>, Duration), LinkFault> {
        self.probe.admit()?;
        if !self.follows_wall_clock() && (self.pollers > 0 || !self.expects_waits) {
            self.run_until(self.machine.now() + LOCK_STEP, &mut { LOCK_STEP_WORK });
        }
        let start = self.machine.now();
        let response = self.probe.answer(request, &mut self.machine);
        let waited = if self.follows_wall_clock() { self.machine.now() - self.due().max(start) } else { Time::ZERO };
        Ok((response, self.probe.link().latency + Duration::from(waited)))
    }
}
