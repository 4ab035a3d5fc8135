//! Variables of blocks that the optimiser removed from one copy of a function.

use serde_json::{Value, json};

use super::CHIP;
use crate::support::{Client, compile};

const PROGRAM: &str = "volatile int seen;
static inline __attribute__((always_inline)) void inner(int n) {
    if (n) { int level = seen * 3; seen = level; seen = level; }
    seen = 1;
}
__attribute__((noinline)) void outer(void) { volatile int level = 7; inner(0); seen = level; }
int main(void) { for (;;) { outer(); inner(seen); } }
";

#[test]
fn a_removed_variable_is_not_taken_for_another_of_its_name() {
    let client = Client::start(&[]);
    let (source, image) = (client.path("blocks.c"), client.path("blocks.elf"));
    std::fs::write(&source, PROGRAM).unwrap();
    compile(&image, CHIP, &[source.to_str().unwrap(), "--clang", "-O2"]);
    client.boot(CHIP, &image);
    client.call("debug_run", json!({"to": "blocks.c:4"}));
    let level = |frame: usize| client.call("evaluate_expression", json!({"expression": "level", "frame": frame}));
    assert_eq!((&level(0)["value"], &level(1)["value"]), (&Value::Null, &json!(7)));
}
