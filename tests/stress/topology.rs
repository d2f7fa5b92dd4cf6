//! Placement on machines that we do not have, from sysfs trees written here.

use std::fs;

use lockrattle::host::Topology;
use lockrattle::record::Placement::*;
use lockrattle::record::Smt;

use crate::common::Scratch;

struct Machine {
    root: Scratch,
    cpus: usize,
}

impl Machine {
    /// `place` gives each CPU's socket and core, or `None` if it is offline.
    fn new(cpus: usize, place: impl Fn(usize) -> Option<(usize, usize)>) -> Self {
        let machine = Self { root: Scratch::new(), cpus };
        let list = |keep: &dyn Fn(usize) -> bool| {
            (0..cpus).filter(|cpu| keep(*cpu)).map(|cpu| cpu.to_string()).collect::<Vec<_>>().join(",")
        };
        machine.write_cpu("present", &format!("0-{}", cpus - 1));
        machine.write_cpu("online", &list(&|cpu| place(cpu).is_some()));
        for (cpu, (socket, _)) in (0..cpus).filter_map(|cpu| Some((cpu, place(cpu)?))) {
            machine.write_cpu(&format!("cpu{cpu}/topology/physical_package_id"), &socket.to_string());
            machine.write_cpu(
                &format!("cpu{cpu}/topology/thread_siblings_list"),
                &list(&|other| place(other) == place(cpu)),
            );
        }
        machine
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.path(path).parent().unwrap()).unwrap();
        fs::write(self.root.path(path), format!("{text}\n")).unwrap();
    }

    fn write_cpu(&self, path: &str, text: &str) {
        self.write(&format!("sys/devices/system/cpu/{path}"), text);
    }

    fn allowing(&self, allowed: &[usize]) -> Topology {
        Topology::read(&self.root.path(""), allowed)
    }

    fn topology(&self) -> Topology {
        self.allowing(&(0..self.cpus).collect::<Vec<_>>())
    }
}

#[test]
fn without_smt() {
    let topology = Machine::new(4, |cpu| Some((0, cpu))).topology();
    assert_eq!((topology.smt, topology.threads_per_core), (Smt::Unsupported, 1));
    assert_eq!(topology.place(Any, 2), Ok(vec![]));
    assert_eq!(topology.place(SameCpu, 8), Ok(vec![0]));
    assert_eq!(topology.place(SeparateCores, 3), Ok(vec![0, 1, 2]));
    assert_eq!(topology.place(SmtSiblings, 2), Err("this host has no SMT".into()));
    assert!(topology.place(SeparateSockets, 2).unwrap_err().contains("one socket"));
}

#[test]
fn smt_2_with_siblings_numbered_far_apart() {
    let topology = Machine::new(8, |cpu| Some((0, cpu % 4))).topology();
    assert_eq!((topology.smt, topology.threads_per_core), (Smt::On, 2));
    assert_eq!(topology.place(SmtSiblings, 4), Ok(vec![0, 4, 1, 5]));
    assert_eq!(topology.place(SeparateCores, 64), Ok(vec![0, 1, 2, 3]));
}

#[test]
fn smt_8_on_two_sockets() {
    let topology = Machine::new(32, |cpu| Some((cpu / 16, cpu / 8))).topology();
    assert_eq!((topology.threads_per_core, topology.cores().len(), topology.sockets().len()), (8, 4, 2));
    assert_eq!(topology.place(SmtSiblings, 2), Ok(vec![0, 1]));
    assert_eq!(topology.place(SeparateCores, 2), Ok(vec![0, 8]));
    assert_eq!(topology.place(SeparateSockets, 6), Ok(vec![0, 16, 8, 24, 1, 17]));
}

#[test]
fn smt_switched_off_by_taking_cpus_offline() {
    let topology = Machine::new(32, |cpu| (cpu % 8 == 0).then_some((0, cpu / 8))).topology();
    assert_eq!(topology.smt, Smt::Off);
    assert_eq!(topology.place(SeparateCores, 8), Ok(vec![0, 8, 16, 24]));
    assert!(topology.place(SmtSiblings, 2).unwrap_err().contains("switched off"));
}

#[test]
fn smt_switched_off_by_its_control() {
    let machine = Machine::new(8, |cpu| (cpu < 4).then_some((0, cpu)));
    machine.write_cpu("smt/control", "off");
    assert_eq!(machine.topology().smt, Smt::Off);
}

#[test]
fn smt_that_is_allowed_with_every_sibling_offline_is_off() {
    let machine = Machine::new(8, |cpu| (cpu < 4).then_some((0, cpu)));
    machine.write_cpu("smt/control", "on");
    assert_eq!(machine.topology().smt, Smt::Off);
    machine.write_cpu("smt/control", "notsupported");
    assert_eq!(machine.topology().smt, Smt::Unsupported);
}

#[test]
fn a_core_with_one_thread_offline_offers_no_pair() {
    let topology = Machine::new(4, |cpu| (cpu != 1).then_some((0, cpu / 2))).topology();
    assert_eq!(topology.place(SmtSiblings, 4), Ok(vec![2, 3]));
}

#[test]
fn only_allowed_cpus_are_used() {
    let machine = Machine::new(8, |cpu| Some((cpu / 4, cpu / 2)));
    let topology = machine.allowing(&[3, 4]);
    assert_eq!(topology.smt, Smt::On);
    assert_eq!(topology.place(SameCpu, 2), Ok(vec![3]));
    assert_eq!(topology.place(SeparateSockets, 2), Ok(vec![3, 4]));
    assert!(topology.place(SmtSiblings, 2).unwrap_err().contains("may use"));
    assert!(machine.allowing(&[2, 3]).place(SeparateCores, 2).unwrap_err().contains("one core"));
}

#[test]
fn the_tightest_cgroup_v2_quota_counts() {
    let machine = Machine::new(8, |cpu| Some((0, cpu)));
    machine.write("proc/self/cgroup", "0::/batch/job");
    machine.write("sys/fs/cgroup/batch/job/cpu.max", "max 100000");
    machine.write("sys/fs/cgroup/batch/cpu.max", "250000 100000");
    assert_eq!(machine.topology().quota, Some(2.5));
    assert_eq!(machine.topology().place(SeparateCores, 8), Ok(vec![0, 1, 2]));
}

#[test]
fn a_cgroup_v1_quota_of_one_cpu_rules_out_parallel_placements() {
    let machine = Machine::new(8, |cpu| Some((0, cpu)));
    machine.write("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/abc");
    machine.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000");
    machine.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
    assert!(machine.topology().place(SeparateCores, 2).unwrap_err().contains("quota"));
    assert_eq!(machine.topology().place(SameCpu, 2), Ok(vec![0]));
    machine.write("proc/self/cgroup", "2:cpuacct,cpu:/docker/abc");
    assert_eq!(machine.topology().quota, Some(1.0));
}

#[test]
fn with_no_sysfs_each_allowed_cpu_is_a_core() {
    assert_eq!(Topology::read(&Scratch::new().path(""), &[2, 5]).place(SeparateCores, 2), Ok(vec![2, 5]));
}

#[test]
fn an_impossible_placement_is_a_skip_with_its_reason() {
    let topology = lockrattle::host::Host::detect().topology;
    for placement in [SmtSiblings, SeparateCores, SeparateSockets] {
        let cell = Scratch::new()
            .stress(&format!("sem-contend --threads 2 --rounds 20 --placement {placement}"))
            .cell();
        match topology.place(placement, 2) {
            Ok(cpus) => assert_eq!((cell["verdict"].as_str(), &cell["cpus"]), (Some("pass"), &cpus.into())),
            Err(reason) => {
                assert_eq!((cell["verdict"].as_str(), &cell["reason"]), (Some("skip"), &reason.into()))
            }
        }
    }
}
