//! Linear forms over the unbounded integers.

use kenaz_ir::{Atom, VarId};

const MAX_TERMS: usize = 5;

/// A constant plus a few multiples of distinct variables. Arithmetic on forms is exact, and gives
/// `None` where a number or the count of terms would outgrow the representation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::simplify) struct Linear {
    pub(in crate::simplify) constant: i128,
    /// In order of variable, with no factor of zero, and with the unused places last.
    terms: [Option<(VarId, i64)>; MAX_TERMS],
}

impl From<Atom> for Linear {
    fn from(atom: Atom) -> Self {
        let mut form = Self::constant(atom.as_int().unwrap_or(0));
        form.terms[0] = atom.as_var().map(|var| (var, 1));
        form
    }
}

impl From<VarId> for Linear {
    fn from(var: VarId) -> Self {
        Atom::Var(var).into()
    }
}

impl Linear {
    pub(in crate::simplify) fn constant(constant: i128) -> Self {
        Self { constant, terms: [None; MAX_TERMS] }
    }

    /// `high - low - gap`, which is not negative exactly when `low + gap <= high`.
    pub(super) fn slack(low: impl Into<Self>, high: impl Into<Self>, gap: i128) -> Option<Self> {
        high.into().plus(-1, &low.into())?.offset(-gap)
    }

    /// Each variable with its factor, oldest first.
    pub(in crate::simplify) fn terms(&self) -> impl Iterator<Item = (VarId, i64)> + use<> {
        self.terms.into_iter().map_while(|term| term)
    }

    pub(super) fn factor(&self, var: VarId) -> i64 {
        self.terms().find(|&(other, _)| other == var).map_or(0, |(_, factor)| factor)
    }

    pub(super) fn offset(self, amount: i128) -> Option<Self> {
        Some(Self { constant: self.constant.checked_add(amount)?, ..self })
    }

    pub(super) fn times(&self, factor: i64) -> Option<Self> {
        Self::constant(0).plus(factor, self)
    }

    /// `self + factor * other`.
    pub(in crate::simplify) fn plus(&self, factor: i64, other: &Self) -> Option<Self> {
        let mut sum = Self::constant(self.constant.checked_add(other.constant.checked_mul(factor.into())?)?);
        let (mut left, mut right, mut filled) = (0, 0, 0);
        loop {
            let (a, b) = (self.terms.get(left).copied().flatten(), other.terms.get(right).copied().flatten());
            let var = match (a, b) {
                (Some((a, _)), Some((b, _))) => a.min(b),
                (Some((var, _)), None) | (None, Some((var, _))) => var,
                (None, None) => return Some(sum),
            };
            let take = |term: Option<(VarId, i64)>, position: &mut usize| {
                let found = term.filter(|&(other, _)| other == var);
                *position += usize::from(found.is_some());
                found.map_or(0, |(_, factor)| factor)
            };
            let total = take(a, &mut left).checked_add(take(b, &mut right).checked_mul(factor)?)?;
            if total != 0 {
                *sum.terms.get_mut(filled)? = Some((var, total));
                filled += 1;
            }
        }
    }

    /// The form with `value` in the place of `var`.
    pub(super) fn substitute(&self, var: VarId, value: &Self) -> Option<Self> {
        let factor = self.factor(var);
        self.plus(factor.checked_neg()?, &var.into())?.plus(factor, value)
    }
}
