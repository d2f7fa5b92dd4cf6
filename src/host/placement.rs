//! Turns a placement into CPUs.

use super::{Cpu, Topology};
use crate::record::{Placement, Smt};

impl Topology {
    /// The CPUs to bind threads to: thread `i` goes on entry `i % len`, so neighbours, which are the
    /// threads that race, relate as `placement` says. Empty means unbound. The error is why it cannot be done.
    pub fn place(&self, placement: Placement, threads: usize) -> Result<Vec<usize>, String> {
        let mut cpus = match placement {
            Placement::Any => return Ok(Vec::new()),
            Placement::SameCpu => return Ok(self.cpus.iter().take(1).map(|cpu| cpu.id).collect()),
            Placement::SmtOff => return Ok(self.cores().iter().map(|core| core[0].id).collect()),
            Placement::SmtSiblings => self.sibling_pairs()?,
            Placement::SeparateCores => self.one_per_core()?,
            Placement::SeparateSockets => self.alternating_sockets()?,
        };
        if let Some(quota) = self.quota.filter(|_| self.parallelism() < 2) {
            return Err(format!("{placement} needs two CPUs at once, but the cgroup's quota is {quota:.2}"));
        }
        let usable = match placement {
            Placement::SeparateCores => self.parallelism(),
            _ => self.parallelism() & !1,
        };
        cpus.truncate(usable.min(threads));
        Ok(cpus.iter().map(|cpu| cpu.id).collect())
    }

    fn sibling_pairs(&self) -> Result<Vec<Cpu>, String> {
        let cpus: Vec<Cpu> = self.cores().iter().flat_map(|core| &core[..core.len() & !1]).copied().collect();
        match self.smt {
            _ if !cpus.is_empty() => Ok(cpus),
            Smt::On => Err("no two CPUs that this process may use are SMT siblings".into()),
            Smt::Off => Err("SMT is switched off on this host".into()),
            Smt::Unsupported => Err("this host has no SMT".into()),
        }
    }

    /// Fills one socket before the next, to keep this apart from `separate-sockets`.
    fn one_per_core(&self) -> Result<Vec<Cpu>, String> {
        let mut cpus: Vec<Cpu> = self.cores().iter().map(|core| core[0]).collect();
        cpus.sort_by_key(|cpu| cpu.socket);
        if cpus.len() < 2 { Err("this process may use only one core".into()) } else { Ok(cpus) }
    }

    fn alternating_sockets(&self) -> Result<Vec<Cpu>, String> {
        let mut sockets = self.sockets();
        if sockets.len() < 2 {
            return Err("this process may use only one socket".into());
        }
        // Whole cores first, siblings last.
        sockets.iter_mut().for_each(|cpus| cpus.sort_by_key(|cpu| cpu.id != cpu.core));
        let depth = sockets.iter().map(Vec::len).min().unwrap_or(0);
        Ok((0..depth).flat_map(|rank| sockets.iter().map(move |cpus| cpus[rank])).collect())
    }
}
