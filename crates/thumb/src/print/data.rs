//! The text of integer arithmetic.

use super::{Text, sign_letter, when};
use crate::{
    DataOp, Extension, Instruction, LaneMode, LongProduct, Operand, Operation, Product, Register, Shift, UnaryOp,
};

/// These enums spell their variants as the assembler does.
fn name(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn half(top: bool) -> char {
    if top { 't' } else { 'b' }
}

fn shifted(register: Register, shift: Shift, amount: u8) -> String {
    match (shift, amount) {
        (_, 0) => register.to_string(),
        (Shift::Rrx, _) => format!("{register}, rrx"),
        _ => format!("{register}, {} #{amount}", name(shift)),
    }
}

pub(super) fn text(instruction: &Instruction) -> Option<Text> {
    let wide = instruction.length == 4;
    Some(match instruction.operation {
        Operation::Data { op, set_flags, rd, rn, operand } => {
            let flags = when(set_flags && !op.is_comparison(), "s");
            data(instruction, op, flags, rd, rn, operand)
        }
        Operation::MoveTop { rd, value } => Text::new("movt", format!("{rd}, #{value}")),
        Operation::Multiply { product: Product::Low { set_flags }, rd, rn, .. } if !wide => {
            Text::new(format!("mul{}", when(set_flags, "s")), format!("{rd}, {rn}"))
        }
        Operation::Multiply { product, rd, rn, rm, ra } => {
            let addend = ra.map(|ra| format!(", {ra}")).unwrap_or_default();
            let mnemonic = multiply(product, ra.is_some());
            let has_narrow_form = mnemonic == "mul";
            Text::new(mnemonic, format!("{rd}, {rn}, {rm}{addend}")).wide_if(has_narrow_form)
        }
        Operation::LongMultiply { product, low, high, rn, rm } => {
            Text::new(long_multiply(product), format!("{low}, {high}, {rn}, {rm}"))
        }
        Operation::Divide { signed, rd, rn, rm } => {
            Text::new(format!("{}div", sign_letter(signed)), format!("{rd}, {rn}, {rm}"))
        }
        Operation::Saturate { signed, halves, bits, rd, rn, shift, amount } => Text::new(
            format!("{}sat{}", sign_letter(signed), when(halves, "16")),
            format!("{rd}, #{bits}, {}", shifted(rn, shift, amount)),
        ),
        Operation::SaturatingAdd { subtract, double, rd, rm, rn } => Text::new(
            format!("q{}{}", when(double, "d"), if subtract { "sub" } else { "add" }),
            format!("{rd}, {rm}, {rn}"),
        ),
        Operation::Parallel { lanes, mode, signed, rd, rn, rm } => {
            let prefix = match mode {
                LaneMode::Wrap => sign_letter(signed).to_string(),
                LaneMode::Saturate => format!("{}q", when(!signed, "u")),
                LaneMode::Halve => format!("{}h", sign_letter(signed)),
            };
            Text::new(prefix + &name(lanes), format!("{rd}, {rn}, {rm}"))
        }
        Operation::Select { rd, rn, rm } => Text::new("sel", format!("{rd}, {rn}, {rm}")),
        Operation::Pack { top, rd, rn, rm, amount } => Text::new(
            format!("pkh{}{}", half(top), half(!top)),
            format!("{rd}, {rn}, {}", shifted(rm, if top { Shift::Asr } else { Shift::Lsl }, amount)),
        ),
        Operation::Extend { signed, from, rd, rn, rm, rotation } => {
            let size = match from {
                Extension::Byte => "b",
                Extension::Half => "h",
                Extension::TwoBytes => "b16",
            };
            let addend = rn.map(|rn| format!("{rn}, ")).unwrap_or_default();
            let mnemonic = format!("{}xt{}{size}", sign_letter(signed), when(rn.is_some(), "a"));
            Text::new(mnemonic, format!("{rd}, {addend}{}", shifted(rm, Shift::Ror, rotation)))
                .wide_if(wide && rn.is_none() && from != Extension::TwoBytes)
        }
        Operation::Unary { op, rd, rm } => {
            Text::new(name(op), format!("{rd}, {rm}")).wide_if(wide && !matches!(op, UnaryOp::Rbit | UnaryOp::Clz))
        }
        Operation::Extract { signed, rd, rn, lsb, width } => {
            Text::new(format!("{}bfx", sign_letter(signed)), format!("{rd}, {rn}, #{lsb}, #{width}"))
        }
        Operation::Insert { rd, rn: Some(rn), lsb, width } => Text::new("bfi", format!("{rd}, {rn}, #{lsb}, #{width}")),
        Operation::Insert { rd, rn: None, lsb, width } => Text::new("bfc", format!("{rd}, #{lsb}, #{width}")),
        _ => return None,
    })
}

fn data(instruction: &Instruction, op: DataOp, flags: &str, rd: Register, rn: Register, operand: Operand) -> Text {
    let wide = instruction.length == 4;
    let mnemonic = name(op) + flags;
    let last = match operand {
        Operand::Immediate(value) | Operand::Rotated(value) => format!("#{value}"),
        Operand::Wide(value) => format!("#{value}"),
        Operand::Register { rm, shift, amount } if !wide && amount != 0 => {
            return Text::new(name(shift) + flags, format!("{rd}, {rm}, #{amount}"));
        }
        Operand::Register { rm, shift, amount } => shifted(rm, shift, amount),
        Operand::ShiftedByRegister { rm, shift, rs } => {
            let operands = if wide { format!("{rd}, {rm}, {rs}") } else { format!("{rd}, {rs}") };
            return Text::new(name(shift) + flags, operands).wide_if(wide);
        }
    };
    // Of the narrow encodings, only these have a field for each register.
    let names_both = wide || matches!(instruction.encoding >> 11, 3 | 20 | 21);
    let operands = match op {
        DataOp::Mov if instruction.encoding == 0x46C0 => return Text::new("nop", ""),
        DataOp::Rsb if !wide => return Text::new(format!("neg{flags}"), format!("{rd}, {rn}")),
        _ if op.is_comparison() => format!("{rn}, {last}"),
        _ if names_both && !matches!(op, DataOp::Mov | DataOp::Mvn) => format!("{rd}, {rn}, {last}"),
        _ => format!("{rd}, {last}"),
    };
    match operand {
        Operand::Wide(_) => Text::new(mnemonic + "w", operands),
        _ => Text::new(mnemonic, operands).wide_if(wide && !matches!(op, DataOp::Orn | DataOp::Teq | DataOp::Rsb)),
    }
}

fn multiply(product: Product, accumulate: bool) -> String {
    let stem = if accumulate { "mla" } else { "mul" };
    match product {
        Product::Low { .. } => stem.into(),
        Product::LowSubtracted => "mls".into(),
        Product::Halves { n_top, m_top } => format!("s{stem}{}{}", half(n_top), half(m_top)),
        Product::WordByHalf { m_top } => format!("s{stem}w{}", half(m_top)),
        Product::Dual { subtract, swap } => {
            format!("sm{}{}d{}", if accumulate { 'l' } else { 'u' }, if subtract { 's' } else { 'a' }, when(swap, "x"))
        }
        Product::High { subtract, round } => format!("sm{}{}", if subtract { "mls" } else { stem }, when(round, "r")),
        Product::SumOfDifferences => format!("usad{}8", when(accumulate, "a")),
    }
}

fn long_multiply(product: LongProduct) -> String {
    match product {
        LongProduct::Words { signed, accumulate } => {
            format!("{}{}", sign_letter(signed), if accumulate { "mlal" } else { "mull" })
        }
        LongProduct::TwoAddends => "umaal".into(),
        LongProduct::Halves { n_top, m_top } => format!("smlal{}{}", half(n_top), half(m_top)),
        LongProduct::Dual { subtract, swap } => format!("sml{}ld{}", if subtract { 's' } else { 'a' }, when(swap, "x")),
    }
}
