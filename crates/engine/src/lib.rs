//! Plans, guards, applies and watches units of any dialect.

pub mod health;
