//! The `sim` command: serves a simulated board over TCP.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::thread;
use std::time::Duration;

use crate::cli::report::Exit;
use crate::probe::Simulator;
use crate::probe::served::{Served, Terminal};
use crate::settings::Settings;
use base::{Result, text};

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
    /// The pod's protocol: 1 as in firmware 3.9, or 2 as in firmware 4
    #[arg(long, value_name = "LEVEL", default_value = "1", requires = "benchpod", value_parser = clap::value_parser!(u8).range(1..=2))]
    pod_level: u8,
    /// Join the board's serial ports to standard input and output
    #[arg(long)]
    terminal: bool,
}

pub fn run(args: Args, settings: Settings) -> Result<Exit> {
    // Like any board, it has an ID of its own, by which an unfinished flash is found again through any probe.
    let serial = format!("serial={}", getrandom::u32().unwrap_or_else(|_| std::process::id()));
    let options = [&[serial], &args.options[..]].concat().join(",");
    let served =
        Served::new(settings.device.as_deref(), &options, &args.listen, args.benchpod.then_some(args.pod_level))?;
    let terminal = if args.terminal { Some((served.terminal()?, served.terminal()?)) } else { None };
    let (board, address, scheme) =
        (served.simulator(), served.address(), if args.benchpod { "benchpod" } else { "tcp" });
    // The board keeps serving even if standard output is closed.
    let _ = writeln!(io::stdout(), "{address}");
    let _ = writeln!(io::stderr(), "A simulated {} is ready: --probe {scheme}://{address}", board.device());
    thread::spawn(move || report_unmodelled(&*board));
    if let Some((output, input)) = terminal {
        thread::spawn(move || show_output(output));
        thread::spawn(move || forward_input(&input));
    }
    served.serve();
    Ok(Exit::Success)
}

/// A debugger at the other end of a socket cannot ask what the simulator lacks, so it is said here.
fn report_unmodelled(board: &dyn Simulator) {
    let mut reported = BTreeSet::new();
    loop {
        thread::sleep(REPORT_POLL);
        for used in board.observations().unmodelled.into_iter().filter(|used| reported.insert(used.gap)) {
            let _ = writeln!(io::stderr(), "Not modelled: {} (at {:#010x})", used.gap, used.address);
        }
    }
}

fn show_output(mut uart: Terminal) -> io::Result<()> {
    loop {
        thread::sleep(TERMINAL_POLL);
        write!(io::stdout(), "{}", text::for_terminal(&String::from_utf8_lossy(&uart.read())))?;
        io::stdout().flush()?;
    }
}

fn forward_input(uart: &Terminal) -> io::Result<()> {
    let mut input = io::stdin().lock();
    while let bytes @ [_, ..] = input.fill_buf()? {
        // Input is held until the firmware enables its receiver.
        match uart.write(bytes) {
            0 => thread::sleep(TERMINAL_POLL),
            taken => input.consume(taken),
        }
    }
    Ok(())
}
