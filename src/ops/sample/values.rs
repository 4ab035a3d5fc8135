//! Reads expressions again and again while the core runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pace::{self, Timed};
use super::{Achieved, Sample, Schedule, Statistics};
use crate::analysis::expr::Expression;
use crate::analysis::value::{Context, Number};
use crate::limits::MAX_SAMPLED_EXPRESSIONS;
use crate::plot::{Plot, Series, Style};
use crate::session::{Session, SessionHandle};
use base::{Error, ErrorCode, Job, Result};

/// Shared among the expressions, to keep a result small.
const ENVELOPE_POINTS: usize = 128;

pub struct Recording {
    pub achieved: Achieved,
    names: Vec<String>,
    /// What the user should know about the reads, such as their side effects.
    pub notes: Vec<String>,
    /// A value for each name.
    rows: Timed<Vec<Sample>>,
}

pub fn record(handle: &SessionHandle, names: Vec<String>, schedule: Schedule, job: &Job) -> Result<Recording> {
    if names.len() > MAX_SAMPLED_EXPRESSIONS {
        let message = format!("at most {MAX_SAMPLED_EXPRESSIONS} expressions can be sampled at once");
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    let expressions: Arc<[Expression]> = names.iter().map(|name| Expression::parse(name)).collect::<Result<_>>()?;
    let notes = Arc::<Mutex<BTreeSet<String>>>::default();
    let noted = notes.clone();
    let (rows, achieved) = pace::sample(handle, schedule, job, move |session: &mut Session| {
        let programs = session.programs.clone();
        let mut context = Context::new(&programs, session, None);
        let row = expressions.iter().map(|expression| read(expression, context.for_user())).collect();
        noted.lock().extend(context.notes().iter().cloned());
        row
    })?;
    let notes = notes.lock().iter().take(MAX_SAMPLED_EXPRESSIONS).cloned().collect();
    Ok(Recording { achieved, names, notes, rows })
}

fn read(expression: &Expression, context: &mut Context) -> Result<Sample> {
    let value = expression.evaluate(context).and_then(|value| value.unwrapped(context));
    match value.and_then(|value| Ok((value.to_number(context)?, value.ty().size()))) {
        // Drops the digits that a `float` gains by being widened: 0.1, and not 0.10000000149.
        Ok((Number::Float(wide), Some(4))) => {
            Ok(Sample(Number::Float((wide as f32).to_string().parse().unwrap_or(wide))))
        }
        Ok((number, _)) => Ok(Sample(number)),
        // A pointer on the way may be null for a while.
        Err(cause) if cause.code == ErrorCode::MemoryUnreadable => Ok(Sample::UNREADABLE),
        Err(cause) => Err(cause.context(format_args!("cannot sample `{}`", expression.text()))),
    }
}

impl Recording {
    fn column(&self, index: usize) -> impl ExactSizeIterator<Item = (f64, Sample)> {
        self.rows.iter().map(move |(time, values)| (time.as_secs_f64(), values[index]))
    }

    pub fn statistics(&self) -> Vec<Statistics> {
        let points = (ENVELOPE_POINTS / self.names.len().max(1)).min(32);
        let of = |(index, name): (usize, &String)| Statistics::of(name, self.column(index).map(|(_, v)| v), points);
        self.names.iter().enumerate().map(of).collect()
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        let write = || -> csv::Result<Vec<u8>> {
            let mut csv = csv::Writer::from_writer(Vec::new());
            // A spreadsheet would take a heading such as `-speed` for a formula.
            let heading =
                |name: &str| if name.starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name.into() };
            csv.write_record(["time_s"].into_iter().chain(self.names.iter().map(|name| name.trim())).map(heading))?;
            for (time, values) in &self.rows {
                let cells = values.iter().map(|sample| match sample.0 {
                    Number::Integer(value) => value.to_string(),
                    Number::Float(value) if value.is_nan() => String::new(),
                    Number::Float(value) => value.to_string(),
                });
                csv.write_record([format!("{:.6}", time.as_secs_f64())].into_iter().chain(cells))?;
            }
            csv.into_inner().map_err(|cause| cause.into_error().into())
        };
        write().map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let series = |(index, name): (usize, &String)| Series {
            name: name.clone(),
            points: self.column(index).map(|(time, sample)| (time, sample.0.to_f64())).collect(),
        };
        let plot = Plot {
            title: format!("{} samples at {} Hz", self.achieved.samples, self.achieved.achieved_rate_hz),
            x_label: "seconds".into(),
            y_label: String::new(),
            style: Style::Stacked,
            series: self.names.iter().enumerate().map(series).collect(),
        };
        plot.png()
    }
}
