//! Firmware that comes in two images: one for each core, or a secure and a non-secure one.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::{Configuration, Opened, Project, Workspace, read};
use crate::chip::Chip;
use base::{Result, Roots};

/// What tells the two images apart. In this order they must be built: the first core's image may embed the second's, and
/// a non-secure image links with the secure one's gateways.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Role {
    /// Among the chip's cores.
    core: Reverse<usize>,
    is_non_secure: bool,
}

impl Role {
    fn of(configuration: &Configuration) -> Self {
        let chip = configuration.device.as_deref().and_then(|device| Chip::named(device).ok());
        Self { core: Reverse(chip.map_or(0, |chip| chip.core_index())), is_non_secure: !configuration.is_secure }
    }
}

/// The two projects that were found in `folder` as one workspace, if they are the halves of one firmware.
pub(super) fn workspace(folder: &Path, found: &[PathBuf], roots: &Roots) -> Option<Workspace> {
    let [first, second] = found else { return None };
    let open = |path| match read::file(path, roots).ok()? {
        Opened::Project(project) => Some((Role::of(project.configuration(None).ok()?), project)),
        Opened::Workspace(_) => None,
    };
    let mut both = [open(first)?, open(second)?];
    both.sort_by_key(|(role, _)| *role);
    let [(first_role, first), (second_role, second)] = both;
    let members = vec![first.path, second.path];
    (first_role != second_role && first.kind == second.kind).then(|| Workspace {
        kind: first.kind,
        path: folder.into(),
        members,
        batches: Vec::new(),
    })
}

/// The project and configuration of each image of the firmware that `opened` stands for, in the order of building.
pub fn images(opened: Opened, configuration: Option<&str>, roots: &Roots) -> Result<Vec<(Project, String)>> {
    let place = opened.path().to_owned();
    let mut steps = Vec::new();
    for (project, name) in opened.expand(configuration, roots)? {
        let chosen = project.configuration(name.as_deref())?;
        let role = Role::of(chosen);
        // Keil and IAR keep the two cores as configurations of one project.
        let others = project.configurations.iter().filter(|other| name.is_none() && Role::of(other).core != role.core);
        let other = others.min_by_key(|other| strsim::levenshtein(&other.name, &chosen.name));
        steps.extend([chosen].into_iter().chain(other).map(|it| (Role::of(it), project.clone(), it.name.clone())));
    }
    steps.sort_by_key(|(role, ..)| *role);
    if steps.windows(2).any(|both| both[0].0 == both[1].0) {
        let projects: Vec<_> = steps.into_iter().map(|(_, project, _)| project.path).collect();
        return Err(super::discover::ambiguous(&place, &projects, roots));
    }
    Ok(steps.into_iter().map(|(_, project, name)| (project, name)).collect())
}

/// Which of `images` the chip starts with: the first core's, or the secure one.
pub fn main_of(images: &[(Project, String)]) -> Option<usize> {
    let role = |(project, name): &(Project, String)| project.configuration(Some(name)).ok().map(Role::of);
    (0..images.len()).min_by_key(|index| role(&images[*index]).map(|role| (role.core.0, role.is_non_secure)))
}
