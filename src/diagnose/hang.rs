//! A hang: what each thread does, grouped, and the cycle of waits if there is one.

use std::collections::{BTreeSet, HashMap};

use super::frame::{self, Frame};
use super::module::{Modules, Process};
use super::unwind::unwind;
use super::waits::{self, Wait};
use super::{Activity, Snapshot, Thread};
use crate::record::Finding;
use crate::world::Kind;

/// How many different stacks are kept, and how many threads of one stack are named.
const MOST_GROUPS: usize = 200;
const MOST_NAMED: usize = 6;

struct Examined<'a> {
    process: &'a Snapshot,
    thread: &'a Thread,
    frames: Vec<Frame>,
    wait: Option<Wait>,
    /// The position of the thread that it waits for.
    awaited: Option<usize>,
}

/// Diagnoses processes that should have ended. `symptom` says how that showed, as a sentence.
pub fn hang(snapshots: &[Snapshot], modules: &Modules, symptom: &str) -> Finding {
    let threads = examine(snapshots, modules);
    let cycle = cycle(&threads);
    let (kind, verdict) = match cycle.is_empty() {
        true => (Kind::Hang, describe_threads(&threads)),
        false => (Kind::Deadlock, describe_cycle(&threads, &cycle)),
    };
    let mut finding = Finding::new(kind, format!("{symptom} {verdict}"));

    let mut order: Vec<usize> = (0..threads.len()).collect();
    order.sort_by_key(|index| {
        let examined = &threads[*index];
        let wants_a_lock =
            examined.wait.as_ref().is_some_and(|wait| wait.holder.and(wait.object.as_ref()).is_some());
        (
            !cycle.contains(index),
            !examined.is_spinning(),
            !wants_a_lock,
            std::cmp::Reverse(examined.process.threads.len()),
        )
    });
    frame::blame(&mut finding, order.first().and_then(|&first| frame::innermost_own(&threads[first].frames)));
    let telling = if cycle.is_empty() { &order } else { &cycle };
    let essences: BTreeSet<String> = telling.iter().map(|&index| threads[index].essence()).collect();
    finding.signature =
        Some(format!("{kind} {}", essences.into_iter().take(8).collect::<Vec<_>>().join("; ")));

    let groups = group(&threads, &order);
    if groups.len() > MOST_GROUPS {
        finding.hints.push(format!("Only {MOST_GROUPS} of {} different stacks are shown.", groups.len()));
    }
    for (state, members) in groups.into_iter().take(MOST_GROUPS) {
        finding.stacks.push(frame::stack(format!("{}: {state}", role(&members)), &members[0].frames));
    }
    finding
}

fn examine<'a>(snapshots: &'a [Snapshot], modules: &Modules) -> Vec<Examined<'a>> {
    let mut threads = Vec::new();
    for snapshot in snapshots {
        let process = Process { snapshot, modules };
        for thread in &snapshot.threads {
            let frames =
                frame::name(process, &thread.registers.map(|at| unwind(process, at)).unwrap_or_default());
            let wait = waits::of(process, thread, &frames);
            threads.push(Examined { process: snapshot, thread, frames, wait, awaited: None });
        }
    }
    let positions: HashMap<u32, usize> =
        threads.iter().map(|examined| examined.thread.own_id).zip(0..).collect();
    for examined in &mut threads {
        examined.awaited = examined.wait.as_ref().and_then(|wait| positions.get(&wait.holder?).copied());
    }
    threads
}

impl Examined<'_> {
    fn is_spinning(&self) -> bool {
        match self.thread.activity {
            Activity::Unknown => self.thread.registers.is_some() && self.wait.is_none(),
            activity => activity == Activity::Spinning,
        }
    }

    /// Whether nothing but the awaited thread can wake it.
    fn is_stuck(&self) -> bool {
        matches!(self.thread.activity, Activity::Asleep | Activity::Stopped | Activity::Unknown)
            && self.wait.as_ref().is_some_and(|wait| !wait.is_timed)
    }

    fn state(&self, threads: &[Examined]) -> String {
        let verb = match self.thread.activity {
            Activity::Spinning => return "spinning".into(),
            Activity::Unknown if self.is_spinning() => return "running, perhaps spinning".into(),
            Activity::Polling => "polling",
            Activity::Stopped => "stopped",
            Activity::Asleep | Activity::Unknown => "blocked",
        };
        let Some(wait) = &self.wait else { return verb.into() };
        let mut state = verb.to_owned();
        state.extend(wait.function.as_ref().map(|function| format!(" in {function}")));
        state.extend(wait.object.as_ref().map(|object| format!(" on {object}")));
        let relation = if wait.object.is_some() { ", held by" } else { " for" };
        match (self.awaited.map(|position| threads[position].thread.id), wait.holder) {
            (Some(id), _) if id == self.thread.id => state += &format!("{relation} itself"),
            (Some(id), _) => state += &format!("{relation} thread {id}"),
            (None, Some(id)) => {
                state += &format!("{relation} thread {id}, which has exited or is in another process")
            }
            (None, None) => {}
        }
        state + if wait.is_timed { ", with a timeout" } else { "" }
    }

    /// What is the same whenever this hang recurs. A spinning thread is caught at a different place each time.
    fn essence(&self) -> String {
        if self.is_spinning() {
            return "spinning".into();
        }
        let place = frame::innermost_own(&self.frames).and_then(Frame::label);
        format!("blocked in {}", place.unwrap_or_else(|| self.process.name.clone()))
    }
}

/// The positions of threads that each wait for the next, for good.
fn cycle(threads: &[Examined]) -> Vec<usize> {
    let mut first_reached_from = vec![None; threads.len()];
    for start in 0..threads.len() {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(position) = next {
            match first_reached_from[position].replace(start) {
                None => path.push(position),
                Some(origin) if origin == start => {
                    return path.into_iter().skip_while(|&earlier| earlier != position).collect();
                }
                Some(_) => break,
            }
            next = threads[position].awaited.filter(|_| threads[position].is_stuck());
        }
    }
    Vec::new()
}

fn describe_cycle(threads: &[Examined], cycle: &[usize]) -> String {
    let link = |(&position, &next): (&usize, &usize)| {
        let object = threads[position].wait.as_ref().and_then(|wait| wait.object.as_ref());
        let holder =
            if cycle.len() == 1 { "itself".into() } else { format!("thread {}", threads[next].thread.id) };
        match object {
            Some(object) => format!("waits for {object}, held by {holder}"),
            None => format!("joins {holder}"),
        }
    };
    let links: Vec<String> = cycle.iter().zip(cycle.iter().cycle().skip(1)).map(link).collect();
    format!("Deadlock, in a cycle: thread {} {}.", threads[cycle[0]].thread.id, links.join(", which "))
}

fn describe_threads(threads: &[Examined]) -> String {
    let count =
        |wanted: &dyn Fn(&Examined) -> bool| threads.iter().filter(|examined| wanted(examined)).count();
    let spinning = count(&|examined| examined.is_spinning());
    let [polling, stopped] = [Activity::Polling, Activity::Stopped]
        .map(|activity| count(&|examined| examined.thread.activity == activity));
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
fn group<'a>(threads: &'a [Examined], order: &[usize]) -> Vec<(String, Vec<&'a Examined<'a>>)> {
    let mut groups: Vec<(String, Vec<&Examined>)> = Vec::new();
    let mut positions = HashMap::new();
    for examined in order.iter().map(|&index| &threads[index]) {
        let state = examined.state(threads);
        // Threads in one loop are at different instructions of it.
        let callers = examined.frames.get(usize::from(examined.is_spinning())..).unwrap_or_default();
        let key =
            (examined.process.pid, state.clone(), examined.frames.first().and_then(Frame::label), callers);
        let position = *positions.entry(key).or_insert(groups.len());
        if position == groups.len() {
            groups.push((state, Vec::new()));
        }
        groups[position].1.push(examined);
    }
    groups
}

fn role(members: &[&Examined]) -> String {
    let Examined { process, thread, .. } = members[0];
    let name = thread.name.as_ref().filter(|&name| *name != process.name);
    let name = name.map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let ids: Vec<String> =
        members.iter().take(MOST_NAMED).map(|member| member.thread.id.to_string()).collect();
    let more = if members.len() > MOST_NAMED { ", …" } else { "" };
    match members.len() {
        1 => format!("thread {}{name} of {}", thread.id, process.name),
        count => format!("{count} threads ({}{more}) of {}", ids.join(", "), process.name),
    }
}
