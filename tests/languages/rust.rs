//! The Rust SDK.

crate::suite::tests!(wasmill_tests::guest("suite-rust"));
