//! The `framefold` command.

fn main() {}
