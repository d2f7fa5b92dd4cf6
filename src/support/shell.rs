//! Commands as they are typed into a shell.

use std::fmt::Write;

/// Whether showing this character could steer a terminal, reorder text or break an XML file.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// One word of a command. It can be shown and pasted whatever it holds.
pub fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,+@".contains(c)) {
        return word.into();
    }
    if !word.contains(is_unprintable) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    let mut text = "$'".to_owned();
    for character in word.chars() {
        if is_unprintable(character) || matches!(character, '\'' | '\\') {
            character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(text, "\\{byte:03o}"));
        } else {
            text.push(character);
        }
    }
    text + "'"
}

/// A whole command.
pub fn joined(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_need_it_are_quoted() {
        assert_eq!(quoted("out/a-1.json"), "out/a-1.json");
        assert_eq!(quoted("it's $HOME"), r"'it'\''s $HOME'");
        assert_eq!(quoted("a\n1\u{1b}'"), r"$'a\0121\033\047'");
    }
}
