//! No packet, option text or register access makes the board panic or hang.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use stm32_mcp_sim::{Options, part_names};

use crate::seeded;

use super::rig::*;

const PACKETS: [&[u8]; 11] = [
    &[0x00, 0xFF],
    &[0x04, 0, 10, 0, 10, 0],
    &[0x05, 0, 4, 0x01, 0x12, 0, 0, 0x23, 0x05, 0, 0x38, 0x02, 0x40, 0x0D, 1, 2, 3, 4, 0x0F],
    &[0x05, 0, 2, 0x20, 1, 0, 0, 0, 0x1F, 1, 0, 0, 0],
    &[0x06, 0, 8, 0, 0x0F],
    &[0x06, 0, 1, 0, 0x0D, 1, 2, 3, 4],
    &[0x10, 0x80, 0x80, 1, 0, 0, 0],
    &[0x11, 1, 0, 0, 0],
    &[0x12, 16, 0x9E, 0xE7],
    &[0x1D, 2, 0x08, 0xFF, 0x84],
    &[0x7F, 5, 0x18, 1, 0x19, 0, 0, 1, 0, 0x1A, 1, 0x1C, 64, 0, 0x1E, 7],
];

fn mutated(good: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (select(good), vec(any::<(Index, u8)>(), 0..3), vec(any::<u8>(), 0..8), 0..24usize).prop_map(
        |(mut bytes, changes, tail, cut)| {
            for (index, byte) in changes {
                *index.get_mut(&mut bytes) = byte;
            }
            bytes.extend(tail);
            bytes.truncate(bytes.len().saturating_sub(cut.saturating_sub(16)));
            bytes
        },
    )
}

/// Register values, most of them small or sparse enough to switch something on.
fn value() -> impl Strategy<Value = u32> {
    prop_oneof![any::<u32>(), 0..0x100u32, any::<(u32, u32)>().prop_map(|(a, b)| a & b), Just(!0), Just(0x4567_0123)]
}

/// Some parts of the families whose addresses the rig knows.
fn parts_of_the_rig() -> Vec<&'static str> {
    part_names().filter(|part| FAMILIES.iter().any(|known| known[5..7] == part[..2])).step_by(23).collect()
}

/// Blocks of registers, as a base and a count of 1 KiB steps.
const BLOCKS: [(u32, u32); 5] =
    [(0x4000_0000, 33), (0x4001_0000, 23), (0x4002_0000, 26), (0x4800_0000, 2), (0x5000_0000, 2)];

fn block() -> impl Strategy<Value = u32> {
    select(BLOCKS.iter().flat_map(|&(base, count)| (0..count).map(move |step| base + 0x400 * step)).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_packet_gets_an_answer_that_fits(packets in vec(mutated(PACKETS.map(Vec::from).into()), 40)) {
        let rig = Rig::running(F4, "packet=64", SPIN);
        for packet in packets {
            let response = rig.send(&packet);
            prop_assert!(response.len() <= 64);
            prop_assert!(!response.is_empty() || packet[0] == 0x07);
        }
    }

    #[test]
    fn option_text_is_accepted_or_explained(text in mutated(vec![b"lock-step,packet=64,rdp=1,flash-kib=0x80".into()])) {
        match String::from_utf8_lossy(&text).parse::<Options>() {
            Ok(options) => prop_assert!((64..=1024).contains(&options.packet_size)),
            Err(error) => prop_assert!(error.to_string().contains("simulator option")),
        }
    }

    #[test]
    fn a_power_cycle_recovers_from_any_register_accesses(
        device in select(parts_of_the_rig()),
        bursts in vec((block(), select(vec![1, 2, 4, 4, 4]), vec((0..0x50u32, prop::option::weighted(0.8, value())), 24)), 8),
    ) {
        let rig = Rig::new(device);
        let enables: &[u32] = match &device[..2] {
            "F1" => &[0x14, 0x18, 0x1C],
            "F4" => &[0x30, 0x40, 0x44],
            "G0" => &[0x34, 0x38, 0x3C, 0x40],
            _ => &[0x48, 0x4C, 0x58, 0x5C, 0x60],
        };
        rig.write_all(&enables.iter().map(|offset| ((rig.map.rcc_csr & !0x3FF) + offset, !0)).collect::<Vec<_>>());
        for (base, bytes, accesses) in bursts {
            let accesses: Vec<_> = accesses.iter().map(|&(offset, value)| ((base + offset) & !(bytes - 1), value)).collect();
            let _ = rig.access(bytes, &accesses);
        }
        rig.board.set_power(false);
        rig.board.set_power(true);
        rig.connect().unwrap();
        prop_assert_eq!(rig.read(rig.map.rcc_csr) >> 26, 0b11);
    }
}
