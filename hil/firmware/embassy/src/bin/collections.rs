//! The containers and wrappers of `core`, `alloc`, heapless and embassy, for a debugger to read.
#![no_std]
#![no_main]
#![expect(dead_code, reason = "only the debugger reads the fields")]

extern crate alloc;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, RefCell};
use core::hint::black_box;
use core::mem::MaybeUninit;
use core::num::{NonZeroU16, Wrapping};
use core::sync::atomic::{AtomicBool, AtomicI16, AtomicUsize, Ordering};

use embassy_firmware as _;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::{blocking_mutex, channel::Channel, mutex::Mutex, signal::Signal};

/// Hands out the RAM above the variables, and takes nothing back.
struct Bump(AtomicUsize);

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size().next_multiple_of(8), Ordering::Relaxed) as *mut u8
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static HEAP: Bump = Bump(AtomicUsize::new(0x2000_8000));

#[derive(Clone, Copy)]
enum Mode {
    Idle,
    Heating,
}

enum Command {
    Stop,
    Speed(u32),
}

struct Point {
    x: i16,
    y: i16,
}

struct All {
    name: heapless::String<32>,
    readings: heapless::Vec<i16, 8>,
    points: heapless::Vec<Point, 4>,
    recent: heapless::Deque<u8, 4>,
    history: heapless::HistoryBuf<u8, 3>,
    queue: heapless::spsc::Queue<u8, 4>,
    linear: heapless::LinearMap<u8, i32, 4>,
    indexed: heapless::index_map::FnvIndexMap<u8, i32, 4>,
    text: String,
    numbers: Vec<u32>,
    empty: Vec<u32>,
    ring: VecDeque<u8>,
    boxed: Box<Point>,
    shared: Rc<Point>,
    ready: AtomicBool,
    level: AtomicI16,
    cell: Cell<u8>,
    borrowed: RefCell<Point>,
    later: MaybeUninit<u32>,
    count: NonZeroU16,
    wrapping: Wrapping<u8>,
    guarded: critical_section::Mutex<RefCell<Option<u8>>>,
    blocking: blocking_mutex::Mutex<Raw, Cell<u8>>,
    mutex: Mutex<Raw, Point>,
    channel: Channel<Raw, u16, 4>,
    signal: Signal<Raw, u8>,
    mode: Mode,
    command: Command,
    stop: Command,
    nothing: Option<u32>,
    something: Option<u32>,
}

#[inline(never)]
fn inspect(all: &All) {
    black_box(all);
}

#[inline(never)]
fn area(point: &Point, scale: f32) -> f32 {
    f32::from(point.x * point.y) * scale
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut all = All {
        name: "boiler".try_into().unwrap(),
        readings: [-1, 2, 3].into_iter().collect(),
        points: [Point { x: 1, y: 2 }].into_iter().collect(),
        recent: heapless::Deque::new(),
        history: heapless::HistoryBuf::new(),
        queue: heapless::spsc::Queue::new(),
        linear: [(1, -10), (2, -20)].into_iter().collect(),
        indexed: [(3, 30)].into_iter().collect(),
        text: "grüße".into(),
        numbers: alloc::vec![10, 20, 30],
        empty: Vec::new(),
        ring: VecDeque::with_capacity(4),
        boxed: Box::new(Point { x: 3, y: 4 }),
        shared: Rc::new(Point { x: 5, y: 6 }),
        ready: AtomicBool::new(true),
        level: AtomicI16::new(-5),
        cell: Cell::new(9),
        borrowed: RefCell::new(Point { x: 7, y: 8 }),
        later: MaybeUninit::new(11),
        count: NonZeroU16::new(12).unwrap(),
        wrapping: Wrapping(13),
        guarded: critical_section::Mutex::new(RefCell::new(Some(14))),
        blocking: blocking_mutex::Mutex::new(Cell::new(15)),
        mutex: Mutex::new(Point { x: 16, y: 17 }),
        channel: Channel::new(),
        signal: Signal::new(),
        mode: Mode::Heating,
        command: Command::Speed(900),
        stop: Command::Stop,
        nothing: None,
        something: Some(5),
    };
    // Each ring ends up holding 4, 5 and 6, wrapped round the end of its buffer.
    for item in 1..=6 {
        if item > 3 {
            all.recent.pop_front();
            all.queue.dequeue();
            all.ring.pop_front();
        }
        all.recent.push_back(item).unwrap();
        all.queue.enqueue(item).unwrap();
        all.ring.push_back(item);
    }
    (0..=6).for_each(|item| all.history.write(item));
    all.channel.try_send(18).unwrap();
    all.signal.signal(19);
    loop {
        inspect(&all);
        black_box(area(black_box(&all.boxed), black_box(1.0)));
        all.mode = black_box(Mode::Idle);
    }
}
