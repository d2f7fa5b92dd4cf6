//! What `--lock` names: a lock from outside the libc, and the POSIX functions whose places it takes.

mod fit;
mod library;
mod read;

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use self::library::Library;
use super::Preload;
use crate::libc::Arch;
use crate::world::{Conventions, Function, MOST_INIT_ARGUMENTS, Shape, Success};

numbered! {
    /// Something that a lock can do, named by its key in a description.
    pub enum Operation {
        Init = "init",
        Destroy = "destroy",
        Lock = "lock",
        Trylock = "trylock",
        Timedlock = "timedlock",
        Unlock = "unlock",
        ReadLock = "read-lock",
        ReadTrylock = "read-trylock",
        ReadTimedlock = "read-timedlock",
        ReadUnlock = "read-unlock",
    }
}

impl Operation {
    /// What the lock does when a workload calls `function`.
    fn standing_in_for(function: Function) -> Option<Self> {
        Some(match function {
            Function::MutexInit | Function::RwlockInit => Self::Init,
            Function::MutexDestroy | Function::RwlockDestroy => Self::Destroy,
            Function::MutexLock | Function::RwlockWrlock => Self::Lock,
            Function::MutexTrylock | Function::RwlockTrywrlock => Self::Trylock,
            Function::MutexTimedlock | Function::RwlockTimedwrlock => Self::Timedlock,
            Function::MutexUnlock | Function::RwlockUnlock => Self::Unlock,
            Function::RwlockRdlock => Self::ReadLock,
            Function::RwlockTryrdlock => Self::ReadTrylock,
            Function::RwlockTimedrdlock => Self::ReadTimedlock,
            Function::RwlockReadUnlock => Self::ReadUnlock,
            _ => return None,
        })
    }

    /// Whether it may rightly fail, because the lock is taken.
    fn is_attempt(self) -> bool {
        matches!(self, Self::Trylock | Self::Timedlock | Self::ReadTrylock | Self::ReadTimedlock)
    }
}

/// One function of a lock.
#[derive(Clone, Debug)]
struct Binding {
    symbol: String,
    success: Success,
    /// The file and line that name it.
    place: String,
}

/// A checked description.
#[derive(Debug)]
pub struct Lock {
    /// As the user gave it.
    pub path: PathBuf,
    pub shape: Shape,
    library: Library,
    /// By `Operation`.
    bindings: [Option<Binding>; Operation::ALL.len()],
    init_arguments: [i64; MOST_INIT_ARGUMENTS],
}

impl Lock {
    /// The file with its code for `arch`. A lock that is part of the libc has none.
    pub fn library(&self, arch: Arch) -> Option<&Path> {
        self.library.file(arch)
    }

    fn has(&self, operation: Operation) -> bool {
        self.bindings[operation as usize].is_some()
    }

    fn binding(&self, function: Function) -> Option<&Binding> {
        let operation = Operation::standing_in_for(function)?;
        // An attempt that does not wait at all is a timed one whose time has run out.
        let substitute = match operation {
            Operation::Timedlock => Operation::Trylock,
            Operation::ReadTimedlock => Operation::ReadTrylock,
            other => other,
        };
        self.bindings[operation as usize].as_ref().or(self.bindings[substitute as usize].as_ref())
    }

    /// The symbol to call for `function`. `None` if a lock takes its place and has nothing to do there.
    pub fn symbol_for(lock: Option<&Self>, function: Function) -> Option<&str> {
        match lock.zip(Operation::standing_in_for(function)) {
            Some((lock, _)) => lock.binding(function).map(|binding| binding.symbol.as_str()),
            None => Some(function.name()),
        }
    }

    /// The preloads and then the lock's library, which so stands where it would if the program linked to it.
    pub fn after_preloads(lock: Option<&Self>, preloads: &[Preload], arch: Arch) -> Vec<Preload> {
        let own = lock.and_then(|lock| lock.library(arch)).map(|path| Preload::File(path.into()));
        preloads.iter().cloned().chain(own).collect()
    }

    /// The functions for which the lock has code of its own.
    pub fn functions(&self) -> impl Iterator<Item = Function> {
        Function::ALL.iter().copied().filter(|function| self.binding(*function).is_some())
    }

    /// Those of them that take the lock.
    pub fn ways_in(&self) -> impl Iterator<Item = Function> {
        self.functions().filter(|function| {
            function.acquires() || Operation::standing_in_for(*function).is_some_and(Operation::is_attempt)
        })
    }

    /// How the function with this symbol says that it has succeeded.
    pub fn success_of(&self, symbol: &str) -> Option<Success> {
        self.bindings.iter().flatten().find(|binding| binding.symbol == symbol).map(|found| found.success)
    }

    pub fn conventions(&self) -> Conventions {
        let success = |index: usize| {
            let function = Function::ALL[index];
            Operation::standing_in_for(function)?;
            Some(self.binding(function).map_or(Success::Always, |binding| binding.success))
        };
        Conventions { success: std::array::from_fn(success), init_arguments: self.init_arguments }
    }

    /// A hash of what the description says, whatever its comments, its order and its library's path.
    pub fn id(&self) -> String {
        let mut text = format!("{} {} {:?}", self.shape.size, self.shape.alignment, self.init_arguments);
        for (operation, binding) in Operation::ALL.iter().zip(&self.bindings) {
            text.extend(binding.iter().map(|it| format!(" {operation}={}/{}", it.symbol, it.success as u8)));
        }
        format!("{:016x}", xxh3_64(text.as_bytes()))
    }
}
