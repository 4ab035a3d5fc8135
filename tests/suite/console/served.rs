//! A simulated board that this test can see into, served over TCP to the programs under test.

use std::path::Path;

use serde_json::json;
use sim::{Board, Server};

use crate::support::Client;

pub struct Served {
    pub board: Board,
    pub probe: String,
    _server: Server,
}

impl Served {
    pub fn blank(device: &str) -> Self {
        let board = Board::new(Some(device), Default::default()).unwrap();
        let server = Server::start(board.clone(), "127.0.0.1:0").unwrap();
        Self { board, probe: format!("tcp://{}", server.address()), _server: server }
    }

    /// Running `image`, with no debugger attached.
    pub fn running(device: &str, image: &Path) -> Self {
        let served = Self::blank(device);
        let mut client = served.client(&[]);
        assert_eq!(client.call("flash_program", json!({"file": image, "confirm": true}))["ok"], true);
        client.close();
        served
    }

    pub fn client(&self, flags: &[&str]) -> Client {
        Client::builder().args(&["--probe", &self.probe]).args(flags).start()
    }
}
