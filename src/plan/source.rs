//! The text of a plan or of a lock's description: its tables and values, each of which knows its line.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const LARGEST: u64 = 16 << 20;

pub(super) struct Source<'a> {
    pub path: &'a Path,
    /// What it is, such as "plan".
    kind: &'static str,
    text: String,
}

impl<'a> Source<'a> {
    pub fn read(path: &'a Path, kind: &'static str) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the {kind} {}", path.display()))?;
        ensure!(bytes.len() as u64 <= LARGEST, "{} is larger than a {kind} can be (16 MiB)", path.display());
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16(&units).with_context(|| format!("{} is damaged UTF-16", path.display()))
        };
        let text = match &bytes[..] {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
            _ => str::from_utf8(&bytes).map(Into::into).map_err(|error| {
                let line = line_at(&bytes, error.valid_up_to());
                anyhow!("{}, line {line}: this is not UTF-8; save the {kind} as that", path.display())
            })?,
        };
        Ok(Self { path, kind, text: text.trim_start_matches('\u{feff}').into() })
    }

    pub fn parse(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(line_at(self.text.as_bytes(), offset) - 1).unwrap_or_default();
            let shown: String = line.trim().chars().take(100).collect();
            let advice = match shown.contains(['\u{a0}', '“', '”', '‘', '’']) {
                true => {
                    Some("; it has a no-break space or curly quotes, as text from a web page does".into())
                }
                false => with_quotes(&shown).map(|line| format!("; text needs quotes, as in {line}")),
            };
            self.error(offset, format!("{}: {shown}{}", error.message(), advice.unwrap_or_default()))
        })
    }

    pub fn error(&self, offset: usize, message: impl Display) -> Error {
        anyhow!("{}: {message}", self.place(offset))
    }

    fn place(&self, offset: usize) -> String {
        format!("{}, line {}", self.path.display(), line_at(self.text.as_bytes(), offset))
    }

    /// The keys of a table, in the order of the file.
    pub fn fields<'t>(&'t self, table: &'t DeTable<'t>) -> Vec<Field<'t>> {
        let field = |(key, value): (&'t Spanned<_>, &'t Spanned<DeValue>)| Field {
            source: self,
            name: str::replace(std::borrow::Cow::as_ref(key.get_ref()), '_', "-"),
            offset: key.span().start,
            value,
        };
        let mut fields: Vec<Field> = table.iter().map(field).collect();
        fields.sort_by_key(|field| field.offset);
        fields
    }
}

/// A line such as `budget = 2h`, mended. `None` if that is not its fault.
fn with_quotes(line: &str) -> Option<String> {
    let (key, value) = line.split('#').next()?.split_once('=')?;
    let mended = format!("{} = \"{}\"", key.trim(), value.trim());
    let is_bare = value.trim().starts_with(|first: char| first.is_alphanumeric() || "./".contains(first));
    (is_bare && DeTable::parse(line).is_err() && DeTable::parse(&mended).is_ok()).then_some(mended)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// A key and its value.
#[derive(Clone)]
pub(super) struct Field<'t> {
    source: &'t Source<'t>,
    /// With hyphens, however it was written.
    pub name: String,
    pub offset: usize,
    value: &'t Spanned<DeValue<'t>>,
}

impl<'t> Field<'t> {
    pub fn error(&self, message: impl Display) -> Error {
        self.source.error(self.offset, message)
    }

    pub fn bad_value(&self, problem: impl Display) -> Error {
        self.error(format!("`{}`: {problem}", self.name))
    }

    /// Its file and line, for a later error.
    pub fn place(&self) -> String {
        self.source.place(self.offset)
    }

    /// Refuses this `format` if it is not one from 1 to `newest`.
    pub fn check_format(&self, newest: u64) -> Result<()> {
        match self.parsed::<u64>()? {
            0 => Err(self.bad_value("formats are counted from 1")),
            format if format <= newest => Ok(()),
            newer => Err(self.error(format!(
                "the {}'s format is {newer}, newer than the format {newest} that this lockrattle reads; upgrade lockrattle",
                self.source.kind
            ))),
        }
    }

    pub fn is_list(&self) -> bool {
        self.value.get_ref().is_array()
    }

    /// The members of a list. A single value is a list of one.
    fn members(&self) -> &'t [Spanned<DeValue<'t>>] {
        match self.value.get_ref() {
            DeValue::Array(members) => members,
            _ => std::slice::from_ref(self.value),
        }
    }

    /// Each value as the command line would have it. A table gives `NAME=VALUE`s.
    pub fn texts(&self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for member in self.members() {
            match member.get_ref() {
                DeValue::Table(table) if matches!(self.name.as_str(), "set" | "env") => {
                    for (name, value) in table {
                        let values = Self { value, ..self.clone() }.texts()?;
                        texts.extend(values.iter().map(|value| format!("{}={value}", name.get_ref())));
                    }
                }
                DeValue::Array(_) if self.name == "preload" => {
                    texts.push(Self { value: member, ..self.clone() }.texts()?.join(":"));
                }
                value => texts.push(scalar(value).ok_or_else(|| {
                    self.bad_value(format!(
                        "it takes a value or a list of values, not this {}",
                        value.type_str()
                    ))
                })?),
            }
        }
        if texts.is_empty() {
            Err(self.bad_value("it is empty; give a value, or leave the key out"))
        } else {
            Ok(texts)
        }
    }

    pub fn text(&self) -> Result<String> {
        let mut texts = self.texts()?;
        if texts.len() == 1 {
            Ok(texts.remove(0))
        } else {
            Err(self.bad_value("it takes one value, not a list"))
        }
    }

    pub fn parsed<T: std::str::FromStr<Err: Display>>(&self) -> Result<T> {
        let text = self.text()?;
        text.trim().parse().map_err(|error| self.bad_value(format!("{text:?}: {error}")))
    }

    /// The values of a list, which may be empty.
    pub fn each_parsed<T: std::str::FromStr<Err: Display>>(&self) -> Result<Vec<T>> {
        self.members().iter().map(|value| Self { value, ..self.clone() }.parsed()).collect()
    }

    /// Its keys, if it is a table.
    pub fn table(&self) -> Option<Vec<Field<'t>>> {
        self.value.get_ref().as_table().map(|table| self.source.fields(table))
    }

    /// The tables of `[name]` or `[[name]]`, each with its offset.
    pub fn tables(&self) -> Result<Vec<(usize, Vec<Field<'t>>)>> {
        let table = |member: &'t Spanned<DeValue>| match member.get_ref() {
            DeValue::Table(table) => Ok((member.span().start, self.source.fields(table))),
            _ => Err(self.bad_value(format!("write it as a table that starts with [[{}]]", self.name))),
        };
        self.members().iter().map(table).collect()
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
        }
        // As written, so that the version 2.30 stays that.
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
