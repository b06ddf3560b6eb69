//! Puts the members of JSON objects in the order of a schema's fields.

use wasmill_core::json::try_members;
use wasmill_core::message::suggestion;

use super::schema::Misfit;

/// A slot for each field of the objects that are being written, from the outermost on.
#[derive(Default)]
pub struct Slots<'a>(Vec<Option<&'a [u8]>>);

impl<'a> Slots<'a> {
    /// Adds a slot for each of `names`, and returns the number of the first. `find` gives the place of a member that
    /// is out of order. One that has no field is a misfit, unless it is null or `skipped`.
    pub fn fill<'n>(
        &mut self,
        object: &'a [u8],
        names: impl ExactSizeIterator<Item = &'n str> + Clone,
        find: impl Fn(&str) -> Option<usize>,
        skipped: Option<&str>,
    ) -> Result<usize, Misfit> {
        let start = self.0.len();
        self.0.resize(start + names.len(), None);
        let mut expected = names.clone().enumerate().peekable();
        try_members(object, |name, value, _| {
            if let Some((place, _)) = expected.next_if(|(_, expected)| expected.as_bytes() == name) {
                self.0[start + place] = Some(value);
                return Ok(());
            }
            let name = String::from_utf8_lossy(name);
            match find(&name) {
                Some(place) => self.0[start + place] = Some(value),
                None if value == b"null" || skipped == Some(&name) => {}
                None => {
                    let nearest = suggestion(&name, names.clone());
                    let advice =
                        if nearest.is_empty() { "; `omit` or a `map` leaves it out" } else { &nearest };
                    return Err(Misfit::new(format!("is not in the schema{advice}")).within(&name));
                }
            }
            Ok(())
        })?;
        Ok(start)
    }

    /// The JSON in a slot, unless its object lacks the member.
    pub fn get(&self, slot: usize) -> Option<&'a [u8]> {
        self.0[slot]
    }

    /// Removes the slots from `start` on.
    pub fn release(&mut self, start: usize) {
        self.0.truncate(start);
    }
}
