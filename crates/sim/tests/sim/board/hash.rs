//! The hash processor, against the vectors of FIPS 180, RFC 1321 and RFC 4231.

use super::rig::*;

const HASH: u32 = 0x5006_0400;
const BYTES_AND_INIT: u32 = 0x24;
const SHA_256: u32 = 1 << 18 | 1 << 7;

fn processor() -> Rig {
    let rig = Rig::new("STM32F439ZI");
    rig.write(0x4002_3834, 1 << 5);
    rig
}

fn feed(rig: &Rig, bytes: &[u8]) {
    rig.write(HASH + 8, bytes.len() as u32 % 4 * 8);
    bytes
        .chunks(4)
        .for_each(|word| rig.write(HASH + 4, word.iter().rev().fold(0, |it, &byte| it << 8 | u32::from(byte))));
}

/// Gives the digest's first two words, if it is complete.
fn finish(rig: &Rig, bytes: &[u8]) -> Option<[u32; 2]> {
    feed(rig, bytes);
    rig.write(HASH + 8, 1 << 8);
    (rig.read(HASH + 0x24) & 2 != 0).then(|| [rig.read(HASH + 0x0C), rig.read(HASH + 0x314)])
}

#[test]
fn each_function_gives_its_published_digest() {
    let rig = processor();
    for (choice, digest) in [
        (0, [0xA999_3E36, 0x4706_816A]),
        (1 << 7, [0x9001_5098, 0x3CD2_4FB0]),
        (1 << 18, [0x2309_7D22, 0x3405_D822]),
        (SHA_256, [0xBA78_16BF, 0x8F01_CFEA]),
    ] {
        rig.write(HASH, choice | BYTES_AND_INIT);
        assert_eq!(finish(&rig, b"abc"), Some(digest));
    }
}

#[test]
fn an_hmac_survives_a_swap_of_context() {
    let long_key_text = b"Test Using Larger Than Block-Size Key - Hash Key First";
    for (key, text, digest) in [
        (&b"Jefe"[..], &b"what do ya want for nothing?"[..], [0x5BDC_C146, 0xBF60_754E]),
        (&[0xAA; 131], long_key_text, [0x60E4_3159, 0x1EE0_B67F]),
    ] {
        let (rig, control) = (processor(), SHA_256 | u32::from(key.len() > 64) << 16 | 1 << 6 | BYTES_AND_INIT);
        rig.write(HASH, control);
        assert_eq!(finish(&rig, key), None);
        feed(&rig, &text[..8]);
        let context: Vec<_> = (HASH + 0xF8..).step_by(4).take(54).map(|at| (at, rig.read(at))).collect();
        rig.write(HASH, BYTES_AND_INIT);
        finish(&rig, b"another").unwrap();
        rig.write(HASH, control);
        context.into_iter().for_each(|(address, word)| rig.write(address, word));
        assert_eq!((finish(&rig, &text[8..]), finish(&rig, key)), (None, Some(digest)));
    }
}
