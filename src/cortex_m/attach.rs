//! Attaching to a core without halting it, and leaving it as it was found.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use probe_rs::architecture::arm::dp::{DPIDR, DpAddress, DpRegister};
use probe_rs::architecture::arm::sequences::{ArmDebugSequence, DefaultArmSequence};
use probe_rs::architecture::arm::{ApV2Address, ArmDebugInterface, ArmError, FullyQualifiedApAddress};
use probe_rs::config::DebugSequence;
use probe_rs::{CoreType, Permissions};
use probe_rs_target::{ApAddress, CoreAccessOptions};

use super::scs::{CPUID, DEMCR, DFSR, DHCSR, demcr, dfsr, dhcsr};
use super::{Core, HALT, RUN};
use crate::chip::{Chip, Family, Identity, Purpose};
use crate::probe::{Claim, Op, Port, Wiring, link_error};
use crate::settings::Settings;
use base::{Error, ErrorCode, Result};

/// How long to try for a moment when sleeping firmware is awake.
const WAKE_PATIENCE: Duration = Duration::from_millis(500);

/// Names a chip from its IDs, and from what the probe says that it is wired to.
type Detect<'a> = &'a dyn Fn(&Identity, Option<&str>) -> Result<Chip>;

pub struct Attachment<'a> {
    pub claim: &'a Claim,
    pub wiring: Wiring,
    pub under_reset: bool,
    pub settings: &'a Settings,
}

pub struct Attached {
    pub core: Core,
    pub chip: Chip,
    pub identity: Identity,
    pub simulated: bool,
    /// What stands still while the core is halted.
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

/// The way to one core of a chip.
#[derive(Clone)]
struct Route {
    ap: FullyQualifiedApAddress,
    kind: CoreType,
    sequence: Option<Arc<dyn ArmDebugSequence>>,
}

impl Route {
    fn guess(ap: u8) -> Self {
        Self { ap: FullyQualifiedApAddress::v1_with_default_dp(ap), kind: CoreType::Armv7m, sequence: None }
    }

    fn to(chip: &Chip) -> Result<Self> {
        let target = chip.target()?;
        let core = target.cores.get(chip.core_index()).filter(|core| core.core_type.is_cortex_m());
        let (Some(core), DebugSequence::Arm(sequence)) = (core, &target.debug_sequence) else {
            return Err(not_cortex_m(chip));
        };
        let CoreAccessOptions::Arm(options) = &core.core_access_options else { return Err(not_cortex_m(chip)) };
        let dp = options.targetsel.map_or(DpAddress::Default, DpAddress::Multidrop);
        let ap = match options.ap {
            ApAddress::V1(index) => FullyQualifiedApAddress::v1_with_dp(dp, index),
            ApAddress::V2(base) => FullyQualifiedApAddress::v2_with_dp(dp, ApV2Address::new(base)),
        };
        // For the other STM32 families, all that probe-rs's sequence does is set bits that we set ourselves.
        let needs_sequence = matches!(chip.family(), None | Some(Family::H7 | Family::N6));
        Ok(Self { ap, kind: core.core_type, sequence: needs_sequence.then(|| sequence.clone()) })
    }

    fn sequence(&self) -> Arc<dyn ArmDebugSequence> {
        self.sequence.clone().unwrap_or_else(DefaultArmSequence::create)
    }
}

/// The chip, with the core chosen that is behind this access port.
pub fn core_behind(chip: &Chip, port: u8) -> Result<Chip> {
    let mut cores = (0..chip.cores().len()).filter_map(|index| chip.with_core(&index.to_string()).ok());
    let found = cores.find(|core| Route::to(core).is_ok_and(|route| route.ap.ap_v1().ok() == Some(port)));
    found.ok_or_else(|| {
        Error::invalid_argument(format!("{} has no core behind access port {port}", chip.name())).hint("Use `core`.")
    })
}

fn not_cortex_m(chip: &Chip) -> Error {
    Error::new(ErrorCode::Unsupported, format!("{} has no Cortex-M core to attach to", chip.name()))
        .hint("Debug it with probe-rs itself. A core dump from probe-rs can be opened here with `dump`.")
}

impl Attachment<'_> {
    /// Attaches to `chip`, or to whatever `detect` makes of the IDs that are there.
    pub fn attach(&self, chip: Option<&Chip>, detect: Detect) -> Result<Attached> {
        let started = Instant::now();
        let mut attempts = 0;
        loop {
            attempts += 1;
            let worth_repeating = attempts == 1 && self.under_reset || started.elapsed() < WAKE_PATIENCE;
            match self.attempt(chip, detect) {
                Err(error) if error.code == ErrorCode::TargetUnreachable && worth_repeating => {
                    std::thread::sleep(Duration::from_millis(attempts));
                }
                Err(error) if error.code == ErrorCode::TargetUnreachable && self.under_reset => {
                    return Err(error.context("also with reset held, twice").hint(
                        "Check that the probe's reset pin is wired to NRST. Without that wire, power-cycle the board \
                         with BOOT0 high. Read-out protection level 2 looks the same.",
                    ));
                }
                result => return result,
            }
        }
    }

    fn attempt(&self, chip: Option<&Chip>, detect: Detect) -> Result<Attached> {
        let mut route = chip.map_or(Ok(Route::guess(0)), Route::to)?;
        let (mut probe, client) = self.claim.open(self.wiring)?;
        if self.under_reset {
            // An ST-Link needs this before it attaches; a CMSIS-DAP probe drives its pins only after.
            let _ = probe.target_reset_assert();
        }
        let attached = probe.attach_to_unspecified().map_err(|cause| unreachable(&cause)).and_then(|()| {
            if self.under_reset { probe.target_reset_assert().map_err(|cause| unreachable(&cause)) } else { Ok(()) }
        });
        let interface = match attached {
            Ok(()) => probe
                .try_into_arm_debug_interface(route.sequence())
                .map_err(|(probe, cause)| (probe, unreachable(&cause))),
            Err(error) => Err((probe, error)),
        };
        let interface = interface.map_err(|(mut probe, error)| {
            if self.under_reset {
                let _ = probe.target_reset_deassert();
            }
            error
        })?;
        let open = |mut interface: Box<dyn ArmDebugInterface>, route: &Route| {
            let opened = match unlock(&mut *interface, route) {
                Ok(()) => Port::open(interface, &route.ap, client.clone(), self.settings.savings),
                Err(cause) => Err((interface, unreachable(&cause))),
            };
            opened.map_err(|(mut interface, error)| {
                if self.under_reset {
                    let _ = route.sequence().reset_hardware_deassert(&mut *interface, &route.ap);
                }
                super::debug_register_refused(error)
            })
        };
        let mut core = Core::new(open(interface, &route)?, &route, self.settings);
        if chip.is_none() && !core.answers() && core.port.broken().is_none() && core.has_second_port() {
            // The core of an H5 or WBA is behind the second access port.
            route = Route::guess(1);
            core = Core::new(open(core.port.into_interface(), &route)?, &route, self.settings);
        }
        let note = if self.under_reset { Some(core.leave_reset(&route)?) } else { None };
        let mut identity = core.identify(&route)?;
        let wired_to = client.as_ref().filter(|_| chip.is_none()).and_then(|client| client.lock().target_name());
        let name =
            |identity: &Identity| chip.map_or_else(|| detect(identity, wired_to.as_deref()), |chip| Ok(chip.clone()));
        let mut chip = name(&identity)?;
        let known = Route::to(&chip)?;
        if known.ap != route.ap || known.sequence.is_some() != route.sequence.is_some() {
            core = Core::new(open(core.port.into_interface(), &known)?, &known, self.settings);
        }
        (core.kind, core.is_m7) = (known.kind, identity.cpuid >> 4 & 0xFFF == 0xC27);
        let frozen = core.prepare(&chip, !self.settings.no_freeze)?;
        // A sleeping chip's memory may have read as zero until now.
        if identity.flash_kib.is_none() && chip.family().is_some() {
            identity = core.identify(&known)?;
            chip = name(&identity)?;
        }
        let simulated = client.is_some_and(|client| client.lock().is_simulated());
        Ok(Attached { core, chip, identity, simulated, frozen, note })
    }
}

fn unreachable(cause: &dyn std::error::Error) -> Error {
    super::debug_register_refused(link_error(cause))
}

fn unlock(interface: &mut dyn ArmDebugInterface, route: &Route) -> Result<(), ArmError> {
    interface.select_debug_port(route.ap.dp())?;
    // With no permissions, no sequence erases a chip to unlock it.
    match route.sequence().debug_device_unlock(interface, &route.ap, &Permissions::default()) {
        Err(ArmError::ReAttachRequired) => interface.reinitialize(),
        other => other,
    }
}

impl Core {
    fn new(port: Port, route: &Route, settings: &Settings) -> Self {
        Self {
            port,
            was_reset_by_us: false,
            kind: route.kind,
            is_m7: false,
            sequence: route.sequence.clone(),
            controlled: settings.policy.may_halt(),
            dhcsr: 0,
            resets_in_a_row: 0,
            cause: None,
            registers: BTreeMap::new(),
            deferred: Vec::new(),
            cache: Default::default(),
            comparators: Default::default(),
            debug_bits: Vec::new(),
        }
    }

    fn answers(&mut self) -> bool {
        self.port.read_word(CPUID).is_ok_and(|cpuid| cpuid != 0)
    }

    fn has_second_port(&mut self) -> bool {
        const IDR: u64 = 0xFC;
        let second = Route::guess(1).ap;
        self.port.with_interface(|interface| interface.read_raw_ap_register(&second, IDR)).is_ok_and(|idr| idr != 0)
    }

    fn identify(&mut self, route: &Route) -> Result<Identity> {
        let dp = route.ap.dp();
        let dpidr = self.port.with_interface(|interface| interface.read_raw_dp_register(dp, DPIDR::ADDRESS))?;
        let identity = Identity::read(&mut |address| self.port.read_word(address), Some(dpidr));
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
        self.deferred.push(Op::Write(DHCSR, RUN));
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
    fn prepare(&mut self, chip: &Chip, freeze: bool) -> Result<Vec<String>> {
        let mut frozen = Vec::new();
        for bits in chip.debug_bits() {
            let freezes = matches!(bits.purpose, Purpose::Watchdogs | Purpose::MotorTimers);
            if freezes && !(freeze && self.controlled) {
                continue;
            }
            frozen.extend(bits.names.into_iter().filter(|_| freezes));
            let address = bits.address;
            match self.debug_bits.iter_mut().find(|known| known.address == address) {
                Some(known) => known.wanted |= bits.mask,
                None => {
                    let is_clock = matches!(bits.purpose, Purpose::Clock);
                    self.debug_bits.push(Borrowed { address, wanted: bits.mask, ours: 0, is_clock });
                }
            }
        }
        if self.sequence.is_some() {
            // probe-rs's sequence has set some of these already, so they are ours although they read as set.
            self.debug_bits.iter_mut().for_each(|bits| bits.ours = bits.wanted);
        }
        self.set_debug_bits()?;
        if self.debug_bits.iter().any(|bits| bits.wanted == 0) {
            self.debug_bits.retain(|bits| bits.wanted != 0);
            frozen.clear();
        }
        self.observe()?;
        self.take_reset();
        if self.controlled {
            self.deferred.push(Op::Write(DHCSR, if self.is_halted() { HALT } else { RUN }));
            self.ignore_resets();
            self.take_comparators()?;
        } else {
            // Sampling the PC needs the trace block, which cannot stop the core.
            self.debug_bits.push(Borrowed { address: DEMCR, wanted: demcr::TRCENA, ours: 0, is_clock: false });
            self.set_debug_bits()?;
        }
        Ok(frozen)
    }

    /// Pools the bits that this connection has borrowed with those, by address, that a lost one never gave back.
    pub fn pool_borrowed_bits(&mut self, pool: &mut BTreeMap<u32, u32>) {
        for bits in &mut self.debug_bits {
            let pooled = pool.entry(bits.address).or_default();
            *pooled |= bits.ours;
            bits.ours = *pooled;
        }
    }

    /// Sets the wanted bits and reads them back. A register that does not take them is wanted no longer.
    pub fn set_debug_bits(&mut self) -> Result<()> {
        let mut all = std::mem::take(&mut self.debug_bits);
        let result = all.iter_mut().try_for_each(|bits| match self.set_bits(bits) {
            Err(error) if error.code != ErrorCode::MemoryUnreadable => Err(error),
            taken => {
                bits.wanted = if taken.unwrap_or(false) { bits.wanted } else { 0 };
                Ok(())
            }
        });
        self.debug_bits = all;
        result
    }

    fn set_bits(&mut self, bits: &mut Borrowed) -> Result<bool> {
        let before = self.run(&[Op::Read(bits.address)])?[0];
        if before & bits.wanted == bits.wanted {
            return Ok(true);
        }
        bits.ours |= bits.wanted & !before;
        let after = self.run(&[Op::Write(bits.address, before | bits.wanted), Op::Read(bits.address)])?[0];
        Ok(after & bits.wanted != 0)
    }

    /// Undoes everything that attaching did. A core that is not to `run` stays halted, with debugging on.
    pub fn detach(mut self, run: bool) -> Result<()> {
        if self.controlled {
            self.release_comparators();
            // Firmware that counts cycles needs the trace block, so that bit alone may stay.
            let counts_cycles = self.control(&[Op::Read(super::scs::DWT_CTRL)])?[0] & 1 != 0;
            let rest = if counts_cycles { demcr::TRCENA } else { 0 };
            self.control(&[Op::Write(DEMCR, rest), Op::Write(DFSR, dfsr::ALL)])?;
        }
        if !run {
            return Ok(());
        }
        // Sleeping firmware can shut us out as soon as the low-power bits are clear, so they go last.
        let mut last = Vec::new();
        if self.controlled {
            last.extend([Op::Write(DHCSR, RUN), Op::Write(DHCSR, dhcsr::KEY)]);
        }
        if self.debug_bits.iter().any(|bits| bits.is_clock) {
            self.set_debug_bits()?;
        }
        let mut restores = Vec::new();
        for bits in self.debug_bits.iter().rev().filter(|bits| bits.ours != 0) {
            restores.push(Op::Write(bits.address, self.port.read_word(bits.address)? & !bits.ours));
        }
        // While the core is still halted, nothing can shut us out or change these registers under us.
        let ops = if self.is_halted() { [restores, last].concat() } else { [last, restores].concat() };
        self.control(&ops)?;
        match (self.sequence.clone(), self.kind) {
            (Some(sequence), kind) if self.controlled && self.debug_bits.is_empty() => {
                self.port.with_memory(|memory| sequence.debug_core_stop(memory, kind))
            }
            _ => Ok(()),
        }
    }
}
