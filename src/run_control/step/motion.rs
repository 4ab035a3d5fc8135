//! The two ways in which a step moves the core.

use crate::analysis::unwind;
use crate::run_control::Debuggee;
use base::{Error, ErrorCode, Means, Result};
use thumb::Instruction;

#[derive(Clone)]
pub enum Motion {
    /// One instruction, begun while handling this exception.
    Single { instruction: Option<Instruction>, exception: u32 },
    /// To any of these addresses, with this stack pointer if one is given.
    Run { targets: Vec<u32>, sp: Option<u32> },
}

impl Motion {
    pub fn single(target: &mut Debuggee) -> Result<Self> {
        let pc = target.pc()?;
        let code = target.code_at(pc, 4)?;
        let code = if code.is_empty() { target.code_at(pc, 2)? } else { code };
        Ok(Self::Single { instruction: thumb::disassemble(pc, &code).next(), exception: target.exception()? })
    }

    pub fn to_caller(target: &mut Debuggee) -> Result<Self> {
        let programs = target.programs;
        let stack = unwind::unwind(target, programs, 2)?;
        match stack.frames.get(1) {
            Some(caller) => {
                Ok(Self::Run { targets: vec![caller.pc], sp: caller.registers.core[13].map(|sp| sp.value) })
            }
            None => Err(Error::new(ErrorCode::Unsupported, format!("there is no caller to return to: {}", stack.end))
                .hint_by(Means::Resume, "Step by instruction, or run `to` a place.")),
        }
    }
}
