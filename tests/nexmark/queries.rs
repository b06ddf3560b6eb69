//! Runs the queries of `examples/nexmark-queries`, and holds each to a plain computation.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::process::Command;

use nexmark::event::{Auction, Bid, Event, Person};
use wasmill_tests::{Cost, Digest, Project, json};

use crate::events;

const WINDOW: u64 = 10_000;
const SLIDE: u64 = 2_000;

#[derive(Default)]
struct Site {
    people: Vec<Person>,
    auctions: Vec<Auction>,
    bids: Vec<Bid>,
}

type Query = fn(&Site) -> Digest;

const QUERIES: [(&str, Query); 8] =
    [("q0", q0), ("q1", q1), ("q2", q2), ("q3", q3), ("q5", q5), ("q7", q7), ("q8", q8), ("q11", q11)];

/// Runs each query over `count` events. `report` gets its name, its rows and its cost.
pub fn run_all(count: u64, run: fn(Command) -> Cost, mut report: impl FnMut(&str, u64, Cost)) {
    let project = Project::example("nexmark-queries");
    let mut site = Site::default();
    let kept = events::generate(count).inspect(|event| match event.clone() {
        Event::Person(person) => site.people.push(person),
        Event::Auction(auction) => site.auctions.push(auction),
        Event::Bid(bid) => site.bids.push(bid),
    });
    events::write(kept, File::create(project.path("events.jsonl")).unwrap()).unwrap();
    for (name, query) in QUERIES {
        let manifest = format!("{name}.toml");
        project.wasmill(&["check", &manifest]).succeeds();
        let cost = run(project.command(&["run", &manifest, "--set", "parallelism=2"]));
        let found = Digest::of_folder(&project, &format!("out/{name}"));
        let expected = query(&site);
        assert!(expected.rows > 0, "{name} has no result to check");
        assert_eq!(found, expected, "{name}");
        report(name, found.rows, cost);
    }
}

fn with_price(site: &Site, price: impl Fn(usize) -> wasmill_tests::Value) -> Digest {
    let row = |bid: &Bid| {
        let Bid { auction, bidder, date_time, extra, .. } = bid;
        json!({"auction": auction, "bidder": bidder, "price": price(bid.price), "date_time": date_time, "extra": extra})
    };
    site.bids.iter().map(row).collect()
}

fn q0(site: &Site) -> Digest {
    with_price(site, |price| json!(price))
}

fn q1(site: &Site) -> Digest {
    with_price(site, |price| json!((price * 908) as f64 / 1000.0))
}

fn q2(site: &Site) -> Digest {
    let chosen = site.bids.iter().filter(|bid| bid.auction % 123 == 0);
    chosen.map(|bid| json!({"auction": bid.auction, "price": bid.price})).collect()
}

fn q3(site: &Site) -> Digest {
    let local = site.people.iter().filter(|person| ["or", "id", "ca"].contains(&&*person.state));
    let sellers: HashMap<_, _> = local.map(|person| (person.id, person)).collect();
    let row = |auction: &Auction| {
        let Person { name, city, state, .. } = sellers.get(&auction.seller)?;
        Some(json!({"name": name, "city": city, "state": state, "id": auction.id}))
    };
    site.auctions.iter().filter(|auction| auction.category == 10).filter_map(row).collect()
}

fn q5(site: &Site) -> Digest {
    let mut windows = BTreeMap::<u64, HashMap<usize, u64>>::new();
    for bid in &site.bids {
        for step in 1..=WINDOW / SLIDE {
            *windows
                .entry((bid.date_time / SLIDE + step) * SLIDE)
                .or_default()
                .entry(bid.auction)
                .or_default() += 1;
        }
    }
    let hottest = |(end, counts): (u64, HashMap<usize, u64>)| {
        let most = counts.values().copied().max();
        let hottest = counts.into_iter().filter(move |&(_, num)| Some(num) == most);
        hottest.map(move |(auction, num)| json!({"auction": auction, "num": num, "window_end": end}))
    };
    windows.into_iter().flat_map(hottest).collect()
}

fn q7(site: &Site) -> Digest {
    let windows = site.bids.chunk_by(|a, b| a.date_time / WINDOW == b.date_time / WINDOW);
    let winners = windows.flat_map(|bids| {
        let highest = bids.iter().map(|bid| bid.price).max();
        bids.iter().filter(move |bid| Some(bid.price) == highest)
    });
    let row = |Bid { auction, bidder, price, date_time, .. }: &Bid| json!({"auction": auction, "bidder": bidder, "price": price, "date_time": date_time});
    winners.map(row).collect()
}

fn q8(site: &Site) -> Digest {
    let start = |time: u64| time / WINDOW * WINDOW;
    let sellers: HashSet<_> =
        site.auctions.iter().map(|auction| (auction.seller, start(auction.date_time))).collect();
    let new = site.people.iter().filter(|person| sellers.contains(&(person.id, start(person.date_time))));
    new.map(|person| json!({"id": person.id, "name": person.name, "window_start": start(person.date_time)}))
        .collect()
}

fn q11(site: &Site) -> Digest {
    let mut bids: Vec<_> = site.bids.iter().map(|bid| (bid.bidder, bid.date_time)).collect();
    bids.sort_unstable();
    let row = |session: &[(usize, u64)]| {
        let ((bidder, first), (_, last)) = (session[0], session[session.len() - 1]);
        json!({"bidder": bidder, "window_start": first, "window_end": last + WINDOW, "bids": session.len()})
    };
    bids.chunk_by(|a, b| a.0 == b.0 && b.1 <= a.1 + WINDOW).map(row).collect()
}
