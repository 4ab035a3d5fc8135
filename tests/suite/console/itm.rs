//! ITM packets, and setting SWO up.

use proptest::prelude::*;
use stm32_mcp::internals::console::itm::{Decoder, Packet};
use stm32_mcp::internals::console::{Options, SwoOptions};

use super::fake::Rig;

const SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
const CPUID: u32 = 0xE000_ED00;

fn rig(cpuid: u32) -> Rig {
    let swo = Some(SwoOptions { trace_clock_hz: 85_000_000, baud: 2_000_000 });
    let mut rig = Rig::with(&[], Options { swo, ..Options::default() });
    rig.target.system.extend([(CPUID, cpuid), (0xE004_2000, 0x1000_6433), (0xE004_2004, 7)]);
    rig
}

#[test]
fn stimulus_writes_are_picked_out_from_every_other_packet() {
    let packets: [&[u8]; 11] = [
        &SYNC,
        b"\x01a",
        b"\x20",                 // a short local timestamp
        b"\xC0\x81\x01",         // a long one, whose payload looks like a header
        b"\x02bc",               // a halfword
        b"\x17\x01\x01\x01\x08", // a PC sample
        b"\x94\x81\x82\x03",     // a global timestamp
        b"\x70",                 // an overflow
        b"\x03d\0\0\0",          // a character stored as a word
        b"\xFBxyz\n",            // port 31
        b"\x01\n",
    ];
    let mut rig = rig(0x410F_C241);
    for byte in packets.concat() {
        rig.target.swo.push(byte);
        rig.poll(1);
    }
    let page = rig.page();
    assert_eq!(page.text, "[itm:31] xyz\n[itm:0] abcd\n");
    assert_eq!(page.warnings, ["the ITM overflowed, so the target dropped some output"]);
}

#[test]
fn the_probe_listens_at_the_rate_that_the_divider_gives_and_the_pin_is_given_back() {
    let mut rig = rig(0x410F_C241);
    rig.poll(1);
    let registers = |rig: &Rig| [0xE004_0010, 0xE004_2004, 0xE000_0E00].map(|address| rig.target.system[&address]);
    assert_eq!((rig.target.swo_baud, registers(&rig)), (Some(85_000_000 / 43), [42, 0x27, u32::MAX]));
    rig.reader.detach(&mut rig.target).unwrap();
    assert_eq!(registers(&rig), [42, 7, 0]);
}

#[test]
fn a_cortex_m0_is_not_touched() {
    let mut rig = rig(0x410C_C601);
    assert_eq!(rig.page().warnings, ["SWO cannot be read: this core has no ITM or SWO"]);
    assert!(rig.target.writes.is_empty());
}

proptest! {
    #![proptest_config(super::seeded(500))]

    #[test]
    fn a_synchronisation_packet_recovers_from_any_bytes(noise in prop::collection::vec(any::<u8>(), 0..40)) {
        let mut decoder = Decoder::default();
        let last = [&noise[..], &SYNC, b"\x09k"].concat().into_iter().filter_map(|byte| decoder.push(byte)).last();
        prop_assert_eq!(last, Some(Packet::Stimulus { port: 1, payload: *b"k\0\0\0", length: 1 }));
    }
}
