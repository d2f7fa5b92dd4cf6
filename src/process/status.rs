//! `/proc/ID/status`, and the family of a process.

use std::fs;

use super::{parent_of, task_ids};

/// Empty once the thread is gone.
pub struct Status(String);

impl Status {
    pub fn read(id: u32) -> Self {
        Self(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/status")).unwrap_or_default()).into())
    }

    /// The last value, if the field has several.
    fn field(&self, name: &str) -> Option<&str> {
        let values = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        values.split_whitespace().last()
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    /// A set of signals, as `signal_set` makes them.
    pub fn signals(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(self.field(name)?, 16).ok()
    }
}

pub fn signal_set(signals: &[i32]) -> u64 {
    signals.iter().fold(0, |set, signal| set | 1 << (signal - 1))
}

/// Every process that can be seen from here.
pub fn process_ids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Parents before their children. It may miss a process that is handed to another parent meanwhile.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let list = |pid: u32, thread: u32| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
    // Not every kernel lists a thread's children.
    let parents: Option<Vec<(u32, Option<u32>)>> =
        (list(ancestor, ancestor).is_err()).then(|| process_ids().map(|pid| (pid, parent_of(pid))).collect());
    let (mut family, mut next) = (vec![ancestor], 0);
    while let Some(&member) = family.get(next) {
        let children: Vec<u32> = match &parents {
            Some(parents) => {
                parents.iter().filter(|(_, parent)| *parent == Some(member)).map(|(pid, _)| *pid).collect()
            }
            None => {
                let lists: String = task_ids(member).into_iter().flat_map(|id| list(member, id)).collect();
                lists.split_whitespace().flat_map(str::parse).collect()
            }
        };
        family.extend(children);
        next += 1;
    }
    family.split_off(1)
}
