//! Libraries, packages and core files.

use std::fs;
use std::ops::Range;
use std::process::Command;
use std::sync::Arc;

use lockrattle::arch::elf;
use lockrattle::diagnose::{self, Modules, core_file};
use lockrattle::explore;
use lockrattle::libc::store::{AddOptions, Store};
use lockrattle::libc::{Libc, SizeLimit};
use lockrattle::plan::{Cell, Preload};
use lockrattle::program;
use lockrattle::record::{Engine, Guard};
use lockrattle::report;
use object::read::elf::ProgramHeader;
use object::{LittleEndian as Le, Object};

use crate::common::Scratch;
use crate::fuzz::{check, damage, damaged, elf_regions};
use crate::packages::{self, Member};
use crate::write;

fn small_library(scratch: &Scratch) -> Vec<u8> {
    fs::read(scratch.preload("small.so", "broken.c", "-g -DINVENTS_TOKENS")).unwrap()
}

#[test]
fn shared_objects() {
    let sample = small_library(&Scratch::new());
    check(2000, damage(elf_regions(&sample)), |damage| {
        let bytes = damaged(&sample, &damage);
        elf::build_id(&bytes).and_then(elf::debug_path);
        if let Ok(module) = lockrattle::symbols::Module::new(bytes[..].into(), None) {
            for at in [0, 0x1100, u64::MAX] {
                _ = (module.span(), module.calls_at(at), module.variable_at(at), module.instruction_at(at));
                module.unwind_tables().description(at);
            }
        }
        elf::parse_shared_object(&bytes).is_ok()
    });
}

#[test]
fn a_c_library() {
    let scratch = Scratch::new();
    packages::lay_out(&packages::root(""), &scratch.path("root"));
    let path = scratch.path("root/opt/real/libc-2.so");
    let sample = fs::read(&path).unwrap();
    let banner = memchr::memmem::find(&sample, b"GNU C Library ").unwrap();
    let regions = [elf_regions(&sample), vec![banner..banner + 80; 20]].concat();
    check(60, damage(regions), |damage| {
        write(&path, damaged(&sample, &damage));
        Libc::locate(scratch.path("root")).map(|libc| libc.describe()).is_ok()
    });
}

/// The harness maps the loader itself, and whatever the loader asks for in a preload's name.
#[test]
fn what_explore_boots() {
    let scratch = Scratch::new();
    let host = Libc::host().unwrap();
    let (loader, preload) = (fs::read(&host.loader).unwrap(), small_library(&scratch));
    let libc = Libc { loader: scratch.path(host.arch.loader_name()), ..host };
    let mut cell = Cell::new(0, Engine::Explore, Arc::new(libc));
    cell.preload.push(Preload::File(scratch.path("small.so")));
    write(&cell.libc.loader, &loader);
    for (path, sample) in [(&cell.libc.loader, &loader), (&scratch.path("small.so"), &preload)] {
        check(12, damage(elf_regions(sample)[..2].to_vec()), |damage| {
            write(path, damaged(sample, &damage));
            explore::prepare(&cell).is_ok()
        });
        write(path, sample);
    }
}

/// Gives each header of a tar file its checksum back, so that the damage is read.
fn with_checksums(mut bytes: Vec<u8>) -> Vec<u8> {
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    bytes
}

#[test]
fn packages() {
    let scratch = Scratch::new();
    let members = [
        Member::File("lib/real.so".into(), small_library(&scratch)[..400].into()),
        Member::Link("lib/link.so".into(), "real.so".into()),
        Member::HardLink("lib/twin.so".into(), "lib/real.so".into()),
    ];
    let tar = packages::tar(&members);
    let compressed = ["gz", "bz2", "lz4", "xz", "zst"].map(|format| packages::compress(format, &tar));
    let packed = [
        packages::deb("libc6", "2.36-9", &members),
        packages::rpm("2.17", "326.el7", &members),
        packages::apk("1.2.5-r0", &members),
        packages::conda("2.17", &members),
        tar,
    ];
    let options = AddOptions { limit: SizeLimit(1 << 20), ..AddOptions::default() };
    let add = |bytes: &[u8]| {
        write(&scratch.path("package"), bytes);
        let spec = scratch.path("package").to_str().unwrap().into();
        format!("{:#}", Store::at(scratch.path("home")).add(&[spec], &options, &|_| {}).unwrap_err())
    };
    for sample in compressed.iter().chain(&packed) {
        // There is no C library in it, which comes out only once it has been unpacked.
        let when_sound = add(sample);
        let is_tar = sample.get(257..262) == Some(b"ustar");
        let cases = proptest::option::weighted(0.9, damage(vec![0..sample.len().min(2048), 0..sample.len()]));
        check(60, cases, |damage| {
            let bytes = damaged(sample, &damage.unwrap_or_default());
            add(&if is_tar { with_checksums(bytes) } else { bytes }) == when_sound
        });
    }
}

/// Has a debugger take a core of a scene of a fixture, which is compiled to `program`.
fn dump(scratch: &Scratch, source: &str, scene: &str) -> Vec<u8> {
    scratch.compile("program", &format!("program/{source}"), "-g");
    write(&scratch.path("guard.so"), program::guard::image(Guard::Check).unwrap());
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-ex", "set exec-wrapper env LD_PRELOAD=./guard.so", "-ex", "run"]);
    gdb.args(["-ex", "generate-core-file core", "--args", "./program", scene]);
    gdb.current_dir(scratch.path("")).env_remove("DEBUGINFOD_URLS").output().unwrap();
    fs::read(scratch.path("core")).unwrap()
}

/// The headers, the notes, and the parts of each writable segment that are not blank. The stacks, a thrown
/// exception and the guard's evidence are among those.
fn core_regions(core: &[u8]) -> Vec<Range<usize>> {
    let file = elf::File::parse(core).unwrap();
    assert_eq!(file.kind(), object::ObjectKind::Core);
    let (mut tables, mut memory) = (elf_regions(core)[..2].to_vec(), Vec::new());
    for header in file.elf_program_headers() {
        let (start, length) = header.file_range(Le);
        let blocks =
            (start as usize..(start + length) as usize).step_by(128).map(|at| at..core.len().min(at + 128));
        let used: Vec<_> = blocks.filter(|block| core[block.clone()].iter().any(|byte| *byte != 0)).collect();
        let is_notes = header.p_vaddr(Le) == 0;
        if is_notes { &mut tables } else { &mut memory }.extend(used.into_iter().take(100));
    }
    tables.iter().cycle().take(memory.len()).cloned().chain(memory).collect()
}

/// Does what `inspect` does, and says whether that gave a backtrace.
fn inspect(scratch: &Scratch, modules: &Modules) -> bool {
    let Ok(snapshot) = core_file::read(&scratch.path("core")) else { return false };
    let hang = diagnose::hang(std::slice::from_ref(&snapshot), modules, diagnose::HangBasis::Proved);
    let finding = if snapshot.signal.is_some() { diagnose::death(&snapshot, modules, "") } else { hang };
    report::describe_finding(&finding, "".as_ref());
    !finding.stacks.is_empty()
}

#[test]
#[ignore = "needs gdb"]
fn core_files_and_the_guards_evidence() {
    for (source, scene) in
        [("failures.c", "damaged_pointer"), ("failures.cpp", "uncaught"), ("mutexes.c", "double_unlock")]
    {
        let (scratch, modules) = (Scratch::new(), Modules::default());
        let sample = dump(&scratch, source, scene);
        check(150, damage(core_regions(&sample)), |damage| {
            write(&scratch.path("core"), damaged(&sample, &damage));
            inspect(&scratch, &modules)
        });
    }
}

#[test]
#[ignore = "needs gdb"]
fn unwinding_rules_and_debug_information() {
    let scratch = Scratch::new();
    dump(&scratch, "failures.c", "null_store");
    let sample = fs::read(scratch.path("program")).unwrap();
    // A change to the first page would only have the file set aside as another.
    let regions = elf_regions(&sample).into_iter().filter(|region| region.start >= 1024);
    check(20, damage(regions.collect()), |damage| {
        write(&scratch.path("program"), damaged(&sample, &damage));
        inspect(&scratch, &Modules::default())
    });
}
