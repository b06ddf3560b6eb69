//! The sinks and lookups of PostgreSQL, Redis, Ignite, HBase, Hazelcast and HTTP, against real servers.

mod append;
mod changes;
mod changes_crashes;
mod database;
mod deletes;
mod environment;
mod faults;
mod following;
mod http_lookup;
mod http_sql;
mod http_stores;
mod jobs;
mod keyspace;
mod latency;
mod lookup;
mod mistakes;
mod proxy;
mod redis;
mod sql;
mod upsert;
mod values;
mod webhook;
mod webhook_concurrency;
mod webhook_crashes;
mod webhook_urls;
