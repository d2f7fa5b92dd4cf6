//! Libraries that cannot be explored get an error that says why.

use std::fs;

use crate::RUN_PLAIN;
use crate::common::Scratch;

/// The offset of `e_machine` in an ELF header.
const MACHINE: usize = 18;

/// Refusing the option and failing the cell are both right; a finding or a pass is not.
fn is_refused(scratch: &Scratch, complaint: &str) {
    let ran = scratch
        .lockrattle(&format!("{RUN_PLAIN} sem-destroy --preload ./bad.so --rounds 10"))
        .says(complaint);
    assert!(matches!(ran.status, Some(2 | 3)), "{}", ran.stderr);
    assert!(ran.cells().iter().all(|cell| cell["verdict"] == "error"));
}

#[test]
fn a_preload_that_is_no_library_for_this_guest() {
    let scratch = Scratch::new();
    let sound = fs::read(scratch.preload("bad.so", "broken.c", "-DFLOODS")).unwrap();
    let for_machine = |machine: u8| [&sound[..MACHINE], &[machine], &sound[MACHINE + 1..]].concat();
    let (foreign, name) = if cfg!(target_arch = "aarch64") { (62, "x86_64") } else { (183, "aarch64") };
    for (contents, complaint) in [
        (sound[..sound.len() / 3].to_vec(), "bad.so"),
        (b"INPUT(libc.so.6)\n".to_vec(), "ELF"),
        (for_machine(foreign), name),
        (for_machine(22), "s390"),
    ] {
        fs::write(scratch.path("bad.so"), contents).unwrap();
        is_refused(&scratch, complaint);
    }
}

#[test]
fn a_preload_that_does_not_finish_loading() {
    let scratch = Scratch::new();
    for (flag, complaint) in [
        ("-DHANGS_WHILE_LOADING", "still running after"),
        ("-DNEEDS_A_MISSING_SYMBOL", "no_library_has_this"),
    ] {
        scratch.preload("bad.so", "broken.c", flag);
        is_refused(&scratch, complaint);
    }
}

#[test]
fn too_many_threads_are_a_skip() {
    let cell = Scratch::new().lockrattle(&format!("{RUN_PLAIN} mutex-contend --threads 64")).exits(3).cell();
    assert_eq!(cell["verdict"], "skip");
}
