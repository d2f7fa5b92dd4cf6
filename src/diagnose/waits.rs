//! What a sleeping thread waits for, and who has it.
//!
//! A stripped library names few of its functions, so the wait itself and the object's contents must tell too.

use super::Thread;
use super::frame::Frame;
use super::module::Process;
use super::registers::SystemCall;
use crate::arch::Encoding;
use crate::process::FUTEX_WAITS;
use crate::symbols::function_name;

const FUTEX_WAIT: u64 = 0;
const FUTEX_WAIT_BITSET: u64 = 9;
const FUTEX_LOCK_PI: [u64; 2] = [6, 13];
const FUTEX_PRIVATE: u64 = 0x80;
/// The rest of a lock word that holds a thread ID is flags.
const OWNER_MASK: u32 = 0x3fff_ffff;
const WAITERS: u32 = 0x8000_0000;
/// What a plain mutex of musl's holds while it is waited for: `EBUSY` in place of an owner.
const MUSL_CONTENDED: u32 = WAITERS | 16;
/// A joiner sleeps this near to the thread pointer of the thread that it joins, in glibc and in musl.
const GLIBC_DESCRIPTOR: u64 = 2304;
const MUSL_DESCRIPTOR: u64 = 96;
/// How the names of functions that wait begin.
const FAMILIES: [&str; 5] = ["pthread_", "sem_", "mtx_", "cnd_", "thrd_"];
const WAITS_FOR_A_CHILD: [&str; 8] =
    ["wait", "waitpid", "waitid", "wait3", "wait4", "sigsuspend", "system", "pclose"];

#[derive(Clone, Debug, Default)]
pub struct Wait {
    /// The library function that the thread is in.
    pub function: Option<String>,
    pub target: Target,
    /// The lock or other object, in words.
    pub object: Option<String>,
    pub holder: Holder,
    /// Whether a timeout will end it.
    pub is_timed: bool,
    /// Whether other processes can map the object.
    pub is_shared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    Mutex,
    /// A mutex that the kernel hands on when its holder dies.
    RobustMutex,
    Rwlock,
    Cond,
    Semaphore,
    Barrier,
    Futex,
    Thread,
    Child,
    /// Input, a signal or the time.
    #[default]
    Other,
}

/// Who holds a lock, or is being joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    /// As the process numbers its threads.
    Thread(u32),
    /// It is held, but does not say by whom: readers, or a plain mutex of musl's.
    Unrecorded,
    Nobody,
    #[default]
    Unknown,
}

impl Target {
    /// What a library function of this name waits for.
    pub fn of(function: &str) -> Self {
        let words = [
            ("mutex", Self::Mutex),
            ("mtx_", Self::Mutex),
            ("rwlock", Self::Rwlock),
            ("join", Self::Thread),
            ("cond", Self::Cond),
            ("cnd_", Self::Cond),
            ("sem_", Self::Semaphore),
            ("barrier", Self::Barrier),
            ("futex", Self::Futex),
        ];
        let other = if WAITS_FOR_A_CHILD.contains(&function) { Self::Child } else { Self::Other };
        words.iter().find(|(word, _)| function.contains(word)).map_or(other, |(_, target)| *target)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Mutex | Self::RobustMutex => "mutex",
            Self::Rwlock => "rwlock",
            Self::Cond => "condition variable",
            Self::Semaphore => "semaphore",
            Self::Barrier => "barrier",
            Self::Futex | Self::Thread | Self::Child | Self::Other => "futex",
        }
    }

    pub fn is_lock(self) -> bool {
        matches!(self, Self::Mutex | Self::RobustMutex | Self::Rwlock)
    }

    pub fn is_futex(self) -> bool {
        !matches!(self, Self::Child | Self::Other)
    }
}

impl Holder {
    pub fn thread(self) -> Option<u32> {
        if let Self::Thread(id) = self { Some(id) } else { None }
    }
}

fn is_of_a_family(name: &str) -> bool {
    FAMILIES.iter().any(|family| name.starts_with(family))
}

/// The library function that these frames are inside, as its caller would know it.
pub fn library_function(frames: &[Frame]) -> Option<String> {
    let names: Vec<String> = (frames.iter().take_while(|frame| frame.is_runtime()))
        .filter_map(|frame| Some(frame.function()?.trim_start_matches('_').to_owned()))
        .collect();
    // A thread that the library started is inside it all the way up.
    let names = names.split(|name| name == "start_thread").next().unwrap_or_default();
    let waiting = names.iter().rfind(|name| is_of_a_family(name));
    let outermost = || names.iter().rfind(|name| !name.contains("::") && !name.starts_with("gthread"));
    waiting.or_else(outermost).cloned().or_else(|| frames.first()?.function())
}

/// The function that the program called. One that ends in a jump, as `pthread_join` does, leaves no frame.
fn called_function(process: Process, frames: &[Frame], named: Option<&str>) -> Option<String> {
    (process.arch.facts().encoding == Encoding::X86).then_some(())?;
    let relative =
        |end: u64| Some(end.wrapping_add_signed(process.u32_at(end.checked_sub(4)?)? as i32 as i64));
    let caller = frames.iter().find(|frame| !frame.is_in_libc())?;
    let after = caller.pc;
    let slot = match process.bytes(after.checked_sub(6)?, 2)[..] {
        // `call [slot]`, or a call to a stub that has `jmp [slot]` after an `endbr64` and a prefix at most.
        [0xff, 0x15] => relative(after)?,
        [_, 0xe8] => {
            let stub = relative(after)?;
            let jump = process.bytes(stub, 7).windows(2).position(|code| code == [0xff, 0x25])?;
            relative(stub.wrapping_add(jump as u64 + 6))?
        }
        _ => return None,
    };
    let entry = process.word(slot)?;
    let (module, bias) = process.module_at(entry)?;
    let (symbol, _) = module.function_at(entry.wrapping_sub(bias)).filter(|(_, offset)| *offset == 0)?;
    let name = function_name(symbol).trim_start_matches('_').to_owned();
    // A frame that was guessed may be stale.
    let is_sure = !caller.is_guessed() || named.is_some_and(|named| Target::of(named) == Target::of(&name));
    let says_more = is_of_a_family(&name) || name.starts_with("std::") && !named.is_some_and(is_of_a_family);
    (is_sure && says_more).then_some(name)
}

/// `None` unless the thread is inside a system call, and one that may sleep if that is `futex`.
pub fn of(process: Process, thread: &Thread, frames: &[Frame]) -> Option<Wait> {
    let (layout, pc) = (&process.arch.facts().registers.system_calls, thread.registers?.pc);
    let is_at = |code: &[u8]| {
        [pc, pc.wrapping_sub(code.len() as u64)].iter().any(|&at| process.bytes(at, code.len()) == code)
    };
    // With its library gone the code cannot be read, and the registers must be believed.
    let unreadable = process.bytes(pc, 1).is_empty();
    let call = thread.call.filter(|call| call.number < 1024)?;
    (unreadable || layout.instructions.iter().any(|code| is_at(code))).then_some(())?;

    let named = library_function(frames);
    let function = called_function(process, frames, named.as_deref()).or(named);
    let named = function.as_deref().map_or(Target::Other, Target::of);
    let mut wait = Wait { function, is_timed: call.number == layout.restart_syscall, ..Wait::default() };
    if call.number == layout.futex {
        let is_musl = frames.first().is_some_and(Frame::is_in_musl);
        let futex = Futex::new(process, call, is_musl);
        // A waker is inside the same functions as a waiter.
        FUTEX_WAITS.contains(&(futex.command as i32)).then_some(())?;
        (wait.target, wait.object, wait.holder) = futex.identify(named, thread.own_id);
        wait.is_timed = call.arguments[3] != 0;
        wait.is_shared = process.maps.holding(futex.address).is_some_and(|mapping| mapping.shared);
    } else if named == Target::Child {
        wait.target = named;
    }
    Some(wait)
}

struct Futex<'a> {
    process: Process<'a>,
    address: u64,
    command: u64,
    is_private: bool,
    expected: u32,
    is_musl: bool,
}

/// A lock: its kind, its start from the futex, and its holder.
type Lock = (Target, i64, Holder);

impl<'a> Futex<'a> {
    fn new(process: Process<'a>, call: SystemCall, is_musl: bool) -> Self {
        let [address, operation, expected, _] = call.arguments;
        let (command, is_private) = (operation & 0x7f, operation & FUTEX_PRIVATE != 0);
        Self { process, address, command, is_private, expected: expected as u32, is_musl }
    }

    fn field(&self, offset: i64) -> u32 {
        self.process.u32_at(self.address.wrapping_add_signed(offset)).unwrap_or(0)
    }

    fn is_thread(&self, id: u32) -> bool {
        self.process.threads.iter().any(|thread| thread.own_id == id)
    }

    /// `named` is what the names on the stack suggest.
    fn identify(&self, named: Target, waiter: u32) -> (Target, Option<String>, Holder) {
        if let Some(id) = self.joined(named).filter(|&id| id != waiter) {
            return (Target::Thread, None, Holder::Thread(id));
        }
        if let Some((target, start, holder)) = self.lock(named, waiter) {
            let object = self.process.object_name(target.noun(), self.address.wrapping_add_signed(start));
            return (target, Some(object), holder);
        }
        let target = match named {
            Target::Thread => return (named, None, Holder::Unknown),
            Target::Cond | Target::Semaphore | Target::Barrier => named,
            _ => Target::Futex,
        };
        // The futex is somewhere inside the object, unless musl has put it on the waiter's stack.
        let object = match self.process.variable_at(self.address) {
            Some(name) => format!("{} `{}`", target.noun(), name.split('+').next().unwrap_or(&name)),
            None if self.is_musl && matches!(target, Target::Cond | Target::Barrier) => {
                format!("a {}", target.noun())
            }
            None => format!("{} at {:#x}", target.noun(), self.address),
        };
        (target, Some(object), Holder::Unknown)
    }

    /// The thread whose descriptor holds the futex.
    fn joined(&self, named: Target) -> Option<u32> {
        let threads = || self.process.threads.iter();
        let size = if self.is_private { MUSL_DESCRIPTOR } else { GLIBC_DESCRIPTOR };
        let by_pointer =
            threads().find(|thread| thread.pointer.is_some_and(|at| self.address.wrapping_sub(at) < size));
        // Before 2.43, glibc has the kernel clear the thread's ID.
        let is_its_id = !self.is_private && self.is_thread(self.expected) && self.field(0) == self.expected;
        let by_id =
            is_its_id && (named == Target::Thread || threads().all(|thread| thread.pointer.is_none()));
        // A descriptor lies just above its thread's stack.
        let by_stack = || {
            let stack = self.process.maps.holding(self.address).filter(|_| named == Target::Thread)?;
            let below = |thread: &&Thread| {
                thread.registers?.sp().filter(|sp| (stack.range.start..self.address).contains(sp))
            };
            threads().filter(|thread| below(thread).is_some()).max_by_key(below).map(|thread| thread.own_id)
        };
        by_pointer.map(|thread| thread.own_id).or(by_id.then_some(self.expected)).or_else(by_stack)
    }

    fn lock(&self, named: Target, waiter: u32) -> Option<Lock> {
        let in_word = self.field(0) & OWNER_MASK;
        let is_musls_mutex = self.expected == MUSL_CONTENDED && self.field(-4) & 15 == 0 && self.field(4) > 0;
        if FUTEX_LOCK_PI.contains(&self.command) {
            // The kernel names a waiter as the owner before it wakes it.
            let holder = if in_word == waiter { Holder::Unknown } else { self.holder(in_word) };
            Some((Target::RobustMutex, if self.is_musl { -4 } else { 0 }, holder))
        } else if self.is_musl || is_musls_mutex && self.field(8) != in_word {
            self.lock_of_musl(named, is_musls_mutex)
        } else {
            self.lock_of_glibc(named)
        }
    }

    fn holder(&self, owner: u32) -> Holder {
        match (owner, self.field(0)) {
            (0, 0) => Holder::Nobody,
            (0, _) => Holder::Unknown,
            (id, _) => Holder::Thread(id),
        }
    }

    /// musl has no unwinding tables, so a name on the stack may be stale, and the value must fit it.
    fn lock_of_musl(&self, named: Target, is_plain_mutex: bool) -> Option<Lock> {
        let (owner, kind) = (self.field(0) & OWNER_MASK, self.field(-4));
        let unrecorded = if self.field(0) == 0 { Holder::Nobody } else { Holder::Unrecorded };
        let has_owner = kind & 15 != 0 && kind < 256 && (named == Target::Mutex || self.is_thread(owner));
        match named {
            _ if self.expected & WAITERS == 0 => None,
            Target::Semaphore => None,
            Target::Rwlock => Some((Target::Rwlock, 0, unrecorded)),
            _ if is_plain_mutex => Some((Target::Mutex, -4, unrecorded)),
            _ if has_owner && kind & 4 != 0 => Some((Target::RobustMutex, -4, self.holder(owner))),
            _ if has_owner => Some((Target::Mutex, -4, self.holder(owner))),
            _ => None,
        }
    }

    fn lock_of_glibc(&self, named: Target) -> Option<Lock> {
        let (is_plain, owner) = (self.command == FUTEX_WAIT, self.field(8));
        let is_robust = self.expected & WAITERS != 0 && !self.is_private;
        if is_robust
            && (named == Target::Mutex || owner == self.expected & OWNER_MASK && self.is_thread(owner))
        {
            return Some((Target::RobustMutex, 0, self.holder(self.field(0) & OWNER_MASK)));
        }
        // A condition wait ends by locking its mutex, which has users; and a stripped program has no names.
        let looks_like_mutex = is_plain && self.expected == 2 && self.is_thread(owner) && self.field(12) > 0;
        if named == Target::Mutex || looks_like_mutex && named != Target::Rwlock {
            return Some((Target::Mutex, 0, self.holder(owner)));
        }
        // Waiters sleep at offset 8 or 12. Since 2.25, a reader that lets a waiting writer go first sleeps on
        // the count of readers at 0, having set its third bit; `__flags` is at 48.
        let is_bitset = self.command == FUTEX_WAIT_BITSET;
        let defers = is_bitset && self.expected > 8 && self.expected & 7 == 6 && self.field(48) == 2;
        let start = match self.address % 8 {
            0 if defers => 0,
            0 => -8,
            _ => -12,
        };
        let writer = self.field(start + 24);
        let is_write_locked = is_bitset && self.expected == 3 && self.field(start) & 3 == 3;
        let looks_like_rwlock =
            named == Target::Other && (defers || is_write_locked && self.is_thread(writer));
        let holder = if writer == 0 { Holder::Unrecorded } else { Holder::Thread(writer) };
        (named == Target::Rwlock || looks_like_rwlock).then_some((Target::Rwlock, start, holder))
    }
}
