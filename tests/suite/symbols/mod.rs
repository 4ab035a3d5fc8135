//! Symbols, values and expressions.

mod damage;
mod dialects;
mod expressions;
mod places;
mod tools;

use std::sync::Arc;

use base::{Error, ErrorCode, Result, Roots};
use stm32_mcp::internals::analysis::Target;
use stm32_mcp::internals::analysis::expr::Expression;
use stm32_mcp::internals::analysis::value::{Context, FrameContext, Limits};
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::{Program, Programs};

use crate::support::{image, repository};

fn programs_of(program: Arc<Program>) -> Programs {
    let mut programs = Programs::new(Roots::new(&[repository("")]).unwrap());
    programs.set_application(program);
    programs
}

fn programs(name: &str) -> Programs {
    programs_of(Program::load(&image(name)).unwrap())
}

/// A running target whose memory is as start-up leaves it.
struct AtStart {
    programs: Programs,
    reads: Vec<(u32, usize)>,
}

impl AtStart {
    fn new(programs: &Programs) -> Self {
        Self { programs: programs.clone(), reads: Vec::new() }
    }

    fn show_in(&mut self, text: &str, frame: Option<&FrameContext>) -> Result<String> {
        let programs = self.programs.clone();
        let mut context = Context::new(&programs, self, frame);
        let value = Expression::parse(text)?.evaluate(&mut context)?;
        Ok(value.try_render(&mut context, Limits::FULL)?.display)
    }

    fn show(&mut self, text: &str) -> Result<String> {
        self.show_in(text, None)
    }
}

impl Target for AtStart {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.reads.push((address, buffer.len()));
        if !matches!(address >> 24, 0x08 | 0x20 | 0x40) {
            return Err(Error::new(ErrorCode::MemoryUnreadable, format!("nothing is at {address:#x}")));
        }
        let program = self.programs.application().unwrap();
        for (address, byte) in (address..).zip(buffer) {
            *byte = program.loaded_bytes(address, 1).map_or(0, |bytes| bytes[0]);
        }
        Ok(())
    }

    fn register(&mut self, _: CoreRegister) -> Result<u32> {
        Err(Error::new(ErrorCode::TargetRunning, "the core is running"))
    }
}
