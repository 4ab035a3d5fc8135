//! Kernels other than FreeRTOS and embassy, on stand-ins for their data.

use serde_json::json;

use super::build;
use super::gallery::{Gallery, functions};
use super::tasks::{run_to, task};

#[test]
fn each_kernel_shows_its_waits_its_deadlock_and_an_overflow() {
    for (rtos, flag, free) in [
        ("ThreadX", "-DTHREADX", 188),
        ("RTX5", "-DRTX5", 192),
        ("Zephyr", "-DZEPHYR", 224),
        ("RT-Thread", "-DRT_THREAD", 188),
    ] {
        let built = build("STM32F401RE", &["kernels/main.c", "-O0", flag]);
        let gallery = Gallery::new("STM32F401RE", &built.elf);
        let call = |tool, arguments| gallery.client.call(tool, arguments);
        run_to(&gallery, "settled");
        let list = call("task_list", json!({}));
        assert_eq!((&list["rtos"], &list["deadlocks"]), (&json!(rtos), &json!([["left", "right"]])), "{list}");
        let (left, sleeper) = (task(&list, "left"), &task(&list, "sleeper")["waiting_on"]);
        assert_eq!(json!([left["state"], left["priority"], left["stack_free"]]), json!(["blocked", 5, free]), "{list}");
        assert_eq!(
            json!(["kind", "name", "holder"].map(|it| &left["waiting_on"][it])),
            json!(["mutex", "spi", "right"])
        );
        assert_eq!(
            (functions(&left["frames"]), sleeper),
            (vec!["body"], &json!({"kind": "delay", "timeout_ticks": 70}))
        );
        assert_eq!(call("evaluate_expression", json!({"expression": "$r0", "task": "right"}))["value"], 41);
        assert_eq!(call("fault_diagnose", json!({}))["cause"], "deadlock", "{rtos}");
        assert_eq!(gallery.on_dump([("task_list", json!({}))]), [list]);

        // Something that runs over the end of a stack from below is no overflow of that stack.
        for (bytes, cause) in [(16, "deadlock"), (free - 8, "stack_overflow")] {
            call("memory_write", json!({"address": "stacks[2]", "bytes_hex": "01".repeat(bytes)}));
            assert_eq!(call("fault_diagnose", json!({}))["cause"], cause, "{rtos}");
        }
    }
}
