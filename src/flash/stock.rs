//! Flashing with probe-rs's own loader: for `--conservative`, and for algorithms that need more than plain calls.

use probe_rs::Permissions;
use probe_rs::config::Target;
use probe_rs::flashing::{self, DownloadOptions, FlashError, FlashProgress};

use super::loader::{Lender, Loader};
use super::sectors::Rewrite;
use crate::probe::{LinkError, link_error};
use base::{Error, ErrorCode, Job, Result};

/// The loader cannot be stopped, so it gets whole sectors in portions of about this size.
const PORTION: usize = 16 * 1024;

pub struct Stock(pub Target);

impl Loader for Stock {
    fn write(&mut self, link: &mut dyn Lender, rewrites: &[Rewrite], job: &Job) -> Result<()> {
        // probe-rs's loader needs the probe to itself.
        link.with_probe(&mut |probe| {
            let mut session =
                probe.attach(self.0.clone(), Permissions::default()).map_err(|cause| link_error(&cause))?;
            write(&mut session, rewrites, job)
        })
    }
}

fn write(session: &mut probe_rs::Session, rewrites: &[Rewrite], job: &Job) -> Result<()> {
    let [first, rest @ ..] = rewrites else { return Ok(()) };
    erase(session, first)?;
    let largest = rest.iter().map(|rewrite| rewrite.contents.len()).max().unwrap_or(PORTION);
    let mut done = 0;
    for portion in rest.chunks((PORTION / largest).max(1)).chain([&rewrites[..1]]) {
        job.check()?;
        job.report(format!("writing {}", portion[0].sector.range.address), done, Some(rewrites.len() as u64));
        let (mut loader, mut options) = (session.target().flash_loader(), DownloadOptions::default());
        options.skip_erase = portion[0].sector == first.sector;
        for rewrite in portion {
            let page_size = session.target().flash_algorithms[rewrite.sector.algorithm].flash_properties.page_size;
            if !options.skip_erase && rewrite.pages(page_size).next().is_none() {
                erase(session, rewrite)?;
            }
            rewrite
                .pages(page_size)
                .try_for_each(|(address, page)| loader.add_data(address.into(), page))
                .map_err(failure)?;
        }
        loader.commit(session, options).map_err(failure)?;
        done += portion.len() as u64;
    }
    Ok(())
}

fn erase(session: &mut probe_rs::Session, rewrite: &Rewrite) -> Result<()> {
    let range = rewrite.sector.range;
    flashing::erase(session, &mut FlashProgress::empty(), range.start().into(), range.end(), false).map_err(failure)
}

fn failure(cause: FlashError) -> Error {
    tracing::info!(?cause, "probe-rs's loader failed");
    match LinkError::of(&cause) {
        LinkError::ProbeLost => link_error(&cause),
        _ => Error::new(ErrorCode::FlashFailed, format!("probe-rs's loader failed: {cause}")),
    }
}
