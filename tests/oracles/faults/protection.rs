//! FreeRTOS's ports for an MPU and for TrustZone, which keep a task's registers in other places.

use serde_json::json;
use sim::{Board, Server};

use super::gallery::functions;
use super::tasks::assert_settled;
use super::{Built, build, build_with_kernel};
use crate::support::{Client, KERNEL, load_segments};

/// Builds `hil/firmware/tasks`. With an MPU, most of its tasks are unprivileged.
fn build_tasks(chip: &str, port: &str, has_mpu: bool, flags: &[&str]) -> Built {
    let wrappers = format!("portable/GCC/{port}/mpu_wrappers_v2_asm.c");
    let sources = ["stream_buffer.c", "portable/Common/mpu_wrappers_v2.c", &wrappers];
    let sources = sources.map(|file| KERNEL.join(file).display().to_string());
    let for_mpu = sources.iter().map(String::as_str).chain(["-DWITH_MPU", "-Ttasks/mpu.ld"]).filter(|_| has_mpu);
    let all: Vec<_> = ["tasks/main.c", "-Og", "-w"].into_iter().chain(flags.iter().copied()).chain(for_mpu).collect();
    build_with_kernel(chip, port, &all)
}

/// Checks the tasks once they have settled, live and from a dump. The first image is the one that boots. `traces` has
/// tasks, and the functions that their stacks must end in.
fn check(device: &str, options: &str, images: &[&Built], traces: &[(&str, &[&str])]) {
    let board = Board::new(Some(device), options.parse().unwrap()).unwrap();
    images.iter().for_each(|image| load_segments(&board, &image.elf));
    let server = Server::start(board, "127.0.0.1:0").unwrap();
    let probe = format!("tcp://{}", server.address());
    let roots = images.iter().flat_map(|image| ["--root", image.folder.path().to_str().unwrap()]);
    let client = Client::start(&["--probe", &probe].into_iter().chain(roots).collect::<Vec<_>>());
    let (first, others): (_, Vec<_>) = (&images[0].elf, images[1..].iter().map(|image| &image.elf).collect());
    client
        .call("debug_connect", json!({"probe": probe, "device": device, "elf_path": first, "extra_elf_paths": others}));
    client.call("debug_reset", json!({"halt": true}));
    let stop = client.call("debug_run", json!({"to": "settled", "wait_for_stop_ms": 1000}));
    assert_eq!(stop["location"]["function"], "settled", "{stop}");
    let list = client.call("task_list", json!({}));
    assert_settled(&list);
    assert_eq!(
        list["heap_free"],
        client.call("evaluate_expression", json!({"expression": "heap_bytes_free"}))["value"]
    );

    client.call("debug_dump", json!({"path": "a.core"}));
    let dump = client.call("debug_connect", json!({"dump": "a.core", "elf_path": first, "extra_elf_paths": others}));
    assert_eq!(client.call("task_list", json!({"session_id": dump["session_id"]})), list);
    for (task, outermost) in traces.iter().chain(&[("sensor", &["take_both", "sensor"][..])]) {
        let trace = client.call("stack_trace", json!({"session_id": dump["session_id"], "task": task}));
        assert!(functions(&trace["frames"]).ends_with(outermost), "{trace}");
    }
}

#[test]
fn an_mpu_on_armv6_m() {
    check("STM32G071RB", "lock-step", &[&build_tasks("STM32G071RB", "ARM_CM0", true, &[])], &[]);
}

#[test]
fn an_mpu_on_armv7_m() {
    check("STM32G431RB", "lock-step", &[&build_tasks("STM32G431RB", "ARM_CM4_MPU", true, &[])], &[]);
}

#[test]
fn an_mpu_on_armv8_m() {
    let built = build_tasks("STM32G431RB", "ARM_CM33_NTZ/non_secure", true, &["-mcpu=cortex-m33", "-mfpu=fpv5-sp-d16"]);
    check("STM32L552ZE", "lock-step", &[&built], &[]);
}

#[test]
fn a_tasks_frames_cross_to_its_secure_stack_and_back() {
    for has_mpu in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let gateways = folder.path().join("gateways.o").display().to_string();
        let port = KERNEL.join("portable/GCC/ARM_CM33/secure").display().to_string();
        let (include, export) = (format!("-I{port}"), format!("-Wl,--cmse-implib,--out-implib={gateways}"));
        let sources = ["context", "context_port", "heap", "init"].map(|name| format!("{port}/secure_{name}.c"));
        let mut flags = vec!["tasks/secure.c", "-Itasks", "-DWITH_TRUSTZONE", "-mcmse", "-w", &include, &export];
        flags.push("-Wl,--section-start=.gnu.sgstubs=0x0C03E000");
        flags.extend(sources.iter().map(String::as_str).chain(has_mpu.then_some("-DWITH_MPU")));
        let secure = build("STM32L552ZE:secure", &flags);
        let flags = ["-DWITH_TRUSTZONE", &include, &gateways];
        let guest = build_tasks("STM32L552ZE:guest", "ARM_CM33/non_secure", has_mpu, &flags);

        let traces = [
            ("paused", &["allow_interrupts", "paused"][..]),
            ("sleeper", &["sleeper_callback", "__gnu_cmse_nonsecure_call", "call_back", "sleeper"]),
        ];
        check("STM32L552ZE", "lock-step,trustzone", &[&secure, &guest], &traces);
    }
}
