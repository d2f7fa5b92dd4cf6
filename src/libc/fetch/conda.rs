//! conda-forge's sysroot packages, which are Enterprise Linux builds of glibc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::plain_word;
use crate::libc::{Arch, tool};

#[derive(Debug, PartialEq)]
pub struct Request {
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

/// Installs the sysroot below `folder`, by way of an environment that is removed again.
pub fn install(request: &Request, folder: &Path) -> Result<PathBuf> {
    let client = ["micromamba", "mamba", "conda"].into_iter().find_map(tool::find);
    let client = client.context("conda: sources need micromamba, mamba or conda, and none is on the PATH")?;
    let platform = request.arch.facts().conda_name;
    let (prefix, kept) = (folder.join("environment"), folder.join("sysroot"));
    let installed = tool::output(
        Command::new(&client)
            .args(["create", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(format!("sysroot_linux-{platform}=={}", request.version)),
    );
    let moved = installed.and_then(|_| {
        let sysroot = prefix.join(format!("{}-conda-linux-gnu/sysroot", request.arch.gnu_name()));
        std::fs::rename(sysroot, &kept).context("the package holds no sysroot")
    });
    // The client has added the environment to the user's list, and only this takes it off again.
    let _ = tool::capture(Command::new(client).args(["env", "remove", "--yes", "--prefix"]).arg(&prefix));
    moved.map(|()| kept)
}
