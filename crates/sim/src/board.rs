//! The handle through which everything outside the simulator reaches a board.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::device::Device;
use super::instruments::Bench;
use super::machine::{Activity, Machine, MachineState, ResetDriver};
use super::observations::Observations;
use super::options::{LinkOptions, Options, Pace};
use super::pace::Shared;
use super::pins::{Pin, Pins};
use super::probe::{LinkFault, Probe};
use super::time::Time;
use super::uart::{Attachment, Uart};
use crate::error::{Error, Result};

/// The most instructions that [`Board::run_for`] runs without releasing the lock.
const RUN_SLICE_WORK: u64 = 50_000;

/// A simulated chip with a CMSIS-DAP probe on it. Clones are the same board, which stops with the last of them.
#[derive(Clone)]
pub struct Board(pub(super) Arc<Handle>);

pub(super) struct Handle {
    pub(super) shared: Arc<Shared>,
    pub(super) device: &'static Device,
    options: Options,
}

impl PartialEq for Board {
    fn eq(&self, other: &Board) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl Board {
    /// A powered board with blank flash. The default device is the STM32F401RE.
    pub fn new(device: Option<&str>, options: Options) -> Result<Board> {
        let device = Device::find(device)?;
        let mut machine = Machine::new(device, options.clone());
        machine.restart_history();
        let board = Board::assemble(Probe::new(&machine), machine, options);
        if board.0.options.pace != Pace::LockStep {
            let shared = Arc::clone(&board.0.shared);
            thread::Builder::new()
                .name("simulated board".into())
                .spawn(move || shared.keep_pace())
                .map_err(|cause| Error::CannotStartThread(cause.to_string()))?;
        }
        Ok(board)
    }

    fn assemble(probe: Probe, machine: Machine, options: Options) -> Board {
        let device = machine.device();
        Board(Arc::new(Handle { shared: Arc::new(Shared::new(machine, probe, options.pace)), device, options }))
    }

    /// A separate board in lock step, in the state that this one is in now.
    pub fn fork(&self) -> Board {
        let (probe, machine) = self.0.shared.with(|paced| (paced.probe.clone(), paced.machine.fork()));
        Board::assemble(probe, machine, Options { pace: Pace::LockStep, ..self.0.options.clone() })
    }

    /// A copy of the board's state. It costs only the memory pages written since the last one.
    pub fn checkpoint(&self) -> MachineState {
        self.with_machine(Machine::checkpoint)
    }

    pub fn device(&self) -> &'static str {
        self.0.device.name
    }

    pub fn options(&self) -> Options {
        Options { link: self.0.shared.with(|paced| paced.probe.link()), ..self.0.options.clone() }
    }

    pub fn packet_size(&self) -> usize {
        self.0.options.packet_size
    }

    /// Answers one CMSIS-DAP packet. A stalled link says so at once, and the caller decides how long to wait.
    pub fn exchange(&self, request: &[u8]) -> Result<Vec<u8>, LinkFault> {
        let (response, delay) = self.0.shared.with(|paced| paced.exchange(request))?;
        if !delay.is_zero() {
            thread::sleep(delay);
        }
        Ok(response)
    }

    /// Plugs the probe in again. The link's counts start afresh.
    pub fn set_link(&self, link: LinkOptions) {
        self.0.shared.with(|paced| paced.probe.set_link(link));
    }

    /// Returns once so much virtual time has passed.
    pub fn run_for(&self, time: Duration) {
        let end = self.now() + time.into();
        while let left @ Time(1..) = end - self.now() {
            if self.is_driven() {
                self.0.shared.with(|paced| paced.run_until(end, &mut { RUN_SLICE_WORK }));
            } else {
                thread::sleep(left.into());
            }
        }
    }

    pub fn now(&self) -> Time {
        self.with_machine(|machine| machine.now())
    }

    pub fn observations(&self) -> Observations {
        self.with_machine(|machine| machine.observations())
    }

    /// Forgets what has been observed, so that the next [`Board::observations`] and [`Board::past`] are those of one run.
    pub fn restart_observations(&self) {
        self.with_machine(|machine| {
            let now = machine.now();
            machine.logs.recorder.restart(now);
            machine.cache.count_starts_at(machine.cache.starts.address);
            machine.restart_history();
        });
    }

    /// Fits this crystal, or with `None` that of the chip's usual board. RCC sees it from the next reset.
    /// The options `hse-hz` and `no-hse` take precedence, and then the circuit's.
    /// Returns the frequency in force, which is zero for no crystal.
    pub fn fit_crystal(&self, hz: Option<u32>) -> u32 {
        let named = self.0.options.hse_hz.or(self.with_machine(|machine| machine.state.soc.bench.crystal_hz)).or(hz);
        let hz = named.unwrap_or(self.0.device.family.hse_hz);
        self.with_machine(|machine| {
            (machine.state.soc.wires.crystal_hz, machine.state.soc.wires.crystal_is_assumed) = (hz, named.is_none());
            machine.history.was_lent = true;
        });
        hz
    }

    /// A terminal on one serial port, such as `USART2`, or on all of them.
    pub fn uart(&self, name: Option<&str>) -> Result<Uart> {
        let Some(name) = name else { return Ok(Uart::new(self.clone(), Attachment::Everything)) };
        let ports = self.serial_ports();
        let port = ports.iter().find(|port| port.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            Error::UnknownSerialPort { name: name.into(), device: self.device(), known: ports.clone() }
        })?;
        Ok(Uart::new(self.clone(), Attachment::Unit(port)))
    }

    /// A terminal on whichever port transmits on this pin.
    pub fn uart_on(&self, tx: Pin) -> Uart {
        Uart::new(self.clone(), Attachment::TxPin(tx))
    }

    pub fn set_power(&self, on: bool) {
        self.with_machine(|machine| machine.set_power(on));
    }

    pub fn is_powered(&self) -> bool {
        self.with_machine(|machine| machine.is_powered())
    }

    /// Pulls NRST low from outside, or lets it go.
    pub fn hold_reset(&self, held: bool) {
        self.with_machine(|machine| machine.drive_reset(ResetDriver::Bench, held));
    }

    pub fn activity(&self) -> Activity {
        self.with_machine(|machine| machine.activity())
    }

    pub fn with_bench<R>(&self, action: impl FnOnce(&mut Bench, &mut Pins) -> R) -> R {
        self.with_machine(|machine| {
            // Most actions only look, and the history need not start a new stretch for those.
            let (result, has_changed) = machine.recorded(|machine| {
                let soc = &mut machine.state.soc;
                let before = (soc.bench.without_capture(Bench::clone), soc.pins.clone());
                let result = action(&mut soc.bench, &mut soc.pins);
                let has_changed = soc.bench.without_capture(|bench| *bench != before.0) || soc.pins != before.1;
                machine.with_soc(|soc| soc.follow_bench());
                (result, has_changed)
            });
            machine.history.was_lent |= has_changed;
            result
        })
    }

    pub(super) fn with_machine<R>(&self, action: impl FnOnce(&mut Machine) -> R) -> R {
        self.0.shared.with(|paced| {
            let result = action(&mut paced.machine);
            paced.machine.follow_core();
            result
        })
    }
}
