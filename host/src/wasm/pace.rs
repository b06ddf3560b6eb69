//! Chooses how many events a call gets, so that the events which are offered in vain stay in
//! proportion to those that are handled.

/// The most events in a call.
pub const MOST_EVENTS: usize = 1024;

/// The size of the next call, from how the last ones went.
pub struct Pace {
    size: usize,
    /// Falls when events fail together that each pass alone, and creeps back up to `most`.
    ceiling: usize,
    most: usize,
    /// The size of the call that failed, and how many of its events have yet to be tried alone.
    failed: usize,
    suspects: usize,
}

impl Pace {
    pub fn new(most: usize) -> Self {
        Self { size: most, ceiling: most, most, failed: 0, suspects: 0 }
    }

    /// The most events that the next call is to get.
    pub fn next(&self) -> usize {
        if self.suspects > 0 { 1 } else { self.size }
    }

    /// A call succeeded.
    pub fn handled(&mut self, handled: usize, offered: usize) {
        if self.suspects > 0 {
            self.suspects -= 1;
            if self.suspects == 0 {
                self.ceiling = self.failed / 2;
                self.size = self.ceiling;
            }
        } else if handled < offered || handled == self.size {
            self.ceiling = self.most.min(self.ceiling + usize::from(handled == self.ceiling));
            self.size = self.ceiling.min(2 * handled);
        }
    }

    /// A call of several events failed.
    pub fn failed(&mut self, offered: usize) {
        (self.failed, self.suspects) = (offered, offered);
    }

    /// An event failed alone.
    pub fn found_culprit(&mut self) {
        (self.size, self.suspects) = (1, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_back_after_a_culprit() {
        let mut pace = Pace::new(8);
        pace.failed(8);
        pace.handled(1, 1);
        assert_eq!(pace.next(), 1);
        pace.found_culprit();
        let sizes = [(); 5].map(|()| {
            let size = pace.next();
            pace.handled(size, size);
            size
        });
        assert_eq!(sizes, [1, 2, 4, 8, 8]);
    }

    #[test]
    fn it_stays_below_a_size_that_failed_with_no_culprit() {
        let mut pace = Pace::new(100);
        pace.failed(100);
        (0..100).for_each(|_| pace.handled(1, 1));
        assert_eq!(pace.next(), 50);
        pace.handled(50, 50);
        assert_eq!(pace.next(), 51);
    }
}
