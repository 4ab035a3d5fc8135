//! CubeMX projects: reading and changing `.ioc` files, and having CubeMX check them and generate code.

pub mod apply;
mod artifacts;
mod configuration;
pub mod create;
mod diagnostic;
mod dma;
pub mod generate;
pub mod ioc;
mod ioc_file;
pub mod plan;
pub mod program;
pub mod regenerate;
pub mod summary;
mod toolchain;
mod tree;
pub mod validate;

pub use configuration::{Configuration, UsedPin};
pub use diagnostic::{Code, Diagnostic, Severity};
pub use ioc_file::IocFile;
pub use toolchain::Toolchain;

use std::time::Duration;

use crate::limits;
use crate::settings::{Settings, seconds};
use base::{Error, Job, Result, files, variable};

/// What every operation here is given.
pub struct Context<'a> {
    pub settings: &'a Settings,
    pub job: &'a Job,
    max_ioc_bytes: usize,
    max_project_files: usize,
    max_project_bytes: usize,
    timeout: Duration,
}

impl<'a> Context<'a> {
    pub fn new(settings: &'a Settings, job: &'a Job) -> Result<Self> {
        let count = |text: &str| text.parse().ok().filter(|count| *count > 0);
        let time = |text: &str| seconds(text).ok().filter(|time| !time.is_zero());
        Ok(Self {
            settings,
            job,
            max_ioc_bytes: limit("MAX_IOC_BYTES", count)?.unwrap_or(limits::DEFAULT_IOC_BYTES),
            max_project_files: limit("MAX_PROJECT_FILES", count)?.unwrap_or(limits::DEFAULT_CUBEMX_PROJECT_FILES),
            max_project_bytes: limit("MAX_PROJECT_BYTES", count)?.unwrap_or(limits::DEFAULT_CUBEMX_PROJECT_BYTES),
            timeout: limit("CUBEMX_TIMEOUT_SECONDS", time)?.unwrap_or(limits::DEFAULT_CUBEMX_TIMEOUT),
        })
    }
}

fn limit<T>(name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let (ours, older) = (format!("STM32_MCP_{name}"), format!("CUBEMX_MCP_{name}"));
    let refuse = |text: &str| {
        Error::invalid_argument(format!("{ours} or {older} is `{text}`")).hint("Set it to a number above 0.")
    };
    variable(&[&ours, &older]).map(|text| parse(text.trim()).ok_or_else(|| refuse(&text))).transpose()
}

/// The SHA-256 of `value` as compact JSON in ASCII. Declare its fields in alphabetical order.
fn digest(value: &impl serde::Serialize) -> String {
    files::sha256_hex(&in_ascii(&serde_json::to_string(value).unwrap_or_default()))
}

/// With the `\u` escapes that JSON and Java's properties share.
fn in_ascii(text: &str) -> Vec<u8> {
    let mut ascii = Vec::with_capacity(text.len());
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => ascii.push(byte),
            _ => ascii.extend(format!("\\u{unit:04x}").bytes()),
        }
    }
    ascii
}

const PLAN_ID_DIGITS: usize = 20;

fn plan_id(value: &impl serde::Serialize) -> String {
    digest(value)[..PLAN_ID_DIGITS].to_owned()
}

fn unified_diff(old: &str, new: &str, name: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(limits::DIFF_TIME).diff_lines(old, new);
    diff.unified_diff().context_radius(1).header(name, &format!("{name}.planned")).to_string()
}

/// The first few names, and how many more there are.
fn some_of<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 10;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
