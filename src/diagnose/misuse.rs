//! Turns what the `check` or `order` guard left in memory into a finding with all its stacks.

use super::evidence::{self, Call, Charge, LONGEST_CYCLE, Misuse, Primitive};
use super::frame::{self, Frame};
use super::module::Process;
use super::registers::Registers;
use super::unwind::unwind_copy;
use crate::record::Finding;
use crate::support::text::counted;
use crate::world::Kind;

/// Of a longer cycle, the message names only the first locks.
const MOST_NAMED: usize = 6;

/// `frames` are those of the thread that aborted. `None` unless the guard made it do so.
pub fn describe(process: Process, thread: u32, frames: &[Frame]) -> Option<Finding> {
    // The guard is known by its symbol, since users may give its file any name.
    let (depth, address) = (frames.iter().enumerate().take(20).rev())
        .find_map(|(depth, frame)| Some((depth, process.variable(frame.pc, evidence::SYMBOL)?)))?;
    // SAFETY: both types are made of integers.
    let charge: Charge = unsafe { read(process, address) }?;
    let places = (address.saturating_add(size_of::<Charge>() as u64)..u64::MAX).step_by(size_of::<Call>());
    let count = LONGEST_CYCLE.min(charge.further_calls as usize + 1);
    // SAFETY: as above.
    let calls: Vec<Call> = places.take(count).map_while(|at| unsafe { read(process, at) }).collect();
    let misuse = Misuse::from_number(u64::from(charge.misuse).checked_sub(1)?)?;

    let frames = &frames[depth + 1..];
    let mut finding = match misuse {
        Misuse::LockOrder => cycle(process, frames, &calls),
        _ => {
            let primitive = Primitive::from_number(charge.primitive.into())?;
            let name = process.object_name(primitive.name(), charge.object);
            let mut finding = finding(misuse, primitive, &format!(" ({name})"));
            finding.signature = finding.signature.map(|signature| signature + &frame::trail(frames));
            finding.stacks.push(frame::stack(format!("thread {thread} is here"), frames));
            finding.stacks.extend(calls.iter().filter(|call| call.pc != 0).map(|call| {
                frame::stack(
                    format!("thread {} had {} here", call.thread, call.action()),
                    &frames_of(process, call),
                )
            }));
            finding
        }
    };
    frame::blame(&mut finding, frame::innermost_own(frames));
    Some(finding)
}

/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn read<T>(process: Process, address: u64) -> Option<T> {
    let bytes = process.bytes(address, size_of::<T>());
    // SAFETY: there are enough of them, and the caller vouches for the rest.
    (bytes.len() == size_of::<T>()).then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn frames_of(process: Process, call: &Call) -> Vec<Frame> {
    let Some(stack) = call.stack.get(..call.length as usize).filter(|_| call.pc != 0) else {
        return Vec::new();
    };
    let mut registers = Registers::new(process.arch, call.pc, call.sp);
    registers.set(registers.layout().fp, Some(call.fp));
    frame::name(process, &unwind_copy(process, registers, stack))
}

/// `frames` are those of the first call, in full.
fn cycle(process: Process, frames: &[Frame], calls: &[Call]) -> Finding {
    let name = |call: &Call| {
        let primitive = Primitive::from_number(call.primitive.into());
        process.object_name(primitive.map_or("lock", Primitive::name), call.object)
    };
    let wanted: Vec<String> = calls.iter().map(name).collect();
    let held = || wanted.iter().cycle().skip(wanted.len().saturating_sub(1));
    let mut orders: Vec<String> = held()
        .zip(&wanted)
        .take(MOST_NAMED)
        .map(|(held, wanted)| format!("{held} before {wanted}"))
        .collect();
    orders.extend((calls.len() > MOST_NAMED).then(|| "…".into()));
    let threads = counted(calls.len() as u64, "thread");
    let mut finding =
        order_finding(format!("{threads} could deadlock, as they take {}.", orders.join(", and ")));

    let copies: Vec<Vec<Frame>> = calls.iter().map(|call| frames_of(process, call)).collect();
    // Whichever thread came last, it is the same cycle.
    let own_function = |frames: &Vec<Frame>| frame::innermost_own(frames)?.label();
    let functions: std::collections::BTreeSet<String> = copies.iter().filter_map(own_function).collect();
    let functions: Vec<String> = functions.into_iter().collect();
    finding.signature = Some(format!("{} of {} in {}", Kind::LockOrder, calls.len(), functions.join(", ")));
    for (position, ((call, held), wanted)) in calls.iter().zip(held()).zip(&wanted).enumerate() {
        let title = format!("thread {} held {held} and asked for {wanted} here", call.thread);
        finding.stacks.push(frame::stack(title, if position == 0 { frames } else { &copies[position] }));
    }
    finding
}

/// The same from the guard's printed report, where the process itself cannot be seen.
pub fn from_output(output: &str) -> Option<Finding> {
    let (_, report) = output.rsplit_once(evidence::PREFIX)?;
    let misuse = *Misuse::ALL.iter().find(|misuse| report.starts_with(misuse.name()))?;
    let is_named = |primitive: &&Primitive| report.contains(&misuse.explanation(**primitive).to_string());
    Some(match misuse {
        Misuse::LockOrder => {
            order_finding("Threads could deadlock, as they take locks in orders that form a cycle.".into())
        }
        _ => finding(misuse, *Primitive::ALL.iter().find(is_named)?, ""),
    })
}

pub fn finding(misuse: Misuse, primitive: Primitive, name: &str) -> Finding {
    let (initial, rest) = primitive.name().split_at(1);
    let message = format!(
        "{}{rest} misuse, {misuse}: {}{name}.",
        initial.to_uppercase(),
        misuse.explanation(primitive)
    );
    let advice = match (misuse, primitive) {
        (Misuse::DoubleUnlock | Misuse::ForeignUnlock | Misuse::DestroyLocked, Primitive::Mutex) => {
            " It may go unnoticed until locks are elided."
        }
        (Misuse::HeldAcrossFork, _) => {
            " Take the lock round the fork with pthread_atfork, or exec before using it."
        }
        _ => "",
    };
    Finding {
        signature: Some(format!("{} {misuse}", Kind::Misuse)),
        hints: vec![format!("This is the program's own fault.{advice}")],
        ..Finding::new(Kind::Misuse, message)
    }
}

fn order_finding(message: String) -> Finding {
    let hint = "This run did not deadlock. No lock, join or wake-up that the guard saw keeps these threads apart, \
                but a flag, a pipe or an object that is not yet shared still might.";
    Finding {
        signature: Some(Kind::LockOrder.to_string()),
        hints: vec![hint.into()],
        ..Finding::new(Kind::LockOrder, message)
    }
}
