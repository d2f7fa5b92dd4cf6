//! Walks a stack: by the modules' own tables where they have any, and otherwise by guessing.

use gimli::{CfaRule, EvaluationResult, Location, RegisterRule, UnwindContext, UnwindExpression, Value};

use super::Signal;
use super::module::{Module, Process};
use super::registers::Registers;
use super::snapshot::words_of;
use crate::libc::Arch;

/// Deep enough to get out of any runtime's crash handler.
const MOST_FRAMES: usize = 128;
/// How many words above a frame with no rules are searched for a return address.
const SEARCH_WORDS: u64 = 256;

/// One frame, not yet named.
#[derive(Clone, Copy, Debug)]
pub struct Step {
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

impl Step {
    /// An address inside the frame's instruction. A return address may already be in the next function.
    pub fn place(&self) -> u64 {
        match self.origin {
            Origin::Current | Origin::Interrupted(_) => self.registers.pc,
            Origin::Caller | Origin::Guessed => self.registers.pc.wrapping_sub(1),
        }
    }
}

/// The frames of a thread that is at `registers`.
pub fn unwind(process: Process, registers: Registers) -> Vec<Step> {
    Unwinder { process, copy: None }.walk(Step { registers, origin: Origin::Current })
}

/// The frames of an earlier call, from a copy of the top of its stack.
pub fn unwind_copy(process: Process, registers: Registers, stack: &[u8]) -> Vec<Step> {
    let copy = Some((registers.sp().unwrap_or(0), stack));
    Unwinder { process, copy }.walk(Step { registers, origin: Origin::Caller })
}

struct Unwinder<'a> {
    process: Process<'a>,
    /// A stack's start and contents, to be used instead of the process's memory.
    copy: Option<(u64, &'a [u8])>,
}

impl Unwinder<'_> {
    fn walk(&self, first: Step) -> Vec<Step> {
        std::iter::successors(Some(first), |step| self.caller_of(step)).take(MOST_FRAMES).collect()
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

    fn caller_of(&self, step: &Step) -> Option<Step> {
        let registers = &step.registers;
        let signal_return = registers.layout().signal_return;
        if self.copy.is_none() && self.process.bytes(registers.pc, signal_return.len()) == signal_return {
            return self.out_of_signal_frame(registers);
        }
        let module = self.process.module_at(step.place());
        let place = |bias: u64| step.place().wrapping_sub(bias);
        let mut caller = match &module {
            Some((module, bias)) if module.description(place(*bias)).is_some() => {
                Step { registers: self.by_table(module, place(*bias), registers)?, origin: Origin::Caller }
            }
            _ => self.by_guess(step, module.is_some())?,
        };
        if registers.arch == Arch::Aarch64 {
            // The bits above may hold a pointer authentication code.
            caller.registers.pc &= (1 << 48) - 1;
        }
        let moved = (caller.registers.pc, caller.registers.sp()) != (registers.pc, registers.sp());
        (moved && self.is_code(caller.registers.pc)).then_some(caller)
    }

    fn by_table(&self, module: &Module, place: u64, registers: &Registers) -> Option<Registers> {
        let (description, mut context) = (module.description(place)?, UnwindContext::new());
        let row =
            description.unwind_info_for_address(&module.eh_frame, &module.bases, &mut context, place).ok()?;
        let evaluate = |expression: &UnwindExpression<usize>, initial: Option<u64>| {
            let mut evaluation =
                expression.get(&module.eh_frame).ok()?.evaluation(description.cie().encoding());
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
    fn by_guess(&self, step: &Step, in_module: bool) -> Option<Step> {
        let registers = &step.registers;
        let (layout, sp) = (registers.layout(), registers.sp()?);
        let found = |pc, sp, fp, origin| {
            let mut registers = Registers::new(registers.arch, pc, sp);
            registers.set(layout.fp, fp);
            Step { registers, origin }
        };
        let fp = registers.get(layout.fp);
        let is_code = self.is_code(registers.pc);
        if let Some(link) = registers.get(layout.return_address).filter(|_| !is_code) {
            return Some(found(link, sp, fp, Origin::Caller));
        }
        if registers.arch == Arch::Ppc64le {
            let outer = self.word(sp).filter(|&outer| outer > sp)?;
            return Some(found(self.word(outer.wrapping_add(16))?, outer, None, Origin::Caller));
        }
        let by_frame_pointer = || {
            let fp = fp.filter(|&fp| is_code && !in_module && fp.wrapping_sub(sp) < 1 << 20)?;
            let pc = self.word(fp.checked_add(8)?).filter(|&pc| self.is_code(pc))?;
            Some(found(pc, fp.checked_add(16)?, self.word(fp), Origin::Caller))
        };
        by_frame_pointer().or_else(|| {
            let mut slots = (0..SEARCH_WORDS).map_while(|index| {
                let slot = sp.checked_add(index * 8)?;
                Some((slot, self.word(slot)?))
            });
            let (slot, pc) = slots.find(|&(_, word)| self.is_code(word) && self.is_returned_to(word))?;
            // A call to nowhere has only just pushed its return address.
            let origin = if slot == sp && !is_code { Origin::Caller } else { Origin::Guessed };
            Some(found(pc, slot.checked_add(8)?, fp, origin))
        })
    }

    fn is_returned_to(&self, address: u64) -> bool {
        let signal_return = super::registers::Layout::of(self.process.arch).signal_return;
        let Ok::<[u8; 8], _>(code) = self.process.bytes(address.wrapping_sub(8), 8).try_into() else {
            return false;
        };
        let is_indirect_call = |at: usize| code[at] == 0xff && code[at + 1] & 0x38 == 0x10;
        let follows_call = match self.process.arch {
            Arch::X86_64 => code[3] == 0xe8 || [2, 5, 6].into_iter().any(is_indirect_call),
            _ => code[7] & 0xfc == 0x94 || code[6..] == [0x3f, 0xd6],
        };
        follows_call || self.process.bytes(address, signal_return.len()) == signal_return
    }

    /// Reads what the kernel pushed when it called a handler.
    fn out_of_signal_frame(&self, registers: &Registers) -> Option<Step> {
        let sp = registers.sp()?;
        let (general, info) = match registers.arch {
            Arch::X86_64 => (40, Some(304)),
            Arch::Aarch64 => (312, Some(0)),
            Arch::Ppc64le => (128 + 232, None),
        };
        let words = self.process.words(sp.checked_add(general)?, 44);
        let info = info.and_then(|info| self.process.words(sp.checked_add(info)?, 3).try_into().ok());
        let interrupted = Registers::from_signal_context(registers.arch, &words)?;
        let fault = fault_in_context(registers.arch, &words, info.map(Signal::from_info));
        Some(Step { registers: interrupted, origin: Origin::Interrupted(fault) })
    }
}

/// The kernel fills in `info` only for a handler that asks for it, so the saved trap number is the
/// first witness where there is one.
fn fault_in_context(arch: Arch, words: &[u64], info: Option<Signal>) -> Option<Signal> {
    let signal = |number, code, address| Some(Signal { number, code, address });
    let info = info.filter(Signal::is_fault);
    match arch {
        Arch::X86_64 => match (*words.get(20)?, *words.get(22)?) {
            (14, address) => {
                info.filter(|info| info.address == address).or(signal(libc::SIGSEGV, 1, address))
            }
            (12 | 13, _) => signal(libc::SIGSEGV, Signal::FROM_KERNEL, 0),
            (6, _) => signal(libc::SIGILL, 2, words[16]),
            _ => info.filter(|info| info.number == libc::SIGFPE && info.address == words[16]),
        },
        Arch::Aarch64 => info,
        Arch::Ppc64le => match words.get(40)? & !0xf {
            0x300 | 0x380 => signal(libc::SIGSEGV, 1, *words.get(41)?),
            0x400 | 0x480 => signal(libc::SIGSEGV, 1, words[32]),
            0x700 | 0xe40 | 0xf60 => signal(libc::SIGILL, 1, words[32]),
            _ => None,
        },
    }
}
