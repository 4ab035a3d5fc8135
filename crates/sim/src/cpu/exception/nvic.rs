//! Which exceptions are enabled, pending and active, and how urgent each is.

use super::{Exception, Priority, Set, THREAD_PRIORITY};
use crate::cpu::Config;
use crate::cpu::security::Banked;
use crate::signals::Irq;

/// NMI, HardFault, SVCall, DebugMonitor, PendSV and SysTick have no enable bit.
const ALWAYS_ENABLED: Set = Set::system(0xD80C);
/// Those with a priority register: on ARMv6-M only SVCall, PendSV and SysTick.
const CONFIGURABLE_V6M: Set = Set::system(0xC800);
const CONFIGURABLE_V7M: Set = Set::system(0xD870);
/// The faults, SVCall and DebugMonitor.
const SYNCHRONOUS: Set = Set::system(0x18F8);
/// DHCSR.C_MASKINTS holds back PendSV and everything above it.
const NOT_MASKABLE: Set = Set::system((1 << Exception::PEND_SV.0) - 1);

#[derive(Clone, PartialEq)]
pub struct Nvic {
    pub enabled: Set,
    pending: Set,
    pub active: Set,
    /// The interrupt lines that are high.
    lines: Set,
    /// The external interrupts that exist.
    pub interrupts: Set,
    configurable: Set,
    priorities: [u8; Set::CAPACITY],
    /// The implemented bits of a priority.
    pub priority_mask: u8,
    /// AIRCR.PRIGROUP.
    pub grouping: Banked<u8>,
    has_security: bool,
    /// The interrupts that the ITNS gives to the Non-secure state.
    pub non_secure: Set,
    /// AIRCR.BFHFNMINS: BusFault, NMI and the HardFaults of Non-secure code are Non-secure.
    pub faults_are_non_secure: bool,
    /// AIRCR.PRIS: Non-secure priorities are squeezed into the less urgent half.
    pub favours_secure: bool,
    /// The event register of `wfe`.
    pub event: bool,
    /// SCR.SEVONPEND.
    pub event_on_pend: bool,
}

fn only_interrupt(Irq(number): Irq) -> Set {
    Set::only(Exception(number.saturating_add(Exception::FIRST_INTERRUPT)))
}

impl Nvic {
    pub fn new(config: &Config, has_security: bool) -> Nvic {
        let v6m = config.model.is_v6m();
        let interrupts = (0..config.interrupts.min(240)).fold(Set::EMPTY, |set, irq| set | only_interrupt(Irq(irq)));
        let mut configurable = interrupts | if v6m { CONFIGURABLE_V6M } else { CONFIGURABLE_V7M };
        configurable.set(Exception::SECURE_FAULT, has_security);
        Nvic {
            enabled: ALWAYS_ENABLED,
            pending: Set::EMPTY,
            active: Set::EMPTY,
            lines: Set::EMPTY,
            interrupts,
            configurable,
            priorities: [0; Set::CAPACITY],
            priority_mask: !(0xFF >> config.priority_bits),
            grouping: Banked::default(),
            has_security,
            non_secure: Set::EMPTY,
            faults_are_non_secure: !has_security,
            favours_secure: false,
            event: false,
            event_on_pend: false,
        }
    }

    pub fn is_enabled(&self, exception: Exception) -> bool {
        self.enabled.contains(exception)
    }

    pub fn is_pending(&self, exception: Exception) -> bool {
        self.pending.contains(exception)
    }

    pub fn is_active(&self, exception: Exception) -> bool {
        self.active.contains(exception)
    }

    /// Whether its handler runs in the Secure state.
    #[inline(always)]
    pub fn is_secure(&self, exception: Exception) -> bool {
        self.has_security
            && match exception {
                Exception::NMI | Exception::BUS_FAULT => !self.faults_are_non_secure,
                Exception::SECURE_FAULT => true,
                Exception(..Exception::FIRST_INTERRUPT) => false,
                _ => !self.non_secure.contains(exception),
            }
    }

    /// The exception that the registers of one security state show under this number.
    pub fn seen_from(&self, secure: bool, exception: Exception) -> Option<Exception> {
        let exists = exception.0 < 256 && (exception != Exception::SECURE_FAULT || self.has_security);
        (exists && (secure || !self.is_secure(exception))).then(|| exception.of_state(secure))
    }

    pub fn interrupts_seen_from(&self, secure: bool) -> Set {
        if self.has_security && !secure { self.non_secure } else { self.interrupts }
    }

    pub fn pending(&self) -> Set {
        self.pending
    }

    pub fn has_pending(&self) -> bool {
        !(self.pending & self.enabled).is_empty()
    }

    pub fn has_pending_synchronous(&self) -> bool {
        !(self.pending & SYNCHRONOUS).is_empty()
    }

    pub fn pend(&mut self, exception: Exception) {
        self.pend_all(Set::only(exception));
    }

    pub fn pend_interrupt(&mut self, irq: Irq) {
        self.pend_all(self.interrupt(irq));
    }

    pub fn pend_all(&mut self, set: Set) {
        self.event |= self.event_on_pend && !(set & !self.pending).is_empty();
        self.pending |= set;
    }

    /// An interrupt whose line is still high stays pending.
    pub fn unpend_all(&mut self, set: Set) {
        self.pending &= !set | self.lines & !self.active;
    }

    pub fn set_pending(&mut self, exception: Exception, pending: bool) {
        if pending { self.pend(exception) } else { self.unpend_all(Set::only(exception)) }
    }

    pub fn set_enabled(&mut self, exception: Exception, enabled: bool) {
        self.enabled.set(exception, enabled);
    }

    pub fn set_active(&mut self, exception: Exception, active: bool) {
        self.active.set(exception, active);
        self.pend_all(self.lines & !self.active);
    }

    /// Returns whether the line rose.
    pub fn set_line(&mut self, irq: Irq, level: bool) -> bool {
        let line = self.interrupt(irq);
        let rose = level && (self.lines & line).is_empty();
        if rose {
            self.lines |= line;
            self.pend_all(line);
        } else if !level {
            self.lines &= !line;
        }
        rose
    }

    /// The byte in its priority register.
    pub fn configured_priority(&self, exception: Exception) -> u8 {
        self.priorities.get(usize::from(exception.0)).copied().unwrap_or(0)
    }

    pub fn configure_priority(&mut self, exception: Exception, priority: u8) {
        if self.configurable.contains(exception) {
            self.priorities[usize::from(exception.0)] = priority & self.priority_mask;
        }
    }

    /// A priority without its subpriority, which has no say in preemption.
    pub fn group_of(&self, priority: Priority, secure: bool) -> Priority {
        let group = priority - self.subpriority(priority, secure);
        if self.favours_secure && !secure && group >= 0 { 0x80 + group / 2 } else { group }
    }

    fn subpriority(&self, priority: Priority, secure: bool) -> Priority {
        priority.max(0) & ((2 << self.grouping[secure]) - 1)
    }

    pub fn group_priority(&self, exception: Exception) -> Priority {
        self.group_of(self.priority(exception), self.is_secure(exception))
    }

    pub fn active_priority(&self) -> Priority {
        self.active.members().map(|exception| self.group_priority(exception)).min().unwrap_or(THREAD_PRIORITY)
    }

    /// The enabled pending exception that goes first. Among equals, the lowest number does, then the Secure one.
    pub fn most_urgent(&self, interrupts_masked: bool) -> Option<Exception> {
        let candidates = self.pending & self.enabled;
        if candidates.is_empty() {
            return None;
        }
        let candidates = if interrupts_masked { candidates & NOT_MASKABLE } else { candidates };
        if candidates.count() == 1 {
            return candidates.members().next();
        }
        candidates.members().min_by_key(|&exception| {
            let (priority, secure) = (self.priority(exception), self.is_secure(exception));
            (self.group_of(priority, secure), self.subpriority(priority, secure), exception.number(), !secure)
        })
    }

    fn priority(&self, exception: Exception) -> Priority {
        match exception {
            Exception::NMI => -2,
            Exception::SECURE_HARD_FAULT if self.faults_are_non_secure => -3,
            Exception::HARD_FAULT | Exception::SECURE_HARD_FAULT => -1,
            _ => self.configured_priority(exception).into(),
        }
    }

    fn interrupt(&self, irq: Irq) -> Set {
        only_interrupt(irq) & self.interrupts
    }
}
