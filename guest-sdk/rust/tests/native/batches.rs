//! The method for a whole batch.

use wasmill_sdk::testing::{Harness, Record};
use wasmill_sdk::*;

use crate::{keyed, message};

struct Totals(ValueState<i64>);

impl BatchOperator for Totals {
    const FIELDS: &[&str] = &["n", "s", "note", "n"];

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.value("total")))
    }

    fn on_batch(&self, batch: &Batch) -> Result {
        let ns: Vec<i64> = batch.column("n")?;
        let totals = self.0.update_each(batch, |row, total| {
            *total += ns[row];
            *total
        })?;
        batch.emit(&[("key", &batch.keys()), ("s", &batch.texts("s")?), ("total", &totals)])?;
        for (row, note) in batch.column::<Option<String>>("note")?.into_iter().enumerate() {
            match note.as_deref() {
                Some("timer") => batch.row(row).set_timer(Timer::Event(1)),
                Some("short") => batch.emit(&[("none", &Vec::<u8>::new())])?,
                Some("other") => drop(batch.texts("other")?),
                Some(note) => batch.row(row).emit(note)?,
                None => {}
            }
        }
        Ok(())
    }
}

#[test]
fn its_output_is_in_the_order_of_the_rows_wherever_batches_end() {
    let records = [
        Record::new(json!({"n": 1, "s": "x", "note": "first"})).key("a"),
        Record::new(json!({"n": 2, "s": "\n"})).key(7),
        Record::new(json!({"n": 3, "s": ""})).key("a"),
    ];
    let expected = json!([
        {"key": "a", "s": "x", "total": 1},
        "first",
        {"key": 7, "s": "\n", "total": 2},
        {"key": "a", "s": "", "total": 4},
    ]);
    for size in 1..=3 {
        let mut test = Harness::new::<Totals>().unwrap();
        records.chunks(size).for_each(|batch| test.send(batch.to_vec()).unwrap());
        assert_eq!(json!(test.output()), expected);
    }
}

#[test]
fn a_bad_record_fails_alone_and_says_why() {
    for (record, reason) in [
        (json!({"n": 5}), "the record: missing field `s`"),
        (json!({"n": "5"}), "`n` in the record: invalid type: string \"5\", expected i64"),
        (json!({"n": 5, "s": "", "note": "short"}), "the column `none` has 0 values for 1 rows"),
        (json!({"n": 5, "s": "", "note": "other"}), "`other` is not among the operator's `FIELDS`"),
    ] {
        let mut test = Harness::new::<Totals>().unwrap();
        let good = json!({"n": 1, "s": ""});
        assert_eq!(message(test.send(keyed([good.clone(), record, good]))), reason);
        assert_eq!((test.output().len(), test.state("total", "k")), (2, json!(2)));
    }
}

#[test]
#[should_panic(expected = "`on_batch` cannot use timers")]
fn it_sets_no_timers() {
    drop(Harness::new::<Totals>().unwrap().record("k", 0, json!({"n": 1, "s": "", "note": "timer"})));
}
