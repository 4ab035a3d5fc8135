//! Serving over streamable HTTP, so that the board can sit on another machine.

use std::io::Write;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Toolbox;
use super::server::Server;
use super::stdio::run_until_signalled;
use crate::limits;
use base::{Error, ErrorCode, Result, variable};

/// `hosts` are the names that clients may use for this machine, besides loopback and the address itself.
pub fn serve(toolbox: Arc<Toolbox>, address: &str, hosts: &[String], no_token: bool) -> Result<()> {
    let resolved = address.to_socket_addrs().ok().and_then(Iterator::min);
    let address: SocketAddr =
        resolved.ok_or_else(|| Error::invalid_argument(format!("`{address}` is not a host:port")))?;
    let (token, announcement) = choose_token(address, no_token)?;
    let mut config = StreamableHttpServerConfig::default()
        .enforce_origin_validation()
        .with_max_request_body_bytes(limits::MAX_HTTP_BODY_BYTES);
    config.allowed_hosts.extend(hosts.iter().cloned().chain([address.ip().to_string()]));
    let server = Server(toolbox.clone());
    run_until_signalled(&toolbox, async {
        let failed = |cause| {
            Error::new(ErrorCode::IoError, format!("cannot listen on {address}: {cause}")).hint("Choose another port.")
        };
        let listener = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
        let _ = writeln!(std::io::stdout(), "http://{}/mcp{announcement}", listener.local_addr().map_err(failed)?);
        let clients = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(server.clone()), clients.clone(), config);
        let router = axum::Router::new().route_service("/mcp", service);
        let router = router.layer(from_fn(move |request, next| admit(clients.clone(), request, next)));
        axum::serve(listener, router.layer(from_fn(move |request, next| authorize(token.clone(), request, next))))
            .await
            .map_err(failed)
    })
}

/// The token that clients must send, and a line to print after the URL if the operator does not know it yet.
fn choose_token(address: SocketAddr, no_token: bool) -> Result<(Option<String>, String)> {
    match (variable(&["STM32_MCP_TOKEN", "EMBEDDEDCI_MCP_TOKEN"]), no_token) {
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

/// Refuses a new MCP session once there are too many.
async fn admit(clients: Arc<LocalSessionManager>, request: Request, next: Next) -> Response {
    // Newer clients name each request's method in a header, and keep no session.
    let opens_session = !request.headers().contains_key("mcp-session-id")
        && request.headers().get("mcp-method").is_none_or(|method| method == "initialize");
    if opens_session && clients.sessions.read().await.len() >= limits::MAX_HTTP_CLIENTS {
        let message = format!(
            "{} clients have an MCP session open. End some, or wait 5 minutes for idle ones to expire.",
            limits::MAX_HTTP_CLIENTS
        );
        return (StatusCode::SERVICE_UNAVAILABLE, message).into_response();
    }
    next.run(request).await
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
