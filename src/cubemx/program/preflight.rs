//! CubeMX opens dialogs even in script mode, and then waits for ever. This removes their known causes beforehand.

use std::path::{Path, PathBuf};

use super::CubeMx;
use crate::cubemx::ioc::Document;
use crate::cubemx::{Code, Diagnostic, in_ascii};
use crate::project::paths;
use base::{Error, ErrorCode, Result, files};

const ASK_TO_MIGRATE: &str = "ProjectManager.AskForMigrate";
const USE_LATEST_FIRMWARE: &str = "ProjectManager.LastFirmware";
const FIRMWARE: &str = "ProjectManager.FirmwarePackage";
const OWN_FIRMWARE: &str = "ProjectManager.CustomerFirmwarePackage";

/// Whether the key names a program or a template that generation would run.
pub fn names_a_program(key: &str) -> bool {
    let name = key.strip_prefix("ProjectManager.").unwrap_or_default();
    name.starts_with("UAScript") || (name.starts_with("Template") && name.ends_with("Path"))
}

/// The document in ASCII. Java would misread a byte order mark, UTF-16 or UTF-8.
pub fn as_java_reads(document: &Document) -> Vec<u8> {
    in_ascii(&document.to_string())
}

/// Restores the user's values of the keys that we changed only to prevent dialogs.
pub fn restore_preferences(original: &Document, generated: &mut Document) {
    for key in [ASK_TO_MIGRATE, USE_LATEST_FIRMWARE] {
        match original.get(key) {
            Some(value) => generated.set(key, value),
            None => drop(generated.remove(key)),
        }
    }
}

impl CubeMx {
    /// Changes a copy so that CubeMX loads it without a dialog. An error means that it cannot be loaded.
    pub(in crate::cubemx) fn prepare_to_load(&self, copy: &mut Document) -> Option<Diagnostic> {
        if copy.get(ASK_TO_MIGRATE).is_some() {
            copy.set(ASK_TO_MIGRATE, "false");
        }
        let package = files::read_text(&self.database()?.join("package.xml")).ok()?;
        let installed = package.split_once("Release=\"DB.")?.1.split('"').next()?;
        let own = copy.get("MxDb.Version")?.strip_prefix("DB.")?.to_owned();
        let versions = format!("the file is from CubeMX's database {own}, and {installed} is installed");
        match numbers(&own).cmp(&numbers(installed)) {
            std::cmp::Ordering::Equal => None,
            std::cmp::Ordering::Greater => Some(Code::FileTooNew.saying(format!("{versions}; update CubeMX"))),
            std::cmp::Ordering::Less => {
                copy.set(ASK_TO_MIGRATE, "false");
                Some(Code::FileOlder.saying(format!("{versions}; if CubeMX hangs, migrate the file in CubeMX once")))
            }
        }
    }

    /// Also makes sure that generating downloads nothing, runs nothing and writes nowhere else.
    pub(in crate::cubemx) fn prepare_to_generate(&self, copy: &mut Document) -> Result<Option<Diagnostic>> {
        for (key, value) in copy.entries().filter(|(_, value)| !value.trim().is_empty()) {
            let is_location = ["ProjectManager.ToolChainLocation", "ProjectManager.MainLocation"].contains(&key);
            let leaves = value.starts_with(['/', '\\']) || value.contains(':') || value.contains("..");
            let why = match (names_a_program(key), is_location && leaves) {
                (true, _) => "names code that CubeMX would run",
                (_, true) => "would make CubeMX write outside the project",
                _ => continue,
            };
            return Err(Error::new(ErrorCode::PermissionDenied, format!("{key}={value} {why}"))
                .hint("Clear that setting in the .ioc file, or generate in CubeMX itself."));
        }
        self.prepare_to_load(copy);
        self.choose_firmware(copy)
    }

    fn choose_firmware(&self, copy: &mut Document) -> Result<Option<Diagnostic>> {
        let missing = |message: String| {
            Error::new(ErrorCode::ToolNotFound, message).hint(
                "Install it in CubeMX, under Help > Manage embedded software packages. That needs the user's login \
                 and agreement to its licence.",
            )
        };
        let uses_own = copy.get("ProjectManager.DefaultFWLocation") == Some("false");
        if let Some(own) = copy.get(OWN_FIRMWARE).filter(|own| uses_own && !own.is_empty()) {
            // Merely looking at `\\host\share` makes Windows log in to that host.
            let is_there = !own.replace('\\', "/").starts_with("//") && Path::new(own).is_dir();
            return if is_there { Ok(None) } else { Err(missing(format!("there is no firmware package at {own}"))) };
        }
        let wanted = copy.get(FIRMWARE).filter(|name| !name.is_empty()).map(|name| name.replace(' ', "_"));
        let family = match wanted.as_ref().and_then(|name| name.rsplit_once("_V")) {
            Some((family, _)) => format!("{family}_V"),
            None => format!("STM32Cube_FW_{}_V", copy.get("Mcu.Family").unwrap_or_default().replace("STM32", "")),
        };
        let repository = repository();
        let names =
            paths::entries(&repository).into_iter().filter(|path| path.is_dir()).map(|path| paths::file_name(&path));
        let installed: Vec<String> = names.filter(|name| name.starts_with(&family)).collect();
        let is_pinned = wanted.is_some() && copy.get(USE_LATEST_FIRMWARE) == Some("false");
        let newest = installed.iter().filter(|_| !is_pinned).max_by_key(|name| numbers(name));
        let Some(chosen) = installed.iter().find(|name| Some(*name) == wanted.as_ref()).or(newest) else {
            let wanted = wanted.unwrap_or(format!("{family}*"));
            let message = format!("the firmware package {wanted} is not in {}", repository.display());
            // If the launcher is a wrapper script, such as for a container, its packages may be anywhere.
            return if self.database().is_some() || repository.is_dir() {
                Err(missing(message))
            } else {
                Ok(Some(Code::FirmwareMissing.saying(message)))
            };
        };
        copy.set(USE_LATEST_FIRMWARE, "false");
        copy.set(FIRMWARE, &chosen.replacen("_FW", " FW", 1).replacen("_V", " V", 1));
        let substituted = wanted.filter(|wanted| wanted != chosen);
        Ok(substituted
            .map(|wanted| Code::FirmwareSubstituted.saying(format!("{wanted} is absent, so {chosen} is used"))))
    }
}

/// Where CubeMX keeps firmware packages.
fn repository() -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default();
    let settings = files::read_text(&home.join(".stm32cubemx/plugins/updater/updater.ini")).unwrap_or_default();
    let moved = settings.lines().find_map(|line| line.strip_prefix("RepositoryPath=")).map(str::trim);
    moved.filter(|path| !path.is_empty()).map_or(home.join("STM32Cube/Repository"), |path| paths::join(&home, path))
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
