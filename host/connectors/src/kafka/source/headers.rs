//! A message's headers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::Message;
use rdkafka::message::Headers;

/// A name and its value.
pub(super) type Header<'a> = (&'a str, Option<&'a [u8]>);

/// Each header in order, or why it cannot be read.
pub(super) fn headers(message: &impl Message) -> impl DoubleEndedIterator<Item = Result<Header<'_>, String>> {
    message.headers().into_iter().flat_map(|all| {
        (0..all.count()).map(move |index| {
            // The client panics at a name that is not UTF-8, and has no other way to the headers.
            let header = catch_unwind(AssertUnwindSafe(|| all.get(index)));
            header
                .map(|header| (header.key, header.value))
                .map_err(|_| "a header's name is not UTF-8".to_owned())
        })
    })
}

/// The value of the last header with this name, unless that is null.
pub(super) fn last_header<'a>(message: &'a impl Message, name: &str) -> Option<&'a [u8]> {
    headers(message).flatten().rfind(|(known, _)| *known == name)?.1
}
