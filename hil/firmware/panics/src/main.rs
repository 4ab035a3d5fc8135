//! Rust firmware that panics or faults in the way that a debugger chose by writing `CHOICE` during reset.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::mem::MaybeUninit;
use core::panic::PanicInfo;

#[unsafe(link_section = ".noinit")]
#[unsafe(no_mangle)]
static mut CHOICE: MaybeUninit<u32> = MaybeUninit::uninit();

unsafe extern "C" {
    fn _estack();
}

#[unsafe(link_section = ".isr_vector")]
#[used]
static VECTORS: [unsafe extern "C" fn(); 4] = [_estack, Reset_Handler, HardFault, HardFault];

#[unsafe(no_mangle)]
extern "C" fn Reset_Handler() {
    run(unsafe { (&raw const CHOICE).cast::<u32>().read_volatile() });
    sleep_for_ever();
}

#[unsafe(no_mangle)]
extern "C" fn HardFault() {
    sleep_for_ever();
}

#[inline(never)]
fn sleep_for_ever() -> ! {
    loop {
        unsafe { core::arch::asm!("wfi") };
    }
}

/// Faults on purpose, as panic-probe does.
#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    black_box(info);
    unsafe { core::arch::asm!("udf #0", options(noreturn)) }
}

#[inline(never)]
fn run(choice: u32) {
    match choice {
        0 => _ = black_box(reading(&[1, 2, 3], black_box(7))),
        1 => _ = black_box(black_box(None::<u32>).unwrap()), // guilty: unwrap
        2 => check("boiler", black_box(-40)),
        _ => _ = black_box(peek(black_box(0x7000_0000))),
    }
}

#[inline(never)]
fn reading(readings: &[u32], index: usize) -> u32 {
    readings[index] // guilty: index
}

#[inline(never)]
fn check(sensor: &str, celsius: i16) {
    assert!(celsius > 0, "{sensor} reads {celsius} C"); // guilty: assert
}

#[inline(never)]
fn peek(address: usize) -> u32 {
    unsafe { (address as *const u32).read_volatile() } // guilty: peek
}
