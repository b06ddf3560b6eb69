//! Tells a fault of the whole table from a fault of the record that the server has refused.
//!
//! The two have the same error codes. So the parts of the write that do not depend on the record are
//! examined alone, and if one of them fails, the job stops instead of setting every record aside.

use wasmill_core::retry::Failure;

use super::catalog::{list, quoted};
use super::mapping::{Mapping, given};
use super::server::{Refusal, Session};

/// The columns of the constraint or index `$3`, or the column `$4`, of the table `$2`, if that is the
/// table `$1` or a partition of it. An expression in an index has an empty name.
const VIOLATED_COLUMNS: &str = "\
    SELECT coalesce(a.attname::text, '') FROM ( \
        SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = to_regclass($2) AND conname = $3 \
        UNION SELECT unnest(i.indkey::int2[]) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid \
              WHERE i.indrelid = to_regclass($2) AND c.relname = $3 \
        UNION SELECT attnum FROM pg_attribute WHERE attrelid = to_regclass($2) AND attname = $4 \
    ) violated(number) \
    LEFT JOIN pg_attribute a ON a.attrelid = to_regclass($2) AND a.attnum = violated.number \
    WHERE to_regclass($2) = to_regclass($1) OR to_regclass($1) IN (SELECT pg_partition_ancestors(to_regclass($2)))";

/// `failure`, with which the write of `record` alone has failed, made fatal if the table is at fault.
pub fn blame(session: &Session, mapping: &Mapping, record: &[u8], failure: Failure) -> Failure {
    let Failure::Refused(cause) = &failure else { return failure };
    let Some(refusal) = cause.downcast_ref::<Refusal>() else { return failure };
    match mapping.read(record).and_then(|values| fault_of_table(session, mapping, &given(&values), refusal)) {
        Ok(None) => failure,
        Ok(Some(fault)) => {
            Failure::Fatal(failure.into_error().context(format!("no record is at fault: {fault}")))
        }
        Err(other) => other,
    }
}

/// `numbers` are those of the columns for which the record has fields.
fn fault_of_table(
    session: &Session,
    mapping: &Mapping,
    numbers: &[usize],
    Refusal { answer, statement, .. }: &Refusal,
) -> Result<Option<String>, Failure> {
    let is_refused = |statement: &str, values: &[&str]| match session.read(statement, values) {
        Err(Failure::Refused(_)) => Ok(true),
        outcome => outcome.map(|_| false),
    };
    if let Some((schema, table)) = answer.schema().zip(answer.table()) {
        let table = format!("{}.{}", quoted(schema), quoted(table));
        let [constraint, column] = [answer.constraint(), answer.column()].map(Option::unwrap_or_default);
        let rows = session.read(VIOLATED_COLUMNS, &[&mapping.relation.name, &table, constraint, column])?;
        let names: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
        let is_the_servers = |name: &&str| {
            let mut columns =
                mapping.left_out(numbers).filter(|column| column.is_serial).chain(&mapping.unmapped);
            columns.any(|column| column.name == *name && !column.is_computed)
        };
        if !names.is_empty() {
            let columns = list(names.iter().map(|name| format!("`{name}`")));
            let fault =
                format!("the table fills {columns} itself, so mend its default or sequence, or `columns`");
            return Ok(names.iter().all(is_the_servers).then_some(fault));
        }
    }
    if let Some(statement) = statement
        && is_refused(statement, &["[]"])?
    {
        return Ok(Some("the table refuses even a statement with no rows".to_owned()));
    }
    for column in mapping.left_out(numbers) {
        if let Some(default) = &column.default
            && is_refused(&format!("SELECT ({default})::{} IS NULL", column.full_type), &[])?
        {
            return Ok(Some(format!("the default of the column `{}` fails", column.name)));
        }
    }
    Ok(None)
}
