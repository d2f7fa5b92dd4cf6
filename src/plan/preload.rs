//! What `--preload` names.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::support::suggest;

/// A small library of our own with a known fault, or with its fix.
#[derive(Debug, PartialEq, Eq)]
pub struct Model {
    pub name: &'static str,
    pub summary: &'static str,
    /// The shared object, built for the harness's own architecture.
    pub image: &'static [u8],
}

macro_rules! model {
    ($name:literal, $summary:literal) => {
        Model {
            name: $name,
            summary: $summary,
            image: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".so")),
        }
    };
}

static MODELS: [Model; 6] = [
    model!("elision-late-write", "the 2016 bug: unlock lowers the adapt count after releasing the mutex"),
    model!("elision-sentinel", "the same, storing 0x1111 in the count"),
    model!("elision-fixed", "lowers the adapt count before releasing, which is correct"),
    model!("late-read", "unlock reads the mutex's kind after releasing it"),
    model!("lost-wakeup", "drops some condition signals, and forgets some of a mutex's waiters"),
    model!("no-exclusion", "default mutexes, rwlocks and spinlocks let everybody in"),
];

impl Model {
    pub fn all() -> &'static [Self] {
        &MODELS
    }

    pub fn named(name: &str) -> Result<&'static Self, suggest::Unknown> {
        let names = MODELS.each_ref().map(|model| model.name);
        suggest::position("model", name, &names).map(|index| &MODELS[index])
    }
}

/// One library to load ahead of the libc.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preload {
    /// A path as the user gave it.
    File(PathBuf),
    Model(&'static Model),
}

impl Preload {
    /// Reads one value of `--preload`: `none`, or files and `model:NAME`s joined by colons.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut list = Vec::new();
        let mut parts = text.split(':').filter(|_| text != "none");
        while let Some(part) = parts.next() {
            list.push(match part {
                "model" => Self::Model(Model::named(parts.next().unwrap_or(""))?),
                "" => anyhow::bail!("--preload {text:?} has an empty file name; use `none` for no preload"),
                path => Self::File(path.into()),
            });
        }
        Ok(list)
    }

    /// As users write it, and as records show it.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.to_string_lossy().into_owned(),
            Self::Model(model) => format!("model:{}", model.name),
        }
    }

    /// The library's contents.
    pub fn image(&self) -> Result<Cow<'static, [u8]>> {
        match self {
            Self::File(path) => std::fs::read(path)
                .map(Cow::Owned)
                .with_context(|| format!("cannot read the preload {}", path.display())),
            Self::Model(model) => Ok(Cow::Borrowed(model.image)),
        }
    }
}
