//! The real server over stdio, driven by rmcp's client behind blocking calls.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, CallToolResult, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, Peer, RoleClient, RunningService, serve_client_with_lifecycle};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::usb::UsbBoard;
use super::{repository, stm32_mcp};

/// Far longer than any call needs, so that a hang fails a test instead of stalling the suite.
const PATIENCE: Duration = Duration::from_secs(180);

/// A server whose working directory is a fresh folder. That and the checkout are its roots.
pub struct ClientBuilder {
    command: Command,
    folder: TempDir,
    lifecycle: ClientLifecycleMode,
}

impl ClientBuilder {
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Speaks protocol 2026-07-28, which has no `initialize`.
    pub fn stateless(mut self) -> Self {
        self.lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn start(self) -> Client {
        // The server sees the probes that are plugged in later only if their bus is there when it starts.
        drop(UsbBoard::if_wanted("STM32F401RE", "lock-step"));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (child, service) = runtime.block_on(async {
            let mut command = tokio::process::Command::from(self.command);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
            let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
            (child, serve_client_with_lifecycle((), pipes, self.lifecycle).await.unwrap())
        });
        Client {
            service: Some(service),
            child,
            tools: OnceLock::new(),
            runtime,
            folder: self.folder,
            usb: Mutex::new(None),
        }
    }
}

/// Threads may share one.
pub struct Client {
    service: Option<RunningService<RoleClient, ()>>,
    child: tokio::process::Child,
    tools: OnceLock<Vec<Tool>>,
    runtime: tokio::runtime::Runtime,
    folder: TempDir,
    usb: Mutex<Option<UsbBoard>>,
}

impl Client {
    pub fn builder() -> ClientBuilder {
        let folder = tempfile::tempdir().unwrap();
        let mut command = stm32_mcp();
        command.current_dir(&folder).args(["serve", "--root", ".", "--root"]).arg(repository(""));
        ClientBuilder { command, folder, lifecycle: ClientLifecycleMode::Initialize }
    }

    pub fn start(arguments: &[&str]) -> Self {
        Self::builder().args(arguments).start()
    }

    /// Flashes `image` to a simulated `device`, and leaves a session halted at the reset vector.
    pub fn boot(&self, device: &str, image: &Path) {
        let usb = UsbBoard::if_wanted(device, "");
        let probe = usb.as_ref().map_or("sim".into(), |usb| usb.probe.clone());
        *self.usb.lock().unwrap() = usb;
        self.call("debug_connect", json!({"probe": probe, "device": device, "elf_path": image}));
        let flashed = self.call("flash_program", json!({"file": image, "confirm": true, "run": false}));
        assert_eq!(flashed["ok"], true, "{flashed}");
    }

    /// The result of a call that must not be a tool error. A job is waited for.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments.clone()).unwrap_or_else(|error| panic!("{tool} {arguments} failed: {error}"))
    }

    /// The `error` object of a call that must fail with `code`.
    #[track_caller]
    pub fn refused(&self, tool: &str, arguments: Value, code: &str) -> Value {
        let error = self.try_call(tool, arguments.clone()).expect_err(&format!("{tool} {arguments} should fail"));
        assert_eq!(error["code"], code, "{tool} {arguments}: {error}");
        error
    }

    /// The result, checked against the tool's output schema, or the `error` object.
    pub fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let mut result = structured(self.call_raw(tool, arguments))?;
        if tool != "job_status" && result["job_status"] == "running" {
            while result["job_status"] == "running" {
                result =
                    structured(self.call_raw("job_status", json!({"job_id": result["job_id"], "wait_ms": 30000})))?;
            }
            result = result.get("result").cloned().ok_or_else(|| result["error"].clone())?;
        }
        self.check_schema(tool, &result);
        Ok(result)
    }

    pub fn call_raw(&self, tool: &str, arguments: Value) -> CallToolResult {
        let request = serde_json::from_value::<CallToolRequestParams>(json!({"name": tool, "arguments": arguments}));
        self.block_on(self.peer().call_tool(request.unwrap())).unwrap()
    }

    pub fn tools(&self) -> &[Tool] {
        self.tools.get_or_init(|| self.block_on(self.peer().list_all_tools()).unwrap())
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.as_ref().unwrap().peer()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await.expect("the server hangs") })
    }

    /// A path in the server's working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn process_id(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Ends the server's input, and waits for it to exit.
    pub fn close(&mut self) -> ExitStatus {
        self.runtime.block_on(self.service.take().unwrap().cancel()).unwrap();
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        let child = &mut self.child;
        self.runtime.block_on(async {
            tokio::time::timeout(PATIENCE, child.wait()).await.expect("the server did not exit").unwrap()
        })
    }

    /// Ends the server with no chance to clean up.
    pub fn kill(&mut self) {
        self.runtime.block_on(self.child.kill()).unwrap();
    }

    fn check_schema(&self, tool: &str, result: &Value) {
        let Some(listed) = self.tools().iter().find(|listed| listed.name == tool) else { return };
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:output", json!(listed.output_schema)).unwrap();
        let schema = compiler.compile("urn:output", &mut schemas).unwrap();
        schemas.validate(result, schema).unwrap_or_else(|cause| panic!("{tool} broke its schema: {cause:#}\n{result}"));
    }
}

fn structured(result: CallToolResult) -> Result<Value, Value> {
    let content = result.structured_content.expect("every result is structured");
    if result.is_error == Some(true) { Err(content["error"].clone()) } else { Ok(content) }
}
