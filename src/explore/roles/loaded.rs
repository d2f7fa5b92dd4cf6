//! A library as its loader leaves it, before any role has a thread.
//!
//! Loading takes as long as a short cell has in all, so the last few results are kept for the next cells.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::setup::Setup;
use crate::arch::tls_library;
use crate::emulator::boot::{self, Library, Process};
use crate::libc::Libc;
use crate::plan::{Lock, Preload};
use crate::world::{Function, TlsLibrary};

/// One for each setting of elision.
const KEPT: usize = 2;

#[derive(Clone)]
pub struct Loaded {
    pub process: Process,
    /// The address of each `Function`, or zero.
    pub functions: Vec<u64>,
    /// The words that make it the process that a CPU with LSE atomics would have had, if that was asked for.
    pub lse: Arc<[(u64, u64)]>,
}

/// All that loading depends on.
#[derive(PartialEq)]
struct Inputs {
    libc: Libc,
    preloads: Vec<Library>,
    env: BTreeMap<String, String>,
    /// The name of each `Function`.
    symbols: Vec<Option<String>>,
    elision: bool,
    lse: bool,
    lists_instructions: bool,
}

pub fn get(
    Setup { libc, preload, lock, env, elision, lse, lists_instructions, .. }: Setup<'_>,
) -> Result<Loaded> {
    static RECENT: Mutex<VecDeque<(Inputs, Loaded)>> = Mutex::new(VecDeque::new());
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let inputs = Inputs {
        libc: libc.clone(),
        preloads: Lock::after_preloads(lock, preload, libc.arch)
            .iter()
            .map(library)
            .collect::<Result<_>>()?,
        env: env.clone(),
        symbols: Function::ALL
            .iter()
            .map(|function| Lock::symbol_for(lock, *function).map(String::from))
            .collect(),
        elision,
        lse,
        lists_instructions,
    };
    if let Some((_, loaded)) = recent().iter().find(|(known, _)| *known == inputs) {
        return Ok(loaded.clone());
    }
    let loaded = load(&inputs)?;
    let mut recent = recent();
    recent.push_front((inputs, loaded.clone()));
    recent.truncate(KEPT);
    Ok(loaded)
}

fn load(
    &Inputs { ref libc, ref preloads, ref env, ref symbols, elision, lse, lists_instructions }: &Inputs,
) -> Result<Loaded> {
    let boot = |lse| boot::boot(boot::Setup { libc, preloads, env, elision, lse, lists_instructions });
    let mut process = boot(false)?;
    let lse = if lse { process.differences(&boot(true)?).into() } else { Arc::default() };
    for &library in TlsLibrary::ALL {
        let path = path_of(library);
        process.machine.files.add(&path, &tls_library(libc.arch, library), &path, None);
    }
    let find = |symbol: &Option<String>| symbol.as_ref().map_or(Ok(0), |name| process.find(name));
    let mut functions: Vec<u64> = symbols.iter().map(find).collect::<Result<_>>()?;
    // A preload with locks of its own may lack the calls that take a clock, and the libc's would break those locks.
    for (timed, clocked) in Function::CLOCKED {
        let file =
            |function: Function| process.machine.file_at(functions[function as usize]).map(|file| file.path);
        if file(timed) != file(clocked) {
            functions[clocked as usize] = 0;
        }
    }
    Ok(Loaded { process, functions, lse })
}

/// Short enough for the room that a call has for it.
pub fn path_of(library: TlsLibrary) -> String {
    format!("/tls/{library}.so")
}

pub fn library(preload: &Preload) -> Result<Library> {
    let host_path = match preload {
        Preload::File(path) => Some(path.clone()),
        Preload::Model(_) => None,
    };
    Ok(Library { name: preload.name(), contents: preload.image()?, host_path })
}
