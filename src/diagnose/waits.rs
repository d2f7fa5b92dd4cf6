//! What a sleeping thread waits for, and who has it.

use super::Thread;
use super::frame::Frame;
use super::module::Process;
use super::registers::SystemCall;

const FUTEX_WAIT: u64 = 0;
const FUTEX_LOCK_PI: [u64; 2] = [6, 13];
/// The rest of a lock word that holds a thread ID is flags.
const OWNER_MASK: u32 = 0x3fff_ffff;
const WAITERS: u32 = 0x8000_0000;
/// How the names of functions that wait begin.
const FAMILIES: [&str; 5] = ["pthread_", "sem_", "mtx_", "cnd_", "thrd_"];

#[derive(Clone, Debug, Default)]
pub struct Wait {
    /// The library function that the thread is in.
    pub function: Option<String>,
    /// The lock or other object.
    pub object: Option<String>,
    /// The thread that holds it, or is being joined, as the process numbers its threads.
    pub holder: Option<u32>,
    /// Whether a timeout will end it.
    pub is_timed: bool,
}

/// `None` unless the thread is inside a system call.
pub fn of(process: Process, thread: &Thread, frames: &[Frame]) -> Option<Wait> {
    let (layout, pc) = (&process.arch.facts().registers.system_calls, thread.registers?.pc);
    let is_at = |code: &[u8]| {
        [pc, pc.wrapping_sub(code.len() as u64)].iter().any(|&at| process.bytes(at, code.len()) == code)
    };
    // With its library gone the code cannot be read, and the registers must be believed.
    let unreadable = process.bytes(pc, 1).is_empty();
    let call = thread.call.filter(|call| call.number < 1024)?;
    (unreadable || layout.instructions.iter().any(|code| is_at(code))).then_some(())?;

    let names: Vec<String> = (frames.iter().take_while(|frame| frame.is_runtime()))
        .filter_map(|frame| Some(frame.function()?.trim_start_matches('_').to_owned()))
        .collect();
    let waiting = names.iter().rfind(|name| FAMILIES.iter().any(|family| name.starts_with(family)));
    let outermost = || names.iter().rfind(|name| !name.contains("::"));
    let function = waiting.or_else(outermost).cloned().or_else(|| frames.first()?.function());
    let mut wait = Wait { function, is_timed: call.number == layout.restart_syscall, ..Wait::default() };
    if call.number == layout.futex {
        wait.is_timed = call.arguments[3] != 0;
        identify(process, call, frames, &mut wait);
    }
    Some(wait)
}

fn identify(process: Process, call: SystemCall, frames: &[Frame], wait: &mut Wait) {
    let [address, operation, expected, _] = call.arguments;
    let (operation, expected) = (operation & 0x7f, expected as u32);
    let field = |offset: i64| process.half_word(address.wrapping_add_signed(offset)).unwrap_or(0);
    let is_thread = |id: &u32| process.threads.iter().any(|thread| thread.own_id == *id);
    let function = wait.function.clone().unwrap_or_default();
    let is_in = |words: &[&str]| words.iter().any(|word| function.contains(word));
    let is_musl = frames
        .first()
        .and_then(Frame::module_name)
        .is_some_and(|name| name == "libc.so" || name.contains("musl"));
    // A condition wait ends by locking its mutex, and a stripped program has no names at all.
    let looks_like_mutex = !is_musl && operation == FUTEX_WAIT && expected == 2 && is_thread(&field(8));

    let (noun, start, holder) = if is_in(&["mutex", "mtx"]) && is_musl {
        // Only mutexes of a special type have their owner in the lock word.
        ("mutex", -4, (field(-4) & 15 != 0).then(|| field(0) & OWNER_MASK))
    } else if FUTEX_LOCK_PI.contains(&operation) || is_in(&["mutex", "mtx"]) && expected & WAITERS != 0 {
        ("mutex", 0, Some(field(0) & OWNER_MASK))
    } else if is_in(&["mutex", "mtx"]) || looks_like_mutex {
        ("mutex", 0, Some(field(8)))
    } else if is_in(&["rwlock"]) && !is_musl {
        // Waiters sleep at offset 8 or 12, and the writer's ID is at 24.
        let start = if address % 8 == 0 { -8 } else { -12 };
        ("rwlock", start, Some(field(start + 24)).filter(is_thread))
    } else if is_in(&["join"]) {
        wait.holder = Some(expected).filter(is_thread);
        return;
    } else {
        let nouns = [
            ("cond", "condition variable"),
            ("cnd", "condition variable"),
            ("sem", "semaphore"),
            ("barrier", "barrier"),
        ];
        let noun = nouns.iter().find(|(word, _)| is_in(&[word])).map_or("futex", |(_, noun)| noun);
        // The futex is somewhere inside the object.
        wait.object = Some(match process.variable_at(address) {
            Some(name) => format!("{noun} `{}`", name.split('+').next().unwrap_or(&name)),
            None => format!("{noun} at {address:#x}"),
        });
        return;
    };
    wait.object = Some(process.object_name(noun, address.wrapping_add_signed(start)));
    wait.holder = holder.filter(|&id| id != 0);
}
