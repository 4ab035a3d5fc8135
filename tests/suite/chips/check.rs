//! `peripheral_check` on firmware that makes one mistake at a time.

use serde_json::{Value, json};

use crate::support::{Client, image, line_of, repository};

/// A session with the firmware flashed.
pub fn board() -> Client {
    let client = Client::start(&[]);
    client.boot("STM32F407VG", &image("misconfigured"));
    client
}

/// Restarts the firmware with a mistake, and halts it once it has set everything up.
pub fn configure(client: &Client, mistake: &str) {
    client.call("debug_reset", json!({"halt": true}));
    let line = |name: &str| line_of("misconfigured/main.c", &format!("    {name},"));
    let number = format!("{:02x}", line(mistake) - line("NONE"));
    client.call("memory_write", json!({"address": "&mistake", "bytes_hex": number}));
    let stop = client.call("debug_run", json!({"to": "configured", "wait_for_stop_ms": 30000}));
    assert_eq!(stop["location"]["function"], "configured", "{mistake}: {stop}");
}

/// Sends bytes to USART2, and returns once `flag` shows that they have come.
pub fn receive(client: &Client, text: &str, flag: &str) {
    client.call("debug_run", json!({}));
    client.call("console_write", json!({"source": "uart", "text": text}));
    let is_set =
        |_| client.call("register_read", json!({"registers": [flag]}))["registers"][0]["fields"][0]["value"] == 1;
    assert!((0..20_000).any(is_set), "{flag} was never set");
}

#[track_caller]
fn assert_findings(report: &Value, codes: &[&str], words: &str) {
    let found: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["code"]).collect();
    assert!(found == codes && report["findings"].to_string().contains(words), "{codes:?} {words}: {report:#}");
    assert_eq!(report["ok"], codes.is_empty());
}

#[test]
fn a_correct_program_gets_no_finding() {
    let client = board();
    configure(&client, "NONE");
    client.call("debug_run", json!({}));
    let report = client.call("peripheral_check", json!({}));
    assert_findings(&report, &[], "");
    let clocks = json!({"checked": true, "source": "PLL from HSI", "sysclk_hz": 84_000_000, "hclk_hz": 84_000_000,
        "pclk1_hz": 42_000_000, "pclk2_hz": 84_000_000, "flash_wait_states": 2});
    let running = json!([
        {"name": "I2C1", "clock_hz": 42_000_000, "frequency_hz": 100_000.0, "pins": ["SCL=PB8", "SDA=PB9"]},
        {"name": "SPI1", "clock_hz": 84_000_000, "frequency_hz": 5_250_000.0, "pins": ["SCK=PA5", "MOSI=PA7", "MISO=PA6"]},
        {"name": "TIM1", "clock_hz": 84_000_000, "frequency_hz": 1000.0, "pins": ["CH1=PA8"]},
        {"name": "USART2", "clock_hz": 42_000_000, "baud": 115_385, "pins": ["TX=PA2", "RX=PA3"], "dma": ["TX=DMA1 stream 6"]},
    ]);
    let unread = json!([
        "the error flags in I2C1.SR1, SPI1.SR, USART2.SR, which a read may clear: give a register as `peripheral`"
    ]);
    assert_eq!((&report["clocks"], &report["peripherals"], &report["not_checked"]), (&clocks, &running, &unread));
    for peripheral in ["USART2", "tim1", "I2C1", "SPI1"] {
        assert_findings(&client.call("peripheral_check", json!({"peripheral": peripheral})), &[], "");
    }
    assert_ne!(client.call("debug_session_status", json!({}))["state"], "halted");
}

#[test]
fn each_mistake_gets_its_finding() {
    let client = board();
    for (mistake, peripheral, code, words) in [
        ("NO_UART_CLOCK", "USART2", "CLOCK_DISABLED", "__HAL_RCC_USART2_CLK_ENABLE"),
        ("UART_IN_RESET", "USART2", "HELD_IN_RESET", "RCC.APB1RSTR.USART2RST"),
        ("UART_NOT_ENABLED", "USART2", "PERIPHERAL_DISABLED", "UE is 0"),
        ("TRANSMITTER_OFF", "USART2", "PERIPHERAL_DISABLED", "TE is 0"),
        ("TX_PIN_IS_OUTPUT", "USART2", "PIN_NOT_ROUTED", "PA2 is a plain output"),
        ("WRONG_ALTERNATE_FUNCTION", "USART2", "PIN_NOT_ROUTED", "PA2 selects AF8, not AF7"),
        ("BAUD_FROM_RESET_CLOCK", "USART2", "BAUD_MISMATCH", "304348 baud"),
        ("UART_NOT_IN_NVIC", "USART2", "INTERRUPT_NOT_ENABLED", "interrupt 38"),
        ("BUTTON_NOT_IN_NVIC", "EXTI", "INTERRUPT_NOT_ENABLED", "interrupt 6"),
        ("NO_DMA_CLOCK", "USART2", "CLOCK_DISABLED", "RCC.AHB1ENR.DMA1EN"),
        ("WRONG_DMA_REQUEST", "USART2", "DMA_NOT_ROUTED", "stream 6 points at it and selects 5"),
        ("WRONG_DMA_STREAM", "USART2", "DMA_NOT_ROUTED", "Use DMA1 stream 6 with CHSEL = 4"),
        ("DMA_NOT_STARTED", "USART2", "DMA_NOT_ENABLED", "DMA1.S6CR.EN"),
        ("DMA_FROM_CCM", "USART2", "DMA_UNREACHABLE_MEMORY", "CCMRAM"),
        ("TOO_FEW_WAIT_STATES", "FLASH", "FLASH_WAIT_STATES", "needs 2"),
        ("TIMER_NOT_STARTED", "TIM1", "PERIPHERAL_DISABLED", "CEN is 0"),
        ("NO_MAIN_OUTPUT", "TIM1", "OUTPUT_DISABLED", "MOE"),
        ("CHANNEL_NOT_ENABLED", "TIM1", "OUTPUT_DISABLED", "CC1E"),
        ("I2C_PUSH_PULL", "I2C1", "PIN_NOT_OPEN_DRAIN", "PB8"),
        ("I2C_WRONG_FREQ", "I2C1", "CLOCK_MISMATCH", "42 MHz"),
        ("SPI_WITHOUT_SCK", "SPI1", "PIN_NOT_ROUTED", "PA5 is an input"),
    ] {
        configure(&client, mistake);
        assert_findings(&client.call("peripheral_check", json!({})), &[code], words);
        assert_findings(&client.call("peripheral_check", json!({"peripheral": peripheral})), &[code], words);
    }
    configure(&client, "NO_PORT_CLOCK");
    let report = client.call("peripheral_check", json!({"peripheral": "USART2"}));
    assert_findings(&report, &["PIN_NOT_ROUTED"; 2], "PA2 is on a port whose clock is off");
    configure(&client, "APB1_NOT_DIVIDED");
    let report = client.call("peripheral_check", json!({"peripheral": "USART2", "baud": 115_200}));
    assert_findings(&report, &["CLOCK_TOO_FAST", "BAUD_MISMATCH"], "PCLK1 is 84 MHz");
}

#[test]
fn what_working_programs_leave_unused_is_only_a_remark() {
    let client = board();
    let write = |address: u32, value: u32| {
        let bytes = hex::encode(value.to_le_bytes());
        client.call("memory_write", json!({"address": format!("{address:#x}"), "bytes_hex": bytes}))
    };
    let check = || client.call("peripheral_check", json!({}));
    type Writes = &'static [(u32, u32)];
    let cases: [(Writes, &str, &str); 5] = [
        // A Nucleo's button: line 12 is unmasked, with no interrupt and no handler.
        (&[(0x4001_3C00, 0x1001), (0x4001_3C0C, 0x1001)], "INTERRUPT_NOT_ENABLED", "EXTI15_10"),
        // Embassy: the interrupts of EXTI lines 1 to 4 and of DMA1's streams, with no handlers.
        (&[(0xE000_E100, 0x0003_FF80)], "DEFAULT_HANDLER", "and 7 more"),
        // TIM2 and USART3 have a clock and nothing else.
        (&[(0x4002_3840, 1 << 21 | 1 << 17 | 1)], "PERIPHERAL_DISABLED", "TIM2 is not counting"),
        (&[(0x4002_3840, 1 << 21 | 1 << 17 | 1 << 18)], "PERIPHERAL_DISABLED", "USART3 is not enabled"),
        // PB13 selects SPI2, for which the program has no code.
        (&[(0x4002_0424, 0x0050_0044), (0x4002_0400, 0x080A_0280)], "CLOCK_DISABLED", "PB13"),
    ];
    for (writes, code, words) in cases {
        configure(&client, "NONE");
        for &(address, value) in writes {
            write(address, value);
        }
        let report = check();
        assert_findings(&report, &[], "");
        let remarks = report["remarks"].as_array().unwrap();
        assert!(
            remarks.len() == 1 && remarks[0]["code"] == code && remarks[0].to_string().contains(words),
            "{report:#}"
        );
    }

    // An interrupt with no handler matters once its peripheral is asked about, or is set to raise it.
    configure(&client, "TIMER_WITHOUT_HANDLER");
    assert_findings(&check(), &[], "");
    let named = client.call("peripheral_check", json!({"peripheral": "TIM1"}));
    assert_findings(&named, &["DEFAULT_HANDLER"], "Default_Handler");
    write(0x4001_000C, 2);
    assert_findings(&check(), &["DEFAULT_HANDLER"], "Default_Handler");
}

#[test]
fn an_overrun_is_found_and_left_as_it_is() {
    let client = board();
    configure(&client, "NEVER_READS");
    receive(&client, "ab", "USART2.SR.ORE");
    let unasked = client.call("peripheral_check", json!({"peripheral": "USART2"}));
    assert!(unasked["not_checked"].to_string().contains("the error flags in USART2.SR"), "{unasked}");
    for _ in 0..2 {
        let report = client.call("peripheral_check", json!({"peripheral": "USART2.SR"}));
        assert_findings(&report, &["OVERRUN"], "USART2");
        assert!(report["side_effects"][0].as_str().unwrap().starts_with("USART2.SR was read"), "{report}");
    }
    assert_eq!(
        client.call("register_read", json!({"registers": ["USART2.DR"]}))["registers"][0]["value"],
        "0x00000061"
    );
}

#[test]
fn the_chip_is_compared_with_an_ioc_file() {
    let client = board();
    configure(&client, "NONE");
    let good = std::fs::read_to_string(repository("hil/firmware/misconfigured/intent.ioc")).unwrap();
    let with = |lines: &str| {
        std::fs::write(client.path("board.ioc"), format!("{good}{lines}\n").replace('\n', " \r\n")).unwrap();
        json!({"ioc": "board.ioc"})
    };
    assert_findings(&client.call("peripheral_check", with("")), &[], "");
    for (lines, code, words) in [
        ("USART2.BaudRate=9600", "BAUD_MISMATCH", "9600 is in the .ioc"),
        ("RCC.SYSCLKFreq_VALUE=168000000", "CLOCK_MISMATCH", "SYSCLK is 84 MHz where the .ioc has 168 MHz"),
        ("TIM1.Period=500-1", "TIMER_MISMATCH", "ARR is 999 where the .ioc has 499"),
        ("Mcu.Pin7=PB6\nPB6.Signal=I2C1_SCL", "PIN_NOT_ROUTED", "PB6 is an input"),
        ("Mcu.Pin10=PB0\nPB0.Signal=GPIO_Output", "PIN_MISMATCH", "PB0 is an input"),
        ("USART2.Parity=PARITY_EVEN", "FORMAT_MISMATCH", "Parity NONE where the .ioc has EVEN"),
        ("Mcu.Pin0=PB0\nPB0.Signal=GPXTI0", "PIN_NOT_ROUTED", "listens to PA0, where the .ioc has PB0"),
        ("Mcu.Pin10=PB1\nPB1.Signal=GPXTI1", "INTERRUPT_NOT_ENABLED", "line 1, which is masked"),
        ("Mcu.IP8=USART1", "CLOCK_DISABLED", "USART1"),
        ("NVIC.DMA1_Stream6_IRQn=true\\:0\\:0", "INTERRUPT_NOT_ENABLED", "interrupt 17"),
    ] {
        assert_findings(&client.call("peripheral_check", with(lines)), &[code], words);
    }
    configure(&client, "BUTTON_WITHOUT_EDGE");
    assert_findings(&client.call("peripheral_check", with("")), &["INTERRUPT_NOT_ENABLED"], "neither edge");
    client.refused("peripheral_check", with("Mcu.UserName=STM32G431CBTx"), "DEVICE_MISMATCH");
    client.refused("peripheral_check", with("<<<<<<< HEAD"), "INVALID_FILE");
    client.refused("peripheral_check", json!({"peripheral": "USART9"}), "UNKNOWN_REGISTER");
    client.refused("peripheral_check", json!({"baud": 9600}), "INVALID_ARGUMENT");
}
