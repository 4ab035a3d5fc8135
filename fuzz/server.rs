//! The tools in this process, with a scratch folder as their root.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use base::{ErrorCode, Job};
use serde_json::{Value, json};
use stm32_mcp::internals::mcp::{Call, Toolbox};
use stm32_mcp::internals::settings::SettingsArgs;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

static TOOLBOX: LazyLock<Arc<Toolbox>> =
    LazyLock::new(|| toolbox(SettingsArgs { probe: vec!["sim".into()], ..SettingsArgs::default() }));

/// It has none of the user's own state, logins or pods.
pub fn toolbox(settings: SettingsArgs) -> Arc<Toolbox> {
    for name in ["STM32_MCP_STATE_DIR", "XDG_CONFIG_HOME"] {
        set_variable(name, FOLDER.join(".state").to_str().unwrap());
    }
    Toolbox::new(SettingsArgs { root: vec![FOLDER.clone(), repository("")], ..settings }.resolve().unwrap())
}

#[expect(unsafe_code, reason = "some settings are read only from the environment")]
pub fn set_variable(name: &str, value: &str) {
    // SAFETY: it is called while a target is set up, when no other thread reads the environment.
    unsafe { std::env::set_var(name, value) }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> Vec<u8> {
    std::fs::read(repository(path)).unwrap()
}

pub fn image(name: &str) -> PathBuf {
    repository(&format!("hil/firmware/images/{name}.elf"))
}

pub fn elf(name: &str) -> Vec<u8> {
    std::fs::read(image(name)).unwrap()
}

pub fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The result, unless the tool refused.
pub fn call(tool: &str, arguments: Value) -> Option<Value> {
    call_in(&TOOLBOX, tool, arguments)
}

pub fn call_in(toolbox: &Arc<Toolbox>, tool: &str, arguments: Value) -> Option<Value> {
    let result = Toolbox::run(&Call::new(toolbox, Job::default(), None), tool, arguments);
    let checked = result.inspect_err(|error| {
        assert!(!error.message.is_empty() && !error.hint.is_empty(), "{tool}: {error:?}");
        assert!(error.code != ErrorCode::LimitExceeded || !error.message.contains("too large to return"), "{error}");
    });
    checked.ok()
}

/// Runs `elf` on the simulated board as far as `place`, and gives a dump.
pub fn dump_at(elf: &Path, place: &str) -> PathBuf {
    let name = FOLDER.join(elf.file_name().unwrap()).with_extension("core");
    for (tool, arguments) in [
        ("debug_connect", json!({"elf_path": elf})),
        ("flash_program", json!({"confirm": true, "run": false})),
        ("debug_run", json!({"to": place, "wait_for_stop_ms": 60_000})),
        ("debug_dump", json!({"path": name})),
        ("debug_disconnect", json!({})),
    ] {
        call(tool, arguments).expect(tool);
    }
    name
}
