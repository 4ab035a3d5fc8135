//! The pod vendor's cloud, as far as its SDK shows it, with one pod online: `Bench-1`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use serde_json::{Value, json};
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use super::{at_once, relay, serve};

pub const API_KEY: &str = "eci_key_of_the_mock_cloud";
/// What GitHub gives a job, with which to ask for its identity.
pub const WORKFLOW_TOKEN: &str = "token_of_the_workflow";
const DEVICE: &str = "Bench-1";

pub struct MockCloud {
    pub base: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pod: String,
    /// The path of each request.
    pub heard: Vec<String>,
    /// The tokens that open pods. Clearing them makes clients log in again.
    pub sessions: Vec<String>,
    /// Its id and holder.
    pub lease: Option<(String, String)>,
    pub wiring: Value,
    /// Each entry of the library, with its samples.
    pub waveforms: Vec<(Value, Vec<u8>)>,
    /// The one file of the one uploaded build.
    pub build: Vec<u8>,
}

struct Request {
    method: String,
    path: String,
    /// The query's fields and the headers.
    fields: BTreeMap<String, String>,
    body: Vec<u8>,
}

/// A status with JSON, or a file.
enum Reply {
    Json(u16, Value),
    File(Vec<u8>),
}

impl MockCloud {
    pub fn start(pod: &str) -> Self {
        let state = Arc::new(Mutex::new(State { pod: pod.into(), ..State::default() }));
        Self { base: format!("http://{}", serve(Arc::downgrade(&state), handle)), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn times_asked(&self, path: &str) -> usize {
        self.state().heard.iter().filter(|heard| heard.ends_with(path)).count()
    }
}

impl Request {
    fn read(socket: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(socket);
        let head =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect::<Vec<_>>();
        let mut first = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split([' ', '?']).map(String::from);
        let (method, path, query) = (first.next().unwrap(), first.next().unwrap(), first.next().unwrap());
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let fields = query.split('&').filter_map(|pair| pair.split_once('=')).chain(headers);
        let fields: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; fields.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).map(|()| Self { method, path, fields, body })
    }

    fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl State {
    /// `None` if the request may go through to the pod.
    fn answer(&mut self, request: &Request) -> Option<Reply> {
        self.heard.push(request.path.clone());
        let (authorization, body) = (request.field("authorization"), request.json());
        let is_user = [&*format!("ApiKey {API_KEY}"), "Bearer access_of_the_login"].contains(&authorization);
        let is_session = self.sessions.iter().any(|token| authorization == format!("Bearer {token}"));
        let ok = |body| Reply::Json(200, body);
        let path: Vec<&str> = request.path.trim_start_matches("/api").split('/').skip(1).collect();
        Some(match (&*request.method, &path[..]) {
            ("GET", ["workflow"])
                if authorization.ends_with(WORKFLOW_TOKEN) && request.field("audience").ends_with("embeddedci.com") =>
            {
                ok(json!({"value": "identity_of_the_workflow"}))
            }
            ("POST", ["github", "oidc", "token"]) if body["token"] == "identity_of_the_workflow" => {
                ok(json!({"access_token": self.new_session(), "expires_in": 3600}))
            }
            ("POST", ["auth", "guest", "refresh"]) if body["refresh_token"] == "first_refresh_token" => ok(json!({
                "access_token": "access_of_the_login", "access_expires_in": 900,
                "refresh_token": "second_refresh_token", "refresh_expires_in": 90000,
            })),
            ("POST", ["auth", "token"]) if is_user => {
                ok(json!({"token": self.new_session(), "expires_at": after(3600)}))
            }
            (_, ["cloud", "devices", action @ ..]) if is_session => return self.answer_for_pod(action, request),
            (method, ["benchpod", rest @ ..]) if is_user || is_session => {
                self.answer_for_account(method, rest, request)
            }
            // A careless server repeats what it was sent.
            _ => Reply::Json(401, json!({"error": format!("`{authorization}` is not valid")})),
        })
    }

    fn new_session(&mut self) -> String {
        self.sessions.push(format!("session_token_{}", self.heard.len()));
        self.sessions.last().unwrap().clone()
    }

    fn answer_for_pod(&mut self, action: &[&str], request: &Request) -> Option<Reply> {
        let body = request.json();
        let id = body["lease_id"].as_str().unwrap_or(request.field("x-benchpod-lease"));
        Some(match (request.field("device"), self.lease.as_ref().filter(|(held, _)| held != id), action) {
            ("asleep", ..) => Reply::Json(503, json!({"error": "device is offline"})),
            (device, ..) if device != DEVICE => Reply::Json(404, json!({"error": "device not found"})),
            (_, Some((_, holder)), _) => Reply::Json(409, json!({"busy": true, "holder": holder})),
            (.., ["lease", "release"]) => Reply::Json(200, json!({"released": self.lease.take().is_some()})),
            (.., ["lease", ..]) => {
                self.lease = Some((id.into(), body["run_label"].as_str().unwrap().into()));
                // So short a lease has to be renewed while a test waits.
                Reply::Json(200, json!({"expires_at": after(4)}))
            }
            _ => return None,
        })
    }

    fn answer_for_account(&mut self, method: &str, path: &[&str], request: &Request) -> Reply {
        let stored = |id: &str| self.waveforms.iter().find(|(entry, _)| entry["id"] == id).cloned();
        let body = match (method, path) {
            ("GET", ["devices"]) => Some(json!({"devices": [
                {"id": "d1", "name": DEVICE, "online": true, "parameters": {"firmware": "3.9.4", "gateware": 48}},
                {"id": "d2", "name": "asleep", "online": false, "parameters": null},
            ]})),
            ("GET", ["devices", "d1", "wiring", "profile"]) => Some(json!({"profile": self.wiring})),
            ("PUT", ["devices", "d1", "wiring"]) => {
                self.wiring = request.json();
                Some(json!({}))
            }
            ("GET", ["waveforms"]) => {
                Some(json!({"waveforms": self.waveforms.iter().map(|(entry, _)| entry).collect::<Vec<_>>()}))
            }
            ("GET", ["waveforms", id]) => stored(id).map(|(entry, _)| entry),
            ("GET", ["waveforms", id, "recording"]) => return Reply::File(stored(id).unwrap().1),
            ("POST", ["waveforms", "recording"]) => {
                let number = |name| request.field(name).parse::<f64>().unwrap();
                let entry = json!({
                    "id": request.field("name"), "name": request.field("name"), "kind": "recording", "bits": 16,
                    "sample_count": request.body.len() / 2, "sample_rate_hz": number("sample_rate_hz"),
                    "full_scale_v": number("full_scale_v"), "unit": request.field("unit"),
                });
                self.waveforms.push((entry.clone(), request.body.clone()));
                Some(entry)
            }
            ("GET", ["builds", "artifact"]) => (request.field("repo") == "acme%2Fapp").then(
                || json!({"artifact": {"job_id": "j7", "pack_id": "p", "name": "out/app.elf", "repo": "acme/app"}}),
            ),
            ("GET", ["builds", "j7", "packs", "p", "artifacts", "out", "app.elf"]) => {
                return Reply::File(self.build.clone());
            }
            _ => None,
        };
        body.map_or(Reply::Json(404, json!({"error": "not found"})), |body| Reply::Json(200, body))
    }
}

fn after(seconds: i64) -> String {
    jiff::Timestamp::from_second(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds)
        .unwrap()
        .to_string()
}

fn handle(state: &Mutex<State>, mut socket: TcpStream) -> io::Result<()> {
    let request = Request::read(&socket)?;
    let (reply, pod) = state.lock().map(|mut state| (state.answer(&request), state.pod.clone())).unwrap();
    let (status, body) = match reply {
        Some(Reply::Json(status, body)) => (status, body.to_string().into()),
        Some(Reply::File(bytes)) => (200, bytes),
        None if request.path.ends_with("/ws") => return tunnel(socket, &request, &pod),
        None => (200, command(&pod, &request.json()["command"])?.to_string().into()),
    };
    let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    socket.write_all(&[head.as_bytes(), &body].concat())
}

fn command(pod: &str, command: &Value) -> io::Result<Value> {
    let mut pod = TcpStream::connect(pod)?;
    pod.write_all(format!("{command}\n").as_bytes())?;
    let mut reply: Value =
        serde_json::from_str(&BufReader::new(pod).lines().next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
    reply["error"] = reply["message"].take();
    Ok(reply)
}

fn tunnel(mut socket: TcpStream, request: &Request, pod: &str) -> io::Result<()> {
    let accept = tungstenite::handshake::derive_accept_key(request.field("sec-websocket-key").as_bytes());
    let head = format!(
        "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {accept}\r\n\r\n"
    );
    socket.write_all(head.as_bytes())?;
    let mut client = WebSocket::from_raw_socket(socket.try_clone()?, Role::Server, None);
    let failure = |cause| if let tungstenite::Error::Io(cause) = cause { cause } else { io::Error::other(cause) };
    relay(pod, |from_pod| {
        if !from_pod.is_empty() {
            client.send(Message::binary(from_pod)).map_err(failure)?;
        }
        match at_once(&socket, || client.read().map_err(failure))? {
            Some(Message::Binary(bytes)) if bytes.len() <= 1024 => {
                if request.field("kind") == "dac" && !bytes.starts_with(b"{\"cmd\"") {
                    client.send(Message::binary(format!("{{\"ack\":{}}}\n", bytes.len()))).map_err(failure)?;
                }
                Ok(bytes.into())
            }
            Some(_) => Err(io::Error::other("the tunnel was closed, or a frame is too long for a pod")),
            None => Ok(Vec::new()),
        }
    })
}
