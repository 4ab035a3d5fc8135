//! Recipes from `.debug_frame`.
//!
//! gimli gives up on the whole section at the first entry it cannot parse, and Keil's come first. So entries are
//! walked by their lengths here, and gimli is shown only a cleaned copy of the two that matter.

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, DebugFrameOffset, EndianSlice, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};

use super::recipe::{Cfa, LR, Recipe, Rule};
use crate::firmware::Program;

const CIE_ID: u32 = u32::MAX;
/// DWARF's numbers for s16 and d8. Compilers use either kind.
const S16: u16 = 64 + 16;
const D8: u16 = 256 + 8;

pub struct Described {
    pub recipe: Recipe,
    pub function_start: u32,
    /// The entry has no rules. That is right for a leaf function, but assemblers also emit it for code that pushes.
    pub is_blank: bool,
}

pub fn find(program: &Program, pc: u32) -> Option<Described> {
    let section = program.section_bytes(".debug_frame")?;
    let mut rest = section;
    while let Some((entry, after)) = split_entry(rest) {
        rest = after;
        let Some(([cie, start, length], instructions)) = words(entry) else { continue };
        let start = start & !1;
        if cie == CIE_ID || pc.wrapping_sub(start) >= length || !program.is_live_code(start, start.wrapping_add(length))
        {
            continue;
        }
        let pair = section.get(cie as usize..).and_then(|cie| cleaned_pair(cie, start, length, instructions));
        if let Some(recipe) = pair.and_then(|(bytes, fde_offset)| recipe_at(&bytes, fde_offset, pc)) {
            return Some(Described { recipe, function_start: start, is_blank: instructions.iter().all(|op| *op == 0) });
        }
    }
    None
}

fn split_entry(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let ([length], rest) = words(bytes)?;
    rest.split_at_checked(length as usize)
}

fn words<const N: usize>(bytes: &[u8]) -> Option<([u32; N], &[u8])> {
    let (head, rest) = bytes.split_at_checked(N * 4)?;
    let chunks = head.as_chunks().0;
    Some((std::array::from_fn(|index| u32::from_le_bytes(chunks[index])), rest))
}

/// A section of one CIE and one FDE, with the offset of the FDE.
fn cleaned_pair(cie: &[u8], start: u32, length: u32, instructions: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (id_and_version, rest) = split_entry(cie)?.0.split_at_checked(5)?;
    let (augmentation, rest) = rest.split_at(memchr::memchr(0, rest)?);
    // A `+` in the augmentation means standard CFA offsets. Older Arm compilers reversed their sign.
    let is_standard = augmentation.starts_with(b"armcc") && augmentation.contains(&b'+');
    let cie = [id_and_version, if is_standard { &[] } else { augmentation }, rest].concat();
    let fde = [&[0; 4], &start.to_le_bytes(), &length.to_le_bytes(), instructions].concat();
    let with_length = |entry: &[u8]| [&(entry.len() as u32).to_le_bytes(), entry].concat();
    Some(([with_length(&cie), with_length(&fde)].concat(), cie.len() + 4))
}

fn recipe_at(bytes: &[u8], fde_offset: usize, pc: u32) -> Option<Recipe> {
    let mut section = DebugFrame::from(EndianSlice::new(bytes, LittleEndian));
    section.set_address_size(4);
    let bases = BaseAddresses::default();
    let fde = section.fde_from_offset(&bases, DebugFrameOffset(fde_offset), DebugFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = fde.unwind_info_for_address(&section, &bases, &mut context, pc.into()).ok()?;

    let expression = |at: &UnwindExpression<usize>| Some(at.get(&section).ok()?.0.slice().to_vec());
    let rule = |register: Register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Some(Rule::Unchanged),
        Some(RegisterRule::Offset(offset)) => offset.try_into().ok().map(Rule::Saved),
        Some(RegisterRule::ValOffset(offset)) => offset.try_into().ok().map(Rule::Offset),
        Some(RegisterRule::Register(other)) => Some(Rule::InRegister(other.0.into())),
        Some(RegisterRule::Expression(at)) => expression(&at).map(Rule::SavedAtExpression),
        Some(RegisterRule::ValExpression(at)) => expression(&at).map(Rule::Expression),
        Some(_) => None,
    };
    let single = |index: usize| match rule(Register(D8 + index as u16 / 2)) {
        Some(Rule::Saved(offset)) => offset.checked_add(index as i32 % 2 * 4).map(Rule::Saved),
        Some(Rule::Unchanged) => rule(Register(S16 + index as u16)),
        _ => None,
    };
    let link = fde.cie().return_address_register();
    let core = |number: usize| rule(if number == LR { link } else { Register(number as u16) });
    Some(Recipe {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Register { number: register.0.into(), offset: (*offset).try_into().ok()? }
            }
            CfaRule::Expression(at) => Cfa::Expression(expression(at)?),
        },
        core: std::array::from_fn(|number| core(number).unwrap_or(Rule::Lost)),
        fpu: std::array::from_fn(|index| single(index).unwrap_or(Rule::Lost)),
        is_outermost: row.register(link) == Some(RegisterRule::Undefined),
    })
}
