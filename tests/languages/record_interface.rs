//! The record interface, with no SDK.

crate::suite::tests!(wasmill_tests::guest("suite-record-interface"));
