//! The Thumb code that runs beside a flash algorithm. It is ARMv6-M, so every core runs it.
//!
//! It works through a list of calls, so that one round trip erases a sector or programs many pages, while the
//! algorithm is still called exactly as its description says.

const PRIME: u32 = 0x9E37_79B1;
const ROTATION: u32 = 19;

/// Offsets from the start of [`CODE`].
pub const DIGEST: u32 = 0x14;
/// Two words: the last call's result, and the address after that call's entry.
pub const MAILBOX: u32 = 0x3C;
/// Four words for each call: three arguments and the function. Function 0 ends the list.
pub const CALLS: u32 = 0x44;

#[rustfmt::skip]
pub const CODE: [u16; 30] = [
    0xA410, //         adr  r4, CALLS
    0xCC0F, // next:   ldm  r4!, {r0-r3}
    0x2B00, //         cmp  r3, #0
    0xD002, //         beq  done
    0x4798, //         blx  r3
    0x2800, //         cmp  r0, #0
    0xD0F9, //         beq  next
    0xA10B, // done:   adr  r1, MAILBOX
    0xC111, //         stm  r1!, {r0, r4}
    0xBE00, //         bkpt
    0xB4F0, // DIGEST: push {r4-r7}        r0: address, r1: words, r2: where the result goes
    0x4B08, //         ldr  r3, prime
    0x001C, //         movs r4, r3
    0x2500, //         movs r5, #0
    0x2600 | ROTATION as u16, // movs r6, #ROTATION
    0xC880, // word:   ldm  r0!, {r7}
    0x407C, //         eors r4, r7
    0x435C, //         muls r4, r3
    0x41F4, //         rors r4, r6
    0x192D, //         adds r5, r5, r4
    0x435D, //         muls r5, r3
    0x3901, //         subs r1, #1
    0xD1F7, //         bne  word
    0xC230, //         stm  r2!, {r4, r5}
    0x2000, //         movs r0, #0
    0xBCF0, //         pop  {r4-r7}
    0x4770, //         bx   lr
    0x46C0, //         nop
    PRIME as u16, (PRIME >> 16) as u16,
];

/// What `DIGEST` computes. Each step is invertible, so blocks that differ in one word never agree. A table-driven
/// CRC would take five times as long on a core that is still at its reset clock.
pub fn digest(bytes: &[u8]) -> [u32; 2] {
    bytes.as_chunks().0.iter().fold([PRIME, 0], |[mixed, sum], word| {
        let mixed = (mixed ^ u32::from_le_bytes(*word)).wrapping_mul(PRIME).rotate_right(ROTATION);
        [mixed, sum.wrapping_add(mixed).wrapping_mul(PRIME)]
    })
}
