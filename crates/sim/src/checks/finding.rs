//! What the checks report, as addresses and numbers. Whoever has the symbols puts it into words.

/// An instruction, and then each call that led to it.
pub type Calls = Vec<u32>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub problem: Problem,
    pub calls: Calls,
    pub context: Context,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Context {
    Main,
    /// With the exception's number.
    Handler(u16),
    /// With its name, if the kernel is known.
    Task(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Unwritten {
        origin: Origin,
        decides: Decision,
    },
    OutOfBounds {
        object: Object,
        direction: Direction,
        offset: i32,
        bytes: u32,
    },
    UseAfterFree {
        block: Block,
        direction: Direction,
        offset: i32,
    },
    DoubleFree {
        block: Block,
    },
    StackOverflow {
        limit: u32,
        size: u32,
        excess: u32,
        is_main: bool,
        is_saving_context: bool,
    },
    LostUpdate {
        address: u32,
        other: Context,
        other_pc: u32,
    },
    ClockOff {
        peripheral: &'static str,
        address: u32,
        direction: Direction,
    },
    /// The calls are those that gave the controller the address.
    Dma {
        controller: &'static str,
        address: u32,
        direction: Direction,
        mistake: DmaMistake,
    },
    /// The core read its cache's old copy of what DMA has written.
    StaleCache {
        address: u32,
    },
    /// Priorities are numbered as `NVIC_SetPriority` takes them.
    UrgentKernelCall {
        function: u32,
        priority: u8,
        ceiling: u8,
    },
    TaskCallInHandler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Branch,
    Address,
    Register(u32),
}

/// Where a value that nobody wrote was first loaded from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Local {
        name: String,
        function: u32,
    },
    /// A slot with no name in the frame of the function that starts here.
    Frame(u32),
    Heap(Option<Block>),
    Static(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Global { start: u32, size: u32 },
    Local { name: String, function: u32, size: u32 },
    Block(Block),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: u32,
    pub size: u32,
    pub allocated: Calls,
    pub freed: Option<Calls>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DmaMistake {
    Unreachable,
    /// The memory belonged to the function that starts here, which has returned.
    DeadFrame(u32),
    /// What the core wrote there is still only in its cache.
    NotCleaned,
}
