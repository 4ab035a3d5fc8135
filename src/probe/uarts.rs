//! The UARTs that come with a probe: a simulated board's, by number, or a pod's.

use std::sync::Arc;

use super::Claim;
use crate::instruments::pod::Pod;
use base::{Error, ErrorCode, Job, Means, Result};
use sim::{Board, Uart};

/// A USART or UART has its own number, and these follow: LPUART1 is one more than the first.
pub const LOW_POWER_UARTS: u8 = 100;
pub const USB_SERIAL: u8 = 200;

fn number_of(port: &str) -> Option<u8> {
    let stem = port.trim_end_matches(|letter: char| letter.is_ascii_digit());
    match stem {
        "USB" => Some(USB_SERIAL),
        "LPUART" => LOW_POWER_UARTS.checked_add(port[stem.len()..].parse().ok()?),
        _ => port[stem.len()..].parse().ok(),
    }
}

pub struct BoardUarts {
    /// With the number of received bytes that have been read.
    pod: Option<(Arc<Pod>, u64)>,
    uarts: Vec<(u8, Uart)>,
    every: Option<Uart>,
    board: Option<Board>,
}

impl BoardUarts {
    pub fn of(claim: &Claim) -> Option<Self> {
        let of_pod = |pod: &Arc<Pod>| Self {
            pod: Some((pod.clone(), pod.uart().end())),
            uarts: Vec::new(),
            every: None,
            board: None,
        };
        claim.board().map(Self::of_board).or(claim.pod().map(of_pod))
    }

    fn of_board(board: &Board) -> Self {
        let open = |name: &str| {
            let (number, mut uart) = (number_of(name)?, board.uart(Some(name)).ok()?);
            // A serial port does not replay what was sent before it was opened.
            uart.skip_to_end();
            Some((number, uart))
        };
        Self {
            pod: None,
            uarts: board.serial_ports().into_iter().filter_map(open).collect(),
            every: board.uart(None).ok(),
            board: Some(board.clone()),
        }
    }

    /// What each UART has received, by its number. A pod's is number 0.
    pub fn read(&mut self) -> Vec<(u8, Vec<u8>)> {
        if let Some((pod, place)) = &mut self.pod {
            let (start, bytes) = pod.uart().since(*place);
            *place = start + bytes.len() as u64;
            return vec![(0, bytes)];
        }
        let read = |(number, uart): &mut (u8, Uart)| match (uart.read(), uart.take_dropped()) {
            (bytes, lost) if lost == 0 || bytes.is_empty() => (*number, bytes),
            (bytes, lost) => (*number, [format!("\n[up to {lost} bytes were lost]\n").into_bytes(), bytes].concat()),
        };
        self.uarts.iter_mut().map(read).collect()
    }

    /// The packets that a simulated board's ITM has sent.
    pub fn read_itm(&self) -> Vec<u8> {
        self.board.as_ref().map(Board::take_itm).unwrap_or_default()
    }

    /// Sends to a USART, by default the console's.
    pub fn write(&self, usart: Option<u8>, bytes: &[u8]) -> Result<()> {
        if let Some((pod, _)) = &self.pod {
            return pod.commands(&Job::default()).write_uart(bytes);
        }
        let uart = match usart {
            Some(wanted) => self.uarts.iter().find(|(number, _)| *number == wanted).map(|(_, uart)| uart),
            None => self.every.as_ref(),
        };
        match uart.map(|uart| uart.write(bytes)) {
            Some(taken) if taken == bytes.len() => Ok(()),
            Some(taken) => Err(Error::new(ErrorCode::ConsoleUnavailable, format!("the USART took only {taken} bytes"))
                .hint_by(
                    Means::CheckPeripherals,
                    "Its receiver may be off, or its RX pin not routed. Check its setup.",
                )),
            None => Err(Error::new(ErrorCode::ConsoleUnavailable, "the simulated chip has no such USART")),
        }
    }
}
