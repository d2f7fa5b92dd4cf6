//! Machines that are set up unlike this one, each made in a private mount namespace.

use std::fs;
use std::process::Command;

use lockrattle::libc::Libc;

use crate::common::{Ran, Scratch};

/// Runs `lockrattle` after `setup`, which ends with the words that go before it.
fn after(setup: &str, scratch: &Scratch, arguments: &str) -> Ran {
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-ec", &format!("{setup} \"$@\""), "sh"]);
    scratch.through(unshare, arguments)
}

#[test]
#[ignore = "needs mount namespaces"]
fn embedded_programs_run_with_noexec_temporary_files_on_any_kernel() {
    let scratch = Scratch::new();
    scratch.compile("old-kernel", "old_kernel.c", "");
    for kernel in ["", "./old-kernel"] {
        let setup = format!("mkdir -p tmp; mount -t tmpfs -o noexec none tmp; TMPDIR=$PWD/tmp {kernel}");
        let stress = "run mutex-destroy --json --elision off --engine stress --duration 120s";
        let ran = after(&setup, &scratch, &format!("{stress} --preload model:elision-late-write"));
        assert_eq!(ran.finding()["offset"], 22);
        after(&setup, &scratch, "run --elision off --repeat 1 --guard settle -- true").exits(0);
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn the_hosts_libc_is_the_tuned_copy_that_its_loader_prefers() {
    let (scratch, host) = (Scratch::new(), Libc::host().unwrap());
    let folder = host.main_library().parent().unwrap().display();
    // The loaders of different releases and architectures look in different places.
    for tuned in ["tls", "glibc-hwcaps/x86-64-v2", "glibc-hwcaps/power9"] {
        fs::create_dir_all(scratch.path("top").join(tuned)).unwrap();
        let copy = [fs::read(host.main_library()).unwrap(), vec![0]].concat();
        fs::write(scratch.path("top").join(tuned).join("libc.so.6"), copy).unwrap();
    }
    let setup = format!(
        "mount -t overlay -o lowerdir=$PWD/top:{folder} none {folder}; \
         /sbin/ldconfig -X -C ld.so.cache; mount --bind ld.so.cache /etc/ld.so.cache;"
    );
    let run = "run mutex-destroy --json --elision off --engine stress --rounds 100";
    let cell = after(&setup, &scratch, run).cell();
    assert_ne!(cell["libc"]["id"], host.id.as_str());
    assert_ne!(cell["verdict"], "error", "{cell:#}");
}
