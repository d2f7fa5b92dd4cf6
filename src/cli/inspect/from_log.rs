//! The inspection of a log, which may come from any machine.

use super::{Inspection, option};
use crate::diagnose::log::{Log, NamedLibc};
use crate::libc::{Arch, Flavour, Libc};

/// The releases of glibc that `conda:VERSION` can fetch.
const IN_CONDA: [&str; 5] = ["2.12", "2.17", "2.28", "2.34", "2.39"];

pub fn inspection(log: Log) -> Inspection {
    let arch = log.arch.unwrap_or(Arch::HOST);
    let is_like_host = |libc: &NamedLibc| {
        Libc::host().is_ok_and(|host| {
            (host.flavour, host.arch) == (libc.flavour, arch) && libc.version.as_ref() == Some(&host.version)
        })
    };
    let other = log.libc.as_ref().filter(|libc| !is_like_host(libc));
    let version =
        other.filter(|libc| libc.flavour == Flavour::Glibc).and_then(|libc| libc.version.as_deref());
    let suffix = if arch == Arch::HOST { String::new() } else { format!(":{arch}") };
    let spec = version
        .filter(|version| IN_CONDA.contains(version))
        .map(|version| format!("conda:{version}{suffix}"));
    let mut notes = log.gaps;
    notes.extend(match (&spec, other) {
        (Some(spec), _) => Some(format!("{spec} is a build of the same release, but may have other patches.")),
        (None, Some(libc)) => Some(format!(
            "Its {libc} may not be this machine's. Run what follows where it failed, or name that build with --libc."
        )),
        (None, None) => log.libc.is_none().then(|| "The text does not name its libc.".into()),
    });
    let libc = option("--libc", spec.as_deref().unwrap_or_default());
    let preloads = option("--preload", &log.preloads.join(":"));
    let test_options = [libc, preloads.clone()].concat();
    Inspection {
        finding: log.finding,
        subject: log.pid.map_or(log.source.into(), |pid| format!("process {pid}, from {}", log.source)),
        pid: log.pid,
        command: log.command,
        threads: log.threads,
        arch: log.arch,
        libc_release: log.libc.as_ref().map(NamedLibc::to_string),
        libc_path: log.libc.and_then(|libc| libc.path),
        is_dynamic: true,
        // A program runs only on its own architecture.
        run_options: if arch == Arch::HOST { test_options.clone() } else { preloads },
        test_options,
        notes,
    }
}
