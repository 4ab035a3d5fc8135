//! What a command costs: its USB transfers and its SWD clocks. A board in lock step runs for that long.

use std::time::{Duration, Instant};

use sim::{Board, LinkFault, Pace, Wires};

use crate::model::Model;

/// One transfer's turnaround and one byte's time, at full speed and at high speed.
const FULL_SPEED: (Duration, Duration) = (Duration::from_micros(250), Duration::from_nanos(1000));
const HIGH_SPEED: (Duration, Duration) = (Duration::from_micros(125), Duration::from_nanos(25));
const CLOCKS_PER_TRANSFER: u64 = 46;
/// A longer pause of the host's counts as this long, so that the board catches up well within a command's time-out.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// What has passed through a probe.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub commands: u64,
    /// The modelled time of those commands.
    pub time: Duration,
    pub longest_command: Duration,
    /// The most bytes that one command carried in either direction.
    pub largest_command: usize,
    /// The SWD clock of the last command.
    pub clock_khz: u32,
}

/// What the host sent, for the cable to tell a poll from new work.
pub enum Sent<'a> {
    Command(&'a [u8]),
    /// A request for the last command's status, which belongs to that command.
    Enquiry(&'a [u8]),
}

pub struct Cable {
    pub board: Board,
    pub traffic: Traffic,
    is_lock_step: bool,
    speed: (Duration, Duration),
    last: (Vec<u8>, Instant),
}

impl Cable {
    pub fn new(model: &Model, board: Board) -> Cable {
        let is_lock_step = board.options().pace == Pace::LockStep;
        let speed = if model.is_high_speed { HIGH_SPEED } else { FULL_SPEED };
        Cable { board, traffic: Traffic::default(), is_lock_step, speed, last: (Vec::new(), Instant::now()) }
    }

    /// Runs a command that came in `transfers` transfers, and returns its answers, which are one transfer each.
    ///
    /// The host is taken to be infinitely fast, except that it may rest between two equal commands, as when it polls.
    pub fn carry(
        &mut self,
        sent: Sent,
        transfers: usize,
        command: impl FnOnce(&mut Wires) -> Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>, LinkFault> {
        let (Sent::Command(bytes) | Sent::Enquiry(bytes)) = sent;
        if let Sent::Command(_) = sent
            && std::mem::replace(&mut self.last.0, bytes.into()) == bytes
        {
            self.pass(self.last.1.elapsed().min(LONGEST_PAUSE));
        }
        let (answers, clocks, hz) = self.board.with_wires(|wires| {
            let before = wires.transfers();
            (command(wires), CLOCKS_PER_TRANSFER * (wires.transfers() - before), wires.clock_hz())
        })?;
        let answered = answers.iter().map(Vec::len).sum::<usize>();
        let time = self.speed.0 * (transfers + answers.len()) as u32
            + self.speed.1 * (bytes.len() + answered) as u32
            + Duration::from_nanos(clocks * 1_000_000_000 / u64::from(hz));
        self.pass(time);
        let traffic = &mut self.traffic;
        traffic.commands += 1;
        traffic.time += time;
        traffic.longest_command = traffic.longest_command.max(time);
        traffic.largest_command = traffic.largest_command.max(bytes.len()).max(answered);
        traffic.clock_khz = hz / 1000;
        self.last.1 = Instant::now();
        Ok(answers)
    }

    fn pass(&self, time: Duration) {
        if self.is_lock_step {
            self.board.run_for(time);
        }
    }
}
