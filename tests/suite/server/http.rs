//! `serve --http`, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use stm32_mcp::internals::limits::MAX_HTTP_CLIENTS;

use crate::support::stm32_mcp;

const BEARER: &str = "Authorization: Bearer open-sesame\r\n";
const SERVE: [&str; 5] = ["serve", "--http", "127.0.0.1:0", "--probe", "sim"];

struct Server(Child, String);

impl Server {
    fn start() -> Self {
        Self::start_with(stm32_mcp().env("STM32_MCP_TOKEN", "open-sesame").args(SERVE)).0
    }

    /// The server, and its output after the line with its URL.
    fn start_with(command: &mut Command) -> (Self, impl Iterator<Item = String> + use<>) {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address = lines.next().unwrap().trim_start_matches("http://").trim_end_matches("/mcp").into();
        (Self(child, address), lines)
    }

    fn post(&self, host: &str, headers: &str, tool: &str, arguments: Value) -> (u16, String) {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let headers =
            format!("{headers}MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n");
        self.send(host, &headers, "tools/call", params)
    }

    fn send(&self, host: &str, headers: &str, method: &str, params: Value) -> (u16, String) {
        self.send_text(
            host,
            headers,
            &json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string(),
        )
    }

    /// Opens an MCP session, and returns the headers that use it.
    fn greet(&self) -> String {
        let hello =
            json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
        let response = self.send(&self.1, BEARER, "initialize", hello).1;
        let session = response.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
        let headers = format!("{BEARER}{session}\r\n");
        self.send_text(&self.1, &headers, r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        headers
    }

    fn send_text(&self, host: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.1).unwrap();
        let request = format!(
            "POST /mcp HTTP/1.0\r\nHost: {host}\r\n{headers}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        // The server may refuse, and hang up, before it has read everything.
        let _ = stream.write_all(request.as_bytes());
        let mut response = Vec::new();
        let _ = stream.read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn call(&self, tool: &str, arguments: Value) -> Value {
        let (status, response) = self.post(&self.1, BEARER, tool, arguments);
        assert_eq!(status, 200, "{response}");
        let message =
            response.lines().find_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data: ")).ok());
        message.unwrap()["result"]["structuredContent"].clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn strangers_are_refused() {
    let server = Server::start();
    let status = |host: &str, headers: &str, arguments| server.post(host, headers, "list_probes", arguments).0;
    assert_eq!(status(&server.1, BEARER, json!({})), 200);
    assert_eq!(status(&server.1, "", json!({})), 401);
    assert_eq!(status(&server.1, "Authorization: Bearer open-sesamE\r\n", json!({})), 401);
    assert_eq!(status(&server.1, &format!("{BEARER}Origin: https://elsewhere.example\r\n"), json!({})), 403);
    assert_eq!(status("elsewhere.example", BEARER, json!({})), 403);
    assert_eq!(status(&server.1, BEARER, json!({"filler": "x".repeat(4 << 20)})), 413);
}

#[test]
fn a_server_with_no_token_makes_its_own() {
    // With no command, the variable stands for `serve --http` too.
    let (first, mut printed) = Server::start_with(stm32_mcp().env("STM32_MCP_HTTP", "127.0.0.1:0"));
    let header = printed.next().unwrap() + "\r\n";
    let (second, _) = Server::start_with(stm32_mcp().args(SERVE));
    let status = |server: &Server, headers: &str| server.post(&server.1, headers, "debug_session_status", json!({})).0;
    assert_eq!([status(&first, &header), status(&first, ""), status(&second, &header)], [200, 401, 401]);
}

#[test]
fn only_loopback_is_served_without_a_token() {
    let (open, _) = Server::start_with(stm32_mcp().args(SERVE).arg("--no-token"));
    assert_eq!(open.post(&open.1, "", "debug_session_status", json!({})).0, 200);
    for (address, token, cause) in [("0.0.0.0:0", "", "other machines"), ("127.0.0.1:0", "secret", "is set")] {
        let mut command = stm32_mcp();
        let refused = command.args(["serve", "--no-token", "--http", address]).env("STM32_MCP_TOKEN", token);
        let refused = refused.output().unwrap();
        assert_eq!(refused.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refused.stderr).contains(cause), "{refused:?}");
    }
}

#[test]
fn clients_that_never_say_goodbye_cannot_fill_memory() {
    let server = Server::start();
    let ping = |session: &str| server.send(&server.1, session, "ping", json!({})).0;
    let sessions: Vec<String> = (0..MAX_HTTP_CLIENTS).map(|_| server.greet()).collect();
    assert_eq!(ping(&sessions[0]), 200);
    let newest = server.greet();
    assert_eq!([ping(&sessions[0]), ping(&sessions[1]), ping(&sessions[2]), ping(&newest)], [200, 404, 200, 200]);
}

#[test]
fn malformed_json_and_batches_are_answered() {
    let server = Server::start();
    let session = server.greet();
    let answer = |body: &str| {
        let (status, response) = server.send_text(&server.1, &session, body);
        (status, serde_json::from_str::<Value>(response.lines().last().unwrap()).unwrap())
    };
    let (status, malformed) = answer("{");
    assert_eq!((status, &malformed["error"]["code"]), (400, &json!(-32700)));
    let call = json!({"name": "debug_session_status", "arguments": null});
    let batch = json!([
        {"jsonrpc": "2.0", "id": 1, "method": "ping"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call},
    ]);
    let replies = answer(&batch.to_string()).1;
    assert_eq!((&replies[0]["id"], &replies[1]["result"]["structuredContent"]["sessions"]), (&json!(1), &json!([])));
}

#[test]
fn the_flags_of_the_replaced_servers_serve_http() {
    let pod = ["--toolsets", "embeddedci-mcp", "--transport", "http", "--port", "0", "--connection", "sim"];
    let guards = ["--auth-token", "open-sesame", "--allowed-host", "bench-host"];
    let (server, _) = Server::start_with(stm32_mcp().args(pod).args(guards));
    let status = |host: &str, headers: &str| server.post(host, headers, "status", json!({})).0;
    assert_eq!([status("bench-host:8000", BEARER), status("other", BEARER), status(&server.1, "")], [200, 403, 401]);

    let mut command = stm32_mcp();
    command.args(["--toolsets", "iar-cspy-mcp", "--http-host", "*"]).env("STM32_MCP_TOKEN", "open-sesame");
    let (server, _) = Server::start_with(command.env("MCP_TRANSPORT", "streamable-http").env("MCP_PORT", "0"));
    assert_eq!(server.post("any-name", BEARER, "debugger_is_online", json!({})).0, 200);
}

#[test]
fn twenty_clients_share_one_board() {
    let server = Server::start();
    assert_eq!(server.call("debug_connect", json!({}))["state"], "locked_up");
    std::thread::scope(|scope| {
        for client in 0..20u32 {
            let server = &server;
            scope.spawn(move || {
                for round in 0..3 {
                    let (address, bytes) =
                        (0x2000_0000 + 1024 * client, hex::encode(super::noise(1000, 3 * client + round)));
                    assert_eq!(
                        server.call("memory_write", json!({"address": address, "bytes_hex": bytes}))["verified"],
                        true
                    );
                    assert_eq!(
                        server.call("memory_read", json!({"address": address, "length": 1000}))["bytes_hex"],
                        bytes
                    );
                }
            });
        }
    });
}
