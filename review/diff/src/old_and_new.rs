//! A pair of values, one for each of the two policies that are compared.

/// One value for the old policy, and the corresponding value for the new policy.
#[derive(Clone, Copy)]
pub struct OldAndNew<T> {
    /// The value for the policy that is being replaced.
    pub old: T,
    /// The value for the policy that replaces the old one.
    pub new: T,
}

impl<T> OldAndNew<T> {
    /// Applies `convert` to the old value and to the new value.
    pub(crate) fn map<U>(self, convert: impl Fn(T) -> U) -> OldAndNew<U> {
        OldAndNew { old: convert(self.old), new: convert(self.new) }
    }
}
