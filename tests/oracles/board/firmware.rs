//! Compiled firmware sets each family's clocks up, ticks and talks on its UART.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use sim::Board;

use crate::support::{compile, output_of, stm32_mcp};

fn build(device: &str, folder: &Path) -> std::path::PathBuf {
    let (elf, binary) = (folder.join("board.elf"), folder.join("board.bin"));
    compile(&elf, device, &["board/main.c"]);
    output_of(Command::new("arm-none-eabi-objcopy").args(["-O", "binary"]).arg(&elf).arg(&binary));
    binary
}

#[test]
fn each_family_ticks_and_echoes_at_the_right_rates() {
    for device in ["STM32F103RB", "STM32F401RE", "STM32G071RB", "STM32G431RB"] {
        let folder = tempfile::tempdir().unwrap();
        let board = Board::new(Some(device), "lock-step".parse().unwrap()).unwrap();
        board.load_flash(0x0800_0000, &std::fs::read(build(device, folder.path())).unwrap()).unwrap();
        let mut terminal = board.uart(None).unwrap();
        terminal.set_baud(Some(115_200));
        board.run_for(Duration::from_millis(20));
        assert_eq!(terminal.read(), b"", "{device}: 20 ticks take 20 ms");
        board.run_for(Duration::from_millis(1));
        assert_eq!(terminal.read(), b"up\n", "{device}");
        terminal.write(b"echo\n");
        board.run_for(Duration::from_millis(2));
        assert_eq!((terminal.read(), board.observations().unmodelled), (b"echo!\n".to_vec(), vec![]), "{device}");
    }
}

#[test]
fn the_command_joins_the_uart_to_its_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let binary = build("STM32F401RE", folder.path());
    let mut command = stm32_mcp();
    command.args(["sim", "--listen", "127.0.0.1:0", "--terminal"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let output = BufReader::new(child.stdout.take().unwrap());
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let next_line = || lines.recv_timeout(Duration::from_secs(60)).unwrap_or_default();

    let probe = format!("tcp://{}", next_line());
    let arguments = serde_json::json!({"file": binary, "address": "0x08000000", "confirm": true}).to_string();
    let flashed =
        stm32_mcp().current_dir(&folder).args(["call", "flash_program", &arguments, "--probe", &probe]).output();
    let greeting = next_line();
    let echo = child.stdin.take().unwrap().write_all(b"hello\n").map(|()| next_line());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!((greeting.as_str(), echo.unwrap().as_str()), ("up", "hello!"), "{flashed:?}");
}
