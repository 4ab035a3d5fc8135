//! The simulated pod as if on a network, but in this process.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::instruments::pod::{Dial, Pod, Wire};
use sim::Board;

/// How often an open UART is looked at.
const IDLE_SLICE: Duration = Duration::from_millis(5);

pub fn pod(board: Board) -> Arc<Pod> {
    Pod::over("sim", Box::new(InProcess(sim::instruments::Pod::new(board))))
}

struct InProcess(sim::instruments::Pod);

impl Dial for InProcess {
    fn dial(&self) -> io::Result<Arc<dyn Wire>> {
        Ok(Arc::new(Pipe(Mutex::new(self.0.connect()))))
    }
}

struct Pipe(Mutex<sim::instruments::Connection>);

impl Wire for Pipe {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().receive(bytes);
        Ok(())
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let mut connection = self.0.lock();
        let bytes = connection.poll().ok_or(io::ErrorKind::UnexpectedEof)?;
        if bytes.is_empty() && !connection.is_working() {
            drop(connection);
            std::thread::sleep(IDLE_SLICE);
        }
        into.extend(bytes);
        Ok(())
    }

    fn hang_up(&self) {
        self.0.lock().close();
    }
}
