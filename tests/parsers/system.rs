//! What the kernel, the loader and other programs write.

use lockrattle::diagnose::messages;
use lockrattle::host::Topology;
use lockrattle::libc::Arch;
use lockrattle::process::Maps;
use lockrattle::record::Placement;
use lockrattle::symbols::instruction;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::Scratch;
use crate::fuzz::{check, text};
use crate::write;

#[test]
fn memory_maps() {
    let sample =
        "7f00-7f40 r-xp 00001000 fe:01 42      /opt/my libc/libc.so.6\n7f40-7f80 rw-p 00000000 00:00 0 \n";
    check(3000, text(&[sample]), |text| {
        let maps = Maps::parse(text.as_bytes());
        for address in
            maps.0.iter().flat_map(|mapping| [mapping.range.start, mapping.range.end.wrapping_sub(1)])
        {
            maps.holding(address).map(|mapping| mapping.file_offset(address));
        }
        maps.code().next().is_some()
    });
}

#[test]
fn topology_and_quota() {
    let files = [
        ("sys/devices/system/cpu/online", "0-3,8"),
        ("sys/devices/system/cpu/present", "0-15"),
        ("sys/devices/system/cpu/smt/control", "on"),
        ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,2"),
        ("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2"),
        ("sys/devices/system/cpu/cpu1/topology/physical_package_id", "1"),
        ("proc/self/cgroup", "0::/job\n4:cpu,cpuacct:/job"),
        ("sys/fs/cgroup/job/cpu.max", "150000 100000"),
        ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "300000"),
        ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000"),
    ];
    let scratch = Scratch::new();
    files.iter().for_each(|(name, sound)| write(&scratch.path(name), sound));
    for (name, sound) in files {
        check(40, text(&[sound]), |text| {
            write(&scratch.path(name), text);
            let topology = Topology::read(&scratch.path(""), &[0, 1, 2, 3]);
            assert!(topology.parallelism() >= 1);
            let placed = Placement::ALL.iter().filter_map(|placement| topology.place(*placement, 2).ok());
            let cpus: Vec<usize> = placed.flatten().collect();
            assert!(cpus.iter().all(|cpu| *cpu < 4), "{cpus:?}");
            !cpus.is_empty()
        });
        write(&scratch.path(name), sound);
    }
}

#[test]
fn complaints_of_loaders() {
    let samples = [
        "./a: symbol lookup error: /lib/b.so: undefined symbol: _ZN3foo3barEPKcRSt6vectorIiSaIiEE",
        "Error relocating /lib/b.so: _RNvCs1234_7mycrate3foo: symbol not found",
        "./a: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./a)",
    ];
    check(1000, text(&samples), |text| {
        assert!(!messages::scrub(&text).contains(|c: char| c.is_ascii_digit() || c == '\n'));
        messages::loader_failure(&text).is_some()
    });
}

#[test]
fn instructions() {
    let code = proptest::collection::vec(any::<u8>(), 0..17);
    let arch = select(&[Arch::X86_64, Arch::Aarch64, Arch::Ppc64le][..]);
    let address = prop_oneof![Just(u64::MAX), any::<u64>()];
    check(5000, (arch, code, address), |(arch, code, address)| {
        instruction::decode(arch, &code, address).is_some()
    });
}
