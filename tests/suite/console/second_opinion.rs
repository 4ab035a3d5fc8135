//! Our RTT reader beside probe-rs's, on the same firmware and board.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base::{Job, text};
use probe_rs::rtt::Rtt;
use stm32_mcp::internals::console::{Cursor, Filter, Waited};
use stm32_mcp::internals::firmware::image::Image;
use stm32_mcp::internals::flash::Start;
use stm32_mcp::internals::probe::{Claim, ProbeName, Wiring, simulated};
use stm32_mcp::internals::session::{ConnectRequest, Debugger};
use stm32_mcp::internals::settings::Interface;
use stm32_mcp::internals::settings::SettingsArgs;

use crate::support::image;

const PROBE: &str = "sim#second-opinion";
/// Long enough to wrap both rings.
const INPUT: &str = "block\necho the first of three lines\necho the second of three\nflood 1500\necho end\n";
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn probe_rs_finds_the_same_channels_and_reads_the_same_bytes() {
    let (settings, job) = (Arc::new(SettingsArgs::default().resolve().unwrap()), Job::default());
    let debugger = Debugger::new(settings.clone());
    let handle = debugger.connect(ConnectRequest { probe: Some(PROBE.into()), ..Default::default() }, &job).unwrap();
    let shell = Image::load(&image("shell"), None).unwrap();
    handle.run(&job, move |session| session.flash(&shell, Start::Run, &Job::default())).unwrap();
    let wait = |pattern| {
        let waited =
            handle
                .console()
                .wait(Cursor::START, Filter::Rtt, text::pattern(pattern).ok().as_ref(), PATIENCE, || None::<()>);
        assert!(matches!(waited.unwrap(), Waited::Matched(_)));
    };
    wait("ready\n");
    let from = handle.send_input(None, INPUT.as_bytes(), PATIENCE, &job).unwrap().cursor;
    wait("end\ndone\n");
    let ours = handle.console().read(from, Filter::Rtt, usize::MAX).unwrap().text;
    let status = handle.run(&job, |session| session.with_console(|reader, _| Ok(reader.status().rtt))).unwrap();
    drop(debugger);

    let claim = Claim::take(&ProbeName::Sim(PROBE.into()), None, "probe-rs".into(), &settings, &job).unwrap();
    let (probe, _) = claim.open(Wiring { interface: Interface::Swd, frequency_khz: None }).unwrap();
    let mut session = probe.attach("STM32F401RETx", Default::default()).unwrap();
    let mut core = session.core(0).unwrap();
    let mut rtt = Rtt::attach(&mut core).unwrap();
    assert_eq!(rtt.ptr(), u64::from(status.address.unwrap().0));
    let channels: Vec<_> =
        rtt.up_channels.iter().map(|channel| (channel.name().unwrap(), channel.buffer_size())).collect();
    assert_eq!(
        channels,
        status.channels.iter().map(|channel| (channel.name.as_str(), channel.size as usize)).collect::<Vec<_>>()
    );

    let (mut theirs, mut input, deadline) = (Vec::new(), INPUT.as_bytes(), Instant::now() + PATIENCE);
    while !theirs.ends_with(b"end\ndone\n") {
        assert!(Instant::now() < deadline);
        input = &input[rtt.down_channels[0].write(&mut core, input).unwrap()..];
        let mut buffer = [0; 4096];
        let count = rtt.up_channels[0].read(&mut core, &mut buffer).unwrap();
        theirs.extend(&buffer[..count]);
        simulated::plugged_in(&claim.name().to_string()).unwrap().run_for(Duration::from_millis(1));
    }
    assert!(ours.len() > 12_000 && ours.as_bytes() == theirs);
}
