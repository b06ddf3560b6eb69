use wasmill_tests::{Browser, json, to_lines, wait_until};

use crate::findings::with_a_quiet_split;
use crate::{ERRORS, page_of, serve, tallies};

const MARKUP: &str = "<b id=injected>text</b>";

#[test]
fn the_page_shows_the_job_and_keeps_its_text_as_text() {
    let project = tallies(0);
    let name = format!("name={MARKUP}");
    let (job, client) = serve(&project, &[&with_a_quiet_split(&project)[..], &[ERRORS, &name]].concat(), 3);
    let address = page_of(client);
    let browser = Browser::open(&address);
    browser.sees("#name", MARKUP);
    browser.sees("#phase", "running");
    browser.sees("#findings .warning", "logs/b.jsonl of in holds the watermark back");
    assert_eq!(browser.evaluate("document.querySelectorAll('#graph .node').length"), 6);
    browser.sees("#graph text", "by k");
    browser.sees("#throughput .series", "");
    browser.sees("#lag .legend", "sums");
    browser.sees("#checkpoints .legend", "took");

    browser.press("#graph [data-node=in]");
    browser.sees("#splits tr:nth-child(2)", "logs/b.jsonlquiet");

    browser.press("#graph [data-node=tally]");
    browser.sees("#node-figures", "seen \"\\<b>");
    browser.press("[data-stream='tally.errors']");
    // Samples and hot keys are of what comes while someone looks.
    let marked = |act| json!({ "id": 1, "t": 7_200_000, "k": MARKUP, "act": act });
    let rows = to_lines([marked(json!({})), marked(json!({ "panic": MARKUP }))]);
    let shows = |id: &str| {
        browser.evaluate(&format!("document.getElementById('{id}').textContent.includes('{MARKUP}')"))
    };
    wait_until("the records show", || {
        project.append("logs/a.jsonl", &rows);
        std::thread::sleep(std::time::Duration::from_millis(500));
        shows("sample") == true && shows("keys") == true
    });
    browser.sees("#errors pre", &format!("{MARKUP}\n    at "));
    browser.enter("#key", "x");
    browser.sees("#state", "count 3");
    browser.press("#keys button");
    assert_eq!(browser.evaluate("document.getElementById('key').value"), format!("\"{MARKUP}\""));

    // A guest may set a timer for a time that no date can hold.
    let far_off = browser.evaluate("import('./format.js').then(format => [0, 9e15].map(format.instant))");
    assert_eq!(far_off, json!(["1970-01-01T00:00:00Z", "9000000000000000 ms"]));

    assert_eq!(browser.evaluate("document.getElementById('injected')"), json!(null));
    let loaded = browser.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)");
    assert!(
        loaded.as_array().unwrap().iter().all(|url| url.as_str().unwrap().starts_with(&address)),
        "{loaded}"
    );
    assert_eq!(browser.errors(), json!([]));

    job.terminate().succeeds();
    browser.sees("#phase", "stopped");
}
