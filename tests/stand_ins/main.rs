//! Stands in for the vendors' programs in our tests, on any system.
//!
//! It plays the program that it is named after, and misbehaves as the variable `MODE` says. What it was given goes to
//! files in the folder `WORK`.

mod cubemx;
mod ides;
mod managers;

use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::time::Duration;
use std::{env, fs, thread};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let name = env::current_exe().unwrap().file_stem().unwrap().to_string_lossy().into_owned();
    match (name.as_str(), &arguments[..]) {
        (_, ["--stay"]) => stay(),
        (_, ["--leave-a-child"]) => leave_a_child(),
        (_, ["--chatter", text]) => chatter(text),
        (_, ["--flood"]) => loop {
            println!("{}", "y".repeat(1000));
        },
        (_, ["--finish-log", log]) => return ides::finish_keils_log(log),
        (_, ["--version"]) => return println!("1.0"),
        ("STM32CubeMX", rest) | ("java", ["-jar", _, rest @ ..]) => return cubemx::run(rest),
        _ => put(work("arguments"), &arguments.join("\n")),
    }
    let mode = env::var("MODE").unwrap();
    match (mode.as_str(), name.as_str()) {
        ("hang", _) => hang(),
        ("silent", _) => {}
        ("environment", _) => env::vars().for_each(|(name, value)| println!("{name}={value}")),
        (_, "UV4") => ides::uv4(&arguments, &mode),
        (_, "iarbuild") => ides::iarbuild(&arguments, &mode),
        (_, "cspybat") => ides::cspybat(&arguments, &mode),
        (_, "stm32cubeide" | "stm32cubeidec") => ides::cubeide(&arguments, &mode),
        (_, "STM32_Programmer_CLI") => ides::programmer(&arguments, &mode),
        (_, name) => managers::run(name, &arguments, &mode),
    }
}

fn work(name: &str) -> PathBuf {
    Path::new(&env::var_os("WORK").unwrap()).join(name)
}

/// Empty if there is no such file.
fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn put(path: impl AsRef<Path>, text: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, format!("{text}\n")).unwrap();
}

fn append(path: impl AsRef<Path>, text: &str) {
    std::io::Write::write_all(&mut fs::File::options().create(true).append(true).open(path).unwrap(), text.as_bytes())
        .unwrap();
}

fn make_image(path: impl AsRef<Path>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, fs::read(env::var_os("IMAGE").unwrap()).unwrap()).unwrap();
}

fn refuse(why: &str) -> ! {
    println!("stand-in: {why}");
    put(work("refusal"), why);
    exit(64)
}

/// Never ends, and leaves a child that ignores a polite request to.
fn hang() -> ! {
    let own = env::current_exe().unwrap();
    let mut child = Command::new(if cfg!(unix) { "/bin/sh".as_ref() } else { own.as_path() });
    if cfg!(unix) {
        child.args(["-c", "trap '' TERM; exec \"$0\" \"$1\""]).arg(&own);
    }
    child.arg("--stay").status().unwrap();
    exit(1)
}

/// Ends well, while a child still holds its outputs.
fn leave_a_child() -> ! {
    let _child = Command::new(env::current_exe().unwrap()).arg("--stay").spawn();
    while !work("child").exists() {
        thread::sleep(Duration::from_millis(10));
    }
    exit(0)
}

/// Reads its input to the end, and writes to both outputs in turn.
fn chatter(text: &str) -> ! {
    print!("{}a\r\n", std::io::read_to_string(std::io::stdin()).unwrap());
    eprintln!("{text}");
    print!("c");
    exit(3)
}

/// Holds a lock on `child` for as long as it lives.
fn stay() -> ! {
    let file = fs::File::create(work("child.new")).unwrap();
    file.lock().unwrap();
    fs::rename(work("child.new"), work("child")).unwrap();
    thread::sleep(Duration::from_secs(600));
    exit(1)
}
