//! Small pieces of wording.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::support::shell::is_unprintable;

/// Shows control characters as escapes, so that a file name or a library's output cannot steer the terminal.
pub fn printable(text: &str) -> String {
    escaped(text, |character| character != '\n' && is_unprintable(character))
}

/// As `printable`, for a name or a sentence, which must not be able to start a line of its own.
pub fn one_line(text: &str) -> String {
    escaped(text, is_unprintable)
}

fn escaped(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    // Nearly all of a large report is plain ASCII, which needs no decoding.
    while let Some(plain) = rest.bytes().position(|byte| !matches!(byte, b' '..=b'~')) {
        shown += &rest[..plain];
        let mut characters = rest[plain..].chars();
        match characters.next() {
            Some(special) if is_special(special) => shown.extend(special.escape_default()),
            other => shown.extend(other),
        }
        rest = characters.as_str();
    }
    shown + rest
}

/// As `printable`, for the content of an XML or HTML element.
pub fn without_markup(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// At most `length` characters, and a mark if there were more.
pub fn shortened(text: &str, length: usize) -> String {
    text.char_indices().nth(length).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A path without its folders.
pub fn last_component(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

/// `a, b and 3 more`.
pub fn listed(names: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {} more", grouped(more as u64)),
    }
}

/// Seconds since 1970 as `2026-12-25T03:00:00`, in UTC.
pub fn timestamp(seconds: f64) -> String {
    const END_OF_9999: u64 = 253_402_300_799;
    let time = UNIX_EPOCH + Duration::from_secs((seconds as u64).min(END_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string().trim_end_matches('Z').into()
}

/// Seconds since 1970 as `2026-12-25 03:00 UTC`.
pub fn date(seconds: f64) -> String {
    if seconds <= 0.0 {
        return "at an unknown time".into();
    }
    format!("{} UTC", timestamp(seconds)[..16].replace('T', " "))
}

/// `250ms`, `1.5s` or `1h 30m`.
pub fn length_of_time(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 0.9995 => format!("{:.0}ms", seconds * 1e3),
        seconds if seconds < 59.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string(),
    }
}

/// 1234567 as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 round`, `2 rounds`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(printable("a\u{1b}[2Jb\r\né"), "a\\u{1b}[2Jb\\r\né");
    }
}
