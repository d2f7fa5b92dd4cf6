//! Reads a lock's description.

use std::path::Path;

use anyhow::Result;

use super::library::Library;
use super::{Binding, Lock, Operation};
use crate::plan::source::{Field, Source};
use crate::shared_page::LONGEST_SYMBOL;
use crate::support::suggest::{self, Unknown};
use crate::world::{LARGEST_LOCK, MOST_INIT_ARGUMENTS, STRICTEST_ALIGNMENT, Shape, Success};

/// The version of the description's format.
const FORMAT: u64 = 1;

/// The keys that name no function.
const KEYS: [&str; 4] = ["format", "library", "size", "align"];

const SUCCESSES: [(&str, Success); 3] =
    [("zero", Success::Zero), ("nonzero", Success::Nonzero), ("true", Success::True)];

/// An operation, and another without which it is of no use.
const NEEDS: [(Operation, Operation); 4] = [
    (Operation::ReadLock, Operation::ReadUnlock),
    (Operation::ReadUnlock, Operation::ReadLock),
    (Operation::ReadTrylock, Operation::ReadLock),
    (Operation::ReadTimedlock, Operation::ReadLock),
];

impl Lock {
    /// Reads and checks the description at `path`. Each error names its line.
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path, "lock description")?;
        let document = source.parse()?;
        let fields = source.fields(&document);
        let field = |name: &str| fields.iter().find(|field| field.name == name);
        field("format").map_or(Ok(()), |field| field.check_format(FORMAT))?;
        check_keys(&fields, &[&KEYS, Operation::NAMES].concat())?;
        let required = |name: &str, meaning: &str| {
            field(name).ok_or_else(|| source.error(0, format!("the description has no `{name}`, {meaning}")))
        };
        let shape = read_shape(required("size", "the lock's size in bytes")?, field("align"))?;
        required("lock", "the function that takes the lock")?;
        required("unlock", "the function that releases the lock")?;

        let mut lock = Self {
            path: path.into(),
            shape,
            library: Library::Libc,
            bindings: Default::default(),
            init_arguments: Default::default(),
        };
        for &operation in Operation::ALL {
            field(operation.name()).map_or(Ok(()), |field| lock.read_function(operation, field))?;
        }
        for (operation, needed) in NEEDS {
            if let Some(field) = field(operation.name()).filter(|_| !lock.has(needed)) {
                return Err(field.bad_value(format!("it needs a `{needed}` too")));
            }
        }
        if let Some(field) = field("library") {
            // A link to a description leads to the folder that its library is in.
            let real_path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let found = Library::find(&field.text()?, real_path.parent().unwrap_or(Path::new("/")));
            lock.library = found.map_err(|error| field.bad_value(format!("{error:#}")))?;
        }
        lock.check_own_library()?;
        Ok(lock)
    }

    /// A function is its name, or a table that says more.
    fn read_function(&mut self, operation: Operation, field: &Field) -> Result<()> {
        let details = field.table();
        let keys: &[&str] =
            if operation == Operation::Init { &["name", "success", "args"] } else { &["name", "success"] };
        check_keys(details.as_deref().unwrap_or_default(), keys)?;
        let detail = |name: &str| details.iter().flatten().find(|detail| detail.name == name);
        let name = if details.is_some() { detail("name") } else { Some(field) };
        let name = name.ok_or_else(|| field.bad_value("it has no `name`"))?;
        let symbol = name.text()?.trim().to_owned();
        if !(1..=LONGEST_SYMBOL).contains(&symbol.len()) || symbol.contains([' ', '(', '\0']) {
            let problem = format!("give the function's symbol alone, in 1 to {LONGEST_SYMBOL} characters");
            return Err(name.bad_value(problem));
        }
        let success = match detail("success") {
            Some(success) => read_success(operation, success)?,
            None if operation.is_attempt() => {
                return Err(field.bad_value(format!(
                    "say what it returns when it has the lock: {{ name = {symbol:?}, success = \"zero\" }}, \
                     or \"nonzero\" for an int, or \"true\" for a bool"
                )));
            }
            None => Success::Always,
        };
        if let Some(args) = detail("args") {
            let numbers: Vec<i64> = args.each_parsed()?;
            let places = self.init_arguments.get_mut(..numbers.len());
            let too_many = || args.bad_value(format!("at most {MOST_INIT_ARGUMENTS} can follow the object"));
            places.ok_or_else(too_many)?.copy_from_slice(&numbers);
        }
        self.bindings[operation as usize] = Some(Binding { symbol, success, place: name.place() });
        Ok(())
    }
}

fn check_keys(fields: &[Field], valid: &[&str]) -> Result<()> {
    for (index, field) in fields.iter().enumerate() {
        if !valid.contains(&field.name.as_str()) {
            return Err(field.error(Unknown::new("key", &field.name, valid)));
        } else if fields[..index].iter().any(|earlier| earlier.name == field.name) {
            return Err(field.bad_value("a line above says this already"));
        }
    }
    Ok(())
}

fn read_success(operation: Operation, field: &Field) -> Result<Success> {
    let names = SUCCESSES.map(|(name, _)| name);
    let text = field.text()?.trim().to_lowercase();
    let position = suggest::position("value of `success`", if text == "0" { "zero" } else { &text }, &names);
    match SUCCESSES[position.map_err(|error| field.error(error))?].1 {
        success if success == Success::Zero || operation.is_attempt() => Ok(success),
        _ => Err(field.bad_value(format!(
            "for `{operation}` it can only be \"zero\"; leave it out, and the result is ignored"
        ))),
    }
}

fn read_shape(size_field: &Field, align_field: Option<&Field>) -> Result<Shape> {
    let number = |field: &Field, most: u32| {
        let text = field.text()?;
        let number = text.trim().parse().ok().filter(|number| (1..=most).contains(number));
        number.ok_or_else(|| field.bad_value(format!("it must be from 1 to {most} bytes, not {text}")))
    };
    let size: u32 = number(size_field, LARGEST_LOCK)?;
    // A type's size is a multiple of its alignment, so this is never too little.
    let mut alignment = (1 << size.trailing_zeros()).min(STRICTEST_ALIGNMENT);
    if let Some(field) = align_field {
        alignment = number(field, STRICTEST_ALIGNMENT)?;
        if !alignment.is_power_of_two() {
            return Err(field.bad_value(format!("{alignment} is no power of two")));
        } else if !size.is_multiple_of(alignment) {
            return Err(
                size_field.bad_value(format!("no type aligned to {alignment} bytes has the size {size}"))
            );
        }
    }
    Ok(Shape { size, alignment })
}
