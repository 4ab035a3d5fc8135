//! An image that is linked to run from RAM.

use super::{Image, Segment, invalid, vectors};
use base::Result;

#[derive(Clone)]
pub struct RamImage {
    pub segments: Vec<Segment>,
    pub vector_table: u32,
    pub stack: u32,
    pub entry: u32,
}

impl RamImage {
    /// Its vector table starts a segment or a section, and leads into the image.
    pub fn new(image: &Image) -> Result<Self> {
        let sections = image.symbols().into_iter().flat_map(|program| program.sections());
        let starts = image.segments.iter().map(|it| it.address).chain(sections.filter_map(|it| it.load_address));
        let holding = |address| image.segments.iter().find(|segment| segment.range().contains(address));
        let table_at = |vector_table: u32| {
            let segment = holding(vector_table)?;
            let (stack, entry) = vectors(&segment.bytes[(vector_table - segment.address) as usize..])?;
            holding(entry).map(|_| Self { segments: image.segments.clone(), vector_table, stack, entry })
        };
        starts.filter(|start| start.is_multiple_of(128)).find_map(table_at).ok_or_else(|| {
            invalid("it lies wholly in RAM, and has no vector table to start from")
                .hint("To put data in RAM, write it as memory.")
        })
    }
}
