//! Bytes to p-code, through SLEIGH.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use libsla::{
    Address, AddressSpace, AddressSpaceType, GhidraSleigh, InstructionLoader, OpCode, Sleigh, VarnodeData,
};
use rustc_hash::FxHashMap;

use super::registers::RegisterFile;
use super::{corrections, user_ops};
use crate::explore::arch;
use crate::libc::Arch;

/// SLEIGH looks at this many bytes, whatever the instruction's length.
pub const WINDOW: usize = 16;

/// About two boots' worth. A decoded instruction takes up to a kilobyte.
const CACHED_INSTRUCTIONS: usize = 24_000;

/// The space that a varnode is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Constant,
    Register,
    Temporary,
    Memory,
}

/// An operand of a p-code operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Varnode {
    pub location: Location,
    pub size: u8,
    pub offset: u64,
}

/// One p-code operation. Loads and stores have lost their first input, which named the space.
#[derive(Clone, Debug)]
pub struct Pcode {
    pub opcode: OpCode,
    pub output: Option<Varnode>,
    pub inputs: Vec<Varnode>,
}

/// One machine instruction, as SLEIGH describes it.
#[derive(Debug)]
pub struct Instruction {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// In lower case, with any suffixes such as `.lock`.
    pub mnemonic: String,
    pub operands: String,
    /// Absent if SLEIGH has no semantics for it.
    pub pcode: Option<Vec<Pcode>>,
}

impl Instruction {
    /// The address of the instruction that follows.
    pub fn next(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// The text of one operand.
    pub fn operand(&self, index: usize) -> &str {
        self.operands.split(',').nth(index).unwrap_or("").trim()
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format!("{} {}", self.mnemonic, self.operands.to_lowercase()).trim_end())
    }
}

/// One architecture's SLEIGH specification. It takes long to load, so a process has one of each.
pub struct Decoder {
    pub registers: RegisterFile,
    arch: Arch,
    user_ops: Vec<String>,
    state: Mutex<State>,
}

struct State {
    sleigh: GhidraSleigh,
    code_space: AddressSpace,
    /// The addresses for which SLEIGH may still hold a parse.
    recent: VecDeque<u64>,
    cache: FxHashMap<(u64, [u8; WINDOW]), Option<Arc<Instruction>>>,
}

// SAFETY: the C++ object has no affinity to a thread, and the mutex serialises every use of it.
unsafe impl Send for State {}

struct Window<'a>(&'a [u8; WINDOW]);

impl InstructionLoader for Window<'_> {
    fn load_instruction_bytes(&self, source: &VarnodeData) -> Result<Vec<u8>, String> {
        Ok(self.0[..source.size.min(WINDOW)].to_vec())
    }
}

impl Decoder {
    pub fn of(arch: Arch) -> &'static Self {
        static DECODERS: [OnceLock<Decoder>; Arch::ALL.len()] = [const { OnceLock::new() }; Arch::ALL.len()];
        DECODERS[arch as usize].get_or_init(|| Self::load(arch))
    }

    fn load(arch: Arch) -> Self {
        let isa = arch::of(arch);
        let user_ops = std::thread::Builder::new().spawn(|| user_ops::names(isa.sleigh_spec));
        let sleigh = GhidraSleigh::builder()
            .processor_spec(isa.processor_spec)
            .and_then(|builder| builder.build(isa.sleigh_spec))
            .expect("the embedded SLEIGH specification loads");
        let registers = RegisterFile::new(&isa.registers, |name| {
            sleigh.register_from_name(name).ok().map(|v| varnode(&v))
        });
        let code_space = sleigh.default_code_space();
        let state = State { sleigh, code_space, recent: VecDeque::new(), cache: FxHashMap::default() };
        let user_ops = user_ops
            .ok()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_else(|| user_ops::names(isa.sleigh_spec));
        Self { registers, arch, user_ops, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The name of the operation that a `CALLOTHER` invokes.
    pub fn user_op(&self, index: u64) -> &str {
        self.user_ops.get(index as usize).map_or("unknown", String::as_str)
    }

    /// Any register of the specification, by its name there.
    pub fn register(&self, name: &str) -> Option<Varnode> {
        self.state().sleigh.register_from_name(name).ok().map(|register| varnode(&register))
    }

    /// Decodes the instruction that `bytes` start with, if they start with one.
    pub fn decode(&self, address: u64, bytes: [u8; WINDOW]) -> Option<Arc<Instruction>> {
        let mut state = self.state();
        if let Some(known) = state.cache.get(&(address, bytes)) {
            return known.clone();
        }
        if state.cache.len() >= CACHED_INSTRUCTIONS {
            state.cache.clear();
        }
        let instruction = match corrections::stand_in(self.arch, bytes) {
            None => state.decode(address, &bytes),
            Some((mnemonic, other)) => state.decode(address, &other).map(|other| {
                let bytes = bytes[..other.bytes.len()].to_vec();
                Instruction { bytes, mnemonic: mnemonic.into(), pcode: None, ..other }
            }),
        };
        let instruction = instruction.map(Arc::new);
        state.cache.insert((address, bytes), instruction.clone());
        instruction
    }
}

impl State {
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
