//! Boards by name, from `targets/boards.toml`.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownBoard {
    pub name: String,
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub aliases: Vec<String>,
    pub chip: String,
    /// The crystal or clock input, as the board is sold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hse_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub led: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub button: Option<String>,
    /// The board has a resistor that pulls the button's pin up.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub button_rests_high: bool,
    /// The name of probe-rs's algorithm for the board's external flash.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub loader: Option<String>,
    /// The UART that is wired to the on-board probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<BoardConsole>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BoardConsole {
    pub peripheral: String,
    pub tx: String,
    pub rx: String,
}

#[derive(Deserialize)]
struct File {
    boards: Vec<KnownBoard>,
}

static BOARDS: LazyLock<Vec<KnownBoard>> = LazyLock::new(|| {
    toml::from_str::<File>(include_str!("../../targets/boards.toml")).expect("a test reads every board").boards
});

impl KnownBoard {
    /// The boards that are described. Any other Nucleo is known by the part in its name.
    pub fn all() -> &'static [Self] {
        &BOARDS
    }

    pub(super) fn find(text: &str) -> Option<Self> {
        let plain = |name: &str| name.replace(['-', '_', ' '], "").to_ascii_uppercase();
        let wanted = plain(text);
        let is_called = |board: &&Self| board.aliases.iter().chain([&board.name]).any(|name| plain(name) == wanted);
        BOARDS.iter().find(is_called).cloned().or_else(|| {
            let chip = format!("STM32{}", wanted.strip_prefix("NUCLEO")?);
            Some(Self { name: text.to_ascii_uppercase().replace(['_', ' '], "-"), chip, ..Self::default() })
        })
    }
}
