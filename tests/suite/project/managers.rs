//! PlatformIO, csolution and Zephyr projects, and firmware in two images, with stand-ins for their tools.

use base::Job;
use serde_json::{Value, json};
use stm32_mcp::internals::ops::project::open;
use stm32_mcp::internals::project::pair;
use stm32_mcp::internals::settings::SettingsArgs;

use super::builds::arguments;
use super::{as_saved, assert_mentions, write};
use crate::support::eclipse::{CubeIde, tool};
use crate::support::{Client, image, stand_ins};

const PLATFORMIO: &str = "; 注释\n[platformio]\ndefault_envs = pill\n\n[common]\nflags = -DSHARED\n\n[env]\nboard = nucleo_f401re\n\n\
                          [env:nucleo]\nbuild_flags =\n  ${common.flags} ; why\n  -D LEVEL=2\n\n\
                          [env:pill]\nextends = env:nucleo\nBoard = bluepill_f103c8\n";
const SOLUTION: &str = "solution:\n  compiler: AC6\n  target-types:\n    - type: Board\n      device: STMicroelectronics::STM32F401RETx\n  \
                        build-types:\n    - type: Debug\n    - type: Release\n  projects:\n    - project: ./app.cproject.yml\n";

fn start(mode: &str) -> Client {
    let builder = Client::builder();
    let top = builder.folder().to_owned();
    for (file, text) in [
        ("pio/platformio.ini", PLATFORMIO),
        ("cmsis/all.csolution.yml", SOLUTION),
        ("cmsis/app.cproject.yml", "project:\n  groups:\n    - group: App\n      files:\n        - file: src/main.c\n"),
        ("zephyr/CMakeLists.txt", "find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})\nproject(app)\n"),
        ("zephyr/boards/nucleo_f401re.overlay", ""),
    ] {
        write(&top.join(file), text);
        write(&top.join(file.split('/').next().unwrap()).join("src/main.c"), "int speed;\n");
    }
    let tools = ["pio", "cbuild", "west"].map(|name| stand_ins::shared(&format!("managers/{name}")));
    let builder = builder.env("PATH", tools[0].parent().unwrap());
    builder.env("WORK", top).env("MODE", mode).env("IMAGE", image("demo")).start()
}

fn slashed(path: &Value) -> String {
    path.as_str().unwrap_or_else(|| panic!("{path} is no path")).replace('\\', "/")
}

#[test]
fn each_is_listed_read_and_built() {
    let (client, broken) = (start("good"), start("errors"));
    let listed = client.call("project_list", json!({}));
    for (project, kind, device, image, argument) in [
        ("pio", "platformio", "STM32F103C8", "pio/.pio/build/pill/firmware.elf", "--environment=pill"),
        ("cmsis", "csolution", "STM32F401RE", "cmsis/out/app/Board/Debug/app.axf", "--context=app.Debug+Board"),
        ("zephyr", "west", "STM32F401RE", "zephyr/build/zephyr/zephyr.elf", "--board=nucleo_f401re"),
    ] {
        assert_mentions(&listed, &format!("\"{kind}\""));
        let read = client.call("project_inspect", json!({"project": project}));
        assert_mentions(&read, device);
        assert_mentions(&read, "main.c");
        let built = client.call("project_build", json!({"project": project}));
        assert_eq!((&built["ok"], slashed(&built["artifact"]).as_str()), (&json!(true), image), "{built}");
        assert!(arguments(&client).contains(&argument.into()));
        let failed = broken.call("project_build", json!({"project": project}));
        assert_eq!((&failed["ok"], &failed["errors"][0]["source"]), (&json!(false), &json!("int speed;")), "{failed}");
    }
}

#[test]
fn an_environment_inherits_however_the_file_is_saved() {
    let client = start("good");
    for (how, bytes) in as_saved(PLATFORMIO) {
        write(&client.path("pio/platformio.ini"), bytes);
        for (name, device) in [("nucleo", "STM32F401RE"), ("pill", "STM32F103C8")] {
            let read = client.call("project_inspect", json!({"project": "pio", "configuration": name})).to_string();
            assert!(read.contains(device) && read.contains(r#"["SHARED","LEVEL=2"]"#), "{how}: {read}");
        }
    }
}

#[test]
fn a_cache_from_another_machine_makes_west_start_afresh() {
    let client = start("good");
    let cache = "CACHED_BOARD:STRING=nucleo_h745zi_q/stm32h745xx/m4\nCMAKE_CACHEFILE_DIR:INTERNAL=/home/other/build\n";
    write(&client.path("zephyr/build/CMakeCache.txt"), cache);
    assert_mentions(&client.call("project_inspect", json!({"project": "zephyr"})), "STM32H745ZI_CM4");
    client.call("project_build", json!({"project": "zephyr"}));
    assert!(arguments(&client).contains(&"--pristine=always".into()));
}

#[test]
fn the_two_halves_of_a_firmware_are_found_in_order() {
    let top = tempfile::tempdir().unwrap();
    let half = |folder, device, options: &[(&str, &str)]| {
        let project = CubeIde { name: folder, device, toolchain: tool("c.compiler", options), ..CubeIde::default() };
        project.write(&top.path().join(folder));
    };
    half("cores/CM4", "STM32H745ZITx", &[("definedsymbols", "CORE_CM4|")]);
    half("cores/CM7", "STM32H745ZITx", &[("definedsymbols", "CORE_CM7|")]);
    half("worlds/NonSecure", "STM32U575ZITx", &[]);
    half("worlds/Secure", "STM32U575ZITx", &[("mcmse", "true")]);
    half("unrelated/a", "STM32F401RETx", &[]);
    half("unrelated/b", "STM32F401RETx", &[]);
    let target = |(name, core)| {
        format!(
            "<Target><TargetName>{name}_{core}</TargetName><TargetOption><TargetCommonOption>\
             <Device>STM32H745ZITx:{core}</Device></TargetCommonOption></TargetOption></Target>"
        )
    };
    let targets = [("Debug", "CM4"), ("Release", "CM7"), ("Debug", "CM7")].map(target).concat();
    write(&top.path().join("keil/app.uvprojx"), format!("<Project><Targets>{targets}</Targets></Project>"));

    let mut settings = SettingsArgs::default().resolve().unwrap();
    settings.roots = base::Roots::only(top.path()).unwrap();
    let halves = |path: &str, configuration| {
        let images = pair::images(open(path.as_ref(), &settings, &Job::default())?, configuration, &settings.roots)?;
        base::Result::<Vec<_>>::Ok(images.iter().map(|(project, name)| format!("{} {name}", project.name)).collect())
    };
    assert_eq!(halves("cores", None).unwrap(), ["cores/CM4 Debug", "cores/CM7 Debug"]);
    assert_eq!(halves("cores/CM4", None).unwrap(), ["cores/CM4 Debug"]);
    assert_eq!(halves("worlds", None).unwrap(), ["worlds/Secure Debug", "worlds/NonSecure Debug"]);
    assert_eq!(halves("keil", None).unwrap(), ["app Debug_CM4", "app Debug_CM7"]);
    assert_eq!(halves("keil", Some("Debug_CM4")).unwrap(), ["app Debug_CM4"]);
    assert!(halves("unrelated", None).unwrap_err().message.contains("holds 2 projects"));
}
