//! The commands that watch a running board for a while: `plot` and `profile`.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::attach::{self, Log};
use super::report::{self, Exit};
use crate::ops::sample::{self, Achieved, Profile, Sample, Schedule, Statistics};
use crate::settings::{Settings, seconds};
use base::Result;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(clap::Args)]
pub struct PlotArgs {
    /// What to sample, such as `motor.rpm` or `adc[0] * 3.3 / 4096`
    #[arg(required = true, value_name = "EXPRESSION")]
    expressions: Vec<String>,
    #[arg(long, value_parser = seconds, default_value = "1", value_name = "SECONDS")]
    duration: Duration,
    /// Samples a second
    #[arg(long, default_value = "100", value_name = "HZ")]
    rate: f64,
    /// Save a picture (.png)
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Save every sample
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    board: attach::Args,
}

#[derive(clap::Args)]
pub struct ProfileArgs {
    #[arg(long, value_parser = seconds, default_value = "1", value_name = "SECONDS")]
    duration: Duration,
    /// Samples a second
    #[arg(long, default_value = "1000", value_name = "HZ")]
    rate: f64,
    /// Save a flame graph (.svg), or its call stacks as text (.folded). Each sample then stops the core for a moment
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    board: attach::Args,
}

#[derive(Serialize)]
struct Sampled<'a> {
    #[serde(flatten)]
    achieved: &'a Achieved,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    series: &'a [Statistics],
    #[serde(flatten)]
    profile: Option<&'a Profile>,
}

pub fn plot(args: PlotArgs, mut settings: Settings) -> Result<Exit> {
    let schedule = Schedule::new(args.duration, args.rate)?;
    let picture = args.out.map(|path| report::output_file(&path, &["png"], &mut settings)).transpose()?;
    let table = args.csv.map(|path| report::output_file(&path, &["csv"], &mut settings)).transpose()?;
    let attached = args.board.attach(None, Log::Left, settings)?;
    let recording = sample::record(&attached.handle, args.expressions, schedule, &attached.job)?;
    attached.bar.finish_and_clear();
    let (achieved, series) = (&recording.achieved, &recording.statistics());
    let lines = || series.iter().map(describe_series).collect::<Vec<_>>().join("\n");
    args.board.output.show(&Sampled { achieved, series, profile: None }, lines);
    recording.notes.iter().for_each(|note| report::tell(&format!("note: {note}")));
    picture.map(|file| report::save(&file, &recording.png()?)).transpose()?;
    table.map(|file| report::save(&file, &recording.csv()?)).transpose()?;
    Ok(conclude(achieved))
}

fn describe_series(Statistics { expression, summary, .. }: &Statistics) -> String {
    let Some(summary) = summary else { return format!("{expression}: no sample could be read") };
    let (least, most) = (summary.min.0.to_f64(), summary.max.0.to_f64());
    let height = |sample: Sample| (sample.0.to_f64() - least) / (most - least) * (BARS.len() - 1) as f64;
    let bars: String = summary.envelope.iter().map(|[_, high]| BARS[height(*high).round() as usize]).collect();
    let [min, max, mean, last] = [summary.min, summary.max, summary.mean, summary.last].map(|it| report::json(&it));
    format!("{expression}: from {min} to {max}, mean {mean}, last {last} {bars}").trim_end().into()
}

pub fn profile(args: ProfileArgs, mut settings: Settings) -> Result<Exit> {
    let schedule = Schedule::new(args.duration, args.rate)?;
    let file = args.out.map(|path| report::output_file(&path, &["svg", "folded"], &mut settings)).transpose()?;
    let attached = args.board.attach(None, Log::Left, settings)?;
    let (profile, achieved) = match &file {
        None => sample::profile(&attached.handle, schedule, &attached.job)?,
        Some(file) => {
            let (stacks, profile, achieved) = sample::call_stacks(&attached.handle, schedule, &attached.job)?;
            attached.bar.finish_and_clear();
            let is_picture = crate::project::paths::extension(&file.path) == "svg";
            report::save(file, &if is_picture { stacks.flame_graph()? } else { stacks.folded().into_bytes() })?;
            (profile, achieved)
        }
    };
    attached.bar.finish_and_clear();
    args.board.output.show(&Sampled { achieved: &achieved, series: &[], profile: Some(&profile) }, || {
        let functions = profile.functions.iter().map(|hot| format!("{:6.1}%  {}", hot.percent, hot.function));
        let lines = profile.lines.iter().map(|hot| format!("{:6.1}%  {}", hot.percent, hot.location));
        let all = ["Functions:".into()].into_iter().chain(functions).chain(["Lines:".into()]).chain(lines);
        all.collect::<Vec<_>>().join("\n")
    });
    Ok(conclude(&achieved))
}

/// Sampling that was cut short has failed, though what it took has been shown.
fn conclude(Achieved { samples, achieved_rate_hz, ended_early, .. }: &Achieved) -> Exit {
    report::tell(&format!("{samples} samples at {achieved_rate_hz} Hz"));
    ended_early.iter().for_each(|reason| report::tell(&format!("ended early: {reason}")));
    if ended_early.is_some() { Exit::Failed } else { Exit::Success }
}
