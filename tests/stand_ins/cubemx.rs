//! `STM32CubeMX -q SCRIPT`. Its mode is in the file `mode`, so that one server can meet several.

use std::path::{Path, PathBuf};
use std::process::exit;
use std::time::Duration;
use std::{env, fs, thread};

use super::{append, hang, put, read, work};

#[derive(Default)]
struct CubeMx {
    mode: String,
    loaded: PathBuf,
    name: String,
    path: PathBuf,
    toolchain: String,
}

pub fn run(arguments: &[&str]) {
    let ["-q", script] = arguments else { exit(64) };
    let script = read(script);
    if script.lines().last() != Some("exit") {
        exit(64);
    }
    append(work("scripts"), &script);
    let mut cubemx = CubeMx { mode: read(work("mode")), ..CubeMx::default() };
    match cubemx.mode.as_str() {
        "silent" => return,
        "crash" => {
            eprintln!("java.lang.NullPointerException");
            exit(1);
        }
        "hang" => hang(),
        "prefs" => eprintln!("WARNING: java.util.prefs could not lock"),
        "stderr" => eprintln!("Gtk-Message: no theme"),
        "chatty" | "chatty-ko" => print!("{}", (1..=30_000).map(|n| format!("[INFO] line {n}\n")).collect::<String>()),
        "edits-source" => append(work("board.ioc"), "# saved meanwhile\n"),
        _ => {}
    }
    for line in script.lines() {
        println!("2025-01-02 03:04:05,678 [INFO] CommandLine:1 - {line}");
        if line != "exit" {
            println!("{}", if cubemx.obey(line) { "OK" } else { "KO" });
        }
    }
    println!("Bye bye");
    if cubemx.mode == "never-exits" {
        thread::sleep(Duration::from_secs(600));
    }
}

impl CubeMx {
    fn obey(&mut self, line: &str) -> bool {
        let line = line.replace('"', "");
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["config", "load", file] => {
                self.loaded = file.into();
                fs::copy(file, work("loaded")).unwrap();
            }
            ["load" | "loadboard", ..] => self.loaded = env::var_os("TEMPLATE").unwrap().into(),
            ["project", "name", name] => self.name = name.into(),
            ["project", "path", path] => self.path = path.into(),
            ["project", "toolchain", toolchain] => self.toolchain = toolchain.into(),
            ["config", "saveas", file] => {
                self.save(file.as_ref());
                return !matches!(self.mode.as_str(), "ko" | "chatty-ko");
            }
            ["project", "generate"] => {
                self.generate();
                return self.mode != "ko-generate";
            }
            _ => self.mode = "ko".into(),
        }
        true
    }

    /// Writes the loaded file to `to`, with the lines that `change` gives.
    fn rewrite(&self, to: &Path, change: impl Fn(&str) -> Option<String>) {
        put(to, &read(&self.loaded).lines().filter_map(change).collect::<Vec<_>>().join("\n"));
    }

    fn replace_from(&self, to: &Path, start: &str, new: &str) {
        self.rewrite(to, |line| Some(line.split_once(start).map_or(line.into(), |(kept, _)| format!("{kept}{new}"))));
    }

    fn drop_lines(&self, to: &Path, part: &str) {
        let is_hit = |line: &str| part.strip_prefix('^').map_or(line.contains(part), |start| line.starts_with(start));
        self.rewrite(to, |line| (!is_hit(line)).then(|| line.into()));
    }

    fn save(&self, to: &Path) {
        match self.mode.split_once(':').unwrap_or((&self.mode, "")) {
            ("no-save", _) => {}
            ("drops", part) => self.drop_lines(to, part),
            ("respells", _) => self.replace_from(to, "Half_duplex", "Asynchronous"),
            // The project takes the name of the copy.
            _ => {
                self.drop_lines(to, "ProjectName=");
                append(to, "ProjectManager.ProjectName=roundtrip\n");
            }
        }
    }

    fn generate(&self) {
        let (mode, name) = (self.mode.as_str(), &self.name);
        let folder = match mode {
            "idle" => return,
            "exception" => return println!("Exception in code generation"),
            "flat" => self.path.clone(),
            "nested" => self.path.join(name).join(name),
            _ => self.path.join(name),
        };
        let add = |file: &str, text: &str| put(folder.join(file), text);
        self.write_main(&folder.join("Core/Src/main.c"));
        add("Core/Inc/main.h", "");
        add("Drivers/CMSIS/Include/core_cm4.h", "");
        if mode != "no-hal" {
            add("Drivers/STM32F4xx_HAL_Driver/Src/stm32f4xx_hal.c", "");
        }
        let _ = fs::remove_file(folder.join("Core/Src/obsolete.c"));
        match mode {
            "no-ioc" => fs::remove_file(&self.loaded).unwrap(),
            "renames-ioc" => self.replace_from(&self.loaded, "ProjectName=", "ProjectName=other"),
            "forgets-pin" => self.drop_lines(&self.loaded, "^PA5"),
            "meddles" => put(work("app/notes.txt"), "meanwhile"),
            "many" => (1..=100).for_each(|n| add(&format!("Drivers/BSP/file{n}.h"), &format!("/* {n} */"))),
            _ => {}
        }
        match self.toolchain.as_str() {
            _ if mode == "other-toolchain" => {}
            "STM32CubeIDE" => self.write_eclipse(&folder),
            "CMake" => {
                add("flash.ld", "");
                add("CMakeLists.txt", &format!("project({name} C)\nadd_executable({name} Core/Src/main.c)"));
            }
            "Makefile" => {
                add("flash.ld", "");
                add("Makefile", &format!("TARGET = {name}\nC_SOURCES = Core/Src/main.c\nall:\n\ttrue"));
            }
            "EWARM" => add(
                &format!("EWARM/{name}.ewp"),
                "<project><configuration><name>app</name></configuration>\
                 <file><name>$PROJ_DIR$/../Core/Src/main.c</name></file></project>",
            ),
            keil if keil.starts_with("MDK-ARM V5") => add(
                &format!("MDK-ARM/{name}.uvprojx"),
                "<Project><Targets><Target><TargetName>app</TargetName><Groups><Group><Files><File>\
                 <FileType>1</FileType><FilePath>../Core/Src/main.c</FilePath>\
                 </File></Files></Group></Groups></Target></Targets></Project>",
            ),
            _ => {}
        }
        if mode == "no-main" {
            fs::rename(folder.join("Core/Src/main.c"), folder.join("Core/main.c")).unwrap();
        }
        println!("Code succesfully generated");
    }

    /// Like the real one, it keeps the user's blocks and rewrites the rest.
    fn write_main(&self, path: &Path) {
        let (begin, end, old) = ("/* USER CODE BEGIN 2 */", "/* USER CODE END 2 */", read(path));
        let kept = old.split_once(begin).and_then(|(_, rest)| rest.split_once(end));
        let kept = kept.filter(|_| self.mode != "loses-code").map_or("\n", |(kept, _)| kept);
        let call = |line: &str| {
            let (number, peripheral) = line.strip_prefix("Mcu.IP")?.split_once('=')?;
            number.parse::<u32>().ok().map(|_| format!("/* MX_{peripheral}_Init */\n"))
        };
        let calls: String = read(&self.loaded).lines().filter_map(call).collect();
        put(path, &format!("int main(void) {{\n{calls}{begin}{kept}{end}\nreturn 0;\n}}"));
    }

    fn write_eclipse(&self, top: &Path) {
        let mode = self.mode.as_str();
        let absolute = format!("file:/{}/Core/Src/main.c", top.to_string_lossy().replace('\\', "/").trim_matches('/'));
        let link = match mode {
            "nested" => "PARENT-1-PROJECT_LOC/Core/Src/main.c",
            "link-missing" => "PROJECT_LOC/absent.c",
            "link-outside" => "PARENT-3-PROJECT_LOC/main.c",
            "link-absolute" => &absolute,
            "link-invalid" => "SOME_VARIABLE/main.c",
            _ => "$%7BPROJECT_LOC%7D/Core/Src/main.c",
        };
        let folder = if mode == "nested" { top.join("STM32CubeIDE") } else { top.into() };
        let name = if mode == "misnamed" { "other" } else { &self.name };
        put(
            folder.join(".cproject"),
            "<cproject><storageModule><cconfiguration><storageModule><configuration name=\"Debug\"/>\
             </storageModule></cconfiguration></storageModule></cproject>",
        );
        let description = format!(
            "<projectDescription><name>{name}</name><linkedResources><link><name>App/main.c</name><type>1</type>\
             <locationURI>{link}</locationURI></link></linkedResources></projectDescription>"
        );
        match mode {
            "no-description" => drop(fs::remove_file(folder.join(".project"))),
            "bad-description" => put(folder.join(".project"), "not XML"),
            _ => put(folder.join(".project"), &description),
        }
    }
}
