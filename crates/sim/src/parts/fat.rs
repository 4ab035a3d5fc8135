//! The blocks that make a card an empty FAT32 volume in one partition, as cards are sold.

use super::sd_card::{BLOCKS, Block};

const START: u32 = 8192;
const RESERVED: u32 = 32;
const TABLE_BLOCKS: u32 = 1024;
const CLUSTER_BLOCKS: u32 = 64;
const SIGNATURE: (usize, &[u8]) = (510, &[0x55, 0xAA]);

fn block(pieces: &[(usize, &[u8])]) -> Block {
    let mut block = [0; _];
    pieces.iter().for_each(|(offset, bytes)| block[*offset..][..bytes.len()].copy_from_slice(bytes));
    block
}

/// Each block that is not all zeros, with its number.
pub fn empty_volume() -> [(u32, Block); 7] {
    let (start, length) = (START.to_le_bytes(), (BLOCKS - START).to_le_bytes());
    let partitions = block(&[(446, b"\0\xFE\xFF\xFF\x0C\xFE\xFF\xFF"), (454, &start), (458, &length), SIGNATURE]);
    let boot = block(&[
        (0, b"\xEB\x58\x90MSWIN4.1"),
        // The bytes of a block, the blocks of a cluster, the reserved blocks and the number of tables.
        (11, &[0, 2, CLUSTER_BLOCKS as u8, RESERVED as u8, 0, 2]),
        (21, &[0xF8, 0, 0, 63, 0, 255, 0]),
        (28, &start),
        (32, &length),
        (36, &TABLE_BLOCKS.to_le_bytes()),
        // The root folder's cluster, and the blocks of FSInfo and of the two blocks' copies.
        (44, &[2, 0, 0, 0, 1, 0, 6, 0]),
        (64, b"\x80\0\x29\x32\x32\x32\x32NO NAME    FAT32   "),
        SIGNATURE,
    ]);
    let free = (BLOCKS - START - RESERVED - 2 * TABLE_BLOCKS) / CLUSTER_BLOCKS - 1;
    let information = block(&[(0, b"RRaA"), (484, b"rrAa"), (488, &free.to_le_bytes()), (492, &[2]), SIGNATURE]);
    let table = block(&[(0, [0x0FFF_FFF8_u32, 0x0FFF_FFFF, 0x0FFF_FFFF].map(u32::to_le_bytes).as_flattened())]);
    [
        (0, partitions),
        (START, boot),
        (START + 1, information),
        (START + 6, boot),
        (START + 7, information),
        (START + RESERVED, table),
        (START + RESERVED + TABLE_BLOCKS, table),
    ]
}
