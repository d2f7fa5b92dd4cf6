//! Undoes what terminals, mail programs, issue trackers and loggers do to a text on its way here.

use crate::diagnose::messages::pattern;

/// A terminal is at least this wide.
const NARROWEST: usize = 40;
const ENTITIES: [(&str, &str); 6] =
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&nbsp;", " "), ("&amp;", "&")];

/// The lines as their program wrote them, less their indentation. Those that were wrapped between words stay so.
pub fn as_written(bytes: &[u8]) -> String {
    let mut text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    if text.contains("=3D") {
        text = text.replace("=\n", "").replace("=20", " ").replace("=09", "\t").replace("=3D", "=");
    }
    for (entity, character) in ENTITIES {
        text = text.replace(entity, character);
    }
    let noise = pattern!(
        r"\x1b\[[0-9;?]*[A-Za-z]|\x{feff}|</?(pre|code)>|\{(code|noformat)[^}\n]*\}",
        r"|--+Type\s+<(RET|return)>[^-]*--+(c(?m:$))?\n?|\\([#_*<>\[\]])"
    );
    let text = noise.replace_all(&text, "$5");
    let prefix = pattern!(
        r"^([A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8} [^ ]+ [^ ]+: ?|\[?[0-9]{4}-[0-9-]{5}[T ][0-9:.,+]{8,}Z?\]? ?)?",
        r"([ \t]*[>|]( |$)|[ \t]*>)*"
    );
    let lines: Vec<&str> =
        text.lines().map(|line| &line[prefix.find(line).map_or(0, |it| it.end())..]).collect();
    let width = terminal_width(&lines);
    let mut joined = String::new();
    for (index, line) in lines.iter().enumerate() {
        joined += line;
        let goes_on = |next: &&str| {
            !pattern!(r"^ *(#[0-9 ]|\(gdb\)|Thread [0-9]|0x[0-9a-f]+: |[CVvJj]  [^ ]|$)").is_match(next)
        };
        if !(Some(line.chars().count()) == width && lines.get(index + 1).is_some_and(goes_on)) {
            joined.push('\n');
        }
    }
    let bare = joined.lines().map(|line| {
        let line = line.trim();
        let is_code = line.starts_with('`') && line.ends_with('`');
        if is_code { line.trim_matches('`') } else { line }
    });
    bare.flat_map(|line| [line, "\n"]).collect()
}

/// PowerShell redirects output as UTF-16.
fn decode(bytes: &[u8]) -> String {
    let wide = |units: &[u8], read: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&units.as_chunks().0.iter().copied().map(read).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => wide(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => wide(units, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// Where lines were cut regardless of words, far more have the full length than fall just short of it.
fn terminal_width(lines: &[&str]) -> Option<usize> {
    let lengths = || lines.iter().map(|line| line.chars().count());
    let width = lengths().max().filter(|&width| width >= NARROWEST)?;
    let full = lengths().filter(|&length| length == width).count();
    let nearly = lengths().filter(|length| (width - 4..width).contains(length)).count();
    (full >= 3 && full > nearly).then_some(width)
}
