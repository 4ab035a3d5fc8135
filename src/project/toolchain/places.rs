//! Where the installers of each system put each program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Tool, VERSION_TIMEOUT};
use crate::project::paths;
use base::Job;
use base::process::Program;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    Windows,
    MacOs,
    Linux,
}

/// A computer to search.
#[derive(Debug, Clone)]
pub struct Machine {
    pub system: System,
    /// `/`, or the drives.
    pub tops: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub search_path: OsString,
}

const PLUGIN: &str = "plugins/com.st.stm32cube.ide.mcu";

impl Machine {
    pub fn this() -> Self {
        let (system, tops) = if cfg!(windows) {
            (System::Windows, ["C:\\", "D:\\", "E:\\"].map(PathBuf::from).into())
        } else {
            (if cfg!(target_os = "macos") { System::MacOs } else { System::Linux }, vec!["/".into()])
        };
        Self { system, tops, home: std::env::home_dir(), search_path: std::env::var_os("PATH").unwrap_or_default() }
    }

    /// `PATH` first, then the newest installation in the usual places, then Windows's registry.
    pub fn find(&self, tool: Tool) -> Option<PathBuf> {
        let inside = |folder: PathBuf| self.at(tool, &folder);
        // Keil's and IAR's products for other processors have programs of the same names.
        let is_for_others = |program: &PathBuf| {
            let tops = program.ancestors().skip(2).take(if tool == Tool::Uv4 { 1 } else { 2 });
            let has = |names: &[&str]| tops.clone().any(|top| names.iter().any(|name| top.join(name).is_dir()));
            has(&["C51", "C166", "C251", "stm8", "8051", "430", "avr", "riscv", "rl78", "rx"]) && !has(&["ARM", "arm"])
        };
        let is_usable =
            |program: &PathBuf| ![Tool::Uv4, Tool::IarBuild, Tool::CspyBat].contains(&tool) || !is_for_others(program);
        let first = |folders: Vec<PathBuf>| folders.into_iter().filter_map(inside).find(is_usable);
        let on_path = self.on_path(tool).filter(is_usable);
        on_path.or_else(|| first(self.installations(tool))).or_else(|| first(registered(tool)))
    }

    /// Relative entries of `PATH` are left out, or a file in the workspace could pose as the program.
    pub fn on_path(&self, tool: Tool) -> Option<PathBuf> {
        let mut folders = std::env::split_paths(&self.search_path).filter(|folder| folder.is_absolute());
        folders.find_map(|folder| self.file_names(tool).map(|name| folder.join(name)).find(|path| is_program(path)))
    }

    /// The program at `given`, which is the program itself, its folder or its installation.
    pub fn at(&self, tool: Tool, given: &Path) -> Option<PathBuf> {
        let given = std::path::absolute(given).ok()?;
        if given.is_file() {
            // The program to run may be beside the one that was named: one setting serves both of IAR's, and on Windows
            // only CubeIDE's console launcher prints anything.
            let shared = matches!(tool, Tool::IarBuild | Tool::CspyBat);
            let neighbour = (shared || tool == Tool::CubeIde).then(|| self.at(tool, given.parent()?)).flatten();
            return neighbour.or((tool != Tool::CspyBat).then_some(given));
        }
        let below = [
            "",
            "bin",
            "Scripts",
            "common/bin",
            "UV4",
            "../UV4",
            "STM32CubeIDE",
            "STM32CubeProgrammer/bin",
            "Contents/MacOS",
            "Contents/MacOs/bin",
        ];
        below.iter().find_map(|folder| {
            let folder = paths::join(&given, folder);
            self.file_names(tool).map(|name| folder.join(name)).find(|path| is_program(path))
        })
    }

    pub fn svd_folders(&self) -> Vec<PathBuf> {
        let in_ide = format!("{PLUGIN}.productdb.debug_*/resources/cmsis/STMicroelectronics_CMSIS_SVD");
        let packs = self.usual(
            &["~/AppData/Local/Arm/Packs", "Keil*/ARM/PACK"],
            &["~/.cache/arm/packs"],
            &["~/.cache/arm/packs"],
        );
        let in_packs =
            ["CMSIS/SVD", "SVD"].map(|folder| below(&packs, &format!("Keil/STM32*_DFP/*/{folder}"))).concat();
        [below(&self.cube_clt(), "STMicroelectronics_CMSIS_SVD"), below(&self.cube_ide(), &in_ide), in_packs].concat()
    }

    fn file_names(&self, tool: Tool) -> impl Iterator<Item = String> {
        let windows = self.system == System::Windows;
        let names = match tool {
            Tool::CubeIde if windows => vec!["stm32cubeidec"],
            Tool::CubeIde => vec![tool.name(), "STM32CubeIDE"],
            Tool::CubeMx => vec![tool.name(), "stm32cubemx"],
            Tool::PlatformIo => vec![tool.name(), "platformio"],
            Tool::CspyBat => vec![tool.name(), "CSpyBat"],
            Tool::Make => vec![tool.name(), "mingw32-make", "gmake"],
            _ => vec![tool.name()],
        };
        names.into_iter().map(move |name| if windows { format!("{name}.exe") } else { name.to_owned() })
    }

    fn installations(&self, tool: Tool) -> Vec<PathBuf> {
        let bundled = |in_clt: &str, plugin: &str| {
            let in_ide = format!("{PLUGIN}.externaltools.{plugin}*/tools");
            // ST's extension for VS Code downloads each program by itself.
            let bundles = self.usual(
                &["~/AppData/Local/stm32cube/bundles"],
                &["~/Library/Application Support/stm32cube/bundles"],
                &["~/.local/share/stm32cube/bundles"],
            );
            let in_bundles = format!("{}/*", plugin.trim_start_matches("cube"));
            [below(&self.cube_clt(), in_clt), below(&self.cube_ide(), &in_ide), below(&bundles, &in_bundles)].concat()
        };
        // A server started from the desktop does not get the `PATH` of a login shell.
        let packaged = || self.usual(&[], &["opt/homebrew", "usr/local"], &["usr/local"]);
        match tool {
            Tool::Gcc => {
                let arm = self.usual(
                    &[
                        "Program Files*/Arm GNU Toolchain arm-none-eabi/*",
                        "Program Files*/GNU Arm Embedded Toolchain/*",
                    ],
                    &["Applications/ArmGNUToolchain/*/arm-none-eabi"],
                    &["opt/arm-gnu-toolchain-*", "opt/gcc-arm-none-eabi*"],
                );
                [bundled("GNU-tools-for-STM32", "gnu-tools-for-stm32"), arm, packaged()].concat()
            }
            Tool::Cmake => {
                let own = self.usual(&["Program Files/CMake"], &["Applications/CMake.app/Contents"], &[]);
                [bundled("CMake", "cmake"), own, packaged()].concat()
            }
            Tool::Ninja => [bundled("Ninja", "ninja"), packaged()].concat(),
            Tool::Make => [bundled("Make", "make"), packaged()].concat(),
            Tool::Cargo => below(self.home.as_slice(), ".cargo"),
            Tool::PlatformIo => [below(self.home.as_slice(), ".platformio/penv"), packaged()].concat(),
            Tool::Cbuild => [
                self.usual(&["Keil*/ARM/cmsis-toolbox", "~/AppData/Local/Keil_v5/ARM/cmsis-toolbox"], &[], &[]),
                below(self.home.as_slice(), ".vcpkg/artifacts/*/tools.open.cmsis.pack.cmsis.toolbox/*"),
            ]
            .concat(),
            Tool::West => [".local", "zephyrproject/.venv"].map(|it| below(self.home.as_slice(), it)).concat(),
            Tool::CubeIde => match self.system {
                System::MacOs => below(&self.cube_ide(), "../MacOS"),
                _ => self.cube_ide(),
            },
            Tool::CubeMx => self.usual(
                &[
                    "Program Files*/STMicroelectronics/STM32Cube/STM32CubeMX",
                    "Program Files*/STMicroelectronics/STM32CubeMX",
                    "~/AppData/Local/Programs/STM32CubeMX",
                ],
                &[
                    "Applications/STMicroelectronics/STM32CubeMX.app",
                    "Applications/STM32CubeMX.app",
                    "~/Applications/STM32CubeMX.app",
                ],
                &["~/STM32CubeMX", "usr/local/STMicroelectronics/STM32Cube/STM32CubeMX"],
            ),
            Tool::Uv4 => self.usual(&["Keil*", "~/AppData/Local/Keil_v5", "Program Files*/Keil*"], &[], &[]),
            Tool::IarBuild | Tool::CspyBat => self.usual(
                &["iar/ewarm*", "Program Files*/IAR Systems/Embedded Workbench*"],
                &[],
                &["opt/iar/ewarm*", "opt/iar/cxarm*", "opt/iarsystems/bxarm*"],
            ),
            Tool::CubeProgrammer => {
                let own = self.usual(
                    &["Program Files*/STMicroelectronics/STM32Cube/STM32CubeProgrammer"],
                    &["Applications/STMicroelectronics/STM32Cube/STM32CubeProgrammer/STM32CubeProgrammer.app"],
                    &[
                        "~/STMicroelectronics/STM32Cube/STM32CubeProgrammer",
                        "usr/local/STMicroelectronics/STM32Cube/STM32CubeProgrammer",
                    ],
                );
                [own, bundled("STM32CubeProgrammer", "cubeprogrammer")].concat()
            }
        }
    }

    fn cube_clt(&self) -> Vec<PathBuf> {
        self.usual(&["ST/STM32CubeCLT*"], &["opt/ST/STM32CubeCLT*"], &["opt/st/stm32cubeclt*"])
    }

    /// The folders that hold `plugins`.
    fn cube_ide(&self) -> Vec<PathBuf> {
        self.usual(
            &["ST/STM32CubeIDE*/STM32CubeIDE"],
            &["Applications/STM32CubeIDE*.app/Contents/Eclipse"],
            &["opt/st/stm32cubeide*", "~/st/stm32cubeide*"],
        )
    }

    fn usual(&self, windows: &[&str], macos: &[&str], linux: &[&str]) -> Vec<PathBuf> {
        let patterns = match self.system {
            System::Windows => windows,
            System::MacOs => macos,
            System::Linux => linux,
        };
        let expand = |pattern: &&str| match pattern.strip_prefix("~/") {
            Some(rest) => below(self.home.as_slice(), rest),
            None => below(&self.tops, pattern),
        };
        patterns.iter().flat_map(expand).collect()
    }
}

/// What matches `pattern` under each of `folders`, with the highest version first.
fn below(folders: &[PathBuf], pattern: &str) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = folders.iter().flat_map(|folder| paths::glob(folder, pattern)).collect();
    found.sort_by_cached_key(|path| {
        let text = path.to_string_lossy().replace("(x86)", "");
        let numbers: Vec<u64> = text.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).collect();
        std::cmp::Reverse(numbers)
    });
    found
}

fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    let runs = |metadata: &std::fs::Metadata| std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0;
    #[cfg(not(unix))]
    let runs = |_: &std::fs::Metadata| true;
    path.metadata().is_ok_and(|metadata| metadata.is_file() && runs(&metadata))
}

/// The folders that Windows's registry gives, which may be on any drive.
fn registered(tool: Tool) -> Vec<PathBuf> {
    let Some(windows) = std::env::var_os("SystemRoot").filter(|_| cfg!(windows)) else { return Vec::new() };
    let (key, query): (_, &[&str]) = match tool {
        Tool::Uv4 => (r"Keil\Products\MDK", &["/v", "Path"]),
        Tool::IarBuild | Tool::CspyBat => {
            (r"Microsoft\Windows\CurrentVersion\Uninstall", &["/s", "/v", "InstallLocation"])
        }
        _ => return Vec::new(),
    };
    let reg = Program::new(Path::new(&windows).join(r"System32\reg.exe")).timeout(VERSION_TIMEOUT).arg("query");
    let mut folders = Vec::new();
    for hive in [r"HKLM\SOFTWARE\WOW6432Node", r"HKLM\SOFTWARE", r"HKCU\SOFTWARE"] {
        let listing = reg.clone().arg(format!(r"{hive}\{key}")).args(query).output(&Job::default());
        let listing = listing.map(|(_, text)| text).unwrap_or_default();
        let values = listing.lines().filter_map(|line| Some(line.split_once("REG_SZ")?.1.trim().trim_matches('"')));
        folders.extend(values.map(PathBuf::from).filter(|folder| folder.is_absolute()));
    }
    folders
}
