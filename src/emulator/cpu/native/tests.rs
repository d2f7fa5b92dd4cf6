use super::*;
use crate::emulator::cpu::op::Binary::{self, *};
use crate::emulator::cpu::op::{Op, Opcode, mask, padding};
use crate::emulator::cpu::port::NoBus;
use crate::emulator::memory::{Memory, Owner};

const BINARIES: [Binary; 21] = [
    Add, Sub, Mul, And, Or, Xor, Shl, Shr, Sar, Extend, Borrows, Eq, Ne, Below, BelowEq, Above, AboveEq,
    Less, LessEq, Greater, GreaterEq,
];

/// One slot is within reach of a short displacement, and the other is not.
const A: Slot = 5;
const B: Slot = 300;
const RESULT: Slot = 6;

const TRAP: Op = Op::new(Opcode::Trap);

struct Compiled(Program, Native);

impl Compiled {
    /// `starts` has each trace's first operation and address.
    fn new(ops: &[Op], starts: &[(u32, u64)]) -> Self {
        let mut program = Program::default();
        ops.iter().for_each(|&op| program.push(op, 0));
        let native = Native::compile(&program, &starts.iter().copied().collect()).unwrap();
        Self(program, native)
    }

    /// How it ends, the result, and the fuel left.
    fn run(&self, next: usize, a: u64, b: u64, mut fuel: i64) -> (Handover, u64, i64) {
        let mut slots = [0; SLOTS];
        (slots[usize::from(A)], slots[usize::from(B)]) = (a, b);
        let (memory, reservation) = (&mut Memory::new(), &mut None);
        let port = Port { memory, bus: &mut NoBus, owner: Owner::BOOT, reservation };
        (self.1.run(&self.0, next, &mut slots, port, &mut fuel), slots[usize::from(RESULT)], fuel)
    }
}

fn boundaries(size: u8) -> [u64; 12] {
    let (all, bits) = (mask(size), 8 * u64::from(size));
    [0, 1, bits - 1, bits, 63, 64, 1 << 31, 1 << 32, 0x1234_5678_9abc_def0, all / 2, all / 2 + 1, all]
        .map(|value| value & all)
}

#[test]
fn every_binary_operation_computes_and_branches_as_defined() {
    for (binary, size) in BINARIES.into_iter().flat_map(|binary| (1..=8).map(move |size| (binary, size))) {
        let padding = padding(size);
        for (b, immediate) in boundaries(size).into_iter().flat_map(|b| [(b, false), (b, true)]) {
            let op =
                Op { opcode: Opcode::computing(binary, immediate), padding, d: RESULT, a: A, b: B, imm: b };
            let computing = Compiled::new(&[op, TRAP], &[(0, 16)]);
            let branch = Opcode::branching(binary, immediate)
                .map(|opcode| Op { opcode, d: 3, imm: b << 32 | 2, ..op })
                .filter(|branch| !immediate || branch.comparand() == b)
                .map(|branch| Compiled::new(&[branch, TRAP, TRAP], &[(0, 16)]));
            for a in boundaries(size) {
                let (expected, case) = (binary.apply(padding, a, b), (binary, size, immediate, a, b));
                assert_eq!(computing.run(0, a, b, 9), (Handover::Before(1), expected, 9), "{case:x?}");
                if let Some(branch) = &branch {
                    let (end, fuel) = if expected == 0 { (1, 9) } else { (2, 6) };
                    assert_eq!(branch.run(0, a, b, 9), (Handover::Before(end), 0, fuel), "{case:x?}");
                }
            }
        }
    }
}

#[test]
fn an_indirect_jump_finds_every_trace_and_no_other() {
    let addresses = (1..500).map(|index: u64| (index % 7) << 32 | (index / 7) << 4);
    let starts: Vec<(u32, u64)> = (1..).zip(addresses).chain([(0, 1)]).collect();
    let mut ops = vec![TRAP; starts.len()];
    ops[0] = Op { a: A, d: 2, ..Op::new(Opcode::JumpIndirect) };
    let compiled = Compiled::new(&ops, &starts);
    for &(start, address) in &starts[..starts.len() - 1] {
        assert_eq!(compiled.run(0, address, 0, 2), (Handover::Before(start as usize), 0, 0));
        assert_eq!(compiled.run(0, address, 0, 1), (Handover::OutOfFuel(start as usize), 0, -1));
        assert_eq!(compiled.run(0, address | 1 << 40, 0, 2), (Handover::Lost(0), 0, 0));
    }
    assert_eq!(compiled.run(0, 0, 0, 2), (Handover::Lost(0), 0, 0));
}

#[test]
fn it_can_be_entered_in_the_middle_of_a_trace() {
    let not_taken = Op { a: A, d: 200, imm: 3, ..Op::new(Opcode::IfEqImm) };
    let copy = Op { a: A, d: RESULT, ..Op::new(Opcode::Move) };
    let compiled = Compiled::new(&[not_taken, copy, TRAP, TRAP], &[(0, 16)]);
    assert_eq!(compiled.run(0, 7, 0, 9), (Handover::Before(2), 7, 9));
    assert_eq!(compiled.run(1, 7, 0, 9), (Handover::Before(2), 7, 9));
    assert_eq!(compiled.run(4, 7, 0, 9), (Handover::Interpret(4), 0, 9));
}
