//! Reads an uncaught C++ exception from memory, for a core file or a program whose messages went elsewhere.

use super::module::Process;
use super::unwind::RawFrame;
use crate::symbols::demangle;

/// The first word of the unwinder's header in an exception that libstdc++ or libc++abi threw.
const CLASSES: [&[u8; 8]; 2] = [b"GNUCC++\0", b"CLNGC++\0"];
/// Where the pointer to the exception's type and the thrown object are, from that header.
const TYPE_BEFORE: u64 = 80;
const OBJECT_AFTER: u64 = 32;
/// `std::terminate` keeps a pointer to the header or the object in a saved register or close by on the stack.
const STACK_WORDS: usize = 256;

/// The type of the exception that a terminating thread holds, and its text if it is a standard one.
pub fn in_flight(process: Process, raw_frames: &[RawFrame]) -> Option<(String, Option<String>)> {
    let saved = raw_frames.iter().take(12).flat_map(|raw| raw.registers.named().map(|(_, value)| value));
    let stacked = process.words(raw_frames.first()?.registers.sp()?, STACK_WORDS);
    let is_header = |&at: &u64| process.word(at).is_some_and(|class| CLASSES.contains(&&class.to_be_bytes()));
    let header = (saved.chain(stacked).filter(|&value| process.maps.holding(value).is_some()))
        .flat_map(|value| [value, value.wrapping_sub(OBJECT_AFTER), value.wrapping_add(TYPE_BEFORE)])
        .find(is_header)?;
    let type_info = process.word(header.wrapping_sub(TYPE_BEFORE))?;
    let name_of = |info: u64| process.text(process.word(info.wrapping_add(8))?);
    let name = demangle(&format!("_ZTS{}", name_of(type_info)?.trim_start_matches('*')));

    // With single inheritance, the base's type follows the name.
    let bases = std::iter::successors(Some(type_info), |&info| process.word(info.wrapping_add(16)));
    let has_text =
        bases.take(8).map_while(name_of).any(|base| base == "St13runtime_error" || base == "St11logic_error");
    let text = process.word(header.wrapping_add(OBJECT_AFTER + 8)).filter(|_| has_text);
    Some((name.replace("typeinfo name for ", ""), text.and_then(|text| process.text(text))))
}
