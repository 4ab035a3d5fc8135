//! Reads a user's SVD file, leniently: a malformed peripheral is left out, and the rest is used.

mod flatten;

use std::borrow::Cow;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};
use svd_parser::svd::Device;
use svd_parser::{Config, ValidateLevel};

use super::RegisterMap;
use crate::chip::{Interrupt, Sources, targets};
use crate::limits::{MAX_SVD_DEPTH, MAX_SVD_ITEMS, MAX_SVD_TAGS};
use base::{Error, ErrorCode, Result, files};

pub struct Svd {
    pub path: PathBuf,
    pub device: String,
    pub registers: RegisterMap,
    pub interrupts: Vec<Interrupt>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

impl Svd {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &files::read_text(path)?)
    }

    /// The first of the problems, and how many more there are.
    pub fn problem_summary(&self) -> Option<String> {
        let (first, rest) = self.problems.split_first()?;
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more peripherals)", rest.len()) };
        Some(format!("in the SVD file, {first}{more}"))
    }

    pub fn parse(path: &Path, xml: &str) -> Result<Self> {
        let invalid = |cause: String| {
            Error::new(ErrorCode::InvalidFile, format!("{} is not a usable SVD file: {cause}", path.display()))
                .hint("Check the file, or leave `svd` out to use the built-in registers.")
        };
        let mut problems = Vec::new();
        // Nordic's files spell this access in a way that the library refuses.
        let xml = xml.replace("writeonce<", "writeOnce<");
        let xml = keep_wildcards(&xml);
        let device = read_device(xml.trim_start(), &mut problems).map_err(invalid)?;
        let (peripherals, interrupts) = flatten::device(&device, &mut problems);
        if peripherals.is_empty() {
            return Err(invalid(problems.into_iter().next().unwrap_or_else(|| "it has no peripherals".into())));
        }
        Ok(Self {
            path: path.to_owned(),
            device: device.name,
            registers: RegisterMap { peripherals },
            interrupts,
            problems,
        })
    }
}

/// An enumerated value such as `#1xx` has bits that do not matter, which the library would read as 0. This rewrites it
/// as a number whose upper 32 bits mark them.
fn keep_wildcards(xml: &str) -> Cow<'_, str> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<value>\s*(?:#|0b)([01xX]{1,32})\s*<").expect("the pattern is valid"));
    PATTERN.replace_all(xml, |found: &Captures| {
        let bits =
            |wanted: &str| found[1].chars().fold(0u64, |bits, digit| bits << 1 | u64::from(wanted.contains(digit)));
        format!("<value>{}<", bits("xX") << 32 | bits("1"))
    })
}

fn read_device(xml: &str, problems: &mut Vec<String>) -> Result<Device, String> {
    base::xml::check_tag_count(xml, MAX_SVD_TAGS)?;
    let document = roxmltree::Document::parse(xml).map_err(|cause| cause.to_string())?;
    check_size(&document)?;
    if let Ok(device) = parse(xml) {
        return Ok(device);
    }
    // Each peripheral is parsed alone, with only the device's attributes that registers inherit.

    let root = document.root_element();
    let text_of = |node: roxmltree::Node| xml.get(node.range()).unwrap_or_default();
    let heading: String =
        root.children().filter(|node| ["size", "access"].contains(&node.tag_name().name())).map(text_of).collect();
    let name_of = |node: roxmltree::Node| {
        node.children().find(|child| child.has_tag_name("name")).and_then(|name| name.text()).unwrap_or("?").to_owned()
    };
    let mut device: Option<Device> = None;
    for node in root.descendants().filter(|node| node.has_tag_name("peripheral")) {
        match (
            parse(&format!("<device><name>D</name>{heading}<peripherals>{}</peripherals></device>", text_of(node))),
            &mut device,
        ) {
            (Ok(mut one), Some(all)) => all.peripherals.append(&mut one.peripherals),
            (Ok(one), None) => device = Some(one),
            (Err(cause), _) => problems.push(format!("{} was left out: {cause}", name_of(node))),
        }
    }
    let mut device =
        device.ok_or_else(|| problems.first().cloned().unwrap_or_else(|| "it has no peripherals".into()))?;
    device.name = name_of(root);
    Ok(device)
}

fn parse(xml: &str) -> Result<Device, String> {
    let config = Config::default().validate_level(ValidateLevel::Disabled);
    // The library does unchecked arithmetic on what it reads.
    let parsed = panic::catch_unwind(AssertUnwindSafe(|| svd_parser::parse_with_config(xml, &config)));
    parsed.map_err(|_| "it holds an impossible number".to_owned())?.map_err(|cause| cause.root_cause().to_string())
}

/// The library recurses into every element, and would make a string for each index of `0-4000000000`.
fn check_size(document: &roxmltree::Document) -> Result<(), String> {
    if document.descendants().any(|node| node.ancestors().nth(2 * MAX_SVD_DEPTH).is_some()) {
        return Err(format!("its elements nest over {} deep", 2 * MAX_SVD_DEPTH));
    }
    let last_index = |node: roxmltree::Node| node.text()?.split_once('-')?.1.trim().parse::<usize>().ok();
    let ranges = document.descendants().filter(|node| node.has_tag_name("dimIndex"));
    let indices = ranges.filter_map(last_index).fold(0, usize::saturating_add);
    if indices > MAX_SVD_ITEMS {
        return Err(format!("its dimIndex ranges hold over {} elements", MAX_SVD_ITEMS));
    }
    Ok(())
}

/// A file that was named is read at once, so that its errors are seen. An installed one waits until it is needed.
pub(in crate::chip) struct LazySvd {
    installed: Option<PathBuf>,
    loaded: OnceLock<Option<Svd>>,
}

impl LazySvd {
    pub fn new(sources: &Sources, part: Option<&str>) -> Result<Self> {
        Ok(match &sources.svd {
            Some(path) => Self { installed: None, loaded: Some(Svd::load(path)?).into() },
            None => {
                Self { installed: part.and_then(|part| installed(&sources.svd_folders, part)), loaded: OnceLock::new() }
            }
        })
    }

    pub fn get(&self) -> Option<&Svd> {
        let load = |path: &PathBuf| Svd::load(path).inspect_err(|error| tracing::warn!("{error}")).ok();
        self.loaded.get_or_init(|| self.installed.as_ref().and_then(load)).as_ref()
    }
}

/// The most exact of the files named like `STM32F401.svd`, `STM32L4x6.svd` or `STM32G431xx.svd`.
fn installed(folders: &[PathBuf], part: &str) -> Option<PathBuf> {
    let exactness = |path: &Path| {
        let stem = path.file_stem()?.to_str()?.to_ascii_uppercase();
        let pattern = stem.strip_prefix("STM32")?.trim_end_matches('X');
        let fits = pattern.len() <= part.len()
            && pattern.bytes().zip(part.bytes()).all(|(own, its)| own == b'X' || own == its);
        fits.then(|| pattern.bytes().filter(|byte| *byte != b'X').count()).filter(|letters| *letters >= 3)
    };
    let files = folders.iter().flat_map(|folder| targets::files_in(folder, &["svd"]));
    files.filter_map(|path| Some((exactness(&path)?, path))).max().map(|(_, path)| path)
}
