//! `lockrattle host`.

use crate::host::Host;
use crate::libc::Libc;
use crate::record::Placement;
use crate::support::text::counted;

pub fn describe() -> String {
    let Host { topology, info } = Host::detect();
    let libc = Libc::host();
    let count = |number: usize, noun| counted(number as u64, noun);
    let quota = info.cpu_quota.map(|cpus| format!("; cgroup quota {cpus:.2} CPUs")).unwrap_or_default();
    let mut rows = vec![
        ("CPU", format!("{} ({})", info.cpu, info.arch)),
        (
            "Allowed",
            format!(
                "{} on {} in {}{quota}",
                count(info.cpus, "CPU"),
                count(info.cores, "core"),
                count(info.sockets, "socket")
            ),
        ),
        ("SMT", format!("{}, {} per core", info.smt, count(info.threads_per_core, "thread"))),
        ("HTM", format!("{}{}", if info.htm { "yes" } else { "no" }, info.htm_remark())),
        ("Kernel", info.kernel.clone()),
        match &libc {
            Ok(libc) => {
                ("libc", format!("{} {}, loader {}", libc.flavour, libc.version, libc.loader.display()))
            }
            Err(error) => ("libc", format!("not found: {error:#}")),
        },
    ];
    let elision = match libc.is_ok_and(|libc| libc.has_elision) {
        false => "no: this libc has no elision code",
        true if info.htm => "yes",
        true => "under explore only: this CPU has no HTM",
    };
    let mut lines: Vec<String> = rows.drain(..).map(|(name, value)| format!("{name:<9}{value}")).collect();
    lines.push("\nWhat can be tested here:".into());
    for placement in Placement::ALL {
        let answer =
            topology.place(*placement, 2).map_or_else(|reason| format!("no: {reason}"), |_| "yes".into());
        lines.push(format!("  --placement {placement:<18}{answer}"));
    }
    lines.push(format!("  --elision {:<20}{elision}", "on"));
    lines.join("\n")
}
