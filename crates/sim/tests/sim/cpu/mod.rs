//! What QEMU cannot show of the simulated core: its debug hardware, its timing, and where QEMU departs from the manuals.
//! Programs are written as halfwords, so that no assembler is needed.

mod debugging;
mod faults;
mod random;
mod skipping;
mod time;
mod tracing;
#[cfg(all(feature = "translation", target_os = "linux", target_arch = "x86_64"))]
mod translating;

use stm32_mcp_sim::cpu::Model;

use stm32_mcp_sim::cpu::BareCore;

const MAIN: u32 = 0x100;
const HANDLER: u32 = 0x200;
const STACK: u32 = BareCore::RAM + 0x1000;
const DATA: u32 = BareCore::RAM + 0x1800;
const UNMAPPED: u32 = 0x7000_0000;

const NOP: u16 = 0xBF00;
const SPIN: u16 = 0xE7FE;
const UDF: u16 = 0xDE00;
const WFI: u16 = 0xBF30;
const BX_LR: u16 = 0x4770;
const STR_R1_AT_R0: u16 = 0x6001;
const LDR_R1_AT_R0: u16 = 0x6801;
const INCREMENT_R4: u16 = 0x3401;
const INCREMENT_R5: u16 = 0x3501;
/// Branches to the instruction before.
const LOOP_BACK: u16 = 0xE7FD;

const ISER: u32 = 0xE000_E100;
const ISPR: u32 = 0xE000_E200;
const SCR: u32 = 0xE000_ED10;
const CFSR: u32 = 0xE000_ED28;
const HFSR: u32 = 0xE000_ED2C;
const DEMCR: u32 = 0xE000_EDFC;
const TRCENA: u32 = 1 << 24;

/// A core about to run `main` with `r0` and `r1` set and no debugger attached. Every vector leads to `handler`.
fn boot(model: Model, [r0, r1]: [u32; 2], main: &[u16], handler: &[u16]) -> BareCore {
    let mut flash =
        [STACK, MAIN | 1].into_iter().chain([HANDLER | 1; 62]).flat_map(u32::to_le_bytes).collect::<Vec<_>>();
    for code in [main, handler] {
        flash
            .extend(code.iter().chain(std::iter::repeat(&SPIN)).take(0x80).flat_map(|halfword| halfword.to_le_bytes()));
    }
    let mut core = BareCore::new(model, &flash);
    core.write(BareCore::DHCSR, BareCore::HALT);
    core.set_register(0, r0);
    core.set_register(1, r1);
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON & !1);
    core.write(0xE000_ED30, u32::MAX);
    core
}

fn m4(main: &[u16], handler: &[u16]) -> BareCore {
    boot(Model::M4F, [DATA, 0], main, handler)
}

fn is_same(a: &mut BareCore, b: &mut BareCore) -> bool {
    let ram = |core: &mut BareCore| core.memory().bytes(BareCore::RAM, BareCore::RAM_BYTES);
    a.cpu == b.cpu && ram(a) == ram(b)
}

fn pc(core: &BareCore) -> u32 {
    core.cpu.register(15)
}

fn exception(core: &BareCore) -> u32 {
    core.cpu.register(16) & 0x1FF
}

fn stacked_pc(core: &mut BareCore) -> u32 {
    core.read(core.cpu.register(13) + 24)
}
