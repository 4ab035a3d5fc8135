//! Which image and chip a caller means: those of a project, a `launch.json` entry or `stm32-mcp.toml`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::chip::Chip;
use crate::project::build::{self, Outcome, Request};
use crate::project::launch::Launch;
use crate::project::{Defaults, Project, pair, paths};
use crate::session::{ConnectRequest, SessionHandle};
use crate::settings::Interface;
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Means, Result};

/// How long start-up code may take to reach where a `launch.json` entry stops.
pub(super) const START_UP: Duration = Duration::from_secs(10);

/// Those of `project`, or without one those of the working directory.
pub fn defaults(project: Option<&Path>, configuration: Option<&str>, settings: &Settings) -> Result<Defaults> {
    let roots = &settings.roots;
    match project {
        Some(path) => Project::open(path, roots)?.defaults(configuration, roots),
        None => Defaults::of_folder(roots.base(), roots),
    }
}

pub struct Built {
    /// Of the build that failed, or else of the first image.
    pub outcome: Outcome,
    /// `None` when a build failed.
    pub defaults: Option<Defaults>,
}

/// Builds each image of a firmware: one, or one for each core, or a secure and a non-secure one. A `chosen` image, or
/// the project or configuration of one half, means that half alone.
pub fn build(
    path: &Path,
    configuration: Option<&str>,
    chosen: Option<PathBuf>,
    settings: &Settings,
    job: &Job,
) -> Result<Built> {
    build_as(path, &Request::incremental(configuration), chosen, settings, job)
}

/// The same, with more choices than the configuration.
pub fn build_as(
    path: &Path,
    request: &Request,
    chosen: Option<PathBuf>,
    settings: &Settings,
    job: &Job,
) -> Result<Built> {
    let (roots, configuration) = (&settings.roots, request.configuration.as_deref());
    let build = |(project, name): &(Project, String)| -> Result<Built> {
        let request = Request { configuration: Some(name.clone()), ..request.clone() };
        let outcome = build::build(project, &request, chosen.as_deref(), settings, job)?;
        let defaults =
            || Ok(Defaults { image: Some(outcome.firmware(roots)?), ..project.defaults(Some(name), roots)? });
        Ok(Built { defaults: outcome.failure.is_none().then(defaults).transpose()?, outcome })
    };
    if chosen.is_some() {
        let project = Project::open(path, roots)?;
        let name = project.configuration(configuration)?.name.clone();
        return build(&(project, name));
    }
    let images = pair::images(super::project::open(path, settings, job)?, configuration, roots)?;
    let main = pair::main_of(&images)
        .ok_or_else(|| Error::invalid_argument(format!("{} has no project to build", roots.display(path))))?;
    let mut halves = Vec::new();
    for image in &images {
        match build(image)? {
            failed @ Built { defaults: None, .. } => return Ok(failed),
            half => halves.push(half),
        }
    }
    let mut whole = halves.remove(main);
    if let Some(defaults) = &mut whole.defaults {
        defaults.extra_images.extend(halves.into_iter().filter_map(|half| half.defaults?.image));
    }
    Ok(whole)
}

/// Gives `request` the chip and SVD of `defaults`, where neither the caller nor the operator named one.
pub fn complete(mut request: ConnectRequest, defaults: &Defaults, settings: &Settings) -> Result<ConnectRequest> {
    if request.device.is_none() && settings.device.is_none() && request.dump.is_none() {
        request.device.clone_from(&defaults.device);
    }
    if request.svd.is_none() {
        request.svd = defaults.readable_svd(&settings.roots)?;
    }
    Ok(request)
}

/// Checks an open session against the project. That may name only a group of parts, so only the family must agree.
pub fn check_family(chip: &Chip, defaults: &Defaults) -> Result<()> {
    match defaults.device.as_deref().and_then(|device| Chip::named(device).ok()) {
        Some(meant) if meant.family() != chip.family() => {
            let message = format!("the project is for {}, and the open session has {}", meant.name(), chip.name());
            Err(Error::new(ErrorCode::DeviceMismatch, message).hint("End the session, or pass `device` to overrule."))
        }
        _ => Ok(()),
    }
}

/// Fills what the caller left out of `request` from `launch`, and then from `project` or the working directory.
pub fn to_connect(
    mut request: ConnectRequest,
    launch: Option<&Launch>,
    project: Option<&Path>,
    configuration: Option<&str>,
    settings: &Settings,
) -> Result<ConnectRequest> {
    if let Some(launch) = launch {
        request = launched(request, launch, settings)?;
    }
    let of_launch = launch.filter(|_| project.is_none());
    let project = project.or_else(|| of_launch?.project(&settings.roots));
    let configuration =
        configuration.filter(|_| launch.is_none()).or_else(|| of_launch?.project_configuration.as_deref());
    let defaults = defaults(project, configuration, settings)?;
    // A folder's default image need not have been built, and has symbols only if it is an ELF.
    let has_symbols = |image: &&PathBuf| !["hex", "bin"].contains(&paths::extension(image).as_str());
    let image = defaults.image.as_ref().filter(has_symbols).filter(|image| project.is_some() || image.exists());
    if request.elf.is_none() {
        request.elf = image.map(|image| paths::built_image(image, &settings.roots)).transpose()?;
        let extras = defaults.extra_images.iter().filter(has_symbols).filter(|extra| image.is_some() && extra.exists());
        request.extra_elfs.extend(extras.cloned());
    }
    super::hardware::complete_for_symbols(request, &defaults, settings)
}

/// Resets and runs to `place`, unless the board holds another image, in which that place means nothing. Says whether
/// it did.
pub fn restart_to(handle: &SessionHandle, place: String, job: &Job) -> Result<bool> {
    let started = handle.run(job, move |session| {
        let is_ours = session.describe().image_matches == Some(true);
        // A place that does not exist is refused before the reset.
        is_ours.then(|| session.programs.resolve_breakpoint(&place)).transpose()?;
        is_ours.then(|| session.reset(true).and_then(|()| session.run_to(&place))).transpose()
    });
    let waited = started.and_then(|started| started.map(|()| handle.wait_for_stop(job, START_UP)).transpose());
    waited.map(|stop| stop.is_some()).map_err(|error| {
        error.context(format!("session {} is open, but did not run to the entry's symbol", handle.id()))
    })
}

fn launched(mut request: ConnectRequest, launch: &Launch, settings: &Settings) -> Result<ConnectRequest> {
    let has_probe = request.probe.is_some() || request.dump.is_some() || !settings.probes.is_empty();
    if launch.is_for_simulator && !has_probe {
        return Err(Error::new(ErrorCode::Unsupported, "the entry is for C-SPY's simulator")
            .hint_by(Means::VendorDebugger, "Pass probe: \"sim\" for the simulated board, or run it in C-SPY."));
    }
    let built = |image: &PathBuf| paths::built_image(image, &settings.roots);
    if request.elf.is_none() {
        request.elf = launch.defaults.image.as_ref().map(built).transpose()?;
    }
    if request.extra_elfs.is_empty() {
        request.extra_elfs = launch.extra_images.iter().map(built).collect::<Result<_>>()?;
    }
    if !has_probe {
        request.probe.clone_from(&launch.probe_serial);
    }
    if launch.interface.as_deref() == Some("jtag") {
        request.interface = Some(Interface::Jtag);
    }
    request.frequency_khz = request.frequency_khz.or(launch.frequency_khz.filter(|_| settings.frequency_khz.is_none()));
    if request.core.is_none() && request.access_port.is_none() {
        request.core = launch.core.map(|index| index.to_string());
    }
    complete(request, &launch.defaults, settings)
}

/// Checks `--protect` at start-up against the chip that `--device` names. Any other chip is checked at its first write.
pub fn check_protected_ranges(settings: &Settings) -> Result<()> {
    if settings.policy.protect.is_empty() {
        return Ok(());
    }
    let chip = super::flash::named_chip(None, settings)?;
    chip.map_or(Ok(()), |chip| crate::cortex_m::guard::check_protected_ranges(&chip, &settings.policy))
}
