//! The pages of the manual that are generated from the code, or that quote it.

use std::fmt::Write;

use base::ErrorCode;
use serde_json::{Value, json};
use stm32_mcp::internals::mcp::aliases;
use stm32_mcp::internals::mcp::tools;
use stm32_mcp::internals::settings::Toolset;

use super::{GENERATED, assert_current};
use crate::support::{Client, output_of, repository, stm32_mcp};

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

fn argument_rows(prefix: &str, schema: &Value, page: &mut String) {
    for (name, property) in
        schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| *name != "session_id")
    {
        let shape = property.get("items").unwrap_or(property);
        let choices = shape["enum"]
            .as_array()
            .map(|choices| choices.iter().map(|choice| choice.to_string().replace('"', "`")).collect::<Vec<_>>());
        let kind = choices.map_or_else(|| shape["type"].as_str().unwrap().into(), |choices| choices.join(", "));
        let list = if property["type"] == "array" { "list of " } else { "" };
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let default = property.get("default").map(|value| format!("Default {value}"));
        let notes = [is_required.then(|| "Required".into()), property["description"].as_str().map(cell), default];
        writeln!(
            page,
            "| `{prefix}{name}` | {list}{kind} | {} |",
            notes.into_iter().flatten().collect::<Vec<String>>().join(". ")
        )
        .unwrap();
        argument_rows(&format!("{prefix}{name}."), shape, page);
    }
}

#[test]
fn the_tool_reference_is_current() {
    let mut page = format!(
        "# Tools\n\n{GENERATED}\n\n\
         `--toolsets` chooses among the sections below; the default is `debug,project,cubemx`, and `bench` comes on when a\n\
         bench is configured. Tools that use a session take `session_id`, which may be left out while there is one.\n\
         Argument names may be camelCase. Addresses come back as `\"0x08000200\"`.\n\n\
         A finished job with a bad outcome has `ok: false`. A call that could not run is a tool error with\n\
         `{{error: {{code, message, hint, retryable}}}}`. Any result may carry `simulated` and `warning`. A call that takes\n\
         longer than `--job-after` answers with `job_id` and `job_status: \"running\"`.\n"
    );
    let (client, mut section) = (Client::start(&["--toolsets", "all"]), None);
    for (toolset, tool) in tools::all() {
        if section.replace(toolset) != Some(toolset) {
            let name = json!(toolset).as_str().unwrap().to_owned();
            writeln!(
                page,
                "\n## {}",
                if name == "all" { "In every toolset".into() } else { format!("Toolset `{name}`") }
            )
            .unwrap();
        }
        let listed = client.tools().iter().find(|listed| listed.name == tool.name).unwrap();
        writeln!(page, "\n### `{}`\n\n{}\n", tool.name, tool.description).unwrap();
        let mut rows = String::new();
        argument_rows("", &json!(listed.input_schema), &mut rows);
        if !rows.is_empty() {
            writeln!(page, "| Argument | Type | Notes |\n|---|---|---|\n{rows}").unwrap();
        }
        let fields = listed.output_schema.as_ref().unwrap()["properties"].as_object().unwrap().keys();
        let is_shared = |name: &&String| {
            !tool.name.starts_with("job_") && ["job_id", "job_status"].contains(&name.as_str())
                || ["simulated", "warning"].contains(&name.as_str())
        };
        writeln!(
            page,
            "Result: {}.",
            fields.filter(|name| !is_shared(name)).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        )
        .unwrap();
    }
    page += "\n## Error codes\n\n| Code | Retryable | Next step, unless the error has a better one |\n|---|---|---|\n";
    for code in ErrorCode::ALL {
        let hint = stm32_mcp::internals::mcp::naming_the_tool(base::Error::new(*code, "")).hint;
        writeln!(page, "| `{code}` | {} | {} |", if code.retryable() { "yes" } else { "no" }, cell(&hint)).unwrap();
    }
    assert_current("docs/tools.md", &page);
}

/// What a replaced server's own configuration sets, and how the rest of its command line is taken.
fn configuration_of(server: Toolset) -> (Value, &'static str) {
    match server {
        Toolset::Stm32cubemxMcp => {
            (json!({"CUBEMX_MCP_ALLOWED_ROOTS": "/home/me/projects"}), "Your `CUBEMX_MCP_` variables keep working.")
        }
        Toolset::Stm32StlinkMcp => {
            (json!({"STMCP_DEFAULT_DEVICE": "STM32G431CBTx"}), "Your `STMCP_` variables keep working.")
        }
        Toolset::StrttMcp => (Value::Null, "You no longer need the `strtt` program, or `STRTT_BIN`."),
        Toolset::KeilMcpServer => (
            json!({"KEIL_UV4_PATH": "C:/Keil_v5/UV4/UV4.exe", "KEIL_PROJECT_DIR": "C:/projects"}),
            "The flag `--check` runs `doctor`, and `--tools` prints the names of the tools.",
        ),
        Toolset::IarCspyMcp => (
            json!({"IAR_INSTALL_PATH": "/opt/iar/ewarm"}),
            "The flags `--iar-path`, `--cspyserver2` and `--service-launcher` say where IAR is installed. `--web` and \
             `--web-port` serve HTTP. `--no-ide-services` and `--ide-services` can leave out the project and options \
             tools, and `--probe-cspyserver2` runs `doctor`.",
        ),
        _ => (
            json!({"BENCHPOD_CONNECTION": "benchpod.local", "BENCHPOD_LA_VOLTAGE": "3.3"}),
            "This server drives a BenchPod, EmbeddedCI's test instrument; see [bench instruments](bench.md). The flags \
             `--connection`, `--timeout`, `--transport`, `--host`, `--port`, `--auth-token`, `--allowed-host` and \
             `--allow-unauthenticated` keep working.",
        ),
    }
}

#[test]
fn the_migration_guide_is_current() {
    let mut page = format!(
        "# Moving from another server\n\n{GENERATED}\n\n\
         stm32-mcp can take the place of each MCP server on this page, with the same tool names, arguments and result\n\
         fields, so your prompts and scripts carry over. To switch, edit the server's entry in your client's configuration:\n\n\
         1. Change `command` to `stm32-mcp`.\n\
         2. Put `serve --toolsets NAME` first in `args`, where `NAME` is the old server's name.\n\
         3. Keep the old flags and [variables](settings.md#variables-of-other-servers).\n\n\
         To get our own tools as well, add their toolsets, as in `--toolsets keil-mcp-server,debug,trace`. If two tools then\n\
         have the same name, you get the old server's. An old tool whose name does not clash with ours can be called even\n\
         without its toolset, though it is not listed.\n\n\
         ## What changes for every server\n\n\
         - Flashing needs `confirm: true` in the call, and erasing also needs the flag `--allow erase`.\n\
         - No argument is ignored. One that cannot be obeyed is refused with `UNSUPPORTED`, and an unknown one with\n  \
         `INVALID_ARGUMENT`.\n\
         - There is no default chip. It is taken from an argument or the project, or detected from the chip's ID registers.\n\
         - Files must be under the working directory, or under a folder given with `--root`.\n\
         - A call that cannot run returns a tool error with one of [our codes](tools.md#error-codes).\n\n\
         As long as you choose only toolsets from this page, a slow call waits until it has ended, as it did before. With one\n\
         of ours, it [answers early with a `job_id`](settings.md#the-server).\n"
    );
    let quoted = |names: Vec<&str>| Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
    for server in aliases::SERVERS {
        let (name, (variables, flags)) = (json!(server.toolset), configuration_of(server.toolset));
        let name = name.as_str().unwrap();
        let toolsets = if server.toolset == Toolset::StrttMcp { "stm32-stlink-mcp,strtt-mcp" } else { name };
        let spaced = variables.to_string().replace("\":", "\": ").replace(",\"", ", \"");
        let variables = if variables.is_null() { String::new() } else { format!(",\n      \"env\": {spaced}") };
        writeln!(
            page,
            "\n## {name}\n\n```json\n{{\n  \"mcpServers\": {{\n    \"stm32\": {{\n      \"command\": \"stm32-mcp\",\n      \
             \"args\": [\"serve\", \"--toolsets\", \"{toolsets}\"]{variables}\n    }}\n  }}\n}}\n```\n\n{flags}\n\nWhat changes:\n"
        )
        .unwrap();
        server.differences.iter().for_each(|difference| writeln!(page, "- {difference}").unwrap());
        let tools = Vec::from_iter((server.tools)().iter().map(|(_, tool)| tool.name));
        writeln!(page, "\n<details><summary>Its {} tools</summary>\n\n{}\n\n</details>", tools.len(), quoted(tools))
            .unwrap();
        if !server.refusals.is_empty() {
            writeln!(page, "\n| Tools that are not offered | Why |\n|---|---|").unwrap();
        }
        for (names, advice) in server.refusals {
            writeln!(page, "| {} | {} |", quoted(names.to_vec()), cell(advice)).unwrap();
        }
    }
    assert_current("docs/migrating.md", &page);
}

/// The text of every file in a folder, with string literals as they print.
fn source_under(folder: &str) -> String {
    let files = ignore::Walk::new(repository(folder)).map(Result::unwrap).filter(|entry| entry.path().is_file());
    let bytes: Vec<u8> = files.flat_map(|file| std::fs::read(file.path()).unwrap()).collect();
    let continuation = regex::Regex::new(r"\\\r?\n *").unwrap();
    continuation.replace_all(&String::from_utf8_lossy(&bytes), "").replace("\\\"", "\"")
}

#[test]
fn the_settings_page_names_every_flag_and_variable() {
    let page = std::fs::read_to_string(repository("docs/settings.md")).unwrap();
    let mut text = output_of(stm32_mcp().arg("--help"));
    let flags: Vec<String> = regex::Regex::new(r"(?m)^ +(--[\w-]+)")
        .unwrap()
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .collect();
    text += &source_under("src");
    let prefixes = "STM32_MCP|STMCP|CUBEMX_MCP|KEIL|IAR|BENCHPOD|PROBE_RS|THRIFT|MCP|EMBEDDEDCI";
    let variable = regex::Regex::new(&format!(r#""((?:{prefixes})_[A-Z0-9_]+)""#)).unwrap();
    let variables = variable.captures_iter(&text).map(|found| found[1].to_owned());
    let missing: Vec<String> =
        flags.iter().cloned().chain(variables).filter(|name| !page.contains(&format!("`{name}"))).collect();
    assert!(flags.len() > 10 && missing.is_empty(), "docs/settings.md lacks {missing:?}");
}

#[test]
fn the_troubleshooting_page_quotes_real_messages() {
    let page = std::fs::read_to_string(repository("docs/troubleshooting.md")).unwrap();
    let source = ["src", "crates/base/src", "crates/sim/src"].map(source_under).concat();
    let quotes = page.lines().filter_map(|line| line.strip_prefix("> "));
    let fixed_parts = Vec::from_iter(quotes.flat_map(|quote| quote.split('…')).map(str::trim));
    let invented = Vec::from_iter(fixed_parts.iter().filter(|words| !source.contains(**words)));
    assert!(fixed_parts.len() > 20 && invented.is_empty(), "no message has the words {invented:#?}");
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let shown = readme.split_once("$ stm32-mcp demo").unwrap().1.split_once("```").unwrap().0;
    let printed = output_of(stm32_mcp().arg("demo")).replace(std::path::MAIN_SEPARATOR, "/");
    let mut printed_lines = printed.lines();
    for line in shown.trim().lines().filter(|line| *line != "[...]") {
        assert!(printed_lines.any(|printed| printed == line), "the demo does not go on to `{line}`:\n{printed}");
    }
}
