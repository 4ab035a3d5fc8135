//! The launch entry that an IAR project stands for, from its `.ewp` and its debugger settings in the `.ewd`.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::project::read::iar::{self, Variables};
use crate::project::xml::{Document, Element};
use crate::project::{Kind, Project, paths};
use base::{Error, ErrorCode, Result, Roots};

/// Each driver's block in the `.ewd`, with its name in a launch entry.
const DRIVERS: [(&str, &str); 6] = [
    ("ARMSIM_ID", "Simulator"),
    ("STLINK_ID", "ST-LINK"),
    ("JLINK_ID", "J-Link/J-Trace"),
    ("IJET_ID", "I-jet"),
    ("CMSISDAP_ID", "CMSIS DAP"),
    ("GDBSERVER_ID", "GDB Server"),
];
const EXTRA_IMAGES: usize = 3;

/// C-SPY's own record of a launch, which [`super::Launch`] can also read as an entry.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LaunchConfiguration {
    program: String,
    target_or_empty: &'static str,
    driver_name_or_empty: String,
    driver_options: Vec<String>,
    setup_macros: Vec<String>,
    project_filename_or_empty: String,
    project_dir_or_empty: String,
    config_name_or_empty: String,
    attach_to_target: bool,
    stop_on_symbol: String,
    download: Download,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Download {
    suppress_all_downloads: bool,
    perform_mass_erase: bool,
    extra_images: Vec<ExtraImage>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExtraImage {
    image: String,
    offset: u64,
    suppress_download: bool,
}

impl LaunchConfiguration {
    /// A project with no `.ewd` downloads its image, and runs to `main`.
    pub fn of(project: &Project, configuration: Option<&str>, roots: &Roots) -> Result<Self> {
        if project.kind != Kind::Iar {
            return Err(Error::new(ErrorCode::Unsupported, format!("{} is not an IAR project", project.name)));
        }
        let name = &project.configuration(configuration)?.name;
        let (defaults, file) = (project.defaults(Some(name), roots)?, project.path.with_extension("ewd"));
        let root = match paths::read_text(&file, roots) {
            Err(error) if error.code == ErrorCode::FileNotFound => Element::default(),
            text => Document::parse(&text?, iar::ROOT, &file)?.root,
        };
        let own = root.all("configuration").into_iter().find(|each| each.text_at("name") == name);
        let stored = |block: &str, option: &str| iar::states(iar::option(own?, block, option)?).into_iter().next();
        let value = |option: &str| stored("C-SPY", option);
        let is_on = |option: &str| value(option).as_deref() == Some("1");
        let variables = Variables::new(&project.path, project.workspace.as_deref(), roots).of_configuration(name);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let path = |option: &str| value(option).map(|written| text(&variables.path(project.folder(), &written)));

        let driver = value("OCDynDriverList").unwrap_or_default();
        let cores = value("OCMulticoreNrOfCores").filter(|count| count != "1");
        let is_jtag = driver == "STLINK_ID" && stored(&driver, "CCSTLinkInterfaceRadio").as_deref() == Some("0");
        let options = [
            defaults.device.map(|device| format!("--device={device}")),
            is_jtag.then(|| "--drv_interface=JTAG".into()),
            cores.map(|count| format!("--multicore_nr_of_cores={count}")),
        ];
        let extra = |number: usize| {
            let offset = value(&format!("OCImagesOffset{number}"));
            Some(ExtraImage {
                image: path(&format!("OCImagesPath{number}")).filter(|_| is_on(&format!("OCImagesUse{number}")))?,
                offset: offset.and_then(|offset| base::parse_number(&offset)).unwrap_or(0),
                suppress_download: is_on(&format!("OCImagesSuppressCheck{number}")),
            })
        };
        let stop = match value("RunToEnable").as_deref() {
            Some("0") => String::new(),
            _ => value("RunToName").unwrap_or("main".into()),
        };
        Ok(Self {
            program: defaults.image.as_deref().map(text).unwrap_or_default(),
            target_or_empty: "arm",
            driver_name_or_empty: DRIVERS.iter().find(|(id, _)| *id == driver).map_or(&*driver, |known| known.1).into(),
            driver_options: options.into_iter().flatten().collect(),
            setup_macros: ["MacFile", "MacFile2"]
                .into_iter()
                .filter(|_| is_on("MacOverride"))
                .filter_map(path)
                .collect(),
            project_filename_or_empty: paths::file_name(&project.path),
            project_dir_or_empty: text(project.folder()),
            config_name_or_empty: name.clone(),
            attach_to_target: is_on("OCDownloadAttachToProgram"),
            stop_on_symbol: stop,
            download: Download {
                suppress_all_downloads: is_on("OCDownloadSuppressDownload"),
                perform_mass_erase: is_on("MassEraseBeforeFlashing"),
                extra_images: (1..=EXTRA_IMAGES).filter_map(extra).collect(),
            },
        })
    }

    pub fn launch(&self, roots: &Roots) -> Result<super::Launch> {
        let entry = serde_json::to_string(self).map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))?;
        super::Launch::parse(&entry, None, roots.base())
    }
}
