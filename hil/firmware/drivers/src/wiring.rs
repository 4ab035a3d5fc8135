//! Each family's interrupts, and the DMA channels that serve USART1 and SPI1.

#![allow(unused_imports, reason = "not every family has each of these")]

use embassy_stm32::interrupt::typelevel as line;
use embassy_stm32::peripherals::*;
use embassy_stm32::{adc, bind_interrupts, exti, usart};

/// Takes the interrupt of EXTI's line 1; the channels for USART1's TX and RX and for SPI1's; and the other bindings.
macro_rules! wiring {
    ($exti:ident; $($channel:ident)*; $($vector:ident => $($served:ident)*),*; $($more:tt)*) => {
        bind_interrupts!(pub struct Irqs {
            USART1 => usart::InterruptHandler<USART1>;
            $exti => exti::InterruptHandler<line::$exti>;
            $($vector => $(embassy_stm32::dma::InterruptHandler<$served>),*;)*
            $($more)*
        });

        macro_rules! channels {
            ($peripherals:ident) => { ($($peripherals.$channel),*) };
        }
    };
}

#[cfg(any(f7, g4, h5, h7, l0, l4, u5, wb, wl))]
type Random = embassy_stm32::rng::InterruptHandler<RNG>;

#[cfg(c0)]
wiring!(EXTI0_1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CHANNEL2_3 => DMA1_CH2 DMA1_CH3, DMAMUX1_DMA1_CH4_5 => DMA1_CH4 DMA1_CH5;);
#[cfg(f0)]
wiring!(EXTI0_1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CH2_3_DMA2_CH1_2 => DMA1_CH2 DMA1_CH3, DMA1_CH4_7_DMA2_CH3_5 => DMA1_CH4 DMA1_CH5;
    ADC1_COMP => adc::InterruptHandler<ADC1>;);
#[cfg(any(f1, f3))]
wiring!(EXTI1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CHANNEL2 => DMA1_CH2, DMA1_CHANNEL3 => DMA1_CH3, DMA1_CHANNEL4 => DMA1_CH4, DMA1_CHANNEL5 => DMA1_CH5;
    ADC1_2 => adc::InterruptHandler<ADC1>;);
#[cfg(any(f4, f7))]
wiring!(EXTI1; DMA2_CH7 DMA2_CH5 DMA2_CH3 DMA2_CH2;
    DMA2_STREAM2 => DMA2_CH2, DMA2_STREAM3 => DMA2_CH3, DMA2_STREAM5 => DMA2_CH5, DMA2_STREAM7 => DMA2_CH7;
    #[cfg(f7)] RNG => Random;);
#[cfg(g0)]
wiring!(EXTI0_1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CHANNEL2_3 => DMA1_CH2 DMA1_CH3, DMA1_CH4_7_DMAMUX1_OVR => DMA1_CH4 DMA1_CH5;);
#[cfg(any(g4, l4, wb, wl))]
wiring!(EXTI1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CHANNEL2 => DMA1_CH2, DMA1_CHANNEL3 => DMA1_CH3, DMA1_CHANNEL4 => DMA1_CH4, DMA1_CHANNEL5 => DMA1_CH5;
    RNG => Random;);
#[cfg(any(h5, u5))]
wiring!(EXTI1; GPDMA1_CH4 GPDMA1_CH5 GPDMA1_CH3 GPDMA1_CH2;
    GPDMA1_CHANNEL2 => GPDMA1_CH2, GPDMA1_CHANNEL3 => GPDMA1_CH3,
    GPDMA1_CHANNEL4 => GPDMA1_CH4, GPDMA1_CHANNEL5 => GPDMA1_CH5;
    RNG => Random;);
#[cfg(h7)]
wiring!(EXTI1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_STREAM2 => DMA1_CH2, DMA1_STREAM3 => DMA1_CH3, DMA1_STREAM4 => DMA1_CH4, DMA1_STREAM5 => DMA1_CH5;
    HASH_RNG => Random;);
#[cfg(l0)]
wiring!(EXTI0_1; DMA1_CH4 DMA1_CH5 DMA1_CH3 DMA1_CH2;
    DMA1_CHANNEL2_3 => DMA1_CH2 DMA1_CH3, DMA1_CHANNEL4_5_6_7 => DMA1_CH4 DMA1_CH5;
    ADC1_COMP => adc::InterruptHandler<ADC1>; RNG_LPUART1 => Random;);
