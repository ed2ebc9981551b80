//! An array with a place for every document or turn, which costs only as much as a search touches of it.

use std::ops::{Index, IndexMut};

const PAGE: usize = 1024;

/// Every item starts as `T::default()`.
pub(crate) struct Sparse<T> {
    pages: Vec<Option<Box<[T; PAGE]>>>,
    untouched: T,
}

impl<T: Copy + Default> Sparse<T> {
    pub fn new(length: usize) -> Self {
        Self { pages: vec![None; length.div_ceil(PAGE)], untouched: T::default() }
    }
}

impl<T> Index<usize> for Sparse<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        self.pages[index / PAGE].as_ref().map_or(&self.untouched, |page| &page[index % PAGE])
    }
}

impl<T: Copy> IndexMut<usize> for Sparse<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE].get_or_insert_with(|| Box::new([self.untouched; PAGE]))[index % PAGE]
    }
}
