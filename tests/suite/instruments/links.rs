//! The ways to a pod: TLS, firmware 4 and its lease, a saved pod, and the cloud.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stm32_mcp::internals::instruments::pod::Place;

use super::{assert_near, define_sensors, pod, pod_at_level_2};
use crate::support::pod_services::{API_KEY, MockCloud, TlsFront, WORKFLOW_TOKEN, eventually};
use crate::support::{Client, ClientBuilder, image};

/// A server whose settings and leases are in `home`, since every test's cloud pod has the same name.
fn server(home: &Path, arguments: &[&str]) -> ClientBuilder {
    Client::builder().env("XDG_CONFIG_HOME", home).env("STM32_MCP_STATE_DIR", home).args(arguments)
}

fn vendors_file(home: &Path, name: &str) -> PathBuf {
    std::fs::create_dir_all(home.join("benchpod-cli")).unwrap();
    home.join("benchpod-cli").join(name)
}

fn json_in(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn power_on() -> Value {
    json!({"action": "on"})
}

#[test]
fn a_pod_is_named_as_its_vendor_names_it() {
    for (given, meant) in [
        ("Pod.local", "pod.local:8080"),
        ("benchpod://pod:81/", "pod:81"),
        ("::1", "[::1]:8080"),
        ("[::1]:81", "[::1]:81"),
        ("[::1]", "[::1]:8080"),
        ("EmbeddedCI:My-Bench", "embeddedci:My-Bench"),
        ("Serial", "usb"),
        ("usb:BenchPod-A1B2C3.local", "usb:a1b2c3"),
        ("benchpod:///dev/ttyACM0", "/dev/ttyACM0"),
        ("COM3", "COM3"),
        ("mdns", "discover"),
    ] {
        assert_eq!(Place::parse(given).unwrap().to_string(), meant);
    }
    for nothing in ["", "embeddedci:", "usb:", "a/b"] {
        assert_eq!(Place::parse(nothing).unwrap_err().code.to_string(), "INVALID_ARGUMENT");
    }
}

#[test]
fn a_certificate_is_pinned_on_first_use_and_a_changed_one_is_refused() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let front = TlsFront::start(&pod.address);
    let client = server(home.path(), &["--bench", &front.address]).env("BENCHPOD_TLS", "on").start();
    let pinned = || json_in(&vendors_file(home.path(), "known_pods.json"))["pods"][&front.address]["sha256"].clone();
    assert_eq!(client.call("bench_status", json!({}))["link"], "tls");
    let first = front.state().sha256();
    assert_eq!(pinned(), first);

    let made = client.call("bench_pod", json!({"action": "tls", "regenerate": true}));
    assert!(made["tls"]["sha256"] != first && made["tls"]["sha256"] == pinned(), "{made}");
    client.call("bench_setup", json!({"release": true}));

    front.state().replace_certificate();
    front.state().heard.clear();
    let refusal = client.refused("bench_power", power_on(), "DEVICE_MISMATCH");
    assert!(refusal["hint"].as_str().unwrap().contains("known_pods.json"), "{refusal}");
    assert_eq!((pinned(), front.state().heard.len()), (made["tls"]["sha256"].clone(), 0));

    std::fs::write(vendors_file(home.path(), "known_pods.json"), "{").unwrap();
    client.refused("bench_status", json!({}), "INVALID_FILE");
}

#[test]
fn an_authority_takes_the_place_of_the_pin() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let (front, authority) = (TlsFront::start(&pod.address), home.path().join("ca.pem"));
    std::fs::write(&authority, front.state().certificate()).unwrap();
    let client = server(home.path(), &["--bench", &front.address])
        .env("BENCHPOD_TLS", "on")
        .env("BENCHPOD_TLS_CA", &authority)
        .start();
    client.call("bench_status", json!({}));
    assert!(!vendors_file(home.path(), "known_pods.json").exists());
    front.state().replace_certificate();
    client.refused("bench_status", json!({}), "BENCH_UNAVAILABLE");
}

#[test]
fn a_pod_lets_in_the_computer_that_is_paired() {
    let (pod, home, elsewhere) = (pod_at_level_2(), tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let front = TlsFront::start(&pod.address);
    front.state().wants_pairing = true;
    let over_tls = |home: &Path| server(home, &["--bench", &front.address]).env("BENCHPOD_TLS", "on");
    let mut client = over_tls(home.path()).start();
    let refusal = client.refused("bench_power", power_on(), "PERMISSION_DENIED");
    assert!(refusal["hint"].as_str().unwrap().contains("pair"), "{refusal}");

    let [certificate, key] = ["client.crt", "client.key"].map(|name| vendors_file(home.path(), name));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&key.metadata().unwrap().permissions()) & 0o077, 0);
    let [certificate, key] = [certificate, key].map(|path| std::fs::read_to_string(path).unwrap());
    front.state().paired = Some(certificate.clone());
    assert_eq!(client.call("bench_power", power_on())["on"], true);
    client.close();

    over_tls(elsewhere.path()).start().refused("bench_status", json!({}), "BENCH_UNAVAILABLE");
    over_tls(elsewhere.path())
        .env("BENCHPOD_CLIENT_KEY_PEM", certificate + &key)
        .start()
        .call("bench_status", json!({}));
    let refusal = over_tls(elsewhere.path()).env("BENCHPOD_CLIENT_KEY_PEM", &key).start().refused(
        "bench_status",
        json!({}),
        "INVALID_FILE",
    );
    assert!(!refusal.to_string().contains(key.lines().nth(1).unwrap()), "{refusal}");
}

#[test]
fn firmware_4_is_leased_renewed_and_released() {
    let (pod, home) = (pod_at_level_2(), tempfile::tempdir().unwrap());
    let front = TlsFront::start(&pod.address);
    // Two addresses of one pod stand for two machines, which only the pod's own lease keeps apart.
    let mut holder = server(home.path(), &["--bench", &front.address]).env("BENCHPOD_TLS", "on").start();
    let other = Client::start(&["--probe", &format!("benchpod://{}", pod.address)]);
    holder.call("bench_power", power_on());
    for (tool, arguments) in [("bench_power", power_on()), ("debug_connect", json!({}))] {
        let busy = other.refused(tool, arguments, "DEVICE_BUSY");
        assert!(busy["message"].as_str().unwrap().contains("leased to stm32-mcp"), "{busy}");
    }
    assert!(other.call("bench_status", json!({}))["leased_to"].is_string());
    eventually(|| front.state().heard.iter().any(|verb| verb == "lease_renew"));
    assert!(holder.close().success());

    other.call("debug_connect", json!({}));
    other.call("debug_disconnect", json!({}));
    assert!(other.call("bench_status", json!({}))["leased_to"].is_null());

    // A runner's lease is joined, and left to the runner.
    let joining =
        || Client::builder().args(&["--bench", &pod.address]).env("BENCHPOD_LEASE", "L-of-the-runner").start();
    for mut client in [joining(), joining()] {
        client.call("bench_power", power_on());
        client.close();
    }
    other.refused("bench_power", power_on(), "DEVICE_BUSY");
}

#[test]
fn firmware_4_takes_definitions_and_refuses_with_codes() {
    let pod = pod_at_level_2();
    let client = Client::start(&["--bench", &pod.address]);
    let missing = client.refused("bench_sensor", json!({"action": "start", "sensor": "bme280"}), "FILE_NOT_FOUND");
    assert!(missing["hint"].as_str().unwrap().contains("sensors/bme280.yaml"), "{missing}");
    define_sensors(&client.path(""));
    let started = client.call("bench_gps", json!({"action": "start", "tx": 7, "latitude_deg": 1.5}));
    assert_eq!(started["gps"]["values"]["latitude_deg"], 1.5, "{started}");
    assert_eq!(client.call("bench_gps", json!({"action": "set", "satellites": 3}))["gps"]["values"]["satellites"], 3);
    let conflict = client.refused("bench_gpio", json!({"action": "write", "pins": [7], "level": 1}), "PIN_CONFLICT");
    assert_eq!(conflict["message"], "LA7 is in use by gps_tx");
    let late = client.refused("bench_capture", json!({"trigger_pin": 14, "trigger_timeout": 0.01}), "TIMEOUT");
    assert!(late["message"].as_str().unwrap().ends_with("no rising edge on LA14"), "{late}");
    assert!(client.call("bench_setup", json!({"release": true}))["pins_in_use"].is_null());
}

#[test]
fn a_call_may_choose_a_pod_only_by_a_name_that_gives_no_host() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    std::fs::write(vendors_file(home.path(), "config.json"), json!({"connection": pod.address}).to_string()).unwrap();
    let open = server(home.path(), &["--toolsets", "bench"]).start();
    assert_eq!(
        open.call("bench_pod", json!({"action": "list"}))["pods"][0],
        json!({"connection": "saved", "name": pod.address})
    );
    for named in [&*pod.address, "/dev/null"] {
        open.refused("bench_setup", json!({"connection": named}), "PERMISSION_DENIED");
    }
    assert_eq!(open.call("connect", json!({}))["connection"], "saved");
    assert_eq!(open.call("bench_status", json!({}))["firmware"], "3.9.4");

    let tied = server(home.path(), &["--bench", &pod.address]).start();
    for other in ["saved", "embeddedci:Bench-1"] {
        tied.refused("bench_setup", json!({"connection": other}), "PERMISSION_DENIED");
    }
    server(home.path(), &[]).start().refused(
        "debug_connect",
        json!({"probe": "benchpod://saved"}),
        "PERMISSION_DENIED",
    );
}

fn in_cloud(cloud: &MockCloud, home: &Path, arguments: &[&str]) -> ClientBuilder {
    server(home, arguments).env("BENCHPOD_API_BASE", &cloud.base).env("BENCHPOD_CONNECTION", "embeddedci:Bench-1")
}

#[test]
fn the_debugger_works_through_the_tunnel_under_a_lease() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let (cloud, log) = (MockCloud::start(&pod.address), home.path().join("log"));
    cloud.state().build = std::fs::read(image("bench")).unwrap();
    cloud.state().wiring = json!({"la_mv": 3300, "swd_nreset": true, "editor_zoom": 2, "signals": [{"name": "KEY", "la": 14, "colour": "red"}]});
    let with_key = in_cloud(&cloud, home.path(), &[]).env("BENCHPOD_API_KEY", API_KEY);
    let mut client = with_key.env("STM32_MCP_LOG", "trace").env("STM32_MCP_LOG_FILE", &log).start();

    let file = client.call("bench_pod", json!({"action": "download_build", "repo": "acme/app", "ref": "main"}))["file"]
        .clone();
    let ran = client
        .call("firmware_run", json!({"file": file, "until": "bench ready", "timeout_ms": 120_000, "confirm": true}));
    assert_eq!(ran["outcome"], "matched", "{ran}");
    client.call("debug_halt", json!({}));
    let frames = client.call("stack_trace", json!({}))["frames"].clone();
    assert!(frames.as_array().unwrap().iter().any(|frame| frame["function"] == "main"), "{frames}");
    let status = client.call("bench_status", json!({}));
    assert_eq!(
        (&status["wiring_source"], &status["wiring"]["signals"][0]["name"]),
        (&json!("the cloud"), &json!("KEY"))
    );

    let other = in_cloud(&cloud, home.path(), &[]).env("BENCHPOD_API_KEY", API_KEY).start();
    other.refused("bench_status", json!({}), "DEVICE_BUSY");
    // The session's token runs out, and the lease is still renewed.
    cloud.state().sessions.clear();
    let renewals = cloud.times_asked("/lease/renew");
    eventually(|| cloud.times_asked("/lease/renew") > renewals + 1);
    client.call("set_wiring", json!({"profile": {"uart_baud": 9600}, "save": true}));
    assert_eq!(cloud.state().wiring["uart_baud"], 9600);

    assert!(client.close().success());
    assert_eq!(cloud.state().lease, None);
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("opened the probe") && !log.contains(API_KEY) && !log.contains("session_token"), "{log}");
}

#[test]
fn a_cloud_pod_is_waited_for_and_released_when_idle() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let cloud = MockCloud::start(&pod.address);
    cloud.state().lease = Some(("theirs".into(), "nightly job".into()));
    let client = in_cloud(&cloud, home.path(), &["--idle-timeout", "2"]).env("BENCHPOD_API_KEY", API_KEY).start();
    let busy = client.refused("connect", json!({"lease_wait": 0}), "DEVICE_BUSY");
    assert!(busy["message"].as_str().unwrap().contains("nightly job"), "{busy}");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| cloud.times_asked("/lease") > 1);
            cloud.state().lease = None;
        });
        assert_eq!(client.call("connect", json!({"lease_wait": 120}))["leased"], true);
    });
    eventually(|| cloud.times_asked("/lease/release") == 1);
    assert_eq!(client.call("bench_power", power_on())["on"], true);
    let offline = client.refused("connect", json!({"connection": "embeddedci:asleep"}), "BENCH_UNAVAILABLE");
    assert!(offline["message"].as_str().unwrap().contains("offline"), "{offline}");
}

#[test]
fn each_kind_of_login_works_and_no_secret_is_shown() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let cloud = MockCloud::start(&pod.address);
    let server = || in_cloud(&cloud, home.path(), &[]);
    server().start().refused("bench_status", json!({}), "PERMISSION_DENIED");
    assert!(cloud.state().heard.is_empty());

    let refusal = server().env("BENCHPOD_API_KEY", "eci_mistyped_key").start().refused(
        "bench_status",
        json!({}),
        "PERMISSION_DENIED",
    );
    assert!(refusal.to_string().contains("withheld") && !refusal.to_string().contains("mistyped"), "{refusal}");

    let workflow = server().env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/workflow?v=2", cloud.base));
    assert_eq!(
        workflow.env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", WORKFLOW_TOKEN).start().call("bench_status", json!({}))["link"],
        "cloud"
    );

    let file = vendors_file(home.path(), "token.json");
    let login = json!({
        "access_token": "stale", "access_expires_at": "2020-01-01T00:00:00.123456789+02:00",
        "refresh_token": "first_refresh_token", "refresh_expires_at": "0001-01-01T00:00:00Z", "user_id": "u1",
    });
    std::fs::write(&file, login.to_string()).unwrap();
    let client = server().start();
    assert_eq!(client.call("cloud_list_devices", json!({}))["auth"], "benchpod_login");
    client.call("bench_status", json!({}));
    let saved = json_in(&file);
    assert_eq!(
        (&saved["refresh_token"], &saved["user_id"], cloud.times_asked("/refresh")),
        (&json!("second_refresh_token"), &json!("u1"), 1)
    );

    // The same mock by another scheme: only https, or http on this machine, may carry a token.
    let other_scheme = server().env("BENCHPOD_API_BASE", cloud.base.replace("http", "ws")).start();
    other_scheme.refused("bench_status", json!({}), "INVALID_ARGUMENT");
}

#[test]
fn the_clouds_own_waveforms_are_replayed() {
    let (pod, home) = (pod(), tempfile::tempdir().unwrap());
    let cloud = MockCloud::start(&pod.address);
    let segments = json!([{"shape": "ramp", "duration_ms": 1, "v_start": 1, "v_end": 4}, {"shape": "hold", "duration_ms": 1, "v_start": 2}]);
    cloud.state().waveforms = vec![
        (
            json!({"id": "ramp", "kind": "dac_waveform", "sample_rate_hz": 10000, "dac_path": "5v", "segments": segments}),
            Vec::new(),
        ),
        (
            json!({"id": "codes", "kind": "dac_waveform", "sample_rate_hz": 10000, "bits": 8, "samples_b64": "M/8="}),
            Vec::new(),
        ),
    ];
    let client = in_cloud(&cloud, home.path(), &[]).env("BENCHPOD_API_KEY", API_KEY).start();
    for (id, low, high) in [("ramp", 1.0, 4.0), ("codes", 0.66, 3.3)] {
        client.call("bench_analog", json!({"action": "replay", "recording": id}));
        let adc = client.call("bench_capture", json!({"adc_source": "ext", "samples": 0}))["adc"].clone();
        assert_near(&adc["min"], low, 0.002);
        assert_near(&adc["max"], high, 0.002);
    }
    client.call("bench_analog", json!({"action": "level", "dac_path": "12v", "level": -5}));
    client.call("bench_capture", json!({"adc_source": "ext", "samples": 0}));
    client.refused("bench_analog", json!({"action": "save", "recording": "negative"}), "INVALID_ARGUMENT");
}
