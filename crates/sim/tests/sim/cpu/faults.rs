//! Faults and memory behaviour that QEMU lacks, or models otherwise than the manuals.

use stm32_mcp_sim::cpu::State;

use super::*;

#[test]
fn a_buffered_store_faults_late_and_without_an_address() {
    const DSB: [u16; 2] = [0xF3BF, 0x8F4F];
    let cases = [
        (0, &[STR_R1_AT_R0, NOP, NOP, NOP][..], 0x0400, MAIN + 6),
        (0, &[STR_R1_AT_R0, DSB[0], DSB[1], NOP, NOP], 0x0400, MAIN + 6),
        (2, &[STR_R1_AT_R0, NOP, NOP, NOP], 0x8200, MAIN),
    ];
    for (actlr, code, cfsr, blamed) in cases {
        let mut core = boot(Model::M4F, [UNMAPPED, 0], code, &[]);
        core.write(0xE000_E008, actlr);
        core.run(100);
        assert_eq!((exception(&core), core.read(CFSR), stacked_pc(&mut core)), (3, cfsr, blamed));
    }
}

#[test]
fn an_imprecise_fault_waits_while_it_is_masked() {
    // cpsid i
    let mut core = boot(Model::M3, [UNMAPPED, 0], &[0xB672, STR_R1_AT_R0], &[]);
    core.write(0xE000_ED24, 1 << 17);
    core.run(100);
    assert_eq!((exception(&core), core.read(0xE000_ED24)), (0, 1 << 17 | 1 << 14));
}

#[test]
fn a_hard_fault_handler_may_ignore_bus_errors() {
    for (ccr, state) in [(0x300, State::Running), (0x200, State::LockedUp)] {
        let mut core = boot(Model::M4F, [UNMAPPED, 0], &[UDF], &[LDR_R1_AT_R0]);
        core.write(0xE000_ED14, ccr);
        assert_eq!((core.run(100), core.read(CFSR)), (state, 0x1_8200));
    }
}

#[test]
fn lockup_shows_in_the_dhcsr_and_ends_with_a_halt_or_an_nmi() {
    let locked = || {
        let mut core = m4(&[UDF], &[UDF]);
        assert_eq!((core.run(100), pc(&core), core.idle_cycles()), (State::LockedUp, 0xFFFF_FFFE, None));
        assert_eq!(core.read(BareCore::DHCSR) >> 17 & 7, 0b100);
        core
    };
    let mut core = locked();
    core.write(BareCore::DHCSR, BareCore::HALT);
    assert_eq!((core.read(BareCore::DHCSR) >> 17 & 7, exception(&core)), (0b001, 3));
    let mut core = locked();
    core.cpu.port.pulse_nmi();
    assert_eq!((core.run(1), exception(&core), stacked_pc(&mut core)), (State::Running, 2, 0xFFFF_FFFE));
}

#[test]
fn blank_flash_locks_up() {
    assert_eq!(BareCore::new(Model::M4F, &[0xFF; 0x100]).run(1000), State::LockedUp);
}

#[test]
fn an_unreadable_vector_is_a_hard_fault() {
    // The table's first entries are the last of RAM.
    let table = BareCore::RAM + BareCore::RAM_BYTES - 0x80;
    let mut core = m4(&[], &[]);
    for (address, value) in [(table + 12, HANDLER | 1), (0xE000_ED08, table), (ISER, 1 << 20), (ISPR, 1 << 20)] {
        core.write(address, value);
    }
    core.run(100);
    assert_eq!((exception(&core), core.read(HFSR), core.read(ISPR)), (3, 2, 1 << 20));
}

#[test]
fn an_m0_has_no_cbz_no_it_and_no_fault_status() {
    // cbz; it eq; bx r0, to an execute-never address
    for (instruction, blamed) in [(0xB100, MAIN), (0xBF08, MAIN), (0x4700, 0x4000_0000)] {
        let mut core = boot(Model::M0Plus, [0x4000_0001, 0], &[instruction], &[]);
        core.run(100);
        assert_eq!((exception(&core), stacked_pc(&mut core), core.read(CFSR), core.read(HFSR)), (3, blamed, 0, 0));
    }
}

#[test]
fn priorities_have_as_many_bits_as_on_an_stm32() {
    for (model, kept) in [(Model::M0Plus, 0xC0C0_C0C0), (Model::M4F, 0xF0F0_F0F0)] {
        let mut core = boot(model, [0, 0], &[], &[]);
        core.write(0xE000_E400, u32::MAX);
        core.write(0xE000_E420, u32::MAX);
        assert_eq!((core.read(0xE000_E400), core.read(0xE000_E420)), (kept, 0));
    }
}

#[test]
fn the_pending_vector_heeds_basepri_but_not_primask() {
    for (masks, pending) in [(0x0001, 16), (0x4000, 0)] {
        let mut core = m4(&[], &[]);
        core.write(BareCore::DHCSR, BareCore::HALT);
        core.set_register(20, masks);
        for (address, value) in [(0xE000_E400, 0x40), (ISER, 1), (ISPR, 1)] {
            core.write(address, value);
        }
        assert_eq!(core.read(0xE000_ED04) >> 12 & 0x1FF, pending);
    }
}

#[test]
fn bit_banding_reaches_one_bit() {
    let alias = 0x2200_0000 + (DATA - BareCore::RAM) * 32 + 4 * 21;
    let mut core = boot(Model::M3, [alias, 0xFE], &[STR_R1_AT_R0], &[]);
    core.write(DATA, u32::MAX);
    core.run(100);
    assert_eq!((core.read(DATA), core.read(alias), core.read(alias + 4)), (!(1 << 21), 0, 1));
}
