//! Functions that left by a tail call. They have no frame, but the compiler's records of calls can show that they ran.

use super::{CallSite, Function, Programs};

/// The longest chain of tail calls that is looked for, and how many functions the search may look at.
const MAX_CHAIN: usize = 4;
const MAX_VISITS: usize = 64;

impl Programs {
    /// The tail calls that led from the function at `called` to `reached`, the last one first. Each is given by an
    /// address within its jump. Empty unless exactly one chain is possible.
    pub fn tail_calls_between(&self, called: u32, reached: &Function) -> Vec<u32> {
        let mut search = Search { programs: self, reached: reached.entry, chain: Vec::new(), found: None, visits: 0 };
        let is_certain = called != reached.entry && search.visit(called).is_some();
        search.found.filter(|_| is_certain).unwrap_or_default().into_iter().rev().collect()
    }
}

struct Search<'a> {
    programs: &'a Programs,
    reached: u32,
    chain: Vec<u32>,
    found: Option<Vec<u32>>,
    visits: usize,
}

impl Search<'_> {
    /// Follows every tail call of the function at `entry`. `None` if there may be a second chain, or one that we cannot see.
    fn visit(&mut self, entry: u32) -> Option<()> {
        self.visits += 1;
        if entry == self.reached {
            return self.found.replace(self.chain.clone()).is_none().then_some(());
        }
        let function = self.programs.function_at(entry).filter(|it| it.entry == entry && it.lists_all_tail_calls())?;
        for call in function.calls().filter(CallSite::is_tail_call) {
            (self.chain.len() < MAX_CHAIN && self.visits < MAX_VISITS).then_some(())?;
            self.chain.push(call.address()?);
            self.visit(call.callee()?)?;
            self.chain.pop();
        }
        Some(())
    }
}
