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
    let total = Some(rewrites.len() as u64);
    let page_size = |session: &probe_rs::Session, rewrite: &Rewrite| {
        session.target().flash_algorithms[rewrite.sector.algorithm].flash_properties.page_size
    };
    let mut done = 0;
    for portion in rest.chunks((PORTION / largest).max(1)) {
        job.check()?;
        job.report(format!("writing {}", portion[0].sector.range.address), done, total);
        let mut pages = Vec::new();
        for rewrite in portion {
            tracing::info!(sector = %rewrite.sector.range, "programming");
            let own: Vec<_> = rewrite.pages(page_size(session, rewrite)).collect();
            // The loader erases only the sectors that it programs.
            if own.is_empty() {
                erase(session, rewrite)?;
            }
            pages.extend(own);
        }
        program(session, &pages, false)?;
        done += portion.len() as u64;
    }
    job.check()?;
    job.report(format!("writing {}", first.sector.range.address), done, total);
    tracing::info!(sector = %first.sector.range, "programming");
    let pages: Vec<_> = first.pages(page_size(session, first)).collect();
    let (lowest, others) = pages.split_at(pages.len().min(1));
    [others, lowest].into_iter().filter(|pages| !pages.is_empty()).try_for_each(|pages| program(session, pages, true))
}

fn program(session: &mut probe_rs::Session, pages: &[(u32, &[u8])], skip_erase: bool) -> Result<()> {
    let (mut loader, mut options) = (session.target().flash_loader(), DownloadOptions::default());
    options.skip_erase = skip_erase;
    pages.iter().try_for_each(|(address, page)| loader.add_data((*address).into(), page)).map_err(failure)?;
    loader.commit(session, options).map_err(failure)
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
