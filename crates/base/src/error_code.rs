//! Every error code. Programs match on these, so a code is never renamed or removed.

use schemars::JsonSchema;
use serde::Serialize;

use super::Means;

macro_rules! error_codes {
    ($($name:ident, $retryable:literal, $hint:literal $(by $means:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        #[schemars(with = "String")]
        pub enum ErrorCode { $($name),* }

        impl ErrorCode {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Whether the same call may work a moment later.
            pub fn retryable(self) -> bool {
                match self { $(Self::$name => $retryable),* }
            }

            /// The next step, when nothing more exact is known.
            pub fn hint(self) -> &'static str {
                match self { $(Self::$name => $hint),* }
            }

            /// What carries out [`ErrorCode::hint`].
            pub(crate) fn means(self) -> Option<Means> {
                match self {
                    $($(Self::$name => Some(Means::$means),)?)*
                    _ => None,
                }
            }
        }
    };
}

error_codes! {
    // Calls
    InvalidArgument, false, "Correct the argument and call again.";
    UnknownTool, false, "List the tools to see their names.";
    ToolsetDisabled, false, "Start the server with that toolset in --toolsets.";
    Unsupported, false, "This cannot be done with this target or tool.";
    LimitExceeded, false, "Ask for less at a time.";
    PermissionDenied, false, "Only the person who starts the server can grant this, with a flag.";
    ConfirmationRequired, false, "Call again with confirm: true.";
    Cancelled, true, "Call again if the work is still wanted.";
    Timeout, true, "Call again, or allow more time.";
    OutcomeUnknown, false, "Read the state back before doing anything else.";
    JobNotFound, false, "Only recent jobs of this server are kept.";
    Internal, false, "This is a bug in stm32-mcp. Please report it with this message.";

    // Files
    PathNotAllowed, false, "Move the file under an allowed root, or start the server with another --root.";
    FileNotFound, false, "Check the path. A relative path starts at the server's working directory.";
    FileExists, false, "Choose a new path, or remove the old file.";
    IoError, false, "Check the path's permissions and the free disk space.";
    InvalidFile, false, "Repair the file or restore it from version control.";
    StaleHash, false, "The file has changed. Preview the change again, and pass the new hash.";

    // Probes and sessions
    ProbeNotFound, true, "Plug in a probe, or choose the probe `sim` for the simulated board.";
    ProbeAmbiguous, false, "Name one of them with `probe`.";
    ProbeOpenFailed, true, "Run doctor to see why.";
    DeviceBusy, true, "End the holder's session, or start with --lease-wait to wait for it.";
    ProbeLost, true, "Check the probe's cable. The next call reconnects.";
    TargetUnreachable, true, "Check the board's power and SWD wiring, or connect with under_reset: true.";
    NoSession, false, "Open one." by Connect;
    UnknownDevice, false, "Pass `device`, such as STM32F401RE or NUCLEO-G431RB.";
    DeviceMismatch, false, "Correct `device`, or leave it out to detect the chip.";
    ReadProtected, false, "Removing the protection erases the chip. Do that yourself, with STM32CubeProgrammer.";

    // Flash
    InvalidImage, false, "Build the firmware again, and pass its ELF, HEX or BIN file.";
    ImageMismatch, false, "Check the linker script and `device`.";
    ProtectedRange, false, "Nothing was written. No tool call can lift this protection.";
    FlashFailed, true, "Flash again. If that fails too, check the supply voltage and the write protection.";
    VerifyFailed, false, "The target does not hold what was written.";

    // A core's state
    TargetRunning, false, "Halt it first." by Halt;
    MemoryUnreadable, false, "Check the address against the memory map." by DescribeChip;
    MemoryUnwritable, false, "Check the address against the memory map." by DescribeChip;
    RegisterUnavailable, false, "This core or dump has no such register.";
    UnknownRegister, false, "List the registers." by DescribeChip;
    NoComparator, false, "Clear or disable a breakpoint first.";
    BreakpointNotFound, false, "Look up its number." by ListBreakpoints;

    // Symbols and values
    NoSymbols, false, "Connect with elf_path, and build with -g.";
    SymbolNotFound, false, "Search for it." by LookUpCode;
    InvalidExpression, false, "Correct the expression, which is read as C.";
    ValueUnavailable, false, "Look at another line or frame, or build with -Og.";

    // Consoles
    ConsoleUnavailable, false, "To see what there is, read without a source." by ReadConsole;

    // Projects and vendor tools
    ProjectNotFound, false, "List the projects under a folder." by ListProjects;
    ToolNotFound, false, "doctor says which programs were found, and how to name one.";
    ToolFailed, false, "Read the program's log for the cause.";

    // CubeMX
    PlanRefused, false, "Change the request as the message says.";

    // Bench
    BenchUnavailable, true, "Check that the bench is on, and that the server was started with it.";
    PinConflict, false, "Release the pin from its owner, or use another.";
}

impl ErrorCode {
    /// Whether the probe, the board or the bench is to blame, and neither the firmware nor the caller.
    pub fn is_equipment(self) -> bool {
        use ErrorCode::*;
        let link = [ProbeNotFound, ProbeOpenFailed, DeviceBusy, ProbeLost, TargetUnreachable, OutcomeUnknown];
        let board = [DeviceMismatch, ReadProtected, FlashFailed, VerifyFailed, BenchUnavailable];
        link.contains(&self) || board.contains(&self)
    }
}

impl std::fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
