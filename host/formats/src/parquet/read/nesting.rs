//! Measures how deeply a footer's schema is nested. The library recurses with no limit, and would overflow the stack.
//!
//! A footer is in Thrift's compact protocol. Its schema is a list of nodes in depth-first order, each with the number
//! of its children.

const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// The numbers of two fields: one of the footer, and one of a node.
const SCHEMA: i64 = 2;
const CHILDREN: i64 = 5;
/// No struct in a node lies deeper.
const MOST_STRUCTS: usize = 8;

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn unsigned(&mut self) -> Option<u64> {
        let value;
        (value, self.0) = postcard::take_from_bytes(self.0).ok()?;
        Some(value)
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Takes the header of the field after the one with this `number`, and returns its type. That is 0 at the end.
    fn field(&mut self, number: &mut i64) -> Option<u8> {
        let header = *self.0.split_off_first()?;
        *number = match header {
            _ if header & 15 == 0 => return Some(0),
            ..16 => (self.signed()? as i16).into(),
            _ => *number + i64::from(header >> 4),
        };
        Some(header & 15)
    }

    /// Takes a value of one of the types that a schema has.
    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            1 | 2 => Some(()),
            3 => self.0.split_off_first().map(drop),
            4..=6 => self.unsigned().map(drop),
            8 => self.unsigned().and_then(|length| self.0.split_off(..length as usize)).map(drop),
            STRUCT if depth < MOST_STRUCTS => self.children(depth + 1).map(drop),
            _ => None,
        }
    }

    /// Takes a struct. If that is a node, it returns the number of its children.
    fn children(&mut self, depth: usize) -> Option<i32> {
        let (mut number, mut children) = (0, 0);
        loop {
            match self.field(&mut number)? {
                0 => return Some(children),
                _ if number == CHILDREN && depth == 0 => children = self.signed()? as i32,
                kind => self.skip(kind, depth)?,
            }
        }
    }
}

/// The most groups around any column, the root included, unless `footer` has no schema.
pub fn schema_depth(footer: &[u8]) -> Option<usize> {
    let mut input = Thrift(footer);
    let mut number = 0;
    loop {
        match input.field(&mut number)? {
            LIST if number == SCHEMA => break,
            kind => input.skip(kind, 0)?,
        }
    }
    let nodes = match input.0.split_off_first()? >> 4 {
        15 => input.unsigned()?,
        few => few.into(),
    };
    // For each group that is open, how many of its children are still to start.
    let mut open: Vec<i32> = Vec::new();
    let mut deepest = 0;
    for _ in 0..nodes {
        while open.pop_if(|left| *left == 0).is_some() {}
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        open.extend(Some(input.children(0)?).filter(|&children| children > 0));
        deepest = deepest.max(open.len());
    }
    Some(deepest)
}
