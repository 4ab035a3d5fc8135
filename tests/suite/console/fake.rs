//! A target that is only memory, so that a test decides each byte and the moment at which it changes.

use std::collections::BTreeMap;

use base::{AddressRange, Error, ErrorCode, Result};
use object::write::{Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use stm32_mcp::internals::console::{Console, Cursor, Filter, Link, Options, Page, Reader};

pub const RAM: AddressRange = AddressRange::new(0x2000_0000, 0x8000);
pub const BLOCK: u32 = 0x2000_0100;
pub const SKIP: u32 = 0;
pub const BLOCKING: u32 = 2;

type Meddler = Box<dyn FnMut(&mut Target)>;

pub struct Target {
    pub ram: Vec<u8>,
    /// Words of the system region.
    pub system: BTreeMap<u32, u32>,
    pub registers: [u32; 16],
    pub swo: Vec<u8>,
    pub swo_baud: Option<u32>,
    pub reads: Vec<AddressRange>,
    pub writes: Vec<AddressRange>,
    /// Runs before each read, as firmware does.
    pub meanwhile: Option<Meddler>,
}

/// A channel's descriptor, by its address.
#[derive(Clone, Copy)]
pub struct Ring(pub u32);

impl Ring {
    pub fn of(block: u32, index: u32) -> Self {
        Self(block + 24 + 24 * index)
    }

    pub fn mode(self) -> u32 {
        self.0 + 20
    }
}

impl Target {
    pub fn bytes(&mut self, address: u32, length: usize) -> &mut [u8] {
        &mut self.ram[(address - RAM.start()) as usize..][..length]
    }

    pub fn put(&mut self, address: u32, bytes: &[u8]) {
        self.bytes(address, bytes.len()).copy_from_slice(bytes);
    }

    pub fn put_words(&mut self, address: u32, words: &[u32]) {
        self.put(address, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    }

    pub fn word(&mut self, address: u32) -> u32 {
        u32::from_le_bytes(self.bytes(address, 4).try_into().unwrap())
    }

    /// Sets a block up with its buffers after it. The channels are `(name, size, mode)`, the up ones first.
    pub fn start_rtt(&mut self, block: u32, up_count: u32, channels: &[(&str, u32, u32)]) {
        self.put(block, b"SEGGER RTT\0\0\0\0\0\0");
        self.put_words(block + 16, &[up_count, channels.len() as u32 - up_count]);
        let mut free = block + 0x101;
        for (index, (name, size, mode)) in (0..).zip(channels) {
            self.put(free, format!("{name}\0").as_bytes());
            self.put_words(Ring::of(block, index).0, &[free, free + 16, *size, 0, 0, *mode]);
            free += 16 + size;
        }
    }

    fn geometry(&mut self, ring: Ring) -> [u32; 4] {
        [4, 8, 12, 16].map(|offset| self.word(ring.0 + offset))
    }

    /// Writes all of `bytes` or, if they do not fit, none.
    pub fn print(&mut self, ring: Ring, bytes: impl AsRef<[u8]>) -> bool {
        let [_, size, write, read] = self.geometry(ring);
        let fits = bytes.as_ref().len() as u32 <= (read + size - write - 1) % size;
        if fits {
            self.overwrite(ring, bytes.as_ref());
        }
        fits
    }

    /// Writes without looking at the read offset, as `defmt-rtt` does.
    pub fn overwrite(&mut self, ring: Ring, bytes: &[u8]) {
        let [buffer, size, mut write, _] = self.geometry(ring);
        for byte in bytes {
            self.put(buffer + write, &[*byte]);
            write = (write + 1) % size;
        }
        self.put_words(ring.0 + 12, &[write]);
    }

    pub fn receive(&mut self, ring: Ring) -> Vec<u8> {
        let [buffer, size, write, read] = self.geometry(ring);
        self.put_words(ring.0 + 16, &[write]);
        (0..(write + size - read) % size).map(|index| self.bytes(buffer + (read + index) % size, 1)[0]).collect()
    }
}

impl Link for Target {
    fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        if let Some(mut meanwhile) = self.meanwhile.take() {
            meanwhile(self);
            self.meanwhile = Some(meanwhile);
        }
        let range = AddressRange::new(address, into.len() as u32);
        self.reads.push(range);
        match address {
            _ if RAM.covers(range) => into.copy_from_slice(self.bytes(address, range.length as usize)),
            0xE000_0000.. if into.len() == 4 => {
                into.copy_from_slice(&self.system.get(&address).unwrap_or(&0).to_le_bytes())
            }
            _ => return Err(Error::new(ErrorCode::MemoryUnreadable, format!("nothing at {range}"))),
        }
        Ok(())
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.writes.push(AddressRange::new(address, bytes.len() as u32));
        if address >= 0xE000_0000 {
            self.system.insert(address, u32::from_le_bytes(bytes.try_into().unwrap()));
        } else {
            self.put(address, bytes);
        }
        Ok(())
    }

    fn write_input(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.write(address, bytes)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn read_then_store(&mut self, runs: &[AddressRange], store: Option<(u32, u32)>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for run in runs {
            let start = bytes.len();
            bytes.resize(start + run.length as usize, 0);
            self.read(run.start(), &mut bytes[start..])?;
        }
        store.map_or(Ok(()), |(address, value)| self.write(address, &value.to_le_bytes())).map(|()| bytes)
    }

    fn core_register(&mut self, number: u8) -> Result<u32> {
        Ok(self.registers[usize::from(number)])
    }

    fn set_core_register(&mut self, number: u8, value: u32) -> Result<()> {
        self.registers[usize::from(number)] = value;
        Ok(())
    }

    fn start_swo(&mut self, baud: u32) -> Result<()> {
        self.swo_baud = Some(baud);
        Ok(())
    }

    fn read_swo(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.swo))
    }
}

/// An ELF file with these symbols. Those that are JSON are defmt's, and go in its section.
pub fn elf(symbols: &[(&str, u32)]) -> Vec<u8> {
    let mut elf = Object::new(BinaryFormat::Elf, Architecture::Arm, Endianness::Little);
    let data = elf.add_section(Vec::new(), b".data".into(), SectionKind::Data);
    let has_defmt = symbols.iter().any(|(name, _)| name.starts_with('{'));
    let strings = has_defmt.then(|| elf.add_section(Vec::new(), b".defmt".into(), SectionKind::ReadOnlyData));
    for (name, address) in symbols {
        elf.add_symbol(Symbol {
            name: name.as_bytes().into(),
            value: (*address).into(),
            size: 1,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(strings.filter(|_| name.starts_with('{')).unwrap_or(data)),
            flags: SymbolFlags::None,
        });
    }
    elf.write().unwrap()
}

/// A reader on a fake target.
pub struct Rig {
    pub target: Target,
    pub reader: Reader,
    pub console: Console,
    cursor: Cursor,
}

impl Rig {
    pub fn with(elves: &[&[u8]], options: Options) -> Self {
        let console = Console::new().unwrap();
        let target = Target {
            ram: vec![0; RAM.length as usize],
            system: BTreeMap::new(),
            registers: [0; 16],
            swo: Vec::new(),
            swo_baud: None,
            reads: Vec::new(),
            writes: Vec::new(),
            meanwhile: None,
        };
        Self { target, reader: Reader::new(console.clone(), elves, vec![RAM], options), console, cursor: Cursor::START }
    }

    /// With an ELF file that puts the block at [`BLOCK`].
    pub fn new() -> Self {
        Self::with(&[&elf(&[("_SEGGER_RTT", BLOCK)])], Options::default())
    }

    pub fn poll(&mut self, times: usize) {
        for _ in 0..times {
            self.reader.poll(&mut self.target).unwrap();
        }
    }

    /// Drains the target, and gives what is new.
    pub fn page(&mut self) -> Page {
        self.reader.drain(&mut self.target).unwrap();
        let page = self.console.read(self.cursor, Filter::All, usize::MAX).unwrap();
        self.cursor = page.cursor;
        page
    }

    pub fn text(&mut self) -> String {
        self.page().text
    }
}
