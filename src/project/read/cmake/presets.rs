//! `CMakePresets.json` and `CMakeUserPresets.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::limits;
use crate::project::paths;
use crate::project::read::invalid;
use base::{Result, Roots};

/// One way to configure and build, with everything inherited and expanded.
pub struct Preset {
    pub name: String,
    pub build_folder: PathBuf,
    pub build_type: Option<String>,
    pub toolchain: Option<PathBuf>,
    pub cache: BTreeMap<String, String>,
    pub configure: Vec<String>,
    pub build: Vec<String>,
    pub targets: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    include: Vec<String>,
    configure_presets: Vec<Stored>,
    build_presets: Vec<Stored>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    name: String,
    hidden: bool,
    inherits: Option<Names>,
    condition: Option<Condition>,
    generator: Option<String>,
    binary_dir: Option<String>,
    toolchain_file: Option<String>,
    cache_variables: BTreeMap<String, Cached>,
    configure_preset: Option<String>,
    configuration: Option<String>,
    targets: Option<Names>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Cached {
    Text(String),
    Switch(bool),
    Typed { value: String },
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Condition {
    Fixed(bool),
    Comparison { r#type: String, lhs: String, rhs: String },
    Other(IgnoredAny),
}

impl Names {
    fn list(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

impl Stored {
    fn parents(&self) -> &[String] {
        self.inherits.as_ref().map_or(&[], Names::list)
    }
}

impl Preset {
    /// For a project with no presets.
    pub fn plain(build_type: &str, folder: &Path, toolchain: Option<PathBuf>) -> Self {
        let build_folder = folder.join("build").join(build_type);
        let at = build_folder.to_string_lossy().into_owned();
        let mut configure =
            vec!["-S".into(), ".".into(), "-B".into(), at.clone(), format!("-DCMAKE_BUILD_TYPE={build_type}")];
        configure.extend(toolchain.iter().map(|file| format!("-DCMAKE_TOOLCHAIN_FILE={}", file.display())));
        let build = vec!["--build".into(), at, "--config".into(), build_type.into()];
        let cache = BTreeMap::from([("CMAKE_BUILD_TYPE".into(), build_type.into())]);
        Self {
            name: build_type.into(),
            build_folder,
            build_type: Some(build_type.into()),
            toolchain,
            cache,
            configure,
            build,
            targets: Vec::new(),
        }
    }
}

/// The configure presets that can be used on this machine.
pub fn read(folder: &Path, roots: &Roots) -> Result<Vec<Preset>> {
    let mut files: Vec<PathBuf> = ["CMakePresets.json", "CMakeUserPresets.json"].map(|name| folder.join(name)).into();
    files.retain(|file| file.exists());
    let (mut all, mut next) = (File::default(), 0);
    while let Some(path) = files.get(next).filter(|_| next < limits::MAX_INCLUDED_FILES).cloned() {
        let file: File =
            serde_json::from_str(&paths::read_text(&path, roots)?).map_err(|cause| invalid(&path, cause))?;
        for included in file.include.iter().map(|name| paths::join(paths::folder_of(&path), &expand(name, folder, &[])))
        {
            files.extend((!files.contains(&included)).then_some(included));
        }
        all.configure_presets.extend(file.configure_presets);
        all.build_presets.extend(file.build_presets);
        next += 1;
    }
    let known = |name: &&String| all.configure_presets.iter().any(|preset| preset.name == **name);
    let mut parents = all.configure_presets.iter().take(limits::MAX_INCLUDED_FILES).flat_map(Stored::parents);
    if let Some(name) = parents.find(|name| !known(name)) {
        return Err(invalid(&folder.join("CMakePresets.json"), format!("there is no preset `{name}` to inherit from")));
    }
    let visible = all.configure_presets.iter().filter(|preset| !preset.hidden).take(limits::MAX_INCLUDED_FILES);
    Ok(visible
        .filter_map(|preset| resolve(&lineage(preset, &all.configure_presets), &all.build_presets, folder))
        .collect())
}

/// `preset` and all that it inherits from, with those that take precedence first.
fn lineage<'a>(preset: &'a Stored, all: &'a [Stored]) -> Vec<&'a Stored> {
    let (mut found, mut pending) = (Vec::<&Stored>::new(), vec![preset]);
    while let Some(next) = pending.pop().filter(|_| found.len() < limits::MAX_PROJECT_DEPTH) {
        if found.iter().all(|known| known.name != next.name) {
            found.push(next);

            pending.extend(next.parents().iter().rev().filter_map(|name| all.iter().find(|each| each.name == *name)));
        }
    }
    found
}

fn resolve(lineage: &[&Stored], build_presets: &[Stored], folder: &Path) -> Option<Preset> {
    let name = &lineage.first()?.name;
    let expand = |text: &str| expand(text, folder, lineage);
    let usable = match lineage.iter().find_map(|each| each.condition.as_ref()) {
        Some(Condition::Fixed(usable)) => *usable,
        Some(Condition::Comparison { r#type, lhs, rhs }) => (expand(lhs) == expand(rhs)) == (r#type == "equals"),
        _ => true,
    };
    let cached = |(name, value): (&String, &Cached)| match value {
        Cached::Text(value) | Cached::Typed { value } => Some((name.clone(), expand(value))),
        Cached::Switch(on) => Some((name.clone(), on.to_string())),
        Cached::Other(_) => None,
    };
    let cache: BTreeMap<_, _> =
        lineage.iter().rev().flat_map(|each| &each.cache_variables).filter_map(cached).collect();
    let stated = lineage.iter().find_map(|each| each.binary_dir.as_deref()).map(expand);
    let build_folder = paths::join(folder, stated.as_ref().unwrap_or(&format!("build/{name}")));
    let at = build_folder.to_string_lossy().into_owned();
    let toolchain = lineage.iter().find_map(|each| each.toolchain_file.as_deref()).map(expand);
    let builds: Vec<_> =
        build_presets.iter().filter(|each| !each.hidden).map(|each| self::lineage(each, build_presets)).collect();
    let ours = |build: &&Vec<&Stored>| build.iter().find_map(|each| each.configure_preset.as_ref()) == Some(name);
    let namesake = builds.iter().filter(ours).find(|build| build.first().is_some_and(|own| own.name == *name));
    let meant = namesake.or_else(|| builds.iter().find(ours).filter(|_| builds.iter().filter(ours).count() == 1));
    let build_type = meant.and_then(|build| build.iter().find_map(|each| each.configuration.clone()));
    let build_type = build_type.or_else(|| cache.get("CMAKE_DEFAULT_BUILD_TYPE").cloned());
    let targets = meant.and_then(|build| build.iter().find_map(|each| each.targets.as_ref()));
    // A build preset with targets is not run as it is, since one of them may be `flash` or `clean`.
    let chosen = match namesake.filter(|build| stated.is_some() && build.iter().all(|each| each.targets.is_none())) {
        Some(_) => vec![format!("--preset={name}")],
        None => {
            [at.clone()].into_iter().chain(build_type.iter().flat_map(|it| ["--config".into(), it.clone()])).collect()
        }
    };
    usable.then(|| Preset {
        name: name.clone(),
        build_type,
        toolchain: toolchain
            .or_else(|| cache.get("CMAKE_TOOLCHAIN_FILE").cloned())
            .map(|file| paths::join(folder, &file)),
        configure: [format!("--preset={name}")]
            .into_iter()
            .chain(stated.is_none().then(|| format!("-B{at}")))
            .collect(),
        build: [vec!["--build".into()], chosen].concat(),
        targets: targets.map_or(&[][..], Names::list).iter().map(|target| expand(target)).collect(),
        build_folder,
        cache,
    })
}

fn expand(text: &str, folder: &Path, lineage: &[&Stored]) -> String {
    let host = if cfg!(windows) {
        "Windows"
    } else if cfg!(target_os = "macos") {
        "Darwin"
    } else {
        "Linux"
    };
    let macros = [
        ("${sourceDir}", &*folder.to_string_lossy()),
        ("${fileDir}", &folder.to_string_lossy()),
        ("${sourceParentDir}", &paths::folder_of(folder).to_string_lossy()),
        ("${sourceDirName}", &paths::file_name(folder)),
        ("${presetName}", lineage.first().map_or("", |preset| &preset.name)),
        ("${generator}", lineage.iter().find_map(|each| each.generator.as_deref()).unwrap_or("")),
        ("${hostSystemName}", host),
        ("${dollar}", "$"),
    ];
    let text = text[..text.floor_char_boundary(4 * limits::KIB)].to_owned();
    macros
        .iter()
        .fold(text, |text, (name, value)| text.replacen(name, &value[..value.floor_char_boundary(4 * limits::KIB)], 8))
}
