//! How fast a 100 MB build log is read, and in how much memory.

use std::io::{BufWriter, Write};
use std::time::Instant;

use serde_json::json;

use crate::support::{Client, memory_mib};

const LOG_BYTES: usize = 100_000_000;

fn ordinary(file: usize) -> String {
    format!(
        "arm-none-eabi-gcc \"../Core/Src/file{file}.c\" -mcpu=cortex-m4 -std=gnu11 -g3 -DUSE_HAL_DRIVER -DSTM32F401xE -c \
         -I../Core/Inc -I../Drivers/STM32F4xx_HAL_Driver/Inc -I../Drivers/CMSIS/Include -Wall -o \"Core/Src/file{file}.o\"\n\
         ../Core/Src/file{file}.c: In function 'main':\n{}   30 |     int n;\n      |         ^\n",
        dense(file)
    )
}

fn dense(file: usize) -> String {
    format!("../Core/Src/file{file}.c:30:9: warning: unused variable 'n' [-Wunused-variable]\n")
}

pub fn run() {
    println!("| 100 MB log | Warnings | `build_explain` | Server's peak memory |\n|---|---|---|---|");
    let kinds = [("Commands and warnings", ordinary as fn(usize) -> String), ("A warning on every line", dense)];
    for (name, entry) in kinds {
        let client = Client::start(&[]);
        let mut log = BufWriter::new(std::fs::File::create(client.path("build.log")).unwrap());
        let (mut bytes, mut warnings) = (0, 0);
        while bytes < LOG_BYTES {
            let text = entry(warnings);
            log.write_all(text.as_bytes()).unwrap();
            (bytes, warnings) = (bytes + text.len(), warnings + 1);
        }
        log.flush().unwrap();
        client.tools();
        let started = Instant::now();
        let explained = client.call("build_explain", json!({"log_path": "build.log"}));
        let seconds = started.elapsed().as_secs_f64();
        assert_eq!(explained["warning_count"], warnings);
        println!("| {name} | {warnings} | {seconds:.2} s | {:.0} MiB |", memory_mib(client.process_id(), "VmHWM"));
    }
}
