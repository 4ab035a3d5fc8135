//! Project files of each kind. An input's first byte chooses the file that the rest replaces.

use base::Roots;
use serde_json::json;
use stm32_mcp::internals::project::Project;
use stm32_mcp::internals::project::launch::{Launch, LaunchConfiguration};
use stm32_mcp::internals::project::read::cubeide;

use crate::Target;
use crate::server::{call, read, save};

pub const TARGETS: &[Target] = &[
    Target { name: "project", seeds: || numbered(PROJECT_FILES.map(read)), run: project },
    Target { name: "manager", seeds: || numbered(MANAGED_FILES.map(|(_, _, text)| text.into())), run: manager },
];

const PROJECT_FILES: [&str; 8] = [
    "tests/suite/project/fixtures/keil/app.uvprojx",
    "tests/suite/project/fixtures/iar/app.ewp",
    "tests/suite/project/fixtures/cubeide/.cproject",
    "tests/suite/project/fixtures/cubeide/.project",
    "tests/oracles/project/fixtures/c/CMakeLists.txt",
    "tests/oracles/project/fixtures/c/Makefile",
    "tests/oracles/project/fixtures/c/CMakePresets.json",
    "tests/oracles/project/fixtures/rust/Cargo.toml",
];

/// The project, one of its files, and a good text for that file.
const MANAGED_FILES: [(&str, &str, &str); 9] = [
    (
        "pio/platformio.ini",
        "pio/platformio.ini",
        "[platformio]\ndefault_envs = b\nsrc_dir = src\n[common]\nflags = -DA -Iinc\n[env]\nboard = nucleo_f401re\n[env:a]\n\
         build_flags =\n  ${common.flags} ; why\n  -D HSE_VALUE=8000000\nextra_scripts = pre:a.py\n[env:b]\nextends = env:a\n\
         board_build.mcu = stm32f103c8t6\nboard_build.ldscript = a.ld\n",
    ),
    (
        "cmsis/all.csolution.yml",
        "cmsis/all.csolution.yml",
        "solution:\n  compiler: AC6@6.1\n  output-dirs: {outdir: $SolutionDir()$/$Project$}\n  target-types:\n    - &a\n      type: A\n      \
         device: ST::STM32H745ZITx:CM7\n    - {type: B, board: 'ST::NUCLEO-F401RE:C'}\n  build-types:\n    - type: Debug\n  \
         projects:\n    - project: ./app.cproject.yml\n",
    ),
    (
        "cmsis/all.csolution.yml",
        "cmsis/app.cproject.yml",
        "project:\n  device: :CM4\n  groups:\n    - group: App\n      files:\n        - file: src/main.c\n",
    ),
    (
        "west/CMakeLists.txt",
        "west/CMakeLists.txt",
        "set(BOARD nucleo_f401re)\nfind_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})\nproject(app)\n",
    ),
    (
        "west/CMakeLists.txt",
        "west/build/CMakeCache.txt",
        "CACHED_BOARD:STRING=nucleo_h745zi_q/stm32h745xx/m4\nCMAKE_CACHEFILE_DIR:INTERNAL=/other/build\n",
    ),
    ("west/CMakeLists.txt", "west/build/zephyr/.config", "CONFIG_SOC=\"stm32h745xx\"\n"),
    (
        "west/CMakeLists.txt",
        "west/stm32-mcp.toml",
        "format = 1\nconfiguration = 'disco_l475_iot1'\nimage = 'a/b.elf'\nloaders = ['a.FLM']\n[wiring]\nled = 3\n",
    ),
    ("iar/app.ewp", "iar/app.ewp", "<project><configuration><name>Debug</name></configuration></project>"),
    (
        "iar/app.ewp",
        "iar/app.ewd",
        "<project><configuration><name>Debug</name><settings><name>C-SPY</name><data>\
         <option><name>OCDynDriverList</name><state>STLINK_ID</state></option>\
         <option><name>OCImagesUse1</name><state>1</state></option>\
         <option><name>OCImagesPath1</name><state>$PROJ_DIR$\\boot.out</state></option>\
         <option><name>OCImagesOffset1</name><state>0x100</state></option></data></settings></configuration></project>",
    ),
];

fn numbered<const N: usize>(files: [Vec<u8>; N]) -> Vec<Vec<u8>> {
    (0..).zip(files).map(|(index, file)| [vec![index], file].concat()).collect()
}

fn project(bytes: &[u8]) {
    let Some((choice, bytes)) = bytes.split_first() else { return };
    let index = usize::from(*choice) % PROJECT_FILES.len();
    let place = |file: &str| format!("{index}/{}", file.rsplit('/').next().unwrap());
    let companions = match index {
        2 | 3 => &PROJECT_FILES[2..4],
        6 => &PROJECT_FILES[4..5],
        _ => &[],
    };
    companions.iter().for_each(|file| drop(save(&place(file), &read(file))));
    let (source, project) = (save("extra.c", b""), save(&place(PROJECT_FILES[index]), bytes));
    if call("project_inspect", json!({"project": project})).is_some() {
        call("project_inspect", json!({"project": project, "options": ""}));
        call("project_edit", json!({"project": project, "add_defines": ["A"], "add_sources": [source]}));
        call("project_edit", json!({"project": project, "remove_defines": ["DEBUG"], "add_include_paths": ["."]}));
        let roots = Roots::only(source.parent().unwrap()).unwrap();
        if let (2 | 3, Ok(project)) = (index, Project::open(&project, &roots)) {
            project.configurations.iter().for_each(|each| drop(cubeide::plan(&project, &each.name, &roots)));
        }
    }
    let _ = Launch::parse(&String::from_utf8_lossy(bytes), None, "/".as_ref());
}

fn manager(bytes: &[u8]) {
    let Some((choice, bytes)) = bytes.split_first() else { return };
    let (project, changed, _) = MANAGED_FILES[usize::from(*choice) % MANAGED_FILES.len()];
    let files = MANAGED_FILES.iter().filter(|(own, ..)| *own == project);
    let saved: Vec<_> =
        files.map(|(_, file, good)| save(file, if *file == changed { bytes } else { good.as_bytes() })).collect();
    call("project_inspect", json!({"project": project}));
    let roots = Roots::only(saved[0].parent().unwrap()).unwrap();
    let launch = Project::open(&saved[0], &roots).and_then(|project| LaunchConfiguration::of(&project, None, &roots));
    let _ = launch.and_then(|launch| launch.launch(&roots));
}
