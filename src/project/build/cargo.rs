//! Cargo.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Action, Build, Verdict, expect_success};
use crate::project::paths;
use crate::project::toolchain::{self, Tool};
use base::{Error, Result};

/// Which of a package's programs to build, and how.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct CargoChoice {
    /// Cargo: build this binary
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// Cargo: build this example
    #[arg(long, value_name = "NAME", conflicts_with = "bin")]
    example: Option<String>,
    /// Cargo: build this member of the workspace
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    /// Cargo: turn these features on
    #[arg(long, short = 'F', value_name = "LIST")]
    features: Vec<String>,
    /// Cargo: turn the default features off
    #[arg(long)]
    no_default_features: bool,
    /// Build the programs that `cargo test` would run.
    #[arg(skip)]
    pub builds_tests: bool,
}

impl CargoChoice {
    fn flags(&self) -> Vec<String> {
        let named = [("bin", &self.bin), ("example", &self.example), ("package", &self.package)];
        let named = named.into_iter().filter_map(|(flag, name)| Some(format!("--{flag}={}", name.as_ref()?)));
        let features = self.features.iter().map(|list| format!("--features={list}"));
        named.chain(features).chain(self.no_default_features.then(|| "--no-default-features".into())).collect()
    }

    pub(super) fn names_an_image(&self) -> bool {
        self.builds_tests || self.bin.is_some() || self.example.is_some() || self.package.is_some()
    }

    /// Refuses a choice that was made for `subject`, which Cargo does not build.
    pub fn check_unused(&self, subject: impl std::fmt::Display) -> Result<()> {
        self.flags().first().map_or(Ok(()), |flag| {
            Err(Error::invalid_argument(format!("{flag} is for a Cargo project, and {subject} is not one")))
        })
    }
}

/// One of the lines of JSON among Cargo's output.
#[derive(Deserialize)]
struct Message {
    executable: Option<PathBuf>,
    profile: Option<Profile>,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

pub(super) fn build(build: &mut Build) -> Result<Verdict> {
    let cargo = build.program(toolchain::require(Tool::Cargo, build.settings)?).env("CARGO_TERM_COLOR", "never");
    let profile = format!("--profile={}", build.configuration.name);
    if build.action != Action::Build || build.is_last_image_outdated() {
        // To link again, it is enough to clean the image's own package.
        let is_one_package = build.action == Action::Build && build.configuration.output.is_some();
        let package = is_one_package.then(|| format!("--package={}", build.project.name));
        let clean = cargo.clone().args(["clean", &profile]).args(package).args(&build.configuration.build);
        let cleaned = build.step(clean)?;
        if cleaned.is_err() || build.action == Action::Clean {
            return Ok(cleaned);
        }
    }
    let example = build.wanted.filter(|image| paths::folder_of(image).ends_with("examples")).map(paths::stem);
    let builds_tests = build.cargo.builds_tests;
    let program = cargo
        .args(if builds_tests { &["test", "--no-run"][..] } else { &["build"] })
        .args([&profile, "--message-format=json-render-diagnostics"])
        .args(example.map(|name| format!("--example={name}")))
        .args(build.cargo.flags());
    let mut images = Vec::new();
    let ending = build.recorder.run(&program, |line| {
        let is_message = line.starts_with("{\"reason\":");
        if is_message && let Ok(message) = serde_json::from_str::<Message>(line) {
            images.extend(message.executable.filter(|_| !builds_tests || message.profile.is_some_and(|it| it.test)));
        }
        !is_message
    })?;
    let mut expected = build.wanted.into_iter().chain(build.images.first().map(PathBuf::as_path));
    let principal = expected
        .find_map(|name| images.iter().find(|image| image.file_stem() == name.file_stem()))
        .filter(|_| !builds_tests)
        .cloned();
    build.has_no_image = images.is_empty();
    build.images = principal.map_or(images, |image| vec![image]);
    Ok(expect_success(&program, ending))
}
