//! Any text, made safe for a C file.

use crate::support::text::one_line;

const WIDTH: usize = 114;

/// A literal in ASCII, with no trigraph.
pub fn string(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// One line that can neither end a comment nor open one, nor join the next line to itself.
pub fn in_comment(text: &str) -> String {
    let line = one_line(text).replace('*', "\u{2217}").replace("??", "? ?").replace("??", "? ?");
    if line.trim_end().ends_with('\\') { line + " ." } else { line }
}

/// A block comment. A paragraph that starts with a space keeps its one line.
pub fn comment(paragraphs: &[String]) -> String {
    let mut lines = Vec::new();
    for paragraph in paragraphs {
        let mut wrapped = vec![String::new()];
        for word in paragraph.split_inclusive(' ') {
            match wrapped.last_mut() {
                Some(line) if paragraph.starts_with(' ') || line.len() + word.len() <= WIDTH => *line += word,
                _ => wrapped.push(word.into()),
            }
        }
        lines.extend(wrapped.iter().map(|line| format!(" * {}\n", in_comment(line.trim_end()))));
        lines.push(" *\n".into());
    }
    lines.pop();
    format!("/*\n{} */\n", lines.concat())
}

pub fn identifier(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}
