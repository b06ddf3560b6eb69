//! What the page shows belongs to the name above it, and can be read.

use rustix::process::Signal;
use wasmill_tests::{Browser, Client, Project, json, to_lines, wait_until};

use crate::{ERRORS, feeding, node, page_of, select_text, serve, tallies};

const ARROW_DOWN: &str = "\u{e015}";
const ESCAPE: &str = "\u{e00c}";

/// The lowest contrast of any kind of badge, on the backgrounds of the page and of its panels.
const LEAST_CONTRAST: &str = "(() => {
    const canvas = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
    const luminance = (...layers) => {
        for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
        const linear = (value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const contrast = (kind, parent) => {
        const badge = parent.appendChild(Object.assign(document.createElement('span'), { className: `badge ${kind}` }));
        const { color, backgroundColor } = getComputedStyle(badge);
        const ratio = luminance(color) / luminance(getComputedStyle(parent).backgroundColor, backgroundColor);
        badge.remove();
        return Math.max(ratio, 1 / ratio);
    };
    const parents = [document.body, document.querySelector('section')];
    return Math.min(...['idle', 'reading', 'late', 'bad', 'cut'].flatMap((kind) => parents.map((it) => contrast(kind, it))));
})()";

fn look_up(browser: &Browser, key: &str) {
    browser.evaluate("document.getElementById('key').value = ''");
    browser.enter("#key", key);
}

fn long_name(number: usize) -> String {
    format!("payments_of_the_region_{number:02}")
}

#[test]
fn state_samples_and_errors_are_shown_under_their_own_names() {
    let project = tallies(0);
    let row = |k: &str| json!({ "id": 1, "t": 0, "k": k, "extra": 2 });
    project.append("in.jsonl", to_lines([row("rare"), row("rare"), row("rare")]));
    let pairs = "operators.pairs={ type = 'wasm', input = 'in', key = ['k', 'extra'], component = '1.wasm' }";
    let other_errors = ERRORS.replace("'tally.errors'", "['tally.errors', 'pairs.errors']");
    let (mut job, client) = serve(&project, &[pairs, &other_errors], 3);
    let browser = Browser::open(&format!("{}#node=tally", page_of(client)));

    look_up(&browser, " rare ");
    browser.sees("#state", "count 3");
    browser.sees("#state-of", "\"rare\" read at ");
    browser.sees("#state-of", " s ago");
    let mut fed = 0;
    feeding(&project, &mut fed, || {
        browser.sees("#keys button", "\"k");
        browser.sees("#sample", "\"by\"");
    });
    job.wait_until("all records are in", |_| node(client, "tally")["records_in"] == 3 + fed);
    select_text(&browser, "#state");
    browser.evaluate("document.querySelector('#keys button').click()");
    let hot = browser.evaluate("document.getElementById('key').value");
    browser.sees("#state-of", &format!("{} read at", hot.as_str().unwrap()));
    let stored = client.json(&format!("/api/state/tally.count/{}", hot.as_str().unwrap().trim_matches('"')));
    browser.sees("#state", &format!("count {}", stored["state"][0]["value"]));

    job.signal(Signal::STOP);
    look_up(&browser, "rare");
    browser.sees("#state-of", "rare waiting for the job");
    assert_eq!(browser.text("#state"), "");
    job.signal(Signal::CONT);
    browser.sees("#state", "count 3");

    for (panel, old) in [("#sample", "\"by\""), ("#node-figures", "Guest time"), ("#node-name", "tally")] {
        browser.press("#graph [data-node=tally]");
        browser.sees(panel, old);
        select_text(&browser, panel);
        browser.evaluate("document.querySelector('#graph [data-node=in]').click()");
        assert!(!browser.text(panel).contains(old), "{panel}");
    }

    browser.press("#graph [data-node=pairs]");
    look_up(&browser, "rare");
    browser.sees("#state", "JSON array, in the order [\"k\", \"extra\"]");
    look_up(&browser, "[\"rare\", 2]");
    browser.sees("#state", "count 3");

    browser.press("#graph [data-node=in]");
    let bad = |why: &str| {
        to_lines([
            json!({ "a": "x\u{202e}y", "act": { "panic": why }, "id": 1, "k": "a", "t": 0, "z": "z".repeat(5000) }),
        ])
    };
    wait_until("a long record is sampled", || {
        project.append("in.jsonl", bad("the first"));
        std::thread::sleep(std::time::Duration::from_millis(300));
        browser.text("#sample").contains("cut short, 5.0")
    });
    browser.sees("#sample", "x\\u202ey");
    browser.sees("#errors .record .cut", "cut short");
    assert!(!browser.text("body").contains('\u{202e}'));

    browser.press("#hold-errors");
    project.append("in.jsonl", bad("the second"));
    job.wait_until("the job has the error", |_| client.get("/api/errors").body.contains("the second"));
    let rounds = || {
        browser
            .evaluate(
                "performance.getEntriesByType('resource').filter(it => it.name.endsWith('errors')).length",
            )
            .as_u64()
    };
    browser.evaluate("performance.clearResourceTimings()");
    wait_until("the page has asked twice more", || rounds() >= Some(2));
    assert!(!browser.text("#errors").contains("the second"));
    browser.press("#hold-errors");
    browser.sees("#errors", "the second");

    for scheme in ["light", "dark"] {
        browser.prefer(scheme);
        let least = browser.evaluate(LEAST_CONTRAST);
        assert!(least.as_f64() >= Some(4.5), "{scheme}: {least}");
    }
}

#[test]
fn a_large_graph_is_legible_and_a_script_is_shown_beside_its_nodes() {
    let project = tallies(1);
    let filter = |number| {
        format!("operators.{}={{ type = 'filter', input = 'in', where = 'id >= 0' }}", long_name(number))
    };
    let filters = Vec::from_iter((0..21).map(filter));
    let (_job, client) = serve(&project, &Vec::from_iter(filters.iter().map(String::as_str)), 1);
    let browser = Browser::open(&page_of(client));
    let [first, second] = [7, 8].map(|number| format!("#graph [data-node={}]", long_name(number)));
    browser.sees(&first, &long_name(7));
    let boxes = "[...document.querySelectorAll('#graph .node')]";
    let is_whole = "it.title.startsWith(it.dataset.node) && it.querySelector('b').scrollWidth <= it.querySelector('b').clientWidth";
    assert_eq!(browser.evaluate(&format!("{boxes}.filter(it => {is_whole}).length")), 25);

    let has_focus =
        |selector: &str| browser.evaluate(&format!("document.activeElement.matches('{selector}')")) == true;
    browser.type_into(&first, ARROW_DOWN);
    assert!(has_focus("#graph [aria-pressed=true]") && !has_focus(&first));
    browser.press(&second);
    assert!(has_focus("#node-heading"));
    assert_eq!(browser.text("#node-name"), long_name(8));
    browser.type_into("#node-heading", ESCAPE);
    assert!(has_focus(&second));

    let project = Project::new("");
    let insert = "INSERT INTO totals\n  SELECT k, COUNT(*) FROM kept WHERE k <> '<b>it''s</b>' GROUP BY k";
    project.write(
        "job.sql",
        format!(
            "CREATE TABLE clicks (k STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '17');
             CREATE TABLE totals (k STRING, n BIGINT) -- hunter2
               WITH ('connector' = 'print', 'print-identifier' = /* a */ 'hunter2');
             CREATE VIEW kept AS SELECT DISTINCT k FROM clicks /*+ OPTIONS('fields.k.length' = '13') */;
             {insert};
             SELECT UPPER(k) FROM clicks;"
        ),
    );
    let mut job = project.start(&[Client::ANY_PORT]);
    let client = Client::of(&mut job);
    browser.go(&page_of(client));
    browser.sees(
        "#statements article:has([data-node=clicks])",
        "CREATE TABLE clicks (k STRING) WITH ('connector' = 'datagen'",
    );
    browser.sees("#statements article:has([data-node=result])", "SELECT UPPER(k)");
    browser.sees("#statements article:has([data-node^=totals-group])", insert);
    browser.press("#statements [data-node=totals-rows]");
    browser.sees("#node-statements", insert);
    assert!(!browser.text("#node-statements").contains("UPPER"));
    let status = client.json("/api/status");
    let statements = status["statements"].as_array().unwrap();
    for node in status["nodes"].as_array().unwrap() {
        assert!(
            statements.iter().any(|it| it["nodes"].as_array().unwrap().contains(&node["name"])),
            "{node}"
        );
    }
    for hidden in ["hunter2", "'17'", "'13'"] {
        assert!(!status["statements"].to_string().contains(hidden), "{}", status["statements"]);
    }
}
