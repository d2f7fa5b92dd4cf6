//! `libc build`, on a small tree with glibc's entry points. scripts/reproduce-2016 builds the real one.

use crate::sandbox::{Sandbox, assert_says, checked};

#[test]
fn every_missing_tool_is_named_at_once() {
    let sandbox = Sandbox::new();
    let text = checked(
        2,
        sandbox.command("libc build glibc --arch arm64 --cc my-gcc").env("PATH", "").output().unwrap(),
    );
    ["my-gcc", "make", "gawk"].iter().for_each(|tool| assert_says(&text, &format!("{tool} (Debian package")));
}

mod tools {
    use std::fs;

    use super::*;
    use crate::common::{eventually, send_signal};

    /// Builds, and returns the id and the log.
    fn build(sandbox: &Sandbox, arguments: &str) -> (String, String) {
        let text = sandbox.expect(0, &format!("libc build {arguments} --name it"));
        let log =
            fs::read_to_string(text.lines().find_map(|line| line.strip_prefix("Log: ")).unwrap()).unwrap();
        (sandbox.stored()[0]["id"].to_string(), log)
    }

    fn tree() -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write_small_glibc();
        sandbox
    }

    #[test]
    #[ignore = "needs make and gawk"]
    fn builds_are_cached_and_incremental_but_never_stale() {
        let sandbox = tree();
        let (first, log) = build(&sandbox, "glibc");
        ["configured with", "-fcommon", "--enable-lock-elision"]
            .iter()
            .for_each(|words| assert_says(&log, words));
        assert_says(&sandbox.expect(0, "libc build glibc --name it"), "cached");

        sandbox.write("glibc/generic/setting.h", "#define SETTING 2\n");
        let (edited, log) = build(&sandbox, "glibc");
        assert!(edited != first && !log.contains("configured with"), "{log}");

        // make alone notices neither a header that hides another, nor its going, nor new flags.
        sandbox.write("glibc/special/setting.h", "#define SETTING 1\n");
        assert_eq!(build(&sandbox, "glibc").0, first);
        fs::remove_file(sandbox.path("glibc/special/setting.h")).unwrap();
        sandbox.write("glibc/NEWS", "");
        assert_eq!(build(&sandbox, "glibc").0, edited);
        let makefile = fs::read_to_string(sandbox.path("glibc/Makefile")).unwrap();
        sandbox.write("glibc/Makefile", makefile.replace("-fPIC", "-fPIC -Dsetting=renamed"));
        assert_ne!(build(&sandbox, "glibc").0, edited);

        assert_says(&build(&sandbox, "glibc --elision off").1, "--enable-lock-elision=no");
    }

    #[test]
    #[ignore = "needs make, gawk, git and patch"]
    fn a_revision_a_tarball_and_a_patch_agree_and_the_tree_is_left_alone() {
        let sandbox = tree();
        ["init -q", "add .", "commit -qm one"].iter().for_each(|step| drop(sandbox.git(step)));
        sandbox.write("glibc/generic/setting.h", "#define SETTING 2\n");
        sandbox.write("two.patch", sandbox.git("diff") + "\n");
        sandbox.git("archive --prefix=glibc-2.24/ -o ../source.tar.gz HEAD");

        let (one, two) = (build(&sandbox, "glibc --rev HEAD").0, build(&sandbox, "glibc").0);
        assert_ne!(one, two);
        assert_eq!(build(&sandbox, "source.tar.gz").0, one);
        assert_eq!(build(&sandbox, "source.tar.gz --patch two.patch").0, two);
        assert_says(&sandbox.expect(2, "libc build glibc --patch two.patch"), "does not apply");
        assert_says(&sandbox.expect(2, "libc build glibc --rev nowhere"), "no revision");
        assert_says(&sandbox.expect(2, "libc build glibc/nptl"), "not glibc's source");
        assert_eq!(sandbox.git("status --porcelain"), "M generic/setting.h");
    }

    #[test]
    #[ignore = "needs make and gawk"]
    fn no_sub_make_outlives_a_build_that_is_interrupted_or_killed() {
        for signal in [libc::SIGINT, libc::SIGKILL] {
            let sandbox = tree();
            let pid_file = sandbox.path("pid").display().to_string();
            let stall = format!("echo $$$$ > {pid_file}.new; mv {pid_file}.new {pid_file}; exec sleep 1000");
            sandbox.write("glibc/Makefile", format!("lib:\n\ttrue && $(MAKE) below\nbelow:\n\t{stall}\n"));
            let running = sandbox.start("libc build glibc");
            let pid: u32 =
                eventually("the sub-make", || fs::read_to_string(&pid_file).ok()?.trim().parse().ok());
            send_signal(running.pid(), signal);
            running.finish();
            let is_gone = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
            eventually("its end", || is_gone().then_some(()));
        }
    }

    #[test]
    #[ignore = "needs make and gawk"]
    fn a_versioned_variable_is_not_made_common_and_the_assemblers_error_is_not_retried() {
        let sandbox = tree();
        let makefile = fs::read_to_string(sandbox.path("glibc/Makefile")).unwrap();
        let rule =
            "lib: $(NAME).os\n$(NAME).os:\n\tgcc -fcommon $(CFLAGS-$(@F)) -c -o $@ $(source)/versioned.c\n";
        sandbox.write("glibc/Makefile", makefile + rule);
        sandbox.write("glibc/versioned.c", "char *loc1;\nasm(\".symver loc1, loc1@OLD\");\n");
        build(&sandbox, "glibc --make NAME=regexp");
        let text = sandbox.expect(2, "libc build glibc --make NAME=other");
        ["can't be versioned to common symbol", "--make"].iter().for_each(|words| assert_says(&text, words));
        let log = fs::read_to_string(text.split("The whole log is ").nth(1).unwrap().trim()).unwrap();
        assert_eq!(log.matches("can't be versioned").count(), 1, "{log}");
    }

    mod real {
        use super::*;

        #[test]
        #[ignore = "needs make and gawk, and the real libraries"]
        fn musl_is_built_afresh_when_a_header_changes() {
            let sandbox = Sandbox::new();
            let libc =
                lockrattle::libc::Libc::locate(crate::common::test_library("musl-1.2.6-x86_64")).unwrap();
            ["VERSION", "src/thread/lock.c", "lock.h"]
                .iter()
                .for_each(|name| sandbox.write(&format!("musl/{name}"), ""));
            let rule = format!("lib/libc.so:\\n\\tmkdir -p lib; cp {} $@\\n", libc.main_library().display());
            sandbox.write("musl/configure", format!("echo configured with; printf '{rule}' > Makefile"));
            build(&sandbox, "musl");
            assert_eq!(sandbox.stored()[0]["kind"], "musl");
            for (name, is_afresh) in [("src/thread/lock.c", false), ("lock.h", true)] {
                sandbox.write(&format!("musl/{name}"), "\n");
                assert_eq!(build(&sandbox, "musl").1.contains("configured with"), is_afresh);
            }
        }
    }

    #[test]
    #[ignore = "needs make and gawk"]
    fn a_failure_shows_the_error_and_keeps_the_log() {
        let sandbox = tree();
        sandbox.write("glibc/nptl/lock.c", "#error unfinished\n");
        let text = sandbox.expect(2, "libc build glibc");
        assert_says(&text, "#error unfinished");
        let log = text.split("The whole log is ").nth(1).unwrap().trim();
        assert_says(&fs::read_to_string(log).unwrap(), "configured with");
        assert!(sandbox.stored().is_empty());
    }

    #[test]
    #[ignore = "needs make and gawk"]
    fn an_old_script_that_takes_new_tools_for_too_old_is_overruled() {
        let sandbox = tree();
        let check = "seen=\"$version, bad\"; ac_verc_fail=yes\n\
                     [ $ac_verc_fail = no ] || { echo 'missing or too old: make'; exit 1; }\n";
        sandbox.write(
            "glibc/configure",
            check.to_owned() + &fs::read_to_string(sandbox.path("glibc/configure")).unwrap(),
        );
        assert_says(&build(&sandbox, "glibc").1, "configured with");
    }
}
