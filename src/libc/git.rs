//! Reads a git repository. Nothing here changes its work tree, index or references.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::tool;

#[derive(Clone, Debug)]
pub struct Repository {
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub is_merge: bool,
    /// The date, the author and the subject.
    pub summary: String,
}

impl Repository {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(tool::find("git").is_some(), "git is not on the PATH");
        let repository = Self { folder: folder.into() };
        ensure!(folder.is_dir(), "{} is not a git repository: there is no such folder", folder.display());
        let found = tool::output(repository.git().args(["rev-parse", "--git-dir"]));
        found.with_context(|| format!("{} is not a git repository", folder.display()))?;
        Ok(repository)
    }

    fn git(&self) -> Command {
        let mut command = Command::new("git");
        // Under a hook or `git bisect run`, these name another repository.
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").current_dir(&self.folder);
        command
    }

    pub fn commit(&self, revision: &str) -> Result<Commit> {
        // git has had `--end-of-options` here only since 2.30.
        ensure!(!revision.starts_with('-'), "{} has no revision `{revision}`", self.folder.display());
        let wanted = format!("{revision}^{{commit}}");
        let found = tool::capture(self.git().args(["rev-parse", "--verify", "--quiet", &wanted]))?;
        ensure!(found.success, "{} has no revision `{revision}`", self.folder.display());
        self.log(&["--max-count=1", found.stdout.trim()])?.pop().context("git did not describe the commit")
    }

    /// `old`, then each commit on the main line from there to `new`.
    pub fn history(&self, old: &str, new: &str) -> Result<Vec<Commit>> {
        let (first, last) = (self.commit(old)?, self.commit(new)?);
        ensure!(first.id != last.id, "`{old}` and `{new}` are the same commit");
        let base = tool::capture(self.git().args(["merge-base", &first.id, &last.id]))?.stdout;
        match base.trim() {
            base if base == first.id => {}
            base if base == last.id => bail!("`{old}` is newer than `{new}`; swap --old and --new"),
            "" => bail!("`{old}` and `{new}` have no history in common"),
            base => bail!(
                "`{old}` is not an ancestor of `{new}`; their histories part at {base}, so try that as --old"
            ),
        }
        let range = format!("{}..{}", first.id, last.id);
        // With both options at once, git finds nothing when `old` came in by a side branch.
        let descendants = tool::output(self.git().args(["rev-list", "--ancestry-path", &range, "--"]))?;
        let descendants: std::collections::HashSet<_> = descendants.lines().collect();
        let mut commits = self.log(&["--first-parent", "--reverse", &range])?;
        commits.retain(|commit| descendants.contains(commit.id.as_str()));
        commits.insert(0, first);
        Ok(commits)
    }

    fn log(&self, arguments: &[&str]) -> Result<Vec<Commit>> {
        let format = ["rev-list", "--date=short", "--format=%H%x00%P%x00%ad, %an: %s"];
        let text = tool::output(self.git().args(format).args(arguments).arg("--"))?;
        let commit = |line: &str| match line.splitn(3, '\0').collect::<Vec<_>>()[..] {
            [id, parents, summary] => {
                Some(Commit { id: id.into(), is_merge: parents.contains(' '), summary: summary.into() })
            }
            _ => None,
        };
        Ok(text.lines().filter_map(commit).collect())
    }

    /// Writes the files of `commit` as a tar file.
    pub fn export(&self, commit: &Commit, to: &Path) -> Result<()> {
        tool::output(self.git().args(["archive", "--format=tar", "--output"]).arg(to).arg(&commit.id))
            .map(drop)
    }
}
