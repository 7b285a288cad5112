//! The values of a program's named sizes on one machine.

use std::ops::{Deref, RangeInclusive};

use crate::{NamedSize, SizeClass};

/// A setting for each of a program's named sizes, in the order of [`SizeId`](crate::SizeId).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes(Vec<SizeSetting>);

/// A named size and its value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SizeSetting {
    /// Unique in the program.
    pub name: String,
    /// What it is for.
    pub class: SizeClass,
    /// Its value on this machine unless it is set.
    pub default: i64,
    /// Its value now.
    pub value: i64,
    /// The values that it may be given.
    pub range: RangeInclusive<i64>,
}

/// Why a size was not set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SizeError {
    /// The program has no such size.
    #[error("the program has no size named `{name}`; it has {}", list(known))]
    Unknown {
        /// The name that was given.
        name: String,
        /// The names of those that it has.
        known: Vec<String>,
    },
    /// The machine does not take the value.
    #[error("the size `{name}` cannot be {value}; choose from {} to {}", range.start(), range.end())]
    OutOfRange {
        /// The name of the size.
        name: String,
        /// The value that was given.
        value: i64,
        /// The values that it may be given.
        range: RangeInclusive<i64>,
    },
}

impl Sizes {
    /// The greatest value of a size on the CPU, unless it is a threshold.
    pub const CPU_MAX: i64 = 1 << 16;

    /// The defaults on a machine. `of_class` gives the value for a size with no default of its own,
    /// and the greatest value.
    pub fn new(declared: &[NamedSize], of_class: impl Fn(SizeClass) -> (i64, i64)) -> Self {
        let setting = |&NamedSize { ref name, class, default }: &NamedSize| {
            let (least, (usual, most)) = (i64::from(class != SizeClass::Threshold), of_class(class));
            let default = default.unwrap_or(usual).clamp(least, most);
            SizeSetting { name: name.clone(), class, default, value: default, range: least..=most }
        };
        Self(declared.iter().map(setting).collect())
    }

    /// The defaults on the CPU.
    pub fn on_cpu(declared: &[NamedSize]) -> Self {
        Self::new(declared, |class| match class {
            SizeClass::Threshold => (1 << 15, i64::MAX),
            _ => (64, Self::CPU_MAX),
        })
    }

    /// The size of this name.
    pub fn named(&self, name: &str) -> Option<&SizeSetting> {
        self.iter().find(|size| size.name == name)
    }

    /// These settings with some changed. Of two values for one name, the later holds.
    pub fn with(&self, changes: &[(impl AsRef<str>, i64)]) -> Result<Self, SizeError> {
        let mut changed = self.clone();
        for &(ref name, value) in changes {
            let name = name.as_ref().to_owned();
            let Some(size) = changed.0.iter_mut().find(|size| size.name == name) else {
                let known = self.iter().map(|size| size.name.clone()).collect();
                return Err(SizeError::Unknown { name, known });
            };
            if !size.range.contains(&value) {
                return Err(SizeError::OutOfRange { name, value, range: size.range.clone() });
            }
            size.value = value;
        }
        Ok(changed)
    }
}

impl Deref for Sizes {
    type Target = [SizeSetting];

    fn deref(&self) -> &[SizeSetting] {
        &self.0
    }
}

fn list(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { format!("`{}`", names.join("`, `")) }
}
