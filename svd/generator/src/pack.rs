//! Walks stm32-metapac's sources and lays out the table.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::literal::Value;
use crate::model::{Contents, Index, Instance, MemoryKind, Part, Register, Span};
use crate::{overlay, parts, registers};

/// Parts whose names agree this far (`stm32f40`) share a pool.
const POOL_PREFIX: usize = 8;
const CORE_SUFFIXES: [&str; 3] = ["-cm7", "-cm4", "-cm0p"];
/// Packet buffers and the like: memory, though listed word by word.
const BUFFERS: [&str; 2] = ["usbram", "fdcanram"];
const CRYPTOGRAPHY: [&str; 4] = ["AES", "AES1", "CRYP", "SAES"];

pub fn table(sources: &Path) -> Vec<u8> {
    let mut packer = Packer { sources: sources.to_owned(), data: Vec::new(), blocks: HashMap::new() };
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for entry in fs::read_dir(sources.join("chips")).expect("the chips folder") {
        let name = entry.expect("a folder entry").file_name().to_string_lossy().into_owned();
        if name.starts_with("stm32") {
            groups.entry(name[..POOL_PREFIX].to_owned()).or_default().push(name);
        }
    }
    let mut parts = Vec::new();
    for mut folders in groups.into_values() {
        folders.sort();
        parts.extend(packer.group(&folders));
    }
    let index = packed(&Index { parts, baseline_core: packer.core(false), mainline_core: packer.core(true) });
    [&(index.len() as u32).to_le_bytes()[..], &index, &packer.data].concat()
}

fn encoded(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the model is plain data")
}

fn packed(value: &impl Serialize) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec(&encoded(value), 9)
}

#[derive(Default)]
struct Pool {
    items: Vec<Vec<u8>>,
    positions: HashMap<Vec<u8>, u32>,
}

impl Pool {
    fn add(&mut self, value: &impl Serialize) -> u32 {
        *self.positions.entry(encoded(value)).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

struct Packer {
    sources: PathBuf,
    data: Vec<u8>,
    /// The section and size of each register block already written, by layout and block name.
    blocks: HashMap<(String, String), (Span, u32)>,
}

impl Packer {
    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.sources.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    fn section(&mut self, value: &impl Serialize) -> Span {
        let bytes = packed(value);
        let span = Span { offset: self.data.len() as u32, length: bytes.len() as u32 };
        self.data.extend(bytes);
        span
    }

    fn block(&mut self, mut registers: Vec<Register>) -> (Span, u32) {
        registers.sort_by_key(|register| register.offset);
        for register in &mut registers {
            register.fields.sort_by_key(|field| field.mask.trailing_zeros());
        }
        let size = registers.iter().map(|register| register.offset + register.bits / 8).max();
        (self.section(&registers), size.unwrap_or(0))
    }

    fn core(&mut self, mainline: bool) -> Span {
        let instance = |(name, address, registers): (&str, u32, Vec<Register>)| {
            let (span, size) = self.block(registers);
            let (name, layout) = (name.to_owned(), "core".to_owned());
            Instance { name, address, layout, registers: Some(span), size, ..Instance::default() }
        };
        let instances: Vec<_> = overlay::core_peripherals(mainline).into_iter().map(instance).collect();
        self.section(&instances)
    }

    fn group(&mut self, folders: &[String]) -> Vec<Part> {
        let mut pool = Pool::default();
        let mut parts: Vec<_> = folders.iter().map(|folder| self.part(folder, &mut pool)).collect();
        let span = self.section(&pool.items);
        parts.iter_mut().for_each(|part| part.pool = span);
        parts
    }

    fn part(&mut self, folder: &str, pool: &mut Pool) -> Part {
        let own = self.read(&format!("chips/{folder}/metadata.rs"));
        let shared = own.split('"').nth(1).and_then(|path| path.strip_prefix("../")).expect("an include! comes first");
        let shared = self.read(&format!("chips/{shared}"));
        let list = |name| Value::of_static(&shared, name);

        let memory = parts::memory(&Value::of_static(&own, "METADATA"));
        let peripherals = list("PERIPHERALS");
        let instances: Vec<_> = peripherals.as_list().iter().map(|one| self.instance(one, &peripherals)).collect();
        let pins: Vec<_> = list("PINS").as_list().iter().map(|pin| pin.text("name")).collect();
        let contents = Contents {
            memory: pool.add(&memory),
            peripherals: instances.iter().map(|instance| pool.add(instance)).collect(),
            interrupts: pool.add(&Vec::from_iter(list("INTERRUPTS").as_list().iter().map(parts::interrupt))),
            dma_channels: pool.add(&Vec::from_iter(list("DMA_CHANNELS").as_list().iter().map(parts::dma_channel))),
            pins: pool.add(&pins),
        };

        let suffix = CORE_SUFFIXES.into_iter().find(|suffix| folder.ends_with(suffix)).unwrap_or_default();
        // The fullest part, but a second core or cryptography is not assumed.
        let ordinary = suffix.is_empty() && !instances.iter().any(|one| CRYPTOGRAPHY.contains(&one.name.as_str()));
        Part {
            name: folder["stm32".len()..folder.len() - suffix.len()].to_uppercase(),
            core: suffix.trim_start_matches('-').to_owned(),
            flash_kib: memory.iter().filter(|one| one.kind == MemoryKind::Flash).map(|one| one.size / 1024).sum(),
            rank: (u32::from(ordinary) << 20) | ((instances.len() as u32) << 10) | pins.len() as u32,
            pool: Span::default(),
            contents: pool.add(&contents),
        }
    }

    fn instance(&mut self, peripheral: &Value, all: &Value) -> Instance {
        let mut instance = parts::instance(peripheral);
        // UART4 and UART5 of the F2 and L1 are listed without registers. They are USARTs less a few features.
        let usart = || all.as_list().iter().find(|one| one.text("name") == "USART1")?.optional("registers");
        let described =
            peripheral.optional("registers").or_else(|| usart().filter(|_| instance.name.starts_with("UART")));
        let Some(described) = described else { return instance };

        let kind = described.text("kind");
        let file = format!("{kind}_{}", described.text("version"));
        // The H7 counts these channels from zero, where other families count from one.
        instance.layout = if instance.name.starts_with("BDMA") { "bdma_h7".to_owned() } else { file.clone() };
        if file.starts_with("comp_h7") {
            // Each comparator is listed at its own register, but with the registers of the pair.
            instance.address &= !0x3FF;
        }
        let key = (instance.layout.clone(), described.text("block"));
        if !self.blocks.contains_key(&key) {
            let source = self.read(&format!("registers/{file}.rs"));
            let block = self.block(registers::flatten(&Value::of_static(&source, "REGISTERS"), &key.0, &key.1));
            self.blocks.insert(key.clone(), block);
        }
        let (span, size) = self.blocks[&key];
        Instance { registers: (!BUFFERS.contains(&kind.as_str())).then_some(span), size, block: key.1, ..instance }
    }
}
