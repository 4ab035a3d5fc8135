//! Keeps a source from embedding the IDE's old copy of a file that we have built anew, as with
//! `.incbin "../../CM4/Debug/app.bin"`. The assembler cannot be told to look elsewhere, so a copy of the source is compiled.

use std::path::{Path, PathBuf};

use regex::bytes::{NoExpand, Regex};

use super::records::{prerequisites, values_of};
use crate::limits;
use crate::project::build::unwatched::embedded_names;
use crate::project::paths;
use crate::project::plan::{self, Command};
use base::{Result, files};

/// One compilation, as it is really run.
pub(super) struct Embedding {
    pub arguments: Vec<String>,
    folder: PathBuf,
    /// Where the assembler lists what it has read.
    list: PathBuf,
}

impl Embedding {
    pub(super) fn new(command: &Command, folder: &Path) -> Result<Self> {
        let (source, list) = (&command.inputs[0], format!("{}.embedded", command.output));
        let mut arguments = command.arguments.clone();
        let mut text = files::read(&folder.join(source), limits::MAX_TEXT_FILE_BYTES).unwrap_or_default();
        let moved: Vec<_> = embedded_names(&text).filter_map(|it| Some((ours(&it, command, folder)?, it))).collect();
        for (own, name) in &moved {
            let quoted = Regex::new(&format!("\"{}", regex::escape(name))).expect("the name is escaped");
            text = quoted.replace_all(&text, NoExpand(format!("\"{}", paths::relative(folder, own)).as_bytes())).into();
        }
        if !moved.is_empty() {
            let copy = format!("{}.{}", command.output, paths::file_name(source.as_ref()));
            let origin = format!("#line 1 \"{}\"\n", source.replace('\\', "/").replace('"', "\\\""));
            let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
            files::write_atomically(&folder.join(&copy), &[origin.as_bytes(), text].concat())?;
            arguments.iter_mut().filter(|argument| *argument == source).for_each(|argument| argument.clone_from(&copy));
            arguments.splice(..0, ["-iquote".into(), paths::folder_of(source.as_ref()).to_string_lossy().into()]);
        }
        arguments.extend(["-Xassembler", "--MD", "-Xassembler", &list].map(Into::into));
        Ok(Self { arguments, folder: folder.into(), list: folder.join(list) })
    }

    /// What the assembler has read, or why that must not go into an image.
    pub(super) fn files(&self) -> std::result::Result<Vec<String>, String> {
        let mut read = prerequisites(&files::read_text(&self.list).unwrap_or_default());
        read.retain(|name| self.folder.join(name).is_file());
        match read.iter().find(|name| newer(&paths::join(&self.folder, name)).is_some()) {
            Some(old) => Err(format!(
                "{old} is left from a build in the IDE, and is embedded through a header or macro; write the .incbin with that name in the source itself"
            )),
            None => Ok(read),
        }
    }
}

/// Our newer counterpart of the file that the assembler would take `name` for.
fn ours(name: &str, command: &Command, folder: &Path) -> Option<PathBuf> {
    let places = ["."].into_iter().chain(values_of("-I", command));
    let mut places = places.map(|place| paths::join(&paths::join(folder, place), name));
    newer(&places.find(|file| plan::latest(file.clone()).is_file())?)
}

fn newer(file: &Path) -> Option<PathBuf> {
    Some(plan::latest(file.into())).filter(|latest| latest != file)
}
