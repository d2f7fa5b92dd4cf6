//! The logs that `inspect` reads.

use lockrattle::diagnose::log;

use crate::fuzz::{check, text};

fn damaged(samples: &[&str]) {
    check(500, text(samples), |text| {
        let Ok(log) = log::parse(text.as_bytes()) else { return false };
        assert!(log.finding.signature.is_some() && !log.finding.message.contains('\n'));
        true
    });
}

#[test]
fn hs_err_logs() {
    damaged(&[include_str!("../fixtures/logs/hs_err.txt")]);
}

#[test]
fn gdb_sessions() {
    damaged(&[
        include_str!("../fixtures/logs/abort.txt"),
        include_str!("../fixtures/logs/cpp.txt"),
        include_str!("../fixtures/logs/crash.txt"),
        include_str!("../fixtures/logs/deadlock.txt"),
        include_str!("../fixtures/logs/handler.txt"),
    ]);
}
