//! The lines on which peripherals ask for DMA transfers.

/// The requests of a peripheral with data registers. Each stays high until its register is read or written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DmaRequests {
    /// It has data to be read.
    pub rx: bool,
    /// It has room for data.
    pub tx: bool,
}

/// Some of a peripheral's request lines: the two of [`DmaRequests`], and those that an event raises and that fall when
/// a controller acknowledges them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DmaLines(u32);

impl DmaLines {
    pub const RX: DmaLines = DmaLines(1);
    pub const TX: DmaLines = DmaLines(2);
    pub const EITHER: DmaLines = DmaLines(3);

    /// In the order of a timer's DIER: update, channels 1 to 4, commutation and trigger.
    pub const fn of_events(events: u32) -> DmaLines {
        DmaLines(events << 2)
    }

    pub fn events(self) -> u32 {
        self.0 >> 2
    }

    pub fn overlaps(self, other: DmaLines) -> bool {
        self.0 & other.0 != 0
    }
}

impl From<DmaRequests> for DmaLines {
    fn from(DmaRequests { rx, tx }: DmaRequests) -> DmaLines {
        DmaLines(u32::from(rx) | u32::from(tx) << 1)
    }
}

/// A controller's answer to a request.
#[derive(Clone, Copy, Debug)]
pub struct DmaAck {
    pub lines: DmaLines,
    /// The transfer ended its block.
    pub is_last: bool,
}
