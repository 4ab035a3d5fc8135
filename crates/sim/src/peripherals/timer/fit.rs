//! Which timer a chip has in each place, and what its inputs are joined to.

use super::inputs::InputChoice;
use super::{Kind, Layout, Timer};
use crate::device::Series::*;
use crate::device::{Fit, Spec};
use crate::peripherals::Field;
use crate::signals::Choices;

const CLASSIC: Layout =
    Layout { burst: 0x48, extra_modes: 0x54, extra_compares: 0x58, input_choices: &[OR, TISEL], encoder_control: None };
const WITH_INDEX: Layout = Layout {
    burst: 0x3DC,
    extra_modes: 0x50,
    extra_compares: 0x48,
    input_choices: &[LATE_TISEL],
    encoder_control: Some(0x58),
};
const OR: u32 = 0x50;
const TISEL: u32 = 0x68;
const LATE_TISEL: u32 = 0x5C;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let (channels, has_break) = match (spec.kind, spec.block) {
        ("timer", "TIM_BASIC") => (0, false),
        ("timer", "TIM_1CH") => (1, false),
        ("timer", "TIM_1CH_CMP") => (1, true),
        ("timer", "TIM_2CH") => (2, false),
        ("timer", "TIM_2CH_CMP") => (2, true),
        ("timer", "TIM_GP16" | "TIM_GP32") => (4, false),
        ("timer", "TIM_ADV") => (if matches!(spec.series, F0 | F1 | F4) { 4 } else { 6 }, true),
        _ => return None,
    };
    let number = spec.name.strip_prefix("TIM")?.parse().ok()?;
    let kind = Kind {
        channels,
        most: if spec.block == "TIM_GP32" { !0 } else { 0xFFFF },
        counts_down: channels >= 4 || spec.series == L0 && channels == 2,
        has_break,
        layout: if matches!(spec.series, G4 | U5 | H5) { &WITH_INDEX } else { &CLASSIC },
        masters: Choices(masters(spec, number)),
        input_choices: input_choices(spec, number),
    };
    Some(Fit::new(Timer::new(kind)).interrupts(&["UP|GLOBAL", "CC|GLOBAL", "COM|GLOBAL", "TRG|GLOBAL", "BRK|GLOBAL"]))
}

/// Each reference manual's "TIMx internal trigger connection".
fn masters(spec: &Spec, number: u32) -> &'static str {
    match (spec.series, number) {
        (G4 | U5, _) => "TIM1 TIM2 TIM3 TIM4 TIM5 TIM8 TIM15 TIM16.OC TIM17.OC TIM20",
        (H5, _) => "TIM1 TIM2 TIM3 TIM4 TIM5 TIM8 TIM12 TIM13.OC TIM14.OC TIM15 TIM16.OC TIM17.OC",
        (L0, 2) => "TIM21 TIM22 TIM3",
        (L0, 3) => "TIM2 TIM22 TIM21",
        (L0, 21) => "TIM2 TIM22",
        (L0, _) => "TIM21 TIM2",
        (F0 | G0 | C0 | Wb | Wl, 1) => "TIM15 TIM2 TIM3 TIM17.OC",
        (F0 | G0 | C0, 2) => "TIM1 TIM15 TIM3 TIM14.OC",
        (F0 | G0 | C0, 3 | 4) => "TIM1 TIM2 TIM15 TIM14.OC",
        (F1 | F4 | F7, 1) => "TIM5 TIM2 TIM3 TIM4",
        (_, 1) => "TIM15 TIM2 TIM3 TIM4",
        (_, 2) | (H7, 5) => "TIM1 TIM8 TIM3 TIM4",
        (F1 | F4 | F7, 3) => "TIM1 TIM2 TIM5 TIM4",
        (_, 3) => "TIM1 TIM2 TIM15 TIM4",
        (_, 4) => "TIM1 TIM2 TIM3 TIM8",
        (_, 5) => "TIM2 TIM3 TIM4 TIM8",
        (F3, 8) => "TIM1 TIM2 TIM4 TIM3",
        (_, 8) => "TIM1 TIM2 TIM4 TIM5",
        (_, 9) => "TIM2 TIM3 TIM10.OC TIM11.OC",
        (_, 12) => "TIM4 TIM5 TIM13.OC TIM14.OC",
        (L4 | H7, 15) => "TIM1 TIM3 TIM16.OC TIM17.OC",
        (_, 15) => "TIM2 TIM3 TIM16.OC TIM17.OC",
        (_, 20) => "TIM1 TIM8 TIM4 TIM15",
        (_, 23 | 24) => "TIM1 TIM2 TIM3 TIM4 TIM5 TIM8 TIM12 TIM13.OC TIM14.OC TIM15 TIM16.OC TIM17.OC TIM23 TIM24",
        _ => "",
    }
}

/// Rows of a channel counted from 1, the field, and what its values from 1 choose.
macro_rules! choices {
    ($($channel:literal $field:expr, $sources:literal);*) => {
        const { &[$(InputChoice { input: $channel - 1, field: $field, sources: Choices(concat!("- ", $sources)) }),*] }
    };
}

const fn or(shift: u32, width: u32) -> Field {
    Field::new(OR, shift, width)
}

fn input_choices(spec: &Spec, number: u32) -> &'static [InputChoice] {
    const FIRST: Field = Field::new(TISEL, 0, 4);
    const LATE_FIRST: Field = Field::new(LATE_TISEL, 0, 4);
    match (spec.series, number) {
        (F4 | F7, 5) => choices!(4 or(6, 2), "LSI LSE RTC.WAKE"),
        (L0, 21) => choices!(1 or(2, 3), "RTC.WAKE - - LSE LSI COMP1.OUT"),
        (L4 | Wb | Wl, 16) => choices!(1 or(0, 3), "LSI LSE RTC.WAKE"),
        (L4, 15) => choices!(1 or(0, 1), "LSE"),
        (L4 | Wb | Wl, 1) => choices!(1 or(4, 1), "COMP1.OUT"),
        (L4 | Wb | Wl, 2) => choices!(4 or(2, 2), "COMP1.OUT COMP2.OUT"),
        (G0 | C0 | H7, 16) => choices!(1 FIRST, "LSI LSE RTC.WAKE"),
        (G0, 1..=4) => choices!(1 FIRST, "COMP1.OUT"; 2 Field::new(TISEL, 8, 4), "COMP2.OUT"),
        (H7, 1 | 3) => choices!(1 FIRST, "COMP1.OUT COMP2.OUT"),
        (G4 | U5, 16 | 17) => choices!(1 LATE_FIRST, "2=MCO 4=RTC.WAKE LSE LSI"),
        (G4 | U5, 5) => choices!(1 LATE_FIRST, "LSI LSE RTC.WAKE COMP1.OUT COMP2.OUT"),
        (G4 | U5, 15) => choices!(1 LATE_FIRST, "LSE COMP1.OUT COMP2.OUT"),
        (G4 | U5, _) => choices!(1 LATE_FIRST, "COMP1.OUT COMP2.OUT COMP3.OUT COMP4.OUT"),
        (H5, 2 | 16) => choices!(1 LATE_FIRST, "LSI LSE RTC.WAKE"),
        _ => &[],
    }
}
