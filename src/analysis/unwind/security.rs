//! Following a stack between TrustZone's two security states, each of which has its own two stack pointers
//! (Armv8-M Architecture Reference Manual, chapter B3).

use super::{End, ExcReturn, Exception, Frame, Machine};
use crate::analysis::value::Slot;
use crate::chip::cortex_m::{Banked, CoreRegister, Security};
use base::Result;

/// What `blxns` leaves in the link register, apart from bit 0.
const RETURN_TO_SECURE_CALLER: u32 = 0xFEFF_FFFE;
const SELECTS_PROCESS_STACK: u32 = 1 << 1;

/// What the frames passed so far say of each state's stacks. Where they say nothing, the core's registers still hold.
#[derive(Clone, Copy, Default)]
pub struct Banks {
    /// Known once the walk has crossed.
    current: Option<Security>,
    /// By state, then main and process.
    pointers: [[Option<u32>; 2]; 2],
    /// CONTROL.SPSEL, by state.
    selects_process: [Option<bool>; 2],
    /// The walk is of a task that does not run, so the core's stack pointers are another's.
    is_switched_out: bool,
}

impl Banks {
    /// For a task that does not run, of which only one state's stack is known.
    pub fn of_task() -> Self {
        Self { selects_process: [Some(true); 2], is_switched_out: true, ..Self::default() }
    }

    /// The same for a task that stopped in `state`, and whose stack in the other state ends at `other_sp`.
    pub fn of_task_in(state: Security, other_sp: u32) -> Self {
        let mut banks = Self { current: Some(state), ..Self::of_task() };
        banks.pointers[state.other() as usize][1] = Some(other_sp);
        banks
    }

    /// Where the frame that a handler interrupted lies, and `exc_return` with that stack named in it.
    pub(super) fn leave_handler(
        &mut self,
        machine: &mut Machine,
        entry: &Frame,
        exc_return: ExcReturn,
    ) -> Result<Result<(u32, ExcReturn), End>> {
        // The bit is that of the handler's state, so it tells nothing of a frame in the other.
        let (handler, process) = (exc_return.handler_state(), exc_return.uses_process_stack());
        self.selects_process[handler as usize] = Some(process);
        if exc_return.crosses_security_state() {
            self.pointers[handler as usize][0] = entry.sp();
            let entered = self.enter(machine, exc_return.frame_state(), exc_return.returns_to_thread())?;
            return Ok(entered.map(|(sp, process)| (sp, exc_return.on_stack(process))).ok_or(End::OtherSecurityState));
        }
        let sp = match self.current {
            _ if !process => entry.sp(),
            Some(state) => self.pointer(machine, state, true)?,
            None => machine.register(CoreRegister::Psp)?,
        };
        Ok(sp.map(|sp| (sp, exc_return)).ok_or(End::ReturnAddressLost))
    }

    /// The caller of a function that began in the state `entry`, on whichever side of the boundary it is.
    pub(super) fn leave_function(&mut self, machine: &mut Machine, mut entry: Frame) -> Result<Result<Frame, End>> {
        let callee = match entry.lr() {
            Some(link) if link & !1 == RETURN_TO_SECURE_CALLER => Security::NonSecure,
            Some(link) if self.came_through_gateway(machine, &entry, link)? => Security::Secure,
            _ => return entry.into_caller(machine),
        };
        let in_thread = entry.exception == Exception::THREAD;
        let own = self.uses_process_stack(machine, callee, in_thread)?;
        let (Some(own), Some((mut sp, _))) = (own, self.enter(machine, callee.other(), in_thread)?) else {
            return Ok(Err(End::OtherSecurityState));
        };
        self.pointers[callee as usize][usize::from(own)] = entry.sp();
        entry.registers.core[14] = if callee == Security::Secure {
            entry.lr().map(|link| Slot::computed(link | 1))
        } else {
            // `blxns` hides the return address and the exception number on the Secure stack.
            let Some(&[link, status]) = machine.words(sp, 2)?.as_deref() else {
                return Ok(Err(End::StackUnreadable(sp)));
            };
            (entry.exception, sp) = (Exception::from_xpsr(status), sp + 8);
            Some(Slot::computed(link))
        };
        entry.registers.core[13] = Some(Slot::computed(sp));
        entry.into_caller(machine)
    }

    /// `sg` clears bit 0 of a Non-secure caller's return address. One in the callee's own image is just corrupt.
    fn came_through_gateway(&self, machine: &mut Machine, entry: &Frame, link: u32) -> Result<bool> {
        let image = |address| machine.programs.program_at(address).map(|program| program.path());
        if link & 1 != 0 || image(link).is_some() && image(link) == image(entry.lookup_pc()) {
            return Ok(false);
        }
        let state = if self.current.is_some() { self.current } else { machine.security()? };
        Ok(state == Some(Security::Secure) && machine.call_before(link | 1)?.is_some())
    }

    /// Crosses to `state`. Gives its stack pointer, and whether that is the process stack's.
    fn enter(&mut self, machine: &mut Machine, state: Security, in_thread: bool) -> Result<Option<(u32, bool)>> {
        self.current = Some(state);
        let Some(process) = self.uses_process_stack(machine, state, in_thread)? else { return Ok(None) };
        Ok(self.pointer(machine, state, process)?.map(|sp| (sp, process)))
    }

    fn uses_process_stack(&self, machine: &mut Machine, state: Security, in_thread: bool) -> Result<Option<bool>> {
        match self.selects_process[state as usize] {
            _ if !in_thread => Ok(Some(false)),
            None => Ok(machine
                .register(CoreRegister::Of(state, Banked::Control))?
                .map(|control| control & SELECTS_PROCESS_STACK != 0)),
            known => Ok(known),
        }
    }

    fn pointer(&self, machine: &mut Machine, state: Security, process: bool) -> Result<Option<u32>> {
        match self.pointers[state as usize][usize::from(process)] {
            None if self.is_switched_out => Ok(None),
            None => machine.register(CoreRegister::Of(state, if process { Banked::Psp } else { Banked::Msp })),
            known => Ok(known),
        }
    }
}
