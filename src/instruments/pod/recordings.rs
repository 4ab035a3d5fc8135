//! ADC captures that are kept for replay: in a folder of the project, or in the library of the vendor's cloud.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Analog, Cloud, Commands, DacPath};
use crate::limits;
use crate::settings::Settings;
use base::{Error, ErrorCode, Result, files, text, variable};

const USUAL_FOLDER: &str = "bench-recordings";
const IN_CLOUD: &str = "/benchpod/waveforms";
const RECORDING: &str = "recording";
const FORMAT: u32 = 1;

/// Samples in volts or amperes. In a folder, each is one JSON file of these fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    format: u32,
    /// `V` or `A`.
    unit: String,
    /// 0 if it is not known.
    pub sample_rate_hz: f64,
    pub values: Vec<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub kind: String,
    pub sample_count: usize,
    pub sample_rate_hz: f64,
    /// V or mA.
    pub unit: String,
    /// The output that it was made for.
    pub dac_path: Option<String>,
}

/// What the cloud stores of an entry. Its own editor makes waveforms of segments, or of DAC codes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    kind: String,
    sample_rate_hz: f64,
    unit: String,
    dac_path: Option<String>,
    full_scale_v: f64,
    bits: Option<u8>,
    samples_b64: String,
    segments: Option<Vec<Segment>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Segment {
    shape: String,
    duration_ms: f64,
    v_start: f64,
    v_end: Option<f64>,
}

pub enum Library<'a> {
    Folder(PathBuf, &'a Settings),
    Cloud(Arc<Cloud>, &'a Settings),
}

impl Commands<'_> {
    /// The folder that the operator named, else the cloud if this pod goes with an account, else the usual folder.
    pub fn library<'s>(&self, settings: &'s Settings) -> Result<Library<'s>> {
        Ok(match variable(&["STM32_MCP_RECORDINGS"]) {
            Some(folder) => Library::Folder(folder.into(), settings),
            None => match self.account()? {
                Some(cloud) => Library::Cloud(cloud, settings),
                None => Library::Folder(USUAL_FOLDER.into(), settings),
            },
        })
    }
}

impl Recording {
    pub fn of(analog: &Analog) -> Self {
        let values = analog.values.iter().map(|&value| (f64::from(value) * 1e7).round() / 1e7).collect();
        Self { format: FORMAT, unit: analog.source.unit().into(), sample_rate_hz: analog.rate_hz, values }
    }

    /// Keeps `length` samples from `start`, averaged down to at most `most` at a rate that keeps their time. 0 is no limit.
    pub fn trim(&mut self, start: usize, length: usize, most: usize) -> Result<()> {
        let rest = self.values.get(start..).filter(|rest| !rest.is_empty());
        let rest = rest.ok_or_else(|| Error::invalid_argument(format!("it has only {} samples", self.values.len())))?;
        let window = rest.get(..length).filter(|_| length > 0).unwrap_or(rest);
        let group = if most == 0 { 1 } else { window.len().div_ceil(most) };
        self.values = window.chunks(group).map(|group| group.iter().sum::<f64>() / group.len() as f64).collect();
        self.sample_rate_hz /= group as f64;
        Ok(())
    }

    /// The values for this output. Unless they will be stretched to `fit`, they must be in its unit.
    pub fn values_for(&self, path: DacPath, fit: bool) -> Result<Vec<f64>> {
        if !fit && self.unit != path.unit() {
            return Err(Error::invalid_argument(format!(
                "the samples are in {:.8}, and the output in {}",
                self.unit,
                path.unit()
            ))
            .hint("Choose another dac_path, or fit them to this one."));
        }
        // Noise around the end of the range is no reason to refuse a recording.
        Ok(self.values.iter().map(|&value| if fit { value } else { path.nearly_within(value) }).collect())
    }

    /// The cloud's unit, and how many of it make one of ours.
    fn cloud_unit(&self) -> (&'static str, f64) {
        if self.unit == "A" { ("mA", 1e3) } else { ("V", 1.0) }
    }

    fn entry(&self, name: &str) -> Entry {
        Entry {
            id: name.into(),
            name: name.into(),
            kind: RECORDING.into(),
            sample_count: self.values.len(),
            sample_rate_hz: self.sample_rate_hz,
            unit: self.cloud_unit().0.into(),
            dac_path: None,
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorCode::InvalidFile, format!("{} is not a recording: {cause}", path.display()))
        };
        let text = text::decode(&files::read(path, limits::MAX_CLOUD_BYTES)?).0;
        let recording: Self = serde_json::from_str(&text).map_err(|cause| refuse(&cause))?;
        if recording.format == FORMAT { Ok(recording) } else { Err(refuse(&"it has another format than 1")) }
    }
}

impl Entry {
    fn tidied(self) -> Self {
        let unit = if self.unit == "mA" { "mA" } else { "V" }.into();
        Self { unit, dac_path: self.dac_path.filter(|path| !path.is_empty()), ..self }
    }
}

impl Library<'_> {
    pub fn list(&self) -> Result<Vec<Entry>> {
        #[derive(Deserialize)]
        struct Reply {
            waveforms: Option<Vec<Entry>>,
        }
        let (folder, settings) = match self {
            Self::Folder(folder, settings) => (settings.roots.writable(folder)?, settings),
            Self::Cloud(cloud, _) => {
                return Ok(cloud.get::<Reply>(IN_CLOUD)?.waveforms.into_iter().flatten().map(Entry::tidied).collect());
            }
        };
        let mut paths: Vec<PathBuf> =
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        let entry = |path: &PathBuf| {
            let recording = Recording::read(&settings.roots.readable(path)?)?;
            Ok(recording.entry(&path.file_stem().unwrap_or_default().to_string_lossy()))
        };
        paths.iter().map(entry).collect()
    }

    /// The cloud stores 16 bits from 0 to `full_scale`, which is the highest value unless it is given.
    pub fn save(&self, name: &str, recording: &Recording, full_scale: Option<f64>) -> Result<Entry> {
        let (Self::Folder(_, settings) | Self::Cloud(_, settings)) = self;
        settings.policy.check_change("saving a recording")?;
        let (unit, factor) = recording.cloud_unit();
        let values = || recording.values.iter().map(|value| value * factor);
        let peak = values().map(f64::abs).fold(0.0, f64::max);
        let full_scale = full_scale.unwrap_or(if peak > 0.0 { peak } else { 1.0 });
        if full_scale <= 0.0 || peak > full_scale * 1.01 {
            return Err(Error::invalid_argument(format!(
                "the samples reach {peak} {unit}, which is beyond the full scale"
            )));
        }
        let cloud = match self {
            Self::Cloud(cloud, _) => cloud,
            Self::Folder(folder, _) => {
                let (folder, path) =
                    (settings.roots.writable(folder)?, settings.roots.writable(file_of(folder, name)?)?);
                if path.exists() {
                    return Err(Error::new(
                        ErrorCode::FileExists,
                        format!("there is already a recording called {name}"),
                    ));
                }
                std::fs::create_dir_all(&folder).map_err(|cause| Error::io("create", &folder, &cause))?;
                files::write_atomically(&path, &serde_json::to_vec(recording).unwrap_or_default())?;
                return Ok(recording.entry(name));
            }
        };
        // Noise takes a signal at zero a little below it.
        if values().any(|value| value < -(full_scale / 100.0).max(0.02)) {
            return Err(Error::invalid_argument("the cloud's library cannot store negative values")
                .hint("Ask the user to set STM32_MCP_RECORDINGS to a folder, which can."));
        }
        let bytes: Vec<u8> =
            values().flat_map(|value| ((value / full_scale * 65535.0).round() as u16).to_le_bytes()).collect();
        let query = Cloud::query(&[
            ("name", name),
            ("sample_rate_hz", &recording.sample_rate_hz.to_string()),
            ("full_scale_v", &full_scale.to_string()),
            ("sample_count", &recording.values.len().to_string()),
            ("unit", if unit == "V" { "" } else { unit }),
        ]);
        cloud.upload(&format!("{IN_CLOUD}/recording?{query}"), &bytes).map(Entry::tidied)
    }

    /// Also gives the output: `asked`, else the one that it was made for, else the usual one.
    pub fn load(&self, id: &str, asked: Option<DacPath>) -> Result<(Recording, DacPath)> {
        let cloud = match self {
            Self::Cloud(cloud, _) => cloud,
            Self::Folder(folder, settings) => {
                let recording = Recording::read(&settings.roots.readable(file_of(folder, id)?)?)?;
                return Ok((recording, asked.unwrap_or_default()));
            }
        };
        let place = format!("{IN_CLOUD}/{}", Cloud::quoted(id));
        let Stored { kind, sample_rate_hz, unit, dac_path, full_scale_v, bits, samples_b64, segments } =
            cloud.get(&place)?;
        let made_for = dac_path.and_then(|path| serde_json::from_value(path.into()).ok());
        let path = asked.or(made_for).unwrap_or_default();
        let codes = |bytes: &[u8]| -> Vec<u16> {
            bytes.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect()
        };
        let (mut unit, factor) =
            if unit == "mA" || made_for == Some(DacPath::Current) { ("A", 1e-3) } else { ("V", 1.0) };
        let values = match segments.filter(|segments| !segments.is_empty()) {
            _ if kind == RECORDING => {
                let step = if full_scale_v > 0.0 { full_scale_v * factor } else { *path.range().end() } / 65535.0;
                codes(&cloud.download(&format!("{place}/recording"))?)
                    .into_iter()
                    .map(|code| f64::from(code) * step)
                    .collect()
            }
            Some(segments) => sampled(&segments, sample_rate_hz)?.into_iter().map(|value| value * factor).collect(),
            None => {
                let bytes = STANDARD
                    .decode(samples_b64)
                    .map_err(|_| Error::new(ErrorCode::InvalidFile, "its samples are not base64"))?;
                let codes = if bits > Some(8) {
                    codes(&bytes)
                } else {
                    bytes.into_iter().map(|byte| u16::from(byte) * 257).collect()
                };
                unit = path.unit();
                codes.into_iter().map(|code| path.value(code)).collect()
            }
        };
        Ok((Recording { format: FORMAT, unit: unit.into(), sample_rate_hz, values }, path))
    }
}

fn sampled(segments: &[Segment], rate_hz: f64) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    for Segment { shape, duration_ms, v_start, v_end } in segments {
        let (count, end) = (((duration_ms / 1e3 * rate_hz).round() as usize).max(1), v_end.unwrap_or(*v_start));
        if values.len().saturating_add(count) > limits::MAX_ADC_SAMPLES as usize {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("a replay has at most {} samples", limits::MAX_ADC_SAMPLES),
            ));
        }
        values.extend((0..count).map(|index| match &*shape.to_lowercase() {
            "ramp" if count > 1 => v_start + (end - v_start) * index as f64 / (count - 1) as f64,
            "ramp" | "step" => end,
            _ => *v_start,
        }));
    }
    Ok(values)
}

fn file_of(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_plain = |letter: char| letter.is_alphanumeric() || " -_.+()".contains(letter);
    if !(1..=100).contains(&name.len()) || name.starts_with('.') || !name.chars().all(is_plain) {
        return Err(Error::invalid_argument("a recording's name is up to 100 letters, digits, spaces and -_.+()"));
    }
    Ok(folder.join(format!("{name}.json")))
}
