//! Bad sources and bad luck, neither of which may change the store or anything else.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use lockrattle::libc::{Libc, folders};

use crate::packages::{Member, apk, compress, conda, deb, root, rpm, tar};
use crate::sandbox::{Sandbox, assert_says, checked};

/// A sandbox whose store already holds something, and a folder that nothing may write in.
fn stocked() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("good.tar", tar(&root("good")));
    sandbox.write("outside/precious", "precious");
    sandbox.expect(0, "libc add good.tar --name kept");
    sandbox
}

fn contents(sandbox: &Sandbox) -> Vec<(PathBuf, u64)> {
    let files = folders::files_below(&sandbox.path("")).unwrap().into_iter();
    files.map(|file| (file.clone(), sandbox.path("").join(file).symlink_metadata().unwrap().len())).collect()
}

#[track_caller]
fn refuses(sandbox: &Sandbox, bytes: &[u8], options: &str, cause: &str) {
    sandbox.write("bad", bytes);
    let before = contents(sandbox);
    assert_says(&sandbox.expect(2, &format!("libc add bad{options}")), cause);
    assert_eq!(contents(sandbox), before);
}

#[test]
fn an_rpm_whose_compression_is_unknown_is_not_called_damaged() {
    let mut bytes = rpm("2.11", "1", &root(""));
    let name = bytes.windows(6).position(|window| window == b"\0zstd\0").unwrap();
    bytes[name + 1..name + 5].copy_from_slice(b"lzma");
    refuses(&stocked(), &bytes, "", "compressed with \"lzma\"");
}

#[test]
fn a_truncated_archive_is_refused_wherever_it_was_cut() {
    let (sandbox, members) = (stocked(), root(""));
    let mut files =
        vec![deb("libc6", "1", &members), rpm("1", "1", &members), apk("1", &members), conda("1", &members)];
    files.extend(["gz", "xz", "zst"].map(|format| compress(format, &tar(&members))));
    for bytes in files {
        for length in [30, bytes.len() / 2, bytes.len() - 3] {
            refuses(&sandbox, &bytes[..length], "", "truncated");
        }
    }
    let plain = tar(&members);
    refuses(&sandbox, &plain[..plain.len() / 2], "", "truncated");
    refuses(&sandbox, &plain[..plain.len() - 1024], "", "truncated");
}

#[test]
fn what_holds_no_libc_is_refused_and_takes_the_rest_with_it() {
    let (sandbox, notes) = (stocked(), [Member::File("notes.txt".into(), vec![1])]);
    refuses(&sandbox, &tar(&notes), " good.tar", "in bad: it holds notes.txt");
    refuses(&sandbox, &deb("locales", "1", &notes), "", "no C library");
    refuses(&sandbox, b"", "", "empty");
    refuses(&sandbox, &[b'x'; 2000], "", "not a .deb");
    refuses(&sandbox, &fs::read(Libc::host().unwrap().loader).unwrap(), "", "--preload");
    for name in ["host", "../up", ".hidden", "a*", "a/b"] {
        refuses(&sandbox, &tar(&root("")), &format!(" --name {name}"), "name");
    }
}

#[test]
fn an_archive_that_would_write_outside_is_refused() {
    let sandbox = stocked();
    let outside = sandbox.path("outside").display().to_string();
    let file = |name: &str| Member::File(name.into(), b"\x7fELF overwritten".into());
    let link = |name: &str, target: &str| Member::Link(name.into(), target.into());
    for (members, cause) in [
        (vec![file("../../../../outside/new")], "by `..`"),
        (vec![file(&format!("{outside}/new"))], "absolute path"),
        (vec![link("door", &outside), file("door/new")], "through a link"),
        (vec![link("door", "../../../../outside"), file("door/new")], "through a link"),
        (vec![link("here", "."), link("door", "here/.."), file("door/new")], "through a link"),
        (vec![link("door", &format!("{outside}/precious")), file("door")], "through a link"),
        (
            vec![Member::HardLink("door".into(), format!("{outside}/precious")), file("door")],
            "outside its folder",
        ),
        (vec![link("a", "b"), link("b", "a"), file("a/new")], "circle"),
    ] {
        let members = [root(""), members].concat();
        refuses(&sandbox, &tar(&members), "", cause);
        refuses(&sandbox, &deb("libc6", "1", &members), "", cause);
    }
    sandbox.write("inside.tar", tar(&[vec![link("lib", "usr/lib")], root("merged")].concat()));
    sandbox.expect(0, "libc add inside.tar");
}

#[test]
fn an_archive_that_expands_too_far_is_refused() {
    let sandbox = stocked();
    let zeros = |number: u32| Member::File(format!("zeros-{number}"), vec![0; 4 << 20]);
    let bomb = compress("zst", &tar(&[root(""), (0..4).map(zeros).collect()].concat()));
    refuses(&sandbox, &bomb, " --max-size 16M", "limit of 16.00 MiB");
    sandbox.expect(0, "libc add bad --max-size 32M");

    for (kind, cause) in
        [(tar::EntryType::Regular, "limit of 4.00 GiB"), (tar::EntryType::GNULongName, "limit of 16 MiB")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(1 << 40);
        header.set_cksum();
        refuses(
            &sandbox,
            &compress("zst", &[header.as_bytes(), &vec![b'a'; 20 << 20][..]].concat()),
            "",
            cause,
        );
    }
}

/// A limit on the size of files makes writes fail as a full disk does, without root.
#[test]
fn a_failed_write_leaves_the_store_as_it_was() {
    let sandbox = stocked();
    sandbox.write("new.tar", tar(&root("new")));
    crate::packages::lay_out(&root("new"), &sandbox.path("tree"));
    let before = contents(&sandbox);
    for source in ["new.tar", "tree"] {
        let mut command = sandbox.command(&format!("libc add {source}"));
        // SAFETY: the closure only makes system calls.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 1 << 19, rlim_max: 1 << 19 });
                Ok(())
            });
        }
        assert_says(&checked(2, command.output().unwrap()), "File too large");
        assert_eq!(contents(&sandbox), before);
    }
}

#[test]
fn a_kill_at_any_moment_leaves_a_build_whole_or_absent() {
    let sandbox = stocked();
    let started = Instant::now();
    sandbox.expect(0, "libc add good.tar --name timed");
    let whole = started.elapsed();
    for step in 0..25 {
        let mut child = sandbox
            .command(&format!("libc add good.tar --name n{step}"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole * step / 25);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert!(!sandbox.expect(0, "libc list").contains("warning"));
    for entry in sandbox.stored() {
        assert_eq!(entry["id"], Libc::locate(entry["path"].as_str().unwrap()).unwrap().id);
    }
    sandbox.expect(0, "libc add good.tar --name after");
    assert!(!contents(&sandbox).iter().any(|(file, _)| file.to_string_lossy().contains(".scratch")));
}
