//! The tools' names, schemas and annotations, the error codes and the flags may only grow.

use std::collections::BTreeSet;

use base::ErrorCode;
use serde_json::{Value, json};
use stm32_mcp::internals::mcp::aliases;

use super::assert_current;
use crate::support::{Client, output_of, repository, stm32_mcp};

const SNAPSHOT: &str = "tests/suite/surface/released.txt";

/// One promise to a line.
fn describe(path: &str, schema: &Value, is_input: bool, promises: &mut BTreeSet<String>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let (path, shape) = (format!("{path}.{name}"), property.get("items").unwrap_or(property));
        let brackets = if property["type"] == "array" { "[]" } else { "" };
        promises.insert(format!("{path}: {}{brackets}", shape["type"].as_str().unwrap_or("any")));
        promises.extend(shape["enum"].as_array().into_iter().flatten().map(|choice| format!("{path} may be {choice}")));
        describe(&path, shape, is_input, promises);
    }
    // A new required argument would break callers.
    promises.extend(
        schema
            .get("properties")
            .filter(|_| is_input)
            .map(|_| format!("{path} requires {}", schema.get("required").unwrap_or(&json!([])))),
    );
}

#[test]
fn nothing_released_is_taken_back() {
    let mut promises = BTreeSet::new();
    for tool in Client::start(&["--toolsets", "all"]).tools() {
        promises.insert(format!("{} {}", tool.name, json!(tool.annotations)));
        describe(&format!("{} in", tool.name), &json!(tool.input_schema), true, &mut promises);
        describe(&format!("{} out", tool.name), &json!(tool.output_schema), false, &mut promises);
    }
    promises.retain(|line| {
        !["job_id", "job_status", "simulated", "warning"].iter().any(|shared| line.contains(&format!(" out.{shared}:")))
    });
    promises.extend(ErrorCode::ALL.iter().map(|code| format!("error {code}")));
    promises.extend(aliases::all().iter().map(|theirs| format!("alias {}", theirs.tool.name)));
    let refused = aliases::SERVERS.iter().flat_map(|server| server.refusals).flat_map(|(names, _)| *names);
    promises.extend(refused.map(|name| format!("alias {name}")));
    let flag = regex::Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)|\[env: (\w+)").unwrap();
    let help = |command: &[&str]| -> Vec<String> {
        let text = output_of(stm32_mcp().args(command).arg("--help"));
        flag.captures_iter(&text).map(|found| found.get(1).or(found.get(2)).unwrap().as_str().to_owned()).collect()
    };
    let everywhere = help(&[]);
    let listed = output_of(stm32_mcp().arg("--help"));
    let commands =
        listed.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|it| it.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        promises.insert(format!("command {command}"));
        promises.extend(
            help(&[command])
                .iter()
                .filter(|flag| !everywhere.contains(flag))
                .map(|flag| format!("command {command} {flag}")),
        );
    }
    promises.extend(everywhere.iter().map(|flag| format!("setting {flag}")));

    let released = std::fs::read_to_string(repository(SNAPSHOT)).unwrap();
    let broken: Vec<_> = released.lines().filter(|line| !promises.contains(*line)).collect();
    assert!(broken.is_empty(), "programs written against a release rely on {broken:#?}");
    assert_current(SNAPSHOT, &promises.into_iter().map(|line| line + "\n").collect::<String>());
}

#[test]
fn the_manifests_have_the_package_s_version() {
    for path in ["server.json", "plugin/.claude-plugin/plugin.json", "plugin/.codex-plugin/plugin.json"] {
        let manifest: Value = serde_json::from_slice(&std::fs::read(repository(path)).unwrap()).unwrap();
        assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"), "{path}");
    }
}

#[test]
fn the_prompts_name_only_tools_that_exist() {
    let client = Client::start(&[]);
    let prompts = client.block_on(client.peer().list_all_prompts()).unwrap();
    assert_eq!(
        prompts.iter().map(|prompt| &prompt.name).collect::<Vec<_>>(),
        ["bring_up_board", "fix_crash", "find_hidden_bug", "look_into_the_past", "fix_build"]
    );
    let (listed, word) = (json!(client.tools()).to_string(), regex::Regex::new(r"`(\w+)`").unwrap());
    for prompt in prompts {
        let request = serde_json::from_value(json!({"name": prompt.name})).unwrap();
        let text = json!(client.block_on(client.peer().get_prompt(request)).unwrap()).to_string();
        assert!(word.captures_iter(&text).count() > 1, "{text}");
        word.captures_iter(&text)
            .for_each(|found| assert!(listed.contains(&format!("\"{}\"", &found[1])), "{}", &found[1]));
    }
}
