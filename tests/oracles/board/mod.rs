//! OpenOCD and pyOCD on the simulated board: debuggers and flash drivers that were written for the real chips.

mod drivers;
mod firmware;
mod memories;
mod two_cores;

use std::process::Command;

use object::{Object, ObjectSymbol};
use sim::{Board, Server};

use crate::support::{image, output_of, repository};

const IMAGE: &str = "counter-any";

fn serve(device: &str, options: &str) -> (Board, Server) {
    let board = Board::new(Some(device), options.parse().unwrap()).unwrap();
    // Old contents, so that nothing works without an erase.
    board.load_flash(0x0800_0000, &vec![0x55; board.flash().len()]).unwrap();
    (board.clone(), Server::start(board, "127.0.0.1:0").unwrap())
}

fn address_of(name: &str) -> u64 {
    let bytes = std::fs::read(image(IMAGE)).unwrap();
    object::File::parse(&*bytes).unwrap().symbol_by_name(name).unwrap().address() & !1
}

/// What each debugger must print: it stopped in `count` for the third time, and read two variables there.
fn expected_report() -> String {
    format!("pc={:#010x} counter=2 initialised=0x12345678", address_of("count"))
}

/// Data for the end of flash, where page numbers are largest.
fn pattern() -> Vec<u8> {
    (0..4096u32).map(|index| (index * 7 + index / 256) as u8).collect()
}

fn check_with_openocd(device: &str, configuration: &str, options: &str) {
    let (board, server) = serve(device, options);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("end.bin"), pattern()).unwrap();
    std::fs::copy(image(IMAGE), folder.path().join("image.elf")).unwrap();
    let end = board.flash().len() - pattern().len();
    let script = format!(
        "adapter driver cmsis-dap; cmsis-dap backend tcp; cmsis-dap tcp host 127.0.0.1; cmsis-dap tcp port {port}
         transport select swd; source [find target/{configuration}.cfg]
         gdb port disabled; tcl port disabled; telnet port disabled
         init; reset init
         flash write_image erase image.elf; verify_image image.elf
         flash write_image erase end.bin {end_address:#x} bin
         reset halt; bp {count:#x} 2 hw
         foreach hit {{1 2 3}} {{ resume; wait_halt 20000 }}
         puts [format {{pc=%s counter=%d initialised=%s}} [dict get [get_reg pc] pc] \
           [read_memory {counter:#x} 32 1] [read_memory {initialised:#x} 32 1]]
         shutdown",
        port = server.address().port(),
        end_address = 0x0800_0000 + end,
        count = address_of("count"),
        counter = address_of("counter"),
        initialised = address_of("initialised"),
    );
    let printed = output_of(Command::new("openocd-esp32").current_dir(&folder).args(["-c", &script]));
    assert!(printed.contains(&expected_report()), "{printed}");
    assert!(board.flash()[end..] == pattern());
}

#[test]
fn openocd_flashes_breaks_and_reads_an_f4() {
    check_with_openocd("STM32F401RE", "stm32f4x", "");
    check_with_openocd("STM32F407VG", "stm32f4x", "lock-step,packet=64");
}

#[test]
fn openocd_flashes_breaks_and_reads_an_f1() {
    check_with_openocd("STM32F103C8", "stm32f1x", "real-flash");
}

#[test]
fn openocd_flashes_breaks_and_reads_a_g0() {
    check_with_openocd("STM32G071RB", "stm32g0x", "");
}

#[test]
fn openocd_flashes_breaks_and_reads_a_g4() {
    check_with_openocd("STM32G431CB", "stm32g4x", "");
}

#[test]
fn pyocd_flashes_breaks_and_reads() {
    // pyOCD has neither chip built in, so it is given the nearest that it knows.
    for (device, target) in [("STM32F401RE", "stm32f412xe"), ("STM32F407VG", "stm32f429xg")] {
        let (_board, server) = serve(device, "");
        let mut python = Command::new("python3");
        python.arg(repository("tests/oracles/board/pyocd_session.py"));
        python.arg(server.address().port().to_string()).arg(target).arg(image(IMAGE));
        let printed =
            output_of(python.args(["count", "counter", "initialised"].map(|name| address_of(name).to_string())));
        assert!(printed.contains(&expected_report()), "{device}: {printed}");
    }
}

/// OpenOCD has no driver for the H5.
#[test]
fn openocd_flashes_breaks_and_reads_each_other_family() {
    let parts = "C071RB:c0x F091RC:f0x F303ZE:f3x F767ZI:f7x H723ZG:h7x L073RZ:l0_dual_bank L152RE:l1x_dual_bank \
                 L476RG:l4x L552ZE:l5x U575ZI:u5x WB55RG:wbx WLE5JC:wlx";
    let fails = |(part, script): &(&str, &str)| {
        std::panic::catch_unwind(|| check_with_openocd(&format!("STM32{part}"), &format!("stm32{script}"), "")).is_err()
    };
    let failures: Vec<_> = parts.split_whitespace().filter_map(|part| part.split_once(':')).filter(fails).collect();
    assert_eq!(failures, []);
}
