//! Running calls. One that takes longer than `--job-after` gets a `job_id`, and its result is kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use crate::limits;
use base::{Error, ErrorCode, Job, Result};

#[derive(Clone)]
pub struct Answer {
    pub result: Result<Value>,
    pub images: Vec<Vec<u8>>,
}

struct Entry {
    job: Job,
    answer: Option<Answer>,
    /// Whether its `job_id` was given to a client, so that its result must be kept.
    is_known: bool,
}

#[derive(Default)]
struct Table {
    entries: BTreeMap<u64, Entry>,
    last: u64,
}

#[derive(Clone, Default)]
pub struct Jobs(Arc<(Mutex<Table>, Condvar)>);

impl Jobs {
    /// Counts `job` as running until [`Jobs::finish`]. Calls such as `job_cancel` are exempt from the limit.
    pub fn admit(&self, job: Job, is_exempt: bool) -> Result<u64> {
        let mut table = self.0.0.lock();
        if !is_exempt
            && table.entries.values().filter(|entry| entry.answer.is_none()).count() >= limits::MAX_RUNNING_JOBS
        {
            let message = format!("{} calls are already at work", limits::MAX_RUNNING_JOBS);
            let known = table.entries.iter().filter(|(_, entry)| entry.is_known && entry.answer.is_none());
            let ids: Vec<String> = known.map(|(number, _)| format!("j{number}")).collect();
            let or_cancel =
                if ids.is_empty() { String::new() } else { format!(", or use job_cancel on {}", ids.join(" ")) };
            let error = Error::new(ErrorCode::LimitExceeded, message).hint(format!("Wait for some to end{or_cancel}."));
            return Err(Error { retryable: true, ..error });
        }
        table.last += 1;
        let number = table.last;
        table.entries.insert(number, Entry { job, answer: None, is_known: false });
        Ok(number)
    }

    pub fn finish(&self, number: u64, answer: &Answer) {
        let mut table = self.0.0.lock();
        match table.entries.get_mut(&number).filter(|entry| entry.is_known) {
            Some(entry) => entry.answer = Some(answer.clone()),
            None => drop(table.entries.remove(&number)),
        }
        let finished: Vec<u64> =
            table.entries.iter().filter(|(_, entry)| entry.answer.is_some()).map(|(number, _)| *number).collect();
        for old in finished.iter().filter(|old| **old != number).rev().skip(limits::KEPT_JOBS - 1) {
            table.entries.remove(old);
        }
        self.0.1.notify_all();
    }

    /// The `job_id` of a call, or none if it has just finished.
    pub fn name(&self, number: u64) -> Option<String> {
        self.0.0.lock().entries.get_mut(&number)?.is_known = true;
        Some(format!("j{number}"))
    }

    /// The job called `id`, and its answer if that comes within `wait`.
    pub fn wait(&self, id: &str, wait: Duration, caller: &Job) -> Result<(Job, Option<Answer>)> {
        let (number, deadline) = (id.trim_start_matches('j').parse().unwrap_or(0), Instant::now() + wait);
        let mut table = self.0.0.lock();
        loop {
            let entry = table.entries.get(&number).filter(|entry| entry.is_known);
            let entry = entry.ok_or_else(|| Error::new(ErrorCode::JobNotFound, format!("there is no job `{id}`")))?;
            if entry.answer.is_some() || Instant::now() >= deadline {
                return Ok((entry.job.clone(), entry.answer.clone()));
            }
            caller.check()?;
            self.0.1.wait_until(&mut table, deadline.min(Instant::now() + Duration::from_millis(50)));
        }
    }

    /// Cancels everything, and gives it a moment to stop safely.
    pub fn cancel_all(&self) {
        let mut table = self.0.0.lock();
        table.entries.values().for_each(|entry| entry.job.cancel());
        let is_working = |table: &mut Table| table.entries.values().any(|entry| entry.answer.is_none());
        self.0.1.wait_while_for(&mut table, is_working, Duration::from_secs(20));
    }
}
