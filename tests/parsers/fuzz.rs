//! Feeds a parser damaged copies of good inputs. It may refuse them, but must not panic, hang or ask for
//! a huge block of memory. The library's own tests include this file too, for its private parsers.
//!
//! `LOCKRATTLE_FUZZ=N` runs N times as many cases, from a seed of its own.

// Each includer uses its own part of this.
#![allow(dead_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::io::Write;
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

const LARGEST_BLOCK: usize = 200 << 20;

/// It only keeps a broken parser from hanging the tests.
const LONGEST_CASE: Duration = Duration::from_secs(120);

thread_local! {
    static LARGEST_SEEN: Cell<usize> = const { Cell::new(0) };
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn note(size: usize) {
    LARGEST_SEEN.set(LARGEST_SEEN.get().max(size));
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(size);
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `parse` on `cases` inputs. It says whether it accepted one, and has to accept some, or the inputs
/// would test only its first line.
#[track_caller]
pub fn check<T: std::fmt::Debug>(cases: u32, inputs: impl Strategy<Value = T>, parse: impl FnMut(T) -> bool) {
    let factor: u32 = std::env::var("LOCKRATTLE_FUZZ").map_or(1, |text| text.parse().expect("a number"));
    let mut runner = TestRunner::new(ProptestConfig {
        cases: cases * factor,
        rng_seed: RngSeed::Fixed(factor.into()),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    });
    let (heartbeat, caller) = (mpsc::channel::<String>(), std::panic::Location::caller());
    std::thread::spawn(move || watch(heartbeat.1, caller));
    let (parse, accepted) = (RefCell::new(parse), Cell::new(0));
    let result = runner.run(&inputs, |input| {
        heartbeat.0.send(format!("{input:?}")).unwrap();
        LARGEST_SEEN.set(0);
        accepted.set(accepted.get() + u32::from(parse.borrow_mut()(input)));
        prop_assert!(LARGEST_SEEN.get() <= LARGEST_BLOCK, "it asked for {} bytes", LARGEST_SEEN.get());
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
    assert!(accepted.get() > 0, "every input was refused");
}

fn watch(inputs: mpsc::Receiver<String>, caller: &std::panic::Location) {
    let mut current = String::new();
    loop {
        match inputs.recv_timeout(LONGEST_CASE) {
            Ok(input) => current = input,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                // Captured output would die with the process.
                let _ = writeln!(std::io::stderr(), "the parser at {caller} hangs on {current}");
                std::process::exit(101);
            }
        }
    }
}

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "", "0", "1", "2", "-1", "49", "255", "4097", "65535", "65536", "4294967295", "4294967296",
    "9223372036854775807", "18446744073709551615", "18446744073709551616", "ffffffffffffffff", "0x", "1e19", "1e308",
    "1e-320", "nan", "inf", "584942417355y", "1ns", " ", "\t", "\n", "\r\n", "\0", ",", ":", "=", "-", "/", ".", "*",
    "[", "]", "[[", "{", "}", "(", ")", "\"", "'", "\\", "#", "@", "~", "é", "İ", "字", "\u{feff}", "\u{1b}[2J",
];

const NUMBERS: &[u64] = &[0, 1, 2, 8, 0x7f, 0xff, 0x1000, 0xffff, 1 << 28, 1 << 31, u32::MAX as u64, 1 << 40];

/// One of the samples, with up to three of its words replaced, removed, doubled or moved.
pub fn text<T: AsRef<str>>(samples: &[T]) -> impl Strategy<Value = String> + use<T> {
    let split = |sample: &str| -> Vec<String> {
        let characters: Vec<char> = sample.chars().collect();
        characters
            .chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric())
            .map(String::from_iter)
            .collect()
    };
    let samples: Vec<Vec<String>> = samples.iter().map(|sample| split(sample.as_ref())).collect();
    let edit = (0..8, any::<Index>(), any::<Index>(), select(TOKENS));
    (select(samples), vec(edit, 1..4)).prop_map(|(mut words, edits)| {
        for (kind, place, other, token) in edits {
            words.push(String::new());
            let (place, other) = (place.index(words.len()), other.index(words.len()));
            let number = (place..words.len()).find(|at| words[*at].starts_with(|c: char| c.is_ascii_digit()));
            match kind {
                0 => words.insert(place, token.into()),
                1 => words[place] = token.into(),
                2 => words[place] = words[other].clone(),
                3 => drop(words.drain(place..words.len().min(place + 1 + other % 8))),
                4 => drop(
                    words.splice(place..place, words[other..].iter().take(12).cloned().collect::<Vec<_>>()),
                ),
                5 => words.truncate(place.max(other)),
                _ => words[number.unwrap_or(place)] = token.into(),
            }
        }
        words.concat()
    })
}

/// A change to a binary file.
#[derive(Clone, Copy, Debug)]
pub enum Damage {
    Set { at: usize, width: usize, value: u64 },
    Add { at: usize, width: usize, amount: i64 },
    CutAt(usize),
}

/// Up to four changes, each inside one of the regions. A small region is hit as often as a large one.
pub fn damage(regions: Vec<Range<usize>>) -> impl Strategy<Value = Vec<Damage>> {
    let regions: Vec<_> = regions.into_iter().filter(|region| !region.is_empty()).collect();
    let value =
        prop_oneof![select(NUMBERS), select(NUMBERS).prop_map(|number| !number), Just(1 << 63), any::<u64>()];
    let parts = (select(regions), any::<Index>(), select(&[1, 2, 4, 8, 8][..]), 0..16, value, -64..64_i64);
    let one = parts.prop_map(|(region, place, width, kind, value, amount)| {
        let at = region.start + place.index(region.len()) / width * width;
        match kind {
            0..10 => Damage::Set { at, width, value },
            10..15 => Damage::Add { at, width, amount },
            _ => Damage::CutAt(at),
        }
    });
    vec(one, 1..5)
}

pub fn damaged(sample: &[u8], damage: &[Damage]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    let change = |bytes: &mut [u8], at: usize, width: usize, new: &dyn Fn(u64) -> u64| {
        if let Some(field) = bytes.get_mut(at..at + width) {
            let old = field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte));
            field.copy_from_slice(&new(old).to_le_bytes()[..width]);
        }
    };
    for one in damage {
        match *one {
            Damage::Set { at, width, value } => change(&mut bytes, at, width, &|_| value),
            Damage::Add { at, width, amount } => {
                change(&mut bytes, at, width, &|old| old.wrapping_add_signed(amount))
            }
            Damage::CutAt(at) => bytes.truncate(at),
        }
    }
    bytes
}

/// The headers of an ELF file, and each of its sections.
pub fn elf_regions(bytes: &[u8]) -> Vec<Range<usize>> {
    use object::{LittleEndian as Le, Object, ObjectSection};
    let file = object::read::elf::ElfFile64::<Le>::parse(bytes).unwrap();
    let header = file.elf_header();
    let table = |start: u64, length: usize| start as usize..start as usize + length;
    let headers = [
        0..size_of_val(header),
        table(header.e_phoff.get(Le), size_of_val(file.elf_program_headers())),
        table(header.e_shoff.get(Le), 64 * file.elf_section_table().len()),
    ];
    let sections = file.sections().filter_map(|section| section.file_range());
    let sections: Vec<_> = sections.map(|(start, length)| table(start, length as usize)).collect();
    headers.iter().cycle().take(sections.len().max(3)).cloned().chain(sections).collect()
}

/// Changes to a JSON document, each a pointer and what to put there. They mostly keep a value's type,
/// and so get past the parser to the code that trusts it.
pub fn json_edits(sample: &Value) -> impl Strategy<Value = Vec<(String, Value)>> + use<> {
    let mut nodes = Vec::new();
    list_nodes(sample, String::new(), &mut nodes);
    let strings: Vec<Value> = nodes.iter().map(|(_, node)| node.clone()).filter(Value::is_string).collect();
    let one = (select(nodes), select(strings), select(TOKENS), select(NUMBERS), 0..8_usize);
    let one = one.prop_map(|((pointer, old), other, token, number, kind)| {
        let new = match (old, kind) {
            (_, 0) => Value::Null,
            (Value::Number(old), 1..5) if old.is_f64() => json!([1e308, -1.0, 1e-320, 0.0][kind - 1]),
            (Value::Number(_) | Value::Null, 1..4) => json!(!number),
            (Value::Number(_), 4) => json!(-1 - number as i64),
            (Value::Number(_) | Value::Null, _) => json!(number),
            (Value::Bool(old), _) => json!(!old),
            (Value::String(_), 1..4) => other,
            (Value::String(old), 4) => json!(format!("{token}{old}{token}")),
            (Value::String(_), _) => json!(token),
            (Value::Array(_), 1..4) => json!([]),
            (Value::Array(old), 4) => json!(old.iter().rev().collect::<Vec<_>>()),
            (Value::Array(old), _) => json!([old.clone(), old].concat()),
            (Value::Object(_), _) => json!({}),
        };
        (pointer, new)
    });
    vec(one, 1..4)
}

fn list_nodes(node: &Value, pointer: String, nodes: &mut Vec<(String, Value)>) {
    let children: Vec<(String, &Value)> = match node {
        // The items of a long list are all alike.
        Value::Array(items) => {
            items.iter().enumerate().take(12).map(|(n, item)| (n.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        _ => Vec::new(),
    };
    for (name, child) in children {
        let pointer = format!("{pointer}/{name}");
        // Numbers are what arithmetic trips over.
        nodes.extend(vec![(pointer.clone(), child.clone()); if child.is_number() { 3 } else { 1 }]);
        list_nodes(child, pointer, nodes);
    }
}

pub fn edited(sample: &Value, edits: &[(String, Value)]) -> Value {
    let mut document = sample.clone();
    for (pointer, new) in edits {
        document.pointer_mut(pointer).into_iter().for_each(|old| old.clone_from(new));
    }
    document
}
