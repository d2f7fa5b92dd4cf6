//! What a run prints, in bounded memory: its start, its end, and the first line that `--fail-on` matches.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, RawFd};

use crate::plan::Program;

const HEAD: usize = 64 << 10;
const TAIL: usize = 192 << 10;
/// A pipe's usual capacity. A line that is longer is matched in pieces.
const CHUNK: usize = 64 << 10;
/// How much of the end is searched for last words.
const RECENT: usize = 16 << 10;

pub struct Output<'a> {
    pipe: PipeReader,
    program: &'a Program,
    head: Vec<u8>,
    /// What follows the head. Its front is dropped when it reaches twice `TAIL`.
    tail: Vec<u8>,
    unfinished_line: Vec<u8>,
    pub length: u64,
    pub is_closed: bool,
    pub matching_line: Option<String>,
    /// Whether `--ignore` has excused such a line.
    pub has_ignored_line: bool,
}

impl<'a> Output<'a> {
    pub fn new(program: &'a Program) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let (head, tail, unfinished_line) = Default::default();
        let output = Self {
            pipe,
            program,
            head,
            tail,
            unfinished_line,
            length: 0,
            is_closed: false,
            matching_line: None,
            has_ignored_line: false,
        };
        Ok((output, writer))
    }

    pub fn descriptor(&self) -> RawFd {
        self.pipe.as_raw_fd()
    }

    /// Takes in what is waiting, but returns even if more keeps coming.
    pub fn drain(&mut self) {
        let mut chunk = [0; CHUNK];
        for _ in 0..16 {
            match self.pipe.read(&mut chunk) {
                Ok(0) => {
                    self.is_closed = true;
                    return self.match_lines(self.unfinished_line.len());
                }
                Ok(length) => self.take_in(&chunk[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return,
            }
        }
    }

    fn take_in(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        let (early, late) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(early);
        self.tail.extend_from_slice(late);
        if self.tail.len() >= 2 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
        if !self.program.fail_on.is_empty() && self.matching_line.is_none() {
            self.unfinished_line.extend_from_slice(bytes);
            let waiting = self.unfinished_line.len();
            match memchr::memrchr(b'\n', &self.unfinished_line) {
                Some(end) => self.match_lines(end + 1),
                None if waiting > CHUNK => self.match_lines(waiting),
                None => {}
            }
        }
    }

    /// Matches and forgets the first `length` waiting bytes.
    fn match_lines(&mut self, length: usize) {
        let Program { fail_on, ignore, .. } = self.program;
        let matches = |patterns: &[regex::bytes::Regex], text: &[u8]| {
            patterns.iter().any(|pattern| pattern.is_match(text))
        };
        let text = &self.unfinished_line[..length];
        if self.matching_line.is_none() && matches(fail_on, text) {
            let mut lines = text
                .split_inclusive(|&byte| byte == b'\n')
                .map(|line| line.strip_suffix(b"\n").unwrap_or(line));
            let line = lines.find(|line| {
                let is_failure = matches(fail_on, line);
                let is_ignored = is_failure && matches(ignore, line);
                self.has_ignored_line |= is_ignored;
                is_failure && !is_ignored
            });
            self.matching_line = line.map(|line| String::from_utf8_lossy(line).into_owned());
        }
        // A match may straddle the cut in an endless line.
        let overlap = if length > CHUNK && !text.ends_with(b"\n") { 1024 } else { 0 };
        self.unfinished_line.drain(..length - overlap);
    }

    /// All that is kept, with a line in place of what is not.
    pub fn kept(&self) -> Vec<u8> {
        let tail = &self.tail[self.tail.len().saturating_sub(TAIL)..];
        let gap = match self.length - (self.head.len() + tail.len()) as u64 {
            0 => String::new(),
            lost => format!("\n[lockrattle: {lost} bytes left out]\n"),
        };
        [&self.head, gap.as_bytes(), tail].concat()
    }

    /// The end of what has been printed up to this moment.
    pub fn recent(&mut self) -> String {
        self.drain();
        let tail = &self.tail[self.tail.len().saturating_sub(RECENT)..];
        let head = &self.head[self.head.len().saturating_sub(RECENT - tail.len())..];
        String::from_utf8_lossy(&[head, tail].concat()).into_owned()
    }
}
