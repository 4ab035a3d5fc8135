//! UF2: blocks of 512 bytes, each with its own address.

use std::collections::BTreeSet;

use uftwo::{BLOCK_SIZE, Block, Flags};

use super::{Segment, invalid, records};
use base::Result;

pub const MAGIC: &[u8] = b"UF2\nWQ]\x9e";

/// `Block::from_bytes` refuses bytes that are not aligned as a block is.
#[repr(align(4))]
struct Aligned([u8; BLOCK_SIZE]);

pub fn read(file: &[u8]) -> Result<Vec<Segment>> {
    let truncated = || invalid("the UF2 file is truncated: blocks are missing");
    let (blocks, []) = file.as_chunks() else { return Err(truncated()) };
    let (mut segments, mut families) = (Vec::new(), BTreeSet::new());
    // Blocks may come in any order or twice, and files may be joined, so each count is checked by itself.
    let mut numbers = BTreeSet::new();
    for (index, bytes) in blocks.iter().enumerate() {
        let aligned = Aligned(*bytes);
        let block = Block::from_bytes(&aligned.0).map_err(|cause| invalid(&format!("UF2 block {index}: {cause}")))?;
        numbers.insert((block.total_blocks, block.block));
        if block.flags.contains(Flags::NotMainFlash) {
            continue;
        }
        if block.flags.contains(Flags::FileContainer) {
            return Err(invalid("the UF2 file holds files for a file system, not a flash image"));
        }
        families.extend(block.board_family_id());
        records::append(&mut segments, block.target_addr, block.data());
    }
    let totals: BTreeSet<u32> = numbers.iter().map(|(total, _)| *total).collect();
    if totals.into_iter().map(u64::from).sum::<u64>() != numbers.len() as u64 {
        return Err(truncated());
    }
    if families.len() > 1 {
        return Err(invalid(&format!("the UF2 file holds images for {} families of chips", families.len()))
            .hint("Use the file for this chip alone."));
    }
    Ok(segments)
}
