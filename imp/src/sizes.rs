//! The values of a program's named sizes on one machine.

use std::ops::{Deref, RangeInclusive};

use crate::{DeviceQuery, Expr, NamedSize, Program, Query, SizeClass, for_each_stmt};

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
    /// Whether the code reads the value. Otherwise it matters only through the outcomes of
    /// [`CmpSizeLe`](crate::DeviceOp::CmpSizeLe).
    pub is_read: bool,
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
    pub fn new(program: &Program, of_class: impl Fn(SizeClass) -> (i64, i64)) -> Self {
        let setting = |&NamedSize { ref name, class, default }: &NamedSize| {
            let (usual, most) = of_class(class);
            SizeSetting::new(name, class, default.unwrap_or(usual), most)
        };
        let mut sizes: Vec<_> = program.sizes.iter().map(setting).collect();
        if !sizes.is_empty() {
            for_each_node(program, &mut |node| {
                if let Expr::Query(Query::Device(DeviceQuery::GetSize(size))) = node {
                    sizes[size.0].is_read = true;
                }
            });
        }
        Self(sizes)
    }

    /// The defaults on the CPU.
    pub fn on_cpu(program: &Program) -> Self {
        Self::new(program, |class| match class {
            SizeClass::Threshold => (1 << 15, i64::MAX),
            _ => (64, Self::CPU_MAX),
        })
    }

    /// Thresholds with these names and defaults, for a program that has not been lowered.
    pub fn of_thresholds<'n>(thresholds: impl IntoIterator<Item = (&'n str, i64)>) -> Self {
        let setting = |(name, default)| SizeSetting::new(name, SizeClass::Threshold, default, i64::MAX);
        Self(thresholds.into_iter().map(setting).collect())
    }

    /// The size of this name.
    pub fn named(&self, name: &str) -> Option<&SizeSetting> {
        self.iter().find(|size| size.name == name)
    }

    /// These settings with some changed. Of two values for one name, the later holds.
    ///
    /// # Errors
    /// If there is no size of some name, or a value is out of range.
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

impl SizeSetting {
    fn new(name: &str, class: SizeClass, default: i64, most: i64) -> Self {
        let least = i64::from(class != SizeClass::Threshold);
        let default = default.clamp(least, most);
        Self { name: name.into(), class, default, value: default, range: least..=most, is_read: false }
    }
}

impl Deref for Sizes {
    type Target = [SizeSetting];

    fn deref(&self) -> &[SizeSetting] {
        &self.0
    }
}

fn for_each_node<'a>(program: &Program<'a>, f: &mut impl FnMut(Expr<'a>)) {
    for function in &program.functions {
        function.results.iter().for_each(|result| result.for_each_node(f));
        for_each_stmt(function.body, &mut |stmt| stmt.instr.for_each_node(&mut *f));
    }
}

fn list(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { format!("`{}`", names.join("`, `")) }
}
