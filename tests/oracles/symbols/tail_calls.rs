//! Frames of functions that left by a tail call, as GCC and clang record them.

use serde_json::json;

use super::CHIP;
use crate::support::{Client, compile};

const PROGRAM: &str = "#define KEPT __attribute__((noinline, used))
volatile int seen;
KEPT void store(int n) { seen = n; }
KEPT void relay(int n) { store(n + seen); }
KEPT void forward(int n) { relay(n * seen); }
KEPT void either(int n) { if (seen & 1) store(n); else relay(n); }
int main(void) { for (;;) { forward(seen); either(seen); } }
";

#[test]
fn a_chain_of_tail_calls_is_shown_only_if_it_is_the_only_one() {
    for flags in [&["-gdwarf-4"][..], &["-gdwarf-5"], &["--clang", "-gdwarf-5"]] {
        let client = Client::start(&[]);
        let (source, image) = (client.path("chain.c"), client.path("chain.elf"));
        std::fs::write(&source, PROGRAM).unwrap();
        compile(&image, CHIP, &[&[source.to_str().unwrap(), "-O2"], flags].concat());
        client.boot(CHIP, &image);
        let next_stack = || {
            client.call("debug_run", json!({"to": "store"}));
            let frames = client.call("stack_trace", json!({}))["frames"].take();
            let outline = |frame: &serde_json::Value| json!([frame["function"], frame["line"], frame["frame"]]);
            frames.as_array().unwrap().iter().map(outline).collect::<Vec<_>>()
        };
        let chain = json!([["store", 3, 0], ["relay", 4, null], ["forward", 5, null], ["main", 7, 1]]);
        assert_eq!(json!(next_stack()[..4]), chain, "{flags:?}");
        assert_eq!(json!(next_stack()[..2]), json!([["store", 3, 0], ["main", 7, 1]]), "{flags:?}");
    }
}

#[test]
fn an_arguments_value_on_entry_is_followed_back_through_tail_calls() {
    let program = "#define KEPT __attribute__((noipa))
volatile int seen;
KEPT void work(void) { seen = 0; }
KEPT void last(int n) { work(); seen = 1; }
KEPT void relay(int n) { last(n + 2); }
KEPT void forward(int n) { relay(n * 8); }
int main(void) { for (;;) { forward(5); } }
";
    let client = Client::start(&[]);
    let (source, image) = (client.path("chain.c"), client.path("chain.elf"));
    std::fs::write(&source, program).unwrap();
    compile(&image, CHIP, &[source.to_str().unwrap(), "-O2", "-w"]);
    client.boot(CHIP, &image);
    client.call("debug_run", json!({"to": "work"}));
    assert_eq!(client.call("evaluate_expression", json!({"expression": "n", "frame": 1}))["value"], 42);
}
