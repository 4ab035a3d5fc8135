//! What has happened in a session, in order. Each reader keeps a cursor of its own, so none can hide an event from
//! another.

use std::collections::VecDeque;

use crate::console::Cursor;
use crate::run_control::{Reset, Stop};
use base::Error;

/// Older events are dropped. A reader that falls this far behind sees a gap in the numbers.
const KEPT: usize = 4096;

#[derive(Clone)]
pub struct Event {
    /// Counts from 0 in each session, with no gaps.
    pub number: u64,
    /// Where the console ended when it happened.
    pub console: Cursor,
    pub kind: EventKind,
}

#[derive(Clone)]
pub enum EventKind {
    Stopped(Box<Stop>),
    Resumed,
    /// One that was requested leaves the core halted at its reset vector.
    Reset(Reset),
    LinkLost(Error),
    /// The console has grown since the event before. Output with no other event in between is one event.
    Output,
}

/// The number of the next event to read. The default is the session's first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCursor(u64);

impl EventCursor {
    pub(super) fn is_at(self, event: &Event) -> bool {
        self.0 == event.number
    }
}

#[derive(Default)]
pub(super) struct Events {
    kept: VecDeque<Event>,
    next: u64,
    /// How much of the console the `Output` events cover.
    told: Cursor,
}

/// Several threads write to the console, so each method is given its end and records any new output first.
impl Events {
    pub fn record(&mut self, kind: EventKind, console: Cursor) {
        self.note_output(console);
        self.push(kind, console);
    }

    /// The events from `cursor` on, which moves past them.
    pub fn take(&mut self, cursor: &mut EventCursor, console: Cursor) -> Vec<Event> {
        self.note_output(console);
        let EventCursor(from) = std::mem::replace(cursor, EventCursor(self.next));
        self.kept.range(self.kept.partition_point(|event| event.number < from)..).cloned().collect()
    }

    fn note_output(&mut self, console: Cursor) {
        if console > self.told {
            self.told = console;
            self.push(EventKind::Output, console);
        }
    }

    fn push(&mut self, kind: EventKind, console: Cursor) {
        if self.kept.len() == KEPT {
            self.kept.pop_front();
        }
        self.kept.push_back(Event { number: self.next, console, kind });
        self.next += 1;
    }
}
