//! Where the instructions to test come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockrattle::arch::Encoding;
use lockrattle::emulator::cpu::Tier;
use lockrattle::libc::{Arch, Libc};
use lockrattle::plan::{Cell, Model, Preload, Program};
use lockrattle::record::{Elision, Engine};
use lockrattle::sleigh::Instruction;
use lockrattle::workloads::{Group, Workload};
use lockrattle::{explore, workloads};
use object::{Object, ObjectSection};

use crate::common::{Scratch, test_library, usual_glibc};
use crate::emulator::Emulator;
use crate::forms::{Forms, form};
use crate::reference::compile;

/// A workload is left once so many of its schedules in a row have run nothing new on a library.
const SCHEDULES: usize = 24;

/// Instructions that ran or were compiled together, in the order of their addresses.
pub type Listing = Vec<Arc<Instruction>>;

pub fn forms_of(arch: Arch, listings: &[Listing]) -> Forms {
    let (mut forms, mut seen) = (Forms::new(), BTreeSet::new());
    for instruction in listings.iter().flatten().filter(|instruction| seen.insert(&instruction.bytes)) {
        forms.entry(form(arch, instruction)).or_default().insert(instruction.bytes.clone());
    }
    forms
}

fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let paths: BTreeSet<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.into_iter().collect()
}

fn pinned_libraries(arch: Arch) -> Vec<PathBuf> {
    let mut folders = sorted_entries(&test_library(""));
    folders.retain(|folder| folder.file_name().unwrap().to_string_lossy().contains(&format!("-{arch}")));
    assert!(!folders.is_empty(), "there is no test library for {arch}");
    folders
}

/// What every workload executes on every test library, with and without elision. The models and the
/// allocators are built for this machine, and are preloaded into its library.
pub fn of_workloads(arch: Arch) -> Vec<Listing> {
    let mut setups = Vec::new();
    for folder in pinned_libraries(arch) {
        let libc = Arc::new(Libc::locate(&folder).unwrap());
        setups.extend([Elision::Off, Elision::On].map(|elision| (Arc::clone(&libc), elision, None)));
    }
    if arch == Arch::HOST {
        let libc = Arc::new(Libc::host().unwrap());
        let allocators = sorted_entries(&test_library("allocators")).into_iter().map(Preload::File);
        let preloads = Model::all().iter().map(Preload::Model).chain(allocators);
        setups.extend(preloads.map(|preload| (Arc::clone(&libc), Elision::Off, Some(preload))));
    }
    let list = |(libc, elision, preload): (Arc<Libc>, Elision, Option<Preload>)| {
        let cell = |workload| Cell {
            elision,
            preload: preload.iter().cloned().collect(),
            ..Cell::new(workload, Engine::Explore, Arc::clone(&libc))
        };
        // Elision and these preloads change only the locks and the allocator, whose calls the other workloads all make.
        let is_varied = elision == Elision::On || preload.is_some();
        let is_needed = |workload: &Workload| {
            !is_varied || !workload.is_in(Group::Thread) && !workload.is_in(Group::Process)
        };
        let cells: Vec<_> =
            (0..workloads::ALL.len()).filter(|index| is_needed(workloads::ALL[*index])).map(cell).collect();
        explore::instructions_run(&cells, SCHEDULES).unwrap_or_else(|error| {
            panic!("{} {:?}: {error:#}", libc.name, preload.map(|preload| preload.name()))
        })
    };
    setups.into_iter().map(list).filter(|listing| !listing.is_empty()).collect()
}

/// What ordinary programs execute: C on every architecture, and C++ on this machine's.
pub fn of_programs(arch: Arch) -> Vec<Listing> {
    let (scratch, libc) = (Scratch::new(), Arc::new(Libc::locate(usual_glibc(arch)).unwrap()));
    let everyday = scratch.compile_for(arch, "everyday", "everyday.c", "-lm");
    let mut commands =
        ["descriptors", "numbers", "strings"].map(|name| vec![everyday.clone().into(), name.into()]).to_vec();
    if arch == Arch::HOST {
        let objects = scratch.compile("objects", "corpus/objects.cpp", "");
        commands.push(vec![objects.into(), "erased_entry".into(), "twin".into()]);
    }
    let list = |command| {
        let cell = Cell::for_program(
            Arc::new(Program { command, ..Program::default() }),
            Engine::Explore,
            Arc::clone(&libc),
        );
        explore::program::instructions_run(&cell).unwrap()
    };
    commands.into_iter().map(list).collect()
}

/// Everything that gcc makes of `ordinary.c`.
pub fn of_ordinary_code(arch: Arch) -> Vec<Listing> {
    let variants: &[&str] = match arch {
        Arch::X86_64 => &["-O0", "-O2", "-O3 -mcx16", "-O1 -fcf-protection"],
        Arch::Aarch64 => {
            &["-O0", "-O3", "-O2 -mno-outline-atomics", "-O2 -march=armv8.1-a -mbranch-protection=standard"]
        }
        Arch::Ppc64le => &["-O0", "-O2", "-O3", "-O2 -mcpu=power9"],
        Arch::Riscv64 => &["-O0", "-O2", "-O2 -march=rv64g"],
    };
    let (scratch, mut emulator) = (Scratch::new(), Emulator::new(arch, Tier::Exact));
    let list = |flags: &&str| {
        let path = scratch.path("ordinary.o");
        compile(arch, "ordinary.c", |compiler| {
            compiler.args(flags.split(' ')).args(["-fPIC", "-c", "-o"]).arg(&path)
        });
        list_file(&mut emulator, &path)
    };
    variants.iter().map(list).collect()
}

/// Every instruction of a library's main file, whether or not anything runs it.
pub fn of_whole_library(arch: Arch) -> Vec<Listing> {
    let libc = Libc::locate(usual_glibc(arch)).unwrap();
    vec![list_file(&mut Emulator::new(libc.arch, Tier::Exact), libc.main_library())]
}

/// The distinct instructions in an ELF file's text.
fn list_file(emulator: &mut Emulator, path: &Path) -> Listing {
    let file = std::fs::read(path).unwrap();
    let file = object::File::parse(&file[..]).unwrap();
    let mut text = file.section_by_name(".text").unwrap().data().unwrap();
    let (mut listing, mut seen) = (Listing::new(), BTreeSet::new());
    while !text.is_empty() {
        let length = match emulator.arch.facts().encoding {
            Encoding::X86 => crate::forms::decode_x86(text).len(),
            Encoding::Parcels if text[0] & 3 != 3 => 2,
            Encoding::Words | Encoding::Parcels => 4,
        };
        // What does not decode is an error that shows its bytes.
        if seen.insert(&text[..length]) {
            listing.extend(emulator.load(&text[..length]));
        }
        text = &text[length..];
    }
    listing
}
