//! `debug_sample`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::wait_from_ms;
use crate::mcp::Call;
use crate::ops::output::OutputFile;
use crate::ops::sample::{self, Achieved, Profile, Schedule, Statistics};
use base::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    session_id: Option<String>,
    #[serde(default)]
    expressions: Vec<String>,
    #[serde(default)]
    profile: bool,
    /// Default 1000
    duration_ms: Option<u64>,
    /// Default 100; 1000 for a profile
    rate_hz: Option<f64>,
    /// Attach a PNG
    #[serde(default)]
    plot: bool,
    /// Save every sample to this file
    csv: Option<String>,
    /// With no backup
    #[serde(default)]
    overwrite: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    #[serde(flatten)]
    achieved: Achieved,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    series: Vec<Statistics>,
    #[serde(flatten)]
    profile: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    csv: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub fn sample(call: &Call, args: Args) -> Result<Output> {
    if args.profile != args.expressions.is_empty() {
        return Err(Error::invalid_argument("give either `expressions` or profile: true"));
    }
    if args.profile && (args.plot || args.csv.is_some()) {
        return Err(Error::invalid_argument("`plot` and `csv` are for expressions, not for a profile"));
    }
    let duration = wait_from_ms(args.duration_ms.unwrap_or(1000))?;
    let schedule = Schedule::new(duration, args.rate_hz.unwrap_or(if args.profile { 1000.0 } else { 100.0 }))?;
    let csv =
        args.csv.map(|path| OutputFile::new(path.as_ref(), &["csv"], args.overwrite, &call.settings)).transpose()?;
    let handle = call.session(&args.session_id)?;
    if args.profile {
        let (profile, achieved) = sample::profile(&handle, schedule, &call.job)?;
        return Ok(Output {
            achieved,
            series: Vec::new(),
            profile: Some(profile),
            csv: None,
            backup_path: None,
            notes: Vec::new(),
        });
    }
    let recording = sample::record(&handle, args.expressions, schedule, &call.job)?;
    let backup = csv.as_ref().map(|file| file.write(&recording.csv()?)).transpose()?.flatten();
    if args.plot {
        call.attach_png(recording.png()?);
    }
    let csv = csv.map(|file| call.settings.roots.display(&file.path));
    Ok(Output {
        series: recording.statistics(),
        achieved: recording.achieved,
        profile: None,
        csv,
        backup_path: backup.map(|path| call.settings.roots.display(&path)),
        notes: recording.notes,
    })
}
