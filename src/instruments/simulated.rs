//! The simulated pod as if on a network, but in this process.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::instruments::pod::{Dial, Pod, Wire};
use sim::Board;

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
        into.extend(self.0.lock().poll().ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn is_in_process(&self) -> bool {
        true
    }

    fn hang_up(&self) {
        self.0.lock().close();
    }
}
