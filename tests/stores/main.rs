//! The sinks and lookups of PostgreSQL, Redis, Ignite and webhooks, against real servers.

mod append;
mod database;
mod deletes;
mod jobs;
mod keyspace;
mod lookup;
mod mistakes;
mod redis;
mod upsert;
mod webhook;
mod webhook_crashes;
mod webhook_pace;
