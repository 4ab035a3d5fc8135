//! Which ADCs a chip has, and their triggers, inner channels and factory calibration.

use super::Internal::{self, Battery, Output, Reference, Temperature};
use super::classic::ClassicVersion;
use super::design::*;
use super::team::Member;
use super::{AdcCommon, CHANNELS, ClassicAdc, ModernAdc, Wiring, quantised};
use crate::device::Series::{self, *};
use crate::device::{Fit, Spec};
use crate::peripherals::analog::REFERENCE_VOLTS;
use crate::pins::{Pin, Signal};
use crate::signals::Choices;

const H72X: u32 = 0x483;
const H7AX: u32 = 0x480;
const F37X: u32 = 0x432;
const WB1X: u32 = 0x494;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let digits = spec.name.strip_prefix("ADC").filter(|_| spec.series != L1)?;
    let number = digits.chars().next().and_then(|digit| digit.to_digit(10)).unwrap_or(1);
    let member = match (spec.series, number) {
        (F1 | F3 | G4 | H7, 3..) => Member { team: 1, place: number as usize - 3, leader: "ADC3" },
        (U5, 4) => Member { team: 1, place: 0, leader: "ADC4" },
        _ => Member { team: 0, place: number as usize - 1, leader: "ADC1" },
    };
    let has_common = spec.series != F1 && spec.die != F37X;
    if digits.ends_with("COMMON") {
        let (control, flag_bits) = if matches!(spec.series, F4 | F7) { (4, 8) } else { (8, 16) };
        let common = Fit::new(AdcCommon { leader: member, control, flag_bits });
        return has_common.then(|| common.at(spec.base & !0xFF).spanning(0x100));
    }
    let wiring = Wiring {
        pins: pins(spec),
        internal: internal(spec, number),
        temperature_volts: temperature_volts(spec.series, 25.0),
        triggers: triggers(spec, number).map(Choices),
        member,
    };
    let modern = |design| Fit::new(ModernAdc::new(design, wiring.clone())).spanning(0x100);
    let fit = match (spec.series, number) {
        _ if !has_common => Fit::new(ClassicAdc::new(ClassicVersion::V1, wiring)),
        (F4 | F7, _) => Fit::new(ClassicAdc::new(ClassicVersion::V2, wiring)).spanning(0x100),
        (F0, _) => modern(&MASKED_14_MHZ),
        (L0, _) => modern(&MASKED_16_MHZ),
        (G0 | C0 | Wl, _) => modern(&MASKED),
        (Wb, _) if spec.die == WB1X => modern(&MASKED),
        (U5, 4) => modern(&MASKED_AUTONOMOUS),
        (U5, _) => modern(&FOURTEEN_BITS),
        (F3, _) => modern(&SEQUENCED_EARLY),
        (H7, 3) if spec.die == H72X => modern(&SEQUENCED_LATE),
        (H7, _) => modern(&SIXTEEN_BITS),
        (G4 | H5, _) => modern(&SEQUENCED_LATE),
        _ => modern(&SEQUENCED),
    };
    Some(fit.interrupts(&["GLOBAL"]))
}

fn pins(spec: &Spec) -> [[Option<Pin>; 2]; CHANNELS] {
    let mut pins = [[None; 2]; CHANNELS];
    for (signal, pin) in spec.pins() {
        let channel = signal.trim_start_matches(char::is_alphabetic).parse().ok();
        if let Some(pair) =
            channel.and_then(|channel: usize| pins.get_mut(channel)).filter(|_| signal.starts_with("IN"))
        {
            pair[usize::from(signal.starts_with("INN"))].get_or_insert(pin);
        }
    }
    // Where the table names no negative input, it is the next channel's pin.
    for channel in 0..CHANNELS - 1 {
        pins[channel][1] = pins[channel][1].or(pins[channel + 1][0]);
    }
    pins
}

const fn dac(channel: &'static str) -> Internal {
    Output(Signal::new("DAC1", channel))
}

const fn opamp(name: &'static str) -> Internal {
    Output(Signal::new(name, "INSIDE"))
}

fn internal(spec: &Spec, number: u32) -> &'static [(u32, Internal)] {
    match (spec.series, number) {
        (F4, 1) if spec.die == 0x413 => &[(16, Temperature), (17, Reference), (18, Battery(2))],
        (F4 | F7, 1) => &[(16, Temperature), (17, Reference), (18, Battery(4)), (18, Temperature)],
        (F0 | F1, 1) => &[(16, Temperature), (17, Reference), (18, Battery(2))],
        (F3, _) if spec.die == F37X => &[(16, Temperature), (17, Reference)],
        (F3, 1) => &[(16, Temperature), (17, Battery(2)), (18, Reference)],
        (F3, _) => &[(18, Reference)],
        (L0, _) => &[(17, Reference), (18, Temperature)],
        (C0, _) => &[(9, Temperature), (10, Reference)],
        (Wb, _) if spec.die == WB1X => &[(12, Temperature), (13, Reference), (14, Battery(3))],
        (G0 | Wl, _) => const { &[(12, Temperature), (13, Reference), (14, Battery(3)), (17, dac("OUT1"))] },
        (L4, 3) => const { &[(17, Temperature), (18, Battery(3)), (14, dac("OUT1")), (15, dac("OUT2"))] },
        (L4 | Wb, _) => {
            const { &[(0, Reference), (17, Temperature), (18, Battery(3)), (17, dac("OUT1")), (18, dac("OUT2"))] }
        }
        (G4, 1) => const { &[(16, Temperature), (17, Battery(3)), (18, Reference), (13, opamp("OPAMP1"))] },
        (G4, 2) => const { &[(16, opamp("OPAMP2")), (18, opamp("OPAMP3"))] },
        (G4, 3) => const { &[(17, Battery(3)), (18, Reference), (13, opamp("OPAMP3"))] },
        (G4, 4) => const { &[(18, Reference), (17, opamp("OPAMP6"))] },
        (G4, _) => {
            const { &[(4, Temperature), (17, Battery(3)), (18, Reference), (3, opamp("OPAMP5")), (5, opamp("OPAMP4"))] }
        }
        (H7, 2) if spec.die == H7AX => {
            const { &[(14, Battery(4)), (18, Temperature), (19, Reference), (16, dac("OUT1")), (17, dac("OUT2"))] }
        }
        (H7, 2) => const { &[(16, dac("OUT1")), (17, dac("OUT2"))] },
        (H7, 3) if spec.die == H72X => &[(16, Battery(4)), (17, Temperature), (18, Reference)],
        (H7, 3) => &[(17, Battery(4)), (18, Temperature), (19, Reference)],
        (H5, 1) => &[(16, Temperature), (17, Reference), (2, Battery(4))],
        (H5, _) => &[(16, Battery(4))],
        (U5, 4) => const { &[(0, Reference), (13, Temperature), (14, Battery(4)), (21, dac("OUT1"))] },
        (U5, _) => &[(0, Reference), (18, Battery(4)), (19, Temperature)],
        _ => &[],
    }
}

/// The first 16 inputs of EXTSEL on most chips, and of JEXTSEL.
macro_rules! regular {
    () => {
        "TIM1.CC1 TIM1.CC2 TIM1.CC3 TIM2.CC2 TIM3 TIM4.CC4 EXTI.11 TIM8 TIM8.TRGO2 TIM1 TIM1.TRGO2 TIM2 TIM4 TIM6 TIM15 \
         TIM3.CC4"
    };
}
macro_rules! injected {
    () => {
        "TIM1 TIM1.CC4 TIM2 TIM2.CC1 TIM3.CC4 TIM4 EXTI.15 TIM8.CC4 TIM1.TRGO2 TIM8 TIM8.TRGO2 TIM3.CC3 TIM3 TIM3.CC1 \
         TIM6 TIM15"
    };
}

/// The inputs of EXTSEL and JEXTSEL.
fn triggers(spec: &Spec, number: u32) -> [&'static str; 2] {
    match (spec.series, number) {
        (F1, 3) => [
            "TIM3.CC1 TIM2.CC3 TIM1.CC3 TIM8.CC1 TIM8 TIM5.CC1 TIM5.CC3",
            "TIM1 TIM1.CC4 TIM4.CC3 TIM8.CC2 TIM8.CC4 TIM5 TIM5.CC4",
        ],
        (F1, _) => [
            "TIM1.CC1 TIM1.CC2 TIM1.CC3 TIM2.CC2 TIM3 TIM4.CC4 EXTI.11",
            "TIM1 TIM1.CC4 TIM2 TIM2.CC1 TIM3.CC4 TIM4 EXTI.15",
        ],
        (F3, _) if spec.die == F37X => [
            "TIM19 TIM19.CC3 TIM19.CC4 TIM2.CC2 TIM3 TIM4.CC4 EXTI.11",
            "TIM19.CC1 TIM19.CC2 TIM2 TIM2.CC1 TIM3.CC4 TIM4 EXTI.15",
        ],
        (F4, _) => [
            "TIM1.CC1 TIM1.CC2 TIM1.CC3 TIM2.CC2 TIM2.CC3 TIM2.CC4 TIM2 TIM3.CC1 TIM3 TIM4.CC4 TIM5.CC1 TIM5.CC2 TIM5.CC3 \
             TIM8.CC1 TIM8 EXTI.11",
            "TIM1.CC4 TIM1 TIM2.CC1 TIM2 TIM3.CC2 TIM3.CC4 TIM4.CC1 TIM4.CC2 TIM4.CC3 TIM4 TIM5.CC4 TIM5 TIM8.CC2 TIM8.CC3 \
             TIM8.CC4 EXTI.15",
        ],
        (F7, _) => [
            "TIM1.CC1 TIM1.CC2 TIM1.CC3 TIM2.CC2 TIM5 TIM4.CC4 TIM3.CC4 TIM8 TIM8.TRGO2 TIM1 TIM1.TRGO2 TIM2 TIM4 TIM6 - EXTI.11",
            "TIM1 TIM1.CC4 TIM2 TIM2.CC1 TIM3.CC4 TIM4 - TIM8.CC4 TIM1.TRGO2 TIM8 TIM8.TRGO2 TIM3.CC3 TIM5 TIM3.CC1 TIM6",
        ],
        (F0, _) => ["TIM1 TIM1.CC4 TIM2 TIM3 TIM15", ""],
        (L0, _) => ["TIM6 TIM21.CC2 TIM2 TIM2.CC4 TIM22 TIM2.CC3 TIM3 EXTI.11", ""],
        (G0 | C0, _) => ["TIM1.TRGO2 TIM1.CC4 TIM2 TIM3 TIM15 TIM6 TIM4 EXTI.11", ""],
        (Wb | Wl, _) if spec.series == Wl || spec.die == WB1X => {
            ["TIM1.TRGO2 TIM1.CC4 TIM2 TIM2.CC4 - TIM2.CC3 - EXTI.11", ""]
        }
        (U5, 4) => ["TIM1.TRGO2 TIM1.CC4 TIM2 TIM15 TIM6 LPTIM1.CH1 LPTIM3.CH2 EXTI.15", ""],
        (F3, 3..) => [
            "TIM3.CC1 TIM2.CC3 TIM1.CC3 TIM8.CC1 TIM8 EXTI.2 TIM4.CC1 TIM2 TIM8.TRGO2 TIM1 TIM1.TRGO2 TIM3 TIM4 TIM7 TIM15 \
             TIM2.CC1",
            "TIM1 TIM1.CC4 TIM4.CC3 TIM8.CC2 TIM8.CC4 - TIM4.CC4 TIM4 TIM1.TRGO2 TIM8 TIM8.TRGO2 TIM1.CC3 TIM3 TIM2 TIM7 TIM15",
        ],
        (G4, 3..) => [
            "TIM3.CC1 TIM2.CC3 TIM1.CC3 TIM8.CC1 TIM3 EXTI.2 TIM4.CC1 TIM8 TIM8.TRGO2 TIM1 TIM1.TRGO2 TIM2 TIM4 TIM6 TIM15 \
             TIM2.CC1 TIM20 TIM20.TRGO2 TIM20.CC1 29=LPTIM1.OUT TIM7",
            "TIM1 TIM1.CC4 TIM2 TIM8.CC2 TIM4.CC3 TIM4 TIM4.CC4 TIM8.CC4 TIM1.TRGO2 TIM8 TIM8.TRGO2 TIM1.CC3 TIM3 EXTI.3 TIM6 \
             TIM15 TIM20 TIM20.TRGO2 TIM20.CC2 29=LPTIM1.OUT TIM7",
        ],
        (G4, _) => [
            concat!(regular!(), " TIM20 TIM20.TRGO2 TIM20.CC1 TIM20.CC2 TIM20.CC3 29=LPTIM1.OUT TIM7"),
            concat!(injected!(), " TIM20 TIM20.TRGO2 TIM20.CC4 27=TIM16.CC1 29=LPTIM1.OUT TIM7"),
        ],
        (H7, _) => [
            concat!(regular!(), " 18=LPTIM1.OUT LPTIM2.OUT LPTIM3.OUT TIM23 TIM24"),
            concat!(injected!(), " 18=LPTIM1.OUT LPTIM2.OUT LPTIM3.OUT TIM23 TIM24"),
        ],
        (H5, _) => [
            concat!(regular!(), " EXTI.15 TIM7 LPTIM1.CH1 LPTIM2.CH1"),
            concat!(injected!(), " - TIM7 LPTIM1.CH1 LPTIM2.CH1"),
        ],
        _ => [
            concat!(regular!(), " EXTI.15 - LPTIM1.CH1 LPTIM2.CH1 LPTIM3.CH1 LPTIM4.OUT"),
            concat!(injected!(), " 18=LPTIM1.CH2 LPTIM2.CH2 LPTIM3.CH1 LPTIM4.OUT"),
        ],
    }
}

/// The data sheets' typical sensor.
fn temperature_volts(series: Series, degrees: f64) -> f64 {
    let (at_30, slope) = match series {
        F0 | F1 | F3 => (1.4085, -0.0043),
        F4 | F7 => (0.7725, 0.0025),
        L0 => (0.509, 0.00161),
        H5 | H7 => (0.62, 0.002),
        _ => (0.76, 0.0025),
    };
    at_30 + slope * (degrees - 30.0)
}

/// The factory's readings of VREFINT, and of the temperature sensor at 30 degrees and when hot, by address.
pub fn calibration(series: Series, die: u32) -> Vec<(u32, u16)> {
    let (addresses, hot, volts, bits): (&[u32], _, _, _) = match (series, die) {
        (F1 | L1 | L5, _) => return Vec::new(),
        (F0 | F3, _) => (&[0x1FFF_F7BA, 0x1FFF_F7B8, 0x1FFF_F7C2], 110.0, 3.3, 12),
        (F4, _) => (&[0x1FFF_7A2A, 0x1FFF_7A2C, 0x1FFF_7A2E], 110.0, 3.3, 12),
        (F7, 0x452) => (&[0x1FF0_7A2A, 0x1FF0_7A2C, 0x1FF0_7A2E], 110.0, 3.3, 12),
        (F7, _) => (&[0x1FF0_F44A, 0x1FF0_F44C, 0x1FF0_F44E], 110.0, 3.3, 12),
        (L0, _) => (&[0x1FF8_0078, 0x1FF8_007A, 0x1FF8_007E], 130.0, 3.0, 12),
        (C0, _) => (&[0x1FFF_756A, 0x1FFF_7568], 0.0, 3.0, 12),
        (Wl, _) => (&[0x1FFF_75AA, 0x1FFF_75A8, 0x1FFF_75C8], 130.0, 3.3, 12),
        (L4, 0x415) | (G4, _) => (&[0x1FFF_75AA, 0x1FFF_75A8, 0x1FFF_75CA], 110.0, 3.0, 12),
        (H7, H7AX) => (&[0x08FF_F810, 0x08FF_F814, 0x08FF_F818], 130.0, 3.3, 16),
        (H7, _) => (&[0x1FF1_E860, 0x1FF1_E820, 0x1FF1_E840], 130.0, 3.3, 16),
        (H5, _) => (&[0x08FF_F810, 0x08FF_F814, 0x08FF_F818], 130.0, 3.3, 12),
        (U5, _) => (&[0x0BFA_07A5, 0x0BFA_0710, 0x0BFA_0742], 130.0, 3.0, 14),
        _ => (&[0x1FFF_75AA, 0x1FFF_75A8, 0x1FFF_75CA], 130.0, 3.0, 12),
    };
    let reference = REFERENCE_VOLTS / if series == Wb { 3.6 } else { volts };
    let shares = [reference, temperature_volts(series, 30.0) / volts, temperature_volts(series, hot) / volts];
    addresses.iter().zip(shares).map(|(&address, share)| (address, quantised(share, bits) as u16)).collect()
}
