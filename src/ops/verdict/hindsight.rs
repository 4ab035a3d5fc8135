//! Names the line that the state of a crashed core leaves open, from what the simulator saw on the way there.

use crate::analysis::blame;
use crate::analysis::fault::{Cause, Diagnosis};
use crate::analysis::library;
use crate::firmware::Programs;
use crate::probe::history::{Doer, Watch};
use crate::probe::simulator::{FailedStore, Observations};
use crate::session::SessionHandle;
use base::{Address, Job};

pub fn settle(diagnosis: &mut Diagnosis, seen: &Observations, handle: &SessionHandle, programs: &Programs, job: &Job) {
    if diagnosis.location.is_some() || handle.chip().core_index() != 0 {
        return;
    }
    if let (Some(Cause::ImpreciseBusFault), Some(store)) = (diagnosis.cause, seen.failed_store) {
        name_store(diagnosis, store, handle, programs);
    } else if !diagnosis.merged_tests.is_empty() {
        name_test(diagnosis, handle, job);
    }
}

fn name_store(diagnosis: &mut Diagnosis, store: FailedStore, handle: &SessionHandle, programs: &Programs) {
    let places = blame::places(programs, store.pc);
    let Some(place) = places.iter().find(|place| !library::holds(place)).or(places.first()) else { return };
    let address = Address(store.address);
    let target = handle.chip().describe_address(store.address).unwrap_or_else(|| address.to_string());
    let exception = diagnosis.exception.as_ref().map_or(String::new(), |name| format!("{name}: "));
    diagnosis.summary = format!("{exception}imprecise bus fault, from the earlier write to {target} at {place}.");
    (diagnosis.location, diagnosis.address, diagnosis.hints) = (Some(place.clone()), Some(address), Vec::new());
}

/// The last of the tests to run is the one that branched to the shared call.
fn name_test(diagnosis: &mut Diagnosis, handle: &SessionHandle, job: &Job) -> Option<()> {
    let past = handle.simulator()?.past();
    let code = diagnosis.merged_tests.iter().map(|test| test.address.0..test.address.0 + 1).collect();
    let mut search = past.search(Watch { code, ..Watch::default() }, past.start()..past.end());
    let Doer::Core { pc, .. } = search.older(&|| !job.is_cancelled()).ok()??.hit.doer else { return None };
    let test = diagnosis.merged_tests.iter().find(|test| test.address.0 == pc)?.clone();
    diagnosis.settle_on(test);
    Some(())
}
