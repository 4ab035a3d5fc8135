//! The vendor's cloud: the pods of an account, and what it stores for them.

mod login;
mod pod;
mod tunnel;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{self, Uri};

pub use pod::CloudPod;

use self::login::{Credential, Session};
use super::tls;
use crate::limits;
use base::{Error, ErrorCode, Result, variable};

const USUAL_BASE: &str = "https://www.embeddedci.com";
const USER_AGENT: &str = concat!("stm32-mcp/", env!("CARGO_PKG_VERSION"));
const LEASE_HEADER: &str = "x-benchpod-lease";
const PATIENCE: Duration = Duration::from_secs(15);
const TRANSFER_PATIENCE: Duration = Duration::from_secs(120);

pub struct Cloud {
    base: String,
    agent: ureq::Agent,
    credential: Credential,
    session: Mutex<Option<Session>>,
}

#[derive(Deserialize)]
pub struct CloudDevice {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub online: bool,
    pub last_active_at: Option<String>,
    /// What the pod last reported.
    pub parameters: Option<BTreeMap<String, Value>>,
}

/// Chooses a file of an uploaded build. Fields may be empty.
pub struct BuildQuery<'a> {
    pub build: &'a str,
    pub repo: &'a str,
    pub reference: &'a str,
    pub artifact: &'a str,
}

impl BuildQuery<'_> {
    pub fn is_empty(&self) -> bool {
        [self.build, self.repo, self.reference, self.artifact].iter().all(|field| field.is_empty())
    }
}

#[derive(Deserialize)]
pub struct Build {
    pub job_id: String,
    pack_id: String,
    pub name: String,
    pub repo: Option<String>,
    pub r#ref: Option<String>,
    pub sha: Option<String>,
}

/// One HTTP request.
struct Request<'a> {
    method: &'static str,
    url: String,
    body: Option<(&'static str, &'a [u8])>,
    lease: Option<&'a str>,
    patience: Duration,
}

struct Response {
    status: u16,
    body: Vec<u8>,
}

impl Cloud {
    /// Fails if the user has no credential. Nothing is sent yet.
    pub fn account() -> Result<Arc<Self>> {
        static ACCOUNT: Mutex<Option<Arc<Cloud>>> = Mutex::new(None);
        let mut account = ACCOUNT.lock();
        if let Some(cloud) = &*account {
            return Ok(cloud.clone());
        }
        let credential = Credential::find().ok_or_else(login::not_logged_in)?;
        let base =
            variable(&["BENCHPOD_API_BASE"]).unwrap_or(USUAL_BASE.into()).trim().trim_end_matches('/').to_owned();
        check_private(&base).map_err(|error| error.context("BENCHPOD_API_BASE"))?;
        let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider()).build();
        // A redirect or a proxy would take the token to a host that the operator did not name.
        let config = ureq::Agent::config_builder().tls_config(tls).max_redirects(0).proxy(None);
        let agent = config.http_status_as_error(false).user_agent(USER_AGENT).build().into();
        Ok(account.insert(Arc::new(Self { base, agent, credential, session: Mutex::default() })).clone())
    }

    /// Whether the user has an API key or has logged in. A CI job's identity does not count: it may be for another service.
    pub fn has_user() -> bool {
        Credential::find().is_some_and(|credential| !matches!(credential, Credential::Workflow))
    }

    pub fn uses_login(&self) -> bool {
        matches!(self.credential, Credential::Login)
    }

    pub fn devices(&self) -> Result<Vec<CloudDevice>> {
        #[derive(Deserialize)]
        struct Reply {
            devices: Option<Vec<CloudDevice>>,
        }
        self.get::<Reply>("/benchpod/devices").map(|reply| reply.devices.unwrap_or_default())
    }

    /// `None` if the account has no such device, or no profile for it.
    pub fn wiring_of(&self, device_id: &str) -> Result<Option<Value>> {
        let path = format!("/benchpod/devices/{}/wiring/profile", Self::quoted(device_id));
        match self.as_user(&self.request("GET", &path))? {
            Response { status: 403 | 404, .. } => Ok(None),
            response => Ok(Some(response.json::<Value>()?["profile"].clone()).filter(Value::is_object)),
        }
    }

    pub fn save_wiring(&self, device_id: &str, profile: &Value) -> Result<()> {
        let (path, body) = (format!("/benchpod/devices/{}/wiring", Self::quoted(device_id)), profile.to_string());
        self.as_user(&self.request("PUT", &path).json(&body))?.bytes().map(drop)
    }

    pub fn download_build(&self, query: &BuildQuery) -> Result<(Build, Vec<u8>)> {
        #[derive(Deserialize)]
        struct Reply {
            artifact: Build,
        }
        let fields =
            [("build", query.build), ("repo", query.repo), ("ref", query.reference), ("artifact", query.artifact)];
        let build = self.get::<Reply>(&format!("/benchpod/builds/artifact?{}", Self::query(&fields)))?.artifact;
        let name: Vec<String> = build.name.split('/').map(Self::quoted).collect();
        let (job, pack) = (Self::quoted(&build.job_id), Self::quoted(&build.pack_id));
        let file = self.download(&format!("/benchpod/builds/{job}/packs/{pack}/artifacts/{}", name.join("/")))?;
        Ok((build, file))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.as_user(&self.request("GET", path))?.json()
    }

    pub fn download(&self, path: &str) -> Result<Vec<u8>> {
        self.as_user(&Request { patience: TRANSFER_PATIENCE, ..self.request("GET", path) })?.bytes()
    }

    pub fn upload<T: DeserializeOwned>(&self, path: &str, bytes: &[u8]) -> Result<T> {
        let body = Some(("application/octet-stream", bytes));
        self.as_user(&Request { body, patience: TRANSFER_PATIENCE, ..self.request("POST", path) })?.json()
    }

    /// Text as one part of a URL.
    pub fn quoted(text: &str) -> String {
        let is_plain =
            |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte) || (byte == b'.' && text != "..");
        text.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
    }

    /// Empty values are left out.
    pub fn query(fields: &[(&str, &str)]) -> String {
        let given = fields.iter().filter(|(_, value)| !value.is_empty());
        given.map(|(name, value)| format!("{name}={}", Self::quoted(value))).collect::<Vec<_>>().join("&")
    }

    fn request<'a>(&self, method: &'static str, path: &str) -> Request<'a> {
        Request { method, url: format!("{}/api{path}", self.base), body: None, lease: None, patience: PATIENCE }
    }

    /// `secret` is blanked in an error, since a server may repeat what it was sent.
    fn send(&self, request: &Request, scheme: Option<&str>, secret: &str) -> Result<Response> {
        let mut head =
            http::Request::builder().method(request.method).uri(&request.url).header("accept", "application/json");
        let (kind, body) = request.body.unzip();
        let authorization = scheme.map(|scheme| format!("{scheme} {secret}"));
        for (name, value) in
            [("authorization", authorization.as_deref()), ("content-type", kind), (LEASE_HEADER, request.lease)]
        {
            if let Some(value) = value {
                head = head.header(name, value);
            }
        }
        let run = || -> Result<Response, ureq::Error> {
            let patience = Some(request.patience);
            let mut response = match body {
                Some(body) => {
                    self.agent.run(self.agent.configure_request(head.body(body)?).timeout_global(patience).build())
                }
                None => self.agent.run(self.agent.configure_request(head.body(())?).timeout_global(patience).build()),
            }?;
            let body = response.body_mut().with_config().limit(limits::MAX_CLOUD_BYTES as u64).read_to_vec()?;
            Ok(Response::new(response.status().as_u16(), body, secret))
        };
        run().map_err(|cause| self.out_of_reach(cause.to_string().replace(secret, WITHHELD)))
    }

    fn out_of_reach(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorCode::BenchUnavailable, format!("cannot reach {}: {cause}", self.base))
            .hint("Check this machine's internet connection. A proxy is not supported.")
    }
}

const WITHHELD: &str = "(token withheld)";

impl<'a> Request<'a> {
    fn json(self, body: &'a str) -> Self {
        Self { body: Some(("application/json", body.as_bytes())), ..self }
    }
}

impl Response {
    fn new(status: u16, body: Vec<u8>, secret: &str) -> Self {
        let blanked = || String::from_utf8_lossy(&body).replace(secret, WITHHELD).into_bytes();
        Self { status, body: if status < 300 { body } else { blanked() } }
    }

    fn bytes(self) -> Result<Vec<u8>> {
        if self.status < 300 { Ok(self.body) } else { Err(self.refusal()) }
    }

    /// The parser's own message can quote the reply, which may hold a token.
    fn json<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(&self.bytes()?)
            .map_err(|_| Error::new(ErrorCode::BenchUnavailable, "the cloud's reply is not in the form that we know"))
    }

    fn refusal(&self) -> Error {
        let (status, body) = (self.status, serde_json::from_slice::<Value>(&self.body).unwrap_or_default());
        let cause = match (body["holder"].as_str(), body["error"].as_str()) {
            (Some(holder), _) => format!("the pod is leased to {holder:.80}"),
            (None, cause) => format!("{:.200}", cause.unwrap_or("it gives no reason")),
        };
        let (code, hint) = match status {
            401 => (ErrorCode::PermissionDenied, login::HOW_TO_LOG_IN),
            403 => (ErrorCode::PermissionDenied, "The account's owner has to grant this to the key or the user."),
            409 => (ErrorCode::DeviceBusy, "Wait until that run has finished; --lease-wait does."),
            400 | 404 | 413 | 422 => (ErrorCode::InvalidArgument, "Check the name against the account's list."),
            _ => (ErrorCode::BenchUnavailable, "Check that the pod is online, and try again."),
        };
        Error::new(code, format!("the cloud refused (HTTP {status}): {cause}")).hint(hint)
    }
}

/// Refuses an address at which a token would cross a network in the clear.
fn check_private(url: &str) -> Result<()> {
    let uri = url.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    match uri.scheme_str() {
        Some("https") => Ok(()),
        Some("http") if is_local => Ok(()),
        _ => Err(Error::invalid_argument("it is not an https:// address")
            .hint("Only this machine may be reached by http://.")),
    }
}
