//! The `sim` command: serves a simulated board over TCP.

use std::io::Write;
use std::net::SocketAddr;

use crate::cli::report::Exit;
use crate::host::{Result, Settings};
use crate::sim::bench::{Pod, PodServer};
use crate::sim::{Board, Server};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve CMSIS-DAP; port 0 takes any free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:4441")]
    listen: String,
    /// How the board is built and misbehaves, such as lock-step,packet=64,no-nrst
    #[arg(long = "option", value_name = "LIST")]
    options: Vec<String>,
    /// Serve the board with its instruments as a BenchPod
    #[arg(long)]
    benchpod: bool,
}

pub fn run(args: Args, settings: Settings) -> Result<Exit> {
    let board = Board::new(settings.device.as_deref(), args.options.join(",").parse()?)?;
    let device = board.device();
    let announce = |scheme: &str, address: SocketAddr| {
        // The board is of use even if nobody reads this.
        let _ = writeln!(std::io::stdout(), "{address}");
        let _ = writeln!(std::io::stderr(), "A simulated {device} is ready: --probe {scheme}://{address}");
    };
    if args.benchpod {
        let server = PodServer::bind(Pod::new(board), &args.listen)?;
        announce("benchpod", server.address());
        server.run();
    } else {
        let server = Server::start(board, &args.listen)?;
        announce("tcp", server.address());
        server.wait();
    }
    Ok(Exit::Success)
}
