//! Decodes machine code with Ghidra's SLEIGH.
//!
//! Loading a specification and decoding with it are most of a process's first boot. So the answers for
//! a library are kept in the cache, and SLEIGH is loaded only for a question that is not there.

mod instruction;
mod memo;
mod user_ops;

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use libsla::{
    Address, AddressSpace, AddressSpaceType, GhidraSleigh, InstructionLoader, OpCode, Sleigh, VarnodeData,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::arch::{Arch, SleighFacts};
use crate::libc::{Libc, folders};
pub use instruction::{Instruction, Location, Pcode, Varnode, WINDOW};
use memo::Memo;

/// Libraries share this many files, so that the cache stays small.
const FILES: u64 = 64;

/// One architecture's source of answers.
struct Source {
    specification: Option<Specification>,
    memo: Option<Memo>,
}

fn source(arch: Arch) -> MutexGuard<'static, Source> {
    static SOURCES: [Mutex<Source>; Arch::ALL.len()] =
        [const { Mutex::new(Source { specification: None, memo: None }) }; Arch::ALL.len()];
    SOURCES[arch as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

fn ask<T: Serialize + DeserializeOwned>(
    arch: Arch,
    question: &[&[u8]],
    work: impl FnOnce(&mut Specification) -> T,
) -> T {
    let Source { specification, memo } = &mut *source(arch);
    let work = || work(specification.get_or_insert_with(|| Specification::load(arch)));
    match memo {
        Some(memo) => memo.answer(&question.concat(), work),
        None => work(),
    }
}

/// The instruction that `bytes` start with, if they start with one.
pub fn instruction(arch: Arch, address: u64, bytes: &[u8; WINDOW]) -> Option<Instruction> {
    let Some((mnemonic, substitute)) = (arch.facts().sleigh.substitute)(*bytes) else {
        return decode(arch, address, bytes);
    };
    let other = decode(arch, address, &substitute)?;
    let bytes = bytes[..other.bytes.len()].to_vec();
    Some(Instruction { bytes, mnemonic: mnemonic.into(), pcode: None, ..other })
}

fn decode(arch: Arch, address: u64, bytes: &[u8; WINDOW]) -> Option<Instruction> {
    ask(arch, &[b"I", &address.to_le_bytes(), bytes], |specification| specification.decode(address, bytes))
}

pub fn register(arch: Arch, name: &str) -> Option<Varnode> {
    ask(arch, &[b"R", name.as_bytes()], |specification| {
        specification.sleigh.register_from_name(name).ok().as_ref().map(varnode)
    })
}

/// Each user operation's name, by its number.
pub fn user_ops(arch: Arch) -> Vec<String> {
    ask(arch, &[b"U"], |specification| specification.user_ops.clone())
}

/// While this lives, answers come from a library's file in the cache, and new ones are added to it.
/// Each question holds all that its answer depends on, so other code may run meanwhile.
pub struct DecodingCache(Arch);

impl DecodingCache {
    pub fn open(libc: &Libc) -> Option<Self> {
        Self::named(libc, "")
    }

    /// Each program has its libraries at other addresses.
    pub fn for_program(libc: &Libc, executable: &std::path::Path) -> Option<Self> {
        Self::named(libc, &executable.to_string_lossy())
    }

    fn named(libc: &Libc, name: &str) -> Option<Self> {
        // Another build of this program may have another SLEIGH, or convert its answers differently.
        let program = std::fs::metadata("/proc/self/exe").ok()?;
        // A patched or rebuilt library of the same size has most of its code where it was.
        let size = std::fs::metadata(libc.main_library()).ok()?.len();
        let library = xxh3_64(format!("{} {} {size}{name}", libc.arch, libc.version).as_bytes());
        let sleigh = &libc.arch.facts().sleigh;
        let texts = [sleigh.specification, sleigh.processor.as_bytes(), env!("CARGO_PKG_VERSION").as_bytes()];
        let build = [program.len(), program.mtime() as u64, program.mtime_nsec() as u64];
        let parts = texts.map(xxh3_64).into_iter().chain(build);
        let label = xxh3_64_with_seed(&parts.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), library);
        let path = folders::cache().ok()?.join("decoded").join((library % FILES).to_string());
        source(libc.arch).memo = Some(Memo::open(path, label));
        Some(Self(libc.arch))
    }
}

impl Drop for DecodingCache {
    fn drop(&mut self) {
        let memo = source(self.0).memo.take();
        // Explore needs no writable home.
        let _ = memo.map(Memo::save);
    }
}

struct Specification {
    sleigh: GhidraSleigh,
    code_space: AddressSpace,
    user_ops: Vec<String>,
    /// The addresses for which SLEIGH may still hold a parse.
    recent: VecDeque<u64>,
}

// SAFETY: the C++ object has no affinity to a thread, and the source's mutex serialises every use of it.
unsafe impl Send for Specification {}

struct Window<'a>(&'a [u8; WINDOW]);

impl InstructionLoader for Window<'_> {
    fn load_instruction_bytes(&self, source: &VarnodeData) -> Result<Vec<u8>, String> {
        Ok(self.0[..source.size.min(WINDOW)].to_vec())
    }
}

impl Specification {
    fn load(arch: Arch) -> Self {
        let SleighFacts { specification, processor, .. } = arch.facts().sleigh;
        let user_ops = std::thread::Builder::new().spawn(move || user_ops::names(specification));
        let sleigh = GhidraSleigh::builder()
            .processor_spec(processor)
            .and_then(|builder| builder.build(specification))
            .expect("the embedded SLEIGH specification loads");
        let user_ops = user_ops
            .ok()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_else(|| user_ops::names(specification));
        Self { code_space: sleigh.default_code_space(), sleigh, user_ops, recent: VecDeque::new() }
    }

    fn decode(&mut self, address: u64, bytes: &[u8; WINDOW]) -> Option<Instruction> {
        let at = |offset| Address::new(self.code_space.clone(), offset);
        // SLEIGH keeps its last few parses by address alone, in a table indexed by the low byte.
        if self.recent.contains(&address) {
            let _ = self.sleigh.disassemble_native(&Window(bytes), at(address | 0xffff << 48));
        }
        self.recent.truncate(15);
        self.recent.push_front(address);

        let text = self.sleigh.disassemble_native(&Window(bytes), at(address)).ok()?;
        let pcode = self.sleigh.disassemble_pcode(&Window(bytes), at(address)).ok();
        Some(Instruction {
            address,
            bytes: bytes.get(..text.origin.size)?.to_vec(),
            mnemonic: text.instruction.mnemonic.to_lowercase(),
            operands: text.instruction.body,
            pcode: pcode.map(|pcode| pcode.instructions.iter().map(|op| self.convert(op)).collect()),
        })
    }

    fn convert(&self, op: &libsla::PcodeInstruction) -> Pcode {
        let mut opcode = op.op_code;
        let mut inputs = &op.inputs[..];
        if matches!(opcode, OpCode::Load | OpCode::Store) {
            // A load from the constant space yields its own address.
            if opcode == OpCode::Load && inputs[0].address.offset != self.code_space.id.raw_id() as u64 {
                opcode = OpCode::Copy;
            }
            inputs = &inputs[1..];
        }
        Pcode {
            opcode,
            output: op.output.as_ref().map(varnode),
            inputs: inputs.iter().map(varnode).collect(),
        }
    }
}

fn varnode(data: &VarnodeData) -> Varnode {
    let space = &data.address.address_space;
    let location = match space.space_type {
        AddressSpaceType::Constant => Location::Constant,
        AddressSpaceType::Internal => Location::Temporary,
        _ if space.name == "register" => Location::Register,
        _ => Location::Memory,
    };
    Varnode { location, size: u8::try_from(data.size).unwrap_or(u8::MAX), offset: data.address.offset }
}
