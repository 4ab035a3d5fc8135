//! Flashing with probe-rs's own loader: for `--conservative`, and for algorithms that need more than plain calls.

use probe_rs::Permissions;
use probe_rs::config::Target;
use probe_rs::flashing::{self, DownloadOptions, FlashError, FlashProgress};

use super::sectors::Rewrite;
use crate::debug::Session;
use crate::host::{Error, ErrorCode, Job, Result};
use crate::probe::link_error;

/// The loader cannot be stopped, so it gets whole sectors in portions of about this size.
const PORTION: usize = 32 * 1024;

impl Session {
    pub(super) fn write_with_probe_rs(&mut self, target: Target, rewrites: &[Rewrite], job: &Job) -> Result<()> {
        let live = self.backend.live()?;
        // The loader needs a probe-rs session, which needs the probe to itself. The core stays halted meanwhile.
        live.core.take().map_or(Ok(()), |core| core.detach(false))?;
        let written = live.claim.open(live.wiring).and_then(|(probe, _)| {
            let mut session = probe.attach(target, Permissions::default()).map_err(|cause| link_error(&cause))?;
            write(&mut session, rewrites, job)
        });
        let reattached = self.reattach(&Job::default()).and_then(|_| self.core()?.reset_and_halt());
        written.and(reattached)
    }
}

fn write(session: &mut probe_rs::Session, mut rewrites: &[Rewrite], job: &Job) -> Result<()> {
    let total = rewrites.len() as u64;
    while let Some(first) = rewrites.first() {
        job.check()?;
        job.report(format!("writing {}", first.sector.range.address), total - rewrites.len() as u64, Some(total));
        let (portion, rest) = rewrites.split_at((PORTION / first.contents.len()).clamp(1, rewrites.len()));
        rewrites = rest;
        let mut loader = session.target().flash_loader();
        for rewrite in portion {
            let (page_size, range) = (
                session.target().flash_algorithms[rewrite.sector.algorithm].flash_properties.page_size,
                rewrite.sector.range,
            );
            if rewrite.pages(page_size).next().is_none() {
                flashing::erase(session, &mut FlashProgress::empty(), range.start().into(), range.end(), false)
                    .map_err(failure)?;
            }
            rewrite
                .pages(page_size)
                .try_for_each(|(address, page)| loader.add_data(address.into(), page))
                .map_err(failure)?;
        }
        loader.commit(session, DownloadOptions::default()).map_err(failure)?;
    }
    Ok(())
}

fn failure(cause: FlashError) -> Error {
    match link_error(&cause) {
        lost if lost.code == ErrorCode::ProbeLost => lost,
        _ => Error::new(ErrorCode::FlashFailed, format!("probe-rs's loader failed: {cause}")),
    }
}
