//! The names of a specification's user operations, which libsla does not expose.
//!
//! A `.sla` file is a four-byte header and a zlib stream of Ghidra's packed encoding: a sequence of
//! element starts, attributes and element ends. Its symbol table opens with a short head for every
//! symbol, and the heads of user operations come in the order of their numbers.

use std::io::{BufReader, Read};

use flate2::read::ZlibDecoder;

const ELEMENT_START: u8 = 1;
const ATTRIBUTE: u8 = 3;

const USER_OP: u32 = 25;
const USER_OP_HEAD: u32 = 26;

/// Each user operation's name, by its number.
pub fn names(sla: &[u8]) -> Vec<String> {
    let mut bytes = BufReader::new(ZlibDecoder::new(&sla[4..])).bytes().map_while(Result::ok);
    let mut names = Vec::new();
    let mut element = 0;
    while let Some(header) = bytes.next() {
        let mut id = u32::from(header & 0x1f);
        if header & 0x20 != 0 {
            id = id << 7 | u32::from(bytes.next().unwrap_or(0) & 0x7f);
        }
        match header >> 6 {
            ELEMENT_START if id == USER_OP => break,
            ELEMENT_START => element = id,
            ATTRIBUTE => {
                let text = attribute_text(&mut bytes);
                names.extend(text.filter(|_| element == USER_OP_HEAD));
            }
            _ => {}
        }
    }
    names
}

/// Consumes an attribute's value, and returns it if it is a string.
fn attribute_text(bytes: &mut impl Iterator<Item = u8>) -> Option<String> {
    const BOOLEAN: u8 = 1;
    const SPECIAL_SPACE: u8 = 6;
    const STRING: u8 = 7;

    let tag = bytes.next()?;
    if matches!(tag >> 4, BOOLEAN | SPECIAL_SPACE) {
        return None;
    }
    let number =
        bytes.take(usize::from(tag & 0xf)).fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f));
    (tag >> 4 == STRING).then(|| bytes.take(number).map(char::from).collect())
}
