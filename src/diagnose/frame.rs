//! Frames by name, and the signatures that are made of them.

use std::fmt;

use super::module::Process;
use super::unwind::{Origin, RawFrame};
use crate::libc::Part;
use crate::record::{Finding, Stack};
use crate::symbols::{Call, demangle, function_name};

/// More than this of one stack is never shown.
pub const MOST_SHOWN: usize = 48;
/// How many of the program's own functions make a signature.
const SIGNATURE_DEPTH: usize = 3;

/// How the file names of the C and C++ runtimes and of the guard begin.
const RUNTIMES: [&str; 9] = [
    "libc.so",
    "libc-2",
    "libpthread",
    "ld-",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "lockrattle-guard",
    "[vdso]",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub pc: u64,
    /// As in the symbol table.
    symbol: Option<String>,
    /// `file:line`.
    source: Option<String>,
    /// The file's name and the address in it.
    pub module: Option<(String, u64)>,
    guessed: bool,
    logged: Option<Logged>,
}

/// Of a frame that is known only from a log, whose `symbol` is the function's plain name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Logged {
    text: String,
    /// For where the log names no module.
    is_runtime: bool,
}

/// Names each raw frame. One in inlined code becomes several frames.
pub fn name(process: Process, raw_frames: &[RawFrame]) -> Vec<Frame> {
    raw_frames.iter().flat_map(|raw| name_one(process, raw)).collect()
}

fn name_one(process: Process, raw: &RawFrame) -> Vec<Frame> {
    let pc = raw.registers.pc;
    let mut plain = Frame {
        pc,
        symbol: None,
        source: None,
        module: None,
        guessed: raw.origin == Origin::Guessed,
        logged: None,
    };
    let Some(mapping) = process.maps.holding(raw.place()) else { return vec![plain] };
    let Some(file) = mapping.path.file_name().map(|name| name.to_string_lossy().replace(" (deleted)", ""))
    else {
        return vec![plain];
    };
    let Some((module, bias)) = process.module_at(raw.place()) else {
        plain.module = Some((file, pc.wrapping_sub(mapping.range.start).wrapping_add(mapping.offset)));
        return vec![plain];
    };
    plain.module = Some((file, pc.wrapping_sub(bias)));
    let calls = module.calls_at(raw.place().wrapping_sub(bias));
    calls.into_iter().map(|Call { symbol, source }| Frame { symbol, source, ..plain.clone() }).collect()
}

impl Frame {
    pub fn logged(text: String, function: Option<String>, module: Option<&str>, is_runtime: bool) -> Self {
        let (module, logged) = (module.map(|name| (name.into(), 0)), Some(Logged { text, is_runtime }));
        Self { pc: 0, symbol: function, source: None, module, guessed: false, logged }
    }

    /// With no parameters, and no suffix such as `.cold`.
    pub fn function(&self) -> Option<String> {
        self.symbol.as_deref().map(if self.logged.is_some() { str::to_owned } else { function_name })
    }

    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    pub fn module_name(&self) -> Option<&str> {
        self.module.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn is_guessed(&self) -> bool {
        self.guessed
    }

    pub fn is_in_libc(&self) -> bool {
        self.module_name().and_then(|name| Part::named(name.as_ref())).is_some()
    }

    pub fn is_in_musl(&self) -> bool {
        self.module_name().is_some_and(|name| name == "libc.so" || name.contains("musl"))
    }

    /// Whether this is the runtime's code, or one of the C++ library's wrappers round it.
    pub fn is_runtime(&self) -> bool {
        let is_wrapper =
            |name: String| ["std::", "__gthread", "__gnu_cxx::"].iter().any(|start| name.starts_with(start));
        self.module_name().is_some_and(|name| RUNTIMES.iter().any(|start| name.starts_with(start)))
            || self.function().is_some_and(is_wrapper)
            || self.logged.as_ref().is_some_and(|logged| logged.is_runtime)
    }

    /// The function, or else the module: what stays the same when anything is rebuilt.
    pub fn label(&self) -> Option<String> {
        self.function().or(self.module_name().map(Into::into))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(logged) = &self.logged {
            return f.write_str(&logged.text);
        }
        let place =
            self.module.as_ref().map_or(format!("{:#x}", self.pc), |(name, at)| format!("{name}+{at:#x}"));
        let doubt = if self.guessed { "? " } else { "" };
        let source = self.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
        match &self.symbol {
            Some(symbol) => write!(f, "{doubt}{}{source} ({place})", demangle(symbol)),
            None => write!(f, "{doubt}{place}{source}"),
        }
    }
}

/// The innermost frame that is the program's own.
pub fn innermost_own(frames: &[Frame]) -> Option<&Frame> {
    frames.iter().find(|frame| !frame.is_runtime() && frame.label().is_some())
}

/// Such as " in take < worker < main". Runtime frames are left out, as they differ between libraries.
pub fn trail(frames: &[Frame]) -> String {
    let own = frames.iter().filter(|frame| !frame.is_runtime()).filter_map(Frame::label);
    let mut labels: Vec<String> = own.filter(|label| label != "_start").collect();
    labels.dedup();
    labels.truncate(SIGNATURE_DEPTH);
    if labels.is_empty() { String::new() } else { format!(" in {}", labels.join(" < ")) }
}

/// Folds direct recursion, and cuts off what is still too long.
pub fn stack(title: impl Into<String>, frames: &[Frame]) -> Stack {
    let runs: Vec<&[Frame]> = frames.chunk_by(|a, b| a == b).collect();
    let line = |run: &&[Frame]| match run.len() {
        1 => run[0].to_string(),
        count => format!("{} ×{count}", run[0]),
    };
    let mut lines: Vec<String> = runs.iter().take(MOST_SHOWN).map(line).collect();
    lines.extend((runs.len() > MOST_SHOWN).then(|| "…".into()));
    Stack { title: title.into(), frames: lines }
}

/// Makes `frame` the place that a finding points at.
pub fn blame(finding: &mut Finding, frame: Option<&Frame>) {
    let Some(frame) = frame else { return };
    finding.function = frame.function();
    finding.module = frame.module_name().map(Into::into);
    finding.location = Some(frame.to_string());
}
