//! The jobs, each as a manifest and as SQL.

use std::path::Path;

use crate::clicks::{CSV, GZIP, IRREGULAR, JSON};

/// DuckDB makes it of the JSON, with its default settings.
pub const PARQUET: &str = "clicks.parquet";

pub struct Job {
    pub name: &'static str,
    /// The form of the clicks that it reads.
    pub input: &'static str,
    /// The format that it writes, by a name that both engines know.
    pub format: &'static str,
    /// The body of the operator `job`, and any operators before it. A plain copy has none.
    operators: Option<&'static str>,
    /// A query of the view `clicks`.
    pub query: &'static str,
}

const fn job(name: &'static str, input: &'static str, operators: &'static str, query: &'static str) -> Job {
    Job { name, input, format: "jsonl", operators: Some(operators), query }
}

const WINDOW: &str = r#"
    type = "window"
    input = "clicks"
    key = "country"
    window = { type = "tumbling", size = "1m" }
    aggregate = { clicks = "count()", total = "sum(amount)" }"#;

const WINDOW_QUERY: &str = "
    SELECT country, date_trunc('minute', ts) AS window_start, window_start + INTERVAL 1 MINUTE AS window_end,
        count(*) AS clicks, sum(amount) AS total
    FROM clicks GROUP BY country, window_start";

pub const JOBS: [Job; 14] = [
    job("window-json", JSON, WINDOW, WINDOW_QUERY),
    job("window-parquet", PARQUET, WINDOW, WINDOW_QUERY),
    job("window-csv", CSV, WINDOW, WINDOW_QUERY),
    job("window-gzip", GZIP, WINDOW, WINDOW_QUERY),
    job(
        "window-irregular",
        IRREGULAR,
        r#"
        type = "window"
        input = "clicks"
        key = "country"
        window = { type = "tumbling", size = "1m" }
        aggregate = { clicks = "count()", total = "sum_decimal(amount)" }"#,
        WINDOW_QUERY,
    ),
    job(
        "distinct",
        JSON,
        r#"
        type = "window"
        input = "clicks"
        key = "country"
        window = { type = "tumbling", size = "1m" }
        aggregate = { users = "count_distinct(user_id)" }"#,
        "SELECT country, date_trunc('minute', ts) AS window_start, window_start + INTERVAL 1 MINUTE AS window_end,
            count(DISTINCT user_id) AS users
        FROM clicks GROUP BY country, window_start",
    ),
    job(
        "many-keys",
        JSON,
        r#"
        type = "window"
        input = "clicks"
        key = ["user_id", "country"]
        window = { type = "tumbling", size = "1h" }
        aggregate = { clicks = "count()", total = "sum(amount)" }"#,
        "SELECT user_id, country, date_trunc('hour', ts) AS window_start,
            window_start + INTERVAL 1 HOUR AS window_end, count(*) AS clicks, sum(amount) AS total
        FROM clicks GROUP BY user_id, country, window_start",
    ),
    job(
        "map",
        JSON,
        r#"
        type = "map"
        input = "clicks"
        keep = ["id", "ts", "user_id"]
        fields = { section = 'page.split("/")[2]', os = "device.os.upperAscii()", gross = "amount * 1.19 + 2" }"#,
        "SELECT id, ts, user_id, split_part(page, '/', 3) AS section, upper(device.os) AS os,
            amount * 1.19 + 2 AS gross
        FROM clicks",
    ),
    Job { name: "parquet", input: JSON, format: "parquet", operators: None, query: "FROM clicks" },
    job(
        "csv-filter",
        CSV,
        r#"
        type = "filter"
        input = "clicks"
        where = 'amount >= 100 && os != "linux"'"#,
        "FROM clicks WHERE amount >= 100 AND os != 'linux'",
    ),
    job(
        "dedupe",
        JSON,
        r#"
        type = "dedupe"
        input = "clicks"
        key = "event"
        within = "10m""#,
        "FROM clicks QUALIFY row_number() OVER (PARTITION BY event ORDER BY id) = 1",
    ),
    job(
        "sort",
        JSON,
        r#"
        type = "sort"
        input = "clicks""#,
        "FROM clicks ORDER BY ts",
    ),
    job(
        "rolling",
        JSON,
        r#"
        type = "rolling"
        input = "clicks"
        key = "user_id"
        bucket = "1m"
        aggregate.clicks_10m = { of = "count()", over = "10m" }
        aggregate.total_10m = { of = "sum(amount)", over = "10m" }"#,
        // The order is by bucket and then by arrival, and the frame starts nine buckets before the row's.
        "SELECT *, count(*) OVER recent AS clicks_10m, sum(amount) OVER recent AS total_10m
        FROM clicks
        WINDOW recent AS (
            PARTITION BY user_id ORDER BY ((epoch_ms(ts) // 60000) << 32) + id
            RANGE (9::BIGINT << 32) + id PRECEDING
        )",
    ),
    job(
        "join",
        JSON,
        r#"
        type = "join"
        left = "views"
        right = "buys"
        key = "user_id"
        interval = { lower = "0s", upper = "1m" }
        [operators.views]
        type = "filter"
        input = "clicks"
        where = 'action == "view"'
        [operators.buys]
        type = "filter"
        input = "clicks"
        where = 'action == "buy"'"#,
        r#"WITH read_once AS MATERIALIZED (FROM clicks)
        SELECT v AS "left", b AS "right"
        FROM read_once v JOIN read_once b
            ON v.user_id = b.user_id AND b.ts BETWEEN v.ts AND v.ts + INTERVAL 1 MINUTE
        WHERE v.action = 'view' AND b.action = 'buy'"#,
    ),
];

impl Job {
    /// A manifest that reads from `data` and writes to the folder `out`.
    pub fn manifest(&self, data: &Path) -> String {
        let path = data.join(self.input);
        let format = self.format;
        let (last, operators) = match self.operators {
            Some(body) => ("job", format!("[operators.job]{body}")),
            None => ("clicks", String::new()),
        };
        format!(
            r#"
            parallelism = 2
            checkpoint = {{ dir = "checkpoints", interval = "1s" }}
            sources.clicks = {{ type = "file", path = {path:?}, time = {{ field = "ts", max_delay = "5s" }} }}
            sinks.out = {{ type = "file", input = "{last}", path = "out", format = "{format}" }}
            {operators}
            "#
        )
    }
}

/// SQL that declares the view `clicks` of the file `input` in `data`.
pub fn view(data: &Path, input: &str) -> String {
    let path = data.join(input).display().to_string().replace('\'', "''");
    if input == PARQUET {
        return format!("CREATE VIEW clicks AS FROM '{path}';");
    }
    let (reader, device) = match input {
        CSV => ("read_csv", "os: 'TEXT', version: 'INTEGER'"),
        IRREGULAR => ("read_json", "device: 'JSON'"),
        _ => ("read_json", "device: 'STRUCT(os TEXT, version INTEGER)'"),
    };
    let dialect = match input {
        CSV => r#"header = true, quote = '"', escape = '"'"#,
        _ => "format = 'newline_delimited'",
    };
    format!(
        "CREATE VIEW clicks AS FROM {reader}('{path}', auto_detect = false, {dialect}, columns = {{
            id: 'BIGINT', event: 'TEXT', ts: 'TIMESTAMP', user_id: 'TEXT', country: 'TEXT', action: 'TEXT',
            page: 'TEXT', amount: 'DECIMAL(9, 2)', {device}, search: 'TEXT'
        }});"
    )
}
