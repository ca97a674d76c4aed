//! A map in order of insertion, with a shortcut that makes finding a known key a few instructions.

use std::hash::{Hash, Hasher};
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
        let hint = &mut self.hints[Scatter::of(key) % HINTS];
        match self.map.get_index(usize::from(*hint)) {
            Some((known, _)) if known == key => Some(usize::from(*hint)),
            _ => Self::search(&self.map, key, hint),
        }
    }

    #[cold]
    fn search(map: &IndexMap<K, V, RandomState>, key: &K, hint: &mut u16) -> Option<usize> {
        map.get_index_of(key).inspect(|index| *hint = *index as u16)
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

/// One multiplication a word. It need not resist chosen keys, since the map behind the hints does.
struct Scatter(u64);

impl Scatter {
    #[inline(always)]
    fn of(key: &impl Hash) -> usize {
        let mut hasher = Self(0);
        key.hash(&mut hasher);
        hasher.finish() as usize
    }
}

impl Hasher for Scatter {
    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(5) ^ word ^ (word >> 40)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            self.write_u64(
                chunk
                    .iter()
                    .rev()
                    .fold(0, |word, byte| word << 8 | u64::from(*byte)),
            );
        }
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0 >> (64 - HINTS.ilog2())
    }
}
