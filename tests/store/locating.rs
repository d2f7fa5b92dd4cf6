//! Builds that are used in place.

use std::fs;

use lockrattle::arch::elf;
use lockrattle::libc::{Arch, Libc};
use lockrattle::symbols::Module;
use object::{Object, ObjectSymbol};

use crate::packages::{Member, lay_out, root};
use crate::sandbox::{Sandbox, assert_says};

fn locate(members: &[Member]) -> (Sandbox, anyhow::Result<Libc>) {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("root")).unwrap();
    lay_out(members, &sandbox.path("root"));
    let found = Libc::locate(sandbox.path("root"));
    (sandbox, found)
}

fn refusal(members: &[Member]) -> String {
    format!("{:#}", locate(members).1.unwrap_err())
}

fn with_main_library(change: impl FnOnce(&mut Vec<u8>)) -> Vec<Member> {
    let mut members = root("");
    let Member::File(_, bytes) = &mut members[0] else { unreachable!() };
    change(bytes);
    members
}

fn below(folder: &str, members: Vec<Member>) -> Vec<Member> {
    let moved = |member| match member {
        Member::File(name, bytes) => Member::File(format!("{folder}/{name}"), bytes),
        Member::Link(name, target) | Member::HardLink(name, target) => {
            Member::Link(format!("{folder}/{name}"), target)
        }
    };
    members.into_iter().map(moved).collect()
}

#[test]
fn the_host_is_the_library_that_this_test_runs_on() {
    // SAFETY: glibc returns a static C string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    let host = Libc::host().unwrap();
    assert_eq!((host.version.as_str(), host.arch), (version.to_str().unwrap(), Arch::HOST));
    assert_says(&fs::read_to_string("/proc/self/maps").unwrap(), host.main_library().to_str().unwrap());
}

#[test]
fn absolute_links_stay_inside_the_root_for_the_loader_too() {
    let (sandbox, libc) = locate(&root("mine"));
    let libc = libc.unwrap();
    assert_eq!(libc.loader, sandbox.path("root/opt/real/loader"));
    assert!(fs::read(libc.search_path[0].join("libc.so.6")).unwrap().ends_with(b"mine"));
    assert_ne!(libc.id, Libc::host().unwrap().id);
    assert_eq!(locate(&root("")).1.unwrap().id, Libc::host().unwrap().id);
}

#[test]
fn a_link_never_leads_to_the_hosts_library() {
    let host = Libc::host().unwrap().main_library().display().to_string();
    for target in [host.clone(), format!("../../../../../../..{host}")] {
        assert_says(&refusal(&[Member::Link("lib/libc.so.6".into(), target)]), "leads to");
    }
    assert_says(&refusal(&[Member::Link("lib/libc.so.6".into(), "libc.so.6".into())]), "circle");
}

#[test]
fn a_sysroot_is_found_deep_in_a_toolchain() {
    assert!(locate(&below("gcc/12/triplet/sysroot", root(""))).1.is_ok());
}

#[test]
fn an_unusable_library_gets_its_cause() {
    assert_says(&refusal(&with_main_library(|bytes| bytes.truncate(bytes.len() / 2))), "truncated");
    assert_says(&refusal(&with_main_library(|bytes| bytes.truncate(10))), "truncated");
    assert_says(&refusal(&with_main_library(|bytes| *bytes = b"GROUP ( x )".into())), "not an ELF file");
    assert_says(&refusal(&with_main_library(|bytes| bytes[18] = 22)), "s390");
    assert_says(&refusal(&root("")[..2]), "not its loader");
}

#[test]
fn a_folder_without_exactly_one_libc_says_what_it_holds() {
    assert_says(&refusal(&[]), "it is empty");
    assert_says(&refusal(&[Member::File("notes.txt".into(), Vec::new())]), "it holds notes.txt");
    let text = refusal(&[below("one", root("1")), below("two", root("2"))].concat());
    assert_says(&text, "one/opt/real/libc-2.so");
    assert_says(&text, "two/opt/real/libc-2.so");
}

#[test]
fn a_multilib_root_gives_the_hosts_architecture() {
    let mut members = root("");
    for (folder, machine) in
        [("a-linux-gnu", if Arch::HOST == Arch::Aarch64 { 62 } else { 183 }), ("b-linux-gnu", 3)]
    {
        let foreign = |path: &std::path::Path| {
            let mut bytes = fs::read(path).unwrap();
            bytes[18] = machine;
            bytes
        };
        let host = Libc::host().unwrap();
        members.push(Member::File(format!("usr/lib/{folder}/libc.so.6"), foreign(host.main_library())));
        members.push(Member::File(format!("usr/lib/{folder}/ld-2.so"), foreign(&host.loader)));
        members.extend(
            host.libraries[1..3]
                .iter()
                .map(|(name, path)| Member::File(format!("usr/lib/{folder}/{name}"), foreign(path))),
        );
    }
    assert_eq!(locate(&members).1.unwrap().arch, Arch::HOST);
}

#[test]
fn an_address_is_named_by_the_function_that_holds_it() {
    let host = Libc::host().unwrap();
    let bytes = fs::read(host.main_library()).unwrap();
    let file = elf::File::parse(&*bytes).unwrap();
    let start = file.dynamic_symbols().find(|symbol| symbol.name() == Ok("getenv")).unwrap().address();
    let module = Module::load(host.main_library()).unwrap();
    assert_eq!(module.function_at(start + 4), Some(("getenv", 4)));
    assert_eq!(module.function_at(u64::MAX), None);
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the libraries of scripts/fetch-test-libs"]
    fn every_real_build_is_identified_from_its_files() {
        let folder = crate::common::test_library("").display().to_string();
        let builds: Vec<_> = glob::glob(&format!("{folder}/[gm]*-*")).unwrap().flatten().collect();
        assert!(builds.len() >= 31, "{builds:?}");
        for path in builds {
            let libc = Libc::locate(&path).unwrap();
            assert!(path.ends_with(libc.describe().replace(' ', "-")), "{path:?} is {}", libc.describe());
            let elides = libc.arch.has_transactions() && ("2.17".."2.43").contains(&libc.version.as_str());
            assert_eq!(libc.has_elision, elides, "{path:?}");
        }
    }
}
