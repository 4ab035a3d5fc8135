//! A short account of one expression's samples.

use schemars::JsonSchema;
use serde::Serialize;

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
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub std_dev: f64,
    pub first: f64,
    pub last: f64,
    /// How many samples differ from the one before.
    pub changes: usize,
    /// The least and greatest value in each of equal runs of samples. Left out for a constant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub envelope: Vec<[f64; 2]>,
}

impl Statistics {
    pub fn of(expression: &str, samples: impl ExactSizeIterator<Item = f64>, envelope_points: usize) -> Self {
        let total = samples.len();
        let values: Vec<f64> = samples.filter(|value| value.is_finite()).collect();
        let invalid = Some(total - values.len()).filter(|count| *count > 0);
        Self { expression: expression.into(), summary: Summary::of(&values, envelope_points), invalid }
    }
}

impl Summary {
    fn of(values: &[f64], envelope_points: usize) -> Option<Self> {
        let (first, last, count) = (*values.first()?, *values.last()?, values.len() as f64);
        // Scaled, so that no sum overflows however wild a float is.
        let scale = values.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
        let mean = values.iter().map(|value| value / scale).sum::<f64>() / count;
        let variance = values.iter().map(|value| (value / scale - mean).powi(2)).sum::<f64>() / count;
        let changes = values.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let runs = if changes == 0 { 0 } else { envelope_points.min(values.len()) };
        let [min, max] = extremes(values);
        Some(Self {
            min,
            max,
            mean: if changes == 0 { min } else { rounded(mean * scale, 10).clamp(min, max) },
            std_dev: rounded(variance.sqrt() * scale, 4),
            first: as_stored(first),
            last: as_stored(last),
            changes,
            envelope: (0..runs)
                .map(|run| extremes(&values[run * values.len() / runs..(run + 1) * values.len() / runs]))
                .collect(),
        })
    }
}

fn extremes(values: &[f64]) -> [f64; 2] {
    values.iter().fold([f64::MAX, f64::MIN], |[min, max], value| [min.min(*value), max.max(*value)]).map(as_stored)
}

/// Drops the digits that a `float` gains by being widened.
pub(super) fn as_stored(value: f64) -> f64 {
    let is_widened = value.fract() != 0.0 && f64::from(value as f32) == value;
    if is_widened { (value as f32).to_string().parse().unwrap_or(value) } else { value }
}

pub(super) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}
