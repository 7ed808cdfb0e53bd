//! The results of the last few pieces of work, for a filter that soon repeats itself.

use crate::error::Result;

const KEPT: usize = 4;

pub(crate) struct Recent<K, V>(Vec<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, V> Recent<K, V> {
    /// The value whose key `matches`, or else the one that `work` gives with its key.
    pub fn get(
        &mut self,
        matches: impl Fn(&K) -> bool,
        work: impl FnOnce() -> Result<(K, V)>,
    ) -> Result<&mut V> {
        match self.0.iter().position(|(key, _)| matches(key)) {
            Some(found) => self.0[..=found].rotate_right(1),
            None => {
                self.0.truncate(KEPT - 1);
                self.0.insert(0, work()?);
            }
        }
        Ok(&mut self.0[0].1)
    }
}
