//! A kernel's memory after the firmware has written over it.
//!
//! An input's first byte chooses the firmware, and each later eight bytes change one word of its RAM. `MORE_IMAGES`
//! names a folder of further ELF files that have a function `settled`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use base::{Result, Roots};
use stm32_mcp::internals::analysis::dump::Dump;
use stm32_mcp::internals::analysis::{Target as Memory, fault, rtos};
use stm32_mcp::internals::chip::cortex_m::CoreRegister;
use stm32_mcp::internals::firmware::{Program, Programs};

use crate::Target;
use crate::server::{dump_at, repository, save};
use crate::{kernel, output_of};

pub const TARGETS: &[Target] = &[Target { name: "kernel", seeds, run }];

const RAM: std::ops::Range<u32> = 0x2000_0000..0x2002_0000;

struct Firmware {
    programs: Programs,
    dump: Dump,
    /// The address and value of each word that may change.
    words: Vec<(u32, u32)>,
}

static ALL: LazyLock<Mutex<Vec<Firmware>>> = LazyLock::new(|| {
    let stand_ins =
        ["THREADX", "RTX5", "ZEPHYR", "RT_THREAD"].map(|it| vec!["kernels/main.c".into(), format!("-D{it}")]);
    let freertos = [vec!["tasks/main.c".into(), "-Itasks".into()], kernel::freertos("ARM_CM4F")].concat();
    let build = |(index, arguments): (usize, Vec<String>)| {
        let (elf, script) = (save(&format!("kernel-{index}.elf"), b""), repository("hil/firmware/build.sh"));
        output_of(Command::new(script).arg(&elf).args(["STM32F401RE", "-O0"]).args(arguments));
        elf
    };
    let mut images: Vec<PathBuf> = stand_ins.into_iter().chain([freertos]).enumerate().map(build).collect();
    let more = std::env::var_os("MORE_IMAGES").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let mut more: Vec<_> = more.map(|entry| entry.unwrap().path()).collect();
    more.sort();
    images.extend(
        more.iter().map(|file| save(file.file_name().unwrap().to_str().unwrap(), &std::fs::read(file).unwrap())),
    );
    Mutex::new(images.iter().map(|elf| Firmware::settled(elf)).collect())
});

impl Firmware {
    fn settled(elf: &Path) -> Self {
        let (mut dump, mut programs) =
            (Dump::open(&dump_at(elf, "settled")).unwrap(), Programs::new(Roots::only(&repository("")).unwrap()));
        programs.set_application(Program::load(elf).unwrap());
        dump.add_code(&programs);
        rtos::tasks(&mut dump, &programs).unwrap();
        let word = |address| Some((address, u32::from_le_bytes(dump.recorded(address, 4)?.try_into().ok()?)));
        let all: Vec<_> = RAM.step_by(4).filter_map(word).collect();
        // Most of RAM is unused stack and heap.
        let varied = all.windows(9).filter(|around| around.iter().any(|(_, value)| *value != around[0].1));
        let words = all[..4].iter().copied().chain(varied.map(|around| around[4])).collect();
        Self { programs, dump, words }
    }
}

struct Overwritten<'a> {
    dump: &'a mut Dump,
    words: Vec<(u32, u32)>,
}

impl Memory for Overwritten<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.dump.read(address, buffer)?;
        for (at, byte) in self.words.iter().flat_map(|(at, value)| (*at..).zip(value.to_le_bytes())) {
            buffer.get_mut(at.wrapping_sub(address) as usize).into_iter().for_each(|place| *place = byte);
        }
        Ok(())
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        self.dump.register(register)
    }
}

fn seeds() -> Vec<Vec<u8>> {
    (0..ALL.lock().unwrap().len() as u8)
        .map(|choice| [&[choice][..], b"\x01\0\0\0abcd\x09\0\x01\0efgh"].concat())
        .collect()
}

fn run(bytes: &[u8]) {
    let Some((choice, changes)) = bytes.split_first() else { return };
    let mut all = ALL.lock().unwrap();
    let index = usize::from(*choice) % all.len();
    let Firmware { programs, dump, words } = &mut all[index];
    let change = |&[low, high, how, _, a, b, c, d]: &[u8; 8]| {
        let (word, value) = (|index: usize| words[index % words.len()], u32::from_le_bytes([a, b, c, d]));
        let (address, old) = word(u16::from_le_bytes([low, high]).into());
        // A pointer that leads somewhere goes further than a random number.
        let (other, others_value) = word(value as usize);
        (
            address,
            [value, other, others_value, old.wrapping_add(a.cast_signed() as u32), 0, u32::MAX][usize::from(how) % 6],
        )
    };
    let mut memory = Overwritten { dump, words: changes.as_chunks().0.iter().take(64).map(change).collect() };
    let _ = rtos::tasks(&mut memory, programs);
    fault::diagnose(&mut memory, programs, None).unwrap();
}
