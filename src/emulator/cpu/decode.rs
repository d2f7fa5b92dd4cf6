//! Bytes to p-code, through SLEIGH.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use libsla::OpCode;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::registers::RegisterFile;
use super::{corrections, sleigh};
use crate::emulator::arch;
use crate::libc::Arch;

/// SLEIGH looks at this many bytes, whatever the instruction's length.
pub const WINDOW: usize = 16;

/// About two boots' worth. A decoded instruction takes up to a kilobyte.
const CACHED_INSTRUCTIONS: usize = 24_000;

/// The space that a varnode is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Constant,
    Register,
    Temporary,
    Memory,
}

/// An operand of a p-code operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Varnode {
    pub location: Location,
    pub size: u8,
    pub offset: u64,
}

/// One p-code operation. Loads and stores have lost their first input, which named the space.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pcode {
    #[serde(with = "opcode_number")]
    pub opcode: OpCode,
    pub output: Option<Varnode>,
    pub inputs: Vec<Varnode>,
}

/// One machine instruction, as SLEIGH describes it.
#[derive(Debug, Serialize, Deserialize)]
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

/// Decodes one architecture. A process has one of each, which remembers what it has decoded lately.
pub struct Decoder {
    pub registers: RegisterFile,
    arch: Arch,
    user_ops: Vec<String>,
    cache: Mutex<Cache>,
}

type Cache = FxHashMap<(u64, [u8; WINDOW]), Option<Arc<Instruction>>>;

impl Decoder {
    pub fn of(arch: Arch) -> &'static Self {
        static DECODERS: [OnceLock<Decoder>; Arch::ALL.len()] = [const { OnceLock::new() }; Arch::ALL.len()];
        DECODERS[arch as usize].get_or_init(|| Self {
            registers: RegisterFile::new(&arch::of(arch).registers, |name| sleigh::register(arch, name)),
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
        let instruction = match corrections::stand_in(self.arch, bytes) {
            None => sleigh::instruction(self.arch, address, &bytes),
            Some((mnemonic, other)) => sleigh::instruction(self.arch, address, &other).map(|other| {
                let bytes = bytes[..other.bytes.len()].to_vec();
                Instruction { bytes, mnemonic: mnemonic.into(), pcode: None, ..other }
            }),
        };
        let instruction = instruction.map(Arc::new);
        cache.insert((address, bytes), instruction.clone());
        instruction
    }
}

/// Stores an opcode as Ghidra's number for it.
mod opcode_number {
    use libsla::OpCode;
    use libsla_sys::sys;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(opcode: &OpCode, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(sys::OpCode::from(*opcode).repr)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<OpCode, D::Error> {
        i32::deserialize(deserializer).map(|repr| sys::OpCode { repr }.into())
    }

    #[test]
    fn every_opcode_comes_back_as_itself() {
        let known = (0..256).map(|repr| OpCode::from(sys::OpCode { repr }));
        let known: Vec<_> = known.filter(|opcode| !matches!(opcode, OpCode::Unknown(_))).collect();
        assert!(known.len() > 70);
        for opcode in known {
            let op = super::Pcode { opcode, output: None, inputs: Vec::new() };
            let bytes = postcard::to_extend(&op, Vec::new()).unwrap();
            assert_eq!(postcard::from_bytes::<super::Pcode>(&bytes).unwrap().opcode, opcode);
        }
    }
}
