//! Turns commands that were given by column into ordinary ones.

use wasmill_core::json::{self, parse_int};
use wasmill_core::operator::Reject;
use wasmill_core::values::{Item, Values};

use crate::command::{Code, Command};
use crate::imports::wit::columns::Column;
use crate::{column, map_key, packed};

const HEAD_BYTES: usize = 8;

/// The `heads`, `columns` and `names` of `columns.commands`.
pub struct Table {
    heads: Vec<u8>,
    /// The columns that are an operand each.
    plain: Vec<Values>,
    /// The members of the object that is the next operand, each with the text before its value.
    members: Vec<(Vec<u8>, Values)>,
}

fn misuse(why: &str) -> Reject {
    Reject::Bad(format!("it gave commands by column {why}"))
}

impl Table {
    pub fn new(heads: Vec<u8>, columns: Vec<Column>, names: &[String]) -> Result<Self, Reject> {
        if !heads.len().is_multiple_of(HEAD_BYTES) {
            return Err(misuse("whose `heads` end in the middle of one"));
        }
        let rows = heads.len() / HEAD_BYTES;
        let mut plain =
            columns.into_iter().map(|it| column::checked(it, rows)).collect::<Result<Vec<_>, _>>()?;
        let first_member =
            plain.len().checked_sub(names.len()).ok_or_else(|| misuse("with more names than columns"))?;
        let members = names.iter().map(|name| json::label(name)).zip(plain.drain(first_member..)).collect();
        Ok(Self { heads, plain, members })
    }

    /// Visits each row as a command whose state value, if it has one, is packed.
    pub fn for_each(&self, mut visit: impl FnMut(Command<'_>) -> Result<(), Reject>) -> Result<(), Reject> {
        let [mut a, mut b, mut object] = [(); 3].map(|()| Vec::new());
        for (row, &head) in self.heads.as_chunks::<HEAD_BYTES>().0.iter().enumerate() {
            let head = Command::of_head(head)?;
            a.clear();
            b.clear();
            match head.code {
                Code::Clear => {}
                Code::Emit | Code::EmitPacked => write_json(self.operand(0, row, &mut object)?, &mut a)?,
                Code::SetValue | Code::Append => pack(self.operand(0, row, &mut object)?, &mut a)?,
                Code::MapSet | Code::MapRemove => {
                    match self.operand(0, row, &mut object)? {
                        Item::Bytes(key) => a.extend_from_slice(key),
                        key => map_key::encode(key, &mut a),
                    }
                    if head.code == Code::MapSet {
                        pack(self.operand(1, row, &mut object)?, &mut b)?;
                    }
                }
                Code::SetTimer | Code::CancelTimer | Code::EmitWatermark => {
                    let time = match self.operand(0, row, &mut object)? {
                        Item::Int(time) => Some(time),
                        Item::Json(text) if json::is_json(text) => parse_int(text.trim_ascii()),
                        _ => None,
                    };
                    a.extend(time.ok_or_else(|| misuse("with a time that is no integer"))?.to_le_bytes());
                }
                Code::Fail => match self.operand(0, row, &mut object)? {
                    Item::Text(text) => a.extend_from_slice(text),
                    Item::Json(text) if let Ok(text) = serde_json::from_slice::<String>(text) => {
                        a.extend(text.bytes())
                    }
                    other => other.write(&mut a),
                },
            }
            let code = if head.code == Code::EmitPacked { Code::Emit } else { head.code };
            visit(Command { code, a: &a, b: &b, ..head })?;
        }
        Ok(())
    }

    /// Operand number `index` of a row, which may be made in `object`.
    #[inline]
    fn operand<'a>(&'a self, index: usize, row: usize, object: &'a mut Vec<u8>) -> Result<Item<'a>, Reject> {
        if let Some(column) = self.plain.get(index) {
            return Ok(column.get(row));
        } else if index > self.plain.len() || self.members.is_empty() {
            return Err(misuse("that lack an operand"));
        }
        object.clear();
        object.push(b'{');
        for (label, item) in self.members.iter().map(|(label, column)| (label, column.get(row))) {
            if !matches!(item, Item::Missing) {
                object.extend((object.len() > 1).then_some(b','));
                object.extend_from_slice(label);
                write_json(item, object)?;
            }
        }
        object.push(b'}');
        Ok(Item::Json(object))
    }
}

/// Appends an item as JSON. Bytes are a packed value.
#[inline]
pub fn write_json(item: Item<'_>, out: &mut Vec<u8>) -> Result<(), Reject> {
    let Item::Bytes(bytes) = item else {
        item.write(out);
        return Ok(());
    };
    packed::unpack(bytes, out)
        .ok_or_else(|| Reject::Bad("it gave bytes that are not a packed value".to_owned()))
}

/// Appends an item as the packed value of a state.
#[inline]
pub fn pack(item: Item<'_>, out: &mut Vec<u8>) -> Result<(), Reject> {
    packed::pack(item, out).map_err(|what| Reject::Bad(format!("it stored {what}")))
}
