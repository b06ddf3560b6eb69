//! Maps and lists under random steps, which mix reads that were made ahead with the batch's own writes.

use std::collections::BTreeMap;

use wasmill_sdk::testing::{Harness, Record};
use wasmill_sdk::*;

struct Steps {
    map: MapState<u64, u64>,
    list: ListState<u64>,
    seen: Counter,
}

impl Operator for Steps {
    type Input<'a> = (u64, u64);

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { map: setup.map("map"), list: setup.list("list"), seen: setup.counter("seen") })
    }

    fn on_record(&self, (step, n): (u64, u64), cx: &Context) -> Result {
        self.seen.add(1);
        match step {
            0..30 => self.map.insert(cx, &n, &step),
            30..40 => self.map.remove(cx, &n),
            40..60 => self.list.push(cx, &n),
            60..80 => cx.emit(&self.map.get(cx, &n)?),
            80..85 => cx.emit(&self.map.iter(cx).collect::<Result<Vec<_>>>()?),
            85..90 => cx.emit(&self.map.iter_from(cx, &n)?.collect::<Result<Vec<_>>>()?),
            90..96 => cx.emit(&self.list.to_vec(cx)?),
            96..99 => cx.emit("taken back").and(Err("refused".into())),
            _ => {
                if n % 2 == 0 {
                    self.map.clear(cx)
                } else {
                    self.list.clear(cx)
                }
                Ok(())
            }
        }
    }
}

#[test]
fn they_agree_with_a_model() {
    let mut seed = 1_u64;
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    for (keys, most) in [(1, 3), (1, 200), (5, 4), (5, 200)] {
        let mut test = Harness::new::<Steps>().unwrap();
        let mut model = BTreeMap::<u64, (BTreeMap<u64, u64>, Vec<u64>)>::new();
        let mut good = 0;
        for _ in 0..30 {
            let mut records = Vec::new();
            let mut expected = Vec::new();
            for _ in 0..below(400) {
                let (key, step, n) = (below(keys), below(100), below(most));
                let (map, list) = model.entry(key).or_default();
                records.push(Record::new((step, n)).key(key));
                good += u32::from(!(96..99).contains(&step));
                match step {
                    0..30 => _ = map.insert(n, step),
                    30..40 => _ = map.remove(&n),
                    40..60 => list.push(n),
                    60..80 => expected.push(json!(map.get(&n))),
                    80..85 => expected.push(json!(Vec::from_iter(map.iter()))),
                    85..90 => expected.push(json!(Vec::from_iter(map.range(n..)))),
                    90..96 => expected.push(json!(list)),
                    96..99 => {}
                    _ if n % 2 == 0 => map.clear(),
                    _ => list.clear(),
                }
            }
            _ = test.send(records);
            assert_eq!(test.output(), expected);
        }
        assert_eq!(test.metric("seen"), Some(good.into()));
    }
}
