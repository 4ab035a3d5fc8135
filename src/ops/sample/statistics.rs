//! A summary of one expression's samples.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::analysis::value::Number;

/// One value of an expression. An integer stays one, since a `double` has too few digits for 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
#[schemars(with = "f64", inline)]
pub struct Sample(pub Number);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Statistics {
    pub expression: String,
    #[serde(flatten)]
    pub summary: Option<Summary>,
    /// Samples that were unreadable, infinite or not a number, and are left out of the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Summary {
    pub min: Sample,
    pub max: Sample,
    pub mean: Sample,
    pub std_dev: f64,
    pub first: Sample,
    pub last: Sample,
    /// How many samples differ from the one before.
    pub changes: usize,
    /// The samples are cut into runs of equal length. This has the least and greatest of each, unless all are equal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub envelope: Vec<[Sample; 2]>,
}

impl Sample {
    pub const UNREADABLE: Self = Self(Number::Float(f64::NAN));

    fn is_below(self, other: Self) -> bool {
        match (self.0, other.0) {
            (Number::Integer(own), Number::Integer(other)) => own < other,
            (own, other) => own.to_f64() < other.to_f64(),
        }
    }
}

impl Serialize for Sample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let exact = if let Number::Integer(value) = self.0 { Some(value) } else { None };
        match exact.map(|value| (i64::try_from(value), u64::try_from(value))) {
            Some((Ok(signed), _)) => serializer.serialize_i64(signed),
            Some((_, Ok(unsigned))) => serializer.serialize_u64(unsigned),
            _ => serializer.serialize_f64(self.0.to_f64()),
        }
    }
}

impl Statistics {
    pub fn of(expression: &str, samples: impl ExactSizeIterator<Item = Sample>, envelope_points: usize) -> Self {
        let total = samples.len();
        let values: Vec<_> = samples.filter(|sample| sample.0.to_f64().is_finite()).collect();
        let invalid = Some(total - values.len()).filter(|count| *count > 0);
        Self { expression: expression.into(), summary: Summary::of(&values, envelope_points), invalid }
    }
}

impl Summary {
    fn of(values: &[Sample], envelope_points: usize) -> Option<Self> {
        let [min, max] = extremes(values)?;
        let changes = values.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let (mean, std_dev) = if changes == 0 { (min, 0.0) } else { mean_and_deviation(values, min, max) };
        let runs = if changes == 0 { 0 } else { envelope_points.min(values.len()) };
        let run = |index: usize| extremes(&values[index * values.len() / runs..(index + 1) * values.len() / runs]);
        let (first, last) = (*values.first()?, *values.last()?);
        Some(Self { min, max, mean, std_dev, first, last, changes, envelope: (0..runs).filter_map(run).collect() })
    }
}

fn mean_and_deviation(values: &[Sample], min: Sample, max: Sample) -> (Sample, f64) {
    // Integers beyond 32 bits are measured from the least, so that their differences survive the change to `double`.
    let origin =
        if let Number::Integer(least) = min.0 { Some(least).filter(|it| it.unsigned_abs() >> 32 > 0) } else { None };
    let offset = |sample: &Sample| match (sample.0, origin) {
        (Number::Integer(value), Some(origin)) => value.saturating_sub(origin) as f64,
        (number, _) => number.to_f64(),
    };
    // Scaled to at most 1, so that no sum overflows however large a float is.
    let scale = values.iter().fold(1.0, |scale: f64, sample| scale.max(offset(sample).abs()));
    let (scaled, count) = (values.iter().map(|sample| offset(sample) / scale), values.len() as f64);
    let mean = scaled.clone().sum::<f64>() / count;
    let variance = scaled.map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    let mean = rounded(mean * scale, 10).clamp(offset(&min), offset(&max));
    let mean =
        origin.map_or(Number::Float(mean), |origin| Number::Integer(origin.saturating_add(mean.round() as i128)));
    (Sample(mean), rounded(variance.sqrt() * scale, 4))
}

fn extremes(values: &[Sample]) -> Option<[Sample; 2]> {
    let widen = |[min, max]: [Sample; 2], &value: &Sample| {
        [if value.is_below(min) { value } else { min }, if max.is_below(value) { value } else { max }]
    };
    Some(values.iter().fold([*values.first()?; 2], widen))
}

/// `value` to this many significant digits.
pub(super) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}
