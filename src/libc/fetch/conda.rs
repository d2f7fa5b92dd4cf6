//! conda-forge's sysroot packages, which are Enterprise Linux builds of glibc, and its libgcc_s.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::plain_word;
use crate::libc::{Arch, tool};

const LIBGCC: &str = "libgcc";

#[derive(Debug, PartialEq)]
pub struct Request {
    /// Of the sysroot, or else `LIBGCC`.
    version: String,
    arch: Arch,
}

impl FromStr for Request {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (version, arch) = text.split_once(':').unwrap_or((text, Arch::HOST.name()));
        Ok(Self { version: plain_word("version", version)?, arch: Arch::from_any_name(arch)? })
    }
}

/// Installs the package below `folder`, by way of an environment that is removed again.
pub fn install(request: &Request, folder: &Path) -> Result<PathBuf> {
    let client = ["micromamba", "mamba", "conda"].into_iter().find_map(tool::find);
    let client = client.context("conda: sources need micromamba, mamba or conda, and none is on the PATH")?;
    let (facts, triplet) = (request.arch.facts(), format!("{}-conda-linux-gnu", request.arch.gnu_name()));
    let (package, subdir, wanted) = match request.version.as_str() {
        LIBGCC => (facts.conda_libgcc.into(), Some(format!("linux-{}", facts.conda_name)), "lib".into()),
        version => (format!("sysroot_linux-{}=={version}", facts.conda_name), None, triplet + "/sysroot"),
    };
    let (prefix, kept) = (folder.join("environment"), folder.join("sysroot"));
    let installed = tool::output(
        Command::new(&client)
            .args(["create", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(package)
            .envs(subdir.map(|subdir| ("CONDA_SUBDIR", subdir))),
    );
    let moved = installed.and_then(|_| {
        std::fs::rename(prefix.join(&wanted), &kept).with_context(|| format!("the package holds no {wanted}"))
    });
    // The client has added the environment to the user's list, and only this takes it off again.
    let _ = tool::capture(Command::new(client).args(["env", "remove", "--yes", "--prefix"]).arg(&prefix));
    moved.map(|()| kept)
}
