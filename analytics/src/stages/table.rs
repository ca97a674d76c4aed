//! A map in order of insertion, with a shortcut that makes finding a known key a few instructions.

use std::hash::{BuildHasher, Hash};
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

const HINTS: usize = 1024;

pub(super) struct Table<K, V> {
    map: IndexMap<K, V, RandomState>,
    /// By hash, where a key was last found. A wrong hint only costs the full search.
    hints: Box<[u16; HINTS]>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            map: IndexMap::default(),
            hints: Box::new([0; HINTS]),
        }
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    #[inline(always)]
    pub fn find(&mut self, key: &K) -> Option<usize> {
        let hint = &mut self.hints[self.map.hasher().hash_one(key) as usize % HINTS];
        match self.map.get_index(usize::from(*hint)) {
            Some((known, _)) if known == key => Some(usize::from(*hint)),
            _ => self
                .map
                .get_index_of(key)
                .inspect(|index| *hint = *index as u16),
        }
    }

    pub fn insert(&mut self, key: K, value: V) -> usize {
        self.map.insert_full(key, value).0
    }

    /// Removes entries, which changes the indexes of the others.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.map.retain(|_, value| keep(value));
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.map.values_mut()
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }
}

impl<K, V> Index<usize> for Table<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, index: usize) -> &V {
        &self.map[index]
    }
}

impl<K, V> IndexMut<usize> for Table<K, V> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut V {
        &mut self.map[index]
    }
}
