//! What the checks must find for each bug of `hil/firmware/mistakes`. The oracle tests share it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use stm32_mcp::internals::firmware::Program;

use super::gallery::Context;
use crate::support::{Client, line_of};

/// Each source file, a check, and that file's bugs for it, with words that the message must have.
type Group = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const MISTAKES: [Group; 15] = [
    (
        "unwritten.c",
        "uninitialised_read",
        &[
            ("error_ignored", "`reading` of error_ignored decides a branch"),
            ("sum_not_zeroed", "`total`"),
            ("member_not_set", "is written to"),
            ("copied_before_set", "`timing` of copied_before_set"),
            ("block_not_cleared", "allocated at block_not_cleared"),
            ("grown_part_not_cleared", "heap block"),
            ("index_never_set", "`range` of index_never_set is used as an address"),
            ("pointer_never_set", "`port`"),
            ("bit_field_not_set", "`status`"),
            ("gain_never_loaded", "`gain`"),
            ("text_not_terminated", "`text`"),
            ("array_half_filled", "`samples`"),
            ("section_never_copied", "its section, .fast_data"),
        ],
    ),
    (
        "heap.c",
        "heap_overflow",
        &[
            ("no_room_for_terminator", "which has 8 bytes"),
            ("size_of_pointer", "write of 4 bytes at offset 8"),
            ("count_for_bytes", "offset 10"),
            ("header_before_block", "offset -1"),
            ("read_past_block", "read of 1 byte at offset 6"),
            ("block_was_shrunk", "which has 30 bytes"),
        ],
    ),
    (
        "heap.c",
        "use_after_free",
        &[
            ("read_after_free", "allocated at new_job"),
            ("write_after_free", "freed at finish"),
            ("list_freed_while_walked", "read at offset 0"),
            ("stale_after_realloc", "freed at stale_after_realloc"),
            ("block_was_reused", "write at offset 4"),
        ],
    ),
    (
        "heap.c",
        "double_free",
        &[
            ("freed_twice", "12 bytes"),
            ("freed_by_both_owners", "allocated at new_job"),
            ("freed_on_error_path", "freed at send"),
        ],
    ),
    (
        "buffers.c",
        "buffer_overflow",
        &[
            ("loop_one_too_far", "offset 24 is outside `history`"),
            ("channel_out_of_range", "offset 19 is outside `levels`"),
            ("table_read_past_end", "read of 2 bytes at offset 20 is outside `sine`"),
            ("ring_wraps_late", "`history`"),
            ("pointer_walks_off", "offset 20 is outside `line`"),
            ("countdown_passes_zero", "offset -1 is outside `levels`"),
            ("rows_and_columns_swapped", "`matrix`"),
            ("copy_too_long", "memcpy"),
            ("copy_from_short_source", "outside `sink`"),
            ("cleared_with_wrong_size", "outside `levels`"),
            ("appended_past_end", "`line`, which has 20 bytes"),
            ("number_too_wide", "the local `text` of number_too_wide"),
            ("local_loop_too_far", "`taps`"),
            ("local_index_too_large", "offset 16 is outside the local `digits`"),
            ("callee_overruns_local", "`reply` of callee_overruns_local"),
            ("driver_given_wrong_length", "`levels`"),
        ],
    ),
    ("stacks.c", "stack_overflow", &[("length_from_packet", "overflows"), ("recursion_too_deep", "overflows")]),
    (
        "races.c",
        "race",
        &[
            ("shared_counter", "the handler of SysTick wrote it at produce"),
            ("shared_flags", "`events`"),
            ("neighbouring_bit_fields", "count_received"),
            ("stale_copy_written_back", "`waiting`"),
            ("shared_float", "`energy`"),
            ("shared_port", "GPIOA.ODR"),
        ],
    ),
    (
        "peripherals.c",
        "peripheral_misuse",
        &[
            ("port_without_clock", "GPIODEN"),
            ("timer_read_without_clock", "TIM2.CNT gives 0"),
            ("dma_cannot_reach", "cannot reach"),
            ("dma_to_dead_frame", "write a local of fetch_pattern"),
            ("dma_from_dead_frame", "read a local of send_report"),
        ],
    ),
    (
        "peripherals.c",
        "peripheral_misuse",
        &[("cache_not_cleaned", "SCB_CleanDCache"), ("cache_not_invalidated", "SCB_InvalidateDCache")],
    ),
    ("kernel.c", "heap_overflow", &[("kernel_block_overrun", "which has 10 bytes")]),
    ("kernel.c", "use_after_free", &[("sender_frees_message", "in task \"reader\"")]),
    ("kernel.c", "use_after_free", &[("queue_used_after_delete", "inside uxQueueMessagesWaiting")]),
    ("kernel.c", "stack_overflow", &[("small_task_stack", "512 bytes overflows")]),
    ("kernel.c", "race", &[("tasks_share_balance", "task \"depositor\" wrote it")]),
    (
        "kernel.c",
        "peripheral_misuse",
        &[("interrupt_too_urgent", "priority 2, and the kernel allows only 4"), ("task_call_in_interrupt", "FromISR")],
    ),
];

#[derive(Clone, Copy)]
pub struct Mistake {
    pub name: &'static str,
    pub file: &'static str,
    check: &'static str,
    mention: &'static str,
}

pub fn all() -> impl Iterator<Item = Mistake> {
    let each =
        |(file, check, bugs): Group| bugs.iter().map(move |&(name, mention)| Mistake { name, file, check, mention });
    MISTAKES.into_iter().flat_map(each)
}

impl Mistake {
    pub fn is_first_finding_of(&self, result: &Value) -> bool {
        let (found, marker) = (&result["findings"][0], format!("guilty: {}.", self.name));
        result["ok"] == false
            && found["check"] == self.check
            && found["location"]["file"].as_str().is_some_and(|file| file.ends_with(self.file))
            && found["location"]["line"] == line_of(&format!("mistakes/{}", self.file), &marker)
            && found["message"].as_str().is_some_and(|message| message.contains(self.mention))
    }
}

/// The real server, with the checks on.
pub struct Checked {
    pub client: Client,
    program: Arc<Program>,
}

impl Checked {
    pub fn new(device: &str, image: &Path) -> Self {
        let root = image.parent().unwrap().to_str().unwrap();
        let client = Client::start(&["--probe", "sim", "--device", device, "--root", root]);
        let idle =
            client.call("firmware_run", json!({"file": image, "checks": true, "timeout_ms": 5, "confirm": true}));
        assert_eq!(idle["ok"], true, "{idle}");
        Self { client, program: Program::load(image).unwrap() }
    }

    fn run(&self, mistake: Mistake, context: Context, is_twin: bool) -> Value {
        let address = |name: &str| self.program.symbol(name).unwrap().address;
        let write = |name: &str, words: &[u32]| {
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            self.client.call("memory_write", json!({"address": address(name), "bytes_hex": hex::encode(bytes)}));
        };
        self.client.call("debug_reset", json!({"halt": true}));
        write("choice", &[0x600D_C0DE, address(mistake.name) | 1, context as u32, 0]);
        write("is_twin", &[is_twin.into()]);
        self.client.call("debug_run", json!({"to": "sleep_for_ever", "wait_for_stop_ms": 300}))
    }

    /// Runs each of the image's bugs and its twin in the context that `place` gives it, and returns how many there were.
    pub fn assert_all_found(&self, place: impl Fn(usize, Mistake) -> Option<Context>) -> usize {
        let present = all().filter(|mistake| self.program.symbol(mistake.name).is_some());
        let cases: Vec<_> = present.enumerate().filter_map(|(index, it)| Some((it, place(index, it)?))).collect();
        let mut wrong = Vec::new();
        for &(mistake, context) in &cases {
            let (bug, twin) = (self.run(mistake, context, false), self.run(mistake, context, true));
            if !mistake.is_first_finding_of(&bug) {
                wrong.push(format!("{} in {context:?}: {}", mistake.name, bug["findings"][0]["message"]));
            }
            if twin["ok"] != true || twin["state"] != "halted" || twin.get("findings").is_some() {
                wrong.push(format!("the twin of {} in {context:?}: {twin}", mistake.name));
            }
        }
        assert!(wrong.is_empty(), "{} of {}:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
        cases.len()
    }
}
