//! Unsafe Rust that misuses its heap in the way that a debugger chose by writing `CHOICE` during reset. Each odd choice
//! is the healthy twin of the one before.
#![no_std]
#![no_main]

extern crate alloc;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::hint::black_box;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::panic::PanicInfo;

#[unsafe(link_section = ".noinit")]
#[unsafe(no_mangle)]
static mut CHOICE: MaybeUninit<u32> = MaybeUninit::uninit();

unsafe extern "C" {
    fn _estack();
}

#[unsafe(link_section = ".isr_vector")]
#[used]
static VECTORS: [unsafe extern "C" fn(); 2] = [_estack, Reset_Handler];

type Block = [u64; 8];

static mut BLOCKS: [Block; 8] = [[0; 8]; 8];
/// Like most allocators, this one keeps its links in the free blocks.
static mut FIRST_FREE: *mut Block = core::ptr::null_mut();

struct Pool;

#[global_allocator]
static POOL: Pool = Pool;

unsafe impl GlobalAlloc for Pool {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        assert!(layout.size() <= size_of::<Block>());
        unsafe {
            let block = FIRST_FREE;
            FIRST_FREE = block.cast::<*mut Block>().read();
            block.cast()
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { release(block.cast()) }
    }
}

unsafe fn release(block: *mut Block) {
    unsafe {
        block.cast::<*mut Block>().write(FIRST_FREE);
        FIRST_FREE = block;
    }
}

#[unsafe(no_mangle)]
extern "C" fn Reset_Handler() {
    let choice = unsafe { (&raw const CHOICE).cast::<u32>().read_volatile() };
    unsafe { FIRST_FREE = core::ptr::null_mut() };
    (0..8).for_each(|index| unsafe { release((&raw mut BLOCKS).cast::<Block>().add(index)) });
    let is_twin = choice % 2 == 1;
    match choice / 2 {
        0 => filled_past_capacity(is_twin),
        1 => pointer_outlives_box(is_twin),
        2 => pointer_outlives_growth(is_twin),
        3 => dropped_twice(is_twin),
        _ => {}
    }
    sleep_for_ever();
}

#[inline(never)]
#[unsafe(no_mangle)]
fn sleep_for_ever() -> ! {
    loop {
        unsafe { core::arch::asm!("wfi") };
    }
}

/// The allocator's glue has unwind tables that name this. Nothing unwinds.
#[unsafe(no_mangle)]
extern "C" fn __aeabi_unwind_cpp_pr0() {}

#[panic_handler]
fn panic(_: &PanicInfo) -> ! {
    unsafe { core::arch::asm!("udf #0", options(noreturn)) }
}

#[inline(never)]
fn filled_past_capacity(is_twin: bool) {
    let mut packet = Vec::<u8>::with_capacity(10);
    for index in 0..black_box(if is_twin { 10 } else { 11 }) {
        unsafe { *black_box(packet.as_mut_ptr().add(index)) = 7 }; // guilty: filled_past_capacity
    }
    black_box(&packet);
}

#[inline(never)]
fn pointer_outlives_box(is_twin: bool) {
    let reading = Box::new([3u32; 4]);
    let first = black_box(reading.as_ptr());
    let kept = is_twin.then_some(reading);
    black_box(unsafe { *black_box(first) }); // guilty: pointer_outlives_box
    black_box(kept);
}

#[inline(never)]
fn pointer_outlives_growth(is_twin: bool) {
    let mut samples = Vec::<u16>::with_capacity(if is_twin { 8 } else { 4 });
    samples.push(1);
    let first = black_box(samples.as_ptr());
    samples.extend_from_slice(black_box(&[2, 3, 4, 5]));
    black_box(unsafe { *black_box(first) }); // guilty: pointer_outlives_growth
    black_box(&samples);
}

#[inline(never)]
fn dropped_twice(is_twin: bool) {
    let mut job = ManuallyDrop::new(black_box(Box::new(5u32)));
    for _ in 0..black_box(if is_twin { 1 } else { 2 }) {
        unsafe { ManuallyDrop::drop(black_box(&mut job)) }; // guilty: dropped_twice
    }
}
