//! Walks a stack: by the modules' own tables where they have any, and otherwise by guessing.

use gimli::{CfaRule, EvaluationResult, Location, RegisterRule, UnwindContext, UnwindExpression, Value};

use super::Signal;
use super::module::Process;
use super::registers::Registers;
use super::snapshot::words_of;
use crate::arch::{Fault, FrameChain};
use crate::symbols::UnwindTables;

/// Deep enough to get out of any runtime's crash handler.
const MOST_FRAMES: usize = 128;
/// How many words above a frame with no rules are searched for a return address.
const SEARCH_WORDS: u64 = 256;

/// One frame, not yet named.
#[derive(Clone, Copy, Debug)]
pub struct RawFrame {
    pub registers: Registers,
    pub origin: Origin,
}

/// How a frame was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The thread is here.
    Current,
    /// A signal interrupted it here. Only a fault is known.
    Interrupted(Option<Signal>),
    Caller,
    /// A return address was found on the stack, and may be a stale one.
    Guessed,
}

impl RawFrame {
    /// An address inside the frame's instruction. A return address may already be in the next function.
    pub fn place(&self) -> u64 {
        match self.origin {
            Origin::Current | Origin::Interrupted(_) => self.registers.pc,
            Origin::Caller | Origin::Guessed => self.registers.pc.wrapping_sub(1),
        }
    }
}

/// The frames of a thread that is at `registers`.
pub fn unwind(process: Process, registers: Registers) -> Vec<RawFrame> {
    Unwinder { process, copy: None }.walk(RawFrame { registers, origin: Origin::Current })
}

/// The frames of an earlier call, from a copy of the top of its stack.
pub fn unwind_copy(process: Process, registers: Registers, stack: &[u8]) -> Vec<RawFrame> {
    let copy = Some((registers.sp().unwrap_or(0), stack));
    Unwinder { process, copy }.walk(RawFrame { registers, origin: Origin::Caller })
}

/// The same for a thread that was at `registers`, and not in a call.
pub fn unwind_earlier(process: Process, registers: Registers, stack: &[u8]) -> Vec<RawFrame> {
    let copy = Some((registers.sp().unwrap_or(0), stack));
    Unwinder { process, copy }.walk(RawFrame { registers, origin: Origin::Current })
}

struct Unwinder<'a> {
    process: Process<'a>,
    /// A stack's start and contents, to be used instead of the process's memory.
    copy: Option<(u64, &'a [u8])>,
}

impl Unwinder<'_> {
    fn walk(&self, first: RawFrame) -> Vec<RawFrame> {
        std::iter::successors(Some(first), |raw| self.caller_of(raw)).take(MOST_FRAMES).collect()
    }

    fn word(&self, address: u64) -> Option<u64> {
        match self.copy {
            None => self.process.word(address),
            Some((start, bytes)) => {
                words_of(bytes.get(address.checked_sub(start)? as usize..)?.get(..8)?).first().copied()
            }
        }
    }

    fn is_code(&self, address: u64) -> bool {
        self.process.maps.holding(address).is_some_and(|mapping| mapping.executable)
    }

    fn caller_of(&self, raw: &RawFrame) -> Option<RawFrame> {
        let registers = &raw.registers;
        let stack = &registers.arch.facts().stack;
        if self.copy.is_none() && self.is_signal_return(registers.pc) {
            return self.out_of_signal_frame(registers);
        }
        let module = self.process.module_at(raw.place());
        let place = |bias: u64| raw.place().wrapping_sub(bias);
        let mut caller = match &module {
            Some((module, bias)) if module.unwind_tables().description(place(*bias)).is_some() => RawFrame {
                registers: self.by_table(module.unwind_tables(), place(*bias), registers)?,
                origin: Origin::Caller,
            },
            _ => self.by_guess(raw, module.is_some())?,
        };
        caller.registers.pc &= stack.address_mask;
        let moved = (caller.registers.pc, caller.registers.sp()) != (registers.pc, registers.sp());
        (moved && self.is_code(caller.registers.pc)).then_some(caller)
    }

    fn by_table(&self, tables: &UnwindTables, place: u64, registers: &Registers) -> Option<Registers> {
        let (description, mut context) = (tables.description(place)?, UnwindContext::new());
        let row =
            description.unwind_info_for_address(&tables.eh_frame, &tables.bases, &mut context, place).ok()?;
        let evaluate = |expression: &UnwindExpression<usize>, initial: Option<u64>| {
            let mut evaluation =
                expression.get(&tables.eh_frame).ok()?.evaluation(description.cie().encoding());
            evaluation.set_max_iterations(1000);
            initial.into_iter().for_each(|value| evaluation.set_initial_value(value));
            let mut state = evaluation.evaluate().ok()?;
            loop {
                state = match state {
                    EvaluationResult::Complete => break,
                    EvaluationResult::RequiresMemory { address, .. } => {
                        evaluation.resume_with_memory(Value::Generic(self.word(address)?)).ok()?
                    }
                    EvaluationResult::RequiresRegister { register, .. } => {
                        // Rules for the PLT read x86-64's `rip`, which has the return address's number.
                        let value = registers.get(register.0).unwrap_or(registers.pc);
                        evaluation.resume_with_register(Value::Generic(value)).ok()?
                    }
                    _ => return None,
                };
            }
            match evaluation.result().first()?.location {
                Location::Address { address } => Some(address),
                _ => None,
            }
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                registers.get(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let (layout, mut caller) = (registers.layout(), *registers);
        caller.set(layout.sp, Some(frame));
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => self.word(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(other.0),
                RegisterRule::Expression(rule) => evaluate(rule, Some(frame)).and_then(|at| self.word(at)),
                RegisterRule::ValExpression(rule) => evaluate(rule, Some(frame)),
                _ => None,
            };
            caller.set(register.0, value);
        }
        caller.pc = caller.get(description.cie().return_address_register().0)?;
        caller.set(layout.return_address, None);
        Some(caller)
    }

    /// For generated code, a jump to nowhere, and libraries that are missing or built with no tables.
    fn by_guess(&self, raw: &RawFrame, in_module: bool) -> Option<RawFrame> {
        let registers = &raw.registers;
        let (layout, sp) = (registers.layout(), registers.sp()?);
        let found = |pc, sp, fp, origin| {
            let mut registers = Registers::new(registers.arch, pc, sp);
            registers.set(layout.fp, fp);
            RawFrame { registers, origin }
        };
        let fp = registers.get(layout.fp);
        let is_code = self.is_code(registers.pc);
        if let Some(link) = registers.get(layout.return_address).filter(|_| !is_code) {
            return Some(found(link, sp, fp, Origin::Caller));
        }
        let ends_in_call = match registers.arch.facts().stack.chain {
            FrameChain::FramePointer { ends_in_call } => ends_in_call,
            FrameChain::BackChain { return_address } => {
                let outer = self.word(sp).filter(|&outer| outer > sp)?;
                return Some(found(
                    self.word(outer.wrapping_add(return_address))?,
                    outer,
                    None,
                    Origin::Caller,
                ));
            }
        };
        let by_frame_pointer = || {
            let fp = fp.filter(|&fp| is_code && !in_module && fp.wrapping_sub(sp) < 1 << 20)?;
            let pc = self.word(fp.checked_add(8)?).filter(|&pc| self.is_code(pc))?;
            Some(found(pc, fp.checked_add(16)?, self.word(fp), Origin::Caller))
        };
        let is_returned_to = |address: u64| {
            let before = self.process.bytes(address.wrapping_sub(8), 8).try_into();
            before.is_ok_and(|code| ends_in_call(code) || self.is_signal_return(address))
        };
        by_frame_pointer().or_else(|| {
            let mut slots = (0..SEARCH_WORDS).map_while(|index| {
                let slot = sp.checked_add(index * 8)?;
                Some((slot, self.word(slot)?))
            });
            let (slot, pc) = slots.find(|&(_, word)| self.is_code(word) && is_returned_to(word))?;
            // A call to nowhere has only just pushed its return address.
            let origin = if slot == sp && !is_code { Origin::Caller } else { Origin::Guessed };
            Some(found(pc, slot.checked_add(8)?, fp, origin))
        })
    }

    fn is_signal_return(&self, address: u64) -> bool {
        let code = self.process.arch.facts().stack.signal_return;
        self.process.bytes(address, code.len()) == code
    }

    /// Reads what the kernel pushed when it called a handler.
    fn out_of_signal_frame(&self, registers: &Registers) -> Option<RawFrame> {
        let (sp, stack) = (registers.sp()?, &registers.arch.facts().stack);
        let words = self.process.words(sp.checked_add(stack.signal_registers)?, 44);
        let interrupted = Registers::from_signal_context(registers.arch, &words)?;
        let info = (stack.signal_info)
            .and_then(|info| self.process.words(sp.checked_add(info)?, 3).try_into().ok())
            .map(Signal::from_info)
            .filter(Signal::is_fault)
            .map(|Signal { number, code, address }| Fault { number, code, address });
        let fault = (stack.fault_in_context)(&words, info).map(|Fault { number, code, address }| Signal {
            number,
            code,
            address,
        });
        Some(RawFrame { registers: interrupted, origin: Origin::Interrupted(fault) })
    }
}
