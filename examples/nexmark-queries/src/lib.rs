//! Pairs each auction with its seller, whichever of the two comes first.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Context, ListState, Operator, Result, Setup, Side, ValueState, json};

#[derive(Clone, Serialize, Deserialize)]
struct Person {
    name: String,
    city: String,
    state: String,
}

#[derive(Deserialize)]
struct Auction {
    id: u64,
}

struct LocalItems {
    seller: ValueState<Person>,
    waiting: ListState<u64>,
}

fn emit(seller: &Person, auction: u64, cx: &Context) -> Result {
    cx.emit(&json!({"name": seller.name, "city": seller.city, "state": seller.state, "id": auction}))
}

impl Operator for LocalItems {
    type Input<'a> = Side<Person, Auction>;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { seller: setup.value("seller"), waiting: setup.list("waiting") })
    }

    fn on_record(&self, record: Side<Person, Auction>, cx: &Context) -> Result {
        match record {
            Side::Left(seller) => {
                self.waiting.iter(cx).try_for_each(|auction| emit(&seller, auction?, cx))?;
                self.waiting.clear(cx);
                self.seller.set(cx, seller);
                Ok(())
            }
            Side::Right(Auction { id }) => match self.seller.get(cx)? {
                Some(seller) => emit(&seller, id, cx),
                None => self.waiting.push(cx, &id),
            },
        }
    }
}

wasmill_sdk::export!(LocalItems);
