//! Bytes to p-code, for code that runs again and again.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::registers::{RegisterFile, RegisterSet};
use crate::arch::Arch;
use crate::sleigh::{self, Instruction, Varnode, WINDOW};

/// About two boots' worth. A decoded instruction takes up to a kilobyte.
const CACHED_INSTRUCTIONS: usize = 24_000;

/// Decodes one architecture. A process has one of each, which remembers what it has decoded lately.
pub struct Decoder {
    pub registers: RegisterFile,
    arch: Arch,
    user_ops: Vec<String>,
    cache: Mutex<Cache>,
}

type Cache = FxHashMap<(u64, [u8; WINDOW]), Option<Arc<Instruction>>>;

impl Decoder {
    pub fn of(arch: Arch, registers: &RegisterSet) -> &'static Self {
        static DECODERS: [OnceLock<Decoder>; Arch::ALL.len()] = [const { OnceLock::new() }; Arch::ALL.len()];
        DECODERS[arch as usize].get_or_init(|| Self {
            registers: RegisterFile::new(registers, |name| sleigh::register(arch, name)),
            arch,
            user_ops: sleigh::user_ops(arch),
            cache: Mutex::default(),
        })
    }

    /// The name of the operation that a `CALLOTHER` invokes.
    pub fn user_op(&self, index: u64) -> &str {
        self.user_ops.get(index as usize).map_or("unknown", String::as_str)
    }

    /// Any register of the specification, by its name there.
    pub fn register(&self, name: &str) -> Option<Varnode> {
        sleigh::register(self.arch, name)
    }

    /// Decodes the instruction that `bytes` start with, if they start with one.
    pub fn decode(&self, address: u64, bytes: [u8; WINDOW]) -> Option<Arc<Instruction>> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache.get(&(address, bytes)) {
            return known.clone();
        }
        if cache.len() >= CACHED_INSTRUCTIONS {
            cache.clear();
        }
        let instruction = sleigh::instruction(self.arch, address, &bytes).map(Arc::new);
        cache.insert((address, bytes), instruction.clone());
        instruction
    }
}
