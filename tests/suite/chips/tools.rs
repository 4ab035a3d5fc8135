//! `chip_info`, `register_read` and `register_write`, through the binary.

use serde_json::{Value, json};

use super::check::{board, configure, receive};
use crate::support::{Client, image, repository};

fn read(client: &Client, name: &str) -> Value {
    client.call("register_read", json!({"registers": [name]}))["registers"].take()
}

fn field(client: &Client, name: &str) -> Value {
    read(client, name)[0]["fields"][0]["value"].take()
}

fn write(client: &Client, register: &str, value: &str) -> Value {
    client.call("register_write", json!({"register": register, "value": value}))
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|one| one["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn chip_info_needs_no_board() {
    let client = Client::start(&[]);
    let info = |arguments| client.call("chip_info", arguments);
    let chip = info(json!({"device": "nucleo-f401re"}));
    assert_eq!(
        (&chip["device"], &chip["flash_bytes"], &chip["board"]["led"]),
        (&json!("STM32F401RE"), &json!(512 << 10), &json!("PA5"))
    );
    assert_eq!(
        named(&chip["memory"], "SRAM"),
        &json!({"name": "SRAM", "kind": "ram", "address": "0x20000000", "length": 96 << 10})
    );

    let carriers =
        json!([{"pin": "PA5", "signal": "SPI1_SCK", "af": 5}, {"pin": "PB3", "signal": "SPI1_SCK", "af": 5}]);
    assert_eq!(info(json!({"device": "STM32F401RE", "signal": "spi1_sck"}))["pins"], carriers);
    let functions = info(json!({"device": "STM32F401RE", "pin": "pa9"}));
    assert!(functions["pins"].as_array().unwrap().contains(&json!({"pin": "PA9", "signal": "USART1_TX", "af": 7})));
    let remapped = json!([{"pin": "PB6", "signal": "USART1_TX", "remaps": [1]}]);
    assert_eq!(info(json!({"device": "STM32F103C8T6", "pin": "PB6", "signal": "USART1"}))["pins"], remapped);

    let usart = info(json!({"device": "STM32F401RE", "register": "USART2"}));
    let wiring = json!({"name": "USART2", "address": "0x40004400", "clock_enable": "RCC.APB1ENR.USART2EN",
        "interrupts": {"USART2": 38}, "dma": ["RX: DMA1 stream 5, CHSEL 4", "TX: DMA1 stream 6, CHSEL 4"]});
    assert_eq!(usart["peripheral"], wiring);
    assert_eq!(
        named(&named(&usart["registers"], "USART2.SR")["fields"], "TXE"),
        &json!({"name": "TXE", "bit_offset": 7, "bit_width": 1})
    );
    let mode = info(json!({"device": "STM32F401RE", "register": "GPIOA.MODER.MODER5"}));
    assert_eq!(mode["registers"][0]["fields"][0]["values"]["ALTERNATE"], 2);

    let acme = info(json!({"svd": repository("tests/suite/chips/constructs.svd"), "register": "UART1.CH[1].LIMITB"}));
    assert_eq!((&acme["device"], &acme["registers"][0]["address"]), (&json!("ACME"), &json!("0x4000112c")));
    assert!(acme["note"].as_str().unwrap().contains("BAD_NUMBER was left out"));

    client.refused("chip_info", json!({}), "UNKNOWN_DEVICE");
    std::fs::write(client.path("stm32-mcp.toml"), "format = 1\ndevice = 'STM32G071RBT6'").unwrap();
    assert_eq!(info(json!({"register": "RCC.IOPENR"}))["registers"][0]["address"], "0x40021034");
    client.refused("chip_info", json!({"device": "STM32F401RE", "pin": "PE5"}), "INVALID_ARGUMENT");
    let near = client.refused("chip_info", json!({"device": "STM32F401RE", "signal": "SPI1_CLK"}), "INVALID_ARGUMENT");
    assert!(near["hint"].as_str().unwrap().contains("SPI1_SCK"), "{near}");
}

#[test]
fn long_answers_are_cut_and_can_be_continued() {
    let client = Client::start(&["--device", "STM32H743ZI"]);
    for register in ["RCC", "RCC.APB1LENR", "HRTIM1", "USB_OTG_HS"] {
        let (mut cursor, mut names) = (json!(0), Vec::new());
        while !cursor.is_null() {
            let mut page = client.call("chip_info", json!({"register": register, "cursor": cursor}));
            assert!(page.to_string().len() < 8192, "{register}: {}", page.to_string().len());
            names.extend(page["registers"].as_array().unwrap().iter().map(|one| one["name"].to_string()));
            cursor = page["cursor"].take();
        }
        let all =
            super::chip("H743ZI").built_in_registers().peripheral(register).map_or(1, |one| one.registers().count());
        assert_eq!(names.len(), all, "{register}");
    }
}

#[test]
fn core_registers_are_read_and_written() {
    let client = board();
    configure(&client, "NONE");
    let usual = client.call("register_read", json!({}))["registers"].take();
    assert!(named(&usual, "pc")["note"].as_str().unwrap().starts_with("configured"), "{usual}");
    assert_eq!(named(&named(&usual, "xpsr")["fields"], "T")["value"], 1);
    assert_eq!(named(&usual, "sp")["value"], named(&usual, "msp")["value"]);

    assert_eq!(write(&client, "R4", "sizeof greeting + 0x10")["verified"], true);
    assert_eq!(read(&client, "$r4"), json!([{"name": "r4", "value": "0x00000018"}]));
    assert_eq!(write(&client, "r5", "~0x10")["written"], "0xffffffef");
    assert_eq!(read(&client, "r4, r5")[1]["value"], "0xffffffef");
    assert_eq!(write(&client, "s1", "1.5")["registers"][0]["value"], "0x3fc00000");
    assert_eq!(write(&client, "primask", "3")["ok"], false);
    client.call("debug_run", json!({}));
    client.refused("register_write", json!({"register": "r4", "value": 1}), "TARGET_RUNNING");
}

#[test]
fn fields_are_decoded_and_written_by_name_while_the_core_runs() {
    let client = board();
    configure(&client, "NONE");
    client.call("debug_run", json!({}));
    let written = write(&client, "GPIOB.MODER.MODER5", "output");
    assert_eq!((&written["verified"], &written["written"]), (&json!(true), &json!("0x000a0680")), "{written}");
    let fields = json!([{"name": "MODER5", "value": 1, "meaning": "OUTPUT"}]);
    assert_eq!(
        read(&client, "gpiob.moder.mode5"),
        json!([{"name": "GPIOB.MODER", "value": "0x000a0680", "address": "0x40020400", "fields": fields}])
    );

    let set = write(&client, "GPIOB.BSRR.BS5", "1");
    assert_eq!(
        (&set["ok"], &set["verified"], field(&client, "GPIOB.ODR.ODR5")),
        (&json!(true), &Value::Null, json!(1))
    );
    assert_eq!(write(&client, "TIM1.CCR1", "500")["verified"], true);
    let stuck = write(&client, "RCC.CR.HSERDY", "1");
    assert!(stuck["ok"] == false && stuck.to_string().contains("HSERDY read back otherwise"), "{stuck}");

    let whole = client.call("register_read", json!({"registers": ["RCC"]}));
    assert!(whole.to_string().len() < 8192 && whole["cursor"].is_null());
    assert_eq!(named(&named(&whole["registers"], "RCC.PLLCFGR")["fields"], "PLLN")["value"], 336);
    let options = client.call("register_read", json!({"registers": ["option_bytes"]}));
    assert_eq!(options["option_bytes"]["read_protection"], "level 0");

    let wrong = client.refused(
        "register_write",
        json!({"register": "GPIOB.MODER.MODER5", "value": "OUTPT"}),
        "INVALID_ARGUMENT",
    );
    assert!(wrong["hint"].as_str().unwrap().contains("OUTPUT"), "{wrong}");
    for (register, value) in [("GPIOB.MODER.MODER5", "4"), ("GPIOB", "0"), ("GPIOB.IDR", "0")] {
        client.refused("register_write", json!({"register": register, "value": value}), "INVALID_ARGUMENT");
    }
}

#[test]
fn looking_at_a_uart_never_eats_its_data() {
    let client = board();
    configure(&client, "NEVER_READS");
    receive(&client, "x", "USART2.SR.RXNE");
    let data = named(&read(&client, "USART2"), "USART2.DR").clone();
    assert!(data["value"].is_null() && data["note"].as_str().unwrap().contains("not read"), "{data}");
    client.refused("register_read", json!({"registers": ["USART2.DR", "USART2.NOPE"]}), "UNKNOWN_REGISTER");
    assert_eq!(write(&client, "USART2.DR.DR", "'!'")["verified"], Value::Null);
    assert_eq!(field(&client, "USART2.SR.RXNE"), 1);
    assert_eq!((field(&client, "USART2.DR.DR"), field(&client, "USART2.SR.RXNE")), (json!(b'x'), json!(0)));
}

#[test]
fn changing_a_field_never_clears_other_flags() {
    let client = board();
    configure(&client, "TIMER_NOT_STARTED");
    // Flags that a zero clears.
    write(&client, "TIM1.EGR", "0b11");
    let flags = |names: [&str; 2]| names.map(|name| field(&client, name));
    assert_eq!(flags(["TIM1.SR.UIF", "TIM1.SR.CC1IF"]), [1, 1]);
    assert_eq!(write(&client, "TIM1.SR.UIF", "0")["verified"], true);
    assert_eq!(flags(["TIM1.SR.UIF", "TIM1.SR.CC1IF"]), [0, 1]);
    // Flags that a one clears.
    write(&client, "EXTI.IMR", "0b110");
    write(&client, "EXTI.SWIER", "0b110");
    assert_eq!(flags(["EXTI.PR.PR1", "EXTI.PR.PR2"]), [1, 1]);
    assert_eq!(write(&client, "EXTI.PR.PR1", "1")["verified"], true);
    assert_eq!(flags(["EXTI.PR.PR1", "EXTI.PR.PR2"]), [0, 1]);
    client.refused("register_write", json!({"register": "SysTick.CTRL.ENABLE", "value": "1"}), "UNSUPPORTED");
    client.refused("register_write", json!({"register": "SCB.AIRCR.PRIGROUP", "value": "1"}), "UNSUPPORTED");
}

#[test]
fn a_peripheral_without_a_clock_is_reported_as_such() {
    let client = board();
    for name in ["USART2", "USART2.SR"] {
        assert!(read(&client, name)[0]["note"].as_str().unwrap().contains("clock is off (RCC.APB1ENR.USART2EN is 0)"));
    }
    let ignored = write(&client, "GPIOD.BSRR", "1");
    assert!(ignored["ok"] == false && ignored.to_string().contains("clock is off"), "{ignored}");
}

#[test]
fn writes_go_through_the_guard() {
    let client = board();
    for (register, value) in
        [("FLASH.KEYR", "0x45670123"), ("FLASH.OPTCR.RDP", "0xCC"), ("FLASH.CR.MER", "1"), ("0x40023C08", "0")]
    {
        client.refused("register_write", json!({"register": register, "value": value}), "PROTECTED_RANGE");
    }
    assert_eq!(write(&client, "FLASH.ACR.LATENCY", "WS2")["verified"], true);

    let watcher = Client::start(&["--read-only"]);
    watcher.call("debug_connect", json!({"probe": "sim", "device": "STM32F407VG", "elf_path": image("misconfigured")}));
    assert_eq!(field(&watcher, "RCC.CR.HSION"), 1);
    watcher.refused("register_write", json!({"register": "RCC.CR.HSION", "value": "1"}), "PERMISSION_DENIED");
    watcher.refused("register_read", json!({"registers": ["pc"]}), "PERMISSION_DENIED");
}

#[test]
fn signals_and_dma_registers_go_by_their_everyday_names() {
    let client = Client::start(&[]);
    for (signal, pin) in [("SWO", "PB3"), ("MCO1", "PA8")] {
        assert_eq!(client.call("chip_info", json!({"device": "F401RE", "signal": signal}))["pins"][0]["pin"], pin);
    }
    for (device, register, address) in
        [("F401RE", "DMA1_Stream5->CR", "0x40026088"), ("F103C8", "DMA1_Channel2.CCR", "0x4002001c")]
    {
        let found = client.call("chip_info", json!({"device": device, "register": register}));
        assert_eq!(found["registers"][0]["address"], address);
    }
}

#[test]
fn an_f1_remap_leaves_the_debug_pins_alone_and_an_output_has_its_own_names() {
    let client = Client::start(&[]);
    client.boot("STM32F103C8", &image("counter-any"));
    write(&client, "RCC.APB2ENR", "5");
    assert_eq!(write(&client, "AFIO.MAPR.SWJ_CFG", "JTAG_DISABLE")["ok"], true);
    let remapped = write(&client, "AFIO.MAPR.USART1_REMAP", "1");
    assert_eq!((&remapped["written"], &remapped["verified"]), (&json!("0x07000004"), &json!(true)));

    write(&client, "GPIOA.CRH.MODE9", "3");
    assert_eq!(
        write(&client, "GPIOA.CRH.CNF9", "ALT_PUSH_PULL")["registers"][0]["fields"][0]["meaning"],
        "ALT_PUSH_PULL"
    );
}
