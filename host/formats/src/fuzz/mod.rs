//! Seeded fuzzers for what is read from outside.

mod decoders;
mod times;
