//! The sessions that an image needs on a dual-core chip: one on each core that it has code for.

use crate::firmware::image::Image;
use crate::session::{ConnectRequest, Debugger, SessionHandle, core_of};
use base::{Job, Result};

/// Opens those that are missing beside `handle`, and returns the one for the image's first file. That one's console
/// shows the other core's lines too. `like` gives new sessions their ELF files and console options.
pub fn open_for(
    debugger: &Debugger,
    handle: &SessionHandle,
    image: &Image,
    like: &ConnectRequest,
    job: &Job,
) -> Result<SessionHandle> {
    let mut sessions = Vec::<SessionHandle>::new();
    for file in image.files() {
        let index = core_of(file, handle.chip()).unwrap_or(handle.chip().core_index());
        if sessions.iter().all(|session| session.chip().core_index() != index) {
            let request = ConnectRequest { core: Some(index.to_string()), ..like.clone() };
            sessions.push(debugger.session_on_core(handle, request, job)?);
        }
    }
    if let [main, other] = &sessions[..] {
        main.console().include(other.console(), [main, other].map(|it| it.chip().core().name.clone()));
    }
    Ok(sessions.swap_remove(0))
}
