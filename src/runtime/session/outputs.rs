//! The results of a run.

use std::ops::Index;

use crate::tensor::Tensor;

/// A run's outputs by name, in the order in which the graph declared them.
///
/// Indexing with a name that the graph did not declare panics, as it does for a map.
#[derive(Clone, Debug)]
pub struct Outputs<T = Tensor>(pub(crate) Vec<(String, T)>);

impl<T> Outputs<T> {
    /// The output called `name`.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find_map(|(own, output)| (own == name).then_some(output))
    }

    /// Each name with its output.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(name, output)| (name.as_str(), output))
    }
}

impl<T> Index<&str> for Outputs<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, name: &str) -> &T {
        let Some(output) = self.get(name) else {
            panic!(
                "no output is called {name:?}; there are {:?}",
                self.iter().map(|(name, _)| name).collect::<Vec<_>>()
            );
        };
        output
    }
}

impl<T> IntoIterator for Outputs<T> {
    type Item = (String, T);
    type IntoIter = std::vec::IntoIter<(String, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
