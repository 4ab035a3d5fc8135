//! Our programs, our test firmware and outside programs.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use object::LittleEndian;
use object::elf::PT_LOAD;
use object::read::elf::{ElfFile32, ProgramHeader};

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    built(env!("CARGO_MANIFEST_DIR")).join(path).components().collect()
}

/// A path that Cargo gave the compiler. After a cross-build it lacks its drive letter.
pub fn built(path: &str) -> PathBuf {
    std::path::absolute(path).unwrap()
}

/// A committed image, such as `image("demo")`.
pub fn image(name: &str) -> PathBuf {
    repository(&format!("hil/firmware/images/{name}.elf"))
}

/// An ELF file with the name of a `scenario` written over its placeholder.
pub fn playing(elf: &Path, scenario: &str) -> Vec<u8> {
    const UNCHOSEN: &[u8] = b"no scenario has been chosen yet";
    let mut elf = std::fs::read(elf).unwrap();
    let at = elf.windows(UNCHOSEN.len()).position(|bytes| bytes == UNCHOSEN).unwrap();
    elf[at..=at + scenario.len()].copy_from_slice(&[scenario.as_bytes(), b"\0"].concat());
    elf
}

/// A raw image: a vector table, an endless loop and `kib` in all of bytes that do not compress.
pub fn endless_image(kib: usize) -> Vec<u8> {
    let noise = (3..kib as u32 * 256).map(|index| index.wrapping_mul(0x9E37_79B9).rotate_left(index % 32));
    [0x2000_1000, 0x0800_0009, 0xE7FE_E7FE].into_iter().chain(noise).flat_map(u32::to_le_bytes).collect()
}

/// An Intel HEX image that echoes its standard input through semihosting, a character at a time.
pub fn echoing_hex() -> String {
    // The vector table, then SYS_READC, and SYS_WRITEC from the stack, in a loop.
    let code: [u16; 13] =
        [0x1000, 0x2000, 0x0009, 0x0800, 0x2007, 0x2100, 0xBEAB, 0xB401, 0x4669, 0x2003, 0xBEAB, 0xBC01, 0xE7F6];
    let record: Vec<u8> = [26, 0, 0, 0].into_iter().chain(code.into_iter().flat_map(u16::to_le_bytes)).collect();
    let checksum = record.iter().fold(0u8, |sum, byte| sum.wrapping_sub(*byte));
    let digits: String = record.iter().chain([&checksum]).map(|byte| format!("{byte:02X}")).collect();
    format!(":020000040800F2\n:{digits}\n:00000001FF\n")
}

/// The number of the one line of a file under `hil/firmware/` that contains `marker`.
pub fn line_of(file: &str, marker: &str) -> u64 {
    let source = std::fs::read_to_string(repository("hil/firmware").join(file)).unwrap();
    let lines: Vec<u64> = (1..).zip(source.lines()).filter(|(_, line)| line.contains(marker)).map(|(n, _)| n).collect();
    assert_eq!(lines.len(), 1, "`{marker}` should be on one line of {file}");
    lines[0]
}

/// Builds firmware with `hil/firmware/build.sh`, which needs the cross compiler. Paths in `arguments` start there.
pub fn compile(output: &Path, chip: &str, arguments: &[&str]) {
    output_of(Command::new("bash").arg(repository("hil/firmware/build.sh")).arg(output).arg(chip).args(arguments));
}

/// Puts an ELF file in a simulated board's flash without a probe. Secure addresses count as their Non-secure ones.
pub fn load_segments(board: &sim::Board, image: &Path) {
    const SECURE_ALIAS: u32 = 0x0400_0000;
    let bytes = std::fs::read(image).unwrap();
    let file = ElfFile32::<LittleEndian>::parse(&*bytes).unwrap();
    for header in file.elf_program_headers() {
        let address = header.p_paddr(LittleEndian) & !SECURE_ALIAS;
        if header.p_type(LittleEndian) == PT_LOAD && header.p_filesz(LittleEndian) > 0 && address >> 24 == 8 {
            board.load_flash(address, header.data(LittleEndian, &*bytes).unwrap()).unwrap();
        }
    }
}

/// The standard output of a program that must exist and succeed.
pub fn output_of(command: &mut Command) -> String {
    let output =
        command.stdin(Stdio::null()).output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

/// A process's `VmRSS` or its peak, `VmHWM`, as Linux reports it.
pub fn memory_mib(process: u32, field: &str) -> f64 {
    mib_in(&std::fs::read_to_string(format!("/proc/{process}/status")).unwrap(), field)
}

/// A field of the text of `/proc/PID/status`.
pub fn mib_in(status: &str, field: &str) -> f64 {
    let kib = status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}

/// Our binary, with its state kept out of the user's own and no probe or bench chosen by the environment.
pub fn stm32_mcp() -> Command {
    let mut command = Command::new(built(env!("CARGO_BIN_EXE_stm32-mcp")));
    command.env("STM32_MCP_STATE_DIR", built(env!("CARGO_TARGET_TMPDIR")).join("state"));
    // The user's own folder may hold a saved pod, or a login to its cloud.
    command.env("XDG_CONFIG_HOME", built(env!("CARGO_TARGET_TMPDIR")).join("config"));
    for (name, _) in std::env::vars_os() {
        let names_equipment = |start| name.to_string_lossy().starts_with(start);
        if [
            "STM32_MCP_PROBE",
            "STM32_MCP_DEVICE",
            "STM32_MCP_BENCH",
            "STM32_MCP_WIRING",
            "BENCHPOD_",
            "ACTIONS_ID_TOKEN_",
        ]
        .into_iter()
        .any(names_equipment)
        {
            command.env_remove(name);
        }
    }
    command
}

/// `stm32-mcp sim` on a free loopback port, until dropped.
pub struct SimServer {
    child: Child,
    /// `host:port`.
    pub address: String,
}

impl SimServer {
    pub fn start(device: &str, arguments: &[&str]) -> Self {
        let mut command = stm32_mcp();
        command.args(["sim", "--device", device, "--listen", "127.0.0.1:0"]).args(arguments);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        assert!(address.contains(':'), "the simulator did not start");
        Self { child, address: address.trim().into() }
    }

    pub fn probe(&self) -> String {
        format!("tcp://{}", self.address)
    }
}

impl Drop for SimServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
