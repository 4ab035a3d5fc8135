//! Part names, memory maps, registers and pins.

mod aliases;
mod boards;
mod candidates;
pub mod cortex_m;
mod debug_support;
mod dies;
mod family;
mod identity;
mod memory;
mod names;
mod overview;
mod pinout;
mod protection;
mod registers;
mod targets;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use probe_rs::config::{CoreType, Target};

pub use boards::{BoardConsole, KnownBoard};
pub use candidates::Candidates;
pub use chip_data::model::{
    Access, DmaChannel, DmaRoute, DmaVia, Field, FieldName, Interrupt, KernelClock, OnWrite, PinRoute, Register,
};
pub use debug_support::{DebugBits, Purpose};
pub use family::{Core, CoreKind, Family, core_kind_of};
pub use identity::{Identity, Verdict};
pub use memory::{Region, RegionKind};
pub use overview::{FieldInfo, PeripheralInfo, PinInfo, RegisterInfo};
pub use pattern::fits;
pub use pinout::{DebugRole, Function, Pin, Pinout, debug_role, pin_name};
pub use protection::{Forbidden, OptionBytes, ReadProtection};
pub use registers::{
    FieldRef, FieldValue, Peripheral, ReadEffect, Reading, RegisterMap, RegisterRef, Selection, SideEffect, Svd,
};

use base::{Error, ErrorCode, Result};
use chip_data::pattern;
use names::Named;
use registers::LazySvd;

/// Reads one aligned word of a live core or a dump.
pub type ReadWord<'a> = &'a mut dyn FnMut(u32) -> Result<u32>;

/// Descriptions that the user has. The caller checks the paths against the roots.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// probe-rs target files, or folders of them.
    pub target_files: Vec<PathBuf>,
    pub svd: Option<PathBuf>,
    /// Where installed tools keep SVD files. Searched when `svd` is not given.
    pub svd_folders: Vec<PathBuf>,
}

/// One core's view of a chip.
#[derive(Clone)]
pub struct Chip(Arc<Inner>);

struct Inner {
    origin: Origin,
    cores: Vec<Core>,
    core: usize,
    memory: Vec<Region>,
    registers: RegisterMap,
    secure_registers: OnceLock<RegisterMap>,
    interrupts: Vec<Interrupt>,
    dma_channels: Vec<DmaChannel>,
    pins: Vec<String>,
}

/// The result of looking up a chip's name, before a core is chosen.
#[derive(Clone)]
struct Origin {
    name: String,
    note: Option<String>,
    board: Option<KnownBoard>,
    stm32: Option<Named>,
    /// probe-rs's description. For an STM32 it is loaded on demand, unless the user's file supplies it.
    target: Option<Target>,
    svd: Arc<LazySvd>,
}

impl Chip {
    pub fn named(name: &str) -> Result<Self> {
        Self::find(name, &Sources::default())
    }

    /// Takes an order code, a CubeMX name, a header macro, a board, or any name that probe-rs knows.
    pub fn find(name: &str, sources: &Sources) -> Result<Self> {
        Origin::find(name.trim(), sources)?.into_chip()
    }

    /// Every STM32 in the built-in table.
    #[cfg(feature = "internals")]
    pub fn all_names() -> Vec<String> {
        let mut names: Vec<_> = chip_data::parts().iter().map(|part| format!("STM32{}", part.name)).collect();
        names.dedup();
        names
    }

    pub fn name(&self) -> &str {
        &self.0.origin.name
    }

    /// What was assumed, when the name fits several parts.
    pub fn note(&self) -> Option<&str> {
        self.0.origin.note.as_deref()
    }

    /// `None` for another maker's chip.
    pub fn family(&self) -> Option<Family> {
        Family::of(self.part()?).map(|(family, _)| family)
    }

    pub fn board(&self) -> Option<&KnownBoard> {
        self.0.origin.board.as_ref()
    }

    /// The first call for an STM32 loads probe-rs's registry.
    pub fn target(&self) -> Result<Target> {
        let target = self.0.origin.target.clone().or_else(|| targets::for_part(self.part()?, self.memory()));
        target.ok_or_else(|| {
            Error::new(ErrorCode::Unsupported, format!("probe-rs has no description of the {}", self.name()))
                .hint("Make one with probe-rs's target-gen, and start the server with --target-file.")
        })
    }

    /// In the order of the target's cores.
    pub fn cores(&self) -> &[Core] {
        &self.0.cores
    }

    pub fn core(&self) -> &Core {
        &self.0.cores[self.0.core]
    }

    pub fn core_index(&self) -> usize {
        self.0.core
    }

    /// The same chip as another core sees it. Takes `cm4`, `M4`, `Cortex-M4` or an index.
    pub fn with_core(&self, core: &str) -> Result<Self> {
        self.0.origin.clone().with_core(core)
    }

    /// This core's name, on a chip that has two.
    pub fn distinct_core_name(&self) -> Option<String> {
        (self.cores().len() > 1).then(|| self.core().name.clone())
    }

    pub fn core_at(&self, index: usize) -> Result<Self> {
        self.with_core(&index.to_string())
    }

    /// Without `_IRQn`. `irq` is the exception number less 16.
    pub fn interrupt_name(&self, irq: u32) -> Option<&str> {
        let is_it = |interrupt: &&Interrupt| interrupt.number == irq;
        let found = self.0.interrupts.iter().find(is_it).or_else(|| self.svd()?.interrupts.iter().find(is_it));
        found.map(|interrupt| interrupt.name.as_str())
    }

    /// Those of the built-in table.
    pub fn interrupts(&self) -> &[Interrupt] {
        &self.0.interrupts
    }

    pub fn dma_channels(&self) -> &[DmaChannel] {
        &self.0.dma_channels
    }

    /// Among parts with the same flash, the one with the most peripherals and pins has the highest.
    pub fn rank(&self) -> u32 {
        self.0.origin.stm32.as_ref().map_or(0, |named| named.part.rank)
    }

    /// The table's name for the part, without `STM32`.
    pub fn part(&self) -> Option<&'static str> {
        self.0.origin.stm32.as_ref().map(|named| named.part.name.as_str())
    }
}

impl fmt::Debug for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Origin {
    fn find(text: &str, sources: &Sources) -> Result<Self> {
        let from_files = targets::from_files(&sources.target_files)?;
        let board = KnownBoard::find(text);
        let stm32 = names::resolve(board.as_ref().map_or(text, |board| &board.chip));
        // An STM32 that we do not recognise would escape the guard on its option bytes, so probe-rs is not asked.
        let other_maker = stm32.is_none() && text.len() > 2 && !fits("STM32* NUCLEO*", &text.to_ascii_uppercase());
        let users = |name: &str| from_files.get_target_by_name(name).ok().filter(|_| !name.is_empty());
        let target = users(text)
            .or_else(|| users(&stm32.as_ref()?.name))
            .or_else(|| other_maker.then(|| targets::built_in(text)).flatten());
        let name = stm32.as_ref().map(|named| &named.name).or(target.as_ref().map(|target| &target.name)).cloned();
        let Some(name) = name else {
            let boards = KnownBoard::all().iter().map(|board| board.name.clone());
            let others = other_maker.then(targets::built_in_names).into_iter().flatten();
            return Err(names::unknown(
                text,
                boards.chain(others).chain(targets::names(&from_files).map(str::to_owned)),
            ));
        };
        let note = stm32.as_ref().filter(|named| !named.exact).map(|named| {
            format!("`{text}` fits several parts; the memory and pins of the STM32{} are assumed", named.part.name)
        });
        let svd = Arc::new(LazySvd::new(sources, stm32.as_ref().map(|named| named.part.name.as_str()))?);
        let board = board.zip(stm32.as_ref()).map(|(board, named)| KnownBoard { chip: named.name.clone(), ..board });
        Ok(Self { name, note, board, stm32, target, svd })
    }

    fn into_chip(self) -> Result<Chip> {
        let core = self.stm32.as_ref().and_then(|named| named.core);
        self.with_core(core.unwrap_or("0"))
    }

    fn cores(&self) -> Vec<Core> {
        let core = |name: &str, kind| Core { name: name.to_owned(), kind };
        let Some(named) = &self.stm32 else {
            let cores = self.target.iter().flat_map(|target| &target.cores);
            return cores.map(|theirs| core(&theirs.name, CoreKind::Other)).collect();
        };
        match Family::of(&named.part.name) {
            Some((_, kind)) if named.part.core.is_empty() => vec![core("main", kind)],
            Some((Family::Wl, _)) => vec![core("cm4", CoreKind::M4), core("cm0p", CoreKind::M0Plus)],
            _ => vec![core("cm7", CoreKind::M7), core("cm4", CoreKind::M4)],
        }
    }

    fn with_core(self, wanted: &str) -> Result<Chip> {
        let cores = self.cores();
        let plain = |name: &str| {
            let name = name.to_ascii_lowercase().replace(['-', '_', ' '], "").replace("plus", "p").replace('+', "p");
            name.trim_start_matches("cortex").trim_start_matches('c').to_owned()
        };
        let is_wanted = |(index, core): (usize, &Core)| {
            [index.to_string(), plain(&core.name), plain(&core.kind.to_string())].contains(&plain(wanted))
        };
        let Some(core) = cores.iter().enumerate().position(is_wanted) else {
            let names: Vec<_> = cores.iter().map(|core| core.name.as_str()).collect();
            return Err(Error::invalid_argument(format!("the {} has no core `{wanted}`", self.name))
                .hint(format!("Its cores are: {}.", names.join(", "))));
        };

        let mut description = self.stm32.as_ref().map_or_else(chip_data::Description::default, |named| {
            let is_this_core =
                |part: &&chip_data::model::Part| part.name == named.part.name && part.core == cores[core].name;
            chip_data::describe(chip_data::parts().iter().find(is_this_core).unwrap_or(named.part))
        });
        let architecture = self.target.as_ref().and_then(|target| target.cores.get(core)).map(|core| core.core_type);
        description.peripherals.extend(match (cores[core].kind, architecture) {
            (CoreKind::M0 | CoreKind::M0Plus, _) | (CoreKind::Other, Some(CoreType::Armv6m)) => {
                chip_data::core_peripherals(false)
            }
            (CoreKind::Other, other) if !other.is_some_and(|kind| kind.is_cortex_m()) => Vec::new(),
            _ => chip_data::core_peripherals(true),
        });
        let memory = match (&self.target, &self.stm32) {
            (_, Some(named)) => memory::of_part(&named.part.name, &description.memory),
            (target, None) => target.as_ref().map(memory::of_target).unwrap_or_default(),
        };
        let chip_data::Description { peripherals, interrupts, dma_channels, pins, .. } = description;
        let registers = RegisterMap::built_in(peripherals);
        let secure_registers = OnceLock::new();
        Ok(Chip(Arc::new(Inner {
            origin: self,
            cores,
            core,
            memory,
            registers,
            secure_registers,
            interrupts,
            dma_channels,
            pins,
        })))
    }
}

/// Turns a read that faulted into `None`, and passes a failure of the link on.
pub fn unless_unreadable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == ErrorCode::MemoryUnreadable => Ok(None),
        result => result.map(Some),
    }
}
