//! Which DACs, comparators and amplifiers a chip has, and what their inputs choose from.

use super::{Amplifier, Comparator, Dac, amplifier, comparator, dac};
use crate::device::Series::*;
use crate::device::{Fit, Spec};
use crate::peripherals::Field;
use crate::pins::Pin;
use crate::signals::Choices;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let number = spec.name.trim_start_matches(char::is_alphabetic).parse().unwrap_or(1);
    match spec.kind {
        "dac" => Some(Fit::new(Dac::new(converter(spec, number))).interrupts(&["GLOBAL"])),
        _ if spec.name.starts_with("COMP") => fit_comparator(spec, number),
        "opamp" => fit_amplifier(spec, number),
        _ => None,
    }
}

fn pin(spec: &Spec, signal: &str) -> Option<Pin> {
    spec.pins().find(|it| it.0 == signal).map(|it| it.1)
}

fn converter(spec: &Spec, number: usize) -> dac::Design {
    let is_early = matches!(spec.version, "v1" | "v2" | "v3");
    let has_tim8 = spec.table.peripherals.iter().any(|it| it.name == "TIM8");
    let triggers = match spec.series {
        L0 => "TIM6 TIM3 TIM3.CC3 TIM21 TIM2 TIM7 EXTI.9 SW",
        F3 if has_tim8 => "TIM6 TIM8 TIM7 TIM15 TIM2 TIM4 EXTI.9 SW",
        F0 | F3 => "TIM6 TIM3 TIM7 TIM15 TIM2 TIM4 EXTI.9 SW",
        F1 if !has_tim8 => "TIM6 TIM3 TIM7 TIM5 TIM2 TIM4 EXTI.9 SW",
        _ if is_early => "TIM6 TIM8 TIM7 TIM5 TIM2 TIM4 EXTI.9 SW",
        G4 if number == 3 => "SW TIM1 TIM7 TIM15 TIM2 TIM4 EXTI.9 TIM6 TIM3",
        G4 => "SW TIM8 TIM7 TIM15 TIM2 TIM4 EXTI.9 TIM6 TIM3",
        G0 => "SW TIM1 TIM2 TIM3 - TIM6 TIM7 - TIM15 11=LPTIM1.OUT LPTIM2.OUT EXTI.9",
        Wl => "SW TIM1 TIM2 11=LPTIM1.OUT LPTIM2.OUT LPTIM3.OUT EXTI.9",
        U5 => "SW TIM1 TIM2 TIM4 TIM5 TIM6 TIM7 TIM8 TIM15 11=LPTIM1.CH1 LPTIM3.CH1 EXTI.9",
        H5 if !has_tim8 => "SW TIM1 TIM2 TIM3 - TIM6 TIM7 11=LPTIM1.CH1 LPTIM2.CH1 EXTI.9",
        H5 => "SW TIM1 TIM2 TIM4 TIM5 TIM6 TIM7 TIM8 TIM15 11=LPTIM1.CH1 LPTIM2.CH1 EXTI.9",
        _ => "SW TIM1 TIM2 TIM4 TIM5 TIM6 TIM7 TIM8 TIM15 11=LPTIM1.OUT LPTIM2.OUT EXTI.9 TIM23 TIM24",
    };
    dac::Design {
        trigger_enable: if is_early { 2 } else { 1 },
        triggers: Choices(triggers),
        has_modes: !matches!(spec.version, "v1" | "v2"),
        flags_readiness: matches!(spec.series, G4 | U5 | H5),
        has_sawtooth: spec.series == G4,
        pins: ["OUT1", "OUT2"].map(|signal| pin(spec, signal)),
    }
}

const fn bits(shift: u32, width: u32) -> Field {
    Field::new(0, shift, width)
}

fn fit_comparator(spec: &Spec, number: usize) -> Option<Fit> {
    // The positive inputs, the negative ones after the four shares of VREFINT, and the EXTI line.
    macro_rules! rows {
        ($($plus:literal $minus:literal $line:literal),*) => { &[$(($plus, concat!("1 2 3 4 ", $minus), $line)),*] };
    }
    let rows: &[(&str, &str, u32)] = match spec.series {
        G0 => rows!(
            "PC5 PB2 PA1" "DAC1.OUT1 DAC1.OUT2 PB1 PC4 PA0" 17,
            "PB4 PB6 PA3" "DAC1.OUT1 DAC1.OUT2 PB3 PB7 PA2" 18,
            "PB0 PC1 PE7" "DAC1.OUT1 DAC1.OUT2 PB2 PC0 PE8" 20
        ),
        U5 => rows!("PC5 PB2 PA2" "DAC1.OUT1 DAC1.OUT2 PB1 PC4" 17, "PB4 PB6" "DAC1.OUT1 DAC1.OUT2 PB3 PB7" 18),
        L4 => rows!(
            "PC5 PB2 PA1" "DAC1.OUT1 DAC1.OUT2 PB1 PC4 PA0 PA4 PA5" 21,
            "PB4 PB6 PA3" "DAC1.OUT1 DAC1.OUT2 PB3 PB7 PA2 PA4 PA5" 22
        ),
        G4 => rows!(
            "PA1 PB1" "DAC3.OUT1 DAC1.OUT1 PA4 PA0" 21,
            "PA7 PA3" "DAC3.OUT2 DAC1.OUT2 PA5 PA2" 22,
            "PA0 PC1" "DAC3.OUT1 DAC1.OUT1 PF1 PC0" 29,
            "PB0 PE7" "DAC3.OUT2 DAC1.OUT1 PE8 PB2" 30,
            "PB13 PD12" "DAC4.OUT1 DAC1.OUT2 PB10 PD13" 31,
            "PB11 PD11" "DAC4.OUT2 DAC2.OUT1 PD10 PB15" 32,
            "PB14 PD14" "DAC4.OUT1 DAC2.OUT1 PD15 PB12" 33
        ),
        _ => return None,
    };
    let &(plus, minus, line) = rows.get(number - 1)?;
    let (selectors, further_inputs, window, hysteresis, blanking) = match spec.series {
        L4 => ([bits(7, 2), bits(4, 3)], bits(25, 2), bits(9, 1), bits(16, 2), bits(18, 3)),
        G4 => ([bits(8, 1), bits(4, 3)], Field::ABSENT, Field::ABSENT, bits(16, 3), bits(19, 3)),
        _ => ([bits(8, 2), bits(4, 4)], Field::ABSENT, bits(11, 1), bits(16, 2), bits(20, 5)),
    };
    let inputs = [(selectors[0], Choices(plus)), (selectors[1], Choices(minus))];
    let neighbour = if number == 2 { "COMP1" } else { "COMP2" };
    let model = Comparator::new(comparator::Design { inputs, further_inputs, window, neighbour, hysteresis, blanking });
    Some(Fit::new(model).spanning(4).on_exti(&[(0, line)]))
}

const fn trims(offset: u32) -> [Field; 2] {
    [Field::new(offset, 0, 5), Field::new(offset, 8, 5)]
}

/// RM0351.
const LOW_POWER: amplifier::Layout = amplifier::Layout {
    input: bits(10, 1),
    mode: bits(2, 2),
    gain: bits(4, 2),
    inverts: Field::ABSENT,
    stays_inside: Field::ABSENT,
    locked: Field::ABSENT,
    calibrating: bits(12, 1),
    calibrates_first: (bits(13, 1), 0),
    other_power_mode: bits(1, 1),
    trims: [trims(4), trims(8)],
    verdict: (bits(15, 1), false),
};

/// RM0433.
const FAST: amplifier::Layout = amplifier::Layout {
    input: bits(2, 2),
    mode: bits(5, 2),
    gain: bits(14, 2),
    inverts: bits(17, 1),
    calibrating: bits(11, 1),
    calibrates_first: (bits(12, 2), 3),
    other_power_mode: bits(8, 1),
    verdict: (bits(30, 1), true),
    ..LOW_POWER
};

/// RM0440.
const ONE_REGISTER: amplifier::Layout = amplifier::Layout {
    gain: bits(14, 3),
    stays_inside: bits(8, 1),
    locked: bits(31, 1),
    other_power_mode: Field::ABSENT,
    trims: [[bits(24, 5), bits(19, 5)]; 2],
    ..FAST
};

fn fit_amplifier(spec: &Spec, number: usize) -> Option<Fit> {
    let (layout, length, inputs): (_, _, &[_]) = match spec.series {
        L4 | U5 => (&LOW_POWER, 0x10, &["PA0 DAC1.OUT1", "PA6 DAC1.OUT2"]),
        H7 => (&FAST, 0x10, &["PB0 DAC1.OUT1", "PE9 DAC1.OUT2 DAC2.OUT1"]),
        G4 => (
            &ONE_REGISTER,
            4,
            &[
                "PA1 PA3 PA7 DAC3.OUT1",
                "PA7 PB14 PB0 PD14",
                "PB0 PB13 PA1 DAC3.OUT2",
                "PB13 PD11 PB11 DAC4.OUT1",
                "PB14 PD12 PC3 DAC4.OUT2",
                "PB12 PD9 PB13 DAC3.OUT1",
            ],
        ),
        _ => return None,
    };
    let inputs = Choices(inputs.get(number - 1)?);
    let wiring = amplifier::Wiring { inputs, inverting_input: pin(spec, "VINM0"), output: pin(spec, "VOUT") };
    Some(Fit::new(Amplifier::new(layout, wiring)).spanning(length))
}
