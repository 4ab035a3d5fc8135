//! Instructions as text, in the syntax of `objdump -d -M reg-names-std` without its comments.

mod data;
mod float;
mod system;

use std::fmt;

use super::{Address, Indexing, Instruction, Offset, Operation, Register};

/// The parts of a line. The condition goes between `mnemonic` and `qualifier`.
struct Text {
    mnemonic: String,
    qualifier: String,
    operands: String,
}

impl Text {
    fn new(mnemonic: impl Into<String>, operands: impl Into<String>) -> Text {
        Text { mnemonic: mnemonic.into(), qualifier: String::new(), operands: operands.into() }
    }

    fn qualified(self, qualifier: impl Into<String>) -> Text {
        Text { qualifier: qualifier.into(), ..self }
    }

    fn wide_if(self, wide: bool) -> Text {
        self.qualified(when(wide, ".w"))
    }
}

fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

fn sign_letter(signed: bool) -> char {
    if signed { 's' } else { 'u' }
}

fn load_or_store(load: bool) -> &'static str {
    if load { "ld" } else { "st" }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Register::SP => f.write_str("sp"),
            Register::LR => f.write_str("lr"),
            Register::PC => f.write_str("pc"),
            Register(number) => write!(f, "r{number}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = self.base;
        match (self.offset, self.indexing) {
            (Offset::Register { rm, shift: 0 }, _) => write!(f, "[{base}, {rm}]"),
            (Offset::Register { rm, shift }, _) => write!(f, "[{base}, {rm}, lsl #{shift}]"),
            (Offset::Immediate(0), Indexing::Offset) => write!(f, "[{base}]"),
            (Offset::Immediate(offset), Indexing::Offset) => write!(f, "[{base}, #{offset}]"),
            (Offset::Immediate(offset), Indexing::Pre) => write!(f, "[{base}, #{offset}]!"),
            (Offset::Immediate(offset), Indexing::Post) => write!(f, "[{base}], #{offset}"),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = data::text(self).or_else(|| memory(self)).or_else(|| system::text(self));
        match parts {
            Some(Text { mnemonic, qualifier, operands }) => {
                f.pad(format!("{mnemonic}{}{qualifier} {operands}", self.condition.suffix()).trim_end())
            }
            None if self.length == 2 => f.pad(&format!(".inst.n {:#06x}", self.encoding)),
            None => f.pad(&format!(".inst.w {:#010x}", self.encoding)),
        }
    }
}

fn memory(instruction: &Instruction) -> Option<Text> {
    let wide = instruction.length == 4;
    let size = |bytes| match bytes {
        1 => "b",
        2 => "h",
        _ => "",
    };
    Some(match instruction.operation {
        Operation::Transfer { load, bytes, signed, unprivileged, rt, address } => {
            let mnemonic =
                format!("{}r{}{}{}", load_or_store(load), when(signed, "s"), size(bytes), when(unprivileged, "t"));
            let operands = match address.offset {
                Offset::Immediate(0) if !wide => format!("{rt}, [{}, #0]", address.base),
                _ => format!("{rt}, {address}"),
            };
            Text::new(mnemonic, operands).wide_if(wide && !unprivileged)
        }
        Operation::Preload { instruction, address } => {
            Text::new(if instruction { "pli" } else { "pld" }, address.to_string())
        }
        Operation::Dual { load, rt, rt2, address } => {
            Text::new(format!("{}rd", load_or_store(load)), format!("{rt}, {rt2}, {address}"))
        }
        Operation::Exclusive { status, bytes, rt, address } => {
            let mnemonic = format!("{}rex{}", load_or_store(status.is_none()), size(bytes));
            let status = status.map(|status| format!("{status}, ")).unwrap_or_default();
            Text::new(mnemonic, format!("{status}{rt}, {address}"))
        }
        Operation::Ordered { load, exclusive, status, bytes, rt, rn } => {
            let mnemonic = format!("{}{}{}", if load { "lda" } else { "stl" }, when(exclusive, "ex"), size(bytes));
            let status = status.map(|status| format!("{status}, ")).unwrap_or_default();
            Text::new(mnemonic, format!("{status}{rt}, [{rn}]"))
        }
        Operation::Multiple { load, decrement, writeback, rn, list } => {
            let names: Vec<_> = (0..16).filter(|n| list >> n & 1 != 0).map(|n| Register(n).to_string()).collect();
            let list = format!("{{{}}}", names.join(", "));
            if rn == Register::SP && !wide {
                Text::new(if load { "pop" } else { "push" }, list)
            } else {
                let mnemonic = format!("{}m{}", load_or_store(load), if decrement { "db" } else { "ia" });
                Text::new(mnemonic, format!("{rn}{}, {list}", when(writeback, "!"))).wide_if(wide && !decrement)
            }
        }
        _ => return None,
    })
}
