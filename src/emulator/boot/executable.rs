//! Starts a user's executable, under the chosen libc's loader unless it is static.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use object::elf::PT_INTERP;
use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSymbol};

use super::exec::{self, Start};
use super::{Libraries, Setup};
use crate::arch::{Arch, elf};
use crate::emulator::arch;
use crate::emulator::cpu::Model;
use crate::emulator::kernel::{File, FileSystem, Machine, Settings};
use crate::libc::{Flavour, unwinder};

/// glibc loads its unwinder when one of these is first called, which no schedule should have to repeat.
const UNWINDING: [&str; 4] = ["pthread_exit", "pthread_cancel", "thrd_exit", "backtrace"];

/// How a program is started.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub arguments: &'a [Vec<u8>],
    pub folder: &'a str,
    /// An empty folder that only the guest has.
    pub scratch: &'a str,
    pub seed: u64,
}

/// A program's file, and the libraries that it will be given.
pub struct Executable {
    pub file: File,
    pub is_static: bool,
    arch: Arch,
    libraries: Libraries,
    environment: Vec<String>,
    model: Model,
    announces_vdso: bool,
}

impl Executable {
    pub fn read(setup: Setup<'_>, path: &Path) -> Result<Self> {
        let (path, libc) = (std::fs::canonicalize(path)?, setup.libc);
        let bytes = elf::read(&path)?;
        ensure!(!bytes.starts_with(b"#!"), "it is a script, and explore runs only machine code");
        let (arch, parsed) = elf::parse_loadable(&bytes)?;
        let is_static = parsed.elf_program_headers().iter().all(|it| it.p_type(LittleEndian) != PT_INTERP);
        ensure!(
            arch == libc.arch || is_static,
            "it is for {arch}, but the libc {} is for {}; name one for {arch} with --libc",
            libc.name,
            libc.arch
        );
        ensure!(
            !is_static || setup.preloads.is_empty(),
            "it is linked statically, so nothing can be preloaded"
        );
        let libraries = Libraries::gather(setup, elf::run_path(&path, &bytes))?;

        let is_glibc = libc.flavour == Flavour::Glibc;
        let mut imports = parsed.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
        let unwinder = format!("{}/{}", FileSystem::LIBRARIES, unwinder::NAME);
        let mut env: BTreeMap<String, String> = setup.env.clone();
        if is_glibc
            && imports.any(|name| UNWINDING.contains(&name))
            && libraries.files.get(&unwinder).is_some()
        {
            env.insert("LD_PRELOAD".into(), unwinder);
        }
        let name = path.to_str().context("its path is not valid UTF-8")?;
        Ok(Self {
            file: libraries.files.add(name, &bytes, name, Some(path.clone())),
            is_static,
            arch,
            environment: libraries.environment(Setup { env: &env, ..setup }),
            libraries,
            model: Model { level: 0, transactions: setup.elision, lse: false },
            announces_vdso: is_glibc && arch::of(arch).signal_frame.unwind_rules.is_some(),
        })
    }

    /// How many levels of the instruction set there are to try.
    pub fn levels(&self) -> u8 {
        arch::of(self.arch).isa.levels
    }

    /// A process that is about to run its first instruction, and the program's own entry point.
    pub fn start(&self, command: Command<'_>, level: u8) -> Result<(Machine, u64)> {
        let model = Model { level, ..self.model };
        let mut machine = Machine::new(arch::of(self.arch), model, Arc::clone(&self.libraries.files));
        (machine.settings, machine.seed) = (&Settings::PROGRAM, command.seed);
        machine.place_program(&self.file, command.folder, command.scratch);
        exec::map_fixed_pages(&mut machine);
        let program = exec::map(&mut machine, &self.file)?;
        let loader =
            (!self.is_static).then(|| exec::map(&mut machine, &self.libraries.loader)).transpose()?;
        let (arguments, environment) = (command.arguments, &self.environment[..]);
        let start = Start { arguments, environment, program, loader, announces_vdso: self.announces_vdso };
        exec::start(&mut machine, model, &start)?;
        Ok((machine, program.entry))
    }

    pub fn check_preloads(&self, machine: &Machine) -> Result<()> {
        self.libraries.check_preloads(machine)
    }

    pub fn loader(&self) -> &File {
        &self.libraries.loader
    }
}
