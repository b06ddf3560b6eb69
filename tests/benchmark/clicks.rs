//! The input: an hour of a shop's clicks, in several forms.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;

pub const JSON: &str = "clicks.jsonl";
pub const GZIP: &str = "clicks.jsonl.gz";
/// The nested object is two columns here.
pub const CSV: &str = "clicks.csv";
/// JSON whose fields come in changing order, are missing, or change type.
pub const IRREGULAR: &str = "irregular.jsonl";

const COUNTRIES: [&str; 8] =
    ["Brasil", "Canada", "Deutschland", "España", "France", "India", "United States", "日本"];
const SECTIONS: [&str; 6] = ["books", "garden", "kitchen", "music", "outdoor-wear", "toys"];
const SYSTEMS: [&str; 5] = ["android", "ios", "linux", "macos", "windows"];
/// Each as a JSON string and as a CSV cell.
const SEARCHES: [(&str, &str); 8] = [
    (r#""running shoes""#, "running shoes"),
    (r#""gift ideas for a small garden""#, "gift ideas for a small garden"),
    (r#""lamp""#, "lamp"),
    (r#""pots, pans and lids""#, r#""pots, pans and lids""#),
    (r#""27\" monitor""#, r#""27"" monitor""#),
    (r#""caf\u00e9 table\\chair""#, r"café table\chair"),
    (r#""Größe 42 für Kinder""#, "Größe 42 für Kinder"),
    (r#""抹茶 セット 🍵""#, "抹茶 セット 🍵"),
];

struct Click {
    id: u64,
    event: u64,
    time: String,
    user: u64,
    country: &'static str,
    action: &'static str,
    page: String,
    amount: String,
    os: &'static str,
    version: u8,
    search: (&'static str, &'static str),
}

/// There are 600,000 pairs of user and country for 5 million clicks. One click in twenty repeats a recent
/// `event`. Times are up to two seconds out of order, but each user's are in order, so that SQL can
/// give the figures of `rolling`, which depend on the order of arrival.
fn clicks(records: u64) -> impl Iterator<Item = Click> {
    let mut rng = Rng::with_seed(1);
    let users = (records * 3 / 200).max(1);
    let mut events = 0;
    (0..records).map(move |id| {
        let is_repeat = events > 50 && rng.u8(..20) == 0;
        events += u64::from(!is_repeat);
        let event = if is_repeat { events - rng.u64(..50) } else { events };
        let user = rng.u64(..users);
        let delay = user * 7919 % 2000;
        let millis = 1_709_283_600_000 + id * 3_600_000 / records - delay;
        let cents = rng.u32(1..50_000);
        Click {
            id,
            event: Rng::with_seed(event).u64(..),
            time: format!("{:.3}", jiff::Timestamp::from_millisecond(millis as i64).unwrap()),
            user,
            country: rng.choice(COUNTRIES).unwrap(),
            action: if rng.u8(..10) == 0 { "buy" } else { "view" },
            page: format!("/shop/{}/{}", rng.choice(SECTIONS).unwrap(), rng.u32(..20_000)),
            amount: format!("{}.{:02}", cents / 100, cents % 100),
            os: rng.choice(SYSTEMS).unwrap(),
            version: rng.u8(8..20),
            search: rng.choice(SEARCHES).unwrap(),
        }
    })
}

impl Click {
    fn csv(&self) -> String {
        let Self { id, event, time, user, country, action, page, amount, os, version, search } = self;
        format!(
            "{id},e{event:016x},{time},u{user},{country},{action},{page},{amount},{os},{version},{}",
            search.1
        )
    }

    fn members(&self) -> Vec<String> {
        vec![
            format!(r#""id":{}"#, self.id),
            format!(r#""event":"e{:016x}""#, self.event),
            format!(r#""ts":"{}""#, self.time),
            format!(r#""user_id":"u{}""#, self.user),
            format!(r#""country":"{}""#, self.country),
            format!(r#""action":"{}""#, self.action),
            format!(r#""page":"{}""#, self.page),
            format!(r#""amount":{}"#, self.amount),
            format!(r#""device":{{"os":"{}","version":{}}}"#, self.os, self.version),
            format!(r#""search":{}"#, self.search.0),
        ]
    }

    /// Only the time and the window's key are always there. Half of the records are shuffled.
    fn irregular_members(&self, rng: &mut Rng) -> Vec<String> {
        let mut members = self.members();
        let other_types = [
            (r#""id""#, format!(r#""{}""#, self.id)),
            (r#""amount""#, format!(r#""{}""#, self.amount)),
            (r#""amount""#, "null".to_owned()),
            (r#""device""#, format!(r#""{}""#, self.os)),
            (r#""search""#, format!("[{}]", self.search.0)),
        ];
        for (name, value) in other_types.into_iter().filter(|_| rng.u8(..10) == 0) {
            *members.iter_mut().find(|member| member.starts_with(name)).unwrap() = format!("{name}:{value}");
        }
        let is_required = |member: &str| member.starts_with(r#""ts""#) || member.starts_with(r#""country""#);
        members.retain(|member| is_required(member) || rng.u8(..10) > 0);
        if rng.bool() {
            rng.shuffle(&mut members);
        }
        members
    }
}

/// Writes the form of this `name` into `folder`, unless it is there already.
pub fn write(folder: &Path, name: &str, records: u64) {
    if folder.join(name).exists() {
        return;
    }
    let file = File::create(folder.join(name)).unwrap();
    let mut out = BufWriter::new(match name {
        GZIP => Box::new(GzEncoder::new(&file, Compression::default())) as Box<dyn Write>,
        _ => Box::new(&file),
    });
    if name == CSV {
        writeln!(out, "id,event,ts,user_id,country,action,page,amount,os,version,search").unwrap();
    }
    let mut rng = Rng::with_seed(2);
    for click in clicks(records) {
        match name {
            CSV => writeln!(out, "{}", click.csv()),
            IRREGULAR => writeln!(out, "{{{}}}", click.irregular_members(&mut rng).join(",")),
            _ => writeln!(out, "{{{}}}", click.members().join(",")),
        }
        .unwrap();
    }
    out.flush().unwrap();
    drop(out);
    // Otherwise the first run would compete with the writing of these pages.
    file.sync_all().unwrap();
}
