//! Finding the pods on the LAN, by mDNS.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mdns_sd::{IfKind, ServiceDaemon, ServiceEvent};

use super::{Place, tcp};
use base::{Error, ErrorCode, Job, Result};

const SERVICE: &str = "_benchpod._tcp.local.";
const LISTENING_TIME: Duration = Duration::from_secs(3);
const SLICE: Duration = Duration::from_millis(50);

pub struct Discovered {
    pub name: String,
    /// `host:port`, on the USB network if the pod is there too.
    pub address: String,
}

pub fn discover(job: &Job) -> Result<Vec<Discovered>> {
    let failed = |cause: mdns_sd::Error| Error::new(ErrorCode::BenchUnavailable, format!("mDNS failed: {cause}"));
    let daemon = ServiceDaemon::new().map_err(failed)?;
    let mut found = BTreeMap::new();
    let events = daemon.enable_interface(IfKind::LoopbackV4).and_then(|()| daemon.browse(SERVICE));
    let deadline = Instant::now() + LISTENING_TIME;
    while let (Ok(events), true) = (&events, Instant::now() < deadline && job.sleep(SLICE).is_ok()) {
        for event in events.try_iter() {
            let ServiceEvent::ServiceResolved(service) = event else { continue };
            let hosts = service.get_addresses_v4().into_iter().map(|host| host.to_string());
            if let Some(host) = hosts.min_by_key(|host| (!tcp::is_usb_network(host), host.clone())) {
                let name = service.fullname.trim_end_matches(SERVICE).trim_end_matches('.');
                found.insert(format!("{name:.64}"), format!("{host}:{}", service.port));
            }
        }
    }
    // This fails only if the daemon has ended already.
    let _ = daemon.shutdown();
    events.map_err(failed)?;
    job.check().map(|()| found.into_iter().map(|(name, address)| Discovered { name, address }).collect())
}

pub fn only_pod() -> Result<Place> {
    match &discover(&Job::default())?[..] {
        [only] => Ok(Place::Lan(only.address.clone())),
        [] => Err(Error::new(ErrorCode::BenchUnavailable, "no pod announces itself on the LAN").hint(
            "Check its power and network. mDNS does not cross routers; there, start the server with --bench HOST.",
        )),
        several => {
            let pods: Vec<String> =
                several.iter().take(8).map(|pod| format!("{} at {}", pod.name, pod.address)).collect();
            Err(Error::new(ErrorCode::ProbeAmbiguous, format!("the LAN has several pods: {}", pods.join(", ")))
                .hint("Ask the user to start the server with --bench and one of these addresses."))
        }
    }
}
