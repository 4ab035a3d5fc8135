//! The commands that we work out for the projects of STM32CubeIDE and its forerunners.

use std::path::Path;

use base::{ErrorCode, Roots};
use stm32_mcp::internals::project::Project;
use stm32_mcp::internals::project::plan::Plan;
use stm32_mcp::internals::project::read::cubeide;

use super::{as_saved, write};
use crate::support::eclipse::{CubeIde, ST, option, tool};

fn try_plan(top: &Path) -> base::Result<Plan> {
    let roots = Roots::only(top).unwrap();
    cubeide::plan(&Project::open(&top.join("app/.cproject"), &roots)?, "Debug", &roots)
}

fn plan(project: &CubeIde, files: &[&str]) -> Plan {
    let top = tempfile::tempdir().unwrap();
    project.write(&top.path().join("app"));
    files.iter().for_each(|file| write(&top.path().join(file), "x"));
    try_plan(top.path()).unwrap()
}

fn app() -> CubeIde {
    CubeIde { name: "app", device: "STM32F401RETx", ..CubeIde::default() }
}

/// The flags with which `object` is made.
fn flags(plan: &Plan, object: &str) -> String {
    let command = plan.compilations.iter().find(|command| command.output == object).unwrap();
    command.arguments.iter().take_while(|argument| *argument != "-c").cloned().collect::<Vec<_>>().join(" ")
}

fn objects(plan: &Plan) -> Vec<&str> {
    plan.compilations.iter().map(|command| command.output.as_str()).collect()
}

#[test]
fn a_file_overrules_its_folder_and_that_the_project() {
    let level = |level| tool("c.compiler", &[("optimization.level", level)]);
    let compiler = [("definedsymbols", r#"A|B="b.h"|"C=1 2""#), ("includepaths", r"..\INC|"), ("fdata", "false")];
    let project = CubeIde {
        toolchain: option("option.fpu", "fpu.value.fpv4-sp-d16")
            + &option("option.floatabi", "floatabi.value.hard")
            + &tool("c.compiler", &compiler),
        scopes: format!(
            r#"<folderInfo resourcePath="lib"><toolChain>{}</toolChain></folderInfo>
            <fileInfo resourcePath="lib/fast.c">{}</fileInfo>"#,
            level("value.os"),
            level("value.ofast").replace("c.compiler\"", "c.compiler.1234\""),
        ),
        ..app()
    };
    let plan = plan(&project, &["app/main.c", "app/lib/slow.c", "app/lib/fast.c", "app/Inc/a.h"]);
    let inc = if cfg!(target_os = "linux") { "Inc" } else { "INC" };
    assert_eq!(
        flags(&plan, "./main.o"),
        format!(
            "-mcpu=cortex-m4 -std=gnu11 -O0 -ffunction-sections -Wall -fstack-usage --specs=nano.specs -mthumb \
             -mfpu=fpv4-sp-d16 -mfloat-abi=hard -DA -DB=\"b.h\" -DC=1 2 -I../{inc}"
        )
    );
    assert_eq!(flags(&plan, "./lib/slow.o"), flags(&plan, "./main.o").replace(" -O0", "") + " -Os");
    assert!(flags(&plan, "./lib/fast.o").ends_with(&format!("-I../{inc} -Ofast")));
    assert_eq!(plan.left_out, [""; 0]);
}

#[test]
fn links_exclusions_and_filters_choose_the_sources() {
    let link = |name, to| format!("<link><name>{name}</name><locationURI>{to}</locationURI></link>");
    let description = format!(
        "<linkedResources>{}{}</linkedResources><filteredResources><filter><name></name><type>22</type><matcher>\
         <arguments>1.0-name-matches-false-false-*_TEST.c</arguments></matcher></filter></filteredResources>\
         <variableList><variable><name>SDK</name><value>$%7BPARENT-1-PROJECT_LOC%7D/sdk</value></variable></variableList>",
        link("Drivers", "SDK/drivers"),
        link("Src/one.c", "PARENT-1-PROJECT_LOC/one.c"),
    );
    let scopes = r#"<sourceEntries><entry name="" excluding="Src/old.c|Drivers/usb"/></sourceEntries>"#.into();
    let own = ["app/Src/a.c", "app/Src/a.s", "app/Src/old.c", "app/Src/a_test.c", "app/Src/b.cpp"];
    let files = [&own[..], &["one.c", "sdk/drivers/gpio.c", "sdk/drivers/usb/usb.c"]].concat();
    let project = CubeIde { description, scopes, ..app() };
    assert_eq!(objects(&plan(&project, &files)), ["./Drivers/gpio.o", "./Src/a.o", "./Src/a.s.o", "./Src/one.o"]);

    let description = "<natures><nature>org.eclipse.cdt.core.ccnature</nature></natures>".into();
    let cpp = plan(&CubeIde { description, ..app() }, &["app/b.cpp"]);
    assert_eq!((cpp.compilations[0].tool, cpp.link.tool), ("g++", "g++"));
}

#[test]
fn what_is_not_known_is_named() {
    let compiler = [("novelty", "true"), ("optimization.level", "value.o9"), ("includepaths", "${ELSEWHERE}/inc|")];
    let labelled = format!(r#"<option name="Warn of shadows (-Wshadow)" superClass="{ST}.shadow" value="true"/>"#);
    let toolchain = tool("c.compiler", &compiler).replace("</tool>", &format!("{labelled}</tool>"));
    let description = "<projects><project>absent</project></projects>".into();
    let plan = plan(&CubeIde { toolchain, description, ..app() }, &["app/main.c", "app/makefile.defs"]);
    assert!(flags(&plan, "./main.o").ends_with("-Wshadow"));
    let parts = ["novelty = true", "value.o9", "${ELSEWHERE}", "makefile.defs", "absent"];
    assert!(parts.iter().all(|part| plan.left_out.iter().any(|said| said.contains(part))), "{:?}", plan.left_out);
    assert_eq!(plan.left_out.len(), parts.len());
}

#[test]
fn each_core_gets_its_own_cpu() {
    for (device, index, cpu) in [
        ("STM32G071RBTx", "0", "m0plus"),
        ("STM32H745ZITx", "0", "m7"),
        ("STM32H745ZITx", "1", "m4"),
        ("STM32WL55JCIx", "1", "m0plus"),
        ("STM32U575ZITx", "0", "m33"),
    ] {
        let plan = plan(&CubeIde { device, toolchain: option("option.target_cpuid", index), ..app() }, &["app/a.c"]);
        assert!(flags(&plan, "./a.o").starts_with(&format!("-mcpu=cortex-{cpu} ")), "{device} {index}");
    }
}

#[test]
fn the_older_ides_have_their_own_defaults_however_the_file_is_saved() {
    let workbench = r#"<toolChain superClass="fr.ac6.managedbuild.toolchain.gnu.cross.exe.debug">
        <option superClass="fr.ac6.managedbuild.option.gnu.cross.mcu" value="STM32F103RBTx"/>
        <tool superClass="fr.ac6.managedbuild.tool.gnu.cross.c.compiler">
        <option superClass="gnu.c.compiler.option.preprocessor.def.symbols">
        <listOptionValue value="__weak=&quot;__attribute__((weak))&quot;"/></option>"#;
    let studio = r#"<toolChain superClass="com.atollic.truestudio.exe.debug.toolchain">
        <option superClass="com.atollic.truestudio.toolchain_options.mcu" value="STM32F103RB"/>
        <tool superClass="com.atollic.truestudio.exe.debug.toolchain.gcc">
        <option superClass="com.atollic.truestudio.exe.debug.toolchain.gcc.optimization.level" value="level.0s"/>"#;
    let top = tempfile::tempdir().unwrap();
    app().write(&top.path().join("app"));
    write(&top.path().join("app/a.c"), "");
    for (toolchain, expected) in [
        (
            workbench,
            "-O0 -Wall -fmessage-length=0 -ffunction-sections -mfloat-abi=soft -mthumb -D__weak=__attribute__((weak))",
        ),
        (studio, "-std=gnu11 -g -fstack-usage -Wall -mfloat-abi=soft -mthumb -Os"),
        (r#"<toolChain superClass="other.maker"><tool>"#, ""),
    ] {
        let text = format!(
            r#"<cproject><storageModule><cconfiguration><storageModule><configuration name="Debug"><folderInfo>
            {toolchain}</tool></toolChain></folderInfo></configuration></storageModule></cconfiguration></storageModule></cproject>"#
        );
        for (how, bytes) in as_saved(&text) {
            write(&top.path().join("app/.cproject"), bytes);
            match try_plan(top.path()) {
                Ok(plan) => assert_eq!(flags(&plan, "./a.o"), format!("-mcpu=cortex-m3 -fcommon {expected}"), "{how}"),
                Err(error) => assert!(error.code == ErrorCode::Unsupported && expected.is_empty(), "{error}"),
            }
        }
    }
}
