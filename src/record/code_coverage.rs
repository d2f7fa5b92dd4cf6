//! Which of a library's synchronisation code has been reached.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeCoverage {
    pub functions: Vec<FunctionCoverage>,
    /// The thread library's exported functions that nothing called.
    pub uncalled: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionCoverage {
    /// Its symbol, or its place if it has none.
    pub name: String,
    pub module: String,
    /// As its module's symbols and a disassembler have it.
    pub address: u64,
    /// The groups whose functions lead to it.
    pub groups: Vec<String>,
    pub instructions: Offsets,
    pub atomics: Offsets,
    pub futex_calls: Offsets,
    /// The `file:line` of its start, and of each atomic instruction and futex call, by their offsets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<(u64, String)>,
}

/// Instructions, by their offsets in a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offsets {
    pub reached: BTreeSet<u64>,
    pub unreached: BTreeSet<u64>,
}

impl CodeCoverage {
    /// Adds what another cell has reached in the same library.
    pub fn add(&mut self, other: &Self) {
        self.uncalled.retain(|name| other.uncalled.contains(name));
        for function in &other.functions {
            let is_same = |own: &&mut FunctionCoverage| {
                (&own.module, own.address) == (&function.module, function.address)
            };
            match self.functions.iter_mut().find(is_same) {
                Some(own) => {
                    own.instructions.add(&function.instructions);
                    own.atomics.add(&function.atomics);
                    own.futex_calls.add(&function.futex_calls);
                }
                None => self.functions.push(function.clone()),
            }
        }
    }
}

impl Offsets {
    fn add(&mut self, other: &Self) {
        self.reached.extend(&other.reached);
        self.unreached.retain(|offset| !other.reached.contains(offset));
    }
}
