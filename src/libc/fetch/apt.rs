//! Packages of any suite and architecture from the user's own apt mirrors.
//!
//! apt runs with the system's settings and keys, but with a state, cache and source list of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::plain_word;
use crate::libc::{Arch, folders, tool};

/// Hooks change the system, and the extra indexes are large.
const SETTINGS: &str = r#"#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
"#;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub suite: Option<String>,
    pub package: String,
    pub arch: Arch,
    pub version: Option<String>,
}

impl FromStr for Request {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, version) =
            text.split_once('=').map_or((text, None), |(text, version)| (text, Some(version)));
        let (suite, text) = text.split_once('/').map_or((None, text), |(suite, text)| (Some(suite), text));
        let (package, arch) = text.split_once(':').unwrap_or((text, Arch::HOST.name()));
        Ok(Self {
            suite: suite.map(|suite| plain_word("suite", suite)).transpose()?,
            package: plain_word("package name", package)?,
            arch: Arch::from_any_name(arch)?,
            version: version.map(|version| plain_word("version", version)).transpose()?,
        })
    }
}

impl Request {
    pub fn debian_arch(&self) -> &'static str {
        self.arch.debian_name()
    }
}

/// A private, fresh copy of the package lists for one suite and architecture.
pub struct Index {
    folder: PathBuf,
    options: Vec<String>,
    /// `update` succeeds even when a suite lacks the architecture, so its warnings explain later failures.
    warnings: String,
}

impl Index {
    pub fn update(request: &Request, folder: PathBuf) -> Result<Self> {
        ensure!(tool::find("apt-get").is_some(), "apt: sources need apt-get, which is not on the PATH");
        for subfolder in ["lists/partial", "archives/partial", "sources"] {
            folders::create(&folder.join(subfolder))?;
        }
        fs::write(folder.join("settings"), SETTINGS)?;
        fs::write(folder.join("status"), "")?;
        let mut paths = vec![
            ("State", ""),
            ("State::lists", "lists"),
            ("State::status", "status"),
            ("Cache", ""),
            ("Cache::archives", "archives"),
            ("Cache::pkgcache", "packages.bin"),
        ];
        if let Some(suite) = &request.suite {
            let (name, entry) = source_for(suite)?;
            fs::write(folder.join("sources").join(name), entry)?;
            // The empty status file serves as an empty main list too.
            paths.extend([("Etc::SourceList", "status"), ("Etc::SourceParts", "sources")]);
        }
        let mut options: Vec<_> =
            paths.iter().map(|(key, path)| format!("Dir::{key}={}", folder.join(path).display())).collect();
        options.push("Dir::Cache::srcpkgcache=".into());
        options.extend(
            ["Architecture", "Architectures::"].map(|key| format!("APT::{key}={}", request.debian_arch())),
        );

        let mut index = Self { folder, options, warnings: String::new() };
        // One unreachable repository among several is no reason to stop.
        index.warnings = complaints(&tool::capture(index.apt_get().arg("update"))?.stderr);
        Ok(index)
    }

    fn apt_get(&self) -> Command {
        let mut command = Command::new("apt-get");
        command.arg("-q").arg("-c").arg(self.folder.join("settings"));
        command.args(self.options.iter().flat_map(|option| ["-o", option]));
        command
    }

    pub fn download(&self, request: &Request, folder: &Path) -> Result<PathBuf> {
        let version = request.version.as_ref().map_or(String::new(), |version| format!("={version}"));
        let wanted = format!("{}{version}", request.package);
        let output = tool::capture(self.apt_get().current_dir(folder).args(["download", &wanted]))?;
        match &folders::files_below(folder)?[..] {
            [file] if output.success => Ok(folder.join(file)),
            _ => bail!(
                "apt-get could not get {wanted} for {}:{}",
                request.debian_arch(),
                tool::last_lines(&format!("{}\n{}", self.warnings, complaints(&output.stderr)))
            ),
        }
    }
}

/// Leaves out the warning that root always gets for a private folder.
fn complaints(stderr: &str) -> String {
    stderr.lines().filter(|line| !line.contains("unsandboxed")).collect::<Vec<_>>().join("\n")
}

/// A source file for `suite`: the system's likeliest entry, with its mirror and keys, and the suite replaced.
fn source_for(suite: &str) -> Result<(&'static str, String)> {
    let format = "$(IDENTIFIER) $(RELEASE) $(COMPONENT) $(SOURCESENTRY)";
    let targets = tool::output(Command::new("apt-get").args([
        "indextargets",
        "--no-release-info",
        "--format",
        format,
    ]))?;
    let os = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let codename =
        os.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME=")).unwrap_or("").trim_matches('"');
    let entries = targets.lines().filter_map(|line| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
        ["Packages", release, component, entry] => Some((release, component, entry)),
        _ => None,
    });
    let unlikeliness = |&(release, component, _): &(&str, &str, &str)| {
        let other_archive = release.ends_with("-security") != suite.ends_with("-security");
        (release != suite, component != "main", other_archive, release.split('-').next() != Some(codename))
    };
    let (release, _, entry) = entries.min_by_key(unlikeliness).context("apt has no mirror configured")?;
    let (file, number) = entry.rsplit_once(':').context("apt does not say where its mirror is configured")?;
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let position = number.parse::<usize>()?.saturating_sub(1);
    let source = match file.ends_with(".sources") {
        true => stanza_for(suite, &text, position).map(|stanza| ("suite.sources", stanza)),
        false => text.lines().nth(position).map(|line| ("suite.list", line_for(suite, release, line))),
    };
    source.with_context(|| format!("cannot find apt's mirror at {entry}"))
}

/// Rewrites `deb [OPTIONS] URI RELEASE COMPONENTS`.
fn line_for(suite: &str, release: &str, line: &str) -> String {
    let spaced = line.replacen('[', "[ ", 1).replacen(']', " ]", 1);
    let has_options = line.split_whitespace().nth(1).is_some_and(|word| word.starts_with('['));
    let words =
        if has_options { &spaced } else { line }.split_whitespace().filter(|word| !word.starts_with("arch="));
    words.map(|word| if word == release { suite } else { word }).collect::<Vec<_>>().join(" ") + "\n"
}

fn stanza_for(suite: &str, text: &str, position: usize) -> Option<String> {
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    let stanza = lines.split(|line| line.is_empty()).filter(|stanza| !stanza.is_empty()).nth(position)?;
    let replaced = |line: &str| {
        ["types:", "suites:", "architectures:"].iter().any(|key| line.to_lowercase().starts_with(key))
    };
    let kept: String = stanza.iter().filter(|line| !replaced(line)).map(|line| format!("{line}\n")).collect();
    Some(format!("Types: deb\nSuites: {suite}\n{kept}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_suite_keeps_the_mirror_and_its_key() {
        let line = line_for("sid", "stable", "deb [arch=amd64 signed-by=/k.gpg] file:/stable stable main");
        assert_eq!(line, "deb [ signed-by=/k.gpg ] file:/stable sid main\n");

        let text =
            "# Two\n\nURIs: file:/a\n\nTypes: deb deb-src\nURIs: file:/b\nSuites: x y\nSigned-By: /k.gpg\n";
        assert_eq!(
            stanza_for("sid", text, 1).unwrap(),
            "Types: deb\nSuites: sid\nURIs: file:/b\nSigned-By: /k.gpg\n"
        );
    }

    #[test]
    fn damaged_source_lists_still_get_the_suite() {
        let samples =
            ["deb [arch=amd64] file:/a stable main", "# A\nTypes: deb\nURIs: file:/a\nSuites: x\n\nURIs: b"];
        crate::fuzz::check(1000, crate::fuzz::text(&samples), |text| {
            assert_eq!(line_for("sid", "stable", &text).lines().count(), 1);
            stanza_for("sid", &text, 0).inspect(|stanza| assert!(stanza.contains("Suites: sid\n"))).is_some()
        });
    }
}
