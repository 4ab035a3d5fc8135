//! OpenOCD's own drivers read what we put in external flash and EEPROM, and we verify what they put there.

use std::process::Command;

use serde_json::json;
use sim::Server;

use super::{pattern, serve};
use crate::support::{Client, image, output_of};

fn openocd(server: &Server, client: &Client, configuration: &str, commands: &str) {
    let script = format!(
        "adapter driver cmsis-dap; cmsis-dap backend tcp; cmsis-dap tcp host 127.0.0.1; cmsis-dap tcp port {}
         transport select swd; set QUADSPI 1; source [find target/{configuration}.cfg]
         gdb port disabled; tcl port disabled; telnet port disabled
         init; reset halt; {commands}; shutdown",
        server.address().port()
    );
    output_of(Command::new("openocd-esp32").current_dir(client.path("")).args(["-c", &script]));
}

/// Flashes the pattern at `address`, and gives the number of sectors that had to be written.
fn program(client: &Client, address: u32) -> serde_json::Value {
    std::fs::write(client.path("data.bin"), pattern()).unwrap();
    client.call("flash_program", json!({"file": "data.bin", "address": address, "confirm": true}))["sectors_written"]
        .take()
}

fn client_of(server: &Server, device: &str) -> Client {
    let (probe, loader) = (format!("tcp://{}", server.address()), image("loader-st"));
    Client::start(&["--probe", &probe, "--device", device, "--loader", loader.to_str().unwrap()])
}

#[test]
fn openocd_and_we_agree_on_external_flash() {
    let (_board, server) = serve("STM32L476RG", "");
    let client = client_of(&server, "STM32L476RG");
    assert_eq!(program(&client, 0x9001_0000), 1);
    let commands = "mww 0x40021050 0x100; mww 0xA0001004 0x170000; mww 0xA0001000 1; mww 0xA0001014 0x0D002503
        flash probe stm32l4x.qspi; flash read_bank stm32l4x.qspi read.bin 0x10000 4096
        flash write_image erase data.bin 0x90020000 bin";
    openocd(&server, &client, "stm32l4x", commands);
    assert!(std::fs::read(client.path("read.bin")).unwrap() == pattern());
    assert_eq!(program(&client, 0x9002_0000), 0);
}

#[test]
fn openocd_finds_what_we_put_in_eeprom() {
    let (_board, server) = serve("STM32L073RZ", "");
    let client = client_of(&server, "STM32L073RZ");
    assert_eq!(program(&client, 0x0808_0400), 16);
    openocd(&server, &client, "stm32l0", "dump_image read.bin 0x08080400 4096");
    assert!(std::fs::read(client.path("read.bin")).unwrap() == pattern());
}
