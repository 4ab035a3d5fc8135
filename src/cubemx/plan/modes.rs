//! The modes and parameters without which CubeMX takes a peripheral's pins as merely reserved.

use super::Planner;
use super::device::WELL_KNOWN;
use crate::chip::{Family, fits};
use crate::cubemx::configuration::Signal;
use crate::cubemx::{Code, Configuration, some_of};
use base::Result;

const UARTS: &str = "USART# UART# LPUART#";
const SPI_DATA: &str = "SCK MISO MOSI";
const SWD: &str = "*SWDIO *SWCLK *SWO";
/// The timer modes that have a `Channel-` parameter.
const CHANNEL_MODES: &str = "PWM?Generation* Output?Compare* Input_Capture*";
/// The lines that a kind of peripheral needs together, as patterns.
const NEEDED: [(&str, &[&str]); 5] = [
    (UARTS, &["TX", "RX"]),
    ("CAN# FDCAN#", &["TX", "RX"]),
    ("I2C#", &["SCL", "SDA"]),
    ("SPI#", &["SCK", "MOSI MISO"]),
    ("USB USB_OTG_FS", &["DM", "DP"]),
];

/// One signal of the peripheral that is on a pin.
struct Line {
    pin: String,
    /// Without the peripheral: `TX`.
    name: String,
    signal: Signal,
    is_activated: bool,
    asked_mode: Option<String>,
}

#[derive(Default)]
struct Lines(Vec<Line>);

impl Lines {
    fn has(&self, patterns: &str) -> bool {
        self.0.iter().any(|line| fits(patterns, &line.name))
    }

    fn asked_mode(&self, patterns: &str) -> Option<&str> {
        self.0.iter().filter(|line| fits(patterns, &line.name)).find_map(|line| line.asked_mode.as_deref())
    }

    fn modes(&self) -> Vec<&str> {
        self.0.iter().filter_map(|line| line.signal.mode.as_deref()).collect()
    }

    /// The mode that a group of lines shares.
    fn mode(&self, patterns: &str) -> Option<&str> {
        let mut own = self.0.iter().filter(|line| fits(patterns, &line.name));
        self.asked_mode(patterns).or_else(|| own.find_map(|line| line.signal.mode.as_deref()))
    }
}

impl Planner<'_> {
    pub(super) fn configure(&mut self, peripheral: &str) -> Result<()> {
        self.job.check()?;
        self.draft.because(format!("{peripheral} mode"));
        let mut before = self.lines_of(peripheral, &self.original, &[]);
        before.0.retain(|line| line.signal.mode.is_some() && !self.removed.iter().any(|own| own == peripheral));
        let mut lines = self.lines_of(peripheral, &self.draft.configuration(), &self.activated);
        let is_extended = lines.0.iter().any(|line| line.is_activated);
        // A reserved pin stays so, unless it belongs to a bus that is only now being turned on.
        let is_starting = is_extended && before.0.is_empty() && !fits("TIM# ADC# DAC# RCC SYS DEBUG", peripheral);
        lines.0.retain(|line| is_starting || line.is_activated || line.signal.mode.is_some());
        for line in &lines.0 {
            let Signal { name, mode, shared_key } = &line.signal;
            let usual = self.usual_mode(peripheral, line, &lines);
            // The user's own choice of mode stands, unless the pins that came or went bear on it.
            if mode.is_some() && !line.is_activated && usual == self.usual_mode(peripheral, line, &before) {
                continue;
            }
            let wanted = line.asked_mode.clone().or(usual).or(mode.clone());
            match (wanted, shared_key) {
                (Some(mode), _) => {
                    let own = || (format!("{}.Mode", line.pin), mode.clone());
                    let (key, value) = shared_key.clone().map_or_else(own, |key| (key, format!("{name},{mode}")));
                    self.draft.set(&key, &value);
                    if line.asked_mode.is_some() {
                        self.draft.insist_on(&key);
                    }
                }
                (None, _) if line.is_activated => self.warn(
                    Code::UnknownMode,
                    format!("no mode is known for {name}, so its pin is only reserved; pass CubeMX's `mode` to use it"),
                ),
                (None, _) => {}
            }
        }

        let mut lines = self.lines_of(peripheral, &self.draft.configuration(), &self.activated);
        lines.0.retain(|line| line.signal.mode.is_some());
        if lines.0.is_empty() {
            return self.configure_without_pins(peripheral);
        }
        if is_extended {
            self.enable(peripheral);
        }
        if fits(UARTS, peripheral) && lines.mode("TX RX") != before.mode("TX RX") {
            self.configure_uart(peripheral, &lines);
        } else if fits("SPI#", peripheral) {
            self.configure_spi(peripheral, &before, &lines);
        } else if fits("TIM#", peripheral) {
            self.configure_timer(peripheral, &before, &lines);
        }
        let needed = NEEDED.iter().filter(|(kinds, _)| fits(kinds, peripheral)).flat_map(|(_, needed)| *needed);
        let absent =
            some_of(needed.filter(|patterns| !lines.has(patterns)).map(|patterns| patterns.replace(' ', " or ")));
        if !absent.is_empty() && !lines.mode("TX").is_some_and(|mode| mode.starts_with("Half_duplex")) {
            self.warn(Code::IncompletePeripheral, format!("{peripheral} also needs a pin for {absent}"));
        }
        Ok(())
    }

    fn lines_of(
        &self,
        peripheral: &str,
        configuration: &Configuration,
        activated: &[(String, Option<String>)],
    ) -> Lines {
        let mut lines = Vec::new();
        for pin in &configuration.pins {
            for signal in pin.signals.iter().filter(|signal| signal.name.starts_with(peripheral)) {
                if self.owner_of(&signal.name) == peripheral {
                    let own: Vec<_> = activated.iter().filter(|(name, _)| *name == signal.name).collect();
                    lines.push(Line {
                        pin: pin.spelling.clone(),
                        name: signal.name[peripheral.len()..].trim_start_matches('_').into(),
                        is_activated: !own.is_empty(),
                        asked_mode: own.iter().find_map(|(_, mode)| mode.clone()),
                        signal: signal.clone(),
                    });
                }
            }
        }
        Lines(lines)
    }

    /// `None` leaves the line as it is.
    fn usual_mode(&self, peripheral: &str, line: &Line, lines: &Lines) -> Option<String> {
        use Family::{C0, F0, F1, F2, F4, F7, G0, L0, L1, U0, U5, Wba, Wl};
        let is = |kinds: &str, names: &str| fits(kinds, peripheral) && fits(names, &line.name);
        let shared = |names: &str, usual: &str| Some(lines.mode(names).unwrap_or(usual).to_owned());
        let own = |usual: &str| Some(line.signal.mode.as_deref().unwrap_or(usual).to_owned());
        if is(UARTS, "TX RX") {
            shared("TX RX", "Asynchronous")
        } else if is(UARTS, "CTS RTS") {
            Some(if lines.has("CTS") && lines.has("RTS") { "CTS_RTS".into() } else { format!("{}_Only", line.name) })
        } else if is("SPI#", SPI_DATA) {
            Some(spi_mode(lines).into())
        } else if is("SPI#", "NSS") {
            own(if spi_mode(lines).contains("Slave") { "NSS_Signal_Hard_Input" } else { "NSS_Signal_Hard_Output" })
        } else if is("I2C#", "SCL SDA") {
            shared("SCL SDA", "I2C")
        } else if is("CAN#", "TX RX") {
            let is_old = self.draft.get("MxCube.Version").is_some_and(|version| fits("[45].*", version));
            shared(
                "TX RX",
                if !is_old {
                    "CAN_Activate"
                } else if peripheral == "CAN2" {
                    "Slave"
                } else {
                    "Master"
                },
            )
        } else if is("FDCAN#", "TX RX") {
            shared("TX RX", "FDCAN_Activate")
        } else if is("USB USB_OTG_FS", "DM DP") {
            shared("DM DP", if peripheral == "USB" { "Device" } else { "Device_Only" })
        } else if is("TIM#", "CH[1234] CH[1234]N") {
            timer_mode(line, lines)
        } else if is("ADC#", "IN# INP#") {
            let channel = line.name.replace("INP", "IN");
            let is_simple = self.device.is(&[C0, F0, F1, F2, F4, F7, G0, L0, L1, U0, Wba, Wl])
                || (peripheral == "ADC4" && self.device.is(&[U5]));
            own(&if is_simple { channel } else { format!("{channel}-Single-Ended") })
        } else if is("DAC#", "OUT#") {
            own(&format!("DAC_{}", line.name))
        } else if is("RCC", "OSC_IN OSC_OUT") {
            shared(
                "OSC_IN OSC_OUT",
                if lines.has("OSC_OUT") { "HSE-External-Oscillator" } else { "HSE-External-Clock-Source" },
            )
        } else if is("RCC", "OSC32_IN OSC32_OUT") {
            shared(
                "OSC32_IN OSC32_OUT",
                if lines.has("OSC32_OUT") { "LSE-External-Oscillator" } else { "LSE-External-Clock-Source" },
            )
        } else if is("SYS DEBUG", SWD) {
            let has_trace =
                lines.0.iter().any(|own| fits("*SWO", &own.name) && (own.is_activated || own.signal.mode.is_some()));
            let kept =
                lines.mode(SWD).filter(|mode| !mode.starts_with(if has_trace { "Serial" } else { "Trace_Async" }));
            Some(
                lines
                    .asked_mode(SWD)
                    .or(kept)
                    .unwrap_or(if has_trace { "Trace_Asynchronous_SW" } else { "Serial_Wire" })
                    .into(),
            )
        } else {
            None
        }
    }

    fn configure_without_pins(&mut self, peripheral: &str) -> Result<()> {
        if !self.is_asked_for(peripheral) {
            // The peripheral has no pins left, so CubeMX would remove it.
            let is_unused = fits(WELL_KNOWN, peripheral) && self.is_enabled(peripheral);
            return if is_unused { self.remove_peripheral(peripheral) } else { Ok(()) };
        }
        if fits("TIM#", peripheral) {
            self.configure_timer(peripheral, &Lines::default(), &Lines::default());
        } else if fits("CRC RNG IWDG WWDG", peripheral) {
            self.add_virtual_pin(&format!("{peripheral}_VS_{peripheral}"), &format!("{peripheral}_Activate"));
        } else if peripheral == "RTC" {
            self.add_virtual_pin("RTC_VS_RTC_Activate", "RTC_Enabled");
        } else {
            let message = format!("{peripheral} has no pin with a mode, so CubeMX may drop it; assign its signals");
            self.warn(Code::IncompletePeripheral, message);
        }
        Ok(())
    }

    fn configure_uart(&mut self, uart: &str, lines: &Lines) {
        use Family::{F1, F2, F4, L1};
        if lines.mode("TX RX") != Some("Asynchronous") || !self.draft.under(&format!("{uart}.VirtualMode")).is_empty() {
            return;
        }
        match (self.device.is(&[F1, F2, F4, L1]), uart.starts_with("USART")) {
            (true, true) => self.draft.set_parameter(uart, "VirtualMode", Some("VM_ASYNC")),
            (true, false) => self.draft.set_parameter(uart, "VirtualMode", Some("Asynchronous")),
            (false, true) => self.draft.set_parameter(uart, "VirtualMode-Asynchronous", Some("VM_ASYNC")),
            (false, false) => {}
        }
    }

    fn configure_spi(&mut self, spi: &str, before: &Lines, lines: &Lines) {
        if let Some(mode) = lines.mode(SPI_DATA).filter(|mode| before.mode(SPI_DATA) != Some(mode)) {
            let role = if mode.contains("Slave") { "SLAVE" } else { "MASTER" };
            self.draft.set_parameter(spi, "VirtualType", Some(&format!("VM_{role}")));
            self.draft.set_parameter(spi, "Mode", Some(&format!("SPI_MODE_{role}")));
            let directions =
                [("Full_Duplex", "2LINES"), ("RX_Only", "2LINES_RXONLY"), ("Simplex_Bidirectional", "1LINE")];
            let direction = directions.iter().find(|(start, _)| mode.starts_with(start));
            self.draft.set_parameter(
                spi,
                "Direction",
                direction.map(|(_, own)| format!("SPI_DIRECTION_{own}")).as_deref(),
            );
        }
        if lines.has("NSS") != before.has("NSS") {
            self.draft.set_parameter(spi, "VirtualNSS", lines.has("NSS").then_some("VM_NSSHARD"));
        }
    }

    fn configure_timer(&mut self, timer: &str, before: &Lines, lines: &Lines) {
        // A timer with no choice of clock has an "Activated" switch instead, which its channels need too.
        let is_basic = fits("TIM[67] TIM1[013467]", timer);
        if before.0.is_empty() && !lines.has("VS_ClockSource*") && (is_basic || lines.0.is_empty()) {
            self.add_virtual_pin(
                &format!("{timer}_VS_ClockSourceINT"),
                if is_basic { "Enable_Timer" } else { "Internal" },
            );
        }
        let (old_modes, modes) = (before.modes(), lines.modes());
        // A channel's parameters are named after its mode, and go or change with it.
        for (name, value) in self.draft.under(&format!("{timer}.")) {
            let Some((parameter, old)) = name.split_once('-') else { continue };
            if fits(CHANNEL_MODES, old) && old_modes.contains(&old) && !modes.contains(&old) {
                self.draft.set_parameter(timer, &name, None);
                self.draft.set_listed(timer, "IPParametersWithoutCheck", &name, None);
                if let Some(new) = modes.iter().find(|new| new.split(" CH").next() == old.split(" CH").next()) {
                    self.draft.set_parameter(timer, &format!("{parameter}-{new}"), Some(&value));
                }
            }
        }
        if is_basic && lines.0.iter().all(|line| line.name.starts_with("VS_ClockSource")) {
            self.draft.set_parameter(timer, "Channel", None);
        }
        for mode in modes.into_iter().filter(|mode| fits(CHANNEL_MODES, mode) && !old_modes.contains(mode)) {
            let Some(channel) = mode.chars().find(char::is_ascii_digit) else { continue };
            // The timers with one channel name it without its mode.
            let name = if fits("TIM1[013467]", timer) { "Channel".into() } else { format!("Channel-{mode}") };
            self.draft.set_parameter(timer, &name, Some(&format!("TIM_CHANNEL_{channel}")));
        }
    }
}

fn spi_mode(lines: &Lines) -> &str {
    let is_full = lines.has("MISO") && lines.has("MOSI");
    match (lines.asked_mode(SPI_DATA), lines.mode(SPI_DATA)) {
        (Some(asked), _) => asked,
        (_, Some(own)) if own.starts_with("Full_Duplex") == is_full => own,
        (_, Some(own)) if own.contains("Slave") => {
            if is_full {
                "Full_Duplex_Slave"
            } else {
                own
            }
        }
        _ if is_full => "Full_Duplex_Master",
        _ if lines.has("MISO") => "RX_Only_Simplex_Unidirect_Master",
        _ => "Simplex_Bidirectional_Master",
    }
}

/// A channel and its complement have one mode, which names those of the two that are in use.
fn timer_mode(line: &Line, lines: &Lines) -> Option<String> {
    let channel = line.name.trim_end_matches('N');
    let pair = format!("{channel} {channel}N");
    let pwm = format!("PWM Generation{}", channel.strip_prefix("CH")?);
    if let Some(other) = lines.asked_mode(&pair).or(lines.mode(&pair).filter(|mode| !mode.starts_with(&pwm))) {
        return Some(other.into());
    }
    let is_used =
        |name: &&str| lines.0.iter().any(|own| own.name == *name && (own.is_activated || own.signal.mode.is_some()));
    Some(format!("{pwm} {}", pair.split(' ').filter(is_used).collect::<Vec<_>>().join(" ")))
}
