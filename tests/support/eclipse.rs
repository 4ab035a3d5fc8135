//! Writes STM32CubeIDE projects.

use std::path::Path;

pub const ST: &str = "com.st.stm32cube.ide.mcu.gnu.managedbuild";

/// `class` is what follows ST's prefix. A value with `|` is a list.
pub fn option(class: &str, value: &str) -> String {
    let value = value.replace('"', "&quot;");
    if !value.contains('|') {
        return format!(r#"<option superClass="{ST}.{class}" value="{value}"/>"#);
    }
    let items: String = value.split('|').map(|item| format!(r#"<listOptionValue value="{item}"/>"#)).collect();
    format!(r#"<option superClass="{ST}.{class}">{items}</option>"#)
}

pub fn tool(name: &str, options: &[(&str, &str)]) -> String {
    let options: String =
        options.iter().map(|(id, value)| option(&format!("tool.{name}.option.{id}"), value)).collect();
    format!(r#"<tool superClass="{ST}.tool.{name}">{options}</tool>"#)
}

/// A project with the one configuration `Debug`. Each field but the first two is XML.
#[derive(Default, Clone)]
pub struct CubeIde {
    pub name: &'static str,
    pub device: &'static str,
    /// Of the configuration.
    pub attributes: String,
    pub toolchain: String,
    /// The settings of single files and folders, and the source folders.
    pub scopes: String,
    /// For `.project`.
    pub description: String,
}

impl CubeIde {
    pub fn write(&self, folder: &Path) {
        let Self { name, device, attributes, toolchain, scopes, description } = self;
        let device = option("option.target_mcu", device);
        let settings = format!(
            r#"<cproject><storageModule><cconfiguration><storageModule>
            <configuration name="Debug" artifactName="${{ProjName}}" {attributes}><folderInfo resourcePath="">
            <toolChain superClass="{ST}.toolchain.exe.debug">{device}{toolchain}</toolChain></folderInfo>{scopes}
            </configuration></storageModule></cconfiguration></storageModule></cproject>"#
        );
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(folder.join(".cproject"), settings).unwrap();
        let description = format!("<projectDescription><name>{name}</name>{description}</projectDescription>");
        std::fs::write(folder.join(".project"), description).unwrap();
    }
}
