//! The Nexmark examples give the right rows.

mod events;
mod queries;

#[test]
fn each_query_gives_what_a_plain_computation_does() {
    let mut checked = 0;
    queries::run_all(120_000, wasmill_tests::Cost::of_test, |_, _, _| checked += 1);
    assert_eq!(checked, 8);
}
