//! The peripherals, after ST's reference manuals, and the one enum that holds any of them.
//!
//! A model knows its kind and its version, and never which family it is in. Its module's `fit` function recognises it
//! in a part's description, and tells it where its registers and bits lie.
//!
//! A peripheral is not clocked. It catches up when it is touched, and names the next time at which it must run.

pub mod adc;
pub mod analog;
pub mod between_cores;
pub mod bus_ram;
pub mod can;
pub mod cordic;
pub mod crc;
pub mod dbgmcu;
pub mod dfsdm;
pub mod dma;
pub mod ethernet;
pub mod external;
pub mod exti;
pub mod flash;
pub mod fmac;
pub mod gpio;
pub mod graphics;
pub mod hash;
pub mod hrtim;
pub mod i2c;
pub mod lptim;
pub mod power;
pub mod rcc;
mod registers;
pub mod rng;
pub mod rtc;
mod rules;
pub mod sd_host;
pub mod serial_flash;
pub mod spi;
pub mod stand_in;
pub mod syscfg;
pub mod system;
pub mod timer;
pub mod usart;
pub mod usb;
pub mod watchdog;

pub use registers::{Field, Registers, field, is_set};

use crate::cpu::{CachedMemory, Master, Port, Size};
use crate::device::{Description, Fit, Spec};
use crate::instruments::Bench;
use crate::logs::Logs;
use crate::observations::{Absent, Gap};
use crate::pins::{Edge, Listener, Pin, Pins, Signal};
use crate::signals::{Choices, CoreInput, DmaAck, DmaLines, DmaRequests, Interrupts, PeripheralId, Trigger, Wires};
use crate::time::Time;

/// Each recognises the peripherals that it has a model for. One that none of them knows gets a stand-in.
pub const MODELS: &[fn(&'static Spec) -> Option<Fit>] = &[
    // The buses.
    bus_ram::fit,
    can::fit,
    ethernet::fit,
    i2c::fit,
    sd_host::fit,
    spi::fit,
    usart::fit,
    usb::fit,
    // The chip's own controls.
    dbgmcu::fit,
    exti::fit,
    gpio::fit,
    between_cores::fit,
    // The memories.
    external::fit,
    flash::fit,
    serial_flash::fit,
    // Clocks, power and their like.
    power::fit,
    rcc::fit,
    syscfg::fit,
    system::fit,
    watchdog::fit,
    // Timers, converters and DMA.
    adc::fit,
    analog::fit,
    cordic::fit,
    crc::fit,
    dfsdm::fit,
    dma::fit,
    fmac::fit,
    graphics::fit,
    hash::fit,
    hrtim::fit,
    lptim::fit,
    rng::fit,
    rtc::fit,
    timer::fit,
];

/// Declares [`Peripheral`], and passes each call on to the model inside.
macro_rules! peripherals {
    ($($module:ident :: $kind:ident),* $(,)?) => {
        #[derive(Clone, PartialEq)]
        #[allow(clippy::large_enum_variant, reason = "a chip has a few dozen, and boxing would slow every access")]
        pub enum Peripheral {
            $($kind($module::$kind)),*
        }

        $(impl From<$module::$kind> for Peripheral {
            fn from(model: $module::$kind) -> Peripheral {
                Peripheral::$kind(model)
            }
        })*

        impl Peripheral {
            pub fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
                match self { $(Peripheral::$kind(model) => model.read(offset, cx)),* }
            }

            pub fn steady_until(&self, offset: u32, cx: &Context) -> Time {
                match self { $(Peripheral::$kind(model) => model.steady_until(offset, cx)),* }
            }

            pub fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.write(offset, data, cx)),* }
            }

            pub fn reset(&mut self, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.reset(cx)),* }
            }

            pub fn advance(&mut self, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.advance(cx)),* }
            }

            pub fn rewire(&mut self, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.rewire(cx)),* }
            }

            pub fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.on_edge(edge, cx)),* }
            }

            pub fn on_trigger(&mut self, trigger: Trigger, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.on_trigger(trigger, cx)),* }
            }

            pub fn on_dma_ack(&mut self, ack: DmaAck, cx: &mut Context) {
                match self { $(Peripheral::$kind(model) => model.on_dma_ack(ack, cx)),* }
            }

            /// Its next deadline, and the levels of its signals.
            pub fn outputs(&self) -> (Option<Time>, Interrupts, DmaLines) {
                match self { $(Peripheral::$kind(it) => (it.deadline(), it.interrupts(), it.dma_lines())),* }
            }
        }
    };
}

peripherals! {
    adc::AdcCommon,
    adc::ClassicAdc,
    adc::ModernAdc,
    analog::Amplifier,
    analog::Comparator,
    analog::Dac,
    bus_ram::BusRam,
    can::Can,
    can::Fdcan,
    cordic::Cordic,
    crc::Crc,
    dbgmcu::Dbgmcu,
    dfsdm::Dfsdm,
    dma::Dma,
    dma::Dmamux,
    ethernet::Ethernet,
    external::MemoryController,
    exti::Exti,
    flash::Flash,
    fmac::Fmac,
    serial_flash::SerialFlash,
    gpio::Gpio,
    graphics::Dma2d,
    graphics::Ltdc,
    hash::Hash,
    hrtim::Hrtim,
    between_cores::Hsem,
    between_cores::Ipcc,
    i2c::ClassicI2c,
    i2c::ModernI2c,
    lptim::LowPowerTimer,
    power::Power,
    rcc::Rcc,
    rng::Rng,
    rtc::BackupRegisters,
    rtc::CalendarRtc,
    rtc::CounterRtc,
    sd_host::SdHost,
    spi::ClassicSpi,
    spi::ModernSpi,
    stand_in::StandIn,
    syscfg::Syscfg,
    system::BackupRam,
    system::SystemBlock,
    timer::Timer,
    usart::Usart,
    usb::OtgUsb,
    usb::PacketUsb,
    watchdog::IndependentWatchdog,
    watchdog::WindowWatchdog,
}

/// What each model implements.
trait Behaviour {
    /// Reads the word at a word-aligned offset.
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32;

    /// Lets a loop that polls this word be skipped. Two reads of it have just given one value; more would give it again
    /// and change nothing, until this time or the chip's next event. So the answer is [`Time::NEVER`] for a status
    /// register whose every change is a deadline or an edge, and [`Time::ZERO`] for a FIFO.
    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::ZERO
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context);

    /// Called at power-on, at a system reset and for the peripheral's reset bit in RCC.
    fn reset(&mut self, cx: &mut Context);

    /// Catches up to `cx.now`: before each access, at the deadline, and on both sides of a clock change.
    fn advance(&mut self, _cx: &mut Context) {}

    /// The next time at which something happens that cannot wait for an access.
    fn deadline(&self) -> Option<Time> {
        None
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts::default()
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests::default()
    }

    /// All its request lines, for a peripheral that has others than those two.
    fn dma_lines(&self) -> DmaLines {
        self.dma_requests().into()
    }

    /// A controller has served the request of an event, or made the last transfer of a block.
    fn on_dma_ack(&mut self, _ack: DmaAck, _cx: &mut Context) {}

    /// Pin routing or another peripheral's settings have changed.
    fn rewire(&mut self, _cx: &mut Context) {}

    /// A pin named to [`Context::watch`] has changed.
    fn on_edge(&mut self, _edge: Edge, _cx: &mut Context) {}

    /// A signal named to [`Context::listen`] has changed.
    fn on_trigger(&mut self, _trigger: Trigger, _cx: &mut Context) {}
}

/// A store, placed in its word. `value` is zero outside `lanes`.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub value: u32,
    pub lanes: u32,
}

impl Write {
    /// The register's value after the store.
    pub fn merge(self, old: u32) -> u32 {
        old & !self.lanes | self.value
    }

    /// The bits written as zero, for flags that are cleared that way.
    pub fn zeros(self) -> u32 {
        self.lanes & !self.value
    }
}

/// What a peripheral can reach.
pub struct Context<'a> {
    pub now: Time,
    /// Zero while its clock is gated, stopped or frozen by a halt.
    pub clock_hz: u32,
    pub id: PeripheralId,
    pub name: &'static str,
    pub chip: &'a Description,
    pub pins: &'a mut Pins,
    pub bench: &'a mut Bench,
    pub wires: &'a mut Wires,
    pub port: &'a mut Port,
    pub memory: CachedMemory<'a>,
    /// Who makes the access under way, if there is one.
    pub master: Option<Master>,
    /// The width of a read. A FIFO gives as many bytes as are asked for.
    pub read_size: Size,
    /// Where the core is.
    pub pc: u32,
    /// What the peripheral has been asked to do that has no model. Every access is logged until its next reset.
    pub gap: &'a mut Option<Gap>,
    pub logs: &'a mut Logs,
}

impl Context<'_> {
    pub fn spec(&self) -> &'static Spec {
        self.chip.slot(self.id).spec
    }

    /// The clock of its registers.
    pub fn bus_hz(&self) -> u32 {
        self.wires.clocks.rate(self.chip.slot(self.id).bus_clock).whole_hz()
    }

    /// Stores a block as a bus master, and returns whether there is RAM for it.
    pub fn put_in_ram(&mut self, address: u32, bytes: &[u8]) -> bool {
        self.memory.note_block(address, bytes, self.now, self.name);
        self.memory.put_in_ram(address, bytes)
    }

    /// Which core makes the access under way.
    pub fn core(&self) -> usize {
        self.wires.core
    }

    /// Ends a core's `wfe`.
    pub fn send_event(&mut self, core: usize) {
        self.wires.tell_core(core, CoreInput::Event, self.port);
    }

    /// Chooses the pins whose edges reach [`Behaviour::on_edge`].
    pub fn watch(&mut self, pins: &[Pin]) {
        self.pins.watch(Listener::Peripheral(self.id), pins);
    }

    /// Chooses the signals that reach [`Behaviour::on_trigger`].
    pub fn listen(&mut self, signals: &[Signal]) {
        self.wires.changed |= self.wires.triggers.listen(self.id, signals);
    }

    /// The input that a multiplexer selects. One that has no model is reported.
    pub fn trigger_from(&mut self, choices: Choices, selector: u32) -> Option<Signal> {
        let signal = choices.signal(selector);
        let is_stand_in = |unit| self.chip.id_of(unit).is_some_and(|id| !self.chip.slot(id).has_model());
        if signal.is_none_or(|signal| is_stand_in(signal.unit)) {
            self.report_unmodelled("choice of trigger");
        }
        signal
    }

    /// Pulses one of its trigger outputs.
    pub fn pulse(&mut self, line: &'static str) {
        self.wires.triggers.pulse(Signal::new(self.name, line));
    }

    pub fn drive_trigger(&mut self, line: &'static str, high: bool) {
        self.wires.triggers.drive(Signal::new(self.name, line), high);
    }

    /// Reports that firmware has switched on a mode that the model lacks, and may wait for it in vain.
    pub fn report_unmodelled(&mut self, mode: &'static str) {
        *self.gap = Some(Gap { peripheral: self.name, mode: Some(mode), can_block: true });
    }

    /// Reports each of these modes whose field the store sets.
    pub fn report_if_set(&mut self, modes: &[(Field, &'static str)], offset: u32, data: Write) {
        modes
            .iter()
            .filter(|(field, _)| field.is_set_by(offset, data))
            .for_each(|(_, mode)| self.report_unmodelled(mode));
    }

    /// Logs a gap that the peripheral has met by itself, since firmware may not touch it again.
    pub fn log_gap(&mut self, gap: Gap) {
        self.logs.recorder.note_unmodelled(gap, self.chip.slot(self.id).base, None, None, self.now);
    }

    /// Reports a transfer that nothing can answer.
    pub fn report_absent(&mut self, absent: Absent) {
        if self.gap.is_none() {
            *self.gap = Some(Gap::lacking(self.name, absent));
        }
    }

    /// Reports a mode that the model lacks, but that firmware cannot wait on.
    pub fn report_ignored(&mut self, mode: &'static str) {
        if self.gap.is_none_or(|gap| !gap.can_block) {
            *self.gap = Some(Gap { peripheral: self.name, mode: Some(mode), can_block: false });
        }
    }
}

/// Counts a peripheral's clock ticks between calls, without drift.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ticker {
    at: Time,
    hz: u32,
}

impl Ticker {
    pub fn starting(cx: &Context) -> Ticker {
        Ticker { at: cx.now, hz: cx.clock_hz }
    }

    /// The ticks since the last call.
    pub fn advance(&mut self, cx: &Context) -> u64 {
        let ticks = cx.now.cycles(self.hz).saturating_sub(self.at.cycles(self.hz));
        *self = Ticker::starting(cx);
        ticks
    }

    /// When so many more ticks will have passed, unless the clock is stopped.
    pub fn after(&self, ticks: u64) -> Option<Time> {
        (self.hz > 0).then(|| Time::of_cycles(self.at.cycles(self.hz).saturating_add(ticks), self.hz))
    }
}
