//! The names and JSON types of the fields in some records.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// The objects whose keys are data and not fields.
const MAPS: [&str; 7] =
    [".params", ".env", ".file_ids", ".served_by", ".observations", ".rotation", ".rotation.*"];

/// What real threads leave in one run and not in the next.
const CHANCE: [&str; 4] = ["finding.timeline.", "finding.stuck.", "finding.hints", "cell.throughput"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Null,
    Boolean,
    Integer,
    Fraction,
    String,
    Array,
    Object,
}

/// By paths such as `cell.libc.id`. `*` stands for an element of an array or a map.
#[derive(Default)]
pub struct Fields(BTreeMap<String, BTreeSet<Type>>);

impl Fields {
    pub fn of(records: &[Value]) -> Self {
        let mut fields = Self::default();
        records.iter().for_each(|record| fields.add(record["type"].as_str().unwrap(), record));
        fields
    }

    fn add(&mut self, path: &str, value: &Value) {
        let path = match path {
            "control" | "bisect.example" if value.is_object() => "cell",
            "cell.findings.*" | "inspect.findings.*" => "finding",
            path => path,
        };
        let found = match value {
            Value::Null => Type::Null,
            Value::Bool(_) => Type::Boolean,
            Value::Number(number) if number.is_f64() => Type::Fraction,
            Value::Number(_) => Type::Integer,
            Value::String(_) => Type::String,
            Value::Array(elements) => {
                elements.iter().for_each(|element| self.add(&format!("{path}.*"), element));
                Type::Array
            }
            Value::Object(members) => {
                let is_map = MAPS.iter().any(|map| path.ends_with(map));
                for (name, member) in members {
                    self.add(&format!("{path}.{}", if is_map { "*" } else { name }), member);
                }
                Type::Object
            }
        };
        self.0.entry(path.into()).or_default().insert(found);
    }

    /// The fields that `later` lacks. An array or a map may have become empty.
    pub fn missing_from(&self, later: &Self, used_real_threads: bool) -> Vec<String> {
        let is_chance = |path: &str| used_real_threads && CHANCE.iter().any(|start| path.starts_with(start));
        let lost = self.0.keys().filter(|path| !later.0.contains_key(*path));
        lost.filter(|path| !path.ends_with('*') && !is_chance(path))
            .map(|path| format!("{path} is gone"))
            .collect()
    }

    /// The fields to which `later` gives a type that they never had here. One that was always null may get any.
    pub fn retyped_in(&self, later: &Self) -> Vec<String> {
        let change = |(path, types): (&String, &BTreeSet<Type>)| {
            let known = self.0.get(path).filter(|known| **known != BTreeSet::from([Type::Null]))?;
            (!types.is_subset(known)).then(|| format!("{path} was {known:?}, and is {types:?}"))
        };
        later.0.iter().filter_map(change).collect()
    }
}

#[test]
fn a_lost_or_retyped_field_is_seen_and_an_added_one_is_not() {
    let of = |libc: Value| Fields::of(&[json!({"type": "cell", "libc": libc})]);
    let old = of(json!({"id": "a", "size": 1, "release": null}));
    let changes =
        |libc| [old.missing_from(&of(Value::clone(libc)), true), old.retyped_in(&of(libc.clone()))].concat();
    let (added, changed) =
        (json!({"id": "b", "size": 2, "release": "r", "more": 1}), json!({"size": 1.5, "release": null}));
    assert_eq!(changes(&added), [""; 0]);
    assert_eq!(
        changes(&changed),
        ["cell.libc.id is gone", "cell.libc.size was {Integer}, and is {Fraction}"]
    );
}
