//! labgrid's own coordinator and exporter on loopback, with simulated boards.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use stm32_mcp::hil;
use tempfile::TempDir;

use crate::support::{SimServer, TestRun, image, output_of, stm32_mcp};

struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Lab {
    address: String,
    _programs: [Running; 2],
    _boards: [SimServer; 2],
    _folder: TempDir,
}

fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "{what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

impl Lab {
    /// Two places, `f401` and `f411`, that both have the tag `family=f4`.
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let coordinator =
            Running::start(Command::new("labgrid-coordinator").args(["--listen", &address]).current_dir(&folder));
        let (places, boards) = (["f401", "f411"], ["STM32F401RE", "STM32F411RE"].map(|it| SimServer::start(it, &[])));
        let groups = places.iter().zip(&boards).map(|(place, board)| {
            let port = board.address.rsplit(':').next().unwrap();
            format!(
                "{place}:\n  cmsis-dap: {{cls: NetworkService, address: 127.0.0.1, port: {port}, username: none}}\n"
            )
        });
        std::fs::write(folder.path().join("exports.yaml"), groups.collect::<String>()).unwrap();
        eventually("the coordinator should listen", || TcpStream::connect(&address).is_ok());
        let flags = ["--coordinator", &address, "--name", "lab", "--hostname", "localhost", "exports.yaml"];
        let exporter = Running::start(Command::new("labgrid-exporter").args(flags).current_dir(&folder));
        let lab = Self { address, _programs: [coordinator, exporter], _boards: boards, _folder: folder };
        for place in places {
            for command in [&["create"][..], &["add-match", &format!("lab/{place}/*")], &["set-tags", "family=f4"]] {
                lab.ask(&[&["--place", place], command].concat());
            }
        }
        eventually("both boards should be exported", || lab.ask(&["resources"]).lines().count() == 2);
        lab
    }

    fn ask(&self, arguments: &[&str]) -> String {
        output_of(Command::new("labgrid-client").args(["--coordinator", &self.address]).args(arguments))
    }

    fn is_free(&self) -> bool {
        self.ask(&["reservations"]).is_empty() && self.ask(&["places", "--acquired"]).is_empty()
    }

    fn test(&self, tags: &str, arguments: &[&str]) -> Command {
        let mut command = stm32_mcp();
        command.env("LG_COORDINATOR", &self.address).arg("test").arg(image("stand-in-tests"));
        command.args(["--labgrid", tags]).args(arguments);
        command
    }
}

#[test]
fn boards_are_taken_by_tag_and_released_even_after_a_kill() {
    let lab = Lab::start();
    let both = ["passes", "--device", "STM32F411RE", "--device", "STM32F401RE"];
    let ran = TestRun::of_command(&mut lab.test("family=f4", &both));
    assert!(ran.code == 0 && ran.stdout.contains("2 of 2 runs passed") && lab.is_free(), "{ran}");

    let ran = TestRun::of_command(&mut lab.test("family=h7", &[]));
    assert!(ran.code == 3 && ran.stderr.contains("no place with family=h7"), "{ran}");

    let hanging = Running::start(&mut lab.test("name=f401", &["hangs", "--timeout", "600"]));
    eventually("the place should be acquired", || lab.ask(&["places", "--acquired"]).contains("f401"));
    let ran = TestRun::of_command(&mut lab.test("name=f401", &["--lease-wait", "1"]));
    assert!(ran.code == 3 && ran.stderr.contains("became free"), "{ran}");
    drop(hanging);
    eventually("SIGKILL should free the place", || lab.is_free());

    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["--ignored", "labgrid::a_test_of_the_hil_api"]).env_remove("STM32_MCP_DEVICE");
    let printed = output_of(tests.env("LG_COORDINATOR", &lab.address).env("STM32_MCP_LABGRID", "name=f411"));
    assert!(printed.contains("1 passed"), "{printed}");
    eventually("the end of the process should free the place", || lab.is_free());
}

#[test]
#[ignore = "the test above runs it, in a process that has a coordinator"]
fn a_test_of_the_hil_api() -> hil::Result {
    let board = hil::board()?;
    assert!(board.probe().starts_with("tcp://127.0.0.1:") && board.device().starts_with("STM32F411"));
    let mut console = board.console()?;
    board.boot_with(&hil::Firmware::image(image("counter")))?;
    console.expect("count").map(drop)
}
