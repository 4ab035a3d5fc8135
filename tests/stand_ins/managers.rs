//! PlatformIO, CMSIS-Toolbox and west.

use std::path::Path;
use std::process::exit;

use super::{make_image, refuse};

pub fn run(name: &str, arguments: &[&str], mode: &str) {
    if mode == "errors" {
        println!("src/main.c:1:5: error: 'speed' undeclared (first use in this function)");
        exit(1);
    }
    let value = |flag| arguments.iter().find_map(|argument| argument.strip_prefix(flag)).unwrap_or("");
    match (name, arguments) {
        ("pio", ["run", _, "--target=buildprog"]) => {
            make_image(format!(".pio/build/{}/firmware.elf", value("--environment=")));
        }
        ("cbuild", [solution, _, ..]) if Path::new(solution).is_file() => {
            let [project, build, target] = value("--context=").split(['.', '+']).collect::<Vec<_>>()[..] else {
                refuse("not a context")
            };
            make_image(format!("out/{project}/{target}/{build}/{project}.axf"));
        }
        ("west", ["build", "--build-dir", folder, .., source]) if Path::new(source).is_dir() => {
            make_image(Path::new(folder).join("zephyr/zephyr.elf"));
        }
        _ => refuse("bad arguments"),
    }
}
