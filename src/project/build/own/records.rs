//! Remembers from what each file was made.
//!
//! Beside each output lies a record: a fingerprint, then the inputs. The fingerprint covers the compiler, the command,
//! and the size and dates of every input and output. Any difference counts, so a file that is put back with an old date
//! is seen too. A command that fails or is killed leaves no record.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::limits;
use crate::project::build::unwatched::{LINKER_SCRIPTS, put_in_place};
use crate::project::paths;
use crate::project::plan::{Command, OBJECT_LIST, Plan, own_file};
use base::{Error, Result, Roots, files};

pub(super) struct Records<'a> {
    pub folder: &'a Path,
    gcc: &'a Path,
}

type Stamp = Option<(u64, SystemTime, Option<SystemTime>)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?, put_in_place(&metadata)))
}

impl<'a> Records<'a> {
    pub(super) fn new(folder: &'a Path, gcc: &'a Path) -> Self {
        Self { folder, gcc }
    }

    pub(super) fn outdated<'c>(&self, commands: impl IntoIterator<Item = &'c Command>) -> Vec<&'c Command> {
        // Most headers are shared by every source.
        let mut stamps = HashMap::new();
        let is_outdated = |command: &&Command| {
            let record = files::read(&self.path(command), limits::MAX_LOG_BYTES).unwrap_or_default();
            let record = String::from_utf8_lossy(&record);
            let mut lines = record.lines();
            lines.next().is_none_or(|kept| kept != self.fingerprint(command, lines, &mut stamps))
        };
        commands.into_iter().filter(is_outdated).collect()
    }

    /// Removes an output and its record, and makes the folder for the new ones.
    pub(super) fn forget(&self, command: &Command, roots: &Roots) -> Result<()> {
        let output = self.folder.join(&command.output);
        let folder = roots.writable(paths::folder_of(&output))?;
        std::fs::create_dir_all(&folder).map_err(|cause| Error::io("create", &folder, &cause))?;
        [self.path(command), output].iter().try_for_each(|old| match std::fs::remove_file(old) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove", old, &cause)),
            _ => Ok(()),
        })
    }

    pub(super) fn keep_compilation(&self, command: &Command, embedded: Vec<String>, started: SystemTime) -> Result<()> {
        let rule = files::read_text(&self.folder.join(&command.output).with_extension("d")).unwrap_or_default();
        let inputs = [command.inputs.clone(), prerequisites(&rule), embedded].concat();
        self.keep(command, &inputs, started)
    }

    /// For the link and the conversions, once the post-build step has had its way with their outputs.
    pub(super) fn keep_link(&self, plan: &Plan, started: SystemTime) -> Result<()> {
        let link = &plan.link;
        let map = link.by_products.first().and_then(|map| files::read_text(&self.folder.join(map)).ok());
        let loaded = map.iter().flat_map(|map| map.lines()).filter_map(|line| line.strip_prefix("LOAD "));
        let named =
            link.arguments.iter().flat_map(|argument| argument.split([',', '='])).map(|it| it.trim_start_matches("-T"));
        let named = named
            .filter(|name| paths::extension(name.as_ref()) != "map" && !link.by_products.iter().any(|it| it == name));
        let mut inputs: Vec<String> = loaded.chain(named).filter(|name| *name != link.output).map(Into::into).collect();
        // A script may include others, which the linker does not report.
        let beside_scripts = values_of("-T", link).map(|script| paths::folder_of(script.as_ref()));
        for folder in values_of("-L", link).chain([".."]).map(Path::new).chain(beside_scripts) {
            let scripts = paths::entries(&self.folder.join(folder)).into_iter();
            let scripts = scripts.filter(|file| LINKER_SCRIPTS.contains(&paths::extension(file).as_str()));
            inputs.extend(scripts.map(|file| file.to_string_lossy().into_owned()));
        }
        inputs.retain(|input| self.folder.join(input).is_file());
        inputs.extend(plan.compilations.iter().map(|command| command.output.clone()).chain([OBJECT_LIST.into()]));
        self.keep(link, &inputs, started)?;
        plan.conversions.iter().try_for_each(|command| self.keep(command, &command.inputs, SystemTime::now()))
    }

    /// Keeps nothing if an input cannot be found, or was saved while the command ran.
    fn keep(&self, command: &Command, inputs: &[String], started: SystemTime) -> Result<()> {
        let mut stamps = HashMap::new();
        let fingerprint = self.fingerprint(command, inputs.iter().map(String::as_str), &mut stamps);
        let now = SystemTime::now();
        if inputs.iter().any(|input| stamps[input].is_none_or(|(_, saved, _)| started < saved && saved <= now)) {
            return Ok(());
        }
        let path = self.path(command);
        std::fs::write(&path, format!("{fingerprint}\n{}", inputs.join("\n")))
            .map_err(|e| Error::io("write", &path, &e))
    }

    fn path(&self, command: &Command) -> PathBuf {
        self.folder.join(format!("{}.inputs", command.output))
    }

    fn fingerprint<'i>(
        &self,
        command: &'i Command,
        inputs: impl Iterator<Item = &'i str>,
        stamps: &mut HashMap<String, Stamp>,
    ) -> String {
        let mut hasher = DefaultHasher::new();
        (self.gcc, stamp(self.gcc), command.tool, &command.arguments, &command.then).hash(&mut hasher);
        for file in inputs.chain(command.by_products.iter().chain([&command.output]).map(String::as_str)) {
            if !stamps.contains_key(file) {
                stamps.insert(file.into(), stamp(&self.folder.join(file)));
            }
            stamps[file].hash(&mut hasher);
            // An embedded file of the IDE's is outdated once we have built our own.
            if ![".c", ".h", ".o"].iter().any(|usual| file.ends_with(usual)) {
                stamp(&own_file(&paths::join(self.folder, file))).hash(&mut hasher);
            }
        }
        format!("{:016x}", hasher.finish())
    }
}

pub(super) fn values_of<'c>(flag: &'c str, command: &'c Command) -> impl Iterator<Item = &'c str> {
    command.arguments.iter().filter_map(move |argument| argument.strip_prefix(flag))
}

/// The files in the rule that `-MMD` writes, which escapes spaces, `#` and `$`. Other backslashes are Windows's.
pub(super) fn prerequisites(rule: &str) -> Vec<String> {
    let rule = rule.replace("\r\n", "\n").replace("\\\n", " ").replace("\\ ", "\0");
    let listed = rule.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, listed)| listed);
    let unescaped = |name: &str| name.replace('\0', " ").replace("\\#", "#").replace("\\:", ":").replace("$$", "$");
    listed.split(' ').filter(|name| !name.is_empty()).map(unescaped).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rule_gives_its_files_as_they_are_named() {
        let rule = "./my\\ app/a.o: ../my\\ app/a.c \\\r\n C:\\Users\\固件/b\\#1.h ../$$x.h\r\nb.h:\r\n";
        assert_eq!(super::prerequisites(rule), ["../my app/a.c", "C:\\Users\\固件/b#1.h", "../$x.h"]);
    }
}
