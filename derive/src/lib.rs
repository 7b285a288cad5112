//! The derive macro of kenaz.
