//! JSON text, built from the inside out.

use std::fmt;

use nojson::{DisplayJson, Json, JsonFormatter};

/// Finished text. Collecting gives an array.
pub(super) struct Value(pub(super) String);

/// An object from literal keys and expressions, or an array from expressions.
macro_rules! json {
    ({ $($key:literal: $value:expr),* $(,)? }) => {{
        let members = [$(($key, Value::of(&$value))),*];
        Value::of(nojson::object(|f| f.members(members.iter().map(|(key, value)| (key, value)))))
    }};
    ([ $($value:expr),* ]) => { Value::of([$(Value::of(&$value)),*]) };
}
pub(super) use json;

impl Value {
    pub(super) fn of(value: impl DisplayJson) -> Self {
        Self(Json(value).to_string())
    }
}

impl<T: DisplayJson> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::of(Vec::from_iter(elements))
    }
}

impl DisplayJson for Value {
    fn fmt(&self, f: &mut JsonFormatter) -> fmt::Result {
        f.inner_mut().write_str(&self.0)
    }
}
