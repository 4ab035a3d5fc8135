//! Semihosting calls, made register by register.

use proptest::prelude::*;
use stm32_mcp::internals::semihosting::Semihosted;

use super::fake::{RAM, Rig};

const CODE: u32 = 0x2000_2000;
const ARGUMENTS: u32 = 0x2000_3000;
const DATA: u32 = 0x2000_3100;
const FAILED: u32 = u32::MAX;

fn trap(rig: &mut Rig, operation: u32, argument: u32) -> Semihosted {
    rig.target.put(CODE, &[0xAB, 0xBE]);
    (rig.target.registers[0], rig.target.registers[1], rig.target.registers[15]) = (operation, argument, CODE);
    rig.reader.semihost(&mut rig.target).unwrap()
}

/// The result of a call that is answered at once.
fn call(rig: &mut Rig, operation: u32, arguments: &[u32]) -> u32 {
    rig.target.put_words(ARGUMENTS, arguments);
    assert_eq!((trap(rig, operation, ARGUMENTS), rig.target.registers[15]), (Semihosted::Resume, CODE + 2));
    rig.target.registers[0]
}

#[test]
fn another_breakpoint_is_left_alone() {
    let mut rig = Rig::new();
    rig.target.put(CODE, &[0x00, 0xBE]);
    rig.target.registers[15] = CODE;
    assert_eq!((rig.reader.semihost(&mut rig.target).unwrap(), rig.target.registers[15]), (Semihosted::NotACall, CODE));
}

#[test]
fn each_way_to_print_arrives() {
    let mut rig = Rig::new();
    rig.target.put(DATA, b":tt\0text\0");
    let handle = call(&mut rig, 0x01, &[DATA, 4, 3]);
    assert_eq!(call(&mut rig, 0x05, &[handle, DATA + 4, 2]), 0);
    trap(&mut rig, 0x03, DATA);
    trap(&mut rig, 0x04, DATA + 4);
    // A string that ends with the RAM.
    rig.target.put(RAM.end() as u32 - 2, b"!\0");
    trap(&mut rig, 0x04, RAM.end() as u32 - 2);
    assert_eq!(rig.text(), "te:text!");
}

#[test]
fn files_and_the_shell_are_refused() {
    let mut rig = Rig::new();
    rig.target.put(DATA, b"Cargo.toml\0");
    for operation in [0x01, 0x0D, 0x0E, 0x0F, 0x12] {
        assert_eq!(call(&mut rig, operation, &[DATA, 0, 10, 0]), FAILED);
        assert_eq!(call(&mut rig, 0x13, &[]), 13);
    }
    assert!(rig.page().warnings[0].contains("no access to the host's files"));
}

#[test]
fn a_read_waits_for_input_and_reports_what_it_did_not_fill() {
    let mut rig = Rig::new();
    rig.target.put_words(ARGUMENTS, &[0, DATA, 10]);
    assert_eq!((trap(&mut rig, 0x06, ARGUMENTS), rig.target.registers[15]), (Semihosted::WaitingForInput, CODE));
    rig.reader.write(&mut rig.target, None, b"12\n").unwrap();
    assert_eq!(call(&mut rig, 0x06, &[0, DATA, 10]), 7);
    assert_eq!(rig.target.bytes(DATA, 4), b"12\n\0");
}

#[test]
fn exit_codes_pass_through() {
    let mut rig = Rig::new();
    rig.target.put_words(ARGUMENTS, &[0x20026, 42]);
    assert_eq!(trap(&mut rig, 0x20, ARGUMENTS), Semihosted::Exited(42));
    assert_eq!(trap(&mut rig, 0x18, 0x20026), Semihosted::Exited(0));
    assert_eq!(trap(&mut rig, 0x18, 0x20023), Semihosted::Exited(1));
}

proptest! {
    #![proptest_config(super::seeded(500))]

    #[test]
    fn no_call_writes_outside_ram_or_reads_a_peripheral(
        operation in 0..0x22u32,
        words in prop::array::uniform4(prop_oneof![any::<u32>(), 0..5u32, Just(ARGUMENTS), Just(0x4002_3C04), Just(u32::MAX)]),
    ) {
        let mut rig = Rig::new();
        rig.reader.write(&mut rig.target, Some(stm32_mcp::internals::console::Source::Semihosting), b"input").unwrap();
        rig.target.put_words(ARGUMENTS, &words[1..]);
        trap(&mut rig, operation, words[0]);
        trap(&mut rig, operation, ARGUMENTS);
        prop_assert!(rig.target.writes.iter().all(|write| RAM.covers(*write)));
        prop_assert!(rig.target.reads.iter().all(|read| read.length <= 0x1_0000 && !matches!(read.start() >> 28, 4 | 5 | 0xA..)));
    }
}

#[test]
fn files_stay_within_the_folder_and_the_command_line_within_its_buffer() {
    use stm32_mcp::internals::console::Options;
    use stm32_mcp::internals::semihosting::{Folder, Host};
    let outer = tempfile::tempdir().unwrap();
    let inner = outer.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(outer.path().join("secret"), "kept").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink("../secret", inner.join("link")).unwrap();
    let rig = |is_read_only| {
        let folder = Some(Folder { roots: base::Roots::only(&inner).unwrap(), is_read_only });
        Rig::with(&[], Options { host: Host { command_line: "a b".into(), folder }, ..Options::default() })
    };
    let open = |rig: &mut Rig, name: &str, mode| {
        rig.target.put(DATA, name.as_bytes());
        call(rig, 0x01, &[DATA, mode, name.len() as u32])
    };
    let (rig, read_only) = (&mut rig(false), &mut rig(true));
    for name in ["../secret", outer.path().join("secret").to_str().unwrap(), "link", ".", "missing"] {
        assert_eq!(open(rig, name, 2), FAILED, "{name}");
    }
    let file = open(rig, "new", 6);
    assert_eq!([call(rig, 0x05, &[file, DATA, 3]), call(rig, 0x0C, &[file]), call(rig, 0x0A, &[file, 1])], [0, 3, 0]);
    assert_eq!(
        [call(rig, 0x06, &[file, DATA + 8, 5]), call(rig, 0x02, &[file]), call(rig, 0x02, &[file])],
        [3, 0, FAILED]
    );
    assert!(open(read_only, "new", 4) == FAILED && open(read_only, "new", 0) != FAILED);
    assert_eq!(std::fs::read(inner.join("new")).unwrap(), b"new");
    assert_eq!([call(rig, 0x15, &[DATA, 3]), call(rig, 0x15, &[DATA, 4])], [FAILED, 0]);
}
