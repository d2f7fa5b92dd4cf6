//! A gdb session, line by line: which thread each backtrace is of, and what else was printed.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Lines;

use super::backtrace::{Line, SIGNAL_FRAME};
use super::crash::signal_named;
use super::{captured, hex};
use crate::diagnose::messages::pattern;

/// No frame is wrapped over more lines, nor is a lock printed on more.
const LONGEST_RECORD: usize = 40;
const MOST_THREADS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// gdb's own.
    pub number: Option<u32>,
    pub id: Option<u32>,
    /// Its `pthread_t`.
    pub handle: Option<u64>,
    pub name: Option<String>,
    /// The longest of its backtraces.
    pub frames: Vec<Line>,
    /// Whether that lacks its innermost frames.
    pub is_cut: bool,
}

/// A lock that was printed.
pub struct Printed {
    pub expression: String,
    /// The position of the thread that was selected.
    pub thread: usize,
    pub owner: u32,
}

#[derive(Default)]
pub struct Session<'t> {
    pub threads: Vec<Thread>,
    /// The last signal that a backtrace follows, and the position of the thread that took it.
    pub signal: Option<(i32, usize)>,
    /// The one that came before it.
    pub earlier_signal: Option<i32>,
    /// What came before the first, other than gdb's own remarks.
    pub output: Vec<&'t str>,
    pub locks: Vec<Printed>,
    pub registers: BTreeMap<String, u64>,
    /// Whether threads were listed one after another, as `thread apply all` does.
    pub has_headings: bool,
    selected: usize,
    heading: Option<usize>,
    /// The backtrace that is being read: its thread, its frames, and the first and last numbers.
    open: Option<(usize, Vec<Line>, u32, u32)>,
    announced: Option<i32>,
    expression: Option<String>,
}

impl Thread {
    fn named_in(line: &str) -> Self {
        let number = |pattern| captured(pattern, line).and_then(|digits| digits.parse().ok());
        Self {
            number: number(pattern!(r"[Tt]hread (?:is )?(?:[0-9]+\.)?([0-9]+) ")),
            id: number(pattern!(r"(?:LWP|process) ([0-9]+)|\(Thread [0-9]+\.([0-9]+)")),
            handle: captured(pattern!(r"Thread (0x[0-9a-f]+)"), line).and_then(hex),
            name: captured(pattern!(r"\x22([^\x22]*)\x22"), line).map(Into::into),
            ..Self::default()
        }
    }

    pub fn is_anonymous(&self) -> bool {
        self.number.or(self.id).is_none()
    }

    fn is(&self, other: &Self) -> bool {
        self.id.zip(other.id).or(self.number.zip(other.number)).is_some_and(|(a, b)| a == b)
    }
}

impl<'t> Session<'t> {
    pub fn read(text: &'t str) -> Self {
        let mut session = Self { threads: vec![Thread::default()], ..Self::default() };
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next().filter(|_| session.threads.len() <= MOST_THREADS) {
            let rest = pattern!(r"^(?:(?:\(gdb\)|\(rr\)|gdb\$|gdb-peda\$|pwndbg>|gef➤) *)+")
                .find(line)
                .map(|prompt| &line[prompt.end()..]);
            if rest.is_some() {
                session.close();
                (session.heading, session.expression) = (None, None);
            }
            session.take(rest.unwrap_or(line), rest.is_some(), &mut lines);
        }
        session.close();
        if session.signal.is_none() {
            session.signal = session.announced.map(|signal| (signal, session.selected));
        }
        session
    }

    /// Piped commands are not echoed, so even a line with a prompt may be output.
    fn take(&mut self, line: &'t str, has_prompt: bool, lines: &mut Peekable<Lines<'t>>) {
        let print = pattern!(r"^\+?(?:p|print|output|call)(?:/[a-z]+)? +(.*)");
        let register = pattern!(r"^([a-z][a-z0-9]{1,2})[ \t]+(0x[0-9a-f]+)[ \t]");
        if let Some(found) = pattern!(r"^(?:[-*] +)?#([0-9]+) +(.*)").captures(line) {
            let frame = Line::parse(&unwrapped(&found[2], lines, frame_goes_on));
            found[1].parse().into_iter().zip(frame).for_each(|(number, frame)| self.add(number, frame));
        } else if pattern!(r"^(Program|Thread [0-9.]+( \x22.*\x22)?) (received|terminated)").is_match(line) {
            self.signalled(&unwrapped(line, lines, |so_far, _| !so_far.ends_with('.')));
        } else if pattern!(r"^Thread [0-9.]+ \((Thread|LWP|process)").is_match(line) {
            let heading = unwrapped(line, lines, |so_far, _| !so_far.ends_with(':'));
            self.close();
            self.heading = Some(self.position(Thread::named_in(&heading), false));
            self.has_headings = true;
        } else if line.starts_with("[Switching to") || line.starts_with("[Current thread is") {
            self.close();
            let thread = Thread::named_in(&unwrapped(line, lines, |so_far, _| !so_far.contains(']')));
            let selected = &self.threads[self.selected];
            let is_selected = line.starts_with("[Current") && selected.is_anonymous()
                || selected.id.is_none() && thread.number.is_none();
            (self.selected, self.heading) = (self.position(thread, is_selected), None);
        } else if let Some(expression) = captured(print, line).filter(|_| has_prompt || line.starts_with('+'))
        {
            self.expression = Some(expression.into());
        } else if pattern!(r"^\$[0-9]+ =").is_match(line) {
            let is_open = |so_far: &str, _: &str| so_far.matches('{').count() > so_far.matches('}').count();
            self.printed(&unwrapped(line, lines, is_open));
        } else if let Some(found) = register.captures(line) {
            hex(&found[2])
                .into_iter()
                .for_each(|value| _ = self.registers.entry(found[1].into()).or_insert(value));
        } else if self.announced.is_some() && !line.is_empty() && !line.starts_with('[') && !has_prompt {
            // Where it stopped comes with no number.
            Line::parse(&unwrapped(line, lines, frame_goes_on))
                .into_iter()
                .for_each(|frame| self.add(0, frame));
        } else if self.signal.is_none() && self.open.is_none() && !line.is_empty() && !line.starts_with('[') {
            self.output.push(line);
        }
    }

    fn signalled(&mut self, line: &str) {
        self.close();
        self.heading = None;
        self.announced =
            captured(pattern!(r"signal ([A-Z0-9]+)"), line).map(|name| signal_named(name).unwrap_or(0));
        let thread = Thread::named_in(line);
        if !thread.is_anonymous() {
            self.selected = self.position(thread, self.threads[self.selected].is_anonymous());
        }
    }

    /// Finds or adds a thread. One that `is_selected` is the selected one, which had lacked these names.
    fn position(&mut self, thread: Thread, is_selected: bool) -> usize {
        let known = self.threads.iter().position(|known| known.is(&thread));
        let Some(position) = known.or(is_selected.then_some(self.selected)) else {
            self.threads.push(thread);
            return self.threads.len() - 1;
        };
        let known = &mut self.threads[position];
        (known.number, known.id) = (thread.number.or(known.number), thread.id.or(known.id));
        (known.handle, known.name) = (thread.handle.or(known.handle), thread.name.or(known.name.take()));
        position
    }

    fn add(&mut self, number: u32, frame: Line) {
        // What was printed before a signal is of another moment.
        if let Some(signal) = self.announced.take() {
            self.threads.iter_mut().for_each(|thread| thread.frames.clear());
            self.locks.clear();
            self.registers.clear();
            self.earlier_signal = self.signal.replace((signal, self.selected)).map(|(signal, _)| signal);
        }
        match &mut self.open {
            Some((_, frames, _, last)) if number > *last => {
                frames.push(frame);
                *last = number;
            }
            _ => {
                self.close();
                self.open = Some((self.heading.take().unwrap_or(self.selected), vec![frame], number, number));
            }
        }
    }

    fn close(&mut self) {
        let Some((position, frames, first, _)) = self.open.take() else { return };
        let thread = &mut self.threads[position];
        if thread.frames.is_empty() || (first == 0, frames.len()) > (!thread.is_cut, thread.frames.len()) {
            (thread.frames, thread.is_cut) = (frames, first > 0);
        }
    }

    fn printed(&mut self, value: &str) {
        let Some(expression) = self.expression.take() else { return };
        let owner = match pattern!(r"__(owner|cur_writer|writer)$").is_match(&expression) {
            true => captured(pattern!(r"= ([0-9]+)$"), value),
            false => captured(
                pattern!(r"(?:__owner|__cur_writer|__writer|Owner ID|Writer ID) = ([0-9]+)[, }]"),
                value,
            ),
        };
        let owner = owner.and_then(|owner| owner.parse().ok());
        self.locks.extend(owner.map(|owner| Printed { expression, thread: self.selected, owner }));
    }
}

/// `first`, with the lines that it was wrapped onto.
fn unwrapped(first: &str, lines: &mut Peekable<Lines>, goes_on: impl Fn(&str, &str) -> bool) -> String {
    let is_new =
        pattern!(r"^(#[0-9]+ |\(gdb\)|Thread [0-9.]+ |\$[0-9]+ =|\[(New|Switch|Current|Infer|Thread)|```|$)");
    let mut record = first.to_owned();
    for _ in 0..LONGEST_RECORD {
        let Some(next) = lines.next_if(|next| !is_new.is_match(next) && goes_on(&record, next)) else {
            break;
        };
        record.extend([" ", next]);
    }
    record
}

fn frame_goes_on(so_far: &str, next: &str) -> bool {
    let is_whole =
        pattern!(r"\) +(at +[^\x22]+:[0-9]+|from +[^ ])[^\x22]*$").is_match(so_far) || so_far == SIGNAL_FRAME;
    // With no file known, a frame ends with its arguments.
    let may_end = so_far.ends_with(')')
        && so_far.contains(" (")
        && so_far.matches('(').count() <= so_far.matches(')').count();
    !is_whole && (!may_end || pattern!(r"^((at|from|const)( |$)|\(|\[clone)").is_match(next))
}
