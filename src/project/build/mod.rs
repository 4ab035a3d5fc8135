//! Builds a project with its own tool or with ours, and judges the result by more than the exit code.

mod cargo;
pub mod freshness;
mod gnu;
mod managers;
mod own;
mod recorder;
mod unwatched;
pub mod uv4;
mod vendor;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::log::{self, Diagnostic, Log};
use super::{Configuration, Kind, Opened, Project, paths, plan};
use crate::limits;
use crate::settings::Settings;
use base::lock::Lock;
use base::process::{Ending, Program};
use base::{Error, ErrorCode, Job, Result, Roots, files};
pub use cargo::CargoChoice;
use freshness::changed;
pub use recorder::{PHASES, Recorder, roots_with_logs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Build,
    Rebuild,
    Clean,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub configuration: Option<String>,
    pub action: Action,
    pub timeout: Duration,
    /// Compilers to run at once. By default, one for each processor.
    pub jobs: Option<usize>,
    pub cargo: CargoChoice,
}

impl Action {
    pub fn from_flags(clean: bool, rebuild: bool) -> Self {
        match (clean, rebuild) {
            (_, true) => Self::Rebuild,
            (true, false) => Self::Clean,
            (false, false) => Self::Build,
        }
    }
}

impl Request {
    pub fn incremental(configuration: Option<&str>) -> Self {
        let configuration = configuration.map(Into::into);
        Self {
            configuration,
            action: Action::Build,
            timeout: limits::DEFAULT_PROGRAM_TIMEOUT,
            jobs: None,
            cargo: CargoChoice::default(),
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub project: PathBuf,
    pub configuration: String,
    /// Why the build failed, or `None`.
    pub failure: Option<String>,
    pub log: Log,
    pub log_path: PathBuf,
    /// What a successful build made, or found up to date. Several when nothing says which is the firmware.
    pub images: Vec<PathBuf>,
    /// What was linked is not an Arm executable.
    pub is_for_the_host: bool,
    pub duration: Duration,
}

impl Outcome {
    pub fn artifact(&self) -> Option<&Path> {
        self.images.first().filter(|_| self.images.len() == 1).map(PathBuf::as_path)
    }

    /// The image to flash, after a successful build.
    pub fn firmware(&self, roots: &Roots) -> Result<PathBuf> {
        self.artifact().map(|image| roots.readable(image)).unwrap_or_else(|| {
            if self.images.is_empty() {
                return Err(Error::invalid_argument("the project has no executable of its own").hint(
                    "If it builds other projects, as CubeMX's dual-core layout does, pass one of their folders.",
                ));
            }
            let names: Vec<String> = self.images.iter().take(10).map(|image| roots.display(image)).collect();
            Err(Error::invalid_argument(format!("the build made {} images: {}", names.len(), names.join(", ")))
                .hint("Pass the one to use as `file`, or set `image` in stm32-mcp.toml."))
        })
    }
}

/// One build in progress, as the adapter for each tool sees it.
struct Build<'a> {
    project: &'a Project,
    configuration: &'a Configuration,
    action: Action,
    jobs: usize,
    settings: &'a Settings,
    recorder: Recorder<'a>,
    /// The image that the caller or `stm32-mcp.toml` names, which an adapter asks its tool for if it can.
    wanted: Option<&'a Path>,
    cargo: &'a CargoChoice,
    /// Where the image is expected. An adapter replaces this with what its tool reports.
    images: Vec<PathBuf>,
    /// The tool said that the project has only libraries.
    has_no_image: bool,
}

/// An adapter's judgement: `Err` is why the build failed.
type Verdict = std::result::Result<(), String>;

/// Builds a project, or each project of a workspace up to the first that fails.
pub fn build_all(opened: Opened, request: &Request, settings: &Settings, job: &Job) -> Result<Vec<Outcome>> {
    let steps = opened.expand(request.configuration.as_deref(), &settings.roots)?;
    for (project, configuration) in &steps {
        project.configuration(configuration.as_deref())?;
    }
    let mut outcomes: Vec<Outcome> = Vec::new();
    for (project, configuration) in steps {
        if outcomes.last().is_none_or(|last| last.failure.is_none()) {
            outcomes.push(build(&project, &Request { configuration, ..request.clone() }, None, settings, job)?);
        }
    }
    Ok(outcomes)
}

/// Builds `project`. The outcome's image is the `named` one, if it proves to be up to date.
pub fn build(
    project: &Project,
    request: &Request,
    named: Option<&Path>,
    settings: &Settings,
    job: &Job,
) -> Result<Outcome> {
    settings.policy.check_change("building")?;
    let (roots, started) = (&settings.roots, Instant::now());
    roots.writable(project.folder())?;
    let configuration = project.configuration(request.configuration.as_deref())?;
    if project.kind != Kind::Cargo {
        request.cargo.check_unused(&project.name)?;
    }
    let _turn = take_turn(project, request.timeout, job)?;
    super::transaction::recover(project.folder(), settings, job)?;
    let start_time = SystemTime::now();
    let named = named.map(|file| roots.readable(file).or_else(|_| roots.writable(file))).transpose()?;
    let stated = project.stated_defaults(&configuration.name, roots)?.image;
    let wanted = named.or(stated.filter(|_| !request.cargo.names_an_image()));
    let is_own = own::is_needed(project, configuration, settings);
    let in_own_folder;
    let (configuration, wanted) = if is_own {
        let folder = configuration.build_folder.as_deref();
        let moved = |file: PathBuf| if file.parent() == folder { plan::own_file(&file) } else { file };
        let (build_folder, output) = (folder.map(plan::own_folder), configuration.output.clone().map(moved));
        in_own_folder = Configuration { build_folder, output, ..configuration.clone() };
        (&in_own_folder, wanted.map(moved))
    } else {
        (configuration, wanted)
    };
    let before = configuration.output.as_deref().and_then(changed);
    let mut build = Build {
        project,
        configuration,
        action: request.action,
        jobs: request.jobs.unwrap_or_else(gnu::job_count),
        settings,
        recorder: Recorder::new(&project.name, configuration.sources.len(), request.timeout, job)?,
        wanted: wanted.as_deref(),
        cargo: &request.cargo,
        images: configuration.output.iter().cloned().collect(),
        has_no_image: false,
    };
    let verdict = match project.kind {
        Kind::Cmake => gnu::cmake(&mut build),
        Kind::Make => gnu::make(&mut build),
        Kind::Cargo => cargo::build(&mut build),
        Kind::CubeIde if is_own => own::build(&mut build),
        Kind::CubeIde => vendor::cubeide(&mut build),
        Kind::Keil => vendor::keil(&mut build),
        Kind::Iar => vendor::iar(&mut build),
        Kind::PlatformIo => managers::platformio(&mut build),
        Kind::Csolution => managers::csolution(&mut build),
        Kind::West => managers::west(&mut build),
    };
    let verdict = verdict.map_err(|error| {
        let offers = error.code == ErrorCode::ToolNotFound && request.action != Action::Clean;
        let defaults = offers.then(|| project.defaults(Some(&configuration.name), roots).ok()).flatten();
        match defaults.and_then(|defaults| paths::readable(&defaults.image?, roots).ok()) {
            Some(image) => freshness::offer(error, &image, roots),
            None => error,
        }
    })?;
    let Build { recorder, images: made, has_no_image, .. } = build;
    let (mut log, log_path) = recorder.finish();
    let is_for_the_host = made.first().is_some_and(|image| image.is_file() && !is_for_arm(image));
    let images = wanted.map_or_else(|| made.clone(), |image| vec![image]);
    let untouched = before.is_some() && configuration.output.as_deref().and_then(changed) == before;
    // The vendors' tools can exit with 0 having done nothing, and a stale image would then be taken for a new one.
    let is_vendors = project.kind.is_an_ides() && !is_own;
    let knows_every_source = !is_vendors && project.kind != Kind::Make;
    let is_silent = is_vendors && log.succeeded().is_none();
    let verdict = verdict.and_then(|()| match (request.action, images.iter().find(|image| !image.is_file())) {
        _ if log.succeeded() == Some(false) => Err("the log reports errors".into()),
        (Action::Clean, _) if untouched && is_vendors => Err("the image is still there".into()),
        (Action::Clean, _) => Ok(()),
        (_, Some(missing)) => Err(format!("the build did not make {}", roots.display(missing))),
        _ if images.is_empty() && !has_no_image => {
            Err("no image was found after the build; set `image` in stm32-mcp.toml".into())
        }
        (Action::Rebuild, _) if untouched && images.first() == configuration.output.as_ref() => {
            Err("the image was not rebuilt".into())
        }
        _ if is_silent && untouched => Err("the tool neither built anything nor said that it was up to date".into()),
        _ => match images.as_slice() {
            [image] => {
                freshness::why_stale(project, image, &made, knows_every_source, start_time, roots).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        },
    });
    if verdict.is_err() {
        log.blame_suspect();
    }
    let folders = source_folders(project, configuration);
    let mut quoted = (PathBuf::new(), String::new());
    for diagnostic in log.errors.kept.iter_mut().chain(&mut log.warnings.kept) {
        locate(diagnostic, &folders, &mut quoted, roots);
    }
    Ok(Outcome {
        project: project.path.clone(),
        configuration: configuration.name.clone(),
        images: if verdict.is_ok() && request.action != Action::Clean { images } else { Vec::new() },
        failure: verdict.err(),
        log,
        log_path,
        is_for_the_host,
        duration: started.elapsed(),
    })
}

impl Build<'_> {
    /// What must be forced, if the tool would wrongly take `image` for up to date.
    fn redo(&self, image: &Path) -> Option<unwatched::Redo> {
        unwatched::redo(self.project, self.configuration, image, &self.settings.roots)
    }

    /// Whether anything must be forced for the image that is wanted, or that the project usually makes.
    fn is_last_image_outdated(&self) -> bool {
        let usual = self.project.defaults(Some(&self.configuration.name), &self.settings.roots).ok();
        let images = [self.wanted.map(Into::into), self.configuration.output.clone(), usual.and_then(|it| it.image)];
        let images: std::collections::BTreeSet<_> = images.iter().flatten().collect();
        images.iter().any(|image| self.redo(image).is_some())
    }

    /// Runs one step, for which only exit code 0 is good.
    fn step(&mut self, program: Program) -> Result<Verdict> {
        let ending = self.recorder.run(&program, |_| true)?;
        Ok(expect_success(&program, ending))
    }

    /// A program to run in the project's folder, with the GNU tools at hand and its messages in English.
    fn program(&self, path: PathBuf) -> Program {
        let program = Program::new(path).current_dir(self.project.folder()).env("LC_ALL", "C");
        super::toolchain::folders_off_path(self.settings).into_iter().fold(program, Program::path_first)
    }
}

fn expect_success(program: &Program, ending: Ending) -> Verdict {
    if ending == Ending::Exited(0) { Ok(()) } else { Err(format!("{} {ending}", paths::stem(program.path()))) }
}

/// Waits until no other thread or process of ours builds in the project's folder.
pub fn take_turn(project: &Project, patience: Duration, job: &Job) -> Result<Lock> {
    Lock::take(project.folder(), &format!("another build of {}", project.name), patience, job)
}

/// A short file name that is unique to `path`.
fn key(path: &Path) -> String {
    files::sha256_hex(path.as_os_str().as_encoded_bytes())[..16].into()
}

/// The Arm executables that lie in a project's build folder, for a project that does not say what it makes.
pub(super) fn existing_images(project: &Project, configuration: &Configuration, roots: &Roots) -> Vec<PathBuf> {
    let Ok(folder) = paths::readable(configuration.build_folder.as_deref().unwrap_or(project.folder()), roots) else {
        return Vec::new();
    };
    let is_firmware =
        |path: &PathBuf| ["elf", "axf", "out", ""].contains(&paths::extension(path).as_str()) && is_for_arm(path);
    let is_own = |inner: &Path| !["CMakeFiles", "deps"].iter().any(|name| inner.ends_with(name));
    paths::walk(&folder, is_own).filter(is_firmware).collect()
}

fn is_for_arm(path: &Path) -> bool {
    let mut header = [0; 20];
    files::open(path, limits::MAX_IMAGE_BYTES).is_ok_and(|mut file| file.read_exact(&mut header).is_ok())
        && matches!(header, [0x7f, b'E', b'L', b'F', .., 2, 0, 40, 0])
}

/// The folders that a log's relative paths may start from.
fn source_folders(project: &Project, configuration: &Configuration) -> Vec<PathBuf> {
    let own = project.folder();
    match project.kind {
        Kind::Cmake | Kind::CubeIde | Kind::West => {
            configuration.build_folder.iter().cloned().chain([own.into()]).collect()
        }
        // rustc runs at the top of the workspace.
        Kind::Cargo => own.ancestors().map(Into::into).collect(),
        _ => vec![own.into()],
    }
}

/// Resolves a diagnostic's file to a path within the roots, and quotes its line. `quoted` caches the last file read.
fn locate(diagnostic: &mut Diagnostic, folders: &[PathBuf], quoted: &mut (PathBuf, String), roots: &Roots) {
    let Some(printed) = &diagnostic.file else { return };
    let Some(path) = folders.iter().find_map(|folder| paths::readable(&paths::join(folder, printed), roots).ok())
    else {
        return;
    };
    diagnostic.file = Some(roots.display(&path));
    if let (Some(number), None) = (diagnostic.line, &diagnostic.source) {
        if quoted.0 != path {
            *quoted = (path.clone(), files::read_text(&path).unwrap_or_default());
        }
        let line = (number as usize).checked_sub(1).and_then(|index| quoted.1.lines().nth(index)).map(str::trim);
        let line = line.filter(|line| !line.is_empty() && !log::is_licence_line(line));
        diagnostic.source = line.map(|line| log::cut(line, limits::DIAGNOSTIC_SOURCE_BYTES));
    }
}
