//! `project_edit`.

use base::{Job, Roots};
use serde_json::{Value, json};
use stm32_mcp::internals::project::edit::{Change, Edit};
use stm32_mcp::internals::project::{Project, xml};

use super::{IDES, as_saved, assert_mentions, home, inspect, lay_out, with_projects, write};
use crate::support::Client;

const FILES: [&str; 3] = ["keil/app.uvprojx", "iar/app.ewp", "cubeide/.cproject"];

/// Previews, then saves.
fn edit(client: &Client, project: &str, mut changes: Value) -> Value {
    changes["project"] = json!(home(project));
    let preview = client.call("project_edit", changes.clone());
    assert_eq!(preview["applied"], false);
    changes["expected_sha256"] = preview["sha256"].clone();
    let saved = client.call("project_edit", changes);
    assert_eq!(saved["diff"], preview["diff"]);
    saved
}

#[test]
fn changes_reach_one_configuration_or_all() {
    let client = with_projects().start();
    let sources = |names: &[&str]| json!(names.iter().map(|name| home(&format!("src/{name}.c"))).collect::<Vec<_>>());
    for ide in IDES {
        let release = inspect(&client, ide, "Release");
        let changes = json!({
            "configuration": "Debug", "add_sources": ["../src/extra.c"], "remove_sources": [home("src/main.c")],
            "add_defines": ["LEVEL=2", "NAME=\"<a&b>\""], "remove_defines": ["USE_HAL_DRIVER"],
            "add_include_paths": [home("lib")], "remove_include_paths": ["..\\inc"],
        });
        edit(&client, ide, changes);
        let debug = inspect(&client, ide, "Debug");
        assert_eq!(debug["sources"], sources(&["trace", "extra"]), "{ide}");
        assert_eq!(debug["defines"], json!(["LEVEL=2", "NAME=\"<a&b>\""]), "{ide}");
        assert_eq!(debug["include_paths"], json!([home("lib")]), "{ide}");
        for list in ["sources", "defines", "include_paths"] {
            assert_eq!(inspect(&client, ide, "Release")[list], release[list], "{ide}");
        }

        edit(&client, ide, json!({"add_defines": ["BOTH"], "add_sources": [home("src/trace.c")]}));
        let release = inspect(&client, ide, "Release");
        assert_eq!(
            (&release["defines"], &release["sources"]),
            (&json!(["BOTH"]), &sources(&["main", "trace"])),
            "{ide}"
        );
        assert_eq!(edit(&client, ide, json!({"add_defines": ["BOTH"]}))["diff"], "", "{ide}");
    }
}

#[test]
fn undoing_an_edit_restores_every_byte_in_every_encoding() {
    let client = with_projects().start();
    for file in FILES {
        let path = client.path(&home(file));
        let text = std::fs::read_to_string(&path).unwrap().replacen("?>\n", "?>\n<!-- 不要改 -->\n", 1);
        let mixed = [&encoding_rs::GBK.encode(&text).0, "<!-- 好 -->".as_bytes()].concat();
        for (name, original) in as_saved(&text).into_iter().chain([("mixed", mixed)]) {
            write(&path, &original);
            let added = json!({"configuration": "Debug", "add_defines": ["NEW"], "add_include_paths": [home("lib")]});
            let saved = edit(&client, file, added);
            assert_eq!(std::fs::read(client.path(saved["backup_path"].as_str().unwrap())).unwrap(), original);
            assert_eq!(inspect(&client, file, "Debug")["defines"][2], "NEW", "{file} in {name}");
            edit(&client, file, json!({"remove_defines": ["NEW"], "remove_include_paths": [home("lib")]}));
            assert!(std::fs::read(&path).unwrap() == original, "{file} in {name}");
        }
    }
}

#[test]
fn a_new_entry_is_laid_out_like_its_neighbours() {
    let client = with_projects().start();
    let preview = json!({"project": home("keil"), "configuration": "Debug", "add_sources": [home("src/extra.c")]});
    let expected = "+            <File>\n+              <FileName>extra.c</FileName>\n+              <FileType>1</FileType>\n\
                    +              <FilePath>..\\src\\extra.c</FilePath>\n+            </File>\n";
    let diff = client.call("project_edit", preview)["diff"].as_str().unwrap().to_owned();
    assert!(diff.contains(expected), "{diff}");
}

#[test]
fn sets_stored_options_but_none_that_runs_a_program() {
    let client = with_projects().start();
    for (ide, name, value, stored) in [
        ("keil", "Optim", "4", "4"),
        ("iar", "CCOptLevel", "3", "3"),
        ("cubeide", "optimization.level", "os", "level.value.os"),
    ] {
        edit(&client, ide, json!({"set_options": [format!("{name}={value}")]}));
        let listed =
            client.call("project_inspect", json!({"project": home(ide), "configuration": "Release", "options": name}));
        assert!(listed["options"][0]["value"].as_str().unwrap().ends_with(stored), "{listed}");
    }
    for (ide, option) in [("keil", "UserProg1Name=x"), ("iar", "postbuild=x"), ("cubeide", "postbuildStep=x")] {
        client.refused("project_edit", json!({"project": home(ide), "set_options": [option]}), "INVALID_ARGUMENT");
    }
}

#[test]
fn a_refused_edit_changes_nothing() {
    let client = with_projects().start();
    let (project, path) = (home(FILES[0]), client.path(&home(FILES[0])));
    let hash = client.call("project_edit", json!({"project": project, "add_defines": ["A"]}))["sha256"].clone();
    let original = std::fs::read_to_string(&path).unwrap() + "\n";
    write(&path, &original);
    client.refused(
        "project_edit",
        json!({"project": project, "add_defines": ["A"], "expected_sha256": hash}),
        "STALE_HASH",
    );
    for (change, value, code) in [
        ("add_defines", "A</Define>", "INVALID_ARGUMENT"),
        ("add_defines", "A=1,B", "INVALID_ARGUMENT"),
        ("remove_defines", "ABSENT", "INVALID_ARGUMENT"),
        ("add_sources", "absent.c", "FILE_NOT_FOUND"),
        ("add_include_paths", "../../../..", "PATH_NOT_ALLOWED"),
    ] {
        client.refused("project_edit", json!({"project": project, change: [value], "expected_sha256": hash}), code);
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap(), original);

    let client = with_projects().args(&["--read-only"]).start();
    let save = json!({"project": project, "add_defines": ["A"], "expected_sha256": hash});
    assert_mentions(&client.refused("project_edit", save, "PERMISSION_DENIED"), "--read-only");
    client.refused("project_build", json!({"project": project}), "PERMISSION_DENIED");
    let line = json!({"file": project, "start_line": 1, "end_line": 1, "new_content": ""});
    client.refused("source_edit", line, "PERMISSION_DENIED");
}

#[test]
fn a_folder_is_no_source_and_a_file_no_include_path() {
    let client = with_projects().start();
    for (list, path) in [("add_sources", "src"), ("add_include_paths", "src/extra.c")] {
        client.refused("project_edit", json!({"project": home("keil"), list: [home(path)]}), "INVALID_ARGUMENT");
    }
}

#[test]
fn a_source_from_a_new_folder_comes_without_its_neighbours() {
    let client = with_projects().start();
    for name in ["wanted.c", "other.c", "tests/deep.c"] {
        write(&client.path(&home(&format!("cubeide/Extra/{name}"))), "");
    }
    edit(&client, "cubeide", json!({"add_sources": ["Extra/wanted.c"]}));
    let sources = inspect(&client, "cubeide", "Release")["sources"].to_string();
    assert!(sources.contains("wanted.c") && !sources.contains("other.c") && !sources.contains("deep.c"), "{sources}");
}

#[test]
fn a_file_whose_encoding_is_a_guess_keeps_its_text_and_takes_more_only_in_a_named_one() {
    let client = with_projects().start();
    let path = client.path(&home(FILES[0]));
    let text = std::fs::read_to_string(&path).unwrap().replace("LEVEL=1", "NAME=初始化串口和定时器");
    let in_gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    write(&path, in_gbk(&text));
    let adding = |define: &str| json!({"project": home("keil"), "configuration": "Debug", "add_defines": [define]});
    assert_eq!(edit(&client, "keil", adding("A"))["guessed_encoding"], "GBK");
    client.refused("project_edit", adding("B=温度"), "INVALID_ARGUMENT");
    let mut named = adding("B=温度");
    named["encoding"] = json!("gbk");
    edit(&client, "keil", named);
    assert!(std::fs::read(&path).unwrap() == in_gbk(&text.replace("定时器", "定时器,A,B=温度")));
}

#[test]
fn many_sources_cost_no_more_readings_of_the_project_than_two() {
    for (file, only) in FILES.into_iter().flat_map(|file| [(file, None), (file, Some("Debug"))]) {
        let readings = [2, 40].map(|count| {
            let folder = tempfile::tempdir().unwrap();
            let roots = Roots::only(folder.path()).unwrap();
            lay_out(roots.base());
            let open = || Project::open(&roots.base().join(file), &roots).unwrap();
            let sources = || open().configuration(Some("Debug")).unwrap().sources.clone();
            let readings_for = |change| {
                let (project, earlier) = (open(), xml::PARSED.get());
                let edit = Edit::new(&project, only, &[change], None, &roots).unwrap();
                edit.save(&edit.sha256(), &Job::default()).map(|_| xml::PARSED.get() - earlier).unwrap()
            };
            let (before, mut paths) = (
                sources(),
                Vec::from_iter((0..count).map(|number| roots.base().join("more").join(format!("{number}.c")))),
            );
            paths.iter().for_each(|path| write(path, ""));
            paths.push(paths[0].clone());
            let adding = readings_for(Change::AddSources { paths: paths.clone(), group: None });
            let after = sources();
            assert!(after.len() == before.len() + count && paths.iter().all(|path| after.contains(path)), "{file}");
            let removing = readings_for(Change::RemoveSources(paths));
            assert_eq!(sources(), before, "{file}");
            (adding, removing)
        });
        assert_eq!(readings[0], readings[1], "{file}");
    }
}
