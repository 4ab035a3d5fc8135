//! Serving over streamable HTTP, so that the board can sit on another machine.

use std::collections::HashMap;
use std::io::Write;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Toolbox;
use super::framing::{Frame, is_reply};
use super::server::Server;
use super::stdio::run_until_signalled;
use crate::limits;
use base::{Error, ErrorCode, Result, variable};

const SESSION_HEADER: &str = "mcp-session-id";

/// Where to listen, and whom to serve.
#[derive(Default)]
pub struct Http {
    pub address: String,
    /// The names that clients may use for this machine, besides loopback and the address itself.
    pub hosts: Vec<String>,
    /// In place of the one in the environment.
    pub token: Option<String>,
    pub no_token: bool,
}

impl Http {
    pub const ANY_HOST: &str = "*";
}

pub fn serve(toolbox: Arc<Toolbox>, http: Http) -> Result<()> {
    let resolved = http.address.to_socket_addrs().ok().and_then(Iterator::min);
    let address: SocketAddr =
        resolved.ok_or_else(|| Error::invalid_argument(format!("`{}` is not a host:port", http.address)))?;
    let (token, announcement) = choose_token(address, &http)?;
    let mut config = StreamableHttpServerConfig::default()
        .enforce_origin_validation()
        .with_max_request_body_bytes(limits::MAX_HTTP_BODY_BYTES);
    config.allowed_hosts.extend(http.hosts.iter().cloned().chain([address.ip().to_string()]));
    // With no token, the name is all that keeps a web page from reaching the server.
    if token.is_some() && http.hosts.iter().any(|host| host == Http::ANY_HOST) {
        config = config.disable_allowed_hosts();
    }
    let server = Server::new(toolbox.clone(), false)?;
    run_until_signalled(&toolbox, async {
        let failed = |cause| {
            Error::new(ErrorCode::IoError, format!("cannot listen on {address}: {cause}")).hint("Choose another port.")
        };
        let listener = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
        let _ = writeln!(std::io::stdout(), "http://{}/mcp{announcement}", listener.local_addr().map_err(failed)?);
        let mut sessions = LocalSessionManager::default();
        // Common clients do not recover from a session that has expired, so one ends only to make room.
        sessions.session_config.keep_alive = None;
        let clients = Arc::new(Clients { sessions: Arc::new(sessions), last_seen: Mutex::default() });
        let service = StreamableHttpService::new(move || Ok(server.clone()), clients.sessions.clone(), config);
        let router = axum::Router::new().route_service("/mcp", service);
        let router = router.layer(from_fn(move |request, next| admit(clients.clone(), request, next)));
        let router = router.layer(from_fn(unframe));
        axum::serve(listener, router.layer(from_fn(move |request, next| authorize(token.clone(), request, next))))
            .await
            .map_err(failed)
    })
}

/// The token that clients must send, and a line to print after the URL if the operator does not know it yet.
fn choose_token(address: SocketAddr, http: &Http) -> Result<(Option<String>, String)> {
    let given = http.token.clone().filter(|token| !token.trim().is_empty());
    match (given.or_else(|| variable(&["STM32_MCP_TOKEN", "EMBEDDEDCI_MCP_TOKEN"])), http.no_token) {
        (Some(token), false) => Ok((Some(token), String::new())),
        (Some(_), true) => {
            Err(Error::invalid_argument("--no-token was given, but STM32_MCP_TOKEN is set")
                .hint("Leave out one of them."))
        }
        (None, true) if address.ip().is_loopback() => Ok((None, String::new())),
        (None, true) => {
            Err(Error::new(ErrorCode::PermissionDenied, format!("{address} can be reached from other machines"))
                .hint("Leave out --no-token, or listen on 127.0.0.1."))
        }
        (None, false) => {
            let mut secret = [0; 32];
            getrandom::fill(&mut secret).map_err(|cause| {
                Error::new(ErrorCode::IoError, format!("cannot make a token: {cause}")).hint("Set STM32_MCP_TOKEN.")
            })?;
            let token = hex::encode(secret);
            Ok((Some(token.clone()), format!("\nAuthorization: Bearer {token}")))
        }
    }
}

struct Clients {
    sessions: Arc<LocalSessionManager>,
    last_seen: Mutex<HashMap<Arc<str>, Instant>>,
}

/// Notes when each MCP session is used. Once there are too many, ends the one that has been idle longest.
async fn admit(clients: Arc<Clients>, request: Request, next: Next) -> Response {
    let used = request.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok());
    if let Some(id) = used
        && let Some(seen) = clients.last_seen.lock().get_mut(id)
    {
        *seen = Instant::now();
    }
    let response = next.run(request).await;
    let Some(opened) = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()).map(Arc::from) else {
        return response;
    };
    let idlest = {
        let open = clients.sessions.sessions.read().await;
        let mut last_seen = clients.last_seen.lock();
        last_seen.insert(opened, Instant::now());
        last_seen.retain(|id, _| open.contains_key(id));
        let idlest = last_seen.iter().min_by_key(|(_, seen)| **seen).map(|(id, _)| id.clone());
        idlest.filter(|id| last_seen.len() > limits::MAX_HTTP_CLIENTS && last_seen.remove(id).is_some())
    };
    if let Some(id) = idlest {
        let _ = clients.sessions.close_session(&id).await;
    }
    response
}

/// Gives rmcp a body's messages one at a time, and gathers the replies to a batch.
async fn unframe(request: Request, next: Next) -> Response {
    if request.method() != Method::POST {
        return next.run(request).await;
    }
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, limits::MAX_HTTP_BODY_BYTES).await else {
        return (StatusCode::PAYLOAD_TOO_LARGE, "The request is too large.").into_response();
    };
    head.headers.remove(header::CONTENT_LENGTH);
    let json = |status, body: &Value| (status, [(header::CONTENT_TYPE, "application/json")], body.to_string());
    let Frame { messages, refusals: mut replies, is_batch } = Frame::read(&body);
    for message in messages {
        let response = next.clone().run(Request::from_parts(head.clone(), Body::from(message.to_string()))).await;
        if !is_batch || !response.status().is_success() {
            return response;
        }
        let events = to_bytes(response.into_body(), limits::MAX_HTTP_BODY_BYTES).await.unwrap_or_default();
        let events = String::from_utf8_lossy(&events);
        let sent = events.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok());
        replies.extend(sent.filter(is_reply));
    }
    match replies.first() {
        None => StatusCode::ACCEPTED.into_response(),
        Some(refusal) if !is_batch => json(StatusCode::BAD_REQUEST, refusal).into_response(),
        Some(_) => json(StatusCode::OK, &replies.into()).into_response(),
    }
}

async fn authorize(token: Option<String>, mut request: Request, next: Next) -> Response {
    // Taken out, so that nothing further in can log it.
    let credentials = request.headers_mut().remove(header::AUTHORIZATION);
    let presented = credentials.as_ref().and_then(|value| value.to_str().ok()?.split_once(' '));
    let presented =
        presented.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
    // Comparing digests takes the same time whatever the token's length.
    if token
        .is_none_or(|token| Sha256::digest(token.trim()).as_slice().ct_eq(Sha256::digest(presented).as_slice()).into())
    {
        return next.run(request).await;
    }
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, "Bearer")],
        "Send a bearer token: the server's STM32_MCP_TOKEN, or the one that it printed at its start.",
    )
        .into_response()
}
