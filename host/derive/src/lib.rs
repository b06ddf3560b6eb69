//! Derives the reading and the JSON Schema of a manifest's settings from one struct or enum.
