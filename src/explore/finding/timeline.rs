//! Boils a schedule's events down to the rows that explain it.
//!
//! A call that ran undisturbed is only named. One that was preempted, slept or did the damage is
//! opened up, to show what it did to the objects.

use std::collections::BTreeMap;

use crate::emulator::cpu::Abort;
use crate::emulator::kernel::ThreadId;
use crate::explore::roles::{Event, RoleEvent, Spot};
use crate::explore::simulation::EventKind;
use crate::libc::Libc;
use crate::libc::layout;
use crate::plan::Cell;
use crate::record::{Timeline, TimelineEvent};
use crate::world::{Errno, Function, Primitive};

/// A timeline with more rows than this shows, inside calls, only where threads stop and wake.
const FULL_ROWS: usize = 48;

/// The most rows that are shown. The earliest give way.
const MAX_ROWS: usize = 120;

/// The widest that a row of plain calls gets.
const MAX_WIDTH: usize = 44;

/// `guilty` is the position of the event to point at.
pub fn build(
    cell: &Cell,
    events: &[Event],
    guilty: Option<usize>,
    name: impl Fn(ThreadId) -> String,
    source: impl Fn(u64) -> Option<String>,
) -> Timeline {
    let events = &events[..guilty.map_or(events.len(), |guilty| guilty + 1)];
    let mut threads: Vec<ThreadId> = events.iter().map(|event| event.thread).collect();
    threads.sort_unstable();
    threads.dedup();
    let rows_of = |is_terse| {
        let mut builder = Builder {
            cell,
            name: &name,
            source: &source,
            is_terse,
            rows: Vec::new(),
            open: BTreeMap::new(),
            extensible: None,
        };
        for (index, event) in events.iter().enumerate() {
            let column = threads.binary_search(&event.thread).unwrap_or(0);
            builder.add(column, &events[index..], guilty == Some(index));
        }
        builder.rows
    };
    let mut rows =
        Some(rows_of(false)).filter(|rows| rows.len() <= FULL_ROWS).unwrap_or_else(|| rows_of(true));
    if rows.len() > MAX_ROWS {
        let skipped = rows.len() - MAX_ROWS + 1;
        rows.splice(
            ..skipped,
            [TimelineEvent {
                thread: 0,
                depth: 0,
                text: format!("({skipped} earlier rows)"),
                remark: None,
                source: None,
            }],
        );
    }
    Timeline { threads: threads.into_iter().map(name).collect(), events: rows }
}

struct Builder<'a> {
    cell: &'a Cell,
    name: &'a dyn Fn(ThreadId) -> String,
    source: &'a dyn Fn(u64) -> Option<String>,
    is_terse: bool,
    rows: Vec<TimelineEvent>,
    /// For each column that is inside a call: the function, and whether the call is opened up.
    open: BTreeMap<usize, (Function, bool)>,
    /// The last function in the last row, if that is a row of plain calls.
    extensible: Option<Function>,
}

impl Builder<'_> {
    /// Adds the first of `events`. The others are what followed it.
    fn add(&mut self, column: usize, events: &[Event], is_guilty: bool) {
        let Event { thread, pc, what } = events[0];
        let (function, is_opened) =
            self.open.get(&column).map_or((None, true), |&(function, is_opened)| (Some(function), is_opened));
        // In a call on a condition variable, its own fields need no label and the mutex's do.
        let is_on_cond = function.is_some_and(|function| function.name().starts_with("pthread_cond"));
        let is_aside = |spot: Spot| is_on_cond && spot.primitive == Primitive::Mutex;
        let name =
            |spot| format!("{}{}", if is_aside(spot) { "mutex " } else { "" }, field(&self.cell.libc, spot));
        let on = |spot: Option<Spot>| spot.map(|spot| format!(" on {}", name(spot))).unwrap_or_default();
        let (text, remark) = match what {
            EventKind::Subject(RoleEvent::Called(function)) => return self.call(column, function, events),
            EventKind::Subject(RoleEvent::Retired(primitive)) => {
                return self.push(column, 0, format!("{primitive}'s memory reused"), None);
            }
            EventKind::Subject(RoleEvent::Returned(result)) => {
                self.open.remove(&column);
                match (is_opened, result) {
                    (true, 0) if self.rows.last().is_some_and(|row| row.thread == column) => return,
                    // The result has been translated, and is not the number that the lock returned.
                    (true, 0) if self.cell.lock.is_some() => ("returns".into(), None),
                    (true, _) if self.cell.lock.is_some() => ("fails".into(), None),
                    (true, _) if Errno(result) == Errno::NOT_MINUS_ONE => {
                        ("returns neither 0 nor -1".into(), None)
                    }
                    (true, _) => (format!("returns {result}"), None),
                    (false, _) => return,
                }
            }
            EventKind::Preempted => return self.remark_on_preemption(column, function.is_some()),
            EventKind::Started => return self.push(column, 0, "is created".into(), None),
            EventKind::Exited => return self.push(column, 0, "exits".into(), None),
            EventKind::Subject(RoleEvent::Killed) => return self.push(column, 0, "is killed".into(), None),
            EventKind::Subject(RoleEvent::Suspended) => ("a signal handler holds it".into(), None),
            EventKind::Subject(RoleEvent::RanHandler) => ("calls a handler".into(), None),
            EventKind::Subject(RoleEvent::ReadOldData) => {
                return self.push(column, 0, "reads old data".into(), Some("<- weak"));
            }
            EventKind::Subject(RoleEvent::WroteDataEarly) => {
                return self.push(column, 0, "writes data, to no effect".into(), Some("<- weak"));
            }
            EventKind::Overtook { spot, size, found, latest, after } => (
                weak_access(&spot.map_or("a word".into(), name), size, found, latest, after),
                Some("<- weak"),
            ),
            EventKind::FutexCall { .. } | EventKind::Subject(RoleEvent::Detail(_)) => return,
            _ if !is_opened => return,
            EventKind::Accessed { spot, .. } if spot.primitive.is_incidental() && !is_guilty => return,
            EventKind::Subject(RoleEvent::RanRoutine) => ("runs the routine".into(), None),
            EventKind::Signalled(Some(target)) => (format!("signals {}", (self.name)(target)), None),
            EventKind::Signalled(None) => ("signals an ID that no thread has".into(), None),
            EventKind::Unmapped(length) => (format!("unmaps {} KiB", length >> 10), None),
            EventKind::Notified(Some(spot), _) | EventKind::Slept(Some(spot))
                if self.is_terse && is_aside(spot) =>
            {
                return;
            }
            EventKind::Accessed { spot, size, before, after } => {
                // Of the reads, only the last before a switch can have gone stale.
                let is_last = events
                    .get(1)
                    .is_none_or(|next| next.thread != thread || next.what == EventKind::Preempted);
                let is_decisive = events.get(1).is_none_or(|next| next.what == EventKind::Preempted);
                let text = match after {
                    _ if self.is_terse && !is_decisive => return,
                    Some(after) if after != before || is_guilty => {
                        format!("{} {}", name(spot), numbers(&[before, after], size))
                    }
                    None if is_last => format!("reads {} = {}", name(spot), numbers(&[before], size)),
                    _ => return,
                };
                (text, is_guilty.then_some("<- here"))
            }
            EventKind::Slept(spot) => (format!("sleeps{}", on(spot)), None),
            EventKind::Notified(spot, 0) => (format!("wakes nobody{}", on(spot)), None),
            EventKind::Notified(spot, count) => (format!("wakes {count}{}", on(spot)), None),
            EventKind::TimedOut => ("times out".into(), None),
            EventKind::WokeSpuriously => ("wakes spuriously".into(), None),
            EventKind::Spun => ("spins".into(), None),
            EventKind::BeganTransaction => ("transaction begins".into(), None),
            EventKind::CommittedTransaction => ("transaction commits".into(), None),
            EventKind::AbortedTransaction(Abort::Explicit(code)) => {
                (format!("transaction aborts itself ({code:#x})"), None)
            }
            EventKind::AbortedTransaction(_) => ("transaction fails".into(), None),
        };
        if self.rows.last().is_none_or(|row| row.thread != column || row.text != text || remark.is_some()) {
            self.push(column, 1, text, remark);
            let has_instruction =
                matches!(what, EventKind::Accessed { .. } | EventKind::Slept(_) | EventKind::Notified(..));
            if let Some(row) = self.rows.last_mut().filter(|_| has_instruction) {
                row.source = (self.source)(pc);
            }
        }
    }

    fn push(&mut self, thread: usize, depth: u8, text: String, remark: Option<&str>) {
        self.rows.push(TimelineEvent { thread, depth, text, remark: remark.map(Into::into), source: None });
        self.extensible = None;
    }

    fn call(&mut self, column: usize, function: Function, events: &[Event]) {
        let is_notable = |event: &&Event| {
            event.thread != events[0].thread
                || matches!(
                    event.what,
                    EventKind::Subject(RoleEvent::Returned(_))
                        | EventKind::Slept(_)
                        | EventKind::Overtook { .. }
                        | EventKind::AbortedTransaction(_)
                        | EventKind::Subject(RoleEvent::RanRoutine | RoleEvent::RanHandler)
                        | EventKind::Unmapped(_)
                )
        };
        let is_plain = events.iter().find(is_notable).is_some_and(|event| {
            (event.thread, event.what) == (events[0].thread, EventKind::Subject(RoleEvent::Returned(0)))
        });
        self.open.insert(column, (function, !is_plain));
        let (cell, name) = (self.cell, self.cell.function_name(function));
        let short = self.extensible.map(|last| without_shared_prefix(name, cell.function_name(last)));
        match (self.rows.last_mut(), short) {
            (Some(row), Some(short))
                if is_plain && row.thread == column && row.text.len() + short.len() < MAX_WIDTH =>
            {
                row.text += &format!(", {short}");
            }
            _ => self.push(column, 0, name.into(), None),
        }
        self.extensible = is_plain.then_some(function);
    }

    fn remark_on_preemption(&mut self, column: usize, is_in_call: bool) {
        match self.rows.last_mut().filter(|row| row.thread == column) {
            Some(row) => row.remark = Some(if is_in_call { "preempted" } else { "then preempted" }.into()),
            None if is_in_call => self.push(column, 1, "goes on".into(), Some("preempted")),
            None => {}
        }
    }
}

fn field(libc: &Libc, spot: Spot) -> String {
    layout::label(libc, spot.primitive, spot.offset)
}

/// `_unlock` for `pthread_mutex_unlock` after `pthread_mutex_lock`.
fn without_shared_prefix<'a>(name: &'a str, after: &str) -> &'a str {
    match name.rfind('_') {
        Some(end) if after.starts_with(&name[..=end]) => &name[end..],
        _ => name,
    }
}

/// Successive values: in decimal with their signs if all are small, else in hexadecimal.
pub fn numbers(values: &[u64], size: u8) -> String {
    let padding = 64 - 8 * u32::from(size);
    let signed = |value: &u64| ((value << padding) as i64) >> padding;
    let are_small = values.iter().all(|value| signed(value).unsigned_abs() < 1024);
    let text = |value| if are_small { signed(value).to_string() } else { format!("{value:#x}") };
    values.iter().map(text).collect::<Vec<_>>().join(" -> ")
}

/// A load that `found` another store than the `latest`, or a store of `after` that went in under it.
pub fn weak_access(name: &str, size: u8, found: u64, latest: u64, after: Option<u64>) -> String {
    let [found, latest] = [found, latest].map(|value| numbers(&[value], size));
    match after {
        None if found == latest => format!("reads {name} = {latest}, from an earlier store"),
        None => format!("reads {name} = {found}, not {latest}"),
        Some(after) => format!("writes {name} = {}, under {latest}", numbers(&[after], size)),
    }
}
