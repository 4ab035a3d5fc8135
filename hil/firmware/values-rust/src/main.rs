//! Rust values of every shape, for a debugger to read. Comments mark where the tests stop.
#![no_std]
#![no_main]
#![expect(dead_code, reason = "only the debugger reads most fields")]

use core::hint::black_box;
use core::num::NonZeroU8;
use core::sync::atomic::{AtomicU32, Ordering};

#[derive(Clone, Copy)]
#[repr(u16)]
enum Mode {
    Off = 1,
    Fast = 257,
}

#[derive(Clone, Copy)]
struct Point {
    x: i16,
    y: f32,
}

#[derive(Clone, Copy)]
enum Command {
    Stop,
    Speed(u32),
    Move { to: Point, mode: Mode },
    Pair(u8, i64),
}

struct Settings {
    name: &'static str,
    table: &'static [u16],
    commands: [Command; 4],
    limit: Option<u32>,
    missing: Option<u32>,
    niche: Option<NonZeroU8>,
    borrowed: Option<&'static u32>,
    nested: Option<Option<bool>>,
    outcome: Result<u8, Mode>,
    pair: (i8, u64),
    letter: char,
}

static ANSWER: u32 = 42;
static LAPS: AtomicU32 = AtomicU32::new(7);
static SETTINGS: Settings = Settings {
    name: "grüße",
    table: &[10, 20, 30],
    commands: [
        Command::Stop,
        Command::Speed(9000),
        Command::Move { to: Point { x: -3, y: 0.25 }, mode: Mode::Fast },
        Command::Pair(200, -5_000_000_000),
    ],
    limit: Some(5),
    missing: None,
    niche: NonZeroU8::new(9),
    borrowed: Some(&ANSWER),
    nested: Some(None),
    outcome: Err(Mode::Off),
    pair: (-1, u64::MAX),
    letter: 'ß',
};

#[inline(never)]
fn consume(value: u32) -> u32 {
    LAPS.store(value, Ordering::Relaxed); // in consume
    black_box(value)
}

impl Point {
    #[inline(never)]
    fn shifted(&self, by: i16, gain: f32, wide: u64) -> Self {
        let x = self.x.wrapping_add(by);
        consume(x as u32); // in a method
        consume((wide >> 32) as u32 ^ wide as u32);
        Self { x, y: self.y * gain }
    }
}

#[inline(never)]
fn obey(command: Command, label: &str, table: &[u16]) -> u32 {
    let cost = match command {
        Command::Stop => 0,
        Command::Speed(speed) => speed,
        Command::Move { to, mode } => to.shifted(2, black_box(1.5), black_box(1 << 40)).x as u32 ^ mode as u32,
        Command::Pair(small, _) => small as u32,
    };
    let cost = consume(cost) ^ 1;
    consume(cost ^ label.len() as u32); // in obey
    consume(table.len() as u32) ^ cost ^ black_box(label).len() as u32
}

#[inline(never)]
fn first<T: Copy>(found: Option<T>, fallback: T) -> T {
    consume(3); // in a generic function
    if let Some(value) = found { value } else { fallback }
}

#[inline(never)]
#[unsafe(no_mangle)]
fn main() -> ! {
    let settings = black_box(&SETTINGS); // first statement
    obey(settings.commands[2], settings.name, settings.table);
    obey(settings.commands[3], "second", &[1]);
    let chosen = first(settings.limit, black_box(8));
    consume(chosen); // last statement
    loop {
        black_box(LAPS.load(Ordering::Relaxed));
    }
}

core::arch::global_asm!(
    ".section .isr_vector, \"a\"",
    ".word _estack, Reset_Handler",
    ".text",
    ".global Reset_Handler",
    ".thumb_func",
    "Reset_Handler:",
    // Allow the FPU, then copy the one word of .data.
    "ldr r0, =0xE000ED88",
    "ldr r1, =0xF00000",
    "str r1, [r0]",
    "isb",
    "ldr r0, =_sidata",
    "ldr r1, =_sdata",
    "ldr r0, [r0]",
    "str r0, [r1]",
    "bl main",
);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
