//! The CPU limit of this process's cgroup.

use std::path::Path;

use super::read_line;

/// The tightest limit on the way up from this process's cgroup, in CPUs.
pub fn read(root: &Path) -> Option<f64> {
    let mounts = root.join("sys/fs/cgroup");
    let memberships = read_line(root.join("proc/self/cgroup"))?;
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        // The kernel and the mount point need not list the controllers in the same order.
        let names: &[&str] = match controllers {
            "" => &[""],
            _ if controllers.split(',').any(|name| name == "cpu") => {
                &[controllers, "cpu,cpuacct", "cpuacct,cpu", "cpu"]
            }
            _ => return None,
        };
        // In a container the mount's top is the process's own group, whatever the path says.
        let mount = names.iter().map(|name| mounts.join(name)).find(|mount| mount.is_dir())?;
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| limit(&mount.join(group))).min_by(f64::total_cmp)
    });
    limits.min_by(f64::total_cmp)
}

fn limit(group: &Path) -> Option<f64> {
    let (quota, period) = match read_line(group.join("cpu.max")) {
        Some(line) => line.split_once(' ').map(|(quota, period)| (quota.to_owned(), period.to_owned()))?,
        None => (read_line(group.join("cpu.cfs_quota_us"))?, read_line(group.join("cpu.cfs_period_us"))?),
    };
    // "max" and -1 mean no limit, and are not unsigned numbers.
    let (quota, period) = (quota.parse::<u64>().ok()?, period.parse::<u64>().ok()?);
    (period > 0).then(|| quota as f64 / period as f64)
}
