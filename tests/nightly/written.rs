//! Results that are written by hand, for hosts and nights that a test cannot have.

use serde_json::{Value, json};

/// 2026-01-01 03:00 UTC.
const FIRST_NIGHT: u64 = 1_767_236_400;

/// A run under construction.
#[derive(Clone)]
pub struct Written {
    pub opening: Value,
    pub cells: Vec<Value>,
}

impl Written {
    /// A run on the `night`th of January.
    pub fn on(night: u64, cells: impl IntoIterator<Item = Value>) -> Self {
        let cells: Vec<Value> = cells.into_iter().collect();
        let opening = json!({
            "format": 1, "type": "run", "started": FIRST_NIGHT + (night - 1) * 86_400, "seed": night,
            "host": {"name": "alpha", "kernel": "6.1", "cpu": "POWER9", "cpus": 8, "smt": "on"},
            "cells": cells.iter().map(|cell| &cell["cell"]).collect::<Vec<_>>(),
        });
        Self { opening, cells }
    }

    pub fn host(mut self, field: &str, value: &str) -> Self {
        self.opening["host"][field] = value.into();
        self
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.opening[field] = value.into();
        self
    }

    /// One of `of` shards with a cell each.
    pub fn shard(self, number: u32, of: u32) -> Self {
        self.with("shard", json!({"number": number, "of": of, "matrix": "m", "total": of}))
    }

    pub fn libc_id(mut self, id: &str) -> Self {
        self.cells.iter_mut().for_each(|cell| cell["libc"]["id"] = id.into());
        self
    }

    pub fn text(&self) -> String {
        std::iter::once(&self.opening).chain(&self.cells).map(|line| format!("{line}\n")).collect()
    }
}

/// A cell with only the fields that every record must have.
pub fn cell(workload: &str, verdict: &str) -> Value {
    json!({
        "format": 1, "type": "cell", "cell": format!("{workload} libc=host"), "workload": workload,
        "params": {}, "engine": "stress",
        "libc": {"name": "host", "kind": "glibc", "version": "2.36", "arch": "ppc64le", "id": "aaaa"},
        "preload": [], "placement": "any", "threads": 2, "elision": "off", "elision_active": false,
        "guard": "none", "env": {}, "seed": 7, "verdict": verdict, "reason": null,
        "rounds": 1000, "hits": 0, "seconds": 0.5, "findings": [],
    })
}

pub fn pass(workload: &str) -> Value {
    cell(workload, "pass")
}

pub fn fail(workload: &str, kind: &str) -> Value {
    let mut cell = cell(workload, "fail");
    cell["hits"] = 5.into();
    cell["findings"] = json!([{
        "kind": kind, "message": format!("A {kind} was seen."), "offset": 22, "size": 2,
        "function": "pthread_mutex_unlock", "module": "libc.so.6", "replay": "again.json",
    }]);
    cell
}
