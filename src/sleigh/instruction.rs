//! A machine instruction, with its meaning in p-code.

use std::fmt;

use libsla::OpCode;
use serde::{Deserialize, Serialize};

/// SLEIGH looks at this many bytes, whatever the instruction's length.
pub const WINDOW: usize = size_of::<crate::arch::Window>();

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

    /// How many bytes its p-code loads, or stores if that is more.
    pub fn access_size(&self) -> Option<u32> {
        let pcode = self.pcode.as_ref()?;
        let total = |opcode| {
            let data = pcode
                .iter()
                .filter(|op| op.opcode == opcode)
                .filter_map(|op| op.output.or(op.inputs.get(1).copied()));
            data.map(|varnode| u32::from(varnode.size)).sum::<u32>()
        };
        Some(total(OpCode::Load).max(total(OpCode::Store))).filter(|&size| size > 0)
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
