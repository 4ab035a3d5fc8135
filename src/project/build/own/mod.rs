//! Runs a build plan with GCC: in parallel, and only the commands whose inputs or flags have changed.

mod embedded;
mod headers;
mod records;
mod script;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Instant, SystemTime};

use super::{Action, Build, Verdict, expect_success, take_turn};
use crate::limits;
use crate::project::plan::{Command, OBJECT_LIST, Plan};
use crate::project::read::cubeide;
use crate::project::toolchain::{self, Tool};
use crate::project::{Configuration, Kind, Project, paths};
use crate::settings::Settings;
use base::process::{Ending, Program};
use base::{Error, Result, files};
use embedded::Embedding;
use headers::Aliases;
use records::Records;

/// Whether it falls to us to build an IDE's project.
pub(super) fn is_needed(project: &Project, configuration: &Configuration, settings: &Settings) -> bool {
    project.kind == Kind::CubeIde
        && (configuration.is_for_an_older_ide || toolchain::is_absent(Tool::CubeIde, settings))
}

pub(super) fn build(build: &mut Build) -> Result<Verdict> {
    let (project, configuration) = (build.project, build.configuration);
    if build.action == Action::Clean {
        return configuration.build_folder.iter().try_for_each(|own| remove_folder(own, build.settings)).map(Ok);
    }
    with_references(build, project, &configuration.name, &mut vec![project.path.clone()])
}

fn with_references(build: &mut Build, project: &Project, name: &str, begun: &mut Vec<PathBuf>) -> Result<Verdict> {
    let roots = &build.settings.roots;
    let mut plan = cubeide::plan(project, name, roots)?;
    for (path, configuration) in std::mem::take(&mut plan.references) {
        let other = Project::open(&path, roots)?;
        if begun.contains(&other.path) {
            continue;
        }
        begun.push(other.path.clone());
        let _turn = take_turn(&other, build.recorder.time_left(), build.recorder.job)?;
        if let Err(why) = with_references(build, &other, &configuration, begun)? {
            return Ok(Err(format!("the referenced project {}: {why}", other.name)));
        }
    }
    for sentence in &plan.left_out {
        build.recorder.record(&format!("warning: {}, built without the IDE: {sentence}", project.name));
    }
    run(build, &plan)
}

fn run(build: &mut Build, plan: &Plan) -> Result<Verdict> {
    let gcc = toolchain::require(Tool::Gcc, build.settings)?;
    if build.action == Action::Rebuild {
        remove_folder(&plan.folder, build.settings)?;
    }
    let folder = writable_folder(&plan.folder, build.settings)?;
    let gnu = Gnu { model: build.program(gcc.clone()).current_dir(&folder), gcc };
    update(&folder.join(".gitignore"), "*\n")?;
    update(&folder.join("compile_commands.json"), &gnu.compile_commands(plan))?;
    let objects: Vec<&String> = plan.compilations.iter().map(|command| &command.output).collect();
    let quoted = |object: &&String| format!("\"{}\"\n", object.replace('"', "\\\""));
    update(&folder.join(OBJECT_LIST), &objects.iter().map(quoted).collect::<String>())?;
    if let Some(before) = &plan.before
        && let failed @ Err(_) = script::run(build, before, "pre-build", &folder)?
    {
        return Ok(failed);
    }
    if objects.is_empty() {
        return Ok(Err("the configuration has no source files".into()));
    }
    let records = Records::new(&folder, &gnu.gcc);
    let outdated = records.outdated(&plan.compilations);
    if let failed @ Err(_) = compile(build, &outdated, &gnu, &records)? {
        return Ok(failed);
    }
    let finishing = || [&plan.link].into_iter().chain(&plan.conversions);
    if records.outdated(finishing()).is_empty() {
        return Ok(Ok(()));
    }
    for command in finishing() {
        records.forget(command, &build.settings.roots)?;
    }
    let started = SystemTime::now();
    for command in finishing() {
        build.recorder.record(&gnu.command_line(command));
        if let failed @ Err(_) = build.step(gnu.program(command))? {
            return Ok(failed);
        }
    }
    if let Some(after) = &plan.link.then
        && let failed @ Err(_) = script::run(build, after, "post-build", &folder)?
    {
        // The step may be one that signs the image, which then must not pass for finished.
        return records.forget(&plan.link, &build.settings.roots).map(|()| failed);
    }
    records.keep_link(plan, started).map(Ok)
}

/// Starts no further command once one has failed. Each one's output is recorded in one piece.
fn compile(build: &mut Build, commands: &[&Command], gnu: &Gnu, records: &Records) -> Result<Verdict> {
    let (job, roots, next) = (build.recorder.job, &build.settings.roots, AtomicUsize::new(0));
    let deadline = Instant::now() + build.recorder.time_left();
    let run = |command: &Command| -> Result<(Verdict, String)> {
        records.forget(command, roots)?;
        let mut aliases = Aliases::new(command, records.folder)?;
        let embedding = Embedding::new(command, records.folder)?;
        loop {
            let program =
                gnu.model.clone().with_path(gnu.path(command)).args(&embedding.arguments).args(aliases.flag());
            let started = SystemTime::now();
            let time_left = deadline.saturating_duration_since(Instant::now());
            let (ending, text) = program.clone().timeout(time_left).output(job)?;
            if ending == Ending::Exited(0) {
                match embedding.files() {
                    Ok(embedded) => records.keep_compilation(command, embedded, started)?,
                    Err(why) => return Ok((Err(why), text)),
                }
            } else if aliases.add(&text, roots)? {
                continue;
            }
            return Ok((expect_success(&program, ending), aliases.warnings + &text));
        }
    };
    std::thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for _ in 0..build.jobs.min(commands.len()) {
            let (sender, next, run) = (sender.clone(), &next, &run);
            scope.spawn(move || {
                while let Some(command) = commands.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let result = run(command);
                    if !matches!(result, Ok((Ok(()), _))) {
                        next.store(commands.len(), Ordering::Relaxed);
                    }
                    let _ = sender.send((command, result));
                }
            });
        }
        drop(sender);
        let mut verdict = Ok(());
        for (command, result) in results {
            let (own, text) = result?;
            build.recorder.record(&gnu.command_line(command));
            text.lines().for_each(|line| build.recorder.record(line));
            verdict = verdict.and(own);
        }
        Ok(verdict)
    })
}

/// The GNU tools that lie beside one GCC.
struct Gnu {
    gcc: PathBuf,
    model: Program,
}

impl Gnu {
    fn path(&self, command: &Command) -> PathBuf {
        self.gcc.with_file_name(format!("arm-none-eabi-{}{}", command.tool, std::env::consts::EXE_SUFFIX))
    }

    fn program(&self, command: &Command) -> Program {
        self.model.clone().with_path(self.path(command)).args(&command.arguments)
    }

    fn command_line(&self, command: &Command) -> String {
        let arguments = shlex::try_join(command.arguments.iter().map(String::as_str)).unwrap_or_default();
        format!("arm-none-eabi-{} {arguments}", command.tool)
    }

    fn compile_commands(&self, plan: &Plan) -> String {
        #[derive(serde::Serialize)]
        struct Entry<'a> {
            directory: String,
            file: String,
            arguments: Vec<String>,
            output: &'a str,
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let entries = plan.compilations.iter().map(|command| Entry {
            directory: text(&plan.folder),
            file: text(&paths::join(&plan.folder, &command.inputs[0])),
            arguments: [text(&self.path(command))].into_iter().chain(command.arguments.iter().cloned()).collect(),
            output: &command.output,
        });
        serde_json::to_string_pretty(&entries.collect::<Vec<_>>()).unwrap_or_default()
    }
}

/// Writes a file of ours unless it already has this text, so that its date says when it changed.
fn update(path: &Path, text: &str) -> Result<()> {
    let is_current = files::read(path, limits::MAX_LOG_BYTES).is_ok_and(|old| old == text.as_bytes());
    if is_current { Ok(()) } else { files::write_atomically(path, text.as_bytes()) }
}

/// Our folder is emptied at times, so it must not be a link to something of the user's.
fn writable_folder(folder: &Path, settings: &Settings) -> Result<PathBuf> {
    if folder.is_symlink() {
        return Err(Error::invalid_argument(format!("{} is a link", folder.display())).hint("Remove the link."));
    }
    settings.roots.writable(folder)
}

fn remove_folder(folder: &Path, settings: &Settings) -> Result<()> {
    let folder = writable_folder(folder, settings)?;
    if !folder.exists() {
        return Ok(());
    }
    std::fs::remove_dir_all(&folder).map_err(|cause| Error::io("remove", &folder, &cause))
}
