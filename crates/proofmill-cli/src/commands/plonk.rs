//! `plonk`.

use clap::Subcommand;
use proofmill::Result;

use super::{Context, Files};
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn files(&self) -> Files<'_> {
        match *self {}
    }

    pub fn run(&self, _: &Context<'_>) -> Result<Report> {
        match *self {}
    }
}
