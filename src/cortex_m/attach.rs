//! Attaching to a core without halting it, and leaving it as it was found.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::connection::{Connection, Route};
use super::greeting::greet;
use super::sleep::Sleep;
use super::{Core, CoreState, HALT, RUN};
use crate::chip::cortex_m::scs::{CPUID, DEMCR, DFSR, DHCSR, DWT_CTRL, demcr, dfsr, dhcsr};
use crate::chip::{Chip, CoreKind, Identity, Purpose};
use crate::probe::{Attributes, Carrier, Claim, Op, Wiring};
use crate::settings::Settings;
use base::{Address, Error, ErrorCode, Result};

/// How long to keep trying. Firmware that sleeps with its debug clock off can be reached only while it is awake.
const WAKE_PATIENCE: Duration = Duration::from_millis(500);
/// How long slower clocks may be tried after that. Marginal wires can fail at any point of an attempt.
const CLOCK_PATIENCE: Duration = Duration::from_secs(3);

/// Names a chip from its IDs, and from what the probe says that it is wired to.
type Detect<'a> = &'a dyn Fn(&Identity, Option<&str>) -> Result<Chip>;

pub struct Attachment<'a> {
    pub claim: &'a Claim,
    pub wiring: Wiring,
    pub under_reset: bool,
    pub settings: &'a Settings,
}

pub struct Attached {
    pub connection: Connection,
    pub core: CoreState,
    pub chip: Chip,
    pub identity: Identity,
    pub simulated: bool,
    /// The watchdogs and timers that DBGMCU stops while the core is halted.
    pub frozen: Vec<String>,
    pub note: Option<String>,
}

/// Bits that we want set in a DBGMCU register.
pub struct Borrowed {
    address: u32,
    wanted: u32,
    /// Those that were clear before, and that we clear again when we leave.
    ours: u32,
    is_clock: bool,
}

/// Why an attempt to attach failed.
enum Setback {
    /// The wires do not carry this clock.
    TooFast,
    Other(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Attachment<'_> {
    /// Attaches to `chip`, or to whatever `detect` makes of the IDs that are there.
    pub fn attach(&self, chip: Option<&Chip>, detect: Detect) -> Result<Attached> {
        let (started, speed) = (Instant::now(), &self.claim.speed);
        let mut attempts = 0;
        let error = loop {
            attempts += 1;
            let worth_repeating = attempts == 1 && self.under_reset || started.elapsed() < WAKE_PATIENCE;
            let may_slow = self.claim.chooses_clock(self.wiring) && started.elapsed() < CLOCK_PATIENCE;
            tracing::info!(
                attempt = attempts,
                chip = chip.map(Chip::name),
                under_reset = self.under_reset,
                "attaching"
            );
            let error = match self.attempt(chip, detect) {
                Ok(attached) => return Ok(attached),
                Err(Setback::TooFast) if speed.lower() => continue,
                Err(Setback::TooFast) => {
                    let message = format!("the wires to the chip lose bits even at {} kHz", speed.khz());
                    break Error::new(ErrorCode::TargetUnreachable, message).hint("Check them, and the ground.");
                }
                Err(Setback::Other(error)) => error,
            };
            tracing::info!(code = ?error.code, "attaching failed: {error}");
            if error.code != ErrorCode::TargetUnreachable {
                break error;
            } else if worth_repeating {
                std::thread::sleep(Duration::from_millis(attempts));
            } else if !(may_slow && speed.lower()) {
                break if self.under_reset {
                    error.context("also with reset held, twice").hint(
                        "Check that the board has power, and that the probe's reset pin is wired to NRST. Without that \
                         wire, power-cycle the board with BOOT0 high. Read-out protection level 2 looks the same.",
                    )
                } else {
                    error
                };
            }
        };
        speed.restore();
        Err(error)
    }

    fn attempt(&self, chip: Option<&Chip>, detect: Detect) -> Result<Attached, Setback> {
        let mut route = chip.map_or(Ok(Route::guess(0)), Route::to)?;
        let (probe, client) = self.claim.open(self.wiring)?;
        let (interface, dpidr) = greet(probe, &route, self.under_reset)?;
        let carrier = Carrier { client: client.clone(), khz: self.claim.speed.khz(), savings: self.settings.savings };
        let mut connection = Connection::new(interface, &route, carrier, self.under_reset);
        let behind = |route: &Route| CoreState::new(route.clone(), self.settings.policy.may_halt());
        let mut state = behind(&route);
        let mut core = connection.lend(&mut state)?;
        if chip.is_none() && !core.answers() && core.port.broken().is_none() && core.has_second_port() {
            // The core of an H5 or WBA is behind the second access port.
            route = Route::guess(1);
            state = behind(&route);
            core = connection.lend(&mut state)?;
        }
        let note = if self.under_reset { Some(core.leave_reset(&route)?) } else { None };
        if self.claim.chooses_clock(self.wiring) && !core.port.holds_its_clock()? {
            return Err(Setback::TooFast);
        }
        let mut identity = core.identify(dpidr)?;
        if identity.flash_kib.is_none() && core.state.controlled {
            // A sleeping chip's IDs may read as zeros.
            core.observe()?;
            if core.is_sleeping() {
                identity = core.while_halted(|core| core.identify(dpidr))?;
            }
        }
        let wired_to = client.as_ref().filter(|_| chip.is_none()).and_then(|client| client.lock().target_name());
        let name =
            |identity: &Identity| chip.map_or_else(|| detect(identity, wired_to.as_deref()), |chip| Ok(chip.clone()));
        let chip = name(&identity)?;
        let known = Route::to(&chip)?;
        if !known.opens_like(&route) {
            state = behind(&known);
            core = connection.lend(&mut state)?;
        }
        (core.state.route.kind, core.state.is_m7) = (known.kind, CoreKind::from_cpuid(identity.cpuid) == CoreKind::M7);
        let frozen = core.prepare(&chip, self.settings)?;
        let simulated = client.is_some_and(|client| client.lock().is_simulated());
        tracing::info!(
            chip = chip.name(),
            batched = core.is_batched(),
            dhcsr = %Address(core.state.dhcsr),
            breakpoints = core.code_comparators(),
            watchpoints = core.data_comparators(),
            note,
            "attached"
        );
        connection.holds_reset = false;
        Ok(Attached { connection, core: state, chip, identity, simulated, frozen, note })
    }
}

impl CoreState {
    /// For another core of a chip that is attached to. [`Core::join`] must follow.
    pub fn of_other_core(chip: &Chip, settings: &Settings) -> Result<Self> {
        let is_m7 = chip.core().kind == CoreKind::M7;
        Ok(Self { is_m7, ..Self::new(Route::to(chip)?, settings.policy.may_halt()) })
    }
}

impl Core<'_> {
    pub fn join(&mut self, chip: &Chip, settings: &Settings) -> Result<()> {
        if !self.answers() {
            let message = format!("the {} does not answer the probe", chip.core().name);
            return Err(self.port.broken().cloned().unwrap_or_else(|| {
                Error::new(ErrorCode::TargetUnreachable, message).hint("Its option bytes may forbid debugging it.")
            }));
        }
        self.prepare(chip, settings).map(drop)
    }

    fn answers(&mut self) -> bool {
        self.port.read_word(CPUID).is_ok_and(|cpuid| cpuid != 0)
    }

    fn has_second_port(&mut self) -> bool {
        const IDR: u64 = 0xFC;
        let second = Route::guess(1).ap;
        self.port.with_interface(|interface| interface.read_raw_ap_register(&second, IDR)).is_ok_and(|idr| idr != 0)
    }

    /// Sees to it that reads go through a Cortex-M7's data cache, and reach the secure side of TrustZone.
    fn choose_attributes(&mut self) -> Result<()> {
        let is_secure = self.has_secure_debug()?;
        self.state.attributes =
            is_secure.then_some(Attributes::Secure).or(self.state.is_m7.then_some(Attributes::Cacheable));
        self.state.attributes.map_or(Ok(()), |attributes| self.port.require(attributes))
    }

    fn identify(&mut self, dpidr: u32) -> Result<Identity> {
        let identity = Identity::read(&mut |address| self.port.read_word(address), Some(dpidr));
        tracing::info!("IDs, in hex: {identity:x?}");
        if let Some(error) = self.port.broken() {
            return Err(error.clone());
        }
        identity.ok().filter(|identity| identity.cpuid != 0).ok_or_else(|| {
            Error::new(
                ErrorCode::TargetUnreachable,
                "the core's ID cannot be read, as when it sleeps with its debug clock off",
            )
            .hint("Connect with under_reset: true, which restarts the firmware.")
        })
    }

    /// Releases NRST with the core set to halt, and says how that went.
    fn leave_reset(&mut self, route: &Route) -> Result<String> {
        self.state.deferred.push(Op::Write(DHCSR, RUN));
        let armed = self.catch_next_reset();
        let (sequence, ap) = (route.sequence(), &route.ap);
        let released = self.port.with_interface(|interface| sequence.reset_hardware_deassert(interface, ap));
        armed.and(released)?;
        if self.await_caught_reset(Duration::from_millis(300))? {
            return Ok("Connected under reset.".into());
        }
        self.reset_and_halt()?;
        Ok("NRST did not reset the chip, so it was reset over SWD. Check the probe's reset wire.".into())
    }

    /// Keeps the debug clocks on and, if the core may be halted, catches its faults. Returns what it freezes.
    fn prepare(&mut self, chip: &Chip, settings: &Settings) -> Result<Vec<String>> {
        self.state.sleep = Sleep::of(chip, self.state.sleep.was_seen);
        self.choose_attributes()?;
        let mut frozen = Vec::new();
        for bits in chip.debug_bits() {
            let freezes = matches!(bits.purpose, Purpose::Watchdogs | Purpose::MotorTimers);
            let is_unwanted = bits.purpose == Purpose::LowPower && settings.no_sleep_debug;
            if is_unwanted || freezes && (settings.no_freeze || !self.state.controlled) {
                continue;
            }
            frozen.extend(bits.names.into_iter().filter(|_| freezes));
            let address = bits.address;
            match self.state.debug_bits.iter_mut().find(|known| known.address == address) {
                Some(known) => known.wanted |= bits.mask,
                None => {
                    let is_clock = matches!(bits.purpose, Purpose::Clock);
                    self.state.debug_bits.push(Borrowed { address, wanted: bits.mask, ours: 0, is_clock });
                }
            }
        }
        if self.state.route.sequence.is_some() {
            // probe-rs's sequence has set some of these already, so we must clear them on leaving although we found them set.
            self.state.debug_bits.iter_mut().for_each(|bits| bits.ours = bits.wanted);
        }
        self.observe()?;
        // On a Cortex-M0, DBGMCU is itself on the bus that may be asleep.
        if self.state.controlled && self.state.debug_bits.iter().any(|bits| bits.is_clock) && self.bus_is_asleep()? {
            self.while_halted(Core::set_debug_bits)?;
        } else {
            self.set_debug_bits()?;
        }
        if self.state.debug_bits.iter().any(|bits| bits.wanted == 0) {
            self.state.debug_bits.retain(|bits| bits.wanted != 0);
            frozen.clear();
        }
        self.take_reset();
        if self.state.controlled {
            self.state.deferred.push(Op::Write(DHCSR, if self.is_halted() { HALT } else { RUN }));
            self.ignore_resets();
            self.take_comparators()?;
        } else {
            // Sampling the PC needs the trace block, which cannot stop the core.
            self.state.debug_bits.push(Borrowed { address: DEMCR, wanted: demcr::TRCENA, ours: 0, is_clock: false });
            self.set_debug_bits()?;
        }
        Ok(frozen)
    }

    /// Merges the debug bits that this connection set with `pool`, which holds, by address, those that earlier
    /// connections set and could not clear because the link was lost. Detaching then clears them all.
    pub fn pool_borrowed_bits(&mut self, pool: &mut BTreeMap<u32, u32>) {
        for bits in &mut self.state.debug_bits {
            let pooled = pool.entry(bits.address).or_default();
            *pooled |= bits.ours;
            bits.ours = *pooled;
        }
    }

    /// Sets the wanted bits and reads them back. A register that ignores the write is not tried again.
    pub fn set_debug_bits(&mut self) -> Result<()> {
        if self.still_has_debug_bits() {
            return Ok(());
        }
        let mut all = std::mem::take(&mut self.state.debug_bits);
        let result = all.iter_mut().try_for_each(|bits| match self.set_bits(bits) {
            Err(error) if error.code != ErrorCode::MemoryUnreadable => Err(error),
            taken => {
                bits.wanted = if taken.unwrap_or(false) { bits.wanted } else { 0 };
                Ok(())
            }
        });
        self.state.debug_bits = all;
        result
    }

    /// Most chips keep them through a reset, which one read shows.
    fn still_has_debug_bits(&mut self) -> bool {
        let (reads, wanted): (Vec<_>, Vec<_>) =
            self.state.debug_bits.iter().map(|bits| (Op::Read(bits.address), bits.wanted)).unzip();
        self.state.debug_bits.iter().any(|bits| bits.ours != 0)
            && self.state.debug_bits.iter().all(|bits| !bits.is_clock)
            && self.run(&reads).is_ok_and(|words| words.iter().zip(wanted).all(|(word, bits)| word & bits == bits))
    }

    fn set_bits(&mut self, bits: &mut Borrowed) -> Result<bool> {
        let address = bits.address;
        let before = self.read_awake(address, |core| core.run(&[Op::Read(address)]))?[0];
        if before & bits.wanted == bits.wanted {
            return Ok(true);
        }
        bits.ours |= bits.wanted & !before;
        let after = self.run(&[Op::Write(bits.address, before | bits.wanted), Op::Read(bits.address)])?[0];
        Ok(after & bits.wanted != 0)
    }

    /// Undoes everything that attaching did. A core that is not to `run` stays halted, with debugging on.
    pub fn detach(&mut self, run: bool) -> Result<()> {
        if self.state.controlled {
            self.release_comparators();
            // Firmware that counts cycles needs the trace block, so that bit alone may stay.
            let counts_cycles = self.control(&[Op::Read(DWT_CTRL)])?[0] & 1 != 0;
            let rest = if counts_cycles { demcr::TRCENA } else { 0 };
            self.control(&[Op::Write(DEMCR, rest), Op::Write(DFSR, dfsr::ALL)])?;
        }
        if !run {
            return Ok(());
        }
        // Once the low-power debug bits are clear, sleeping firmware makes the chip unreachable, so they are cleared last.
        let mut last = Vec::new();
        if self.state.controlled {
            last.extend([Op::Write(DHCSR, RUN), Op::Write(DHCSR, dhcsr::KEY)]);
        }
        if self.state.debug_bits.iter().any(|bits| bits.is_clock) {
            self.set_debug_bits()?;
        }
        let mut restores = Vec::new();
        let borrowed: Vec<_> = self.state.debug_bits.iter().rev().map(|bits| (bits.address, bits.ours)).collect();
        for (address, ours) in borrowed.into_iter().filter(|(_, ours)| *ours != 0) {
            restores.push(Op::Write(address, self.read_word(address)? & !ours));
        }
        // A halted core can neither sleep nor change these registers, so in that case they are restored before it runs.
        let ops = if self.is_halted() { [restores, last].concat() } else { [last, restores].concat() };
        self.control(&ops)?;
        match (self.state.route.sequence.clone(), self.state.route.kind) {
            (Some(sequence), kind) if self.state.controlled && self.state.debug_bits.is_empty() => {
                self.port.with_memory(|memory| sequence.debug_core_stop(memory, kind))
            }
            _ => Ok(()),
        }
    }
}
