//! The chip and crystal of an image, from what the real compiler records in it.

use serde_json::{Value, json};

use crate::support::{Client, SimServer, compile, stm32_mcp};

/// Builds `app.elf` from `main` and empty companions. A header among those is included, and the others are compiled.
fn build(client: &Client, chip: &str, main: &str, companions: &[&str], flags: &[&str]) {
    let mut sources = vec![client.path("main.c").display().to_string()];
    let mut text = String::new();
    for (index, name) in companions.iter().enumerate() {
        std::fs::create_dir_all(client.path(name).parent().unwrap()).unwrap();
        std::fs::write(
            client.path(name),
            format!("__attribute__((constructor)) static void from_{index}(void) {{ __asm(\"nop\"); }}\n"),
        )
        .unwrap();
        match name.ends_with(".h") {
            true => text += &format!("#include \"{name}\"\n"),
            false => sources.push(client.path(name).display().to_string()),
        }
    }
    std::fs::write(client.path("main.c"), text + main).unwrap();
    let arguments: Vec<&str> = sources.iter().map(String::as_str).chain(flags.iter().copied()).collect();
    compile(&client.path("app.elf"), chip, &arguments);
}

const IDLE: &str = "int main(void) { for (;;) {} }\n";

fn run(client: &Client) -> Result<Value, Value> {
    client.try_call("firmware_run", json!({"file": "app.elf", "timeout_ms": 1, "confirm": true}))
}

#[test]
fn the_image_names_the_simulated_chip() {
    let client = Client::start(&["--probe", "sim"]);
    let cases: [(&str, &str, &[&str], &[&str]); 8] = [
        // The names of the user's own files and folders say nothing.
        ("STM32F401RE", "STM32F401RE", &["lab2/src/stm32f103/port_stm32f103xb.h", "stm32g431_demo.c"], &[]),
        // Where the package is open, it is the one with every pin.
        ("STM32F103RB", "STM32F103VB", &[], &["-g3", "-DSTM32F103xB"]),
        ("STM32F407VG", "STM32F407IG", &["startup_stm32f40_41xxx.c"], &["-g0"]),
        ("STM32G431CB", "STM32G431CB", &["stm32g431xx.h", "startup_stm32g431cbux.c"], &[]),
        ("STM32F411RE", "STM32F411VE", &["stm32f4-0.15.1/src/stm32f411/mod.h", "startup_stm32f401xe.c"], &[]),
        ("STM32G071RB", "STM32G0B1VE", &["stm32g0b1xx.h", "system_stm32g0xx.c"], &[]),
        ("STM32F103C8", "STM32F103C8", &["stm32f103xb.h", "startup_stm32f103c8tx.c"], &[]),
        ("STM32F401RE", "STM32F446ZE", &["stm32f446xx.h"], &[]),
    ];
    for (built_for, chip, companions, flags) in cases {
        build(&client, built_for, IDLE, companions, flags);
        let fresh =
            Client::builder().args(&["--probe", "sim", "--root"]).args(&[client.path("").to_str().unwrap()]).start();
        assert_eq!(fresh.call("debug_connect", json!({"elf_path": client.path("app.elf")}))["device"], chip);
        assert_eq!(run(&client).unwrap()["device"], chip, "{companions:?}");
    }
    build(&client, "STM32F401RE", IDLE, &["stm32f207xx.h"], &[]);
    let error = run(&client).unwrap_err();
    assert!(error["message"].as_str().unwrap().starts_with("the simulator lacks the STM32F207"), "{error}");
}

#[test]
fn only_firm_evidence_keeps_an_image_off_a_board_and_the_user_can_overrule_it() {
    let board = SimServer::start("STM32F401RE", &[]);
    let client = Client::start(&["--probe", &board.probe()]);
    let flash = |device: Option<&str>| {
        client.try_call("flash_program", json!({"file": "app.elf", "device": device, "confirm": true}))
    };
    for doubtful in [&["startup_stm32f103xb.c"][..], &["stm32f103xb.h", "system_stm32f1xx.c", "startup_stm32f401xe.c"]]
    {
        build(&client, "STM32F103RB", IDLE, doubtful, &[]);
        assert_eq!(flash(None).unwrap()["ok"], true);
    }
    build(&client, "STM32F103RB", IDLE, &["stm32f103xb.h", "startup_stm32f103xb.c"], &[]);
    assert_eq!(flash(None).unwrap_err()["code"], "IMAGE_MISMATCH");
    assert!(flash(Some("STM32F401RE")).unwrap()["notes"].to_string().contains("built for the STM32F103"));

    let mut rtt = std::process::Command::new(env!("CARGO_BIN_EXE_rtt"));
    rtt.envs(stm32_mcp().get_envs().filter_map(|(name, value)| Some((name, value?)))).arg("--flash");
    let mut run = stm32_mcp();
    run.arg("run");
    for mut command in [run, rtt] {
        let output = command.arg(client.path("app.elf")).args(["--probe", &board.probe(), "--timeout", "1"]).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(said.contains("built for the STM32F103"), "{said}");
    }
}

#[test]
fn a_device_that_the_simulated_board_lacks_is_not_blamed_on_the_firmware() {
    let client = Client::start(&["--probe", "sim"]);
    // Addresses a device through I2C1 on PB8 and PB9. SR1 has SB in bit 0, ADDR in bit 1 and AF in bit 10.
    let program = "#define R(address) (*(volatile unsigned *)(address))\n#define SR1 R(0x40005414)\n\
        __attribute__((noipa)) void Error_Handler(void) { for (;;) {} }\n\
        int main(void) { R(0x40023830) = 2; R(0x40023840) = 1 << 21; R(0x40020404) = 0x300; R(0x4002040C) = 0x50000;\n\
        R(0x40020424) = 0x44; R(0x40020400) = 0xA0000; R(0x4000541C) = 80; R(0x40005400) = 0x101;\n\
        while (!(SR1 & 1)) {} R(0x40005410) = 0xA0; while (!(SR1 & AWAITED)) {} SR1 = 0; THEN; for (;;) {} }\n";
    for (flags, outcome) in [
        (["-DAWAITED=2", "-DTHEN="], "not_simulated"),
        (["-DAWAITED=0x402", "-DTHEN=Error_Handler()"], "not_simulated"),
        (["-DAWAITED=0x402", "-DTHEN=__builtin_trap()"], "fault"),
        (["-DAWAITED=0x402", "-DTHEN="], "timeout"),
    ] {
        build(&client, "STM32F401RE", program, &[], &flags);
        let ran = client.call("firmware_run", json!({"file": "app.elf", "timeout_ms": 200, "confirm": true}));
        assert_eq!((&ran["outcome"], &ran["not_simulated"]), (&json!(outcome), &json!(["I2C1 slave device"])), "{ran}");
    }
}

#[test]
fn an_adc_without_a_clock_is_named() {
    let client = Client::start(&["--probe", "sim"]);
    let program = "#define R(address) (*(volatile unsigned *)(address))\n\
        int main(void) { R(0x4002104C) = 1 << 13; R(0x50000308) = CKMODE << 16; R(0x50000008) = 9u << 28;\n\
        while (R(0x50000008) >> 31) {} for (;;) {} }\n";
    for (flag, cause) in [("-DCKMODE=0", json!("clock_failure")), ("-DCKMODE=1", json!(null))] {
        build(&client, "STM32G431RB", program, &[], &[flag]);
        let arguments = json!({"file": "app.elf", "device": "STM32G431RB", "timeout_ms": 50, "confirm": true});
        let ran = client.call("firmware_run", arguments);
        assert_eq!((&ran["ok"], &ran["fault"]["cause"]), (&json!(cause.is_null()), &cause), "{ran}");
    }
}

#[test]
fn the_simulated_crystal_is_the_one_that_the_firmware_was_built_for() {
    let client = Client::start(&["--probe", "sim"]);
    let on_hse = "#define RCC(n) ((volatile unsigned *)0x40023800)[n]\n\
        __attribute__((noipa)) unsigned HAL_RCC_GetSysClockFreq(void) { return RCC(2) & 4 ? CRYSTAL : 16000000; }\n\
        int main(void) { RCC(0) |= 1 << 16; RCC(2) = 1; for (;;) HAL_RCC_GetSysClockFreq(); }\n";
    let crystal = |flags: &[&str]| {
        build(&client, "STM32F401RE", on_hse, &[], flags);
        run(&client).unwrap();
        client.call("debug_run", json!({"to": "HAL_RCC_GetSysClockFreq", "wait_for_stop_ms": 60_000}));
        client.call("peripheral_check", json!({}))["clocks"]["sysclk_hz"].clone()
    };
    assert_eq!(crystal(&["-g3", "-DHSE_VALUE=((unsigned)12000000U)", "-DCRYSTAL=0"]), 12_000_000);
    assert_eq!(crystal(&["-g3", "-DHSE_VALUE=25000000", "-DPLL_M=8", "-DCRYSTAL=HSE_VALUE"]), 8_000_000);
    assert_eq!(crystal(&["-DCRYSTAL=25000000"]), 25_000_000);
    assert_eq!(crystal(&["-DCRYSTAL=0"]), 8_000_000);
    let ioc = "Mcu.Name=STM32F401R(D-E)Tx\nMcu.Pin0=PH0-OSC_IN\nPH0-OSC_IN.Signal=RCC_OSC_IN\nRCC.HSE_VALUE=20000000\n";
    std::fs::write(client.path("app.ioc"), ioc).unwrap();
    assert_eq!(crystal(&["-DCRYSTAL=25000000"]), 20_000_000);
}

#[test]
fn an_image_that_names_no_chip_gets_one_with_its_core_and_its_rcc() {
    let client = Client::start(&["--probe", "sim"]);
    let source = "void start(void) { *(volatile int *)0x40023830 |= 1; for (;;); }\n\
        __attribute__((section(\".vectors\"))) void *const vectors[] = {(void *)0x20004000, start};\n";
    std::fs::write(client.path("main.c"), source).unwrap();
    let run_for = |flags: &str| {
        let mut gcc = std::process::Command::new("arm-none-eabi-gcc");
        gcc.args(
            "-O1 -nostdlib -Wl,--section-start=.vectors=0x08000000,-Ttext=0x08000008,-estart main.c -o app.elf"
                .split(' '),
        );
        assert!(gcc.args(flags.split(' ')).current_dir(client.path("")).status().unwrap().success());
        client.try_call("firmware_run", json!({"file": "app.elf", "timeout_ms": 1, "confirm": true}))
    };
    for (flags, family) in [
        ("-mcpu=cortex-m4 -mfloat-abi=hard", "STM32F401RE"),
        ("-mcpu=cortex-m3", "STM32L1"),
        ("-mcpu=cortex-m7 -mfloat-abi=hard", "STM32F7"),
    ] {
        let assumed = run_for(flags).unwrap();
        assert!(assumed["device"].as_str().unwrap().starts_with(family), "{assumed}");
        assert!(assumed["notes"].to_string().contains("was assumed"), "{assumed}");
    }
}
