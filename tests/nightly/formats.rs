//! JUnit, Markdown and HTML, as other parsers read them. scripts/check-reports adds a browser and the schema.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::common::{Ran, Scratch};
use crate::written::{Written, cell, fail, pass};
use crate::{read, write};

struct Outputs {
    ran: Ran,
    html: String,
    junit: String,
    markdown: String,
}

fn outputs(results: impl AsRef<[u8]>, baseline: &Written) -> Outputs {
    let scratch = Scratch::new();
    write(&scratch, "tonight/results.jsonl", results);
    write(&scratch, "old.jsonl", baseline.text());
    let ran = scratch
        .lockrattle("report tonight --baseline old.jsonl --html o/r.html --junit o/r.xml --markdown o/r.md");
    let [html, junit, markdown] = ["o/r.html", "o/r.xml", "o/r.md"].map(|name| read(&scratch, name));
    Outputs { ran: ran.exits(1), html, junit, markdown }
}

#[test]
fn junit_is_red_only_for_new_findings_and_gaps() {
    let cells = [
        fail("new", "crash"),
        fail("old", "crash"),
        pass("good"),
        cell("odd", "inconclusive"),
        cell("other", "skip"),
        pass("lost"),
    ];
    let mut tonight = Written::on(2, cells).shard(1, 2);
    tonight.cells.pop();
    let junit = outputs(tonight.text(), &Written::on(1, [fail("old", "crash")])).junit;
    let document = roxmltree::Document::parse(&junit).unwrap();
    let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
    let mut results: Vec<_> = named("testcase")
        .map(|case| {
            (
                case.attribute("classname").unwrap(),
                case.first_element_child().map(|child| child.tag_name().name()),
            )
        })
        .collect();
    results.sort();
    let expected = [
        ("lockrattle.good", None),
        ("lockrattle.lost", Some("error")),
        ("lockrattle.missing", Some("error")),
        ("lockrattle.new", Some("failure")),
        ("lockrattle.odd", Some("error")),
        ("lockrattle.old", Some("skipped")),
        ("lockrattle.other", Some("skipped")),
    ];
    assert_eq!(results, expected);
    let allowed_on_the_root = ["name", "time", "tests", "failures", "errors"];
    assert!(document.root_element().attributes().all(|found| allowed_on_the_root.contains(&found.name())));
    let suite = named("testsuite").next().unwrap();
    assert_eq!(
        ["tests", "failures", "errors", "skipped"].map(|name| suite.attribute(name).unwrap()),
        ["6", "1", "2", "2"]
    );
    assert!(
        named("failure").next().unwrap().text().unwrap().contains("lockrattle replay tonight/again.json")
    );
}

const MARKUP: &str = "<img src=x>&lt;\"']]></pre>```|*b*_i_[l](u)![p](u)~~s~~";

#[test]
fn hostile_text_stays_text_everywhere() {
    let text = format!("{MARKUP}\u{1b}[2J\r\0\u{9b}\u{202e}\u{ffff}BADBYTE\n\n::error::\n# h");
    let mut failed = fail(&text, "crash");
    for field in ["reason", "rerun", "coverage"] {
        failed[field] = text.as_str().into();
    }
    (failed["libc"]["name"], failed["libc"]["version"]) = (json!(text), json!(text));
    (failed["preload"], failed["notes"], failed["env"]) =
        (json!([text]), json!([text]), json!({&text: text}));
    failed["expected"] = json!([{"reason": text, "kind": ["hang"]}]);
    failed["findings"] = json!([{
        "kind": "crash", "message": text, "function": text, "replay": text, "output": text, "hints": [text],
        "files": [text], "found": text, "stacks": [{"title": text, "frames": [text]}],
        "timeline": {"threads": [text], "events": [{"thread": 0, "depth": 0, "text": text, "remark": text}]},
    }]);
    let mut broken = cell("b", "error");
    (broken["reason"], broken["program"]) = (json!(text), json!([text]));
    let run = Written::on(2, [failed, broken])
        .host("name", &text)
        .host("cpu", &text)
        .with("plan", text.as_str())
        .with("night", text.as_str());
    let bytes = run.text().split("BADBYTE").map(str::as_bytes).collect::<Vec<_>>().join(&0xff);
    let Outputs { ran, html, junit, markdown } = outputs(bytes, &Written::on(1, []));

    for output in [&ran.stdout, &html, &junit, &markdown] {
        assert!(!output.contains(|c: char| (c.is_control() && c != '\n') || "\u{202e}\u{ffff}".contains(c)));
        assert!(output.contains("u{1b}") && output.contains('\u{fffd}'));
    }
    assert!(ran.stdout.contains(MARKUP) && !ran.stdout.contains("\n::error"), "{}", ran.stdout);
    assert!(!html.contains("<img") && html.contains("&lt;img src=x&gt;&amp;lt;"));

    let document = roxmltree::Document::parse(&junit).unwrap();
    let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(
        failure.text().unwrap().contains(MARKUP) && failure.attribute("message").unwrap().contains(MARKUP)
    );

    let (mut shown, mut raw, mut headings, mut table_cells) = (String::new(), String::new(), 0, 0);
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Text(text) => shown += &text,
            Event::Html(text) => raw += &text,
            Event::Start(Tag::Heading { .. }) => headings += 1,
            Event::Start(Tag::TableCell) => table_cells += 1,
            Event::Start(Tag::Paragraph | Tag::Strong | Tag::List(_) | Tag::Item | Tag::HtmlBlock)
            | Event::End(_) => {}
            Event::Start(Tag::Table(_) | Tag::TableHead | Tag::TableRow) => {}
            other => panic!("{other:?} in\n{markdown}"),
        }
    }
    let own_tags = ["<pre>", "</pre>", "<details>", "</details>", "<summary>", "</summary>"];
    assert!(!own_tags.iter().fold(raw, |raw, tag| raw.replace(tag, "")).contains('<'));
    assert!(shown.contains(MARKUP));
    assert_eq!((headings, table_cells), (1, 9));
}

#[test]
fn a_summary_of_thousands_of_failures_fits_in_a_job_summary() {
    let failures = (0..3000).map(|index| {
        let mut cell = fail(&format!("workload-{index}"), "crash");
        cell["findings"][0]["output"] = "<\n".repeat(if index < 40 { 10_000 } else { 1 }).into();
        cell["libc"]["name"] = format!("libc-{index}").into();
        cell
    });
    let Outputs { html, markdown, .. } = outputs(Written::on(2, failures).text(), &Written::on(1, []));
    assert!(markdown.len() < 1 << 20 && markdown.contains("3,000 new failures"));
    // With a square for every pair there would be nine million.
    assert!(html.matches("<td").count() < 10_000);
}

#[test]
fn every_link_of_the_page_leads_to_a_cell_on_it() {
    let html = outputs(Written::on(2, [fail("a", "crash"), pass("b")]).text(), &Written::on(1, [])).html;
    let targets: Vec<&str> =
        html.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(targets.len() >= 3 && !html.contains("src=") && !html.contains("url("));
    for target in targets.into_iter().filter(|target| *target != "#closed") {
        assert!(html.contains(&format!("id=\"{}\"", target.strip_prefix('#').unwrap())), "{target}");
    }
}
