//! The uses of locks that POSIX leaves undefined.
//!
//! Each call is judged as it begins, by what its object holds and by the calls that began before it.

use super::hooks::{Action, SyncFunction};
use crate::diagnose::evidence::{Misuse, Primitive};
use crate::emulator::cpu::TRANSACTION_DEPTH;
use crate::emulator::kernel::{Machine, ThreadId};
use crate::libc::Flavour;

/// What a destroyed object gets in its first two words, where every initialiser overwrites it. As a semaphore's value
/// it is positive, so a waiter that has been posted but is not yet out still leaves.
const MARK: u64 = 0x5ea1_ed0f_5ea1_ed0f;
/// The largest of the objects.
const OBJECT_SIZE: u64 = 48;

#[derive(Clone, Default)]
pub struct Locks {
    /// Each attempt on an rwlock that no unlock has followed. It may have failed.
    attempts: Vec<(ThreadId, u64)>,
    waits: Vec<Wait>,
}

/// A thread's last wait, if nothing has tried to wake it since.
#[derive(Clone, Copy)]
struct Wait {
    thread: ThreadId,
    object: u64,
    mutex: u64,
}

/// The verdict on a call, and the object that it is about.
pub type Misused = (Misuse, Primitive, u64);

/// Where a destroyed object has its mark, and what that is. glibc marks a mutex so by itself.
pub fn mark(primitive: Primitive, object: u64) -> (u64, u8, u64) {
    if primitive == Primitive::Mutex { (object + 16, 4, u32::MAX.into()) } else { (object, 8, MARK) }
}

/// What a plain mutex says of itself. Any other answers a misuse with an error.
struct PlainMutex {
    is_locked: bool,
    /// Zero where it is not recorded.
    owner: u32,
}

impl PlainMutex {
    fn read(machine: &Machine, flavour: Flavour, address: u64) -> Option<Self> {
        let word = |index: u64| machine.memory.peek(address.wrapping_add(4 * index), 4) as u32;
        machine.memory.region(address)?;
        match flavour {
            Flavour::Glibc => {
                matches!(word(4) & 0x7f, 0 | 3).then(|| Self { is_locked: word(0) != 0, owner: word(2) })
            }
            Flavour::Musl => (word(0) & 15 == 0).then(|| Self { is_locked: word(1) != 0, owner: 0 }),
        }
    }
}

impl Locks {
    pub fn forget_thread(&mut self, thread: ThreadId) {
        self.waits.retain(|wait| wait.thread != thread);
    }

    /// `second` is the call's second argument.
    pub fn judge(
        &mut self,
        machine: &Machine,
        flavour: Flavour,
        thread: ThreadId,
        function: &SyncFunction,
        [object, second]: [u64; 2],
    ) -> Option<Misused> {
        self.forget_thread(thread);
        let primitive = function.primitive?;
        let misused = |misuse| Some((misuse, primitive, object));
        let (at, size, value) = mark(primitive, object);
        // An elided lock looks free.
        let is_elided = machine.threads[thread].cpu.get(TRANSACTION_DEPTH) != 0;
        let mutex = |address| PlainMutex::read(machine, flavour, address).filter(|_| !is_elided);
        let is_foreign = |mutex: &PlainMutex| ![0, machine.threads[thread].task.tid].contains(&mutex.owner);
        let is_asleep = |wait: &&Wait| {
            let word = machine.threads[wait.thread].task.wait.and_then(|it| it.futex_address());
            wait.object == object && word.is_some_and(|word| word.wrapping_sub(object) < OBJECT_SIZE)
        };
        match (primitive, function.action) {
            (_, Action::Init) => {
                self.waits.retain(|wait| wait.object != object);
                self.attempts.retain(|attempt| attempt.1 != object);
            }
            _ if machine.memory.peek(at, size) == value => return misused(Misuse::UseAfterDestroy),
            (Primitive::Mutex, Action::Unlock) if !mutex(object)?.is_locked => {
                return misused(Misuse::DoubleUnlock);
            }
            (Primitive::Mutex, Action::Unlock) if is_foreign(&mutex(object)?) => {
                return misused(Misuse::ForeignUnlock);
            }
            (Primitive::Mutex, Action::Destroy) if mutex(object)?.is_locked => {
                return misused(Misuse::DestroyLocked);
            }
            (Primitive::Rwlock, Action::Lock) => self.attempts.push((thread, object)),
            (Primitive::Rwlock, Action::Unlock) => {
                match self.attempts.iter().rposition(|it| *it == (thread, object)) {
                    Some(position) => drop(self.attempts.swap_remove(position)),
                    None if self.attempts.iter().any(|it| it.1 == object) => {
                        return misused(Misuse::ForeignUnlock);
                    }
                    None => return misused(Misuse::DoubleUnlock),
                }
            }
            (Primitive::Cond, Action::Wait)
                if mutex(second).is_some_and(|it| !it.is_locked || is_foreign(&it)) =>
            {
                return Some((Misuse::WaitUnlocked, Primitive::Mutex, second));
            }
            (Primitive::Cond, Action::Wait)
                if self.waits.iter().filter(is_asleep).any(|it| it.mutex != second) =>
            {
                return misused(Misuse::TwoMutexes);
            }
            (_, Action::Wait) => self.waits.push(Wait { thread, object, mutex: second }),
            (_, Action::Wake) => self.waits.retain(|wait| wait.object != object),
            (_, Action::Destroy) if self.waits.iter().any(|wait| is_asleep(&wait)) => {
                return misused(Misuse::DestroyAwaited);
            }
            _ => {}
        }
        None
    }
}
