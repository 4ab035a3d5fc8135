//! Which DMA controllers a chip has, the memories that each reaches, and the events that can start them.

use super::channel::{APB1_STREAM, CHANNEL, DOUBLE_BUFFERED_CHANNEL, SELECTING_CHANNEL, STREAM};
use super::mux::Inputs;
use super::{Design, Dma, Dmamux, Reach};
use crate::device::Series::*;
use crate::device::{Fit, Spec};
use crate::signals::Choices;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let design = match (spec.kind, spec.series) {
        ("dmamux", _) => {
            return Some(Fit::new(Dmamux::new(mux_inputs(spec))).interrupts(&[
                "OVR|DMA1_CH4_7_DMAMUX1_OVR|DMA1_CH4_5_DMAMUX1_OVR|DMA1_CH4_7_DMA2_CH1_5_DMAMUX1_OVR|DMAMUX1",
            ]));
        }
        ("bdma", H7) => Design::Channels(&DOUBLE_BUFFERED_CHANNEL),
        ("bdma", _) if spec.version == "v2" => Design::Channels(&SELECTING_CHANNEL),
        ("bdma", _) => Design::Channels(&CHANNEL),
        ("dma", F4 | F7) if spec.name == "DMA1" => Design::Streams(&APB1_STREAM),
        ("dma", _) => Design::Streams(&STREAM),
        ("gpdma" | "lpdma", _) => Design::Linked(Choices(list_triggers(spec))),
        ("mdma", _) => Design::Master,
        _ => return None,
    };
    let channels = spec.table.dma_channels.iter().filter(|it| it.controller == spec.name);
    let mut interrupts: Vec<_> = channels.filter_map(|it| it.name.rsplit('_').next()).collect();
    let model = Dma::new(design, interrupts.len(), reach(spec));
    let is_shared = spec.instance.interrupts.iter().all(|it| it.signal == "GLOBAL");
    interrupts.resize(16, "");
    interrupts.extend(is_shared.then_some("GLOBAL"));
    Some(Fit::new(model).interrupts(&interrupts).spanning(if matches!(design, Design::Linked(_) | Design::Master) {
        0x1000
    } else {
        0x400
    }))
}

/// Each reference manual's bus matrix.
#[allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
fn reach(spec: &Spec) -> Reach {
    match (spec.series, spec.kind) {
        // The CCM is the core's alone.
        (F3 | F4, _) => Reach::AllBut(&[0x1000_0000..0x1100_0000]),
        // The ITCM bus, with its view of flash.
        (F7, _) => Reach::AllBut(&[0..0x0800_0000]),
        (H7, "dma") => Reach::AllBut(&[0..0x0800_0000, 0x2000_0000..0x2400_0000]),
        // The low-power domain's controllers reach only its SRAM4, backup RAM and peripherals.
        (H7, "bdma") if spec.name != "BDMA1" => Reach::Only(&[0x3800_0000..0x3900_0000, 0x5800_0000..0x5900_0000]),
        (_, "lpdma") => Reach::Only(&[
            0x2800_0000..0x2900_0000,
            0x3800_0000..0x3900_0000,
            0x4600_0000..0x4700_0000,
            0x5600_0000..0x5700_0000,
        ]),
        _ => Reach::AllBut(&[]),
    }
}

fn mux_inputs(spec: &Spec) -> Inputs {
    let (generators, synchronisers, triggers) = match (spec.series, spec.name) {
        (H7, "DMAMUX1") => {
            let events = "DMAMUX1.0 DMAMUX1.1 DMAMUX1.2 LPTIM1.OUT LPTIM2.OUT LPTIM3.OUT EXTI.0 TIM12";
            (8, events, events)
        }
        (H7, _) => (
            8,
            "DMAMUX2.0 DMAMUX2.1 DMAMUX2.2 DMAMUX2.3 DMAMUX2.4 DMAMUX2.5 8=LPTIM2.OUT LPTIM3.OUT 12=COMP1.OUT RTC.WAKE EXTI.0 EXTI.2",
            "DMAMUX2.0 DMAMUX2.1 DMAMUX2.2 DMAMUX2.3 DMAMUX2.4 DMAMUX2.5 DMAMUX2.6 10=LPTIM2.OUT 12=LPTIM3.OUT \
             17=COMP1.OUT COMP2.OUT RTC.WAKE EXTI.0 EXTI.2",
        ),
        _ => {
            let events = "EXTI.0 EXTI.1 EXTI.2 EXTI.3 EXTI.4 EXTI.5 EXTI.6 EXTI.7 EXTI.8 EXTI.9 EXTI.10 EXTI.11 EXTI.12 \
                EXTI.13 EXTI.14 EXTI.15 DMAMUX1.0 DMAMUX1.1 DMAMUX1.2 DMAMUX1.3 LPTIM1.OUT LPTIM2.OUT TIM14.OC";
            let events = match spec.series {
                Wb | Wl => {
                    "EXTI.0 EXTI.1 EXTI.2 EXTI.3 EXTI.4 EXTI.5 EXTI.6 EXTI.7 EXTI.8 EXTI.9 EXTI.10 EXTI.11 EXTI.12 \
                     EXTI.13 EXTI.14 EXTI.15 DMAMUX1.0 DMAMUX1.1 LPTIM1.OUT LPTIM2.OUT LPTIM3.OUT"
                }
                _ => events,
            };
            (4, events, events)
        }
    };
    Inputs { generators, synchronisers: Choices(synchronisers), triggers: Choices(triggers) }
}

fn list_triggers(spec: &Spec) -> &'static str {
    match (spec.series, spec.kind) {
        (_, "lpdma") => {
            "EXTI.0 EXTI.1 EXTI.2 EXTI.3 EXTI.4 8=LPTIM1.CH1 LPTIM1.CH2 LPTIM3.CH1 LPTIM4.OUT COMP1.OUT COMP2.OUT RTC.ALARM_A \
             RTC.ALARM_B RTC.WAKE - LPDMA1.0 LPDMA1.1 LPDMA1.2 LPDMA1.3 GPDMA1.0 GPDMA1.1 GPDMA1.4 GPDMA1.5 GPDMA1.6 \
             GPDMA1.7 GPDMA1.12 GPDMA1.13 TIM2 TIM15"
        }
        (H5, _) => {
            "EXTI.0 EXTI.1 EXTI.2 EXTI.3 EXTI.4 EXTI.5 EXTI.6 EXTI.7 11=LPTIM1.CH1 LPTIM1.CH2 LPTIM2.CH1 LPTIM2.CH2 \
             RTC.ALARM_A RTC.ALARM_B RTC.WAKE GPDMA1.0 GPDMA1.1 GPDMA1.2 GPDMA1.3 GPDMA1.4 GPDMA1.5 GPDMA1.6 GPDMA1.7 \
             GPDMA2.0 GPDMA2.1 GPDMA2.2 GPDMA2.3 GPDMA2.4 GPDMA2.5 GPDMA2.6 GPDMA2.7 TIM2 TIM15 TIM12 LPTIM3.CH1 LPTIM3.CH2"
        }
        _ => {
            "EXTI.0 EXTI.1 EXTI.2 EXTI.3 EXTI.4 EXTI.5 EXTI.6 EXTI.7 11=LPTIM1.CH1 LPTIM1.CH2 LPTIM2.CH1 LPTIM2.CH2 \
             LPTIM4.OUT COMP1.OUT COMP2.OUT RTC.ALARM_A RTC.ALARM_B RTC.WAKE - GPDMA1.0 GPDMA1.1 GPDMA1.2 GPDMA1.3 GPDMA1.4 \
             GPDMA1.5 GPDMA1.6 GPDMA1.7 GPDMA1.8 GPDMA1.9 GPDMA1.10 GPDMA1.11 GPDMA1.12 GPDMA1.13 GPDMA1.14 GPDMA1.15 \
             LPDMA1.0 LPDMA1.1 LPDMA1.2 LPDMA1.3 TIM2 TIM15 TIM3 TIM4 TIM5"
        }
    }
}
