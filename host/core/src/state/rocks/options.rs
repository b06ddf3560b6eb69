//! How the memory budget is divided, and how RocksDB is tuned.

use std::sync::Arc;

use anyhow::ensure;
use parking_lot::RwLock;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, CompactionDecision, DBCompactionStyle, DBCompressionType,
    InfoLogger, LogLevel, Options, SliceTransform, UniversalCompactOptions,
};

use super::codec;
use crate::limits::open_files;
use crate::state::Times;
use crate::state::keyed::CACHE_BYTES;

/// The files that are left to the rest of the process at the least.
const OTHER_FILES: usize = 64;
/// The files of an instance: six locks, logs and folders, and the tables that it gathers between compactions.
const LEAST_FILES: usize = 15;
/// The most files that the databases of a job keep open, unless they are too many for that.
const MOST_FILES: usize = 8192;

/// What one instance may use of the job's memory.
pub struct InstanceBudget {
    /// Bytes of cached cells.
    pub cells: usize,
    /// Bytes of cached timers, for each domain.
    pub timers: usize,
    /// Bytes that a window operator may cache, on top of the budget.
    pub windows: usize,
    /// Bytes of each of RocksDB's two write buffers.
    write_buffer: usize,
    open_files: usize,
    /// Blocks, indexes and filters. All instances share this cache.
    blocks: Cache,
}

impl InstanceBudget {
    /// The cache of blocks for a job with a `budget` of bytes.
    pub fn block_cache(budget: usize) -> Cache {
        Cache::new_lru_cache(budget / 100 * 30)
    }

    /// Refuses more `instances` than the process can keep open.
    pub fn check_open_files(instances: usize) -> anyhow::Result<()> {
        let needed = OTHER_FILES + LEAST_FILES * instances;
        let allowed = open_files();
        ensure!(
            needed <= allowed,
            "RocksDB needs {needed} open files for {instances} instances of keyed operators, and the hard limit is \
             {allowed}; raise it (`ulimit -Hn`, or `LimitNOFILE` under systemd), or lower `parallelism`"
        );
        Ok(())
    }

    /// An even share of what the cache of `blocks` leaves of the `budget`.
    pub fn new(budget: usize, instances: usize, blocks: Cache) -> Self {
        let percent = budget / 100 / instances.max(1);
        Self {
            cells: 38 * percent,
            timers: 6 * percent,
            windows: (15 * percent).min(CACHE_BYTES),
            write_buffer: 10 * percent,
            open_files: ((open_files() / 2).min(MOST_FILES) / instances.max(1)).max(20),
            blocks,
        }
    }

    /// The options of a database whose compactions drop what has expired by `now`.
    pub fn options(&self, now: Arc<RwLock<Times>>) -> Result<Options, rocksdb::Error> {
        // These have no setters. Every checkpoint copies the manifest, so it is kept short, and
        // working files are of no use after the job.
        let mut options = Options::default().get_options_from_string(
            "max_manifest_space_amp_pct=100;avoid_flush_during_shutdown=true;allow_fallocate=false",
        )?;
        options.set_max_manifest_file_size(16 << 10);
        options.create_if_missing(true);
        options.set_log_level(LogLevel::Fatal);
        // A log file would stay open.
        options.set_info_logger(InfoLogger::new_callback_logger(LogLevel::Fatal, |_, _| {}));
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        options.set_max_open_files(self.open_files as i32);
        // Each shard would keep a table open, whatever the limit.
        options.set_table_cache_num_shard_bits(0);
        options.set_max_file_opening_threads(1);
        options.set_max_background_jobs(4);
        options.set_avoid_unnecessary_blocking_io(true);

        options.set_write_buffer_size(self.write_buffer);
        options.set_max_write_buffer_number(2);
        options.set_memtable_prefix_bloom_ratio(0.03);
        options.set_memtable_whole_key_filtering(true);

        // Each file that compaction writes must be uploaded, and merging runs of like size rewrites
        // far fewer of them than levels do.
        let mut universal = UniversalCompactOptions::default();
        universal.set_max_size_amplification_percent(100);
        options.set_compaction_style(DBCompactionStyle::Universal);
        options.set_universal_compaction_options(&universal);
        options.set_level_zero_file_num_compaction_trigger(8);
        // From the first of these on, a flush waits for compaction to catch up, and with it a checkpoint.
        // RocksDB's own 20 runs pile up during any full compaction of a large database.
        options.set_level_zero_slowdown_writes_trigger(96);
        options.set_level_zero_stop_writes_trigger(128);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_compaction_readahead_size(256 << 10);
        options.set_compaction_filter("wasmill.expiry", move |_, _: &[u8], value: &[u8]| {
            let expires = codec::read_value(value).filter(|stored| stored.stamp.expiry.is_some());
            if expires.is_some_and(|stored| now.read().has_expired(stored.stamp)) {
                CompactionDecision::Remove
            } else {
                CompactionDecision::Keep
            }
        });

        options.set_prefix_extractor(SliceTransform::create(
            "wasmill.scan",
            |address| codec::scan_prefix(address).unwrap_or(address),
            Some(|address| codec::scan_prefix(address).is_some()),
        ));
        options.set_block_based_table_factory(&self.table_options());
        Ok(options)
    }

    /// Indexes and filters are read in parts through the cache, so they count against the budget.
    fn table_options(&self) -> BlockBasedOptions {
        let mut table = BlockBasedOptions::default();
        table.set_format_version(6);
        table.set_block_cache(&self.blocks);
        table.set_bloom_filter(10.0, false);
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_top_level_index_and_filter(true);
        table
    }
}
