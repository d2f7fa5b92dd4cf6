//! A hang: its cause, and then what each thread does, grouped.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::deadlock::{self, Deadlock};
use super::examined::{Examined, examine};
use super::frame::{self, Frame};
use super::module::Modules;
use super::python::PythonStacks;
use super::waits::{Holder, Target};
use super::{Activity, Snapshot};
use crate::record::Finding;
use crate::world::Kind;

/// How many different stacks are kept, and how many threads of one stack are named.
const MOST_GROUPS: usize = 200;
const MOST_NAMED: usize = 6;

/// How it showed that processes hang.
#[derive(Clone, Copy)]
pub enum HangBasis<'a> {
    /// Nothing can wake any of their threads.
    Proved,
    /// As this sentence says.
    Seen(&'a str),
}

/// Diagnoses processes that should have ended.
pub fn hang(snapshots: &[Snapshot], modules: &Modules, symptom: HangBasis) -> Finding {
    let threads = examine(snapshots, modules);
    let mut python = PythonStacks::default();
    for snapshot in snapshots {
        let own = threads.iter().filter(|thread| thread.pid == snapshot.pid);
        python.read(snapshot, own.flat_map(|thread| &thread.frames));
    }
    describe(&threads, symptom, python)
}

pub(super) fn describe(threads: &[Examined], symptom: HangBasis, mut python: PythonStacks) -> Finding {
    let is_proved = matches!(symptom, HangBasis::Proved);
    let deadlock = deadlock::find(threads, is_proved);
    let order = by_blame(threads, deadlock.as_ref());
    let certain = deadlock.as_ref().filter(|deadlock| deadlock.is_certain);
    let cause = (deadlock.as_ref().map(|deadlock| deadlock.describe(threads)))
        .or_else(|| Some(describe_suspect(threads, *order.first()?)));
    let symptom = match symptom {
        HangBasis::Proved => {
            "Every thread waits with no timeout, and no timer, signal handler or other process can wake one."
        }
        HangBasis::Seen(sentence) => sentence,
    };
    let sentences = [cause, Some(symptom.into()), certain.is_none().then(|| count_threads(threads))];
    let kind = if certain.is_some() { Kind::Deadlock } else { Kind::Hang };
    let mut finding = Finding::new(kind, sentences.into_iter().flatten().collect::<Vec<_>>().join(" "));

    frame::blame(&mut finding, order.first().and_then(|&first| frame::innermost_own(&threads[first].frames)));
    let telling = certain.map_or(&order, |deadlock| &deadlock.members);
    let essences: BTreeSet<String> = telling.iter().map(|&index| threads[index].essence()).collect();
    finding.signature =
        Some(format!("{kind} {}", essences.into_iter().take(8).collect::<Vec<_>>().join("; ")));
    add_hints(&mut finding, threads, is_proved);

    let groups = group(threads, &order);
    if groups.len() > MOST_GROUPS {
        finding.hints.push(format!("Only {MOST_GROUPS} of {} different stacks are shown.", groups.len()));
    }
    for (state, members) in groups.into_iter().take(MOST_GROUPS) {
        finding.stacks.push(frame::stack(format!("{}: {state}", role(&members)), &members[0].frames));
        finding.stacks.extend(python.take(members.iter().map(|member| member.id)));
    }
    python.finish(&mut finding);
    finding
}

/// The positions of the threads, from the likeliest cause to those that merely wait for others to end.
fn by_blame(threads: &[Examined], deadlock: Option<&Deadlock>) -> Vec<usize> {
    let awaited_by = |is_wanted: fn(Target) -> bool| -> BTreeSet<usize> {
        threads
            .iter()
            .filter(|thread| is_wanted(thread.target()))
            .filter_map(|thread| thread.awaited)
            .collect()
    };
    let (holders, joined) = (awaited_by(Target::is_lock), awaited_by(|target| target == Target::Thread));
    let mut sizes: HashMap<u32, usize> = HashMap::new();
    threads.iter().for_each(|thread| *sizes.entry(thread.pid).or_default() += 1);
    let mut order: Vec<usize> = (0..threads.len()).collect();
    order.sort_by_cached_key(|position| {
        let (thread, target) = (&threads[*position], threads[*position].target());
        let bystander = matches!(target, Target::Thread | Target::Child);
        let is_member = deadlock.is_some_and(|deadlock| deadlock.members.contains(position));
        let signs = [
            is_member,
            !bystander,
            holders.contains(position) && thread.awaited.is_none(),
            thread.is_spinning(),
            target.is_lock(),
            joined.contains(position),
            thread.is_stuck(),
            // Python's and Java's joins look like any other wait.
            thread.id != thread.pid && !is_member,
        ];
        Reverse((signs, sizes[&thread.pid]))
    });
    order
}

fn describe_suspect(threads: &[Examined], position: usize) -> String {
    let suspect = &threads[position];
    let wanted = threads.iter().find(|other| other.target().is_lock() && other.awaited == Some(position));
    let holding = wanted.and_then(|other| {
        Some(format!(", while it holds {}, which thread {} waits for", other.object()?, other.id))
    });
    format!("Thread {} is {}{}.", suspect.id, suspect.state(threads), holding.unwrap_or_default())
}

fn add_hints(finding: &mut Finding, threads: &[Examined], is_proved: bool) {
    let waiters = || threads.iter().filter(|thread| thread.is_stuck() && thread.target().is_lock());
    if waiters().any(|thread| thread.is_forked && thread.holder() == Holder::Unrecorded) {
        let hint = "It is the child of a fork, so a thread of its parent may have held the lock at the time.";
        finding.hints.push(hint.into());
    }
    // Until the hang is proved, the wake-up may be on its way.
    if is_proved && waiters().any(|thread| thread.holder() == Holder::Nobody) {
        finding.points_at_library = true;
        finding.hints.push(
            "A thread sleeps on a lock that is free. Either the program overwrote the lock, as by freeing or \
             initialising it again, or the library lost a wake-up."
                .into(),
        );
    }
}

fn count_threads(threads: &[Examined]) -> String {
    let count =
        |wanted: &dyn Fn(&Examined) -> bool| threads.iter().filter(|examined| wanted(examined)).count();
    let spinning = count(&|examined| examined.is_spinning());
    let [polling, stopped] = [Activity::Polling, Activity::Stopped]
        .map(|activity| count(&|examined| examined.activity == activity));
    let blocked = threads.len() - spinning - polling - stopped;
    let counts = [(spinning, "spinning"), (polling, "polling"), (stopped, "stopped"), (blocked, "blocked")];
    let parts: Vec<String> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{count} {state}"))
        .collect();
    if parts.is_empty() {
        "No thread could be seen.".into()
    } else {
        format!("Threads: {}.", parts.join(", "))
    }
}

/// Threads of one process with the same state and stack, in the given order.
fn group<'a>(threads: &'a [Examined], order: &[usize]) -> Vec<(String, Vec<&'a Examined>)> {
    let mut groups: Vec<(String, Vec<&Examined>)> = Vec::new();
    let mut positions = HashMap::new();
    for examined in order.iter().map(|&index| &threads[index]) {
        let state = examined.state(threads);
        // Threads in one loop are at different instructions of it.
        let callers = examined.frames.get(usize::from(examined.is_spinning())..).unwrap_or_default();
        let key = (examined.pid, state.clone(), examined.frames.first().and_then(Frame::label), callers);
        let position = *positions.entry(key).or_insert(groups.len());
        if position == groups.len() {
            groups.push((state, Vec::new()));
        }
        groups[position].1.push(examined);
    }
    groups
}

fn role(members: &[&Examined]) -> String {
    let Examined { process_name, id, name, .. } = members[0];
    let name = name.as_ref().filter(|&name| name != process_name);
    let name = name.map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let ids: Vec<String> = members.iter().take(MOST_NAMED).map(|member| member.id.to_string()).collect();
    let more = if members.len() > MOST_NAMED { ", …" } else { "" };
    match members.len() {
        1 => format!("thread {id}{name} of {process_name}"),
        count => format!("{count} threads ({}{more}) of {process_name}", ids.join(", ")),
    }
}
