//! One frame as gdb prints it: `0x… in function (arguments) at file:line`, or `from library`.

use super::hex;
use crate::diagnose::frame::Frame;
use crate::diagnose::messages::pattern;
use crate::support::text::last_component;
use crate::symbols::function_name;

pub const SIGNAL_FRAME: &str = "<signal handler called>";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub frame: Frame,
    pub pc: Option<u64>,
    /// Between the parentheses.
    pub arguments: String,
}

/// An argument that is a number.
pub struct Argument<'a> {
    pub name: &'a str,
    pub value: u64,
    /// gdb prints only pointers in hexadecimal.
    pub is_pointer: bool,
    /// The variable that it points to.
    pub symbol: Option<&'a str>,
}

impl Line {
    /// Reads what follows the frame's number.
    pub fn parse(text: &str) -> Option<Self> {
        if text.starts_with(SIGNAL_FRAME) {
            let frame = Frame::logged(SIGNAL_FRAME.into(), None, None, true);
            return Some(Self { frame, pc: None, arguments: String::new() });
        }
        let (pc, call) = match pattern!(r"^(0x[0-9a-f]+) +in +(.*)").captures(text) {
            Some(found) => (hex(&found[1]), found.get(2)?.as_str()),
            None => (None, text),
        };
        // A frame that was cut off still has its address and function.
        let start = start_of_arguments(call).or(pc.map(|_| call.len()))?;
        let (name, rest) = call.split_at(start);
        let ending = pattern!(r"\)(?: +at +([^ \x22][^\x22]*?:[0-9]+)[^\x22]*| +from +([!-~]+)[^\x22]*| *)$")
            .captures(rest);
        let part = |group| ending.as_ref()?.get(group).map(|part| part.as_str());
        let (source, library) = (part(1), part(2).map(last_component));
        let arguments = rest[..part(0).map_or(rest.len(), |ending| rest.len() - ending.len())]
            .trim_start_matches([' ', '(']);
        let function = Some(name.trim()).filter(|name| !["??", ""].contains(name)).map(plain_name);
        // Prose has such forms too, as in "#2 is worse (n=3)".
        if pc.is_none() && ending.is_none() && !arguments.contains('=')
            || pc.is_none() && name.contains(' ') && !name.contains([':', '(', '<', '['])
        {
            return None;
        }

        let mut shown = function.clone().unwrap_or_else(|| format!("{:#x}", pc.unwrap_or(0)));
        shown.extend(source.map(|source| format!(" at {}", last_component(source))));
        shown.extend(library.map(|library| format!(" ({library})")));
        let is_libc = library.is_none() && is_of_libc(name, source);
        Some(Self {
            frame: Frame::logged(shown, function, library, is_libc),
            pc,
            arguments: arguments.into(),
        })
    }

    pub fn numbers(&self) -> impl Iterator<Item = Argument<'_>> {
        let argument =
            pattern!(r"([A-Za-z_0-9]+)=(?:[A-Za-z_0-9]+@entry=)?(0x[0-9a-f]+|[0-9]+)(?: <([^>]*)>)?");
        argument.captures_iter(&self.arguments).filter_map(|found| {
            let is_pointer = found[2].starts_with("0x");
            let value = if is_pointer { hex(&found[2]) } else { found[2].parse().ok() }?;
            let symbol = found.get(3).map(|symbol| symbol.as_str());
            Some(Argument { name: found.get(1)?.as_str(), value, is_pointer, symbol })
        })
    }

    /// The first string among its arguments.
    pub fn string(&self) -> Option<&str> {
        super::captured(pattern!(r"\x22((?:[^\x22\\]|\\.)*)\x22"), &self.arguments)
    }
}

/// A C++ name has parentheses of its own, as in `std::function<void ()>::operator()() const`.
fn start_of_arguments(call: &str) -> Option<usize> {
    let openings = pattern!(r" \((\)|[A-Za-z_0-9:@#]+=|\.\.\.| *$| [A-Za-z_0-9]+=)").find_iter(call);
    let openings: Vec<usize> = openings.map(|found| found.start()).take(100).collect();
    let is_outside_templates =
        |at: &&usize| call[..**at].matches('<').count() <= call[..**at].matches('>').count();
    openings.iter().find(is_outside_templates).or(openings.last()).copied()
}

/// As a symbol table's name is shown: with no parameters, version or suffix.
pub fn plain_name(name: &str) -> String {
    let name = name.split(" [clone").next().unwrap_or(name).split('@').next().unwrap_or(name);
    let name = name.trim_start_matches("*").trim_start_matches("__GI_").trim_end_matches(" const");
    if !name.contains([':', '(']) {
        return function_name(name);
    }
    let mut depth = 0;
    let opening = name.rmatch_indices(['(', ')']).find(|(_, bracket)| {
        depth += if *bracket == ")" { 1 } else { -1 };
        depth == 0
    });
    let parameters = opening.filter(|(at, _)| name.ends_with(')') && !name[..*at].ends_with("operator"));
    name[..parameters.map_or(name.len(), |(at, _)| at)].into()
}

/// With the library's debugging information, gdb names a source file and not the library.
fn is_of_libc(function: &str, source: Option<&str>) -> bool {
    let folders = pattern!(
        r"(^|/)(sysdeps|nptl|glibc-[^/]*|musl-[^/]*)/|^\./(malloc|stdlib|assert|debug|libio|csu|elf)/",
        r"|^src/(thread|malloc|signal|exit|env|unistd|time)/|syscall_arch\.h|(^|/)(malloc|arena)\.c:"
    );
    let names = pattern!(
        r"^(\*?__|_int_|_L_|_IO_|_dl_|l?ll_|futex_|pthread_|sem_(timed|clock)?wait$|do_futex_wait|malloc_printerr$",
        r"|(start_thread|clone3?|raise|abort|syscall)$)"
    );
    source.is_some_and(|source| folders.is_match(source)) || names.is_match(function)
}
