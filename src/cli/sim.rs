//! The `sim` command: serves a simulated board over TCP.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use crate::cli::report::Exit;
use crate::settings::Settings;
use base::{Result, text};
use sim::instruments::{Pod, PodServer};
use sim::{Board, Server, Uart};

const TERMINAL_POLL: Duration = Duration::from_millis(20);
const REPORT_POLL: Duration = Duration::from_millis(500);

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
    /// Join the board's serial ports to standard input and output
    #[arg(long)]
    terminal: bool,
}

pub fn run(args: Args, settings: Settings) -> Result<Exit> {
    serve(&args, &settings).map_err(crate::probe::simulated::refusal)
}

fn serve(args: &Args, settings: &Settings) -> Result<Exit, sim::Error> {
    // Like any board, it has an ID of its own, by which an unfinished flash is found again through any probe.
    let serial = format!("serial={}", getrandom::u32().unwrap_or_else(|_| std::process::id()));
    let board = Board::new(settings.device.as_deref(), [&[serial], &args.options[..]].concat().join(",").parse()?)?;
    let device = board.device();
    let watched = board.clone();
    let terminal = if args.terminal { Some((board.uart(None)?, board.uart(None)?)) } else { None };
    let announce = |scheme: &str, address: SocketAddr| {
        // The board is of use even if nobody reads this.
        let _ = writeln!(io::stdout(), "{address}");
        let _ = writeln!(io::stderr(), "A simulated {device} is ready: --probe {scheme}://{address}");
        thread::spawn(move || report_unmodelled(&watched));
        if let Some((output, input)) = terminal {
            thread::spawn(move || show_output(output));
            thread::spawn(move || forward_input(&input));
        }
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

/// A debugger at the other end of a socket cannot ask what the simulator lacks, so it is said here.
fn report_unmodelled(board: &Board) {
    let mut reported = BTreeSet::new();
    loop {
        thread::sleep(REPORT_POLL);
        for used in board.observations().unmodelled.into_iter().filter(|used| reported.insert(used.gap)) {
            let _ = writeln!(io::stderr(), "Not modelled: {} (at {:#010x})", used.gap, used.address);
        }
    }
}

fn show_output(mut uart: Uart) -> io::Result<()> {
    loop {
        thread::sleep(TERMINAL_POLL);
        write!(io::stdout(), "{}", text::for_terminal(&String::from_utf8_lossy(&uart.read())))?;
        io::stdout().flush()?;
    }
}

fn forward_input(uart: &Uart) -> io::Result<()> {
    let mut input = io::stdin().lock();
    while let bytes @ [_, ..] = input.fill_buf()? {
        // Input waits until the firmware listens.
        match uart.write(bytes) {
            0 => thread::sleep(TERMINAL_POLL),
            taken => input.consume(taken),
        }
    }
    Ok(())
}
