//! The record interface, with no SDK.

crate::suite::tests!(without_sdk: wasmill_tests::guest("suite-record-interface"));
