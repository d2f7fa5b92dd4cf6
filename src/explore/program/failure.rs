//! What a schedule of a program can show.

use std::ops::Range;

use crate::diagnose::evidence::{Misuse, Primitive};
use crate::emulator::kernel::{Fatal, ThreadId};

#[derive(Clone, Debug)]
pub struct ProgramFault {
    pub failure: Failure,
    /// The same for faults that are one and the same.
    pub signature: u64,
}

/// In terms of the guest as the schedule left it.
#[derive(Clone, Debug)]
pub enum Failure {
    Fatal {
        thread: ThreadId,
        fatal: Fatal,
    },
    /// It printed this line, which `--fail-on` matches.
    Line(String),
    /// Unless it `is_proved` that no thread can go on, some of them are in a cycle.
    Stuck {
        is_proved: bool,
    },
    UseAfterFree {
        thread: ThreadId,
        pc: u64,
        address: u64,
        block: Range<u64>,
        how: Use,
    },
    Misuse {
        thread: ThreadId,
        misuse: Misuse,
        primitive: Primitive,
        object: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read(u8),
    Write(u8),
    Free,
    /// It passed the memory to this function.
    Call(&'static str),
}

impl Failure {
    pub fn thread(&self) -> Option<ThreadId> {
        match *self {
            Self::Fatal { thread, .. } | Self::UseAfterFree { thread, .. } | Self::Misuse { thread, .. } => {
                Some(thread)
            }
            Self::Line(_) | Self::Stuck { .. } => None,
        }
    }
}
