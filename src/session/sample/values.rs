//! Reads expressions again and again while the core runs.

use std::sync::Arc;

use super::pace::{self, Timed};
use super::statistics::as_stored;
use super::{Achieved, Schedule, Statistics};
use crate::analysis::expr::Expression;
use crate::analysis::value::Context;
use crate::limits::MAX_SAMPLED_EXPRESSIONS;
use crate::plot::{Plot, Series, Style};
use crate::session::{Session, SessionHandle};
use base::{Error, ErrorCode, Job, Result};

/// Shared among the expressions, to keep a result small.
const ENVELOPE_POINTS: usize = 128;

pub struct Recording {
    pub achieved: Achieved,
    names: Vec<String>,
    /// A value for each name; NaN where it could not be read.
    rows: Timed<Vec<f64>>,
}

pub fn record(handle: &SessionHandle, names: Vec<String>, schedule: Schedule, job: &Job) -> Result<Recording> {
    if names.len() > MAX_SAMPLED_EXPRESSIONS {
        let message = format!("at most {MAX_SAMPLED_EXPRESSIONS} expressions can be sampled at once");
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    let expressions: Arc<[Expression]> = names.iter().map(|name| Expression::parse(name)).collect::<Result<_>>()?;
    let (rows, achieved) = pace::sample(handle, schedule, job, move |session| read_all(session, &expressions))?;
    Ok(Recording { achieved, names, rows })
}

fn read_all(session: &mut Session, expressions: &[Expression]) -> Result<Vec<f64>> {
    let programs = session.programs.clone();
    let mut context = Context::new(&programs, session.target(), None);
    let read = |expression: &Expression| match expression.evaluate(&mut context).and_then(|v| v.to_f64(&mut context)) {
        // A pointer on the way may be null for a while.
        Err(cause) if cause.code == ErrorCode::MemoryUnreadable => Ok(f64::NAN),
        read => read.map_err(|cause| cause.context(format_args!("cannot sample `{}`", expression.text()))),
    };
    expressions.iter().map(read).collect()
}

impl Recording {
    fn column(&self, index: usize) -> impl ExactSizeIterator<Item = (f64, f64)> {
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
                let cells = values
                    .iter()
                    .map(|value| if value.is_nan() { String::new() } else { as_stored(*value).to_string() });
                csv.write_record([format!("{:.6}", time.as_secs_f64())].into_iter().chain(cells))?;
            }
            csv.into_inner().map_err(|cause| cause.into_error().into())
        };
        write().map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let series =
            |(index, name): (usize, &String)| Series { name: name.clone(), points: self.column(index).collect() };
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
