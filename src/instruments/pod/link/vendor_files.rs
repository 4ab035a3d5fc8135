//! The files that we share with the vendor's command-line program: its saved pod, pins, client key and login.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::limits;
use base::{Error, ErrorCode, Result, files, text, variable};

type Fields = Map<String, Value>;

/// The vendor uses this place on every system.
pub fn path(name: &str) -> PathBuf {
    let home = || dirs::home_dir().unwrap_or_default().join(".config");
    variable(&["XDG_CONFIG_HOME"]).map_or_else(home, PathBuf::from).join("benchpod-cli").join(name)
}

pub fn known_pods_path() -> PathBuf {
    path("known_pods.json")
}

pub fn read(path: &Path) -> Result<Option<Fields>> {
    if !path.exists() {
        return Ok(None);
    }
    // The parser's own message can quote the file, which may hold a token.
    let broken = |cause: serde_json::Error| {
        let message = format!("{} is not a JSON object (line {})", path.display(), cause.line());
        Error::new(ErrorCode::InvalidFile, message).hint("Repair or remove it.")
    };
    serde_json::from_str(&read_text(path)?).map(Some).map_err(broken)
}

pub fn write(path: &Path, fields: Fields) -> Result<()> {
    let persist = |file: tempfile::NamedTempFile| file.persist(path).map(drop).map_err(|cause| cause.error);
    private_file(path, &format!("{:#}\n", Value::Object(fields)))
        .and_then(persist)
        .map_err(|cause| Error::new(ErrorCode::IoError, format!("cannot write {}: {cause}", path.display())))
}

/// A temporary file beside `path` that only this user can read.
fn private_file(path: &Path, contents: &str) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    file.as_file().sync_all().map(|()| file)
}

fn read_text(path: &Path) -> Result<String> {
    Ok(text::decode(&files::read(path, limits::MAX_POD_SETTINGS_BYTES)?).0)
}

/// The pod that `benchpod set-connection` saved.
pub fn saved_connection() -> Result<Option<String>> {
    let fields = read(&path("config.json"))?.unwrap_or_default();
    let saved = |key| Some(fields.get(key)?.as_str()?.trim().to_owned()).filter(|text| !text.is_empty());
    Ok(saved("connection").or_else(|| saved("bench_pod_addr")))
}

pub fn pin_of(pod: &str) -> Result<Option<String>> {
    let known = Value::Object(read(&known_pods_path())?.unwrap_or_default());
    Ok(known["pods"][pod]["sha256"].as_str().filter(|digest| !digest.is_empty()).map(Into::into))
}

pub fn set_pin(pod: &str, sha256: &str) -> Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());
    let (_writing, path) = (WRITING.lock(), known_pods_path());
    let mut known = read(&path)?.unwrap_or_default();
    known.entry("version").or_insert(json!(1));
    let mut pods = known.get("pods").and_then(Value::as_object).cloned().unwrap_or_default();
    pods.insert(pod.into(), json!({"sha256": sha256.to_lowercase(), "subject": "", "added": timestamp(unix_time())}));
    known.insert("pods".into(), pods.into());
    write(&path, known)
}

/// The certificate and key, in PEM, by which a pod knows this computer. They are made on first use. Where that cannot be
/// done there are none, and a pod that wants them says so.
pub fn client_identity() -> Result<Option<String>> {
    if let Some(pem) = variable(&["BENCHPOD_CLIENT_KEY_PEM"]) {
        return Ok(Some(pem));
    }
    let (certificate, key) = match (variable(&["BENCHPOD_CLIENT_CERT"]), variable(&["BENCHPOD_CLIENT_KEY"])) {
        (Some(certificate), Some(key)) => (certificate.into(), key.into()),
        (None, None) => {
            let (certificate, key) = (path("client.crt"), path("client.key"));
            if let Err(cause) = make_identity(&certificate, &key) {
                tracing::warn!("cannot make {}: {cause}", key.display());
                return Ok(None);
            }
            (certificate, key)
        }
        _ => return Err(Error::invalid_argument("set both BENCHPOD_CLIENT_CERT and BENCHPOD_CLIENT_KEY, or neither")),
    };
    Ok(Some(format!("{}\n{}", read_text(&certificate)?, read_text(&key)?)))
}

/// Of two programs that start at once, the one that writes the key also writes the certificate.
fn make_identity(certificate: &Path, key: &Path) -> io::Result<()> {
    if !key.exists() {
        let made = rcgen::generate_simple_self_signed(["benchpod-client".to_owned()]).map_err(io::Error::other)?;
        if private_file(key, &made.signing_key.serialize_pem())?.persist_noclobber(key).is_ok() {
            private_file(certificate, &made.cert.pem())?.persist(certificate)?;
        }
    }
    if !certificate.exists() {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

pub fn unix_time() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64)
}

pub fn timestamp(unix_time: i64) -> String {
    jiff::Timestamp::from_second(unix_time).map(|time| time.to_string()).unwrap_or_default()
}

/// The seconds from now until an RFC 3339 time. Go's zero time, in the year 1, stands for none.
pub fn seconds_until(time: &Value) -> Option<i64> {
    let time = time.as_str()?.parse::<jiff::Timestamp>().ok()?.as_second();
    (time > 0).then(|| time - unix_time())
}
