//! Who we are to the cloud: an API key, a GitHub workflow, or the login of the vendor's command-line program.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Cloud, Request, Response, check_private};
use crate::instruments::pod::link::vendor_files::{self, seconds_until, timestamp, unix_time};
use base::{Error, ErrorCode, Result, variable};

pub const HOW_TO_LOG_IN: &str = "Ask the user to set BENCHPOD_API_KEY, or to run the vendor's `benchpod login`.";
const LOGIN_FILE: &str = "token.json";
const AUDIENCE: &str = "https://embeddedci.com";
const SESSION_SECONDS: i64 = 3600;
/// A token is replaced this many seconds before it runs out.
const MARGIN_SECONDS: i64 = 120;
const BEARER: Option<&str> = Some("Bearer");

/// It has no `Debug`, so that it cannot reach a log.
pub enum Credential {
    ApiKey(String),
    Workflow,
    Login,
}

/// The short-lived token that opens pods.
pub struct Session {
    token: String,
    renew_at: Instant,
}

impl Credential {
    pub fn find() -> Option<Self> {
        let key = variable(&["BENCHPOD_API_KEY"]).map(|key| Self::ApiKey(key.trim().into()));
        key.or_else(|| variable(&["ACTIONS_ID_TOKEN_REQUEST_URL"]).map(|_| Self::Workflow))
            .or_else(|| vendor_files::path(LOGIN_FILE).is_file().then_some(Self::Login))
    }
}

pub fn not_logged_in() -> Error {
    Error::new(ErrorCode::PermissionDenied, "there is no login to the EmbeddedCI cloud").hint(HOW_TO_LOG_IN)
}

impl Cloud {
    /// For what belongs to the account.
    pub(super) fn as_user(&self, request: &Request) -> Result<Response> {
        match &self.credential {
            Credential::ApiKey(key) => self.send(request, Some("ApiKey"), key),
            Credential::Login => self.send(request, BEARER, &self.login_token()?),
            Credential::Workflow => self.in_session(request),
        }
    }

    /// For driving a pod.
    pub(super) fn in_session(&self, request: &Request) -> Result<Response> {
        self.with_session(|token| self.send(request, BEARER, token), |response| response.status == 401)
    }

    /// Tries once more with a new token if the cloud no longer takes the one that we have.
    pub(super) fn with_session<T>(&self, work: impl Fn(&str) -> Result<T>, was_refused: fn(&T) -> bool) -> Result<T> {
        match work(&self.session_token()?)? {
            outcome if was_refused(&outcome) => {
                *self.session.lock() = None;
                work(&self.session_token()?)
            }
            outcome => Ok(outcome),
        }
    }

    fn session_token(&self) -> Result<String> {
        let mut session = self.session.lock();
        if let Some(session) = session.as_ref().filter(|session| Instant::now() < session.renew_at) {
            return Ok(session.token.clone());
        }
        let reply: Value = if matches!(self.credential, Credential::Workflow) {
            let identity = self.workflow_identity()?;
            let body = json!({"token": identity}).to_string();
            self.send(&self.request("POST", "/github/oidc/token").json(&body), None, &identity)?.json()?
        } else {
            let body = json!({"ttl_seconds": SESSION_SECONDS}).to_string();
            self.as_user(&self.request("POST", "/auth/token").json(&body))?.json()?
        };
        let token = token_in(&reply, "token").or_else(|_| token_in(&reply, "access_token"))?;
        let lasts = seconds_until(&reply["expires_at"]).or(reply["expires_in"].as_i64()).unwrap_or(SESSION_SECONDS);
        let usable = lasts.saturating_sub(MARGIN_SECONDS).max(lasts / 2).clamp(1, SESSION_SECONDS);
        *session =
            Some(Session { token: token.clone(), renew_at: Instant::now() + Duration::from_secs(usable as u64) });
        Ok(token)
    }

    /// GitHub's statement of which workflow this is.
    fn workflow_identity(&self) -> Result<String> {
        let named = |name| variable(&[name]).ok_or_else(not_logged_in);
        let (url, token) = (named("ACTIONS_ID_TOKEN_REQUEST_URL")?, named("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?);
        check_private(&url)?;
        let url = format!("{url}{}audience={}", if url.contains('?') { '&' } else { '?' }, Self::quoted(AUDIENCE));
        token_in(&self.send(&Request { url, ..self.request("GET", "") }, BEARER, &token)?.json()?, "value")
    }

    /// A login that has run out is refreshed and written back, since each refresh token works only once.
    fn login_token(&self) -> Result<String> {
        static REFRESHING: Mutex<()> = Mutex::new(());
        let (_refreshing, path) = (REFRESHING.lock(), vendor_files::path(LOGIN_FILE));
        let mut login = vendor_files::read(&path)?.ok_or_else(not_logged_in)?;
        let live = |kind: &str| {
            let left = login.get(&format!("{kind}_expires_at")).and_then(seconds_until);
            let token = login.get(&format!("{kind}_token")).and_then(Value::as_str).map(String::from);
            token.filter(|token| !token.is_empty() && left.is_none_or(|left| left > MARGIN_SECONDS))
        };
        if let Some(token) = live("access") {
            return Ok(token);
        }
        let expired =
            || Error::new(ErrorCode::PermissionDenied, "the login to the cloud has run out").hint(HOW_TO_LOG_IN);
        let refresh = live("refresh").ok_or_else(expired)?;
        let body = json!({"refresh_token": refresh}).to_string();
        let reply: Value =
            self.send(&self.request("POST", "/auth/guest/refresh").json(&body), None, &refresh)?.json()?;
        for kind in ["access", "refresh"] {
            let (name, lasts) = (format!("{kind}_token"), reply[format!("{kind}_expires_in")].as_i64().unwrap_or(0));
            login.insert(format!("{kind}_expires_at"), timestamp(unix_time().saturating_add(lasts)).into());
            login.insert(name.clone(), token_in(&reply, &name)?.into());
        }
        vendor_files::write(&path, login)?;
        token_in(&reply, "access_token")
    }
}

fn token_in(reply: &Value, field: &str) -> Result<String> {
    let token = reply[field].as_str().filter(|token| !token.is_empty()).map(String::from);
    token.ok_or_else(|| Error::new(ErrorCode::BenchUnavailable, format!("the login's reply has no `{field}`")))
}
