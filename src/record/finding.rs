//! An accusation and its evidence.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::evidence::{Evidence, Unordered};
use crate::world::Kind;

/// One fault. What the engine could not know is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// One sentence that names the broken promise.
    pub message: String,
    /// From the start of the object; negative in front of it.
    pub offset: Option<i64>,
    pub size: Option<u32>,
    /// The library call that is to blame.
    pub function: Option<String>,
    /// The file name of the library that holds the guilty code.
    pub module: Option<String>,
    /// The replay file, relative to the results folder.
    pub replay: Option<String>,
    /// The value of every parameter in the failing round.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// The name of the field at `offset`.
    #[serde(default)]
    pub field: Option<String>,
    /// The accessed bytes before and after, as little-endian hexadecimal numbers.
    #[serde(default)]
    pub before: Option<String>,
    #[serde(default)]
    pub after: Option<String>,
    /// The guilty instruction, disassembled.
    #[serde(default)]
    pub instruction: Option<String>,
    /// Where that instruction is, as `module+0x…`, followed by its symbol if it has one.
    #[serde(default)]
    pub location: Option<String>,
    /// Its `file:line`, if there is debug information.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Who waits for what, in a hang.
    #[serde(default)]
    pub stuck: Vec<StuckThread>,
    #[serde(default)]
    pub timeline: Option<Timeline>,
    /// What would have forbidden it, if it needs weak memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orderings: Vec<MissingOrdering>,
    /// The generated program that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Listing>,
    /// How it was found, as a sentence.
    #[serde(default)]
    pub found: Option<String>,
    /// What equal failures of a program share: no times, process IDs or addresses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// How many runs of a program failed with this signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The address that a program could not access, in hexadecimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The known bug that it looks like, as that is cited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_bug: Option<String>,
    /// What the evidence suggests, one sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    /// Whether a program's failure bears a mark that a fault of the library would leave.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub points_at_library: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
    /// The last lines that a program printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The saved attachments, relative to the results folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The facts behind a workload's finding, while the run that made it lasts.
    #[serde(skip)]
    pub evidence: Option<Evidence>,
    /// The accesses that lacked an ordering, for as long.
    #[serde(skip)]
    pub unordered: Vec<Unordered>,
    /// The run moves these into `files`.
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
    /// What the engine needs to run it again. The run moves this into the replay file.
    #[serde(skip)]
    pub recipe: Option<serde_json::Value>,
}

/// Two accesses of one thread that nothing keeps in order, each as a noun phrase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissingOrdering {
    pub thread: String,
    pub earlier: String,
    pub later: String,
    /// Such as "release ordering".
    pub needs: String,
}

/// A backtrace, innermost frame first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    /// Whose it is, and what they were doing.
    pub title: String,
    pub frames: Vec<String>,
}

/// Evidence that is too long for a record, such as a program's output.
#[derive(Clone, Debug)]
pub struct Attachment {
    /// A file name with no folder.
    pub name: String,
    pub contents: Vec<u8>,
}

/// Threads that are stuck in the same way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckThread {
    pub role: String,
    pub count: u32,
    /// Completes a sentence that starts with the role, such as "is asleep in sem_wait".
    pub state: String,
}

/// The decisive steps of a failing round, a column per thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub threads: Vec<String>,
    pub events: Vec<TimelineEvent>,
}

/// One row of a timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineEvent {
    /// The column.
    pub thread: usize,
    /// 0 for what the workload does, 1 for what happens inside a library call.
    pub depth: u8,
    pub text: String,
    /// A remark in the margin, such as "released" or "<- here".
    pub remark: Option<String>,
    /// The `file:line` of the library's instruction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// A generated program as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// What each name stands for.
    pub objects: Vec<String>,
    pub threads: Vec<ListingColumn>,
}

/// What one thread of a generated program does, a line each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListingColumn {
    pub thread: String,
    pub steps: Vec<String>,
}

impl Finding {
    /// A finding with no evidence yet.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            offset: None,
            size: None,
            function: None,
            module: None,
            replay: None,
            params: BTreeMap::new(),
            field: None,
            before: None,
            after: None,
            instruction: None,
            location: None,
            source: None,
            stuck: Vec::new(),
            timeline: None,
            orderings: Vec::new(),
            program: None,
            found: None,
            signature: None,
            count: None,
            address: None,
            known_bug: None,
            hints: Vec::new(),
            points_at_library: false,
            stacks: Vec::new(),
            output: None,
            files: Vec::new(),
            evidence: None,
            unordered: Vec::new(),
            attachments: Vec::new(),
            recipe: None,
        }
    }
}
