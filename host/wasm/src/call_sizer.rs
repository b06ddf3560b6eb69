//! Chooses how many events a guest call gets. It keeps the events that a failed or cut-short call wastes in
//! proportion to those that are handled, and keeps each call to about one turn.

use wasmill_core::operator::TURN_TICKS;

/// The most events in a call.
pub const MOST_EVENTS: usize = 1024;

/// The size of the next call, from how the last ones went.
pub struct CallSizer {
    size: usize,
    /// Falls when events fail together that each pass alone, and creeps back up to `most`.
    ceiling: usize,
    most: usize,
    /// The size of the call that failed, and how many of its events have yet to be tried alone.
    failed: usize,
    suspects: usize,
    /// How many events come before the only suspect, if the guest has named that.
    sound: usize,
    /// The size with which to go on after a culprit.
    resumed: usize,
    /// How many events are known to fit in a turn, and how many timers, which may be much slower than records.
    timely_events: usize,
    timely_timers: usize,
}

/// Revises how many events are known to fit in a turn, after a call with `count` of them took `ticks`.
pub fn revise(timely: &mut usize, count: usize, ticks: u64) {
    if ticks > TURN_TICKS {
        *timely = (count * (TURN_TICKS as usize - 1) / ticks as usize).max(1);
    } else if 2 * ticks < TURN_TICKS {
        *timely = (2 * count).clamp(*timely, MOST_EVENTS);
    }
}

impl CallSizer {
    pub fn new(most: usize) -> Self {
        Self {
            size: most,
            ceiling: most,
            most,
            failed: 0,
            suspects: 0,
            sound: 0,
            resumed: 1,
            timely_events: 1,
            timely_timers: 1,
        }
    }

    /// The most events that the next call is to get.
    pub fn next(&self) -> usize {
        match (self.sound, self.suspects) {
            (0, 0) => self.size.min(self.timely_events),
            (sound, _) => sound.max(1),
        }
    }

    /// The most timers among them.
    pub fn most_timers(&self) -> usize {
        self.timely_timers
    }

    /// A call that handled these `events`, with these `timers` among them, took `ticks`.
    #[inline]
    pub fn took(&mut self, ticks: u64, events: usize, timers: usize) {
        revise(&mut self.timely_events, events, ticks);
        if timers > 0 {
            revise(&mut self.timely_timers, timers, ticks);
        }
    }

    /// A call succeeded.
    pub fn handled(&mut self, handled: usize, offered: usize) {
        if self.sound > 0 {
            self.sound = self.sound.saturating_sub(handled);
        } else if self.suspects > 0 {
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

    /// A call of several events failed, perhaps at a `culprit` that the guest has named.
    pub fn failed(&mut self, offered: usize, culprit: Option<usize>) {
        self.failed = offered;
        self.suspects = if culprit.is_some() { 1 } else { offered };
        self.sound = culprit.unwrap_or(0);
        self.resumed = self.ceiling.min(2 * self.sound + 1);
    }

    /// An event failed alone.
    pub fn found_culprit(&mut self) {
        self.size = std::mem::replace(&mut self.resumed, 1);
        (self.suspects, self.sound) = (0, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_back_after_a_culprit() {
        let mut call_sizer = CallSizer::new(8);
        call_sizer.took(0, 8, 0);
        call_sizer.failed(8, None);
        call_sizer.handled(1, 1);
        assert_eq!(call_sizer.next(), 1);
        call_sizer.found_culprit();
        let sizes = [(); 5].map(|()| {
            let size = call_sizer.next();
            call_sizer.handled(size, size);
            size
        });
        assert_eq!(sizes, [1, 2, 4, 8, 8]);
    }

    #[test]
    fn a_named_culprit_costs_two_calls() {
        let mut call_sizer = CallSizer::new(100);
        call_sizer.took(0, 100, 0);
        call_sizer.failed(100, Some(30));
        assert_eq!(call_sizer.next(), 30);
        call_sizer.handled(30, 30);
        assert_eq!(call_sizer.next(), 1);
        call_sizer.found_culprit();
        assert_eq!(call_sizer.next(), 61);
    }

    /// The sizes of the next calls, if each event takes this long.
    fn sizes(call_sizer: &mut CallSizer, event_ms: usize) -> [usize; 12] {
        [(); 12].map(|()| {
            let size = call_sizer.next();
            call_sizer.handled(size, size);
            call_sizer.took((size * event_ms / 10) as u64, size, 0);
            size
        })
    }

    #[test]
    fn calls_stay_within_a_turn_from_the_first() {
        assert_eq!(sizes(&mut CallSizer::new(MOST_EVENTS), 1000), [1; 12]);
        assert_eq!(sizes(&mut CallSizer::new(MOST_EVENTS), 7)[..5], [1, 2, 4, 4, 4]);
        let mut call_sizer = CallSizer::new(MOST_EVENTS);
        assert_eq!(sizes(&mut call_sizer, 0)[10..], [MOST_EVENTS; 2]);
        assert_eq!(call_sizer.most_timers(), 1);
        assert_eq!(sizes(&mut call_sizer, 1)[..3], [MOST_EVENTS, 30, 30]);
    }

    #[test]
    fn it_stays_below_a_size_that_failed_with_no_culprit() {
        let mut call_sizer = CallSizer::new(100);
        call_sizer.took(0, 100, 0);
        call_sizer.failed(100, None);
        (0..100).for_each(|_| call_sizer.handled(1, 1));
        assert_eq!(call_sizer.next(), 50);
        call_sizer.handled(50, 50);
        assert_eq!(call_sizer.next(), 51);
    }
}
