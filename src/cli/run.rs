//! The `run` command, which also serves as a cargo runner.

use std::sync::Arc;
use std::time::Duration;

use console::style;
use serde::Serialize;

use super::log::printer::{Printed, Printer};
use super::log::watch::{self, Ended, Rules};
use super::report::{self, Exit};
use super::{firmware, log, probe_rs, seeds, test};
use crate::analysis::unwind::Detail;
use crate::console::Options;
use crate::flash::Start;
use crate::mcp::tools::Judged;
use crate::ops::run::{self, Limit};
use crate::ops::test::{Framework, Subject};
use crate::ops::verdict::{Outcome, Verdict};
use crate::ops::{self, stack};
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::{Settings, seconds};
use base::{Error, ErrorCode, Job, Result, text};

/// How long firmware may take to set its RTT channels up.
const RTT_START: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    firmware: firmware::Args,
    /// Succeed as soon as the log matches this
    #[arg(long, value_name = "REGEX")]
    until: Option<String>,
    /// Fail if the firmware has neither exited nor matched --until by then [default: never]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    /// Run for this long, and succeed if nothing has gone wrong
    #[arg(long, value_parser = seconds, value_name = "SECONDS", conflicts_with_all = ["timeout", "until"])]
    duration: Option<Duration>,
    /// On the simulator, fail at overruns, races, uninitialised reads and other mistakes that do not crash
    #[arg(long)]
    checks: bool,
    /// Leave RTT's mode alone, so that the firmware drops output instead of waiting for room
    #[arg(long)]
    no_block: bool,
    #[command(flatten)]
    seeds: seeds::Args,
    #[command(flatten)]
    log: log::Args,
    #[command(flatten)]
    probe_rs: probe_rs::Args,
    #[command(flatten)]
    harness: test::Harness,
}

pub fn run(mut args: Args, mut settings: Settings) -> Result<Exit> {
    args.probe_rs.apply(&mut settings)?;
    args.firmware.under_reset |= args.probe_rs.probe_rs_under_reset;
    settings.policy.check_halt("flashing")?;
    args.log.check(&settings)?;
    let pattern = args.until.as_deref().map(text::pattern).transpose()?;
    let mut view = args.log.view()?;
    view.screens.extend(args.probe_rs.screens(&args.log)?);
    let (job, bar) = report::foreground_job();
    if args.probe_rs.disable_progressbars {
        bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
    let filters = args.take_test_filters()?;
    let Some(mut firmware) = args.firmware.load(&mut settings, &job, &bar)? else { return Ok(Exit::Failed) };
    args.probe_rs.adjust(&mut firmware)?;
    if let Some(filters) = filters {
        let (request, erases_chip, timeout) = (args.connect_request(), args.probe_rs.chip_erase, args.timeout);
        let (dump_dir, view, checks) = (args.log.dump_on_fault, Some(view), Some(args.checks));
        let errand =
            test::Errand { filters, timeout, request, dump_dir, erases_chip, checks, view, ..Default::default() };
        let subject = Subject { image: firmware.image, defaults: firmware.defaults };
        return test::run_images(&[subject], errand, &args.harness, settings, (&job, &bar));
    }
    let settings = Arc::new(settings);
    let limit = args.timeout.map(Limit::Timeout).or(args.duration.map(Limit::Duration)).unwrap_or(Limit::None);
    let (request, pattern) = (args.connect_request(), pattern.as_ref());
    let seeded = seeds::Run { firmware: &firmware, request, pattern, limit, checks: args.checks, settings: &settings };
    let Some(request) = args.seeds.choose(seeded, args.log.json, &job)? else { return Ok(Exit::Success) };
    let debugger = Debugger::new(settings.clone());
    let (handle, image) = firmware.connect(&debugger, &request, &settings, &job)?;
    ops::checks::set(&handle, args.checks)?;
    if args.probe_rs.chip_erase {
        // An image that cannot be flashed must not cost the chip the one that it has.
        ops::flash::plan(&handle, image.clone(), &job)?;
        ops::flash::erase(&handle, None, &job)?;
    }
    let _hurry = (limit != Limit::None).then(|| handle.clock().hurry());
    let from = firmware::flash(&handle, image, Start::Run, &job)?;
    if args.probe_rs.list_rtt {
        run::until(&handle, from, None, Limit::Duration(RTT_START), &job)?;
        return list_channels(&handle, &job);
    }

    let printer = Printer::start(handle.console().clone(), from, view, Some(job.clone()));
    log::input::forward(handle.clone(), args.probe_rs.input().or(args.log.input()));
    let ending = if args.probe_rs.outlasts_some_failures() {
        let ends_at = |verdict: &Verdict| args.probe_rs.ends_at(verdict);
        let rules = Rules { log: &args.log, awaits_text: false, ends_when_stopped: false, ends_at: &ends_at };
        let ended = watch::watch(&handle, rules, &printer, None, &job);
        job.check().map(|()| Ending::Reported(ended))
    } else {
        let verdict = run::until(&handle, from, pattern, limit, &job);
        verdict.iter().filter(|verdict| verdict.fault().is_some()).for_each(|_| args.log.dump(&handle));
        verdict.map(|verdict| Ending::Judged(Box::new(verdict)))
    };
    let printed = printer.finish(&job)?;
    match ending {
        Ok(Ending::Judged(verdict)) => args.seeds.conclude(args.conclude(&verdict, &handle)?, &handle, &job),
        Ok(Ending::Reported(ended)) => Ok(ended.exit()),
        Err(error) if error.code == ErrorCode::Cancelled => {
            if printed != Printed::PipeClosed {
                handle.all_cores().iter().for_each(|core| tell_stack(core, args.probe_rs.stack_frame_limit));
            }
            Ok(Exit::Firmware(130))
        }
        Err(error) => Err(error),
    }
}

enum Ending {
    Judged(Box<Verdict>),
    /// Each failure is in the log already.
    Reported(Ended),
}

/// The last line of `--json`.
#[derive(Serialize)]
struct Conclusion {
    source: &'static str,
    ok: bool,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(flatten)]
    judged: Judged,
}

impl Args {
    /// For an image of embedded-test, or of defmt-test with libtest's flags, what follows its name chooses tests.
    fn take_test_filters(&mut self) -> Result<Option<Vec<String>>> {
        let has_flags = self.harness != test::Harness::default();
        let has_filters = self.firmware.extra_images.iter().any(|word| !word.is_file());
        match ops::test::framework_of(&self.firmware.file) {
            Some(Framework::EmbeddedTest) => {}
            Some(Framework::DefmtTest) if has_flags || has_filters => {}
            _ if has_flags => {
                return Err(Error::invalid_argument(
                    "those flags choose or show tests, and this is not a Rust test image",
                )
                .hint("Leave them out, or use `stm32-mcp test`."));
            }
            _ => return Ok(None),
        }
        if self.until.is_some() || self.duration.is_some() || self.probe_rs.list_rtt || self.seeds.is_given() {
            return Err(Error::invalid_argument(
                "--until, --duration, --seeds and --list-rtt are not for a test image",
            ));
        }
        let words = self.firmware.extra_images.extract_if(.., |word| !word.is_file());
        Ok(Some(words.map(|word| word.to_string_lossy().into()).collect()))
    }

    fn connect_request(&self) -> ConnectRequest {
        let console = Options {
            rtt_blocking: !self.no_block && self.probe_rs.blocks(),
            rtt_search: self.probe_rs.searches_for_rtt(),
            ..Options::default()
        };
        ConnectRequest { console, ..self.firmware.connect_request() }
    }

    fn conclude(&self, verdict: &Verdict, handle: &SessionHandle) -> Result<Exit> {
        let exit = if verdict.outcome == Outcome::Stopped { Exit::Failed } else { Exit::of_verdict(verdict) };
        if self.log.json {
            let (ok, outcome, exit_code) = (exit == Exit::Success, verdict.outcome, verdict.exit_code);
            let line = report::json(&Conclusion { source: "verdict", ok, outcome, exit_code, judged: verdict.into() });
            report::print(&format!("{line}\n"));
            self.log.conclude(&line)?;
        } else {
            let lines = describe(verdict, handle, self.until.is_some());
            lines.iter().for_each(|line| report::tell(line));
            self.log.conclude(&lines.join("\n"))?;
        }
        Ok(exit)
    }
}

fn describe(verdict: &Verdict, handle: &SessionHandle, awaited_text: bool) -> Vec<String> {
    let summary = verdict.summary().unwrap_or_default();
    let found =
        verdict.findings.iter().map(|finding| format!("{} {finding}", style("found:").for_stderr().red().bold()));
    let mut lines: Vec<_> = found.collect();
    lines.extend(match (verdict.fault(), verdict.outcome) {
        _ if verdict.fails_only_checks => None,
        (Some(fault), _) => Some(format!("{} {fault}", style("crashed:").for_stderr().red().bold())),
        (_, Outcome::NotSimulated) => Some(summary.into()),
        (_, Outcome::Timeout) if !verdict.ok => Some(format!("timed out: {summary}")),
        (_, Outcome::Stopped) => Some(format!("stopped: {summary}")),
        (_, Outcome::Exited) if !verdict.ok => Some(match verdict.exit_code.filter(|code| *code != 0) {
            Some(code) => format!("the firmware exited with code {code}"),
            None => "the firmware exited before the log matched".into(),
        }),
        _ => None,
    });
    if verdict.outcome == Outcome::Timeout && verdict.summary().is_some() && !verdict.ok && !awaited_text {
        lines.push("note: for firmware that never exits, use --duration or --until".into());
    }
    lines.extend(report::remarks(verdict, handle).iter().map(|remark| format!("note: {remark}")));
    lines
}

/// Says where the firmware was when the user gave up on it.
fn tell_stack(handle: &SessionHandle, most: usize) {
    let detail = Detail { arguments: true, locals: false, source: false, hidden: 0, start: 0, most };
    let core =
        if handle.others().is_empty() { String::new() } else { format!(" on the {}", handle.chip().core().name) };
    match stack::trace(handle, None, detail, &Job::default()) {
        Ok((trace, _)) => {
            report::tell(&format!("interrupted{core}, innermost first:"));
            trace.frames.iter().for_each(|frame| report::tell(&format!("  {frame}")));
        }
        Err(cause) => report::tell(&format!("interrupted{core}, with no stack to show: {cause}")),
    }
}

fn list_channels(handle: &SessionHandle, job: &Job) -> Result<Exit> {
    let channels = ops::console::status(handle, job)?.map(|status| status.rtt.channels).unwrap_or_default();
    for channel in &channels {
        let line = format!("rtt:{} {:?}, {} bytes\n", channel.number, channel.name, channel.size);
        report::print(&text::for_terminal(&line));
    }
    if channels.is_empty() {
        report::tell("the firmware has no RTT channel");
        return Ok(Exit::Failed);
    }
    Ok(Exit::Success)
}
