//! The console's view of a live core.

use std::sync::Arc;
use std::time::Duration;

use probe_rs::architecture::arm::SwoConfig;

use crate::chip::cortex_m::CoreRegister;
use crate::console::Link;
use crate::cortex_m::Core;
use crate::instruments::pod::Pod;
use crate::probe::Claim;
use base::{AddressRange, Error, ErrorCode, Job, Result};
use sim::{Board, Uart};

/// The UARTs that come with the probe: a simulated board's, by number, or a pod's.
pub struct BoardUarts {
    /// With how much of what it has received has been read.
    pod: Option<(Arc<Pod>, u64)>,
    uarts: Vec<(u8, Uart)>,
    every: Option<Uart>,
}

impl BoardUarts {
    pub fn of(claim: &Claim) -> Option<Self> {
        let of_pod =
            |pod: &Arc<Pod>| Self { pod: Some((pod.clone(), pod.uart().end())), uarts: Vec::new(), every: None };
        claim.board().map(Self::of_board).or(claim.pod().map(of_pod))
    }

    fn of_board(board: &Board) -> Self {
        let open = |number: u8| {
            let mut uart =
                ["USART", "UART"].iter().find_map(|kind| board.uart(Some(&format!("{kind}{number}"))).ok())?;
            // A serial port does not replay what was sent before it was opened.
            uart.skip_to_end();
            Some((number, uart))
        };
        Self { pod: None, uarts: (1..=8).filter_map(open).collect(), every: board.uart(None).ok() }
    }
}

pub struct ConsoleLink<'a> {
    pub core: &'a mut Core,
    pub uarts: Option<&'a mut BoardUarts>,
}

impl Link for ConsoleLink<'_> {
    fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        self.core.read(address, into)
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.core.write(address, bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.core.flush()
    }

    fn read_then_store(&mut self, runs: &[AddressRange], store: Option<(u32, u32)>) -> Result<Vec<u8>> {
        self.core.read_then_store(runs, store)
    }

    fn core_register(&mut self, number: u8) -> Result<u32> {
        self.core.register(CoreRegister::R(number))
    }

    fn set_core_register(&mut self, number: u8, value: u32) -> Result<()> {
        self.core.set_register(CoreRegister::R(number), value)
    }

    fn start_swo(&mut self, baud: u32) -> Result<()> {
        let config = SwoConfig::new(baud).set_baud(baud).set_mode_uart();
        match self.core.port.with_interface(|interface| Ok(interface.enable_swo(&config)))? {
            Ok(()) => Ok(()),
            Err(cause) => {
                Err(Error::new(ErrorCode::Unsupported, format!("the probe cannot read SWO at {baud} baud: {cause}")))
            }
        }
    }

    fn read_swo(&mut self) -> Result<Vec<u8>> {
        self.core.port.with_interface(|interface| {
            // An ST-Link returns at once when it has nothing, and loses its data if the transfer times out. The other
            // probes wait the time out.
            let is_st_link = interface.try_dap_probe().is_none();
            interface.read_swo_timeout(Duration::from_millis(if is_st_link { 200 } else { 1 }))
        })
    }

    fn read_board_uarts(&mut self) -> Vec<(u8, Vec<u8>)> {
        if let Some((pod, place)) = self.uarts.as_mut().and_then(|board| board.pod.as_mut()) {
            let (start, bytes) = pod.uart().since(*place);
            *place = start + bytes.len() as u64;
            return vec![(0, bytes)];
        }
        let read = |(number, uart): &mut (u8, Uart)| match (uart.read(), uart.take_dropped()) {
            (bytes, lost) if lost == 0 || bytes.is_empty() => (*number, bytes),
            (bytes, lost) => (*number, [format!("\n[up to {lost} bytes were lost]\n").into_bytes(), bytes].concat()),
        };
        self.uarts.iter_mut().flat_map(|board| &mut board.uarts).map(read).collect()
    }

    fn write_board_uart(&mut self, usart: Option<u8>, bytes: &[u8]) -> Option<Result<()>> {
        let board = self.uarts.as_ref()?;
        if let Some((pod, _)) = &board.pod {
            return Some(pod.commands(&Job::default()).write_uart(bytes));
        }
        let uart = match usart {
            Some(wanted) => board.uarts.iter().find(|(number, _)| *number == wanted).map(|(_, uart)| uart),
            None => board.every.as_ref(),
        };
        Some(match uart.map(|uart| uart.write(bytes)) {
            Some(taken) if taken == bytes.len() => Ok(()),
            Some(taken) => Err(Error::new(ErrorCode::ConsoleUnavailable, format!("the USART took only {taken} bytes"))
                .hint("Its receiver may be off, or its RX pin not routed: see peripheral_check.")),
            None => Err(Error::new(ErrorCode::ConsoleUnavailable, "the simulated chip has no such USART")),
        })
    }
}
