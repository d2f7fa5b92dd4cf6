//! Encodes the few x86-64 instructions that compiled code is made of.

use Width::{Dword, Qword};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Rax = 0,
    Rcx = 1,
    Rdx = 2,
    Rbx = 3,
    Rsi = 6,
    Rdi = 7,
    R8 = 8,
    R9 = 9,
    R12 = 12,
    R13 = 13,
    R14 = 14,
    R15 = 15,
}

/// A register or a memory operand.
#[derive(Clone, Copy)]
pub enum Place {
    In(Register),
    At(Register, i32),
    Indexed(Register, Register, i32),
}

impl From<Register> for Place {
    fn from(register: Register) -> Self {
        Self::In(register)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Dword,
    Qword,
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add = 0,
    Or = 1,
    Sbb = 3,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

#[derive(Clone, Copy)]
pub enum Shift {
    Shl = 4,
    Shr = 5,
    Sar = 7,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Overflow = 0,
    Below = 2,
    AboveEq = 3,
    Eq = 4,
    Ne = 5,
    BelowEq = 6,
    Above = 7,
    Sign = 8,
    Less = 12,
    GreaterEq = 13,
    LessEq = 14,
    Greater = 15,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    labels: Vec<Option<usize>>,
    /// The end of each distance that has yet to be filled in.
    distances: Vec<(usize, Label)>,
}

impl Encoder {
    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.bytes.len());
    }

    /// # Panics
    /// If a label is used but not bound.
    pub fn finish(mut self) -> Vec<u8> {
        for (end, label) in self.distances {
            let distance = self.labels[label.0].expect("every label is bound") as i32 - end as i32;
            self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        self.bytes
    }

    fn distance(&mut self, label: Label) {
        self.bytes.extend([0; 4]);
        self.distances.push((self.bytes.len(), label));
    }

    /// The prefix with the width and the fourth bit of each register's number, if any of them is set.
    fn rex(&mut self, width: Width, field: u8, index: u8, base: u8) {
        let bits = u8::from(width == Qword) << 3 | field >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if bits != 0 {
            self.bytes.push(0x40 | bits);
        }
    }

    /// An instruction with a ModRM byte, whose `field` is a register or more of the opcode.
    fn instruction(&mut self, width: Width, opcode: &[u8], field: u8, place: Place) {
        /// As a base it says that an index byte follows, and there it stands for no index.
        const ESCAPE: u8 = 4;
        let (base, index, displacement) = match place {
            Place::In(register) => (register as u8, ESCAPE, None),
            Place::At(base, displacement) => (base as u8, ESCAPE, Some(displacement)),
            Place::Indexed(base, index, displacement) => (base as u8, index as u8, Some(displacement)),
        };
        self.rex(width, field, index, base);
        self.bytes.extend(opcode);
        let (field, base) = ((field & 7) << 3, base & 7);
        let Some(displacement) = displacement else { return self.bytes.push(0xc0 | field | base) };
        let (mode, length) = if i8::try_from(displacement).is_ok() { (0x40, 1) } else { (0x80, 4) };
        if index != ESCAPE || base == ESCAPE {
            self.bytes.extend([mode | field | ESCAPE, (index & 7) << 3 | base]);
        } else {
            self.bytes.push(mode | field | base);
        }
        self.bytes.extend(&displacement.to_le_bytes()[..length]);
    }

    pub fn load(&mut self, width: Width, to: Register, from: impl Into<Place>) {
        self.instruction(width, &[0x8b], to as u8, from.into());
    }

    pub fn store(&mut self, to: Place, from: Register) {
        self.instruction(Qword, &[0x89], from as u8, to);
    }

    /// Leaves the flags alone.
    pub fn constant(&mut self, to: Register, value: u64) {
        let (width, length) = if u32::try_from(value).is_ok() { (Dword, 4) } else { (Qword, 8) };
        self.rex(width, 0, 0, to as u8);
        self.bytes.push(0xb8 | to as u8 & 7);
        self.bytes.extend(&value.to_le_bytes()[..length]);
    }

    pub fn address_of(&mut self, to: Register, label: Label) {
        self.rex(Qword, to as u8, 0, 0);
        self.bytes.extend([0x8d, (to as u8 & 7) << 3 | 5]);
        self.distance(label);
    }

    pub fn arithmetic(&mut self, op: Arithmetic, width: Width, left: Register, right: impl Into<Place>) {
        self.instruction(width, &[(op as u8) << 3 | 3], left as u8, right.into());
    }

    pub fn immediate(&mut self, op: Arithmetic, width: Width, left: impl Into<Place>, right: i32) {
        let (opcode, length) = if i8::try_from(right).is_ok() { (0x83, 1) } else { (0x81, 4) };
        self.instruction(width, &[opcode], op as u8, left.into());
        self.bytes.extend(&right.to_le_bytes()[..length]);
    }

    pub fn multiply(&mut self, width: Width, left: Register, right: Register) {
        self.instruction(width, &[0x0f, 0xaf], left as u8, right.into());
    }

    /// Sets the flags as a comparison with zero does.
    pub fn test(&mut self, register: Register) {
        self.instruction(Qword, &[0x85], register as u8, register.into());
    }

    pub fn test_bits(&mut self, register: Register, bits: i32) {
        self.instruction(Qword, &[0xf7], 0, register.into());
        self.bytes.extend(bits.to_le_bytes());
    }

    pub fn shift(&mut self, op: Shift, register: Register, count: u8) {
        if count != 0 {
            self.instruction(Qword, &[0xc1], op as u8, register.into());
            self.bytes.push(count);
        }
    }

    pub fn shift_by_rcx(&mut self, op: Shift, register: Register) {
        self.instruction(Qword, &[0xd3], op as u8, register.into());
    }

    /// Makes `rax` one or zero.
    pub fn set_if(&mut self, condition: Condition) {
        self.instruction(Dword, &[0x0f, 0x90 | condition as u8], 0, Register::Rax.into());
        self.instruction(Dword, &[0x0f, 0xb6], 0, Register::Rax.into());
    }

    pub fn move_if(&mut self, condition: Condition, to: Register, from: Register) {
        self.instruction(Qword, &[0x0f, 0x40 | condition as u8], to as u8, from.into());
    }

    pub fn jump_if(&mut self, condition: Condition, label: Label) {
        self.bytes.extend([0x0f, 0x80 | condition as u8]);
        self.distance(label);
    }

    pub fn jump(&mut self, label: Label) {
        self.bytes.push(0xe9);
        self.distance(label);
    }

    pub fn jump_through(&mut self, register: Register) {
        self.instruction(Dword, &[0xff], 4, register.into());
    }

    pub fn call(&mut self, pointer: Place) {
        self.instruction(Dword, &[0xff], 2, pointer);
    }

    pub fn push(&mut self, register: Register) {
        self.rex(Dword, 0, 0, register as u8);
        self.bytes.push(0x50 | register as u8 & 7);
    }

    pub fn pop(&mut self, register: Register) {
        self.rex(Dword, 0, 0, register as u8);
        self.bytes.push(0x58 | register as u8 & 7);
    }

    pub fn ret(&mut self) {
        self.bytes.push(0xc3);
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

    use super::Register::*;
    use super::*;

    #[test]
    fn a_disassembler_reads_what_was_meant() {
        let mut code = Encoder::default();
        let label = code.label();
        code.push(R12);
        code.bind(label);
        code.load(Qword, R8, Place::At(R12, -128));
        code.load(Dword, Rax, R13);
        code.store(Place::At(R13, 128), Rsi);
        code.arithmetic(Arithmetic::Cmp, Qword, Rax, Place::Indexed(R15, R12, 8));
        code.immediate(Arithmetic::Sub, Qword, R12, 127);
        code.immediate(Arithmetic::Xor, Dword, Rcx, 128);
        code.constant(R9, u32::MAX.into());
        code.constant(Rdx, 1 << 32);
        code.address_of(R15, label);
        code.jump_if(Condition::Sign, label);
        code.jump_through(R8);
        code.call(Place::At(R14, 16));
        code.pop(Rbx);
        let (bytes, mut text) = (code.finish(), String::new());
        let mut formatter = IntelFormatter::new();
        formatter.options_mut().set_branch_leading_zeros(false);
        for instruction in Decoder::new(64, &bytes, DecoderOptions::NONE) {
            formatter.format(&instruction, &mut text);
            text += "; ";
        }
        assert_eq!(
            text,
            "push r12; mov r8,[r12-80h]; mov eax,r13d; mov [r13+80h],rsi; cmp rax,[r15+r12+8]; sub r12,7Fh; \
             xor ecx,80h; mov r9d,0FFFFFFFFh; mov rdx,100000000h; lea r15,[2]; js 2; jmp r8; \
             call qword ptr [r14+10h]; pop rbx; "
        );
    }
}
