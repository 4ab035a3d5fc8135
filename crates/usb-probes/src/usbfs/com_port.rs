//! A probe's virtual COM port: a pseudo-terminal, wired to the board's serial ports.

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use serialport::{SerialPort, TTYPort};
use sim::Board;

const REST: Duration = Duration::from_millis(4);

pub struct ComPort {
    pub path: String,
    /// Dropping it ends the thread, which hangs up.
    _alive: Sender<()>,
}

impl ComPort {
    pub fn open(board: &Board) -> io::Result<ComPort> {
        let (mut near, far) = TTYPort::pair()?;
        let path = far.name().ok_or_else(|| io::Error::other("the terminal has no name"))?;
        drop(far);
        near.set_timeout(Duration::ZERO)?;
        let mut uart = board.uart(None).map_err(|cause| io::Error::other(cause.to_string()))?;
        uart.skip_to_end();
        let (alive, dropped) = mpsc::channel();
        std::thread::Builder::new().name("COM port".into()).spawn(move || {
            let mut typed = [0; 256];
            while dropped.recv_timeout(REST) == Err(RecvTimeoutError::Timeout) {
                uart.set_baud(near.baud_rate().ok());
                if let Ok(count @ 1..) = near.read(&mut typed) {
                    uart.write(&typed[..count]);
                }
                // This fails while no program has the port open or reads it, and the bytes are lost, as a probe's are.
                let _ = near.write_all(&uart.read());
            }
        })?;
        Ok(ComPort { path, _alive: alive })
    }
}
