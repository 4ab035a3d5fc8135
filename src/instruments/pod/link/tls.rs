//! TLS: a byte stream inside it, and which certificate a pod must show.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, ConfigBuilder, DigitallySignedStruct, RootCertStore, WantsVerifier};

use super::vendor_files;
use crate::instruments::pod::Wire;
use base::{Error, ErrorCode, Result, files, variable};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const CA_VARIABLE: &str = "BENCHPOD_TLS_CA";

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, which a pod lacks too")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().map_err(unusable("TLS"))
}

/// For a server with a certificate from a public authority.
pub fn public_config() -> Result<Arc<ClientConfig>> {
    let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    Ok(Arc::new(builder()?.with_root_certificates(roots).with_no_client_auth()))
}

fn unusable<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> Error {
    move |cause| Error::new(ErrorCode::InvalidFile, format!("cannot use {what}: {cause}"))
}

/// A pod's certificate is signed by the operator's authority, or else is the one that it showed the first time.
pub struct PodTrust {
    host: String,
    /// The pod's key in the file of known pods.
    key: String,
    authority: Option<String>,
    /// Kept so that later connections resume the session, since a full handshake is slow on a pod.
    config: Mutex<Option<Arc<ClientConfig>>>,
}

impl PodTrust {
    pub fn new(host: &str, port: u16) -> Self {
        let key = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Self { host: host.into(), key, authority: variable(&[CA_VARIABLE]), config: Mutex::default() }
    }

    /// Whether this pod is known to have TLS.
    pub fn is_established(&self) -> Result<bool> {
        Ok(self.authority.is_some() || vendor_files::pin_of(&self.key)?.is_some())
    }

    pub fn secure(&self, stream: TcpStream) -> Result<Arc<dyn Wire>> {
        let tls = Tls::handshake(stream, &self.host, self.config()?).map_err(|cause| {
            Error::new(ErrorCode::BenchUnavailable, format!("TLS with the pod at {} failed: {cause}", self.key)).hint(
                format!("Check that this is the pod's TLS port, and that any {CA_VARIABLE} signed its certificate."),
            )
        })?;
        if self.authority.is_none() {
            let shown = tls.session.lock().peer_certificates().and_then(<[_]>::first).map(|der| files::sha256_hex(der));
            self.check_pin(&shown.ok_or_else(|| super::out_of_reach(&self.key, "it showed no certificate"))?)?;
        }
        Ok(Arc::new(tls))
    }

    pub fn repin(&self, sha256: &str) -> Result<()> {
        *self.config.lock() = None;
        vendor_files::set_pin(&self.key, sha256)
    }

    fn check_pin(&self, shown: &str) -> Result<()> {
        match vendor_files::pin_of(&self.key)? {
            None => vendor_files::set_pin(&self.key, shown),
            Some(pinned) if pinned.eq_ignore_ascii_case(shown) => Ok(()),
            Some(pinned) => {
                *self.config.lock() = None;
                let message =
                    format!("the pod at {} shows the certificate {shown}, not the pinned {pinned:.64}", self.key);
                Err(Error::new(ErrorCode::DeviceMismatch, message).hint(format!(
                    "Nothing was sent. Ask the user whether the pod or its certificate was replaced; only then should \
                     they remove its entry from {}.",
                    vendor_files::known_pods_path().display()
                )))
            }
        }
    }

    fn config(&self) -> Result<Arc<ClientConfig>> {
        let mut kept = self.config.lock();
        if let Some(config) = &*kept {
            return Ok(config.clone());
        }
        let verifying = match &self.authority {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                for certificate in CertificateDer::pem_file_iter(path).map_err(unusable(CA_VARIABLE))? {
                    roots.add(certificate.map_err(unusable(CA_VARIABLE))?).map_err(unusable(CA_VARIABLE))?;
                }
                builder()?.with_root_certificates(roots)
            }
            None => builder()?.dangerous().with_custom_certificate_verifier(Arc::new(PinnedLater(provider()))),
        };
        // The parser's own errors can quote the text, which is a secret.
        let refuse = || unusable("the client's certificate and key")("they are not a matching pair in PEM");
        let config = match vendor_files::client_identity()? {
            Some(pem) => {
                let chain =
                    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(|_| refuse())?;
                let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| refuse())?;
                verifying.with_client_auth_cert(chain, key).map_err(|_| refuse())?
            }
            None => verifying.with_no_client_auth(),
        };
        Ok(kept.insert(Arc::new(config)).clone())
    }
}

/// Checks only that the server holds its certificate's key. The pin is compared after the handshake, which also covers
/// a resumed session, and before any byte is sent.
#[derive(Debug)]
struct PinnedLater(Arc<CryptoProvider>);

impl ServerCertVerifier for PinnedLater {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

/// The session is not locked while the socket is awaited, so one thread can send while another receives.
pub struct Tls {
    stream: TcpStream,
    session: Mutex<ClientConnection>,
}

impl Tls {
    pub fn handshake(stream: TcpStream, host: &str, config: Arc<ClientConfig>) -> io::Result<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        while session.is_handshaking() {
            match session.complete_io(&mut &stream) {
                Err(cause) if !matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    return Err(cause);
                }
                _ if session.is_handshaking() && Instant::now() > deadline => return Err(ErrorKind::TimedOut.into()),
                _ => {}
            }
        }
        Ok(Self { stream, session: Mutex::new(session) })
    }

    fn flush(&self, session: &mut ClientConnection) -> io::Result<()> {
        while session.wants_write() {
            session.write_tls(&mut &self.stream)?;
        }
        Ok(())
    }
}

impl Wire for Tls {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let mut session = self.session.lock();
        // A pod has little memory for a record.
        for block in bytes.chunks(2048) {
            session.writer().write_all(block)?;
            self.flush(&mut session)?;
        }
        Ok(())
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let mut records = Vec::new();
        self.stream.receive(&mut records)?;
        let (mut session, mut records) = (self.session.lock(), &records[..]);
        loop {
            session.process_new_packets().map_err(io::Error::other)?;
            // This ends with "would block", or with the peer's goodbye, after which the socket closes.
            let has_ended = session.reader().read_to_end(into).is_ok();
            if records.is_empty() || has_ended {
                return self.flush(&mut session);
            }
            session.read_tls(&mut records)?;
        }
    }

    fn hang_up(&self) {
        let mut session = self.session.lock();
        session.send_close_notify();
        // This fails only if the connection is already closed.
        let _ = self.flush(&mut session);
        self.stream.hang_up();
    }
}

impl Drop for Tls {
    fn drop(&mut self) {
        self.hang_up();
    }
}
