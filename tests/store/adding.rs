//! What `libc add` takes, and how the store keeps it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use lockrattle::arch::elf;
use lockrattle::libc::Libc;

use crate::packages::{Member, apk, compress, conda, deb, lay_out, root, rpm, tar};
use crate::sandbox::{Sandbox, assert_says, checked};

fn column(sandbox: &Sandbox, field: &str) -> Vec<String> {
    sandbox.stored().iter().map(|entry| entry[field].to_string().trim_matches('"').into()).collect()
}

#[test]
fn every_format_gives_the_same_build() {
    let (sandbox, members) = (Sandbox::new(), root(""));
    let mut files: Vec<_> =
        ["tar", "gz", "bz2", "xz", "zst", "lz4"].map(|f| (f, compress(f, &tar(&members)))).into();
    files.push(("deb", deb("libc6", "1:2.36-9", &members)));
    files.push(("rpm", rpm("2.36", "3.el9", &members)));
    files.push(("apk", apk("2.36-r1", &members)));
    files.push(("conda", conda("2.36", &members)));
    for (name, bytes) in files {
        // The file's name gives nothing away.
        sandbox.write("file", bytes);
        sandbox.expect(0, &format!("libc add file --name {name}"));
    }
    lay_out(&members, &sandbox.path("tree"));
    sandbox.expect(0, "libc add tree --name tree");

    let id = Libc::host().unwrap().id;
    let stored = sandbox.stored();
    assert_eq!(stored.len(), 11);
    for entry in &stored {
        assert_eq!(Libc::locate(entry["path"].as_str().unwrap()).unwrap().id, id, "{entry}");
    }
    for (name, version) in [("deb", "1:2.36-9"), ("rpm", "2.36-3.el9"), ("apk", "2.36-r1")] {
        assert!(
            stored.iter().any(|entry| entry["name"] == name && entry["full_version"] == version),
            "{name}"
        );
    }
}

#[test]
fn a_folder_of_packages_is_sorted_out() {
    let sandbox = Sandbox::new();
    let libc = fs::read(Libc::host().unwrap().main_library()).unwrap();
    let debug = elf::debug_path(elf::build_id(&libc).unwrap()).unwrap();
    let split = root("split");
    sandbox.write("a.deb", deb("libc6", "2.36-10", &root("ten")));
    sandbox.write("b.deb", deb("libc6", "2.36-9+deb12u14", &split[..2]));
    sandbox.write("c.deb", deb("loader", "2.36-9+deb12u14", &split[2..]));
    sandbox.write("d.deb", deb("libc6", "2.36-9+deb12u4", &root("four")));
    sandbox.write("e.deb", deb("locales", "2.36-10", &[Member::File("etc/x".into(), vec![1])]));
    sandbox.write(
        "f.deb",
        deb("libc6-dbg", "2.36-10", &[Member::File("usr/lib/debug/lib/libc.so.6.debug".into(), libc)]),
    );

    assert_says(&sandbox.expect(0, "libc add a.deb b.deb c.deb d.deb e.deb"), "skipped e.deb");
    assert_eq!(column(&sandbox, "full_version"), ["2.36-9+deb12u4", "2.36-9+deb12u14", "2.36-10"]);
    assert_eq!(column(&sandbox, "has_debug_files"), ["false"; 3]);
    assert_says(&sandbox.expect(0, "libc add f.deb"), "attached debug symbols");
    assert!(column(&sandbox, "path").iter().all(|path| std::path::Path::new(path).join(&debug).is_file()));
    assert_says(&sandbox.expect(2, "libc add a.deb d.deb --name both"), "one build");
}

#[test]
fn a_build_is_never_lost_to_another_of_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write("stock.deb", deb("libc6", "2.36-1", &root("stock")));
    sandbox.write("patched.deb", deb("libc6", "2.36-1", &root("patched")));
    sandbox.expect(0, "libc add stock.deb patched.deb stock.deb");
    assert_says(&sandbox.expect(0, "libc add patched.deb"), "already have");
    assert_eq!(sandbox.stored().len(), 2);

    sandbox.expect(0, &format!("libc remove {}", column(&sandbox, "name").join(" ")));
    sandbox.expect(0, "libc add stock.deb --name mine");
    let before = column(&sandbox, "id");
    assert_says(&sandbox.expect(2, "libc add patched.deb --name mine"), "--replace");
    assert_eq!(column(&sandbox, "id"), before);
    sandbox.expect(0, "libc add patched.deb --name mine --replace");
    assert_ne!(column(&sandbox, "id"), before);
    assert_says(&sandbox.expect(2, "libc remove mine mien"), "did you mean `mine`");
    assert_eq!(sandbox.stored().len(), 1);
}

#[test]
fn several_processes_can_add_at_once() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|n| sandbox.write(&format!("{n}.deb"), deb("libc6", "2.36-1", &root(&n.to_string()))));
    let start =
        |n: u32| sandbox.command(&format!("libc add {}.deb", n % 3)).stdout(Stdio::piped()).spawn().unwrap();
    for child in (0..9).map(start).collect::<Vec<_>>() {
        checked(0, child.wait_with_output().unwrap());
    }
    assert_eq!(sandbox.stored().len(), 3);
    assert!(column(&sandbox, "path").iter().all(|path| Libc::locate(path).is_ok()));
}

#[test]
fn run_takes_names_globs_and_sources() {
    let sandbox = Sandbox::new();
    ["9", "10", "11"]
        .iter()
        .for_each(|n| sandbox.write(&format!("{n}.deb"), deb("libc6", &format!("2.36-{n}"), &root(n))));
    sandbox.expect(0, "libc add 10.deb --name v-a");
    sandbox.expect(0, "libc add 9.deb --name v-b");
    let records = sandbox.records(
        0,
        "run mutex-contend --engine stress --elision off --rounds 200 --json --libc v-* --libc 11.deb",
    );
    let cells = records.iter().filter(|record| record["type"] == "cell");
    assert_eq!(cells.map(|cell| cell["libc"]["name"].clone()).collect::<Vec<_>>(), ["v-b", "v-a", "11.deb"]);
    assert_says(&sandbox.expect(2, "run --libc v-aa"), "did you mean `v-a`");
    assert_says(&sandbox.expect(2, "run --libc w-*"), "the store holds");
}

#[test]
fn a_damaged_or_newer_entry_is_reported_and_can_be_mended() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tar", tar(&root("a")));
    sandbox.expect(0, "libc add a.tar --name a");
    sandbox.write("home/libcs/a/lib/libc.so.6", fs::read(Libc::host().unwrap().main_library()).unwrap());
    assert_says(&sandbox.expect(2, "run --libc a"), "its files have changed");
    assert_says(&sandbox.expect(0, "libc add a.tar --name a"), "replaced a");
    sandbox.write("home/libcs/a/manifest.json", r#"{"format":2}"#);
    assert_says(&sandbox.expect(0, "libc list"), "format 2");
    sandbox.expect(0, "libc remove a");
}

/// Answers one request on loopback with `response`, and returns the address.
fn serve(response: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        let _ = stream.write_all(&response);
    });
    address
}

#[test]
fn a_url_is_downloaded_whole_or_refused() {
    let (sandbox, body) = (Sandbox::new(), deb("libc6", "2.36-1", &root("")));
    let response =
        [format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).into_bytes(), body].concat();
    let add = |status, response: &[u8], more| {
        sandbox.expect(status, &format!("libc add http://{}/a?key=hush{more}", serve(response.into())))
    };
    let missing = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
    for (response, cause) in [(&missing[..], "404"), (&response[..response.len() / 2], "truncated")] {
        let said = add(2, response, "");
        assert!(said.contains(cause) && !said.contains("hush"), "{said}");
    }
    assert_says(&add(2, &response, " --max-size 1k"), "limit");
    assert!(sandbox.stored().is_empty());
    assert!(!(add(0, &response, "") + &sandbox.expect(0, "libc list")).contains("hush"));
    assert_eq!(sandbox.stored().len(), 1);
}

#[test]
fn a_proxy_is_chosen_by_the_scheme_and_gets_its_password_decoded() {
    let sandbox = Sandbox::new();
    let add = |variables: &[(&str, &str)]| {
        let server = serve(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n".into());
        let mut command = sandbox.command(&format!("libc add http://{server}/a"));
        for name in ["all_proxy", "http_proxy", "https_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        crate::sandbox::checked(2, command.envs(variables.iter().copied()).output().unwrap())
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://me:a%40b@{}", listener.local_addr().unwrap());
    let request = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).collect::<String>()
    });
    assert_says(&add(&[("https_proxy", &proxy)]), "404");
    assert_says(&add(&[("http_proxy", &proxy), ("no_proxy", "example.invalid, 127.0.0.1")]), "404");
    assert!(!add(&[("http_proxy", &proxy)]).contains("a%40b"));
    let request = request.join().unwrap();
    // Most proxies allow CONNECT only to the port of https.
    assert!(request.starts_with("GET http://127.0.0.1:"), "{request}");
    // This is "me:a@b".
    assert_says(&request, "Basic bWU6YUBi");
}

#[test]
fn a_long_zstd_window_is_read() {
    let (sandbox, mut encoder) = (Sandbox::new(), zstd::Encoder::new(Vec::new(), 1).unwrap());
    encoder.window_log(28).unwrap();
    encoder.write_all(&crate::packages::tar(&root(""))).unwrap();
    sandbox.write("long.tar.zst", encoder.finish().unwrap());
    sandbox.expect(0, "libc add long.tar.zst");
    assert_eq!(sandbox.stored().len(), 1);
}

mod apt {
    use super::*;

    #[test]
    #[ignore = "needs apt-get"]
    fn apt_fetches_from_the_configured_mirror_without_touching_its_state() {
        let (sandbox, package) = (Sandbox::new(), deb("libc6", "2.36-7", &root("next")));
        let arch = lockrattle::libc::Arch::HOST.debian_name();
        let digest: String =
            <sha2::Sha256 as sha2::Digest>::digest(&package).iter().map(|b| format!("{b:02x}")).collect();
        let size = package.len();
        let index = format!(
            "Package: libc6\nVersion: 2.36-7\nArchitecture: {arch}\nFilename: p.deb\nSize: {size}\nSHA256: {digest}\n"
        );
        sandbox.write(&format!("mirror/dists/next/main/binary-{arch}/Packages"), index);
        sandbox.write("mirror/p.deb", package);
        let at = |name| sandbox.path(name).display().to_string();
        sandbox
            .write("etc/sources.list", format!("# Ours\ndeb [trusted=yes] copy:{} now main\n", at("mirror")));
        let hook = format!("APT::Update::Post-Invoke {{\"touch {}\";}};", at("state/hook"));
        sandbox.write(
            "apt.conf",
            format!("Dir::Etc \"{}\"; Dir::State::lists \"{}\"; {hook}\n", at("etc"), at("state")),
        );
        fs::create_dir(sandbox.path("state")).unwrap();

        let add = |status, source| {
            checked(
                status,
                sandbox
                    .command(&format!("libc add {source}"))
                    .env("APT_CONFIG", at("apt.conf"))
                    .output()
                    .unwrap(),
            )
        };
        assert_says(&add(2, "apt:next/libc6=2.36-6"), "2.36-6");
        add(0, "apt:next/libc6=2.36-7");
        assert_eq!(column(&sandbox, "full_version"), ["2.36-7"]);
        assert_eq!(fs::read_dir(sandbox.path("state")).unwrap().count(), 0);
    }
}

#[test]
fn the_json_list_keeps_a_source_that_a_terminal_must_not_see() {
    let sandbox = Sandbox::new();
    sandbox.copy_host_libc("odd\u{202e}name");
    sandbox.expect(0, "libc add odd\u{202e}name");
    assert_eq!(sandbox.stored()[0]["source"], "odd\u{202e}name");
}
