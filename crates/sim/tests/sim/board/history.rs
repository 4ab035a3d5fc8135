//! The recorded past: replays, searches, the schedule, and going back.

use std::time::Duration;

use stm32_mcp_sim::cpu::{Deed, Doer, Hit, Runner, Watch};
use stm32_mcp_sim::history::{Past, Position};
use stm32_mcp_sim::{Board, Time};

use super::rig::*;
use super::state::running;

const ALWAYS: &dyn Fn() -> bool = &|| true;
/// The first instruction of a `program`'s code.
const CODE: u32 = FLASH + 0x202;

fn stores_to(address: u32) -> Watch {
    Watch { stores: Vec::from_iter(Some(address..address + 4)), ..Watch::default() }
}

fn newest(past: &Past, watch: Watch, count: usize) -> Vec<Hit> {
    let mut search = past.search(watch, past.start()..past.end());
    std::iter::from_fn(|| search.older(ALWAYS).unwrap()).take(count).map(|sighting| sighting.hit).collect()
}

fn stored(hit: &Hit) -> u32 {
    let Deed::Store { value, .. } = hit.deed else { panic!("{hit:?}") };
    value
}

fn word(board: &Board, address: u32) -> u32 {
    words(&board.read_memory(address, 4).unwrap())[0]
}

#[test]
fn a_replay_repeats_every_kind_of_input() {
    for image in ["shell", "bench"] {
        let board = running(image);
        let terminal = board.uart(None).unwrap();
        for round in 0..6 {
            terminal.write(b"help\n");
            board.set_pin(pin("PA0"), if round % 2 == 0 { "high" } else { "low" }.parse().unwrap());
            board.run_for(Duration::from_micros(30_017));
            board.with_bench(|_, pins| pins.drive(pin("PB6"), Some(round % 2 == 0)));
            board.take_itm();
            board.hold_reset(round == 3);
            board.run_for(Duration::from_millis(200));
        }
        let (past, ram) = (board.past(), board.read_memory(RAM, 0x1000).unwrap());
        let mut replay = past.replay();
        replay.advance_to(past.end(), ALWAYS).unwrap();
        let replayed: Vec<_> =
            replay.view(|view| (RAM..RAM + 0x1000).step_by(4).flat_map(|at| view.word(at)).collect());
        assert!(replay.position() == past.end() && replayed == words(&ram), "{image}");
    }
}

#[test]
fn every_store_of_a_hot_loop_is_found_newest_first() {
    let rig = Rig::running(F4, "", COUNT);
    rig.wait_ms(400);
    let (last, hits) = (word(&rig.board, RAM), newest(&rig.board.past(), stores_to(RAM), 30_000));
    assert!(hits.iter().map(stored).eq((last - 29_999..=last).rev()));
    assert!(hits.iter().all(|hit| matches!(hit.doer, Doer::Core { pc, exception: 0, .. } if pc == CODE + 6)));
}

#[test]
fn a_search_replays_each_stretch_with_the_code_of_its_time() {
    let rig = Rig::running(F4, "", COUNT);
    rig.wait_ms(1);
    // The loop counts in twos from now on.
    rig.board.load_flash(CODE + 4, &0x3002_u16.to_le_bytes()).unwrap();
    rig.wait_ms(1);
    let values: Vec<_> = newest(&rig.board.past(), stores_to(RAM), usize::MAX).iter().map(stored).collect();
    let steps = |step| values.windows(2).filter(|pair| pair[0].wrapping_sub(pair[1]) == step).count();
    assert!(steps(1) > 1000 && steps(2) > 1000, "{} and {}", steps(1), steps(2));
}

#[test]
fn a_replay_reaches_back_as_far_as_its_effort_allows() {
    let rig = Rig::running(F4, "", COUNT);
    rig.wait_ms(10);
    let middle = rig.board.past().end().at;
    rig.wait_ms(10);
    let past = rig.board.past();
    assert_eq!([1, u64::MAX].map(|cycles| past.reach_back(past.end().at, cycles)), [middle, past.start().at]);
}

#[test]
fn a_store_names_the_debugger_or_the_dma_stream_and_is_found_through_a_bit_band() {
    let (target, stream) = (RAM + 0x800, 0x4002_6400 + 0x10 + 3 * 0x18);
    let copy = [(0x4002_3830, 1 << 22), (stream + 4, 1), (stream + 8, FLASH), (stream + 12, target), (stream, 0x5081)];
    let rig = Rig::running(F4, "", &script(&[&copy[..], &[(0x2200_0000 + 32 * 0x800, 1)]].concat(), RAM, 1));
    rig.wait_ms(1);
    rig.write(target, 7);
    let hits = newest(&rig.board.past(), stores_to(target), 10);
    assert_eq!(hits.iter().map(stored).collect::<Vec<_>>(), [7, RAM + 0x1001, RAM + 0x1000]);
    assert!(hits[0].doer == Doer::Debugger && matches!(hits[1].doer, Doer::Core { .. }));
    assert_eq!(hits[2].doer, Doer::Dma { controller: "DMA2", channel: Some(("stream", 3)) });
}

#[test]
fn a_long_past_stays_bounded_and_an_old_store_costs_one_stretch() {
    let rig = Rig::running(F4, "", COUNT);
    let (apart, beside) = (RAM + 0x800, RAM + 4);
    rig.write_all(&[(apart, 5), (beside, 6)]);
    let mut when = Time::ZERO;
    for round in 0..250 {
        if round == 100 {
            rig.write(beside, 6);
            when = rig.board.now();
        }
        rig.board.run_for(Duration::from_millis(250));
        // This ends a stretch, however little of the loop had to be run.
        rig.board.past();
    }
    let past = rig.board.past();
    assert!(past.bytes() < 50 << 20 && !past.is_cut_short() && past.start().at == Time::ZERO);
    let mut search = past.search(stores_to(apart), past.start()..past.end());
    assert_eq!(stored(&search.older(ALWAYS).unwrap().unwrap().hit), 5);
    assert!(search.spent() < 20_000_000 && search.older(ALWAYS).unwrap().is_none());

    // With no effort allowed, the store that changed nothing is missed, and the search says so.
    let mut search = past.search(stores_to(beside), past.start()..past.end()).with_effort(0);
    assert!(search.older(ALWAYS).unwrap().unwrap().hit.position.at < when && search.skipped_before > Some(when));
}

#[test]
fn a_board_goes_back_to_an_instruction_and_on_from_there() {
    let rig = Rig::running(F4, "", COUNT);
    rig.wait_ms(3);
    rig.halt();
    let (past, last) = (rig.board.past(), word(&rig.board, RAM));
    let store = Watch { code: Vec::from_iter(Some(CODE + 6..CODE + 8)), ..Watch::default() };
    let (mut replay, before) = (past.replay(), newest(&past, store, 100)[99].position);
    replay.go_to(before, ALWAYS).unwrap();
    rig.board.rewind(replay);
    assert_eq!((rig.board.now(), word(&rig.board, RAM)), (before.at, last - 100));
    assert_eq!((rig.pc(), rig.read(DHCSR) >> 17 & 1), (CODE + 6, 1));

    rig.write(DHCSR, 0xA05F_0001);
    rig.wait_ms(1);
    let (past, last) = (rig.board.past(), word(&rig.board, RAM));
    assert!(newest(&past, stores_to(RAM), usize::MAX).iter().map(stored).eq((1..=last).rev()));
    past.replay().advance_to(past.end(), ALWAYS).unwrap();
}

#[test]
fn the_schedule_has_each_tick_its_latency_and_the_stack_that_it_took() {
    let tick = script(&[(0xE000_E014, 15_999), (0xE000_E018, 0), (0xE000_E010, 7)], RAM, 1);
    let rig = Rig::running(F4, "", &[&tick[..tick.len() - 1], SLEEP].concat());
    rig.wait_ms(30);
    let (from, to) = (Time::from_micros(10_500), Time::from_micros(20_500));
    let schedule = rig.board.past().schedule(from, to, ALWAYS).unwrap();
    let (ticks, asleep) = (schedule.tallies[&Runner::Handler(15)], schedule.tallies[&Runner::Asleep]);
    assert_eq!((ticks.runs, ticks.worst_latency.unwrap().0), (10, Time::of_cycles(12, 16_000_000)));
    assert!(asleep.time > Time::from_micros(9_950) && schedule.lowest_of_main_stack == Some(RAM + 0x1000 - 32));
    assert_eq!(schedule.tallies.values().fold(Time::ZERO, |sum, tally| sum + tally.time), to - from);
}

#[test]
fn a_watchdog_leaves_the_state_before_its_reset_and_its_last_refresh() {
    let key = 0x4000_3000;
    let rig = Rig::running(F4, "", &script(&[(key, 0x5555), (key + 8, 79), (key, 0xCCCC), (key, 0xAAAA)], RAM, 0));
    rig.wait_ms(12);
    let (bite, past) = (rig.board.incidents().bite.unwrap(), rig.board.past());
    let refresh = bite.refresh.unwrap();
    assert!(refresh.pc == CODE + 4 * 18 - 2 && bite.provocation.is_none());
    assert_eq!(((bite.at - refresh.at).as_secs_f64() * 1e3).round(), 10.0);
    assert!(past.view_of(&bite.state, |view| view.register(15)) > refresh.pc);
    let mut replay = past.replay();
    replay.go_to(Position::at(refresh.at), ALWAYS).unwrap();
    assert_eq!(replay.view(|view| view.register(15)), refresh.pc + 2);
}

#[test]
fn a_seed_tears_the_firmwares_flash_writes_the_same_way_each_time() {
    let (controller, first) = (0x4002_3C00, FLASH + 0x4000);
    let unlock = [(controller + 4, 0x4567_0123), (controller + 4, 0xCDEF_89AB), (controller + 16, 0x201)];
    let writes: Vec<_> = unlock.into_iter().chain((0..8).map(|index| (first + 4 * index, 0))).collect();
    let run = |seed: u32| {
        let rig = Rig::unconnected(F4, &format!("vary,power-cuts,seed={seed}"));
        rig.board.load_flash(FLASH, &program(&script(&writes, RAM, 1))).unwrap();
        rig.board.hold_reset(true);
        rig.board.hold_reset(false);
        let mut torn = None;
        while torn.is_none() && rig.board.now() < Time::from_micros(200) {
            rig.board.run_for(Duration::from_nanos(1));
            torn = rig.board.incidents().power_cuts.first().map(|cut| (cut.address, word(&rig.board, cut.address)));
        }
        (torn, word(&rig.board, RAM))
    };
    let runs: Vec<_> = (0..24).map(run).collect();
    assert!(runs.iter().zip(0..6).all(|(first, seed)| *first == run(seed)) && runs[0].1 != runs[1].1);
    let torn: Vec<_> = runs.iter().flat_map(|(torn, _)| *torn).collect();
    assert!(torn.iter().any(|(_, word)| ![0, u32::MAX].contains(word)), "{torn:x?}");
    assert!(torn.iter().any(|(address, _)| *address != torn[0].0), "{torn:x?}");
}

#[test]
fn a_peripheral_with_dma_of_its_own_is_named_as_a_writer() {
    let (rig, dma2d, output) = (Rig::new("STM32F429ZI"), 0x4002_B000, RAM + 0x100);
    rig.set_bit((0x4002_3830, 23));
    rig.write_all(&[
        (dma2d + 0x38, 0x0707_0707),
        (dma2d + 0x3C, output),
        (dma2d + 0x44, 40 << 16 | 1),
        (dma2d, 3 << 16 | 1),
    ]);
    let hits = newest(&rig.board.past(), stores_to(output + 100), 10);
    assert_eq!(hits.iter().map(stored).collect::<Vec<_>>(), [7; 4]);
    assert_eq!(hits[0].doer, Doer::Dma { controller: "DMA2D", channel: None });
}
