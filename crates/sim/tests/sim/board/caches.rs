//! The Cortex-M7's data cache and tightly coupled memories, as the core, DMA and the debugger each see them.

use super::rig::*;

const F7: &str = "STM32F767ZI";
const DTCM: u32 = RAM + 0x2000;
const SRAM: u32 = 0x2004_0000;

const CCR: u32 = 0xE000_ED14;
const INVALIDATE: u32 = 0xE000_EF5C;
const CLEAN: u32 = 0xE000_EF68;
const MPU_CTRL: u32 = 0xE000_ED94;
const MPU_RBAR: u32 = 0xE000_ED9C;
const MPU_RASR: u32 = 0xE000_EDA0;
const DCRSR: u32 = 0xE000_EDF4;
const DCRDR: u32 = 0xE000_EDF8;

/// A halted core with its data cache on. [`Rig::read`] and [`Rig::write`] go past that cache.
struct Cached(Rig);

impl Cached {
    const STORE: u32 = FLASH + 0x202;
    const LOAD: u32 = FLASH + 0x204;

    fn new(device: &str) -> Cached {
        // str r1, [r0]; ldr r1, [r0]; b .
        let rig = Rig::running(device, "", &[0x6001, 0x6801, 0xE7FE]);
        rig.halt();
        rig.write(CCR, rig.read(CCR) | 1 << 16);
        Cached(rig)
    }

    fn step(&self, pc: u32, r0: u32, r1: u32) -> u32 {
        for (selector, value) in [(15, pc), (0, r0), (1, r1)] {
            self.0.write_all(&[(DCRDR, value), (DCRSR, 1 << 16 | selector)]);
        }
        self.0.write_all(&[(DHCSR, 0xA05F_0005), (DCRSR, 1)]);
        self.0.read(DCRDR)
    }

    fn store(&self, address: u32, value: u32) {
        self.step(Cached::STORE, address, value);
    }

    fn load(&self, address: u32) -> u32 {
        self.step(Cached::LOAD, address, 0)
    }

    /// An access by a debugger that marks it as cacheable.
    fn through_cache(&self, address: u32, value: Option<u32>) -> Option<u32> {
        let data = (if value.is_some() { WRITE_DRW } else { READ_DRW }, value);
        self.0.transfer(&[(WRITE_CSW, Some(0x2B00_0002)), (WRITE_TAR, Some(address)), data]).unwrap().pop()
    }
}

#[test]
fn a_debugger_sees_the_cache_only_if_it_asks_to() {
    for (device, sram) in [(F7, SRAM), ("STM32H743ZI", 0x2400_0000)] {
        let core = Cached::new(device);
        core.0.write(sram, 1);
        core.store(sram, 2);
        assert_eq!((core.0.read(sram), core.through_cache(sram, None)), (1, Some(2)), "{device}");
        core.0.write(sram, 3);
        assert_eq!(core.load(sram), 2, "{device}");
        core.through_cache(sram, Some(4));
        assert_eq!((core.load(sram), core.0.read(sram)), (4, 4), "{device}");
    }
}

#[test]
fn tightly_coupled_memory_is_never_stale() {
    for device in [F7, "STM32F746ZG", "STM32H743ZI"] {
        let core = Cached::new(device);
        for address in [0x1000, DTCM] {
            core.store(address, 1);
            assert_eq!(core.0.read(address), 1, "{device} {address:#x}");
            core.0.write(address, 2);
            assert_eq!(core.load(address), 2, "{device} {address:#x}");
        }
    }
}

#[test]
fn the_mpu_chooses_how_a_region_is_cached() {
    // TEX, S, C and B; whether a store reaches memory; whether a later change to memory is seen.
    for (kind, expected) in [(0x0B, (false, false)), (0x02, (true, false)), (0x08, (true, true)), (0x0F, (true, true))]
    {
        let core = Cached::new(F7);
        core.0.write_all(&[(SRAM, 0), (MPU_RBAR, SRAM | 0x10), (MPU_RASR, 0x0300_0013 | kind << 16), (MPU_CTRL, 5)]);
        core.load(SRAM);
        core.store(SRAM, 1);
        let is_written = core.0.read(SRAM) == 1;
        core.0.write(SRAM, 2);
        assert_eq!((is_written, core.load(SRAM) == 2), expected, "{kind:#x}");
    }
}

#[test]
fn a_full_set_writes_a_line_back_and_invalidating_loses_the_neighbours() {
    let core = Cached::new(F7);
    let lines = || (0..5).map(|way| SRAM + way * 0x1000);
    lines().for_each(|line| core.0.write(line, 0));
    lines().for_each(|line| core.store(line, 1));
    assert_eq!(lines().filter(|line| core.0.read(*line) == 1).count(), 1, "there are four ways");

    let line = SRAM + 0x100;
    core.0.write(line + 28, 7);
    core.store(line + 28, 8);
    core.store(INVALIDATE, line);
    assert_eq!(core.load(line + 28), 7);
}

#[test]
fn dma_and_the_core_disagree_until_the_cache_is_cleaned_and_invalidated() {
    const DMA2: u32 = 0x4002_6400;
    let (core, from, to) = (Cached::new(F7), SRAM, SRAM + 0x40);
    let copy = || {
        // Stream 0 moves one word from memory to memory.
        let stream = [(0x08, 0x3D), (0x14, 1), (0x18, from), (0x1C, to), (0x24, 4), (0x10, 0x5081)];
        core.0.write_all(&stream.map(|(offset, value)| (DMA2 + offset, value)));
        core.0.wait_ms(1);
        core.0.read(to)
    };
    core.0.set_bit((0x4002_3830, 22));
    core.0.write_all(&[(from, 1), (to, 0)]);
    core.store(from, 2);
    assert_eq!((core.load(to), copy()), (0, 1), "DMA takes the old word");
    core.store(CLEAN, from);
    assert_eq!((copy(), core.load(to)), (2, 0), "the core keeps the old word");
    core.store(INVALIDATE, to);
    assert_eq!(core.load(to), 2);
}
