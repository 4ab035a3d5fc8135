//! The consoles of one live core: its reader, and the reader's view of that core.

use super::{Console, Cursor, Link, Reader};
use crate::chip::cortex_m::CoreRegister;
use crate::cortex_m::{Core, Guard, Purpose};
use crate::probe::BoardUarts;
use base::{AddressRange, Error, ErrorCode, Result};

pub struct Consoles {
    pub log: Console,
    pub reader: Reader,
    /// With no ELF, finding RTT means reading all of RAM, which waits until someone wants the console.
    pub is_wanted: bool,
    guard: Guard,
    uarts: Option<BoardUarts>,
    /// Where the log ended after the last reset that we did not ask for.
    end_of_reset_mark: Option<Cursor>,
}

impl Consoles {
    pub fn new(log: Console, reader: Reader, is_wanted: bool, guard: Guard, uarts: Option<BoardUarts>) -> Self {
        Self { log, reader, is_wanted, guard, uarts, end_of_reset_mark: None }
    }

    /// Runs `work` on the reader. From then on the console is wanted.
    pub fn with_reader<T>(
        &mut self,
        core: &mut Core,
        work: impl FnOnce(&mut Reader, &mut dyn Link) -> Result<T>,
    ) -> Result<T> {
        self.is_wanted = true;
        work(&mut self.reader, &mut CoreLink { core, guard: &self.guard, uarts: self.uarts.as_mut() })
    }

    /// Like [`Consoles::with_reader`], but does nothing while nobody wants the console.
    pub fn if_wanted<T: Default>(
        &mut self,
        core: &mut Core,
        work: impl FnOnce(&mut Reader, &mut dyn Link) -> Result<T>,
    ) -> Result<T> {
        if self.is_wanted { self.with_reader(core, work) } else { Ok(T::default()) }
    }

    pub fn drain(&mut self, core: &mut Core) -> Result<()> {
        self.if_wanted(core, |reader, link| reader.drain(link))
    }

    pub fn drain_without_search(&mut self, core: &mut Core) -> Result<()> {
        self.if_wanted(core, |reader, link| reader.drain_without_search(link))
    }

    /// Takes the output that still arrives while the debug link is down.
    pub fn poll_without_link(&mut self) {
        if let Some(uarts) = &mut self.uarts {
            self.reader.push_board_uarts(uarts.read());
        }
    }

    /// Marks a reset that we did not ask for. One that is `repeated` with no output in between is marked only once.
    pub fn after_unexpected_reset(&mut self, why: &str, repeated: bool) {
        let is_marked = repeated && self.end_of_reset_mark == Some(self.log.end());
        self.reader.after_reset(if is_marked { "" } else { why });
        self.end_of_reset_mark = Some(self.log.end());
    }
}

struct CoreLink<'a, 'core> {
    core: &'a mut Core<'core>,
    guard: &'a Guard,
    uarts: Option<&'a mut BoardUarts>,
}

impl Link for CoreLink<'_, '_> {
    fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        self.core.read(address, into)
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.core.write(self.guard.permit(address, bytes.len(), Purpose::Upkeep)?, bytes)
    }

    fn write_input(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.core.write(self.guard.permit(address, bytes.len(), Purpose::Request)?, bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.core.flush()
    }

    fn read_then_store(&mut self, runs: &[AddressRange], store: Option<(u32, u32)>) -> Result<Vec<u8>> {
        let permit = |(address, value)| self.guard.permit(address, 4, Purpose::Upkeep).map(|permit| (permit, value));
        self.core.read_then_store(runs, store.map(permit).transpose()?)
    }

    fn core_register(&mut self, number: u8) -> Result<u32> {
        self.core.register(CoreRegister::R(number))
    }

    fn set_core_register(&mut self, number: u8, value: u32) -> Result<()> {
        self.core.set_register(self.guard.permit_registers(Purpose::Upkeep)?, CoreRegister::R(number), value)
    }

    fn start_swo(&mut self, baud: u32) -> Result<()> {
        self.core.start_swo(baud)?.map_err(|cause| {
            Error::new(ErrorCode::Unsupported, format!("the probe cannot read SWO at {baud} baud: {cause}"))
        })
    }

    fn read_swo(&mut self) -> Result<Vec<u8>> {
        self.core.read_swo()
    }

    fn read_board_uarts(&mut self) -> Vec<(u8, Vec<u8>)> {
        self.uarts.as_mut().map(|uarts| uarts.read()).unwrap_or_default()
    }

    fn read_board_itm(&mut self) -> Vec<u8> {
        self.uarts.as_ref().map(|uarts| uarts.read_itm()).unwrap_or_default()
    }

    fn write_board_uart(&mut self, usart: Option<u8>, bytes: &[u8]) -> Option<Result<()>> {
        self.uarts.as_ref().map(|uarts| uarts.write(usart, bytes))
    }
}
