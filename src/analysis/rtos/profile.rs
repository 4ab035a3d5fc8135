//! The names by which the unwinder and the diagnosis know a kernel's code.

use super::kernel::Kernel;
use crate::analysis::fault::Cause;
use crate::analysis::unwind::Machine;
use base::Result;

/// `None` if the firmware does not have this kernel, and `NO_SYMBOLS` if it has it without debug information.
pub(super) type Detect = fn(&mut Machine) -> Result<Option<Box<dyn Kernel>>>;
type Names = &'static [&'static str];

pub struct Profile {
    pub name: &'static str,
    pub(super) detect: Detect,
    /// Functions in which every thread starts, and which nothing calls.
    pub thread_entries: Names,
    /// Functions whose address a new thread is given to return to. No call precedes such a return address.
    pub thread_exits: Names,
    /// The function that plants that address, where a project may have it plant null instead.
    pub stack_builder: Option<&'static str>,
    /// Parts of paths, in lower case, that only the kernel's files have. Projects are often named after the kernel, so
    /// its name is not enough.
    pub folders: Names,
    /// Elsewhere, code is the kernel's if both its file's name and its own start with one of these.
    pub files: Names,
    pub functions: Names,
    pub dead_ends: &'static [DeadEnd],
    pub handlers: &'static [FatalHandler],
    /// A symbol of a kernel whose assertions only mask interrupts and loop, and the name of its macro for them.
    pub looping_assertion: Option<(&'static str, &'static str)>,
    /// A symbol of a kernel that idles inside PendSV, so that the core rightly stays in that handler.
    pub idles_in_pend_sv: Option<&'static str>,
    /// Words in the paths of functions that run tasks inside an interrupt handler, which then need not return.
    pub task_dispatchers: Names,
}

/// A function that never returns, and what reaching it means.
pub struct DeadEnd {
    /// A name that ends in `::` stands for a whole module.
    pub functions: Names,
    pub cause: Cause,
    pub what: &'static str,
    pub hint: Option<&'static str>,
}

/// A function that the kernel calls with the reason why it cannot go on.
pub struct FatalHandler {
    pub functions: Names,
    pub report: Report,
}

pub enum Report {
    Code(Coded),
    /// The first argument, which has this name, is the text of the condition that failed.
    Assertion(&'static str),
    Overflow {
        /// Expressions for the thread's name.
        thread: Names,
        /// It runs at every context switch, and spins only if its check fails.
        only_if_spinning: bool,
        /// A variable that points to the application's own handler, which a tail call may reach.
        hook: Option<&'static str>,
    },
}

/// The first argument is an error code.
pub struct Coded {
    pub argument: &'static str,
    pub codes: &'static [(u32, Cause, &'static str)],
    /// A symbol that tells the kernel's handler from a project's function of the same name.
    pub only_with: Option<&'static str>,
    /// For a stack overflow, the name of a second argument that is the thread, and the offset of its name's pointer.
    pub thread: Option<(&'static str, u32)>,
    /// The handler runs in an exception, raised by the code to blame. For an assertion, that is inside this function.
    pub raised_by_assertion_in: Option<&'static str>,
}

impl Profile {
    pub(super) const BLANK: Self = Self {
        name: "",
        detect: |_| Ok(None),
        thread_entries: &[],
        thread_exits: &[],
        stack_builder: None,
        folders: &[],
        files: &[],
        functions: &[],
        dead_ends: &[],
        handlers: &[],
        looping_assertion: None,
        idles_in_pend_sv: None,
        task_dispatchers: &[],
    };

    /// `path` is in lower case, and begins with and is separated by `/`.
    pub fn has_code(&self, path: &str, function: &str) -> bool {
        let starts = |name: &str, prefixes: Names| prefixes.iter().any(|prefix| name.starts_with(prefix));
        self.folders.iter().any(|folder| path.contains(folder))
            || starts(path.rsplit('/').next().unwrap_or(path), self.files) && starts(function, self.functions)
    }
}

/// ChibiOS, NuttX, µC/OS, embOS and RTIC. Their tasks are not listed, but the running one's stack ends where it should.
pub(super) const UNLISTED: Profile = Profile {
    thread_entries: &["__port_thread_start", "_port_thread_start", "nxtask_start"],
    thread_exits: &["OS_TaskReturn", "OS_TASK_Terminate", "OS_StartTask"],
    // Only RTIC's async tasks. Its hardware tasks must return, like any handler.
    task_dispatchers: &["AsyncTaskExecutor"],
    ..Profile::BLANK
};
