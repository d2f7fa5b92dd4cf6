//! Compiles the programs in `stress/` that the binary embeds.
//!
//! They must run on every libc, so they link against stubs whose symbols carry no version. `rustc` is
//! called directly because `cargo package` leaves out any folder with a manifest of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// libpthread comes before libc: before glibc 2.34, libc's own mutex functions only forward.
const NEEDED: [&str; 3] = ["libpthread.so.0", "libdl.so.2", "libc.so.6"];
const GUARDS: [&str; 5] = ["check", "order", "shake", "settle", "placebo"];

fn main() {
    println!("cargo::rerun-if-changed=stress");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let stubs = NEEDED.map(|soname| build_stub(&out, soname));

    let mut programs = vec![("bin", PathBuf::from("stress/worker/main.rs"), out.join("worker"))];
    for entry in fs::read_dir("stress/models").expect("stress/models is readable") {
        let source = entry.expect("stress/models is readable").path();
        let name = source.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        programs.push(("cdylib", source, out.join(format!("{name}.so"))));
    }
    for mode in GUARDS {
        programs.push((
            "cdylib",
            format!("stress/guard/{mode}.rs").into(),
            out.join(format!("guard-{mode}.so")),
        ));
    }
    std::thread::scope(|scope| {
        for (crate_type, source, output) in &programs {
            if is_fresh(output) == Some(true) {
                continue;
            }
            let mut command = rustc(crate_type, source, output);
            command.arg("-Clink-arg=-Wl,--no-as-needed,-z,now,-z,defs");
            command.args(stubs.iter().map(|stub| format!("-Clink-arg={}", stub.display())));
            scope.spawn(|| run(command));
        }
    });
}

fn build_stub(out: &Path, soname: &str) -> PathBuf {
    let stub = out.join(format!("stub-{soname}"));
    let mut command = rustc("cdylib", Path::new("stress/stub.rs"), &stub);
    command.arg(format!("-Clink-arg=-Wl,-soname,{soname}"));
    run(command);
    stub
}

/// Whether `output` is newer than this script, the stubs' source and all that it was compiled from.
fn is_fresh(output: &Path) -> Option<bool> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let built = modified(output).filter(|_| !is_linting())?;
    let rules = fs::read_to_string(output.with_extension("d")).ok()?;
    let sources = rules.lines().filter_map(|line| line.strip_suffix(':')).map(PathBuf::from);
    let mut inputs = sources.chain([env::current_exe().ok()?, "stress/stub.rs".into()]);
    Some(inputs.all(|input| modified(&input).is_some_and(|changed| changed < built)))
}

/// Under `cargo clippy` nothing runs, so no code need be generated.
fn is_linting() -> bool {
    env::var_os("CLIPPY_ARGS").is_some()
}

fn rustc(crate_type: &str, source: &Path, output: &Path) -> Command {
    // The worker is large, and a debug build of the package need not wait for its best code.
    let is_hasty = crate_type == "bin" && env::var_os("PROFILE").is_some_and(|profile| profile == "debug");
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");
    // Without the wrapper, clippy would silently skip this code.
    let mut command = match env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty()) {
        Some(wrapper) => {
            let mut command = Command::new(wrapper);
            command.arg(rustc).arg("-Wclippy::undocumented_unsafe_blocks");
            command
        }
        None => Command::new(rustc),
    };
    command.args(["--edition=2024", "--crate-type", crate_type, "--target"]);
    command.arg(env::var_os("TARGET").expect("cargo sets TARGET"));
    command.args(["-Cpanic=abort", "-Clto=fat", "-Ccodegen-units=1", "-Cstrip=debuginfo"]);
    command.arg(if is_hasty { "-Copt-level=1" } else { "-Copt-level=3" });
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        command.arg(format!("-Clinker={}", linker.to_string_lossy()));
    }
    let product = if is_linting() { "metadata" } else { "link" };
    command.arg(format!("--emit={product}={}", output.display()));
    command.arg(format!("--emit=dep-info={}", output.with_extension("d").display()));
    command.arg("--out-dir").arg(output.with_extension("tmp")).arg(source);
    command
}

fn run(mut command: Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{messages}");
    messages.lines().for_each(|line| println!("cargo::warning={line}"));
}
