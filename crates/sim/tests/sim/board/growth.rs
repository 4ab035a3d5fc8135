//! Start-up and memory depend on the part that is asked for, and not on how many others there are.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::Command;

use stm32_mcp_sim::{Board, part_names};

/// What a thread has asked of the allocator.
#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    allocations: usize,
    bytes: usize,
}

thread_local!(static SPENT: Cell<Cost> = const { Cell::new(Cost { allocations: 0, bytes: 0 }) });

struct Counting;

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: both calls go to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Cost { allocations, bytes } = SPENT.get();
        SPENT.set(Cost { allocations: allocations + 1, bytes: bytes + layout.size() });
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn cost<T>(work: impl FnOnce() -> T) -> Cost {
    SPENT.take();
    work();
    SPENT.take()
}

fn board(part: &str) -> Cost {
    cost(|| Board::new(Some(part), "lock-step".parse().unwrap()).unwrap())
}

#[test]
fn a_board_costs_the_same_however_many_parts_there_are() {
    // Other tests describe parts too, so this one counts in a process of its own.
    if std::env::var_os("ALONE").is_none() {
        let alone = Command::new(std::env::current_exe().unwrap()).arg("growth::").env("ALONE", "1").output().unwrap();
        let told = String::from_utf8_lossy(&alone.stdout);
        return assert!(told.contains("ok. 1 passed"), "{told}");
    }
    // Only the list of names is read whole.
    let (names, parts) = (cost(|| part_names().count()), part_names().count());
    assert!(names.allocations < 2 * parts && names.bytes < 400 * parts, "{names:?} for {parts} parts");

    let first = board("STM32F401RE");
    let mut others: Vec<_> = part_names().filter(|part| !part.starts_with("F401")).collect();
    others.dedup_by_key(|part| &part[..2]);
    let others: Vec<_> = others.into_iter().map(board).collect();
    let sibling = board("STM32F401RD");
    println!("{names:?} {first:?} {sibling:?} {others:?}");
    // A first board that described other parts would cost more than its sibling, and one that met them would cost less.
    let is_near = |one: usize, other: usize| one.abs_diff(other) < one / 10;
    assert!(
        is_near(first.allocations, sibling.allocations) && is_near(first.bytes, sibling.bytes),
        "{first:?} {sibling:?}"
    );
    assert!(others.iter().all(|other| other.allocations < 10 * first.allocations), "{others:?}");
    assert!(board("STM32F401RE").allocations < first.allocations / 4, "a part is described once");
}
