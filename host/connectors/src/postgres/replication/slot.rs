//! The replication slot, in which the server keeps the changes that no complete checkpoint has yet.

use serde::{Deserialize, Serialize};
use wasmill_core::retry::Failure;

use super::pgoutput::Lsn;
use super::spec::{Spec, refusal};
use crate::postgres::server::Session;

const SLOT: &str = "\
    SELECT coalesce(plugin = 'pgoutput' AND database = current_database(), false), \
           coalesce(wal_status = 'lost', false), active_pid, confirmed_flush_lsn::text \
    FROM pg_replication_slots WHERE slot_name = $1::name";
const SERVER: &str = "\
    SELECT current_setting('server_version_num')::int, current_setting('wal_level'), \
           current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots WHERE NOT temporary)";

/// Where a source is in the stream. Checkpoints store it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The id of the database cluster.
    pub system: u64,
    /// The version of the catalog at the last snapshot.
    pub catalog: u64,
    /// The transactions that commit before this have been read.
    pub lsn: Lsn,
    /// How many changes have been read of the transaction that commits there.
    pub changes: u64,
}

/// Refuses a server that cannot replicate. `needs_slot` says whether the source is about to create one.
pub fn check_server(session: &Session, needs_slot: bool) -> Result<(), Failure> {
    let Some(row) = session.query(SERVER, &[])?.pop() else { return Ok(()) };
    let level: &str = row.get(1);
    Err(refusal(if row.get::<_, i32>(0) < 150_000 {
        "following a table needs PostgreSQL 15 or later".to_owned()
    } else if level != "logical" {
        format!("its `wal_level` is `{level}`; run `ALTER SYSTEM SET wal_level = logical`, and restart it")
    } else if needs_slot && !row.get::<_, bool>(2) {
        "all its replication slots are taken; drop one that is not needed, or raise `max_replication_slots`"
            .to_owned()
    } else {
        return Ok(());
    }))
}

/// A slot as the server has it.
pub struct Slot {
    /// Whether the server has given up the changes that it held.
    pub is_lost: bool,
    /// The server's process that is using it.
    pub user: Option<i32>,
    /// What it has been told to forget. There is none while it is being created.
    pub confirmed: Option<Lsn>,
}

impl Slot {
    /// The source's slot, if it lasts and exists.
    pub fn find(session: &Session, spec: &Spec) -> Result<Option<Self>, Failure> {
        let Some(row) = session.query(SLOT, &[&spec.slot])?.pop().filter(|_| !spec.is_temporary) else {
            return Ok(None);
        };
        if !row.get::<_, bool>(0) {
            let why = format!(
                "the slot `{}` is of another database or plugin; give `slot` another name",
                spec.slot
            );
            return Err(refusal(why));
        }
        let confirmed = row.get::<_, Option<&str>>(3).map(str::parse).transpose()?;
        Ok(Some(Self { is_lost: row.get(1), user: row.get(2), confirmed }))
    }
}

impl Position {
    /// Refuses to go on from here unless the slot has all that follows. `system` and `end` are the server's.
    pub fn check(self, session: &Session, spec: &Spec, (system, end): (u64, Lsn)) -> Result<(), Failure> {
        let name = &spec.slot;
        let why = match Slot::find(session, spec)? {
            _ if system != self.system => "it is another server than the checkpoint's".to_owned(),
            None => format!("the slot `{name}` has been dropped"),
            Some(Slot { is_lost: true, .. }) => {
                format!(
                    "the server has invalidated the slot `{name}`, as `max_slot_wal_keep_size` makes it do"
                )
            }
            Some(Slot { confirmed, .. }) if confirmed.is_none_or(|confirmed| confirmed > self.lsn) => {
                format!(
                    "the slot `{name}` has been created anew, or read past the checkpoint's position {}",
                    self.lsn
                )
            }
            Some(_) if end < self.lsn => {
                format!("its log ends at {end}, before the checkpoint's {}", self.lsn)
            }
            Some(_) => return Ok(()),
        };
        Err(spec.gap(&why))
    }
}
