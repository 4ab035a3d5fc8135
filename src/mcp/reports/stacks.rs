//! Cuts stacks, diagnoses and task lists to the bytes that a result may take.

use crate::analysis::fault::Diagnosis;
use crate::analysis::rtos::TaskList;
use crate::analysis::unwind::TraceFrame;
use crate::mcp::budget::{Page, json_bytes};
use crate::ops::checks::Finding;

/// A diagnosis stays under 4 KB, with room for what a tool adds.
const DIAGNOSIS_BYTES: usize = 3700;
/// The bytes that all tasks share, and that one takes without its frames.
const LIST_BYTES: usize = 7200;
const TASK_BYTES: usize = 260;
/// With less room than this for each, a task's frames begin at its own code.
const ROOMY_BYTES: usize = 400;
const MAX_TASKS_WITH_FRAMES: usize = 64;
const MAX_LISTED_TASKS: usize = 256;
const MAX_TASK_NOTES: usize = 12;

/// Each frame together with the tail calls that are listed before it.
fn groups(frames: &[TraceFrame]) -> impl Iterator<Item = &[TraceFrame]> {
    frames.split_inclusive(|frame| !frame.tail_call)
}

/// Keeps the frames that fit in `bytes`, and at least one. Returns the rest.
pub fn cut_frames(frames: &mut Vec<TraceFrame>, bytes: usize) -> Vec<TraceFrame> {
    let kept = Page::new(bytes, 0).take(groups(frames)).iter().map(|group| group.len()).sum();
    frames.split_off(kept)
}

pub fn cut_diagnosis(mut diagnosis: Diagnosis) -> Diagnosis {
    let mut frames = std::mem::take(&mut diagnosis.frames);
    let bytes = DIAGNOSIS_BYTES.saturating_sub(json_bytes(&diagnosis));
    if groups(&frames).next().is_some_and(|innermost| json_bytes(&innermost) > bytes) {
        frames.iter_mut().for_each(|frame| frame.arguments.clear());
    }
    if !cut_frames(&mut frames, bytes).is_empty() {
        diagnosis.frames_end = Some("cut for length; stack_trace has the rest".into());
    }
    Diagnosis { frames, ..diagnosis }
}

/// The first keeps its frames. Later ones give up theirs, and then their source text, for room.
pub fn cut_findings(findings: &[Finding]) -> Vec<Finding> {
    const FINDINGS_BYTES: usize = 4000;
    let mut findings = findings.to_vec();
    for index in (1..findings.len()).rev() {
        if json_bytes(&findings) > FINDINGS_BYTES {
            findings[index].frames.truncate(1);
        }
    }
    for index in (1..findings.len()).rev() {
        if json_bytes(&findings) > FINDINGS_BYTES {
            (findings[index].frames, findings[index].location.source) = Default::default();
        }
    }
    findings
}

pub fn cut_tasks(mut list: TaskList) -> TaskList {
    list.notes.truncate(MAX_TASK_NOTES);
    let count = list.tasks.len();
    if count > MAX_LISTED_TASKS {
        list.tasks.sort_by_key(|task| !task.stands_out);
        list.tasks.truncate(MAX_LISTED_TASKS);
        let mut room = MAX_LISTED_TASKS;
        list.deadlocks.retain_mut(|cycle| {
            cycle.truncate(room);
            room -= cycle.len();
            !cycle.is_empty()
        });
        list.notes.push(format!(
            "Of {count} tasks, {MAX_LISTED_TASKS} are listed, first those that run, are deadlocked or have overflowed."
        ));
    }
    let bytes = (LIST_BYTES / count.max(1)).saturating_sub(TASK_BYTES);
    for task in list.tasks.iter_mut().filter(|task| !task.frames.is_empty()) {
        if count > MAX_TASKS_WITH_FRAMES {
            (task.frames, task.frames_end) = (Vec::new(), None);
        } else if bytes < ROOMY_BYTES {
            let in_kernel = task.frames.iter().rposition(|it| it.frame.is_some_and(|number| number < task.own_frame));
            task.frames.drain(..in_kernel.map_or(0, |last| last + 1));
        }
        if !cut_frames(&mut task.frames, bytes).is_empty() {
            task.frames_end = Some("cut; stack_trace has the rest".into());
        }
    }
    list
}
