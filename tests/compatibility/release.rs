//! A pinned release: the folder that it left a user with, and its shell sessions there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::common::{Ran, Scratch, json_lines, test_library};

/// What stands for the user's folder in the stored files.
const FOLDER: &str = "/home/user/project";

/// A command, and what the release answered.
#[derive(Deserialize)]
pub struct Answer {
    pub command: String,
    pub exit: i32,
    pub records: Option<Vec<Value>>,
    pub junit: Option<String>,
}

pub struct Release(PathBuf);

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    entries(folder).flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

impl Release {
    pub fn all() -> Vec<Self> {
        let formats = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored"));
        let folders = formats.flat_map(|format| entries(&format));
        let all: Vec<Self> = folders.filter(|folder| folder.join("sessions").is_dir()).map(Self).collect();
        assert!(!all.is_empty());
        all
    }

    /// A session as it would have gone in `folder`.
    pub fn session(&self, name: &str, folder: &Folder) -> Vec<Answer> {
        parse_session(&folder.read_as_own(&self.0.join(format!("sessions/{name}.jsonl"))))
    }

    /// Each stored file with this extension, as JSON values: one for a line, or one for a `.json` file.
    pub fn stored(&self, extension: &str) -> Vec<Value> {
        let mut paths = files_below(&self.0.join("files"));
        paths.retain(|path| path.extension().is_some_and(|own| own == extension));
        assert!(!paths.is_empty());
        let values = |path| {
            let text = fs::read_to_string(path).unwrap();
            serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect::<Vec<Value>>()
        };
        paths.iter().flat_map(values).collect()
    }

    /// Every record that it wrote or printed.
    pub fn records(&self) -> Vec<Value> {
        let answers = files_below(&self.0.join("sessions"))
            .into_iter()
            .flat_map(|path| parse_session(&fs::read_to_string(path).unwrap()));
        answers.filter_map(|answer| answer.records).flatten().chain(self.stored("jsonl")).collect()
    }

    /// A fresh copy of the user's folder. Its store has the manifests only.
    pub fn folder(&self) -> Folder {
        let (folder, files) = (Folder(Scratch::new()), self.0.join("files"));
        for path in files_below(&files) {
            let copy = folder.0.path(path.strip_prefix(&files).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(copy, folder.read_as_own(&path)).unwrap();
        }
        folder
    }
}

fn parse_session(text: &str) -> Vec<Answer> {
    json_lines(text).into_iter().map(|line| serde_json::from_value(line).unwrap()).collect()
}

pub struct Folder(pub Scratch);

impl Folder {
    fn read_as_own(&self, path: &Path) -> String {
        fs::read_to_string(path)
            .unwrap()
            .replace(FOLDER, self.0.path("").to_str().unwrap().trim_end_matches('/'))
    }

    /// Puts the real libraries back beside the store's manifests.
    pub fn with_libraries(self) -> Self {
        for build in entries(&self.0.path("home/libcs")) {
            let manifest: Value =
                serde_json::from_slice(&fs::read(build.join("manifest.json")).unwrap()).unwrap();
            let name = ["kind", "version", "arch"].map(|field| manifest[field].as_str().unwrap()).join("-");
            fs::create_dir(build.join("lib")).unwrap();
            for library in entries(&test_library(&name).join("lib")) {
                fs::copy(&library, build.join("lib").join(library.file_name().unwrap())).unwrap();
            }
        }
        self
    }

    /// Runs a line of shell here, with this build of lockrattle on the PATH.
    pub fn run(&self, line: &str) -> Ran {
        let binaries = Path::new(env!("CARGO_BIN_EXE_lockrattle")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.0.path("")).env("PATH", path);
        shell.env("LOCKRATTLE_HOME", self.0.path("home")).env_remove("LD_PRELOAD").output().unwrap().into()
    }
}
