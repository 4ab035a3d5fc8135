//! The tools in this process, with a scratch folder as their root.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use base::{ErrorCode, Job};
use serde_json::{Value, json};
use stm32_mcp::internals::mcp::{Call, Toolbox};
use stm32_mcp::internals::settings::SettingsArgs;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

static TOOLBOX: LazyLock<Arc<Toolbox>> = LazyLock::new(|| {
    let root = vec![FOLDER.clone(), repository("")];
    Toolbox::new(SettingsArgs { root, probe: vec!["sim".into()], ..SettingsArgs::default() }.resolve().unwrap())
});

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The result, unless the tool refused.
pub fn call(tool: &str, arguments: Value) -> Option<Value> {
    let result = Toolbox::run(&Call::new(&TOOLBOX, Job::default(), None), tool, arguments);
    let checked = result.inspect_err(|error| {
        assert!(!error.message.is_empty() && !error.hint.is_empty(), "{tool}: {error:?}");
        assert!(error.code != ErrorCode::LimitExceeded || !error.message.contains("too large to return"), "{error}");
    });
    checked.ok()
}

/// Runs `firmware` on the simulated board as far as `place`, and gives the name of a dump.
pub fn dump_at(firmware: &str, place: &str) -> String {
    let (elf, name) = (repository(&format!("hil/firmware/images/{firmware}.elf")), format!("{firmware}.core"));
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
