//! Keil's, IAR's and ST's programs.

use std::path::Path;
use std::process::{Command, exit};
use std::time::Duration;
use std::{env, fs, thread};

use super::{append, hang, make_image, put, read, refuse, work};

fn say(log: &str, lines: &[&str]) {
    lines.iter().for_each(|line| append(log, &format!("{line}\r\n")));
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

pub fn uv4(arguments: &[&str], mode: &str) {
    let &[command, project, "-t", target, "-j0", "-o", log] = arguments else { refuse("bad arguments") };
    if !Path::new(project).is_file() || project.starts_with(r"\\?\") || Path::new(log).exists() {
        refuse("there is no such project, or the log is not new");
    }
    let (begin, clean_end) = (&format!("Build target '{target}'"), r#"".\out\app.axf" - 0 Error(s), 0 Warning(s)."#);
    let finished = "Flash Load finished at 10:00:00";
    match (command, mode) {
        ("-c", _) => {
            let _ = fs::remove_file("out/app.axf");
            say(log, &["Clean done."]);
        }
        ("-d", _) => debug(project, log),
        ("-f", "good") => {
            say(log, &[r#"Load "out\\app.axf""#, &format!("Erase Done.Programming Done.Verify OK.{finished}")]);
        }
        ("-f", _) => say(log, &["Error: Flash Download failed  -  Target DLL has been cancelled", finished]),
        (_, "errors") => {
            let error = r#"..\SRC\Main.c(2): error:  #20: identifier "speed" is undefined"#;
            let end = r#"".\out\app.axf" - 1 Error(s), 0 Warning(s)."#;
            say(log, &[begin, "License Information: A Person, LIC=SECRET", error, end]);
        }
        (_, "other-target") => {
            make_image("out/app.axf");
            say(log, &["Build target 'Other'", clean_end]);
        }
        (_, "no-image") => say(log, &[begin, clean_end]),
        (_, "unknown-device") => exit(12),
        _ => {
            make_image("out/app.axf");
            let warning = r#"..\src\main.c(1): warning:  #177-D: variable "n" was never referenced"#;
            say(log, &[begin, "compiling main.c...", warning]);
            #[allow(clippy::zombie_processes, reason = "the real one also exits before its log is complete")]
            Command::new(env::current_exe().unwrap()).args(["--finish-log", log]).spawn().unwrap();
            exit(1);
        }
    }
}

pub fn finish_keils_log(log: &str) {
    thread::sleep(Duration::from_millis(300));
    say(log, &[r#"".\out\app.axf" - 0 Error(s), 1 Warning(s)."#]);
}

/// Echoes each command before its output, as µVision does.
fn debug(project: &str, log: &str) {
    let options = read(Path::new(project).with_extension("uvoptx"));
    let script = read(between(&options, "<tIfile>", "</tIfile>").unwrap().replace('\\', "/"));
    put(work("script"), &script);
    if !options.contains("<tGomain>0") {
        hang();
    }
    let mut log = log;
    for command in script.lines() {
        say(log, &[command]);
        if let Some(file) = command.strip_prefix("LOG >") {
            log = file;
        } else if matches!(command, "G, nowhere" | "EVAL missing") {
            say(log, &["*** error 34, line 3: undefined identifier"]);
        } else if command.starts_with("EVAL ") {
            say(log, &["42 52Q 0x2A '...*'"]);
        } else if let Some(mark) = between(command, r#"printf("@@ %s\n", ""#, "\"") {
            say(log, &[&format!("@@ {mark}")]);
        } else if command.starts_with(r#"printf("0x%08X\n", "#) {
            say(log, &["0x08000200"]);
        }
    }
    if !script.lines().any(|command| command.starts_with("EXIT")) {
        hang();
    }
}

pub fn iarbuild(arguments: &[&str], mode: &str) {
    let &[project, command, ..] = arguments else { refuse("bad arguments") };
    if !project.ends_with(".ewp") || !Path::new(project).is_file() {
        refuse("not a project");
    }
    match (command, mode) {
        ("-clean", _) => drop(fs::remove_file("out/app.out")),
        (_, "errors") => {
            let source = env::current_dir().unwrap().join("..").join("src").join("main.c");
            println!("\"{}\",2  Error[Pe020]: \n          identifier \"speed\" is undefined", source.display());
        }
        (_, "no-image" | "up-to-date") => println!("Build is up to date"),
        _ => {
            make_image("out/app.out");
            println!("main.c\nTotal number of errors: 0\nTotal number of warnings: 0\nBuild succeeded");
        }
    }
}

pub fn cspybat(arguments: &[&str], mode: &str) {
    if !matches!(arguments, ["-f", general, ..] if Path::new(general).is_file()) {
        refuse("bad arguments");
    }
    if mode != "good" {
        return eprintln!("Fatal error: Could not connect to the probe. Session aborted!");
    }
    // No session starts, so no macro runs.
    if arguments.contains(&"--download_only") {
        return;
    }
    let macros = arguments.iter().find_map(|argument| argument.strip_prefix("--macro=")).map(read).unwrap_or_default();
    put(work("script"), &macros);
    for line in macros.lines() {
        if let Some(mark) = between(line, "__message \"@@ ", "\\n") {
            println!("@@ {mark}");
        } else if let Some(name) = between(line, "__evaluate(\"", "\"") {
            println!("{}", if name == "missing" { "*** error: cannot evaluate" } else { "42" });
        } else if line.contains(":%x") {
            println!("0x08000200");
        }
    }
    // Firmware does not exit.
    hang();
}

pub fn cubeide(arguments: &[&str], mode: &str) {
    let headless = "org.eclipse.cdt.managedbuilder.core.headlessbuild";
    let [_, _, "-application", application, "-data", workspace, imports @ .., "-no-indexer", _, wanted] = arguments
    else {
        refuse("bad arguments")
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "%/:._~-".contains(c);
    let is_uri =
        |pair: &[&str]| matches!(pair, ["-import", uri] if uri.starts_with("file:///") && uri.chars().all(is_plain));
    if *application != headless || imports.is_empty() || !imports.chunks(2).all(is_uri) {
        refuse("not a URI");
    }
    if Path::new(workspace).starts_with(env::current_dir().unwrap()) {
        refuse("the workspace is inside the project");
    }
    match if *wanted == r"\Qapp (v1.0)\E/\QDebug\E" { mode } else { "no-match" } {
        "no-match" => eprintln!("WARNING: No Project matched \"{wanted}\". Skipping..."),
        "errors" => {
            println!("../../src/main.c:2:12: error: 'speed' undeclared (first use in this function)");
            println!("10:00:02 Build Finished (took 2s)");
        }
        "no-image" => println!("Nothing to build for project app"),
        _ => {
            make_image("Debug/app (v1.0).elf");
            println!("10:00:02 Build Finished. 0 errors, 0 warnings. (took 2s.5ms)");
        }
    }
}

pub fn programmer(arguments: &[&str], mode: &str) {
    let &["-c", "port=SWD", serial, _, "-d", file, ..] = arguments else { refuse("bad arguments") };
    let is_known = [".elf", ".hex", ".bin"].iter().any(|extension| file.ends_with(extension));
    if !serial.starts_with("sn=") || !is_known || !Path::new(file).is_absolute() || !Path::new(file).is_file() {
        refuse("no such probe or file");
    }
    match mode {
        "good" => println!("\x1b[32mFile download complete\x1b[0m\nDownload verified successfully"),
        "unverified" => println!("File download complete"),
        _ => println!("\x1b[31mError: No STM32 target found!\x1b[0m"),
    }
}
