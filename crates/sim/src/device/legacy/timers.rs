use crate::device::{Fit, Series, Spec};
use crate::peripherals::adc::Input::{Ground, Internal, Pin};
use crate::peripherals::timer::{Kind, Timer};
use crate::peripherals::{Field, adc, crc, dma, rng, rtc};
use crate::signals::TimerOutput::{Compare, Trgo, Trgo2};
use crate::signals::{Clock, Trigger};

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    use Series::{F1, F4, G0, G4};
    const CHANNELS: &[&str] = &["CH0", "CH1", "CH2", "CH3", "CH4", "CH5", "CH6", "CH7"];
    let global = |fit: Fit| fit.interrupts(&["GLOBAL"]);
    let own = || spec.table.dma_channels.iter().filter(|channel| channel.controller == spec.name);
    let calendar = |version, lines| Fit::new(rtc::CalendarRtc::new(version, lines)).clocked_by(Clock::Rtc);
    let modern = |version, wiring| global(Fit::new(adc::ModernAdc::new(version, wiring))).clocked_by(Clock::Bus);
    Some(match (spec.kind, spec.series, spec.name) {
        ("timer", ..) => {
            let kind = match spec.block {
                "TIM_BASIC" => Kind::BASIC,
                "TIM_1CH" => Kind::ONE_CHANNEL,
                "TIM_2CH" => Kind::TWO_CHANNELS,
                "TIM_1CH_CMP" => Kind::ONE_CHANNEL.with_break(),
                "TIM_2CH_CMP" => Kind::TWO_CHANNELS.with_break(),
                "TIM_GP32" => Kind::WIDE,
                "TIM_ADV" => Kind::MOTOR,
                _ => Kind::GENERAL,
            };
            Fit::new(Timer::new(kind)).interrupts(&["UP", "CC"])
        }
        ("dma", F4, name) => {
            Fit::new(dma::Dma::new(dma::Kind::Streams { is_apb1_only: name == "DMA1" })).interrupts(CHANNELS)
        }
        ("bdma", F1, _) => Fit::new(dma::Dma::new(dma::Kind::Channels(own().count()))).interrupts(&CHANNELS[1..]),
        ("bdma", G0 | G4, _) => {
            let first = own().next()?.mux.as_ref()?.1 as usize;
            Fit::new(dma::Dma::new(dma::Kind::Multiplexed { count: own().count(), first })).interrupts(&CHANNELS[1..])
        }
        ("dmamux", G0 | G4, _) => Fit::new(dma::Dmamux::default()),
        ("crc", F1 | F4, _) => Fit::new(crc::Crc::new(crc::Version::Fixed)),
        ("crc", G0 | G4, _) => Fit::new(crc::Crc::new(crc::Version::Programmable)),
        ("rng", F4 | G4, _) => global(Fit::new(rng::Rng::default())).clocked_by(Clock::Bus),
        ("rtc", F1, _) => Fit::new(rtc::CounterRtc::default()).clocked_by(Clock::Rtc).interrupts(&["WKUP"]),
        ("rtc", F4, _) => calendar(rtc::CalendarVersion::V2, [17, 22]),
        ("rtc", G4, _) => calendar(rtc::CalendarVersion::V3, [17, 20]),
        ("rtc", G0, _) => calendar(rtc::CalendarVersion::V3, [19; 2]).interrupts(&["TAMP"]),
        ("bkp", F1, _) => Fit::new(rtc::BackupRegisters::new(&BKP)),
        ("tamp", G4, _) => Fit::new(rtc::BackupRegisters::new(&TAMP)),
        ("tamp", G0, _) => Fit::new(rtc::BackupRegisters::new(&G0_TAMP)),
        (_, F1, "ADC1" | "ADC2") => global(Fit::new(adc::ClassicAdc::new(adc::ClassicVersion::V1, &F1_ADC))),
        (_, F4, "ADC1") => global(Fit::new(adc::ClassicAdc::new(adc::ClassicVersion::V2, &F4_ADC))).spanning(0x400),
        (_, G0, "ADC1") => modern(adc::ModernVersion::ChannelMask, &G0_ADC),
        (_, G4, "ADC1") => modern(adc::ModernVersion::Sequencer, &ADC1),
        (_, G4, "ADC2") => modern(adc::ModernVersion::Sequencer, &ADC2),
        (_, G0, "ADC1_COMMON") => Fit::new(adc::AdcCommon).at(0x4001_2700),
        (_, G4, "ADC12_COMMON") => Fit::new(adc::AdcCommon),
        _ => return None,
    })
}

/// The address and value of each of the factory's ADC readings.
pub fn calibration(series: Series) -> &'static [(u32, u16)] {
    match series {
        Series::F4 => &[(0x1FFF_7A2A, 1502), (0x1FFF_7A2C, 959), (0x1FFF_7A2E, 1207)],
        Series::G0 | Series::G4 => &[(0x1FFF_75A8, 1037), (0x1FFF_75AA, 1654), (0x1FFF_75CA, 1379)],
        _ => &[],
    }
}

const BKP: rtc::BackupLayout =
    rtc::BackupLayout { length: 0x34, writable: 0xFFFF, tamper_enables: Field::bit(0x30, 0) };

const TAMP: rtc::BackupLayout =
    rtc::BackupLayout { length: 0x140, writable: !0, tamper_enables: Field::new(0x00, 0, 3) };

const G0_TAMP: rtc::BackupLayout = rtc::BackupLayout { length: 0x114, ..TAMP };

const TEMPERATURE: adc::Input = Internal { millivolts: 747, enable: 23 };

const BATTERY: adc::Input = Internal { millivolts: 1100, enable: 24 };

const VREFINT: adc::Input = Internal { millivolts: 1212, enable: 22 };

const ADC1: adc::Wiring = adc::Wiring {
    inputs: &[
        Ground,
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(1, 14),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(5, 0),
        Pin(1, 12),
        Pin(1, 1),
        Ground,
        Pin(1, 11),
        Pin(1, 0),
        TEMPERATURE,
        BATTERY,
        VREFINT,
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM3", Trgo)),
        (5, Trigger("TIM4", Compare(4))),
        (7, Trigger("TIM8", Trgo)),
        (8, Trigger("TIM8", Trgo2)),
        (9, Trigger("TIM1", Trgo)),
        (10, Trigger("TIM1", Trgo2)),
        (11, Trigger("TIM2", Trgo)),
        (12, Trigger("TIM4", Trgo)),
        (13, Trigger("TIM6", Trgo)),
        (14, Trigger("TIM15", Trgo)),
        (15, Trigger("TIM3", Compare(4))),
        (30, Trigger("TIM7", Trgo)),
    ],
};

const ADC2: adc::Wiring = adc::Wiring {
    inputs: &[
        Ground,
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 6),
        Pin(0, 7),
        Pin(2, 4),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(5, 1),
        Pin(2, 5),
        Pin(1, 2),
        Pin(0, 5),
        Pin(1, 11),
        Pin(1, 15),
        Ground,
        Pin(0, 4),
    ],
    ..ADC1
};

const F1_ADC: adc::Wiring = adc::Wiring {
    inputs: &[
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(0, 4),
        Pin(0, 5),
        Pin(0, 6),
        Pin(0, 7),
        Pin(1, 0),
        Pin(1, 1),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(2, 4),
        Pin(2, 5),
        Internal { millivolts: 1430, enable: 23 },
        Internal { millivolts: 1200, enable: 23 },
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM3", Trgo)),
        (5, Trigger("TIM4", Compare(4))),
    ],
};

const F4_ADC: adc::Wiring = adc::Wiring {
    inputs: &[
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(0, 4),
        Pin(0, 5),
        Pin(0, 6),
        Pin(0, 7),
        Pin(1, 0),
        Pin(1, 1),
        Pin(2, 0),
        Pin(2, 1),
        Pin(2, 2),
        Pin(2, 3),
        Pin(2, 4),
        Pin(2, 5),
        Internal { millivolts: 760, enable: 23 },
        Internal { millivolts: 1210, enable: 23 },
        Internal { millivolts: 760, enable: 23 },
    ],
    triggers: &[
        (0, Trigger("TIM1", Compare(1))),
        (1, Trigger("TIM1", Compare(2))),
        (2, Trigger("TIM1", Compare(3))),
        (3, Trigger("TIM2", Compare(2))),
        (4, Trigger("TIM2", Compare(3))),
        (5, Trigger("TIM2", Compare(4))),
        (6, Trigger("TIM2", Trgo)),
        (7, Trigger("TIM3", Compare(1))),
        (8, Trigger("TIM3", Trgo)),
        (9, Trigger("TIM4", Compare(4))),
        (10, Trigger("TIM5", Compare(1))),
        (11, Trigger("TIM5", Compare(2))),
        (12, Trigger("TIM5", Compare(3))),
        (13, Trigger("TIM8", Compare(1))),
        (14, Trigger("TIM8", Trgo)),
    ],
};

const G0_ADC: adc::Wiring = adc::Wiring {
    inputs: &[
        Pin(0, 0),
        Pin(0, 1),
        Pin(0, 2),
        Pin(0, 3),
        Pin(0, 4),
        Pin(0, 5),
        Pin(0, 6),
        Pin(0, 7),
        Pin(1, 0),
        Pin(1, 1),
        Pin(1, 2),
        Pin(1, 10),
        TEMPERATURE,
        VREFINT,
        BATTERY,
        Pin(1, 11),
        Pin(1, 12),
        Pin(2, 4),
        Pin(2, 5),
    ],
    triggers: &[
        (0, Trigger("TIM1", Trgo2)),
        (1, Trigger("TIM1", Compare(4))),
        (2, Trigger("TIM2", Trgo)),
        (3, Trigger("TIM3", Trgo)),
        (4, Trigger("TIM15", Trgo)),
        (5, Trigger("TIM6", Trgo)),
    ],
};
