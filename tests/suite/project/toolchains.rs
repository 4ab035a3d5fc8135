//! Finding programs, on a made-up disk of each system.

use stm32_mcp::internals::project::toolchain::{Machine, System, Tool};

use super::write;

const PLUGIN: &str = "plugins/com.st.stm32cube.ide.mcu.externaltools";

fn check(system: System, older: &[&str], expected: &[(Tool, &str)]) {
    let disk = tempfile::tempdir().unwrap();
    for file in older.iter().chain(expected.iter().map(|(_, file)| file)) {
        write(&disk.path().join(file), "");
        #[cfg(unix)]
        std::fs::set_permissions(disk.path().join(file), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let (home, search_path) = (Some(disk.path().join("home")), disk.path().join("path").into());
    let machine = Machine { system, tops: vec![disk.path().into()], home, search_path };
    for (tool, file) in expected {
        // On a disk that ignores case, a program answers to any spelling.
        let real = |path: std::path::PathBuf| path.canonicalize().unwrap();
        assert_eq!(machine.find(*tool).map(real), Some(real(disk.path().join(file))), "{tool:?}");
    }
    assert_eq!(machine.find(Tool::Ninja), None);
}

#[test]
fn finds_the_newest_on_windows() {
    let ide = "ST/STM32CubeIDE_1.16.0/STM32CubeIDE";
    check(
        System::Windows,
        &[
            "ST/STM32CubeIDE_1.9.0/STM32CubeIDE/stm32cubeidec.exe",
            &format!("{ide}/stm32cubeide.exe"),
            "Keil_C51/UV4/UV4.exe",
            "Keil_C51/C51/any",
            "Program Files (x86)/IAR Systems/Embedded Workbench 9.1/common/bin/iarbuild.exe",
            "Program Files (x86)/IAR Systems/Embedded Workbench 9.1/stm8/any",
        ],
        &[
            (Tool::CubeIde, &format!("{ide}/stm32cubeidec.exe")),
            (Tool::Gcc, &format!("{ide}/{PLUGIN}.gnu-tools-for-stm32.12.3.win32_1.0/tools/bin/arm-none-eabi-gcc.exe")),
            (
                Tool::CubeProgrammer,
                &format!("{ide}/{PLUGIN}.cubeprogrammer.win32_2.1/tools/bin/STM32_Programmer_CLI.exe"),
            ),
            (Tool::Uv4, "Keil_v5/UV4/UV4.exe"),
            (Tool::IarBuild, "Program Files (x86)/IAR Systems/Embedded Workbench 8.4/common/bin/iarbuild.exe"),
            (Tool::CubeMx, "home/AppData/Local/Programs/STM32CubeMX/STM32CubeMX.exe"),
            (Tool::Make, "path/mingw32-make.exe"),
        ],
    );
}

#[test]
fn finds_bundles_on_macos() {
    check(
        System::MacOs,
        &["Applications/STM32CubeIDE.app/Contents/Eclipse/plugins/any"],
        &[
            (Tool::CubeIde, "Applications/STM32CubeIDE.app/Contents/MacOS/stm32cubeide"),
            (Tool::CubeMx, "Applications/STMicroelectronics/STM32CubeMX.app/Contents/MacOS/STM32CubeMX"),
            (Tool::Cmake, "opt/homebrew/bin/cmake"),
        ],
    );
}

#[test]
fn prefers_the_path_on_linux() {
    check(
        System::Linux,
        &["opt/st/stm32cubeclt_1.16.0/CMake/bin/cmake"],
        &[
            (Tool::Cmake, "path/cmake"),
            (Tool::Gcc, "opt/st/stm32cubeclt_1.16.0/GNU-tools-for-STM32/bin/arm-none-eabi-gcc"),
            (Tool::CspyBat, "opt/iarsystems/bxarm/common/bin/cspybat"),
            (Tool::CubeMx, "path/stm32cubemx"),
            (
                Tool::CubeProgrammer,
                "home/.local/share/stm32cube/bundles/programmer/2.20.0+st.1/bin/STM32_Programmer_CLI",
            ),
            (Tool::PlatformIo, "home/.platformio/penv/bin/pio"),
            (Tool::Cargo, "home/.cargo/bin/cargo"),
        ],
    );
}
