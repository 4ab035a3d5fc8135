//! Where each peripheral sits in a chip: its address, its clock and the signals that are wired to it.

use chip_data::model::KernelClock;

use super::{Fit, Spec};
use crate::peripherals::rcc::TreeBuilder;
use crate::peripherals::stand_in::StandIn;
use crate::peripherals::{Field, MODELS, Peripheral};
use crate::signals::{Clock, ClockId, Gate, Irq};

const BLOCK: u32 = 0x400;

/// Joins one of a peripheral's interrupt outputs to one core's NVIC.
#[derive(Clone, Copy)]
pub struct InterruptWire {
    pub output: u32,
    pub core: usize,
    pub irq: Irq,
}

pub struct Slot {
    pub name: &'static str,
    pub spec: &'static Spec,
    pub base: u32,
    pub length: u32,
    pub gate: Gate,
    /// The clock that it counts, and that of its registers.
    pub clock: ClockId,
    pub bus_clock: ClockId,
    /// Whether that clock reaches it while its gate is shut.
    pub is_always_clocked: bool,
    /// Its bit in DBGMCU's freeze registers.
    pub freeze: Field,
    pub interrupts: Vec<InterruptWire>,
    /// Each interrupt output that drives an EXTI line, and that line.
    pub exti_lines: Vec<(u32, u32)>,
    /// Its kind and version, as a model that has not run yet.
    pub model: Peripheral,
}

impl Slot {
    pub fn has_model(&self) -> bool {
        !matches!(self.model, Peripheral::StandIn(_))
    }

    /// Whether it is a DMA controller or the multiplexer before one.
    pub fn is_dma(&self) -> bool {
        matches!(self.model, Peripheral::Dma(_) | Peripheral::Dmamux(_))
    }

    pub fn contains(&self, address: u32) -> bool {
        address.wrapping_sub(self.base) < self.length
    }
}

/// What a part's peripherals are wired to.
pub(super) struct Wiring<'a> {
    pub rcc: &'static Spec,
    pub dbgmcu: Option<&'static Spec>,
    /// The part as each core sees it.
    pub views: &'a [&'static chip_data::Description],
    pub tree: &'a mut TreeBuilder,
}

impl Wiring<'_> {
    /// The peripherals in order of address. One that lies inside another comes after it.
    pub fn slots(&mut self, specs: &'static [Spec]) -> Vec<Slot> {
        let fits: Vec<_> = specs.iter().map(|spec| (spec, MODELS.iter().find_map(|fit| fit(spec)))).collect();
        let claim = |(spec, fit): &(&Spec, Option<Fit>)| {
            fit.as_ref().map(|fit| (fit.base.unwrap_or(spec.base), fit.length.unwrap_or(1)))
        };
        let claims: Vec<_> = fits.iter().filter_map(claim).collect();
        let is_claimed = |spec: &Spec| claims.iter().any(|&(base, length)| spec.base.wrapping_sub(base) < length);
        let wanted = fits.into_iter().filter(|(spec, fit)| fit.is_some() || !is_claimed(spec));
        let mut slots: Vec<_> =
            wanted.map(|(spec, fit)| self.slot(spec, fit.unwrap_or_else(|| stand_in(spec)))).collect();
        slots.sort_by_key(|slot| slot.base);
        slots
    }

    fn slot(&mut self, spec: &'static Spec, fit: Fit) -> Slot {
        let base = fit.base.unwrap_or(spec.base);
        let clock = spec.instance.clock.as_ref();
        let enable = clock.and_then(|clock| clock.enable.as_ref());
        let bus = match enable.and_then(|enable| enable.register.strip_prefix("APB")) {
            Some(rest) => format!("PCLK{}", rest.chars().next().filter(char::is_ascii_digit).unwrap_or('1')),
            None if enable.is_none() && base < 0x4000_8000 => "PCLK1".into(),
            None => "HCLK".into(),
        };
        let is_gated = fit.is_gated && !spec.facts.all("ungated").any(|row| row.words().any(|name| name == spec.name));
        let by_name = |suffix| self.rcc.field(&format!("{}{suffix}", spec.name));
        let gate = Gate {
            // RCC's own RTCEN switches the RTC's count, and not its registers.
            enable: match enable {
                _ if !is_gated => Field::ABSENT,
                Some(enable) => self.rcc.named(enable),
                None if spec.kind == "rtc" => Field::ABSENT,
                None => by_name("EN"),
            },
            reset: clock.and_then(|clock| clock.reset.as_ref()).map_or(Field::ABSENT, |reset| self.rcc.named(reset)),
        };
        let bus_clock = self.tree.clock(&bus, &bus);
        let own = match (fit.clock, clock.map(|clock| &clock.kernel)) {
            (Clock::Bus, _) => bus_clock,
            (Clock::Rtc, _) => self.tree.clock("RTC", &bus),
            (Clock::Lsi, _) => self.tree.clock("IWDG", &bus),
            (Clock::Kernel, _) if let Some(own) = self.tree.defined(spec.name, &bus) => own,
            (Clock::Kernel, Some(KernelClock::Fixed(name))) => self.tree.clock(name, &bus),
            (Clock::Kernel, Some(KernelClock::Selected(field))) => self.tree.selected(field, &bus),
            (Clock::Kernel, None) => bus_clock,
        };
        let wires = |(output, signals): (u32, &String)| {
            let (only, signals) =
                signals.split_once(':').map_or((None, &**signals), |(core, rest)| (core.parse().ok(), rest));
            let views = self.views.iter().enumerate().filter(|(core, _)| only.is_none_or(|only: usize| only == *core));
            let on_core =
                |(core, view): (_, &&_)| Some(InterruptWire { output, core, irq: irq(view, spec.name, signals)? });
            views.filter_map(on_core).collect::<Vec<_>>()
        };
        Slot {
            name: spec.name,
            spec,
            base,
            length: fit.length.unwrap_or((base + spec.instance.size.max(1)).next_multiple_of(BLOCK) - base),
            gate,
            clock: own,
            bus_clock,
            is_always_clocked: fit.clock == Clock::Rtc,
            freeze: self.dbgmcu.map_or(Field::ABSENT, |dbgmcu| dbgmcu.field(&format!("DBG_{}_STOP", spec.name))),
            interrupts: (0..).zip(&fit.interrupts).flat_map(wires).collect(),
            exti_lines: fit.exti_lines,
            model: fit.model,
        }
    }
}

/// One that starts inside a KiB, as a comparator does inside SYSCFG, takes only its own registers.
fn stand_in(spec: &Spec) -> Fit {
    let fit = Fit::new(StandIn::default()).ungated().clocked_by(Clock::Bus);
    if spec.base.is_multiple_of(BLOCK) { fit } else { fit.spanning(spec.instance.size.max(4)) }
}

/// See [`Fit::interrupts`].
fn irq(view: &chip_data::Description, own: &str, signals: &str) -> Option<Irq> {
    signals.split('|').find_map(|signal| {
        let (unit, signal) = signal.split_once('.').unwrap_or((own, signal));
        let mut lines = view.peripherals.iter().filter(|it| it.name == unit).flat_map(|it| &it.interrupts);
        let name = lines.find(|line| line.signal == signal).map_or(signal, |line| &line.interrupt);
        view.interrupts.iter().find(|it| it.name == name).map(|it| Irq(it.number as u16))
    })
}
