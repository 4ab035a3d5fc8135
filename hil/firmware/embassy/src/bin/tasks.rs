//! Tasks that wait in every way that embassy offers, two of them for each other. Comments mark lines for the tests.
#![no_std]
#![no_main]

extern crate alloc;

use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering};

use embassy_executor::Spawner;
use embassy_futures::select::select;
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex as Raw;
use embassy_sync::channel::Channel;
use embassy_sync::mutex::Mutex;
use embassy_sync::signal::Signal;
use embassy_time::{Duration, Timer, with_timeout};
use embedded_alloc::{LlffHeap, TlsfHeap};

static SPI: Mutex<Raw, u32> = Mutex::new(1);
static I2C: Mutex<Raw, u32> = Mutex::new(2);
static LINES: Channel<Raw, u16, 4> = Channel::new();
static FULL: Channel<Raw, u8, 1> = Channel::new();
static PRESSED: Signal<Raw, bool> = Signal::new();

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();
static SECOND_HEAP: TlsfHeap = TlsfHeap::empty();
/// The heaps' own answer, to compare with.
static HEAP_FREE: AtomicUsize = AtomicUsize::new(0);

/// Leaves a hole in each heap.
fn use_heaps() {
    unsafe {
        HEAP.init(0x2000_8000, 3000);
        SECOND_HEAP.init(0x2000_9000, 2000);
        for heap in [&HEAP as &dyn GlobalAlloc, &SECOND_HEAP] {
            let layout = Layout::new::<[u32; 25]>();
            let blocks = [(); 3].map(|()| black_box(heap.alloc(layout)));
            heap.dealloc(blocks[1], layout);
        }
    }
    black_box(&HEAP_FREE).store(HEAP.free() + SECOND_HEAP.free(), Ordering::Relaxed);
}

async fn take_both(first: &Mutex<Raw, u32>, second: &Mutex<Raw, u32>) {
    let mut outer = first.lock().await;
    Timer::after_millis(1).await;
    let inner = second.lock().await; // waits: take_both
    *outer += *inner;
}

#[embassy_executor::task]
async fn sensor() {
    take_both(&I2C, &SPI).await; // waits: sensor
}

#[embassy_executor::task]
async fn display() {
    take_both(&SPI, &I2C).await;
}

#[embassy_executor::task]
async fn logger() {
    let mut total = black_box(40u32);
    loop {
        total += u32::from(LINES.receive().await); // waits: logger
        black_box(total);
    }
}

#[embassy_executor::task]
async fn producer() {
    loop {
        FULL.send(7).await;
    }
}

#[embassy_executor::task]
async fn button() {
    select(PRESSED.wait(), Timer::after_secs(60)).await;
}

#[embassy_executor::task]
async fn impatient() {
    Timer::after_millis(2).await;
    black_box(with_timeout(Duration::from_secs(30), SPI.lock()).await.is_ok());
}

async fn scaled(by: u32) -> u32 {
    let factor = black_box(by + 1); // first of scaled
    Timer::after_millis(1).await; // waits: scaled
    black_box(factor * 2) // last of scaled
}

#[embassy_executor::task(pool_size = 2)]
async fn blinker(pin: u32) {
    let mut laps = black_box(pin * 100); // first of blinker
    loop {
        Timer::after_millis(pin.into()).await; // waits: blinker
        laps = black_box(laps + 1); // after the wait
        black_box(scaled(laps).await); // calls scaled
        black_box(pin); // last of blinker
    }
}

#[embassy_executor::task]
async fn brief() {
    black_box(0);
}

#[inline(never)]
fn settled() {
    black_box(());
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    embassy_firmware::start_clock();
    use_heaps();
    spawner.spawn(sensor().unwrap());
    spawner.spawn(display().unwrap());
    spawner.spawn(logger().unwrap());
    spawner.spawn(producer().unwrap());
    spawner.spawn(button().unwrap());
    spawner.spawn(impatient().unwrap());
    spawner.spawn(blinker(3).unwrap());
    spawner.spawn(blinker(7).unwrap());
    spawner.spawn(brief().unwrap());
    LINES.send(2).await;
    Timer::after_millis(20).await;
    settled();
    core::future::pending::<()>().await;
}
