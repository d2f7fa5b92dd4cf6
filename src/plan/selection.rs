//! Which workloads the names of workloads and groups stand for.

use anyhow::{Result, bail};

use crate::support::suggest::Unknown;
use crate::workloads::{self, Group, Workload};

/// Their positions in `workloads::ALL`. No name at all means `core`.
pub fn workloads(names: &[String]) -> Result<Vec<usize>> {
    let default = [Group::Core.name().to_owned()];
    let mut selected = Vec::new();
    for name in if names.is_empty() { &default } else { names } {
        let before = selected.len();
        selected.extend((0..workloads::ALL.len()).filter(|&index| {
            let workload = workloads::ALL[index];
            takes_whole(name, workload) || workload.partly_in.iter().any(|(group, _)| group.name() == name)
        }));
        if selected.len() == before {
            let known = workloads::ALL.iter().map(|workload| workload.name);
            bail!(Unknown::new("workload", name, known.chain(Group::NAMES.iter().copied()).chain(["all"])));
        }
    }
    Ok(selected)
}

/// The values of its first parameter that get a cell each, where the names take only a part of the workload.
pub fn first_values(names: &[String], workload: &Workload) -> Vec<(&'static str, u64)> {
    if names.iter().any(|name| takes_whole(name, workload)) {
        return Vec::new();
    }
    let parts = workload.partly_in.iter().filter(|(group, _)| names.iter().any(|name| name == group.name()));
    parts.flat_map(|(_, values)| *values).map(|&value| (workload.parameters[0].name, value)).collect()
}

fn takes_whole(name: &str, workload: &Workload) -> bool {
    [workload.name, "all"].contains(&name) || workload.groups.iter().any(|group| group.name() == name)
}
