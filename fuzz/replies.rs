//! What a pod and its vendor's cloud reply, through the tools that ask them. Both are played on loopback.
//!
//! A list of calls is first made on the simulated pod and the mock cloud, and their replies are recorded. An input's first
//! two bytes choose one of those replies, and the rest takes its place when that call is made again.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use regex::bytes::Regex;
use serde_json::Value;
use stm32_mcp::internals::mcp::Toolbox;
use stm32_mcp::internals::probe::served::Served;
use stm32_mcp::internals::settings::{Right, SettingsArgs, Toolset};

use crate::pod_services::{API_KEY, MockCloud};
use crate::server::{call_in, read, save, set_variable, toolbox};
use crate::{CHOSEN, Target};

pub const TARGETS: &[Target] = &[Target { name: "pod-replies", seeds, run }, Target { name: "cloud", seeds, run }];

/// What is asked of the cloud. Its other requests only carry the pod's commands.
const CLOUD_TOOLS: &str = "connect wiring cloud_list_devices capture_adc save_capture_as_recording list_waveforms \
                           replay_waveform power_status";

#[derive(Clone)]
struct Exchange {
    call: usize,
    /// The first command on the connection, or the path of the request.
    request: Vec<u8>,
    reply: Vec<u8>,
}

#[derive(Default)]
struct Player {
    /// Where requests go while they are being recorded.
    original: Option<String>,
    call: usize,
    recorded: Vec<Exchange>,
    replaced: Option<Exchange>,
}

struct Bench {
    toolbox: Arc<Toolbox>,
    calls: Vec<Value>,
    player: Arc<Mutex<Player>>,
}

static BENCH: LazyLock<Bench> = LazyLock::new(|| {
    let is_cloud = CHOSEN.name == "cloud";
    let pod = Served::new(None, "", "127.0.0.1:0", Some(1)).unwrap();
    let (listener, pod_address) = (TcpListener::bind("127.0.0.1:0").unwrap(), pod.address().to_string());
    let (address, cloud) = (listener.local_addr().unwrap(), Box::leak(Box::new(MockCloud::start(&pod_address))));
    cloud.state().wiring = serde_json::from_slice(&read("tests/suite/instruments/wiring-v1.json")).unwrap();
    set_variable("BENCHPOD_API_BASE", &if is_cloud { format!("http://{address}") } else { cloud.base.clone() });
    set_variable("BENCHPOD_API_KEY", API_KEY);
    set_variable("BENCHPOD_WIRING_SOURCE", if is_cloud { "cloud" } else { "local" });

    let original = Some(if is_cloud { cloud.base.replace("http://", "") } else { pod_address });
    let player = Arc::new(Mutex::new(Player { original, ..Player::default() }));
    let shared = player.clone();
    thread::spawn(move || pod.serve());
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(answer(&shared, client))));

    let mut settings = SettingsArgs::default();
    (settings.toolsets, settings.allow) = (vec![Toolset::EmbeddedciMcp], vec![Right::RawBench]);
    settings.bench.connection = Some(if is_cloud { "embeddedci:Bench-1".into() } else { address.to_string() });
    save("data.bin", b"0123456789");
    let bench = Bench { toolbox: toolbox(settings), calls: calls(is_cloud), player };
    (0..bench.calls.len()).for_each(|call| bench.make(call));
    bench.player.lock().unwrap().original = None;
    bench
});

/// The calls of the test of the pod's own server, without those that wait or need firmware.
fn calls(is_cloud: bool) -> Vec<Value> {
    let lines = String::from_utf8(read("tests/suite/instruments/vendor-calls.jsonl")).unwrap();
    let left_out = ["timeout", "until_regex", "[\"flash\"", "[\"disconnect\"", "[\"la_step\"", "trigger_la"];
    let calls = lines.lines().filter(|line| !left_out.iter().any(|word| line.contains(word)));
    let calls = calls.map(|line| serde_json::from_str::<Value>(line).unwrap());
    calls.filter(|call| !is_cloud || CLOUD_TOOLS.split(' ').any(|tool| call[0] == tool)).collect()
}

impl Bench {
    fn make(&self, call: usize) {
        self.player.lock().unwrap().call = call;
        call_in(&self.toolbox, self.calls[call][0].as_str().unwrap(), self.calls[call][1].clone());
    }
}

/// A pod's first line, or a whole HTTP request.
fn first_request(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut request, mut length) = (String::new(), 0);
    while reader.read_line(&mut request)? > 0 && !request.starts_with('{') && !request.ends_with("\r\n\r\n") {
        let stated = request.lines().last().and_then(|line| line.strip_prefix("content-length: "));
        length = stated.map_or(length, |stated| stated.parse().unwrap());
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).map(|()| [request.into(), body].concat())
}

fn answer(shared: &Arc<Mutex<Player>>, mut client: TcpStream) -> io::Result<()> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"^\w+ [^? ]+|"cmd":"\w+""#).unwrap());
    let mut reader = BufReader::new(client.try_clone()?);
    let whole = first_request(&mut reader)?;
    let request: Vec<u8> = NAME.find_iter(&whole).flat_map(|found| found.as_bytes()).copied().collect();
    let mut player = shared.lock().unwrap();
    let call = player.call;
    let Some(original) = player.original.clone() else {
        let known = || player.replaced.iter().chain(&player.recorded).filter(|it| it.request == request);
        client.write_all(known().find(|it| it.call == call).or(known().next()).map_or(&[], |it| &it.reply))?;
        client.shutdown(Shutdown::Write)?;
        // Closing with requests unread would reset the connection, and could lose the reply.
        return discard(reader);
    };
    player.recorded.push(Exchange { call, request, reply: Vec::new() });
    let (index, shared, mut original) = (player.recorded.len() - 1, shared.clone(), TcpStream::connect(original)?);
    let mut upstream = original.try_clone()?;
    thread::spawn(move || {
        io::copy(&mut whole.as_slice().chain(reader), &mut upstream).and_then(|_| upstream.shutdown(Shutdown::Write))
    });
    thread::spawn(move || {
        let mut block = [0; 8192];
        // With no stated length, a changed body is still read to its end.
        let stated_length = Regex::new(r"Content-Length: \d+\r\n").unwrap();
        while let length @ 1.. = original.read(&mut block)? {
            shared.lock().unwrap().recorded[index].reply.extend(&*stated_length.replace(&block[..length], b""));
            client.write_all(&block[..length])?;
        }
        client.shutdown(Shutdown::Write)
    });
    Ok(())
}

fn discard(mut reader: BufReader<TcpStream>) -> io::Result<()> {
    reader.get_ref().set_read_timeout(Some(std::time::Duration::from_millis(20)))?;
    io::copy(&mut reader, &mut io::sink()).map(drop)
}

fn seeds() -> Vec<Vec<u8>> {
    let recorded = &BENCH.player.lock().unwrap().recorded;
    (0u16..).zip(recorded).map(|(index, it)| [&index.to_le_bytes()[..], &it.reply].concat()).collect()
}

fn run(bytes: &[u8]) {
    let Some((choice, reply)) = bytes.split_first_chunk() else { return };
    let mut player = BENCH.player.lock().unwrap();
    let chosen = player.recorded[usize::from(u16::from_le_bytes(*choice)) % player.recorded.len()].clone();
    let call = chosen.call;
    player.replaced = Some(Exchange { reply: reply.into(), ..chosen });
    drop(player);
    BENCH.make(call);
    // The first call connects, and the others need that to have worked.
    BENCH.player.lock().unwrap().replaced = None;
    if call == 0 {
        BENCH.make(0);
    }
}
