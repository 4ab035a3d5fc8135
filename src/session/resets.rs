//! Counts the resets among a session's events.

use super::events::{Event, EventCursor, EventKind};
use crate::console::Cursor;
use crate::run_control::Reset;

/// The resets that polling has seen since the debugger last made one.
#[derive(Clone, Default)]
pub struct ResetTally {
    /// Those by the firmware or a watchdog, as far as RCC's flags tell. A wake from Standby is not counted.
    pub unasked: u64,
    pub latest_is_unasked: bool,
    /// RCC's flags after the last of those.
    pub flags: Vec<String>,
    /// Where the console ended after the latest reset of any kind.
    pub latest_mark: Option<Cursor>,
    was_held: bool,
    cursor: EventCursor,
}

impl ResetTally {
    /// Adds the events that `take` gives from this tally's cursor on.
    pub(super) fn catch_up(&mut self, take: impl FnOnce(&mut EventCursor) -> Vec<Event>) {
        let mut cursor = self.cursor;
        let events = take(&mut cursor);
        // A reset of ours may be among the events that were dropped, so the count starts again.
        if events.first().is_some_and(|first| !self.cursor.is_at(first)) {
            *self = Self::default();
        }
        for event in events {
            match event.kind {
                EventKind::Reset(reset) if reset.requested => *self = Self::default(),
                EventKind::Reset(reset) => self.add(&reset, event.console),
                _ => {}
            }
        }
        self.cursor = cursor;
    }

    fn add(&mut self, reset: &Reset, mark: Cursor) {
        // Firmware may have cleared the flags already, and then anything may have caused it.
        let is_internal =
            reset.flags.is_empty() || reset.flags.iter().any(|flag| flag.contains("SFT") || flag.contains("WDG"));
        let ends_a_hold = std::mem::replace(&mut self.was_held, reset.is_held) && reset.repeated;
        self.latest_is_unasked = is_internal && !(reset.from_standby || reset.is_held || ends_a_hold);
        self.latest_mark = Some(mark);
        if self.latest_is_unasked {
            self.unasked += 1;
            self.flags.clone_from(&reset.flags);
        }
    }
}
