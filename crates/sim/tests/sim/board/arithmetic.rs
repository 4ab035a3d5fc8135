//! The CORDIC and the filter accelerator.

use super::families::{clocked, write_at};
use super::rig::*;

#[test]
fn cordic_gives_the_sine_and_cosine_of_45_degrees() {
    let (rig, cordic) = (clocked(G4), 0x4002_0C00);
    write_at(&rig, cordic, &[(0, 3 << 21 | 0x51), (4, 0x7FFF_2000)]);
    assert_eq!([0, 8, 0].map(|offset| rig.read(cordic + offset)), [0x8060_0051, 0x5A81_5A81, 0x60_0051]);
}

#[test]
fn fmac_convolves_its_inputs() {
    let (rig, fmac) = (clocked(G4), 0x4002_1400);
    // The coefficients are a half and a quarter.
    write_at(&rig, fmac, &[(0, 0x410), (4, 0x200), (8, 0x420), (0xC, 0x8200_0002), (0x18, 0x4000), (0x18, 0x2000)]);
    write_at(&rig, fmac, &[(0xC, 0x8800_0002), (0x18, 400), (0x18, 800), (0x18, 80)]);
    assert_eq!([0x1C, 0x1C, 0x14].map(|offset| rig.read(fmac + offset)), [500, 240, 1]);
}
