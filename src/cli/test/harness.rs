//! The flags of libtest, which `cargo test` and `cargo nextest` pass to a runner.

use std::num::NonZero;

use crate::ops::test::{Ignored, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Pretty,
    Terse,
    Json,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Choosing and showing tests")]
pub struct Harness {
    /// List the tests instead of running them
    #[arg(long)]
    pub list: bool,
    /// A filter is a test's whole name
    #[arg(long)]
    exact: bool,
    /// probe-rs's name for libtest's `--skip`, which means something else to `run`.
    #[arg(long, hide = true)]
    pub skip_test: Vec<String>,
    /// Run only the ignored tests
    #[arg(long, conflicts_with = "include_ignored")]
    ignored: bool,
    /// Run the ignored tests too
    #[arg(long)]
    include_ignored: bool,
    /// [default: pretty]
    #[arg(long)]
    format: Option<Format>,
    /// The same as --format terse
    #[arg(long, short, hide = true)]
    quiet: bool,
    /// Show the firmware's output as it comes
    #[arg(long, alias = "no-capture")]
    pub nocapture: bool,
    /// Show the output of the tests that pass, too
    #[arg(long)]
    pub show_output: bool,
    /// How many images run at once [default: as many as there are boards, or cores for the simulator]
    #[arg(long, value_name = "COUNT")]
    pub test_threads: Option<NonZero<usize>>,
    #[arg(long, hide = true)]
    pub color: Option<clap::ColorChoice>,
    /// libtest wants this before it prints JSON, so tools pass it.
    #[arg(short = 'Z', hide = true, value_parser = ["unstable-options"])]
    unstable: Option<String>,
}

impl Harness {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(if self.quiet { Format::Terse } else { Format::Pretty })
    }

    pub fn selection(&self, filters: Vec<String>) -> Selection {
        let ignored = match (self.ignored, self.include_ignored) {
            (true, _) => Ignored::Only,
            (_, true) => Ignored::Included,
            _ => Ignored::Left,
        };
        Selection { filters, skips: self.skip_test.clone(), is_exact: self.exact, ignored }
    }
}
