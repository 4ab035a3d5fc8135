//! The flags of `probe-rs run` that are not just other names for ours. Each is obeyed, or refused with the reason.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use object::{Object, ObjectSection};

use super::firmware::Firmware;
use super::log;
use super::log::screen::{Screen, Time};
use crate::analysis::fault::Cause;
use crate::console::{Filter, Source};
use crate::firmware::image::{Format, Image};
use crate::ops::verdict::Verdict;
use crate::settings::{Interface, Right, Savings, Settings};
use base::{Address, Error, ErrorCode, Result, variable};

/// What we always do, what only other cores have, and leave to do what we never do.
const ALWAYS_MET: &[&str] = &[
    "catch-reset",
    "catch-hardfault",
    "no-catch-svc",
    "no-catch-hlt",
    "restore-unwritten",
    "preverify",
    "verify",
    "reset",
    "non-interactive",
    "always-print-stacktrace",
    "allow-erase-all",
];

const ESPRESSIF: &str = "It is for Espressif's chips. Leave it out.";
const OWN_LOG: &str = "Set STM32_MCP_LOG=debug and STM32_MCP_LOG_FILE instead.";
const REMOTE: &str = "Name a networked probe with --probe tcp://HOST:PORT.";
/// Each flag, whether it takes a value, and what to do instead.
const REFUSED: &[(&str, bool, &str)] = &[
    ("cycle-power", false, "Switch the USB port with uhubctl before the run."),
    ("flash-layout", true, "`stm32-mcp call flash_program` lists the sectors without flashing."),
    ("read-flasher-rtt", false, "No flash loader for an STM32 prints. Leave it out."),
    ("log-file", true, OWN_LOG),
    ("log-to-folder", false, OWN_LOG),
    ("report", false, "`stm32-mcp doctor --board` writes a report."),
    ("host", true, REMOTE),
    ("token", true, REMOTE),
    ("preset", true, "Put the preset's flags on the command line."),
    ("idf-bootloader", true, ESPRESSIF),
    ("idf-partition-table", true, ESPRESSIF),
    ("idf-target-app-partition", true, ESPRESSIF),
    ("idf-flash-mode", true, ESPRESSIF),
    ("idf-flash-freq", true, ESPRESSIF),
];

#[derive(clap::Args)]
#[group(id = "probe_rs_flags")]
#[command(next_help_heading = "As in probe-rs run")]
pub struct Args {
    /// Erase all of flash first
    #[arg(long)]
    pub chip_erase: bool,
    /// Report a fault, and let its handler run
    #[arg(long, conflicts_with_all = ["until", "timeout", "duration"])]
    no_catch_hardfault: bool,
    /// Report repeated resets, and go on
    #[arg(long, conflicts_with_all = ["until", "timeout", "duration"])]
    no_catch_reset: bool,
    /// Also append the firmware's text, or one source's, to a file
    #[arg(long, value_name = "[SOURCE=]FILE")]
    target_output_file: Vec<String>,
    /// Do not flash this section of the ELF file
    #[arg(long, value_name = "NAME")]
    skip_section: Vec<String>,
    /// List the firmware's RTT channels, and end
    #[arg(long)]
    pub list_rtt: bool,
    #[arg(long, hide = true)]
    skip: Option<Address>,
    #[arg(long, hide = true, ignore_case = true, value_parser = ["target", "bin", "binary", "hex", "ihex", "intelhex", "elf", "uf2"])]
    binary_format: Option<String>,
    #[arg(long, hide = true)]
    scan_region: Option<String>,
    #[arg(long, hide = true, value_parser = ["block-if-full", "no-block-skip", "no-block-trim"])]
    rtt_channel_mode: Option<String>,
    #[arg(long, hide = true)]
    rtt_down_channel: Option<u8>,
    #[arg(long, hide = true, default_value = "500")]
    pub stack_frame_limit: usize,
    #[arg(long, hide = true)]
    pub disable_progressbars: bool,
    #[arg(long, hide = true)]
    disable_double_buffering: bool,
    #[arg(long, hide = true, env = "PROBE_RS_PREFER_FLASH_ALGO", value_delimiter = ',')]
    prefer_flash_algorithm: Vec<PathBuf>,
    #[arg(long, hide = true, env = "PROBE_RS_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[arg(long, hide = true, env = "PROBE_RS_CONNECT_UNDER_RESET", value_parser = BoolishValueParser::new())]
    pub probe_rs_under_reset: bool,
    #[command(flatten)]
    refused: Refused,
}

/// The first of [`REFUSED`] that was given, with its advice.
struct Refused(Option<(&'static str, &'static str)>);

impl clap::Args for Refused {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &'static str| Arg::new(name).long(name).hide(true);
        let refused = REFUSED.iter().map(|(name, takes_value, _)| match takes_value {
            true => flag(name),
            false => flag(name).num_args(0..=1).require_equals(true),
        });
        command.args(ALWAYS_MET.iter().map(|name| flag(name).action(ArgAction::SetTrue))).args(refused)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Refused {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        Ok(Self(REFUSED.iter().find(|(name, ..)| matches.contains_id(name)).map(|(name, _, advice)| (*name, *advice))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|found| *self = found)
    }
}

impl Args {
    /// Adds the flags that are settings, and probe-rs's variables where nothing of ours says otherwise.
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        if let Some((name, advice)) = self.refused.0 {
            return Err(Error::invalid_argument(format!("probe-rs's --{name} has no equivalent here")).hint(advice));
        }
        let bad = |name: &str, value: &str| Error::invalid_argument(format!("{name} is `{value}`"));
        settings.device = settings.device.take().or_else(|| variable(&["PROBE_RS_CHIP"]));
        if self.dry_run {
            settings.probes = vec!["sim".into()];
        } else if settings.probes.is_empty() {
            settings.probes.extend(variable(&["PROBE_RS_PROBE"]));
        }
        if let Some(khz) = variable(&["PROBE_RS_SPEED"]).filter(|_| settings.frequency_khz.is_none()) {
            settings.frequency_khz = Some(khz.trim().parse().map_err(|_| bad("PROBE_RS_SPEED", &khz))?);
        }
        if let Some(name) = variable(&["PROBE_RS_PROTOCOL"]).filter(|_| settings.interface == Interface::Swd) {
            settings.interface = clap::ValueEnum::from_str(&name, true).map_err(|_| bad("PROBE_RS_PROTOCOL", &name))?;
        }
        settings.target_files.extend(variable(&["PROBE_RS_CHIP_DESCRIPTION_PATH"]).map(PathBuf::from));
        settings.loaders.extend(self.prefer_flash_algorithm.iter().cloned());
        settings.policy.allow.extend(self.chip_erase.then_some(Right::Erase));
        if self.disable_double_buffering {
            settings.savings = Savings::None;
        }
        Ok(())
    }

    /// Leaves out what is not to be flashed, and takes the chip that `probe_rs_meta::chip!` names.
    pub fn adjust(&self, Firmware { image, defaults }: &mut Firmware) -> Result<()> {
        let is_raw = matches!(image.format, Format::Binary { .. });
        if self.binary_format.as_ref().is_some_and(|name| name.to_lowercase().starts_with("bin")) && !is_raw {
            return Err(Error::new(ErrorCode::InvalidImage, format!("{} is not a raw binary", image.path.display()))
                .hint("Leave --binary-format out. A file's contents tell its format."));
        }
        if let Some(Address(bytes)) = self.skip.filter(|_| is_raw) {
            image.skip_first(bytes as usize)?;
        }
        self.skip_section.iter().try_for_each(|name| image.skip_section(name))?;
        defaults.device = defaults.device.take().or_else(|| chip_in(image));
        Ok(())
    }

    pub fn blocks(&self) -> bool {
        self.rtt_channel_mode.as_ref().is_none_or(|mode| mode == "block-if-full")
    }

    pub fn searches_for_rtt(&self) -> bool {
        self.scan_region.as_ref().is_some_and(|region| !region.is_empty())
    }

    pub fn input(&self) -> Option<Source> {
        self.rtt_down_channel.map(Source::Rtt)
    }

    pub fn outlasts_some_failures(&self) -> bool {
        self.no_catch_hardfault || self.no_catch_reset
    }

    pub fn ends_at(&self, verdict: &Verdict) -> bool {
        match verdict.fault() {
            Some(fault) if matches!(fault.cause, Some(Cause::ResetLoop | Cause::WatchdogReset)) => !self.no_catch_reset,
            Some(_) => !self.no_catch_hardfault,
            None => true,
        }
    }

    /// The files of `--target-output-file`. One with no source takes what no other does.
    pub fn screens(&self, log: &log::Args) -> Result<Vec<Screen>> {
        let parse = |given: &String| {
            let (source, path) = given.split_once('=').unwrap_or(("", given));
            let source = match source {
                "rtt:defmt" => "defmt",
                "stdout" | "semihosting:stdout" => "semihosting",
                other => other,
            };
            Ok((source.parse::<Filter>()?, PathBuf::from(path)))
        };
        let files: Vec<_> = self.target_output_file.iter().map(parse).collect::<Result<_>>()?;
        let named: Vec<Filter> = files.iter().map(|(source, _)| *source).filter(|it| *it != Filter::All).collect();
        let open = |(source, path): &(Filter, PathBuf)| {
            let except = if *source == Filter::All { named.clone() } else { Vec::new() };
            Ok(log.file(path, Time::Hidden)?.only(*source, except))
        };
        files.iter().map(open).collect()
    }
}

fn chip_in(image: &Image) -> Option<String> {
    let file = object::File::parse(image.program()?.bytes()).ok()?;
    let name = std::str::from_utf8(file.section_by_name(".probe-rs.chip")?.data().ok()?).ok()?;
    Some(name.trim_end_matches('\0').into()).filter(|name: &String| !name.is_empty())
}
