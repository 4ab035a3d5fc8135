//! Memory operations above probe-rs's driver, which is what a USB probe pays for: ours, and stock probe-rs's.
//!
//! Flash is busy for only a hundredth of its real time here, since stock probe-rs polls it without a pause.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::Job;
use probe_rs::flashing::DownloadOptions;
use probe_rs::probe::Probe;
use probe_rs::{InstructionSet, Permissions};
use probe_rs_debug::stack_frame::StackFrameInfo;
use probe_rs_debug::{DebugInfo, DebugRegisters, SteppingMode, exception_handler_for_core};
use serde_json::json;
use sim::Board;
use stm32_mcp::internals::mcp::{Call, Toolbox};
use stm32_mcp::internals::probe::{dap, simulated};
use stm32_mcp::internals::settings::{Savings, Settings};

use super::contenders::Ours;
use super::{Action, DEVICE, FLASH, binary, first_call};
use crate::support::image;

/// Counts the memory operations in a stream of packets: each sets the address, unless it continues a block.
struct Counting {
    board: Board,
    operations: Arc<AtomicU64>,
    next_address: u32,
}

impl dap::Transport for Counting {
    fn exchange(&mut self, request: &[u8]) -> std::io::Result<Vec<u8>> {
        const TRANSFER: u8 = 0x05;
        const WRITE_TAR: u8 = 0x05;
        const DRW: u8 = 0x0D;
        let mut rest = if request[0] == TRANSFER { &request[3..] } else { &[] };
        while let Some(kind) = rest.split_off_first() {
            let word = rest.split_off(..if kind & 2 == 0 { 4 } else { 0 }).unwrap();
            if *kind == WRITE_TAR {
                let address = u32::from_le_bytes(word.try_into().unwrap());
                let continues = address == self.next_address && address % 1024 == 0;
                self.operations.fetch_add(u64::from(!continues), Ordering::Relaxed);
                self.next_address = address;
            } else if kind & !2 == DRW {
                self.next_address += 4;
            }
        }
        dap::Transport::exchange(&mut self.board, request)
    }
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let (small, first_call, job) = (binary(folder.path(), 64, None), first_call(), Job::default());
    let mut settings =
        Settings { probes: vec!["sim".into()], savings: Savings::AboveDriver, ..Settings::from_environment().unwrap() };
    settings.roots.allow(folder.path());
    let toolbox = Toolbox::new(settings);
    let call = |tool: &str, arguments| Toolbox::run(&Call::new(&toolbox, job.clone(), None), tool, arguments).unwrap();
    let ours = |action: Action| {
        let count =
            || toolbox.debugger.session(None).unwrap().inspect(&job, |session| session.driver_operations()).unwrap();
        let before = count();
        Ours::calls(action).into_iter().for_each(|(tool, arguments)| drop(call(tool, arguments)));
        count() - before
    };

    let operations = Arc::new(AtomicU64::new(0));
    let stock = |board: Board, work: &dyn Fn(&mut probe_rs::Session)| {
        let client =
            dap::Client::open(Box::new(Counting { board, operations: operations.clone(), next_address: 0 })).unwrap();
        let mut session = Probe::new(dap::Driver::new(client)).attach(DEVICE, Permissions::default()).unwrap();
        operations.store(0, Ordering::Relaxed);
        work(&mut session);
        operations.load(Ordering::Relaxed)
    };
    // We take the core to its place, and stock probe-rs finds it halted there.
    let stock_at = |place: [&str; 2], work: &dyn Fn(&mut probe_rs::Session)| {
        let place = Action::RunTo(place[0], place[1]);
        ours(place);
        call("debug_disconnect", json!({"leave_halted": true}));
        let count = stock(simulated::board("sim", None).unwrap(), work);
        call("debug_connect", json!({"elf_path": image("counter")}));
        ours(place);
        count
    };

    println!("| Memory operations above the driver | stm32-mcp | Stock probe-rs |\n|---|---|---|");
    call("debug_connect", json!({"device": DEVICE}));
    let flashing = stock(Board::new(Some(DEVICE), Default::default()).unwrap(), &|session| {
        let (mut loader, mut options) = (session.target().flash_loader(), DownloadOptions::default());
        options.verify = true;
        loader.add_data(FLASH.into(), &std::fs::read(&small).unwrap()).unwrap();
        loader.commit(session, options).unwrap();
    });
    println!("| Flash and verify 64 KiB | {} | {flashing} |", ours(Action::Flash(&small)));

    call("firmware_run", json!({"file": image("counter"), "until": "count 2", "confirm": true}));
    let debug_info = DebugInfo::from_file(image("counter")).unwrap();
    let unwinding = stock_at(["factorial", "n == 1"], &|session| {
        let mut core = session.core(0).unwrap();
        let (registers, handler) = (DebugRegisters::from_core(&mut core), exception_handler_for_core(core.core_type()));
        for frame in &mut debug_info.unwind(&mut core, registers, &*handler, Some(InstructionSet::Thumb2), 6).unwrap() {
            let info = StackFrameInfo {
                registers: &frame.registers,
                frame_base: frame.frame_base,
                canonical_frame_address: frame.canonical_frame_address,
            };
            frame
                .local_variables
                .iter_mut()
                .for_each(|locals| locals.recurse_deferred_variables(&debug_info, &mut core, 3, info));
        }
    });
    // A condition has made us read the registers already. A step forgets them, so that both sides pay for them.
    ours(Action::StepInstruction);
    println!("| Backtrace of 6 frames with locals | {} | {unwinding} |", ours(Action::Backtrace));

    let stepping = stock_at([&first_call, ""], &|session| {
        let mut core = session.core(0).unwrap();
        SteppingMode::OverStatement.step(&mut core, Some(&debug_info)).unwrap();
        core.wait_for_core_halted(Duration::from_secs(1)).unwrap();
    });
    println!("| Step over a line | {} | {stepping} |", ours(Action::StepOver));
}
