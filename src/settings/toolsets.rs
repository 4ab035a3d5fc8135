//! Which tools clients see, and which they may call.

use super::Settings;

/// A group of tools that is listed, or not, as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Toolset {
    Debug,
    Project,
    Cubemx,
    Source,
    Trace,
    Vendor,
    Bench,
    // All of the above. The rest are the tools of the servers that this one replaces.
    All,
    Stm32cubemxMcp,
    Stm32StlinkMcp,
    StrttMcp,
    KeilMcpServer,
    IarCspyMcp,
    EmbeddedciMcp,
}

impl Toolset {
    /// Our own toolsets that a replaced server's tools stand on.
    fn needs(self) -> &'static [Self] {
        match self {
            Self::Stm32cubemxMcp => &[Self::Cubemx],
            Self::Stm32StlinkMcp | Self::StrttMcp => &[Self::Debug],
            Self::KeilMcpServer => &[Self::Debug, Self::Project, Self::Source, Self::Vendor],
            Self::IarCspyMcp => &[Self::Debug, Self::Project],
            Self::EmbeddedciMcp => &[Self::Debug, Self::Bench],
            _ => &[],
        }
    }

    pub fn is_a_server(self) -> bool {
        !self.needs().is_empty()
    }
}

impl Settings {
    /// Whether clients see the tools of `toolset`.
    pub fn lists(&self, toolset: Toolset) -> bool {
        let is_pod = |probe: &String| probe.to_ascii_lowercase().starts_with("benchpod://");
        match self.toolsets.as_slice() {
            [] if toolset == Toolset::Bench => self.bench.connection.is_some() || self.probes.iter().any(is_pod),
            [] => matches!(toolset, Toolset::Debug | Toolset::Project | Toolset::Cubemx),
            chosen => chosen.contains(&toolset) || chosen.contains(&Toolset::All) && !toolset.is_a_server(),
        }
    }

    /// Whether the tools of `toolset` may be called: they are listed, or a replaced server's tools need them.
    pub fn offers(&self, toolset: Toolset) -> bool {
        let by_variables = (self.toolsets.is_empty() && self.keil.is_configured).then_some(&Toolset::KeilMcpServer);
        self.lists(toolset) || self.toolsets.iter().chain(by_variables).any(|chosen| chosen.needs().contains(&toolset))
    }
}
