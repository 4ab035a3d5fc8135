//! A pod's TLS port: TLS 1.2 with a self-signed certificate, and the pairing of firmware 4.0.1.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{relay, serve, take};

pub struct TlsFront {
    pub address: String,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pod: String,
    identity: CertifiedKey<KeyPair>,
    /// Only `status` is answered until a computer is paired.
    pub wants_pairing: bool,
    /// The certificate, in PEM, that clients must then show.
    pub paired: Option<String>,
    /// The verb that began each connection.
    pub heard: Vec<String>,
}

impl TlsFront {
    pub fn start(pod: &str) -> Self {
        let state =
            State { pod: pod.into(), identity: new_identity(), wants_pairing: false, paired: None, heard: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        Self { address: serve(Arc::downgrade(&state), handle), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    pub fn replace_certificate(&mut self) {
        self.identity = new_identity();
    }

    pub fn certificate(&self) -> String {
        self.identity.cert.pem()
    }

    pub fn sha256(&self) -> String {
        base::files::sha256_hex(self.identity.cert.der())
    }

    fn config(&self) -> Arc<ServerConfig> {
        #[expect(deprecated, reason = "a pod has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&rustls::version::TLS12]);
        let verifier = self.paired.as_ref().map_or(WebPkiClientVerifier::no_client_auth(), |pem| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().unwrap()
        });
        let key = PrivateKeyDer::try_from(self.identity.signing_key.serialize_der()).unwrap();
        let builder = builder.unwrap().with_client_cert_verifier(verifier);
        Arc::new(builder.with_single_cert(vec![self.identity.cert.der().clone()], key).unwrap())
    }

    /// The reply to a request that is this port's own business.
    fn answer(&mut self, request: &Value) -> Option<Value> {
        let verb = request["cmd"].as_str()?;
        self.heard.push(verb.into());
        if self.wants_pairing && self.paired.is_none() && verb != "status" {
            return Some(json!({"status": "error", "code": "BP0081", "args": {}}));
        }
        (request["regenerate"] == true).then(|| {
            self.replace_certificate();
            json!({"status": "ok", "data": {"port": 8443, "https_only": false, "sessions": 1, "sha256": self.sha256()}})
        })
    }
}

fn new_identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

fn handle(state: &Mutex<State>, socket: TcpStream) -> io::Result<()> {
    let (config, pod) = state.lock().map(|state| (state.config(), state.pod.clone())).unwrap();
    let mut stream = StreamOwned::new(ServerConnection::new(config).unwrap(), socket.try_clone()?);
    stream.conn.complete_io(&mut stream.sock)?;
    let (mut is_first, mut is_about_lease) = (true, false);
    relay(&pod, |mut from_pod| {
        if is_about_lease {
            // A lease that is granted for three seconds has to be renewed while a test waits.
            from_pod = String::from_utf8_lossy(&from_pod).replace(r#""left_s":120"#, r#""left_s":3"#).into();
        }
        stream.write_all(&from_pod)?;
        stream.flush()?;
        let bytes = take(&socket, &mut stream)?;
        if bytes.is_empty() || !std::mem::take(&mut is_first) {
            return Ok(bytes);
        }
        let request: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        is_about_lease = request["id"].is_string();
        let reply = state.lock().unwrap().answer(&request);
        reply.map_or(Ok(bytes), |reply| stream.write_all(format!("{reply}\n").as_bytes()).map(|()| Vec::new()))
    })
}
