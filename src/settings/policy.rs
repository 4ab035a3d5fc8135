//! What the operator lets tools do. It comes from flags and the environment, never from a call or a file.

use base::{AddressRange, Error, ErrorCode, Result};

/// Something that is refused unless `--allow` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Right {
    /// Erase flash without programming it
    Erase,
    /// Write to flash as if it were memory
    FlashWrite,
    /// Change an .ioc file that CubeMX has not checked
    UnvalidatedApply,
    /// Send raw commands to a bench
    RawBench,
}

#[derive(Clone, Debug, Default, serde::Serialize, schemars::JsonSchema)]
pub struct Policy {
    pub read_only: bool,
    pub no_halt: bool,
    pub no_memory_write: bool,
    /// As in stm32-stlink-mcp, `no_memory_write` does not cover the core's registers.
    #[serde(skip)]
    pub spares_core_registers: bool,
    pub allow: Vec<Right>,
    pub protect: Vec<AddressRange>,
    /// Flash outside this range is never written or erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flash_window: Option<AddressRange>,
}

impl Policy {
    /// Whether the operator has put some of the chip's memory out of bounds.
    pub fn guards_memory(&self) -> bool {
        !self.protect.is_empty() || self.flash_window.is_some()
    }

    /// Whether the core may ever be stopped.
    pub fn may_halt(&self) -> bool {
        !self.read_only && !self.no_halt
    }

    /// Guards halting, stepping, resetting, breakpoints and flashing.
    pub fn check_halt(&self, action: &str) -> Result<()> {
        self.check_change(action)?;
        refuse_if(self.no_halt, action, "--no-halt")
    }

    /// Guards builds, file edits and anything else that changes the world.
    pub fn check_change(&self, action: &str) -> Result<()> {
        refuse_if(self.read_only, action, "--read-only")
    }

    /// Guards writes to the target's RAM and registers.
    pub fn check_target_write(&self, action: &str) -> Result<()> {
        self.check_change(action)?;
        refuse_if(self.no_memory_write, action, "STMCP_ALLOW_MEMORY_WRITE=false")
    }

    pub fn check_core_register_write(&self) -> Result<()> {
        let check = if self.spares_core_registers { Self::check_change } else { Self::check_target_write };
        check(self, "writing a register")
    }

    pub fn check_right(&self, right: Right, action: &str) -> Result<()> {
        self.check_change(action)?;
        if self.allow.contains(&right) {
            return Ok(());
        }
        let flag = clap::ValueEnum::to_possible_value(&right).unwrap_or_else(|| "".into());
        Err(Error::new(ErrorCode::PermissionDenied, format!("{action} is not allowed"))
            .hint(format!("Ask the user to start the server with --allow {}.", flag.get_name())))
    }
}

fn refuse_if(refused: bool, action: &str, setting: &str) -> Result<()> {
    if refused {
        let message = format!("{action} is not allowed: the server was started with {setting}");
        return Err(Error::new(ErrorCode::PermissionDenied, message));
    }
    Ok(())
}
