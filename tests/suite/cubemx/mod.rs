//! CubeMX: reading, planning and applying `.ioc` changes, and generation with a stand-in program.

mod generation;
mod plans;
mod properties;
mod reading;
mod transactions;

use std::path::Path;

use base::{Job, Result};
use serde_json::{Value, json};
use stm32_mcp::internals::cubemx::plan::Plan;
use stm32_mcp::internals::cubemx::{Context, IocFile};
use stm32_mcp::internals::settings::SettingsArgs;

use crate::support::{Client, ClientBuilder, repository, stand_ins};

/// On Windows, CubeMX is started through this.
const JAVA: &str = "jre/bin/java";
const BOARD: &str = include_str!("board.ioc");
const MEMORY_CHANNELS: &str = "Dma.MEMTOMEM.0.Instance=DMA2_Stream0\nDma.MEMTOMEM.1.Instance=DMA2_Stream1\n\
                               Dma.Request0=MEMTOMEM\nDma.Request1=MEMTOMEM\nDma.RequestsNb=2\n";

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, contents).unwrap();
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The variables of a machine whose home is `folder`, and on which the stand-in is CubeMX.
fn machine(folder: &Path) -> [(&'static str, std::path::PathBuf); 6] {
    write(&folder.join("board.ioc"), BOARD);
    write(&folder.join("STM32Cube/Repository/STM32Cube_FW_F4_V1.28.0/package.xml"), "");
    stand_ins::shared(JAVA);
    [
        ("HOME", folder.into()),
        ("USERPROFILE", folder.into()),
        ("WORK", folder.into()),
        ("STM32_MCP_STATE_DIR", folder.join("state")),
        ("TEMPLATE", repository("tests/suite/cubemx/board.ioc")),
        ("CUBEMX_MCP_CUBEMX_PATH", stand_ins::shared("STM32CubeMX")),
    ]
}

fn with_cubemx() -> ClientBuilder {
    let builder = Client::builder();
    machine(builder.folder()).into_iter().fold(builder, |builder, (name, value)| builder.env(name, value))
}

/// Plans with the built-in table, whatever is installed.
fn plan_on(bytes: impl Into<Vec<u8>>, mut request: Value) -> Result<Plan> {
    let mut arguments = SettingsArgs::default();
    arguments.tool_paths.cubemx_path = Some(repository("absent"));
    let (settings, job) = (arguments.resolve()?, Job::default());
    request["path"] = json!("board.ioc");
    let source = IocFile::from_bytes(Path::new("/home/板.ioc"), bytes.into());
    Plan::new(&source, &serde_json::from_value(request).unwrap(), &Context::new(&settings, &job)?)
}

fn codes(result: &Value) -> Vec<&str> {
    result["diagnostics"].as_array().unwrap().iter().map(|one| one["code"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "`{part}` is not in {value}");
}
