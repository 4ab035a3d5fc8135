//! The simulated board's checks for mistakes that do not crash.

use sim::Board;
pub use sim::checks::*;

pub struct Checks(pub(super) Board);

impl Checks {
    /// The first core should be halted at its reset vector.
    pub fn start(&self, program: Program) {
        self.0.start_checks(program);
    }

    /// Runs all since the debugger's last reset again, on a copy and with the checks, for as long as `goes_on` allows.
    /// Gives what they found, and whether they reached the end. `None` if the start is no longer kept.
    pub fn replay(&self, program: Program, goes_on: &dyn Fn() -> bool) -> Option<(Vec<Finding>, bool)> {
        self.0.past().check(program, goes_on)
    }

    pub fn stop(&self) {
        self.0.stop_checks();
    }

    /// Those since the debugger last reset the chip, oldest first. `None` unless the checks are on.
    pub fn findings(&self) -> Option<Vec<Finding>> {
        self.0.findings()
    }
}
