//! The cache of decoded instructions changes nothing but the time.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::RUN_PLAIN;
use crate::common::Scratch;

#[test]
fn a_run_is_the_same_whatever_the_cache_holds() {
    let scratch = Scratch::new();
    let run = || {
        let command =
            format!("{RUN_PLAIN} mutex-destroy --preload model:elision-late-write --rounds 2000 --jobs 1");
        let cell = scratch.lockrattle(&command).exits(1).cell();
        let finding = &cell["findings"][0];
        json!([cell["rounds"], cell["reached"], finding["found"], finding["location"], finding["timeline"]])
    };
    let (first, folder) = (run(), scratch.path("home/cache/decoded"));
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let (written, mut contents) = (fs::metadata(&file).unwrap().ino(), fs::read(&file).unwrap());

    assert_eq!(run(), first);
    assert_eq!(fs::metadata(&file).unwrap().ino(), written, "it had to decode more");

    contents[100_000..200_000].fill(1);
    fs::write(&file, &contents).unwrap();
    assert_eq!(run(), first);
    assert_ne!(fs::read(&file).unwrap(), contents);

    fs::remove_dir_all(&folder).unwrap();
    fs::write(&folder, "in the way").unwrap();
    assert_eq!(run(), first);
}
