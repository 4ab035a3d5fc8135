//! Exercises a chip through the drivers of embassy-stm32, which their authors wrote for silicon. It panics at the first
//! wrong value or rate. `stm32-mcp.toml` describes the board that it needs.

#![no_std]
#![no_main]

mod clocks;
#[macro_use]
mod wiring;

use cortex_m::peripheral::{SYST, syst::SystClkSource};
use defmt::{assert, assert_eq, info, unwrap};
use embassy_futures::join::join;
use embassy_stm32::adc::{Adc, SampleTime};
use embassy_stm32::exti::ExtiInput;
use embassy_stm32::flash::{FLASH_BASE, FLASH_SIZE, Flash, get_flash_regions};
use embassy_stm32::gpio::{Level, Output, OutputType, Pull, Speed};
use embassy_stm32::i2c::{self, I2c};
use embassy_stm32::mode::{Async, Blocking};
use embassy_stm32::spi::{self, Spi};
use embassy_stm32::time::{hz, khz};
use embassy_stm32::timer::simple_pwm::{PwmPin, SimplePwm};
use embassy_stm32::usart::Uart;
use embassy_stm32::wdg::IndependentWatchdog;
use embassy_stm32::{Peri, crc, peripherals};
use embassy_time::{Instant, Timer};
use wiring::Irqs;
use {defmt_rtt as _, panic_probe as _};

const EEPROM: u8 = 0x50;

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    let mut config = embassy_stm32::Config::default();
    let core_mhz = clocks::choose(&mut config.rcc);
    let mut p = embassy_stm32::init(config);
    let (usart_tx, usart_rx, spi_tx, spi_rx) = channels!(p);

    core_clock(unwrap!(cortex_m::Peripherals::take()).SYST, core_mhz).await;
    #[cfg(not(f1))]
    calendar(p.RTC).await;

    let mut input = ExtiInput::new(p.PA1, p.EXTI1, Pull::Down, Irqs);
    edges(Output::new(p.PA0.reborrow(), Level::Low, Speed::Low), &mut input).await;

    // On the wireless parts TIM2 keeps the time.
    #[cfg(any(wb, wl))]
    let (timer, pin) = (p.TIM1, PwmPin::new(p.PA8, OutputType::PushPull));
    #[cfg(not(any(f1, wb, wl)))]
    let (timer, pin) = (p.TIM2, PwmPin::new(p.PA0, OutputType::PushPull));
    #[cfg(f1)]
    let (timer, pin) = (p.TIM2, PwmPin::<_, _, embassy_stm32::gpio::AfioRemap<0>>::new(p.PA0, OutputType::PushPull));
    let mut pwm = SimplePwm::new(timer, Some(pin), None, None, None, hz(50), Default::default());
    pwm.ch1().set_duty_cycle_percent(25);
    pwm.ch1().enable();
    pulses(&mut input).await;

    serial(unwrap!(Uart::new(p.USART1, p.PA10, p.PA9, usart_tx, usart_rx, Irqs, Default::default()))).await;
    exchange(Spi::new(p.SPI1, p.PA5, p.PA7, p.PA6, spi_tx, spi_rx, Irqs, Default::default())).await;
    let mut config = i2c::Config::default();
    config.frequency = khz(100);
    eeprom(I2c::new_blocking(p.I2C1, p.PB8, p.PB9, config)).await;

    #[cfg(wl)]
    voltage(p.ADC1, p.PB3).await;
    #[cfg(not(wl))]
    voltage(p.ADC1, p.PA2).await;
    checksum(p.CRC);
    #[cfg(any(f7, g4, h5, h7, l0, l4, u5, wb, wl))]
    random(embassy_stm32::rng::Rng::new(p.RNG, Irqs)).await;
    last_sector(Flash::new_blocking(p.FLASH));

    // The driver takes the L0's 37 kHz for 32, so there this is 52 ms.
    #[cfg(h7)]
    let mut watchdog = IndependentWatchdog::new(p.IWDG1, 60_000);
    #[cfg(not(h7))]
    let mut watchdog = IndependentWatchdog::new(p.IWDG, 60_000);
    watchdog.unleash();
    for _ in 0..3 {
        Timer::after_millis(45).await;
        watchdog.pet();
    }
    info!("all drivers work");
    loop {
        Timer::after_millis(45).await;
        watchdog.pet();
    }
}

fn assert_near(what: &str, found: u32, expected: u32, percent: u32) {
    assert!(found.abs_diff(expected) <= expected * percent / 100, "{}: {}, not {}", what, found, expected);
    info!("{}: {}", what, found);
}

fn micros_since(start: Instant) -> u32 {
    start.elapsed().as_micros() as u32
}

fn pattern<const N: usize>() -> [u8; N] {
    core::array::from_fn(|index| (index * 37 + 11) as u8)
}

/// Compares the core's clock with the timer's.
async fn core_clock(mut ticks: SYST, mhz: u32) {
    ticks.set_clock_source(SystClkSource::Core);
    ticks.set_reload(0xFF_FFFF);
    ticks.clear_current();
    ticks.enable_counter();
    Timer::after_millis(20).await;
    assert_near("cycles in 20 ms", 0xFF_FFFF - SYST::get_current(), mhz * 20_000, 1);
}

/// Compares the timer's clock with the watch crystal, over the midnight that starts a leap day.
#[cfg(not(f1))]
async fn calendar(rtc: Peri<'static, peripherals::RTC>) {
    use embassy_stm32::rtc::{DateTime, DayOfWeek, Rtc};
    let (mut rtc, clock) = Rtc::new(rtc, Default::default());
    assert!(rtc.set_datetime(unwrap!(DateTime::from(2028, 2, 28, DayOfWeek::Monday, 23, 59, 59, 0).ok())).is_ok());
    let start = Instant::now();
    while unwrap!(clock.now().ok()).day() != 29 {
        Timer::after_millis(2).await;
    }
    assert_near("a second", micros_since(start), 1_000_000, 1);
}

async fn edges(mut output: Output<'_>, input: &mut ExtiInput<'_, Async>) {
    for level in [Level::High, Level::Low] {
        let start = Instant::now();
        let drive = async {
            Timer::after_millis(5).await;
            output.set_level(level);
        };
        let woken = async {
            input.wait_for_any_edge().await;
            micros_since(start)
        };
        assert_near("an edge", join(woken, drive).await.0, 5000, 3);
        assert_eq!(input.get_level(), level);
    }
}

async fn pulses(input: &mut ExtiInput<'_, Async>) {
    input.wait_for_falling_edge().await;
    input.wait_for_rising_edge().await;
    let start = Instant::now();
    input.wait_for_falling_edge().await;
    assert_near("a pulse", micros_since(start), 5000, 1);
    input.wait_for_rising_edge().await;
    assert_near("a period", micros_since(start), 20_000, 1);
}

async fn serial(port: Uart<'_, Async>) {
    let ((mut tx, mut rx), sent, mut received) = (port.split(), pattern::<144>(), [0; 144]);
    let start = Instant::now();
    assert_eq!(join(rx.read(&mut received), tx.write(&sent)).await, (Ok(()), Ok(())));
    assert_near("144 frames at 115200 baud", micros_since(start), 12_500, 2);
    assert_eq!(received, sent);
}

async fn exchange(mut bus: Spi<'_, Async, spi::mode::Master>) {
    let (sent, mut received) = (pattern::<512>(), [0; 512]);
    let (start, rate) = (Instant::now(), bus.get_current_config().frequency);
    unwrap!(bus.transfer(&mut received, &sent).await);
    assert_near("512 bytes of SPI", micros_since(start), 512 * 8 * 1000 / (rate.0 / 1000), 3);
    assert_eq!(received, sent);
}

async fn eeprom(mut bus: I2c<'_, Blocking, i2c::mode::Master>) {
    unwrap!(bus.blocking_write(EEPROM, &[8, 0xC0, 0xFF, 0xEE]));
    Timer::after_millis(10).await;
    let (start, mut read) = (Instant::now(), [0; 30]);
    unwrap!(bus.blocking_write_read(EEPROM, &[8], &mut read));
    // The driver leaves room for the lines to rise.
    assert_near("33 bytes of I2C", micros_since(start), 33 * 90, 20);
    assert_eq!(read[..3], [0xC0, 0xFF, 0xEE]);
    assert_eq!(bus.blocking_write(EEPROM + 16, &[0]), Err(i2c::Error::Nack));
}

/// The pin is at a third of the supply.
async fn voltage(adc: Peri<'_, peripherals::ADC1>, mut pin: impl embassy_stm32::adc::AdcChannel<peripherals::ADC1>) {
    #[cfg(c0)]
    let mut adc = Adc::new(adc, embassy_stm32::adc::Resolution::BITS12);
    #[cfg(any(f0, f3, l0))]
    let mut adc = Adc::new(adc, Irqs);
    #[cfg(g4)]
    let mut adc = Adc::new(adc, Default::default());
    #[cfg(not(any(c0, f0, f3, g4, l0)))]
    let mut adc = Adc::new(adc);
    #[cfg(any(f0, f1, f3, l0))]
    let reading = adc.read(&mut pin, SampleTime::from_bits(5)).await;
    #[cfg(not(any(f0, f1, f3, l0)))]
    let reading = adc.blocking_read(&mut pin, SampleTime::from_bits(5));
    let bits = 12 + 4 * u32::from(cfg!(h7)) + 2 * u32::from(cfg!(u5));
    assert_near("1.1 V", reading.into(), (1 << bits) / 3, 1);
}

fn checksum(unit: Peri<'_, peripherals::CRC>) {
    #[cfg(any(f1, f4))]
    let mut crc = crc::Crc::new(unit);
    #[cfg(not(any(f1, f4)))]
    let mut crc = {
        let config = crc::Config::new(crc::InputReverseConfig::None, false, crc::PolySize::Width32, !0, 0x04C1_1DB7);
        crc::Crc::new(unit, unwrap!(config))
    };
    crc.feed_word(0x1234_5678);
    assert_eq!(crc.read(), 0xDF8A_8A2B);
}

#[cfg(any(f7, g4, h5, h7, l0, l4, u5, wb, wl))]
async fn random(mut source: embassy_stm32::rng::Rng<'_, peripherals::RNG>) {
    let mut bytes = [0; 256];
    unwrap!(source.async_fill_bytes(&mut bytes).await);
    assert_near("ones in 2048 random bits", bytes.iter().map(|byte| byte.count_ones()).sum(), 1024, 10);
}

fn last_sector(mut flash: Flash<'_, embassy_stm32::flash::Blocking>) {
    let region = unwrap!(get_flash_regions().iter().find(|region| region.end() as usize == FLASH_BASE + FLASH_SIZE));
    let (start, mut read) = (FLASH_SIZE as u32 - region.erase_size, [0; 64]);
    unwrap!(flash.blocking_write(start, &pattern::<64>()));
    unwrap!(flash.blocking_read(start, &mut read));
    assert_eq!(read, pattern());
    unwrap!(flash.blocking_erase(start, FLASH_SIZE as u32));
    unwrap!(flash.blocking_read(start, &mut read));
    assert_eq!(read, [region.erase_value; 64]);
}
