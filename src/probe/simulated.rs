//! The simulated boards of this process. They outlive sessions, as a board on a desk does.

use parking_lot::Mutex;

use crate::chip::Chip;
use crate::limits;
use base::{Error, ErrorCode, Result};
use sim::{Board, Options};

/// Each board with the probe name that it was made for. Of those that share a name, the last is plugged in.
static BOARDS: Mutex<Vec<(String, Board)>> = Mutex::new(Vec::new());

/// The board behind the probe `name`. Naming another `device` swaps boards; the old one keeps its flash.
pub fn board(name: &str, device: Option<&str>) -> Result<Board> {
    let device = device.map(part_meant);
    let device = device.as_deref();
    let mut boards = BOARDS.lock();
    let plugged_in = boards.iter().rfind(|(known, _)| known == name).map(|(_, board)| board.clone());
    if let Some(board) = plugged_in.as_ref().filter(|board| device.is_none_or(|device| device == board.device())) {
        return Ok(board.clone());
    }
    let mut wanted = Board::new(device, options_of(name)?).map_err(refusal)?;
    wanted.expect_waits();
    match boards.iter().position(|(known, board)| known == name && board.device() == wanted.device()) {
        Some(index) => wanted = boards.remove(index).1,
        None if boards.len() >= limits::MAX_SIMULATED_BOARDS => {
            let message = format!("this process already has {} simulated boards", boards.len());
            return Err(Error::new(ErrorCode::LimitExceeded, message).hint("Use one of them, or restart the server."));
        }
        None => {}
    }
    if let Some(old) = plugged_in.filter(|old| old.device() != wanted.device()) {
        old.set_power(false);
        wanted.set_power(true);
    }
    boards.push((name.into(), wanted.clone()));
    Ok(wanted)
}

/// The part that a board or an order code means. Of several that a name fits, it is the fullest.
pub fn part_meant(device: &str) -> String {
    Chip::named(device).ok().and_then(|chip| chip.part()).map_or_else(|| device.into(), |part| format!("STM32{part}"))
}

/// The board behind the probe `name`, if one has been made.
pub fn plugged_in(name: &str) -> Option<Board> {
    BOARDS.lock().iter().rfind(|(known, _)| known == name).map(|(_, board)| board.clone())
}

/// Takes away the boards behind the probe `name`, flash and all.
pub fn discard(name: &str) {
    BOARDS.lock().retain(|(known, _)| known != name);
}

fn options_of(name: &str) -> Result<Options> {
    let unlabelled = name.split_once('#').map_or(name, |(before, _)| before);
    unlabelled.split_once(':').map_or_else(|| Ok(Options::default()), |(_, options)| options.parse().map_err(refusal))
}

/// Gives one of the simulator's errors its code.
pub fn refusal(cause: sim::Error) -> Error {
    let code = match cause {
        sim::Error::UnknownDevice(_) => ErrorCode::UnknownDevice,
        sim::Error::UnknownSerialPort { .. } => ErrorCode::ConsoleUnavailable,
        sim::Error::DoesNotFitFlash { .. } => ErrorCode::InvalidImage,
        sim::Error::CannotStartThread(_) => ErrorCode::Internal,
        sim::Error::ReplayDiverged(_) => ErrorCode::Unsupported,
        sim::Error::ReplayAbandoned => ErrorCode::Cancelled,
        _ => ErrorCode::InvalidArgument,
    };
    let error = Error::new(code, cause.to_string()).hint(cause.hint().unwrap_or_else(|| code.hint().into()));
    if let sim::Error::UnknownOption(name) = &cause { error.suggest(name, sim::option_names()) } else { error }
}
