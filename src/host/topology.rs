//! Which CPUs share a core or a socket, from sysfs.

use std::collections::BTreeMap;
use std::path::Path;

use super::{quota, read_line};
use crate::record::Smt;

/// One hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub id: usize,
    /// The lowest CPU on the same core. `core_id` repeats across dies, so it is no key.
    pub core: usize,
    pub socket: i64,
}

/// The CPUs that are online and that this process is allowed to use.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub cpus: Vec<Cpu>,
    /// The cgroup's limit, in CPUs.
    pub quota: Option<f64>,
    /// The state of the whole machine, whatever this process is allowed.
    pub smt: Smt,
    pub threads_per_core: usize,
}

impl Topology {
    /// Reads the `sys` and `proc` under `root`. Where they say nothing, each CPU counts as a core.
    pub fn read(root: &Path, allowed: &[usize]) -> Self {
        let base = root.join("sys/devices/system/cpu");
        let list = |name: &str| read_line(base.join(name)).and_then(|text| parse_cpu_list(&text));
        let online = list("online").unwrap_or_else(|| allowed.to_vec());
        let mut threads_per_core = 1;
        let mut cpus = Vec::new();
        for &id in &online {
            let mut siblings = list(&format!("cpu{id}/topology/thread_siblings_list")).unwrap_or_default();
            siblings.retain(|sibling| online.contains(sibling));
            threads_per_core = threads_per_core.max(siblings.len());
            if allowed.contains(&id) || allowed.is_empty() {
                let socket = read_line(base.join(format!("cpu{id}/topology/physical_package_id")));
                let socket = socket.and_then(|text| text.parse().ok()).unwrap_or(0);
                cpus.push(Cpu { id, core: siblings.first().copied().unwrap_or(id), socket });
            }
        }
        let smt = match read_line(base.join("smt/control")).as_deref() {
            _ if threads_per_core > 1 => Smt::On,
            // The control allows SMT, or so many threads, but each core has only one online.
            Some("off" | "forceoff" | "on" | "1" | "2" | "4" | "8") => Smt::Off,
            Some("notsupported") => Smt::Unsupported,
            _ if only_first_threads_are_online(&online, &list("present").unwrap_or_default()) => Smt::Off,
            _ => Smt::Unsupported,
        };
        Self { cpus, quota: quota::read(root), smt, threads_per_core }
    }

    /// How many threads can really run at once.
    pub fn parallelism(&self) -> usize {
        self.quota.map_or(usize::MAX, |quota| quota.ceil() as usize).min(self.cpus.len()).max(1)
    }

    /// The CPUs of each core.
    pub fn cores(&self) -> Vec<Vec<Cpu>> {
        self.grouped_by(|cpu| cpu.core as i64)
    }

    /// The CPUs of each socket.
    pub fn sockets(&self) -> Vec<Vec<Cpu>> {
        self.grouped_by(|cpu| cpu.socket)
    }

    fn grouped_by(&self, key: impl Fn(&Cpu) -> i64) -> Vec<Vec<Cpu>> {
        let mut groups = BTreeMap::<i64, Vec<Cpu>>::new();
        self.cpus.iter().for_each(|cpu| groups.entry(key(cpu)).or_default().push(*cpu));
        groups.into_values().collect()
    }
}

/// Kernels with no `smt/control` show SMT switched off on POWER as every second, fourth or eighth CPU.
fn only_first_threads_are_online(online: &[usize], present: &[usize]) -> bool {
    [2, 4, 8].iter().any(|&width| online.len() > 1 && present.iter().step_by(width).eq(online))
}

/// Reads a list such as `0-3,8`.
pub(super) fn parse_cpu_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(usize::from(first.parse::<u16>().ok()?)..=last.parse::<u16>().ok()?.into());
    }
    Some(cpus)
}
