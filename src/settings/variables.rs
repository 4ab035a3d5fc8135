//! Finds a misspelt `STM32_MCP_*` variable, which would otherwise leave a guard off in silence.

use clap::Args;

use super::SettingsArgs;
use base::{Error, Result};

/// The variables that no flag of [`SettingsArgs`] declares.
const OTHER_VARIABLES: &[&str] = &[
    "STM32_MCP_ROOT",
    "STM32_MCP_STATE_DIR",
    "STM32_MCP_LOG",
    "STM32_MCP_LOG_FILE",
    "STM32_MCP_HTTP",
    "STM32_MCP_HTTP_HOST",
    "STM32_MCP_TOKEN",
    "STM32_MCP_NO_TOKEN",
    "STM32_MCP_HIL_OUTPUT",
    "STM32_MCP_LABGRID",
    "STM32_MCP_RECORDINGS",
    "STM32_MCP_CUBEMX_TIMEOUT_SECONDS",
    "STM32_MCP_MAX_IOC_BYTES",
    "STM32_MCP_MAX_PROJECT_FILES",
    "STM32_MCP_MAX_PROJECT_BYTES",
];

pub fn check_names() -> Result<()> {
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    // Windows ignores the case of a variable's name.
    let names = names.map(|name| if cfg!(windows) { name.to_ascii_uppercase() } else { name });
    let doubtful: Vec<_> = names.filter(|name| looks_like_ours(name) && !OTHER_VARIABLES.contains(&&**name)).collect();
    if doubtful.is_empty() {
        return Ok(());
    }
    let flags = SettingsArgs::augment_args(clap::Command::new(""));
    let of_flags = flags.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    let known: Vec<&str> = of_flags.chain(OTHER_VARIABLES.iter().copied()).collect();
    match doubtful.iter().find(|name| !known.contains(&name.as_str())) {
        None => Ok(()),
        Some(name) => Err(Error::invalid_argument(format!("the variable {name} is set, but is not a setting"))
            .hint("Correct its name, or unset it.")
            .suggest(name, known)),
    }
}

fn looks_like_ours(name: &str) -> bool {
    let letters = name.replace(['_', '-'], "").to_ascii_uppercase();
    letters.strip_prefix("STM32MCP").is_some_and(|setting| !setting.is_empty())
}
