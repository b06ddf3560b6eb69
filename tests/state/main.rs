//! State backends, checkpoint storage and `wasmill state`.

mod counting;
mod expiring;
mod inspect;
mod proxy;
mod rocksdb;
mod s3;

#[track_caller]
fn assert_levels_off(backend: &str) {
    let expiring::DiskUse { early, late } = expiring::disk_use(backend, 40);
    // The keys that are alive take 160 kB.
    assert!(early > 160_000 && 2 * late < 3 * early, "from {early} to {late} bytes");
}

#[test]
fn disk_use_levels_off_in_memory_when_keys_expire() {
    assert_levels_off("memory");
}

#[test]
fn disk_use_levels_off_on_rocksdb_when_keys_expire() {
    assert_levels_off("rocksdb");
}
