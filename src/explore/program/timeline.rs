//! Boils a program's schedule down to the rows that explain it, in the program's own terms.
//!
//! A library call is one row. What a library does inside one is shown only next to a preemption.

use std::collections::{BTreeMap, BTreeSet};

use super::failure::Failure;
use super::races::WORD;
use super::{Event, ProgramEvent, ProgramSimulation, StackCopy};
use crate::diagnose::Process;
use crate::diagnose::frame::{self, Frame};
use crate::diagnose::unwind::unwind_earlier;
use crate::emulator::kernel::ThreadId;
use crate::explore::finding::timeline::{numbers, weak_access};
use crate::explore::simulation::EventKind;
use crate::record::{Stack, Timeline, TimelineEvent};
use crate::support::text::shortened;

/// A schedule with no more rows than this is shown whole, if it has few enough threads.
const FULL_ROWS: usize = 32;
const FULL_THREADS: usize = 4;

/// Otherwise it is shown around so many decisive events, each with so many rows on either side, and at its end.
const MOST_DECISIVE: usize = 5;
const AROUND: usize = 3;
const AT_END: usize = 5;
/// Of so many preemptions the stack is shown.
const MOST_STACKS: usize = 3;

const LONGEST_NAME: usize = 32;

/// How the names of the functions of Rust's standard library begin.
const RUST_LIBRARY: [&str; 7] =
    ["core::", "alloc::", "<core::", "<alloc::", "<std::", "__rust", "hashbrown::"];

/// Where threads start in a C library that is part of the program.
const ENTRIES: [&str; 10] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "clone",
    "__clone",
    "clone3",
    "thread_start",
    "start_thread",
    "start",
];

fn is_decisive(event: &Event) -> bool {
    use EventKind::*;
    matches!(event.what, Preempted | Overtook { .. } | TimedOut | WokeSpuriously)
}

/// The word that an event is about, and whether it changes that.
fn word_of(event: &Event) -> Option<(u64, bool)> {
    match event.what {
        EventKind::Subject(ProgramEvent::Accessed { address, after, .. })
        | EventKind::Overtook { spot: Some(address), after, .. } => Some((address / WORD, after.is_some())),
        _ => None,
    }
}

/// The innermost frame that the programmer wrote.
fn own_frame(frames: &[Frame]) -> Option<&Frame> {
    let is_rusts = |frame: &Frame| {
        frame.function().is_some_and(|name| {
            RUST_LIBRARY.iter().any(|it| name.starts_with(it)) || name.contains(" as core::ops::")
        })
    };
    frames.iter().find(|frame| !frame.is_runtime() && !is_rusts(frame) && frame.label().is_some())
}

impl ProgramSimulation {
    /// The positions of the events to show.
    pub(super) fn choose_rows(&self, events: &[Event], failure: &Failure) -> BTreeSet<usize> {
        let is_row = |position: &usize| match events[*position].what {
            EventKind::Subject(ProgramEvent::Accessed { pc, .. }) => {
                !self.subject.calls.hooks.is_in_library(pc)
            }
            EventKind::Subject(ProgramEvent::Called { is_own, .. }) => is_own,
            EventKind::Subject(ProgramEvent::Freed(block)) => match failure {
                Failure::UseAfterFree { block: used, .. } => used.start == block,
                _ => false,
            },
            EventKind::Slept(_) | EventKind::Exited => true,
            _ => is_decisive(&events[*position]),
        };
        let rows: Vec<usize> = (0..events.len()).filter(is_row).collect();
        let of = |thread: ThreadId| move |position: &usize| events[*position].thread == thread;
        let decisive: Vec<usize> = rows.iter().copied().filter(|&it| is_decisive(&events[it])).collect();
        let decisive = &decisive[decisive.len().saturating_sub(MOST_DECISIVE)..];

        let mut chosen = BTreeSet::from_iter(decisive.iter().copied());
        for &position in decisive {
            let (own, (before, after)) =
                (of(events[position].thread), rows.split_at(rows.partition_point(|&it| it <= position)));
            chosen.extend(before.iter().copied().rev().filter(own).take(AROUND + 1));
            chosen.extend(after.iter().copied().filter(own).take(AROUND));
            // These may be inside a library.
            chosen.extend(
                (0..position)
                    .rev()
                    .find(own)
                    .into_iter()
                    .chain((position + 1..events.len()).find(own))
                    .filter(|&it| word_of(&events[it]).is_some()),
            );
        }
        let threads: BTreeSet<ThreadId> = rows.iter().map(|&it| events[it].thread).collect();
        if rows.len() <= FULL_ROWS && threads.len() <= FULL_THREADS {
            return chosen.into_iter().chain(rows).collect();
        }
        let living = threads.into_iter().filter(|&it| !self.machine.threads[it].has_exited());
        match failure.thread() {
            Some(thread) => chosen.extend(rows.iter().copied().rev().filter(of(thread)).take(AT_END)),
            None => living
                .take(FULL_THREADS)
                .for_each(|it| chosen.extend(rows.iter().copied().rev().filter(of(it)).take(AROUND))),
        }
        chosen.extend(
            rows.iter().rfind(|&&it| matches!(events[it].what, EventKind::Subject(ProgramEvent::Freed(_)))),
        );
        // Each access that is shown brings the last write before it, if that is another thread's.
        for position in chosen.clone() {
            let Some((word, _)) = word_of(&events[position]) else { continue };
            let earlier = &rows[..rows.partition_point(|&it| it < position)];
            let write = earlier.iter().rfind(|&&it| word_of(&events[it]) == Some((word, true)));
            chosen.extend(write.filter(|&&it| events[it].thread != events[position].thread));
        }
        chosen
    }

    /// For a schedule that has just run with a stack kept for each chosen row. With the timeline come the stacks that
    /// it calls for.
    pub(super) fn timeline(
        &self,
        process: Process,
        events: &[Event],
        failure: &Failure,
    ) -> (Timeline, Vec<Stack>) {
        let mut builder = Builder {
            simulation: self,
            process,
            blocks: Vec::new(),
            columns: BTreeMap::new(),
            rows: Vec::new(),
        };
        let (mut stacks, mut preemptions) = (Vec::new(), 0);
        let frames_of =
            |copy: &StackCopy| frame::name(process, &unwind_earlier(process, copy.registers, &copy.bytes));
        for (event, copy) in
            self.subject.recording.stacks.iter().filter_map(|(&at, copy)| events.get(at).zip(copy.as_ref()))
        {
            let frames = frames_of(copy);
            builder.add(copy.tid, event, &frames);
            match event.what {
                EventKind::Subject(ProgramEvent::Freed(_)) => {
                    stacks.insert(0, frame::stack(format!("thread {} had freed it here", copy.tid), &frames));
                }
                EventKind::Preempted if preemptions < MOST_STACKS => {
                    preemptions += 1;
                    stacks.push(frame::stack(format!("thread {} was preempted here", copy.tid), &frames));
                }
                _ => {}
            }
        }
        if let Some(copy) = failure.thread().map(|thread| self.copy_stack(thread)) {
            let text = match failure {
                Failure::Fatal { fatal, .. } => fatal.to_string(),
                Failure::UseAfterFree { address, .. } => format!("uses {}", builder.name(*address)),
                Failure::Misuse { misuse, .. } => misuse.to_string(),
                Failure::Line(_) | Failure::Stuck { .. } => String::new(),
            };
            builder.push(copy.tid, &frames_of(&copy), text, Some("<- here"));
        }
        (builder.finish(), stacks)
    }
}

struct Builder<'a> {
    simulation: &'a ProgramSimulation,
    process: Process<'a>,
    /// The heap's blocks, in the order in which they were first named.
    blocks: Vec<u64>,
    /// By thread ID, the outermost function that the programmer wrote.
    columns: BTreeMap<u32, Option<String>>,
    rows: Vec<(u32, TimelineEvent)>,
}

impl Builder<'_> {
    fn name(&mut self, address: u64) -> String {
        if let Some(variable) = self.process.variable_at(address) {
            return shortened(&variable, LONGEST_NAME);
        }
        let Some(start) = self.simulation.subject.calls.heap.block_of(address) else {
            return format!("{address:#x}");
        };
        if !self.blocks.contains(&start) {
            self.blocks.push(start);
        }
        let number = 1 + self.blocks.iter().take_while(|&&it| it != start).count();
        if address == start {
            format!("block {number}")
        } else {
            format!("block {number}+{}", address - start)
        }
    }

    fn add(&mut self, tid: u32, event: &Event, frames: &[Frame]) {
        let inside = frames.iter().take_while(|it| it.is_in_libc()).last().and_then(Frame::function);
        let inside = inside
            .filter(|_| own_frame(frames).is_some())
            .map(|name| format!(" in {name}"))
            .unwrap_or_default();
        let (text, remark) = match event.what {
            EventKind::Subject(ProgramEvent::Accessed { address, size, before, after, .. }) => {
                let name = self.name(address);
                let text = match after {
                    Some(after) => format!("{name} {}{inside}", numbers(&[before, after], size)),
                    None => format!("reads {name} = {}{inside}", numbers(&[before], size)),
                };
                (text, None)
            }
            EventKind::Subject(ProgramEvent::Called { function, object, .. }) => match function.primitive {
                Some(_) => (format!("{}({})", function.name, self.name(object)), None),
                None => (function.name.into(), None),
            },
            EventKind::Subject(ProgramEvent::Freed(block)) => (format!("frees {}", self.name(block)), None),
            EventKind::Overtook { spot, size, found, latest, after } => {
                (weak_access(&self.name(spot.unwrap_or(0)), size, found, latest, after), Some("<- weak"))
            }
            EventKind::Preempted => (format!("is preempted{inside}"), Some("<- switch")),
            EventKind::TimedOut => return self.push(tid, &[], "times out".into(), None),
            EventKind::WokeSpuriously => return self.push(tid, &[], "wakes spuriously".into(), None),
            EventKind::Slept(_) => return self.push(tid, &[], "waits".into(), None),
            _ => return self.push(tid, &[], "exits".into(), None),
        };
        self.push(tid, frames, text, remark);
    }

    fn push(&mut self, tid: u32, frames: &[Frame], text: String, remark: Option<&str>) {
        let outermost = frames.iter().rev().filter_map(|it| own_frame(std::slice::from_ref(it))?.function());
        let name = self.columns.entry(tid).or_default();
        *name = name.take().or_else(|| outermost.into_iter().find(|name| !ENTRIES.contains(&name.as_str())));
        let place = own_frame(frames).map(|frame| {
            let function = shortened(&frame.label().unwrap_or_default(), LONGEST_NAME);
            frame.source().map_or(format!("{function}: "), |source| format!("{function} at {source}: "))
        });
        let (depth, remark) = (place.is_none().into(), remark.map(Into::into));
        self.rows.push((
            tid,
            TimelineEvent { thread: 0, depth, text: place.unwrap_or_default() + &text, remark, source: None },
        ));
    }

    fn finish(self) -> Timeline {
        let heading = |(tid, name): (&u32, &Option<String>)| match name {
            Some(name) => format!("thread {tid} ({})", shortened(name, LONGEST_NAME)),
            None => format!("thread {tid}"),
        };
        let place = |(tid, row): (u32, TimelineEvent)| TimelineEvent {
            thread: self.columns.range(..tid).count(),
            ..row
        };
        Timeline {
            threads: self.columns.iter().map(heading).collect(),
            events: self.rows.iter().cloned().map(place).collect(),
        }
    }
}
