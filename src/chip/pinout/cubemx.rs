//! Pins from the database of an installed CubeMX, which knows the package and has the `.ioc` spellings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use super::{Function, Pin, Pinout, pin_name};
use crate::chip::{Chip, targets};
use base::{Error, ErrorCode, Result, files};

impl Chip {
    /// The pins of `mcu`, this chip's name with its package, from the CubeMX whose program is `launcher`. Without one,
    /// or if it lacks the part, those of the built-in table.
    pub fn pinout_with(&self, launcher: Option<&Path>, mcu: &str) -> Result<Pinout> {
        let beside = |folder: &Path| [folder.join("db"), folder.with_file_name("Resources").join("db")];
        let database = launcher.and_then(Path::parent).into_iter().flat_map(beside).find(|folder| folder.is_dir());
        let installed = database.map(|database| Pinout::from_cubemx(&database, mcu)).transpose()?.flatten();
        installed.map_or_else(|| self.pinout_in(mcu), Ok)
    }
}

impl Pinout {
    /// `database` is CubeMX's `db` folder, and `mcu` a name such as `STM32F401R(D-E)Tx`, `STM32F401RETx` or
    /// `STM32F401RE`. `None` when the database does not have the part.
    pub fn from_cubemx(database: &Path, mcu: &str) -> Result<Option<Self>> {
        let folder = database.join("mcu");
        let fitting = targets::files_in(&folder, &["xml"]).into_iter().filter(|path| describes(path, mcu));
        // Letters after the `x` name another pinout, as in `STM32G071KBTxN`.
        let variant = |name: &str| name.rsplit_once('x').map(|(_, variant)| variant.to_owned()).unwrap_or_default();
        let is_other =
            |path: &PathBuf| variant(&path.file_stem().unwrap_or_default().to_string_lossy()) != variant(mcu);
        let Some(path) = fitting.min_by_key(is_other) else { return Ok(None) };
        let text = files::read_text(&path)?;
        let document = parse(&path, &text)?;
        let root = document.root_element();
        let gpio =
            children(root, "IP").find(|ip| ip.attribute("Name") == Some("GPIO")).and_then(|ip| ip.attribute("Version"));
        let numbers = match gpio.filter(|version| !version.contains(['/', '\\'])) {
            Some(version) => alternate_functions(folder.join("IP").join(format!("GPIO-{version}_Modes.xml")))?,
            None => HashMap::new(),
        };
        // The database names an F1's remap groups, and the built-in table has their values.
        let built_in = Chip::named(mcu).and_then(|chip| chip.pinout()).ok();
        let remaps = |pin: &str, signal: &str| {
            let functions = &built_in.as_ref()?.pin(pin)?.functions;
            functions.iter().find(|function| function.signal == signal).map(|function| function.remaps.clone())
        };

        let mut pins: Vec<Pin> = Vec::new();
        // A pin with a pad of its own may be listed again, as a variant of the pad that it can be remapped to.
        let (remapped, usual): (Vec<_>, Vec<_>) = children(root, "Pin").partition(|pin| pin.has_attribute("Variant"));
        for node in usual.into_iter().chain(remapped) {
            let full_name = node.attribute("Name").unwrap_or_default();
            let Some(name) = pin_name(full_name).filter(|name| !pins.iter().any(|pin| pin.name == *name)) else {
                continue;
            };
            let signals = children(node, "Signal")
                .filter_map(|signal| signal.attribute("Name"))
                .filter(|signal| *signal != "GPIO");
            let function = |signal: &str| Function {
                signal: signal.to_owned(),
                af: numbers.get(&(name.clone(), signal.to_owned())).copied(),
                remaps: remaps(&name, signal).unwrap_or_default(),
            };
            let pad = node.attribute("Position").unwrap_or(&name).to_owned();
            pins.push(Pin { functions: signals.map(function).collect(), full_name: full_name.to_owned(), pad, name });
        }
        Ok(Some(Self { pins }))
    }
}

/// Whether a file named like `STM32F401R(D-E)Tx.xml` is for `mcu`.
fn describes(path: &Path, mcu: &str) -> bool {
    let (stem, mcu) = (path.file_stem().unwrap_or_default().to_string_lossy(), mcu.to_ascii_uppercase());
    let fits = |name: &str| {
        mcu.len() >= "STM32F401RE".len() && name.bytes().zip(mcu.bytes()).all(|(own, its)| own == b'x' || own == its)
    };
    let grouped = stem.split_once('(').and_then(|(start, rest)| Some((start, rest.split_once(')')?)));
    fits(&stem)
        || grouped
            .is_some_and(|(start, (sizes, end))| sizes.split('-').any(|size| fits(&format!("{start}{size}{end}"))))
}

/// The number in `GPIO_AF7_USART2`, by pin and signal.
fn alternate_functions(path: PathBuf) -> Result<HashMap<(String, String), u8>> {
    let text = files::read_text(&path)?;
    let document = parse(&path, &text)?;
    let entry = |signal: Node| {
        let pin = pin_name(signal.parent()?.attribute("Name")?)?;
        let constant =
            signal.descendants().filter_map(|node| node.text()).find_map(|text| text.strip_prefix("GPIO_AF"))?;
        Some(((pin, signal.attribute("Name")?.to_owned()), constant.split('_').next()?.parse().ok()?))
    };
    Ok(document.descendants().filter(|node| node.has_tag_name("PinSignal")).filter_map(entry).collect())
}

fn parse<'a>(path: &Path, text: &'a str) -> Result<Document<'a>> {
    Document::parse(text).map_err(|cause| {
        Error::new(ErrorCode::InvalidFile, format!("{}: {cause}", path.display()))
            .hint("Reinstall CubeMX to repair its database.")
    })
}

fn children<'a, 'input>(node: Node<'a, 'input>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'input>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}
