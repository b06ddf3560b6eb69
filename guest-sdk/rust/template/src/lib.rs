//! Counts the visits of each user.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Context, Key, Operator, Result, Setup, ValueState};

/// The fields of a record that the operator reads.
#[derive(Deserialize)]
struct View {
    page: String,
}

#[derive(Serialize)]
struct Visit<'a> {
    user: Key<'a>,
    page: String,
    visits: u64,
}

/// The manifest keys this operator by `user`, so each user has a state of their own.
struct Visits {
    visits: ValueState<u64>,
}

impl Operator for Visits {
    type Input<'a> = View;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { visits: setup.value("visits") })
    }

    fn on_record(&self, view: View, cx: &Context) -> Result {
        let visits = self.visits.get(cx)?.unwrap_or(0) + 1;
        self.visits.set(cx, visits);
        cx.emit(&Visit { user: cx.key(), page: view.page, visits })
    }
}

wasmill_sdk::export!(Visits);

/// `cargo test` runs these natively, with no Wasm build.
#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::Harness;

    #[test]
    fn counts_each_user_apart() -> Result {
        let mut test = Harness::new::<Visits>()?;
        for user in ["ada", "grace", "ada"] {
            test.record(user, 0, json!({"page": "/"}))?;
        }
        assert_eq!(test.output().last(), Some(&json!({"user": "ada", "page": "/", "visits": 2})));
        assert_eq!(test.state("visits", "grace"), json!(1));
        Ok(())
    }
}
