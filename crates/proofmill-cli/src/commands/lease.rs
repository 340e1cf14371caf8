//! `lease run`.

use clap::Subcommand;
use proofmill::Result;

use super::Context;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(&self, _: &Context<'_>) -> Result<Report> {
        match *self {}
    }
}
