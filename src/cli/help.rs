//! Which settings each command's help shows. Every command accepts them all.

use clap::Command;

const PROBE: &[&str] =
    &["probe", "device", "interface", "frequency_khz", "lease_wait", "target_file", "no_sleep_debug", "conservative"];
const FLASH: &[&str] = &["protect", "loader"];
const CONSOLE: &[&str] = &["uart", "baud", "swo_clock_hz", "semihosting_dir", "no_freeze"];
const CAUTION: &[&str] = &["read_only", "no_halt"];
const SOURCES: &[&str] = &["root"];
const IDES: &[&str] = &["cubeide_path", "uv4_path", "iar_path"];

/// A command that is not here shows every setting.
const SHOWN: &[(&[&str], &[&[&str]])] = &[
    (&["demo", "completions"], &[]),
    (&["sim"], &[&["device"]]),
    (&["build"], &[SOURCES, IDES]),
    (&["run", "test"], &[SOURCES, PROBE, FLASH, CONSOLE]),
    (&["rtt"], &[SOURCES, PROBE, FLASH, CONSOLE, CAUTION]),
    (&["flash", "erase"], &[PROBE, FLASH]),
    (&["reset"], &[PROBE]),
    (&["read", "diagnose", "tasks", "plot", "profile"], &[SOURCES, PROBE, CAUTION]),
];

/// Hides from `command`, and from each command under it, the settings that do not bear on it.
pub fn tailored(mut command: Command) -> Command {
    // Building copies the settings to each command.
    command.build();
    tailor(command).mut_subcommands(tailor)
}

fn tailor(command: Command) -> Command {
    let Some((_, groups)) = SHOWN.iter().find(|(names, _)| names.contains(&command.get_name())) else { return command };
    command.mut_args(|flag| {
        let is_shown = groups.iter().any(|group| group.contains(&flag.get_id().as_str()));
        if flag.is_global_set() && !is_shown { flag.hide(true) } else { flag }
    })
}
