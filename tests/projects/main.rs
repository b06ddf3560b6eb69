//! The author's loop: `wasmill new`, `build`, `test` and `run`, outside the repository.

mod cases;
mod folders;
mod journey;
mod languages;
mod manuals;
mod package;
mod python;
