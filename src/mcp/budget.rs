//! Cutting lists to the bytes that a result may take.

use serde::Serialize;

pub fn json_bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Hands out the items of one or more lists, from an offset on, while their JSON fits. The first always does.
pub struct Page {
    offset: usize,
    seen: usize,
    room: usize,
    next: Option<usize>,
}

impl Page {
    pub fn new(bytes: usize, offset: usize) -> Self {
        Self { offset, seen: 0, room: bytes, next: None }
    }

    /// Counts `item`, and says whether it is on this page.
    pub fn admits(&mut self, item: &impl Serialize) -> bool {
        let position = self.seen;
        self.seen += 1;
        if position < self.offset || self.next.is_some() {
            return false;
        }
        let size = json_bytes(item) + 1;
        if size > self.room && position > self.offset {
            self.next = Some(position);
        }
        self.room = self.room.saturating_sub(size);
        self.next.is_none()
    }

    pub fn take<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().filter(|item| self.admits(item)).collect()
    }

    /// The offset of the next page, if an item did not fit.
    pub fn next_offset(&self) -> Option<usize> {
        self.next
    }
}

#[cfg(test)]
mod tests {
    use super::Page;

    #[test]
    fn pages_give_each_item_once_even_if_one_is_larger_than_a_page() {
        let items = ["a", "b", "far too long for any page", "c", "d", "e"];
        let (mut pages, mut offset) = (Vec::new(), Some(0));
        while let Some(start) = offset {
            let mut page = Page::new(8, start);
            pages.push(page.take(items));
            offset = page.next_offset();
        }
        assert_eq!(pages, [&items[..2], &items[2..3], &items[3..5], &items[5..]]);
    }
}
