//! The machine that the harness runs on. Everything here only reads; SMT is never switched.

mod htm;
mod placement;
mod quota;
mod topology;

pub use topology::{Cpu, Topology};

use std::fs;
use std::path::Path;

use crate::record::HostInfo;

/// This machine, as far as this process may use it.
#[derive(Clone, Debug)]
pub struct Host {
    pub topology: Topology,
    pub info: HostInfo,
}

impl Host {
    pub fn detect() -> Self {
        let topology = Topology::read(Path::new("/"), &allowed_cpus().unwrap_or_default());
        let htm = htm::Htm::detect();
        let info = HostInfo {
            name: read_line("/proc/sys/kernel/hostname").unwrap_or_default(),
            kernel: read_line("/proc/sys/kernel/osrelease").unwrap_or_default(),
            arch: crate::libc::Arch::HOST.name().into(),
            cpu: cpu_model().unwrap_or_else(|| "unknown CPU".into()),
            cpus: topology.cpus.len(),
            cpu_quota: topology.quota,
            cores: topology.cores().len(),
            sockets: topology.sockets().len(),
            smt: topology.smt,
            threads_per_core: topology.threads_per_core,
            htm: htm.is_present,
            htm_flaw: htm.flaw,
        };
        Self { topology, info }
    }
}

/// A `cpu_set_t` holds only 1,024 CPUs, and large POWER machines have more.
fn allowed_cpus() -> Option<Vec<usize>> {
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    topology::parse_cpu_list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?.trim())
}

fn read_line(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Reads only as far as the first CPU: the whole file takes long to produce on a large machine.
fn cpu_model() -> Option<String> {
    use std::io::BufRead;
    let lines = std::io::BufReader::new(fs::File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).find_map(|line| {
        let (key, value) = line.split_once(':')?;
        match key.trim() {
            "model name" | "cpu" => Some(value.trim().to_owned()),
            "CPU part" => Some(format!("Arm part {}", value.trim())),
            _ => None,
        }
    })
}
