//! Waits that can never end by themselves, and whether a live thread could still end them.

use super::examined::Examined;
use super::waits::{Holder, Target};

pub struct Deadlock {
    shape: Shape,
    /// The positions of its threads, starting with one that waits for a lock if any does.
    pub members: Vec<usize>,
    /// If not, it is only a hang so far.
    pub is_certain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// Each waits for the next.
    Cycle,
    /// A fork child waits for a lock that this thread of its parent held.
    Fork(u32),
    /// Every thread of a process waits for a lock or another thread, but not every lock names its holder.
    Unrecorded,
}

/// A certain one if there is any. `is_proved` says that no thread at all can be woken.
pub fn find(threads: &[Examined], is_proved: bool) -> Option<Deadlock> {
    let stuck = || threads.iter().enumerate().filter(|(_, thread)| thread.is_stuck());
    let forks = stuck().filter_map(|(position, thread)| {
        Some((Shape::Fork(thread.holder_before_fork(threads)?), vec![position]))
    });
    let unrecorded = threads.chunk_by(|a, b| a.pid == b.pid).filter_map(|process| {
        let is_explained = |thread: &Examined| {
            thread.is_stuck()
                && (thread.awaited.is_some() || thread.holder() == Holder::Unrecorded)
                && (is_proved || !thread.has_waker && !is_shared(thread))
        };
        let own = stuck().filter(|(_, thread)| thread.pid == process[0].pid);
        let has_unrecorded = process.iter().any(|thread| thread.holder() == Holder::Unrecorded);
        (has_unrecorded && process.iter().all(is_explained))
            .then(|| (Shape::Unrecorded, own.map(|(position, _)| position).collect()))
    });
    let cycles = cycles(threads).into_iter().map(|cycle| (Shape::Cycle, cycle));
    let judge = |(shape, mut members): (Shape, Vec<usize>)| {
        let is_lock = |&position: &usize| threads[position].target().is_lock();
        let first = members.iter().position(is_lock).unwrap_or(0);
        members.rotate_left(first);
        let is_certain = is_proved
            || shape == Shape::Unrecorded
            || shape == Shape::Cycle && !can_be_broken(threads, &members)
            || !has_live_thread(threads, &members);
        Deadlock { shape, members, is_certain }
    };
    cycles.chain(forks).chain(unrecorded).map(judge).min_by_key(|found| !found.is_certain)
}

fn is_shared(thread: &Examined) -> bool {
    thread.wait.as_ref().is_some_and(|wait| wait.is_shared)
}

fn next(threads: &[Examined], position: usize) -> Option<usize> {
    threads[position].awaited.filter(|_| threads[position].is_stuck())
}

fn cycles(threads: &[Examined]) -> Vec<Vec<usize>> {
    let (mut reached_from, mut cycles) = (vec![None; threads.len()], Vec::new());
    for start in 0..threads.len() {
        let (mut path, mut position) = (Vec::new(), Some(start));
        while let Some(here) = position.filter(|&here| reached_from[here].is_none()) {
            reached_from[here] = Some(start);
            path.push(here);
            position = next(threads, here);
        }
        let entry = position.and_then(|end| path.iter().position(|&earlier| earlier == end));
        cycles.extend(entry.map(|entry| path.split_off(entry)));
    }
    cycles
}

/// A join can be cancelled, and a robust mutex passes on if the process that holds it is killed. No other
/// wait for a lock can be ended legally.
fn can_be_broken(threads: &[Examined], cycle: &[usize]) -> bool {
    cycle.iter().map(|&position| &threads[position]).any(|thread| match thread.target() {
        Target::Thread => true,
        Target::RobustMutex => thread.awaited.is_some_and(|holder| threads[holder].pid != thread.pid),
        _ => false,
    })
}

/// Whether any thread that could act on the `members` may yet run.
fn has_live_thread(threads: &[Examined], members: &[usize]) -> bool {
    let pid = threads[members[0]].pid;
    let is_in_one_process = members.iter().all(|&position| threads[position].pid == pid);
    let is_behind = |start: usize| {
        let chain = std::iter::successors(Some(start), |&position| next(threads, position));
        chain.take(threads.len()).any(|position| members.contains(&position))
    };
    let is_live = |(position, thread): (usize, &Examined)| {
        let is_sealed = thread.is_stuck() && !thread.has_waker && !is_shared(thread);
        (thread.pid == pid || !is_in_one_process) && !is_sealed && !is_behind(position)
    };
    threads.iter().enumerate().any(is_live)
}

impl Deadlock {
    pub fn describe(&self, threads: &[Examined]) -> String {
        let first = &threads[self.members[0]];
        let (id, object) = (first.id, first.object().unwrap_or("a lock"));
        match (self.shape, self.is_certain) {
            (Shape::Cycle, true) => format!("Deadlock, in a cycle: thread {id} {}.", self.links(threads)),
            (Shape::Cycle, false) => format!(
                "Thread {id} {}. A live thread could still break that cycle, as by cancelling a join.",
                self.links(threads)
            ),
            (Shape::Fork(holder), is_certain) => format!(
                "{} {id} waits for {object}, which thread {holder} of its parent held at the fork. A fork \
                 copies the locks, but only the thread that calls it.",
                if is_certain { "Deadlock after a fork: thread" } else { "Thread" }
            ),
            (Shape::Unrecorded, _) => {
                let members = self.members.iter().map(|&position| &threads[position]);
                let first =
                    members.clone().find(|thread| thread.holder() == Holder::Unrecorded).unwrap_or(first);
                format!(
                    "Deadlock: thread {} waits for {}, which does not record its holders, and every thread that \
                     could hold it waits for a lock or a join.",
                    first.id,
                    first.object().unwrap_or(object)
                )
            }
        }
    }

    fn links(&self, threads: &[Examined]) -> String {
        let link = |(&position, &next): (&usize, &usize)| {
            let holder =
                if position == next { "itself".into() } else { format!("thread {}", threads[next].id) };
            match threads[position].object() {
                Some(object) => format!("waits for {object}, held by {holder}"),
                None => format!("joins {holder}"),
            }
        };
        let cycle = &self.members;
        cycle.iter().zip(cycle.iter().cycle().skip(1)).map(link).collect::<Vec<_>>().join(", which ")
    }
}
