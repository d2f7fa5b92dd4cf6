//! What a description may look like, and how a bad one is refused.

use crate::{OWN, describe, own_lock};

const DRY_RUN: &str = "run --lock own.toml --dry-run";

#[test]
fn a_bad_description_is_refused_with_its_line_and_the_cause() {
    let scratch = own_lock("");
    let long = format!("'{}'", "x".repeat(600));
    for (right, wrong, line, cause) in [
        ("'own_unlock'", "'own_unlok'", 6, "exports no `own_unlok`; did you mean `own_unlock`?"),
        ("'own_unlock'", "'pthread_mutex_unlock'", 6, "exports no `pthread_mutex_unlock`"),
        ("'own_unlock'", "'syscall'", 6, "exports no `syscall`"),
        ("'own_unlock'", "'own_variable'", 6, "is a variable"),
        ("'own_unlock'", "'own_unlock()'", 6, "the function's symbol alone"),
        ("'own_unlock'", "''", 6, "the function's symbol alone"),
        ("'own_unlock'", &long, 6, "1 to 511 characters"),
        ("'own_unlock'", "own_unlock", 6, "text needs quotes"),
        ("'own_unlock'", "{ success = 'zero' }", 6, "it has no `name`"),
        ("'own_unlock'", "{ name = 'own_unlock', success = 'true' }", 6, "can only be \"zero\""),
        ("'own_unlock'", "{ name = 'own_unlock', args = [1] }", 6, "unknown key \"args\""),
        ("library = 'own.so'", "", 3, "(host) exports no `own_init`"),
        ("trylock =", "try_lock =", 5, "did you mean `trylock`?"),
        ("read-unlock =", "read_lock =", 9, "says this already"),
        ("read-unlock =", "# ", 7, "needs a `read-unlock` too"),
        ("unlock = 'own_unlock'", "", 1, "has no `unlock`"),
        ("{ name = 'own_try', success = 'true' }", "'own_try'", 5, "say what it returns"),
        ("success = 'true'", "success = 'non-zero'", 5, "did you mean `nonzero`?"),
        ("[7, -2]", "[1, 2, 3, 4]", 3, "at most 3"),
        ("[7, -2]", "['mtx_plain']", 3, "mtx_plain"),
        ("size = 256", "", 1, "has no `size`"),
        ("256", "0", 2, "from 1 to 2048 bytes, not 0"),
        ("256", "-8", 2, "from 1 to 2048 bytes, not -8"),
        ("256", "1e99", 2, "from 1 to 2048 bytes"),
        ("256", "4294967552", 2, "from 1 to 2048 bytes"),
        ("256", "20\nalign = 8", 2, "no type aligned to 8 bytes has the size 20"),
        ("256", "48\nalign = 24", 3, "24 is no power of two"),
        ("256", "256\nalign = 256", 3, "from 1 to 128 bytes"),
        ("256", "256\nformat = 2\nfuture = 1", 3, "format is 2"),
        ("'own.so'", "'libnowhere.so.1'", 1, "no shared library libnowhere.so.1"),
        ("'own.so'", "'./own.toml'", 1, "not an ELF file"),
    ] {
        describe(&scratch, OWN.replacen(right, wrong, 1));
        scratch.lockrattle(DRY_RUN).exits(2).says(&format!("own.toml, line {line}: ")).says(cause);
    }
    scratch
        .lockrattle("run --lock absent.toml")
        .exits(2)
        .says("cannot read the lock description absent.toml");
}

#[test]
fn it_may_be_written_in_any_of_the_usual_ways() {
    let scratch = own_lock("");
    let utf16: Vec<u8> = format!("\u{feff}{OWN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_table = OWN.replace("trylock = { name = 'own_try', success = 'true' }\n", "")
        + "[trylock]\nname = 'own_try'\nsuccess = true";
    let texts = [
        format!("\u{feff}{}", OWN.replace('\n', "\r\n")),
        OWN.replace("read-", "read_").replace("256", "0x100").replace("'zero'", "0"),
        OWN.replace("[7, -2]", "[]"),
        OWN.replace("[7, -2]", "7"),
        as_table,
    ];
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        describe(&scratch, text);
        scratch.lockrattle(DRY_RUN).exits(0);
    }
}
