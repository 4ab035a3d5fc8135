//! OpenOCD on both cores of the simulated H7 and WL, through the access ports that its scripts expect on the real ones.

use std::process::Command;

use object::{Object, ObjectSymbol};

use super::serve;
use crate::support::{image, output_of};

#[test]
fn openocd_flashes_both_images_and_stops_each_core_in_its_own() {
    for (device, script, names, total) in [
        ("STM32H745ZI", "stm32h7x", ["pair-h7-cm7", "pair-h7-cm4"], 0x3800_0000u32),
        ("STM32WL55JC", "stm32wlx", ["pair-wl-cm4", "pair-wl-cm0p"], 0x2000_FF00),
    ] {
        let (_board, server) = serve(device, "");
        let [first, second] = names.map(|name| image(name).display().to_string());
        let beats = names.map(|name| {
            let bytes = std::fs::read(image(name)).unwrap();
            object::File::parse(&*bytes).unwrap().symbol_by_name("beat").unwrap().address() & !1
        });
        // `reset halt` also waits for the WL's second core, which has not been started.
        let commands = format!(
            "adapter driver cmsis-dap; cmsis-dap backend tcp; cmsis-dap tcp host 127.0.0.1; cmsis-dap tcp port {port}
             transport select swd; set DUAL_CORE 1; set DUAL_BANK 1; source [find target/{script}.cfg]
             gdb port disabled; tcl port disabled; telnet port disabled
             init; catch {{ reset halt }}; targets {script}.cpu0
             flash write_image erase {{{first}}}; flash write_image erase {{{second}}}
             targets {script}.cpu0; mww 0xE000EDF0 0xA05F0000; {script}.cpu1 mww 0xE000EDF0 0xA05F0000
             catch {{ mww 0xE000ED0C 0x05FA0004 }}; sleep 300
             foreach core {{0 1}} address {{{:#x} {:#x}}} {{
                 targets {script}.cpu$core; {script}.cpu$core arp_examine; poll; halt; bp $address 2 hw; resume; wait_halt 20000
                 puts [format {{core %d pc=%s total=%d}} $core [dict get [get_reg pc] pc] [read_memory {total:#x} 32 1]]
             }}
             shutdown",
            beats[0],
            beats[1],
            port = server.address().port(),
        );
        let printed = output_of(Command::new("openocd-esp32").args(["-c", &commands]));
        for (core, beat) in beats.iter().enumerate() {
            assert!(printed.contains(&format!("core {core} pc={beat:#010x} total=4000")), "{device}: {printed}");
        }
    }
}
