//! A copy-on-write page of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Every RAM and flash of an STM32 starts and ends on a multiple of this.
pub const PAGE_BYTES: u32 = 1024;

/// Grouping the bytes by word makes an aligned access a single indexing.
pub type Words = [[u8; 4]; PAGE_BYTES as usize / 4];

/// An owned page is kept apart from a shared one, so that a store need not check a reference count.
#[derive(Clone)]
pub enum Page {
    Shared(Arc<Words>),
    Owned(Box<Words>),
}

impl Page {
    pub fn filled(byte: u8) -> Page {
        Page::Shared(Arc::new([[byte; 4]; _]))
    }

    #[inline(always)]
    pub fn words(&self) -> &Words {
        match self {
            Page::Owned(words) => words,
            // A predicted branch costs a load less time than choosing the pointer by arithmetic, which `black_box` prevents.
            Page::Shared(words) => {
                std::hint::black_box(());
                words
            }
        }
    }

    /// Copies the page first if it is shared.
    pub fn words_mut(&mut self) -> &mut Words {
        match self {
            Page::Owned(words) => words,
            Page::Shared(words) => {
                *self = Page::Owned(Box::new(**words));
                self.words_mut()
            }
        }
    }

    pub fn share(&mut self) {
        if let Page::Owned(words) = self {
            *self = Page::Shared(Arc::new(**words));
        }
    }
}

impl PartialEq for Page {
    fn eq(&self, other: &Page) -> bool {
        std::ptr::eq(self.words(), other.words()) || self.words() == other.words()
    }
}

/// Stands for where the host keeps the pages of one memory. Moving a page makes a new one, and so does cloning the
/// memory. It is no part of the chip's state, so all compare as equal.
pub struct Placement(u64);

impl Placement {
    /// Takes on the other's identity, and returns whether it had it already.
    #[inline(always)]
    pub fn follow(&mut self, other: &Placement) -> bool {
        std::mem::replace(&mut self.0, other.0) == other.0
    }
}

impl Default for Placement {
    fn default() -> Placement {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Placement(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Placement {
    fn clone(&self) -> Placement {
        Placement::default()
    }
}

impl PartialEq for Placement {
    fn eq(&self, _: &Placement) -> bool {
        true
    }
}
