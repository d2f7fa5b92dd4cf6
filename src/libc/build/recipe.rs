//! The tools and flags that build one source tree.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::BuildOptions;
use crate::libc::{Arch, Flavour, tool};

/// The tests need the libraries and none of the programs. Older trees ignore the switches they lack.
const CONFIGURE: [&str; 12] = [
    "--prefix=/usr",
    "--disable-werror",
    "--disable-multi-arch",
    "--disable-mathvec",
    "--disable-nscd",
    "--disable-build-nscd",
    "--disable-crypt",
    "--disable-timezone-tools",
    "--disable-profile",
    "--without-selinux",
    "CXX=false",
    "MAKEINFO=:",
];

/// Undoes what newer compilers do by default: each flag, and the first 2.x release that copes without it.
const COMPATIBILITY: [(&str, u32); 7] = [
    ("-U_FORTIFY_SOURCE", u32::MAX),
    ("-fno-stack-protector", u32::MAX),
    ("-fcf-protection=none", 39),
    // GCC 14 made errors of implicit declarations and of mismatched pointers.
    ("-fpermissive", 40),
    // GCC 10 stopped merging tentative definitions.
    ("-fcommon", 32),
    // GCC 4.8 turns the loop in memset into a call to memset.
    ("-fno-tree-loop-distribute-patterns", 18),
    ("-fgnu89-inline", 18),
];

/// These files give versions to tentative definitions, which binutils has refused for common symbols since 2.29.
const VERSIONED_VARIABLES: [&str; 3] = ["regexp", "obstack", "rpc_common"];

const USUAL_FLAGS: &str = "-O2 -g1";

/// The compiler for one architecture, known to be there.
pub struct Toolchain {
    pub compiler: String,
    /// What the compiler says it is.
    pub identity: String,
}

impl Toolchain {
    pub fn find(options: &BuildOptions) -> Result<Self> {
        let cross = format!("{}-gcc", triplet(options.arch));
        let usual = if options.arch == Arch::HOST { "gcc" } else { &cross };
        let compiler = options.compiler.as_deref().unwrap_or(usual).to_owned();
        let package = match options.arch == Arch::HOST {
            true => "gcc".into(),
            false => format!("gcc-{}", triplet(options.arch).replace('_', "-")),
        };
        let program = compiler.split_whitespace().next().unwrap_or_default();
        require(&[(program, &package), ("make", "make"), ("gawk", "gawk")])?;

        let mut toolchain = Self { compiler, identity: String::new() };
        toolchain.identity = tool::output(toolchain.command().arg("--version"))?;
        let target = tool::output(toolchain.command().arg("-dumpmachine"))?;
        let fits = [options.arch.gnu_name(), options.arch.name()].iter().any(|name| target.starts_with(name));
        ensure!(fits, "{} compiles for {}, not for {}", toolchain.compiler, target.trim(), options.arch);
        Ok(toolchain)
    }

    fn command(&self) -> Command {
        let mut words = self.compiler.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        command
    }

    fn accepts(&self, flags: &[&str]) -> Result<bool> {
        let empty_file = ["-Werror", "-fsyntax-only", "-x", "c", "/dev/null"];
        Ok(tool::capture(self.command().args(flags).args(empty_file))?.success)
    }
}

/// How to configure one source tree.
#[derive(Debug)]
pub struct Recipe {
    /// Such as `2.36`, or `musl`.
    pub series: String,
    pub flavour: Flavour,
    pub configure: Vec<String>,
    /// Variables for make.
    pub make: Vec<String>,
}

impl Recipe {
    pub fn new(source: &Path, toolchain: &Toolchain, options: &BuildOptions) -> Result<Self> {
        let mut recipe = match flavour_of(source) {
            Some(Flavour::Musl) => Self::for_musl(toolchain, options),
            _ => Self::for_glibc(source, toolchain, options)?,
        };
        recipe.configure.extend(options.configure.iter().cloned());
        recipe.make.extend(options.make.iter().cloned());
        Ok(recipe)
    }

    fn for_musl(toolchain: &Toolchain, options: &BuildOptions) -> Self {
        let configure = vec![
            "--disable-static".into(),
            "--disable-wrapper".into(),
            format!("--target={}", triplet(options.arch)),
            format!("CC={}", toolchain.compiler),
            format!("CFLAGS={}", options.cflags.as_deref().unwrap_or(USUAL_FLAGS)),
        ];
        Self { series: "musl".into(), flavour: Flavour::Musl, configure, make: Vec::new() }
    }

    fn for_glibc(source: &Path, toolchain: &Toolchain, options: &BuildOptions) -> Result<Self> {
        let read = |name: &str| {
            fs::read(source.join(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let minor =
            minor_version(&read("version.h")?).context("cannot read glibc's version from version.h")?;
        let script = read("configure")?;
        let critical = |(tool, _): &(&str, &str)| {
            script.contains(&format!("$critic_missing {}", tool.trim_end_matches('3')))
        };
        require(
            &[("bison", "bison"), ("python3", "python3")].into_iter().filter(critical).collect::<Vec<_>>(),
        )?;
        if !toolchain.accepts(&["-include", "linux/version.h"])? {
            let suffix = format!("-{}-cross", options.arch.debian_name());
            let suffix = if options.arch == Arch::HOST { "" } else { &suffix };
            bail!("{} finds no Linux headers (Debian package linux-libc-dev{suffix})", toolchain.compiler);
        }

        let mut flags = Vec::new();
        for (flag, _) in COMPATIBILITY.into_iter().filter(|&(_, needless_from)| minor < needless_from) {
            if toolchain.accepts(&[flag])? {
                flags.push(flag);
            }
        }
        let versioned = VERSIONED_VARIABLES.iter().filter(|_| flags.contains(&"-fcommon"));
        let make = versioned
            .flat_map(|name| ["o", "os"].map(|kind| format!("CFLAGS-{name}.{kind}=-fno-common")))
            .collect();
        flags.push(options.cflags.as_deref().unwrap_or(USUAL_FLAGS));
        // The probes in older configure scripts are not C23, which GCC 15 assumes. The makefiles choose again.
        let dialect = if minor < 41 && toolchain.accepts(&["-std=gnu11"])? { " -std=gnu11" } else { "" };

        let mut configure = CONFIGURE.map(String::from).to_vec();
        configure.push(format!("--build={}", triplet(Arch::HOST)));
        configure.push(format!("--host={}", triplet(options.arch)));
        configure.push(format!("CC={}{dialect}", toolchain.compiler));
        configure.push(format!("CFLAGS={}", flags.join(" ")));
        // Later trees always hold the code, and a tunable switches it on.
        if script.contains("--enable-lock-elision") {
            let wanted = options.elision.unwrap_or(options.arch.has_transactions());
            configure.push(format!("--enable-lock-elision={}", if wanted { "yes" } else { "no" }));
        }
        Ok(Self { series: format!("2.{minor}"), flavour: Flavour::Glibc, configure, make })
    }
}

/// Which library has its source at `top`, if any.
pub fn flavour_of(top: &Path) -> Option<Flavour> {
    let marks = [(Flavour::Glibc, ["version.h", "Makeconfig"]), (Flavour::Musl, ["VERSION", "src/thread"])];
    let has = |name: &&str| top.join(name).exists();
    marks
        .into_iter()
        .find(|(_, names)| names.iter().chain(&["configure"]).all(has))
        .map(|(flavour, _)| flavour)
}

fn triplet(arch: Arch) -> String {
    format!("{}-linux-gnu", arch.gnu_name())
}

/// Reads `#define VERSION "2.36.9000"`.
fn minor_version(header: &str) -> Option<u32> {
    let line = header.lines().find(|line| line.split_whitespace().take(2).eq(["#define", "VERSION"]))?;
    line.split('"').nth(1)?.split('.').nth(1)?.parse().ok()
}

/// Names every missing tool at once, each with the Debian package that holds it.
pub fn require(tools: &[(&str, &str)]) -> Result<()> {
    let missing = tools.iter().filter(|(program, _)| tool::find(program).is_none());
    let missing: Vec<_> =
        missing.map(|(program, package)| format!("{program} (Debian package {package})")).collect();
    ensure!(missing.is_empty(), "building a libc needs tools that are missing: {}", missing.join(", "));
    Ok(())
}
