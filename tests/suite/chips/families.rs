//! The peripheral check on register values, set as each family's reference manual says.

use base::{AddressRange, Result, Roots};
use proptest::prelude::*;
use serde_json::{Value, json};
use stm32_mcp::internals::analysis::Target;
use stm32_mcp::internals::analysis::peripheral_check::{Request, check};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::Programs;

use super::chip;

/// The last value given for a word counts, and other words are zero.
struct Words<'a>(&'a [(u32, u32)]);

impl Target for Words<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        buffer
            .copy_from_slice(&self.0.iter().rfind(|(at, _)| *at == address).map_or(0, |(_, word)| *word).to_le_bytes());
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        panic!("the check must work without halting, but read {register}")
    }
}

fn report(device: &str, hse_hz: Option<u32>, words: &[(u32, u32)]) -> Value {
    let (programs, request) = (Programs::new(Roots::new(&[]).unwrap()), Request { hse_hz, ..Request::default() });
    json!(check(&chip(device), &programs, &mut Words(words), &request).unwrap())
}

/// Asserts that with `changes` there is just one finding, with this code and these words.
fn finds(device: &str, good: &[(u32, u32)], changes: &[(u32, u32)], code: &str, words: &str) {
    let report = report(device, Some(8_000_000), &[good, changes].concat());
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{code}: {report:#}") };
    assert!(finding["code"] == code && finding.to_string().contains(words), "{code}: {finding:#}");
}

/// Asserts that with `changes` the check passes, with just one remark that has this code.
fn remarks(device: &str, good: &[(u32, u32)], changes: &[(u32, u32)], code: &str) {
    let report = report(device, Some(8_000_000), &[good, changes].concat());
    let [remark] = &report["remarks"].as_array().unwrap()[..] else { panic!("{code}: {report:#}") };
    assert!(report["ok"] == true && remark["code"] == code, "{code}: {report:#}");
}

#[test]
fn clock_trees_are_worked_out() {
    const RCC: u32 = 0x4002_1000;
    const F4_RCC: u32 = 0x4002_3800;
    type Case<'a> = (&'a str, &'a [(u32, u32)], &'a str, [f64; 3]);
    let cases: [Case; 13] = [
        ("F103C8", &[], "HSI", [8.0, 8.0, 8.0]),
        ("F103C8", &[(RCC + 4, 0x001D_040A)], "PLL from HSE", [72.0, 72.0, 36.0]),
        ("F103C8", &[(RCC + 4, 0x003C_0F8A)], "PLL from HSI", [64.0, 32.0, 2.0]),
        ("F107VC", &[(RCC + 4, 0x0035_040A), (RCC + 0x2C, 0x0001_0613)], "PLL from HSE", [52.0, 52.0, 26.0]),
        ("F072RB", &[(RCC + 4, 0x0011_000A)], "PLL from HSE", [48.0, 48.0, 48.0]),
        ("F407VG", &[(F4_RCC + 4, 0x0740_5408), (F4_RCC + 8, 0x940A)], "PLL from HSE", [168.0, 168.0, 42.0]),
        ("F446RE", &[(F4_RCC + 4, 0x4700_5A10), (F4_RCC + 8, 0x100F)], "PLL from HSI", [90.0, 90.0, 45.0]),
        ("G071RB", &[(RCC, 2 << 11)], "HSI", [4.0, 4.0, 4.0]),
        ("G071RB", &[(RCC, 2 << 11), (RCC + 8, 0x4012), (RCC + 0xC, 0x3000_0802)], "PLL from HSI", [64.0, 64.0, 32.0]),
        ("G431CB", &[(RCC + 8, 0xF), (RCC + 0xC, 0x0100_5532)], "PLL from HSI", [170.0, 170.0, 170.0]),
        ("L476RG", &[(RCC + 0x94, 0x600)], "MSI", [4.0, 4.0, 4.0]),
        ("L476RG", &[(RCC, 0xB8)], "MSI", [48.0, 48.0, 48.0]),
        ("L476RG", &[(RCC, 0x68), (RCC + 8, 0x40F), (RCC + 0xC, 0x0100_2801)], "PLL from MSI", [80.0, 80.0, 40.0]),
    ];
    for (device, words, source, megahertz) in cases {
        let clocks = &report(device, Some(8_000_000), words)["clocks"];
        let found = ["sysclk_hz", "hclk_hz", "pclk1_hz"].map(|key| clocks[key].as_f64().unwrap_or_default() / 1e6);
        assert_eq!((clocks["source"].as_str().unwrap(), found), (source, megahertz), "{device} {words:x?}");
    }
}

#[test]
fn clocks_that_cannot_be_known_are_said_to_be_unchecked() {
    let on_crystal = [(0x4002_3808, 5)];
    for (device, why) in [("STM32F401RE", "hse_hz"), ("STM32H743ZI", "STM32H7 clock tree")] {
        let report = report(device, None, &on_crystal);
        assert!(
            report["clocks"]["checked"] == false && report["clocks"]["note"].as_str().unwrap().contains(why),
            "{report}"
        );
        assert!(report["not_checked"][0].as_str().unwrap().contains("baud"), "{report}");
    }
    assert_eq!(report("NUCLEO-F401RE", None, &on_crystal)["clocks"]["sysclk_hz"], 8_000_000);
}

#[test]
fn a_timer_that_never_raises_its_enabled_interrupt_is_found_unless_the_interrupt_is_shared() {
    const APB2ENR: u32 = 0x4002_3844;
    // TIM10 counts, and interrupt 25, which it shares with TIM1, is enabled.
    let counting =
        [(APB2ENR, 1 << 17), (0x4001_4400, 1), (0x4001_442C, 99), (0xE000_E100, 1 << 25), (41 * 4, 0x0800_0201)];
    let findings = |change: (u32, u32)| {
        let request = Request { peripheral: Some("TIM10".into()), ..Request::default() };
        let (programs, words) = (Programs::new(Roots::new(&[]).unwrap()), [&counting[..], &[change]].concat());
        json!(check(&chip("F401RE"), &programs, &mut Words(&words), &request).unwrap())["findings"].to_string()
    };
    assert!(findings((0x4001_440C, 0)).contains("TIM10.DIER is 0"));
    assert_eq!([findings((0x4001_440C, 1)), findings((APB2ENR, 1 << 17 | 1))], ["[]", "[]"]);
}

#[test]
fn the_f1_has_remap_groups_and_fixed_dma_channels() {
    const MAPR: u32 = 0x4001_0004;
    const APB2ENR: u32 = 0x4002_1018;
    // USART1 remapped to PB6 and PB7, receiving through DMA1 channel 5.
    let good = [
        (APB2ENR, 0x4009),
        (0x4002_1014, 1),
        (MAPR, 4),
        (0x4001_0C00, 0x4B44_4444),
        (0x4001_3808, 69),
        (0x4001_380C, 0x200C),
        (0x4001_3814, 0x40),
        (0x4002_0058, 0xA1),
        (0x4002_005C, 64),
        (0x4002_0060, 0x4001_3804),
        (0x4002_0064, 0x2000_0100),
    ];
    let fine = report("F103C8", None, &good);
    let running = json!([{"name": "USART1", "clock_hz": 8_000_000, "baud": 115_942, "pins": ["TX=PB6", "RX=PB7"], "dma": ["RX=DMA1 channel 5"]}]);
    assert_eq!((&fine["findings"], &fine["peripherals"]), (&json!([]), &running));
    let finds = |changes: &[(u32, u32)], code, words| finds("F103C8", &good, changes, code, words);
    finds(&[(0x4001_0C00, 0x4344_4444)], "PIN_NOT_ROUTED", "PB6 is a plain output");
    finds(&[(0x4002_0064, 0x0800_0400)], "DMA_UNREACHABLE_MEMORY", "in flash");
    finds(&[(0x4002_0064, 0x2000_5000)], "DMA_UNREACHABLE_MEMORY", "no RAM");
    finds(&[(0x4002_0060, 0x4000_4404)], "DMA_NOT_ROUTED", "reads from USART2.DR");
    finds(&[(0x4002_0058, 0xA0), (0x4002_0000, 1 << 19)], "DMA_ERROR", "channel 5");
    remarks("F103C8", &good, &[(0x4002_0058, 0xA3)], "INTERRUPT_NOT_ENABLED");
    finds(&[(0x4002_1000, 1 << 16)], "CLOCK_NOT_READY", "HSE");
    finds(&[(0x4001_3800, 2)], "LINE_ERROR", "FE");
    let unmapped = report("F103C8", None, &[&good[..], &[(APB2ENR, 0x4008)]].concat()).to_string();
    assert!(unmapped.contains("PB6 needs AFIO.MAPR.USART1_REMAP = 1, which is 0 (AFIO's clock is off)"), "{unmapped}");
}

#[test]
fn the_g4_has_kernel_clocks_and_a_request_multiplexer() {
    const AHB1ENR: u32 = 0x4002_1048;
    const MUX_CHANNEL_8: u32 = 0x4002_0820;
    // LPUART1 on PA2 from HSI, while the core runs at 170 MHz, sending through DMA2 channel 1.
    let good = [
        (0x4002_1008, 0xF),
        (0x4002_100C, 0x0100_5532),
        (0x4002_2000, 4),
        (AHB1ENR, 6),
        (0x4002_104C, 1),
        (0x4002_1058, 1 << 28),
        (0x4002_105C, 1),
        (0x4002_1088, 2 << 10),
        (0x4800_0000, 0xABFF_FFEF),
        (0x4800_0020, 12 << 8),
        (0x4000_8000, 9),
        (0x4000_8008, 0x80),
        (0x4000_800C, 35_556),
        (MUX_CHANNEL_8, 35),
        (0x4002_0408, 0x91),
        (0x4002_0410, 0x4000_8028),
        (0x4002_0414, 0x2000_5800),
    ];
    let fine = report("G431CB", None, &good);
    let running = json!([{"name": "LPUART1", "clock_hz": 16_000_000, "baud": 115_199, "pins": ["TX=PA2"], "dma": ["TX=DMA2 channel 1"]}]);
    assert_eq!((&fine["findings"], &fine["peripherals"]), (&json!([]), &running));
    let finds = |changes: &[(u32, u32)], code, words| finds("G431CB", &good, changes, code, words);
    finds(&[(0x4002_1088, 0)], "BAUD_MISMATCH", "1223985 baud");
    finds(&[(MUX_CHANNEL_8, 27)], "DMA_NOT_ROUTED", "request 35 in DMAMUX1");
    finds(&[(AHB1ENR, 2)], "CLOCK_DISABLED", "DMAMUX1");
    finds(&[(0x4002_0414, 0x1000_0000)], "DMA_UNREACHABLE_MEMORY", "only the core");
    finds(&[(0x4002_2000, 3)], "FLASH_WAIT_STATES", "needs 4");
    finds(&[(0x4000_7080, 1 << 8), (0x4000_7000, 1 << 9)], "CLOCK_TOO_FAST", "150 MHz");
    finds(&[(0x4002_0410, 0x4000_801C)], "DMA_NOT_ROUTED", "writes to LPUART1.ISR");
    finds(
        &[(0x4001_0400, 1 << 13), (0x4001_040C, 1 << 13), (0xE000_E104, 1 << 8), (4 * 56, 0x0800_0201)],
        "PIN_NOT_ROUTED",
        "PA13, a debug pin",
    );
    finds(&[(0x4000_801C, 8)], "OVERRUN", "ORE");
    // An interrupt with no handler does harm only once its source is on.
    const RECEIVE_INTERRUPT_ON: (u32, u32) = (0x4000_8000, 0x29);
    remarks("G431CB", &good, &[(0xE000_E108, 1 << 27)], "DEFAULT_HANDLER");
    finds(&[RECEIVE_INTERRUPT_ON, (0xE000_E108, 1 << 27)], "DEFAULT_HANDLER", "not code");
    finds(
        &[RECEIVE_INTERRUPT_ON, (0xE000_E108, 1 << 27), (4 * 107, 0x0800_0203), (0x0800_0200, 0xE7FE_BF00)],
        "DEFAULT_HANDLER",
        "endless loop",
    );
}

#[test]
fn an_adc_needs_analog_pins_and_a_can_controller_must_be_awake() {
    // ADC1 converts PA1, and CAN1 runs at 500 kbit/s on PA11 and PA12.
    let good = [
        (0x4002_3830, 1),
        (0x4002_3840, 1 << 25),
        (0x4002_3844, 1 << 8),
        (0x4002_0000, 0x0280_000C),
        (0x4002_0024, 0x0009_9000),
        (0x4001_2008, 1),
        (0x4001_2034, 1),
        (0x4000_641C, 0x001C_0001),
    ];
    let fine = report("F407VG", None, &good);
    assert_eq!((&fine["findings"], &fine["peripherals"][1]["baud"]), (&json!([]), &json!(500_000)), "{fine}");
    finds("F407VG", &good, &[(0x4002_0000, 0x0280_0000)], "PIN_NOT_ROUTED", "ADC1_IN1 reaches no pin: PA1 is an input");
    finds("F407VG", &good, &[(0x4000_6404, 1)], "PERIPHERAL_DISABLED", "initialisation");
    finds("F407VG", &good, &[(0x4000_6418, 4)], "LINE_ERROR", "bus-off");
}

/// Registers full of noise, none of which may be one that a read disturbs.
struct Noise(Chip, u64);

impl Target for Noise {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        assert_eq!(self.0.read_side_effect(AddressRange::new(address, buffer.len() as u32)), None);
        let is_reset = self.0.describe_address(address).is_some_and(|name| name.contains("RSTR"));
        self.1 = self.1.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        buffer.copy_from_slice(&if is_reset { 0 } else { (self.1 >> 32) as u32 }.to_le_bytes());
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        Words(&[]).register(register)
    }

    fn side_effect(&self, range: AddressRange) -> Option<stm32_mcp::internals::chip::SideEffect> {
        self.0.read_side_effect(range)
    }
}

proptest! {
    #![proptest_config(super::seeded(12))]

    #[test]
    fn any_register_values_on_any_part_give_a_report(part in any::<prop::sample::Index>(), seed in any::<u64>()) {
        let chip = chip(part.get::<String>(&Chip::all_names()));
        let request = Request { hse_hz: Some(seed as u32 | 1), ..Request::default() };
        let programs = Programs::new(Roots::new(&[]).unwrap());
        let report = check(&chip, &programs, &mut Noise(chip.clone(), seed), &request).unwrap();
        prop_assert!(!report.not_checked.iter().any(|what| what.contains("was not read")), "{:?}", report.not_checked);
    }
}
