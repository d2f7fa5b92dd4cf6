//! A program as text.

use crate::record::{Listing, ListingColumn};
use crate::workloads::generated::*;
use crate::world::{Deadline, Storage};

pub fn listing(program: &Program) -> Listing {
    let objects =
        (0..).zip(program.objects).filter_map(|(object, it)| Some(declaration(program, object, it?)));
    let threads = program.threads().map(|thread| ListingColumn {
        thread: (WORKLOAD.role_name)(thread.into(), THREADS as u32).into(),
        steps: column(program, thread),
    });
    Listing { objects: objects.collect(), threads: threads.collect() }
}

/// Such as `m`, or `m2` if there are several mutexes.
fn name(program: &Program, object: u8) -> String {
    let letter = |object| match program.variety(object) {
        Some(Variety::Mutex(_)) => "m",
        Some(Variety::Rwlock(_)) => "rw",
        Some(Variety::Spin(_)) => "sp",
        Some(Variety::Sem { .. }) => "s",
        Some(Variety::Cond { .. }) => "c",
        Some(Variety::Barrier { .. }) => "b",
        Some(Variety::Once) => "o",
        None => "",
    };
    let namesakes = |end: u8| (0..end).filter(|other| letter(*other) == letter(object)).count();
    match namesakes(OBJECTS as u8) {
        1 => letter(object).into(),
        _ => format!("{}{}", letter(object), namesakes(object + 1)),
    }
}

fn declaration(program: &Program, object: u8, Declaration { variety, storage }: Declaration) -> String {
    let by_last_user = "; its last user destroys it";
    let (what, end) = match variety {
        Variety::Mutex(mutex_type) => {
            (format!("{mutex_type} mutex"), if variety.has_ceiling() { "" } else { by_last_user })
        }
        Variety::Rwlock(rwlock_type) => (format!("{rwlock_type} rwlock"), by_last_user),
        Variety::Sem { sharing, tokens } => (format!("{sharing} semaphore of value {tokens}"), by_last_user),
        Variety::Spin(sharing) => (format!("{sharing} spinlock"), by_last_user),
        Variety::Cond { is_monotonic, .. } => (
            format!("{}condition variable", if is_monotonic { "monotonic " } else { "" }),
            "; calls after its destroy are skipped",
        ),
        Variety::Barrier { members } => {
            (format!("barrier for {}", members.count_ones()), "; the last round's serial thread destroys it")
        }
        Variety::Once => ("once control".into(), ""),
    };
    let place = match storage {
        Storage::Stack => "on the stack",
        Storage::Heap => "on the heap",
        Storage::Protected | Storage::Unmapped => "in a mapping",
    };
    format!("{}: {what} {place}{end}", name(program, object))
}

/// One thread's steps, indented inside its locks.
fn column(program: &Program, thread: u8) -> Vec<String> {
    let (mut lines, mut depth) = (Vec::new(), 0);
    for step in program.steps_of(thread) {
        depth -= usize::from(matches!(step.op, Op::Unlock(_)));
        lines.extend(text(program, step).lines().map(|line| format!("{}{line}", "  ".repeat(depth))));
        depth += usize::from(matches!(step.op, Op::Lock(..)));
    }
    folded(&lines)
}

fn text(program: &Program, step: &Step) -> String {
    let &Step { object, op, timing, .. } = step;
    let own = name(program, object);
    let function = step.function().map_or("", |function| function.name().trim_start_matches("pthread_"));
    let clock = if timing == Timing::Timed { String::new() } else { format!(", {timing}") };
    let deadline = |patience| match patience {
        Patience::Until(Deadline::Imminent) => format!("{clock}, soon"),
        Patience::Until(Deadline::Distant) => format!("{clock}, never"),
        Patience::Block | Patience::Try => String::new(),
    };
    match (op, program.variety(object)) {
        (Op::Lock(_, patience) | Op::Take(patience), _) => format!("{function}({own}{})", deadline(patience)),
        (Op::Wait(patience, times), Some(Variety::Cond { mutex, .. })) => {
            let repetition = match times {
                Times::Exactly(1) => String::new(),
                Times::Exactly(times) => format!("{times}× "),
                Times::UntilClosed => "loop ".into(),
            };
            format!("{repetition}{function}({own}, {}{})", name(program, mutex), deadline(patience))
        }
        (Op::Reenter(patience), _) => format!("{function}({own}{}) again", deadline(patience)),
        (Op::Abandon, _) => format!("[a new thread exits holding {own}]"),
        (Op::Enquire, _) => format!("{function}(thread A)"),
        (Op::Decide(_), _) => String::new(),
        (Op::Close, _) => format!("{function}({own})\ncond_destroy({own})"),
        (Op::Pace, _) => format!("[await a waiter on {own}]"),
        (Op::Settle, _) => format!("[await all due on {own}]"),
        (Op::Lull, _) => "[let the others block]".into(),
        _ => format!("{function}({own})"),
    }
}

/// Writes a run of equal blocks once, with its count.
fn folded(mut lines: &[String]) -> Vec<String> {
    let mut result = Vec::new();
    while let [first, ..] = lines {
        let repeats =
            |length: usize| lines.chunks(length).take_while(|block| *block == &lines[..length]).count();
        let saving = |length: &usize| (repeats(*length) - 1) * length;
        let best = (1..=lines.len() / 2).rev().max_by_key(saving).filter(|length| saving(length) > 2);
        match best.filter(|_| !first.starts_with(' ') && !first.contains("unlock")) {
            Some(length) => {
                result.push(format!("{} times:", repeats(length)));
                result.extend(lines[..length].iter().map(|line| format!("  {line}")));
                lines = &lines[length * repeats(length)..];
            }
            None => {
                result.push(first.clone());
                lines = &lines[1..];
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::folded;

    #[test]
    fn only_long_runs_are_folded() {
        let fold = |text: &str| folded(&text.split(',').map(Into::into).collect::<Vec<_>>()).join(",");
        assert_eq!(fold("a,b,c,b,c,b,c,b,c,d"), "a,4 times:,  b,  c,d");
        assert_eq!(fold("a,a,b"), "a,a,b");
    }
}
