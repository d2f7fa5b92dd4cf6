//! The threads of a hang, each with its frames, its wait, and the thread that it waits for.

use std::collections::HashMap;

use super::frame::{self, Frame};
use super::module::{Modules, Process};
use super::unwind::unwind;
use super::waits::{self, Holder, Target, Wait};
use super::{Activity, Snapshot};

/// One thread, from a snapshot or from a log.
#[derive(Clone, Debug)]
pub struct Examined {
    pub pid: u32,
    pub process_name: String,
    pub id: u32,
    /// Its ID as the process itself knows it.
    pub own_id: u32,
    pub name: Option<String>,
    pub activity: Activity,
    pub frames: Vec<Frame>,
    pub wait: Option<Wait>,
    /// Whether a handler or a timer could act in its process.
    pub has_waker: bool,
    /// Whether its process is the child of a `fork`, and has not called `exec`.
    pub is_forked: bool,
    /// The position of the thread that it waits for, which `link` finds.
    pub awaited: Option<usize>,
}

pub fn examine(snapshots: &[Snapshot], modules: &Modules) -> Vec<Examined> {
    let mut threads = Vec::new();
    for snapshot in snapshots {
        let process = Process { snapshot, modules };
        for thread in &snapshot.threads {
            let frames =
                frame::name(process, &thread.registers.map(|at| unwind(process, at)).unwrap_or_default());
            threads.push(Examined {
                pid: snapshot.pid,
                process_name: snapshot.name.clone(),
                id: thread.id,
                own_id: thread.own_id,
                name: thread.name.clone(),
                activity: thread.activity,
                wait: waits::of(process, thread, &frames),
                frames,
                has_waker: snapshot.has_waker,
                is_forked: snapshot.is_forked,
                awaited: None,
            });
        }
    }
    link(&mut threads);
    threads
}

/// A fork child's copy of a lock names a thread of the parent, which does not hold that copy.
pub fn link(threads: &mut [Examined]) {
    let positions: HashMap<u32, (usize, u32)> = threads
        .iter()
        .enumerate()
        .map(|(position, thread)| (thread.own_id, (position, thread.pid)))
        .collect();
    for thread in threads {
        thread.awaited = thread.wait.as_ref().and_then(|wait| {
            let &(position, pid) = positions.get(&wait.holder.thread()?)?;
            (pid == thread.pid || wait.is_shared).then_some(position)
        });
    }
}

impl Examined {
    pub fn target(&self) -> Target {
        self.wait.as_ref().map_or(Target::Other, |wait| wait.target)
    }

    pub fn holder(&self) -> Holder {
        self.wait.as_ref().map_or(Holder::Unknown, |wait| wait.holder)
    }

    pub fn object(&self) -> Option<&str> {
        self.wait.as_ref()?.object.as_deref()
    }

    pub fn is_spinning(&self) -> bool {
        match self.activity {
            Activity::Unknown => !self.frames.is_empty() && self.wait.is_none(),
            activity => activity == Activity::Spinning,
        }
    }

    /// Whether it sleeps on a futex until it is woken.
    pub fn is_stuck(&self) -> bool {
        matches!(self.activity, Activity::Asleep | Activity::Stopped | Activity::Unknown)
            && self.wait.as_ref().is_some_and(|wait| wait.target.is_futex() && !wait.is_timed)
    }

    /// The thread that held its lock when the process was forked. IDs count up, so that one is the older.
    pub fn holder_before_fork(&self, threads: &[Self]) -> Option<u32> {
        let is_copy = self.is_forked && self.target().is_lock() && !self.wait.as_ref()?.is_shared;
        let holder = self.holder().thread().filter(|_| is_copy && self.awaited.is_none())?;
        threads.iter().all(|thread| thread.pid != self.pid || holder < thread.own_id).then_some(holder)
    }

    /// Completes "Thread 7 is …".
    pub fn state(&self, threads: &[Self]) -> String {
        let verb = match self.activity {
            Activity::Spinning => return "spinning".into(),
            Activity::Unknown if self.is_spinning() => return "running, perhaps spinning".into(),
            Activity::Polling => "polling",
            Activity::Stopped => "stopped",
            Activity::Asleep | Activity::Unknown => "blocked",
        };
        let Some(wait) = &self.wait else { return verb.into() };
        let mut state = verb.to_owned();
        let join = (wait.target == Target::Thread).then_some("a join");
        state.extend(wait.function.as_deref().or(join).map(|function| format!(" in {function}")));
        state.extend(wait.object.as_ref().map(|object| format!(" on {object}")));
        let relation = if wait.object.is_some() { ", held by" } else { " for" };
        state += &match (self.awaited.map(|position| threads[position].id), wait.holder) {
            (Some(id), _) if id == self.id => format!("{relation} itself"),
            (Some(id), _) => format!("{relation} thread {id}"),
            (None, Holder::Thread(id)) if self.holder_before_fork(threads).is_some() => {
                format!("{relation} thread {id} since before the fork")
            }
            (None, Holder::Thread(id)) => {
                format!("{relation} thread {id}, which has exited or is in another process")
            }
            (None, Holder::Nobody) => ", which is free".into(),
            (None, Holder::Unrecorded | Holder::Unknown) => String::new(),
        };
        state + if wait.is_timed { ", with a timeout" } else { "" }
    }

    /// What is the same whenever this hang recurs. A spinning thread is caught at a different place each time.
    pub fn essence(&self) -> String {
        if self.is_spinning() {
            return "spinning".into();
        }
        let place = frame::innermost_own(&self.frames).and_then(Frame::label);
        format!("blocked in {}", place.unwrap_or_else(|| self.process_name.clone()))
    }
}
