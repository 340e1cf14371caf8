//! A circuit's witness generator, which is read once.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use proofmill::{Error, ErrorKind, Source, witness::Calculator};
use proofmill_formats::Kind;
use proofmill_host::Stamp;

use super::without_folder;
use crate::{
    failure::{Code, Failure, Outcome},
    settings::Node,
};

/// One version of a `.wasm` or a program.
pub(crate) struct Generator {
    pub(crate) path: PathBuf,
    pub(super) stamp: Stamp,
    opened: Mutex<Option<Opened>>,
}

#[derive(Clone)]
struct Opened {
    calculator: Outcome<Arc<Calculator>>,
    /// Whether its file had settled when it was read.
    was_settled: bool,
}

impl Generator {
    pub(super) fn new(path: PathBuf, stamp: Stamp) -> Self {
        if let Ok(Kind::Foreign(what, way_out)) =
            Source::open(&path).and_then(|file| Kind::of_source(&file))
        {
            tracing::warn!("the witness generator {path:?} seems to be {what}; {way_out}");
        }
        Self { path, stamp, opened: Mutex::default() }
    }

    /// Blocks while a `.wasm` is read, the first time.
    fn open(&self, node: &Node, has_settled: bool) -> Outcome<Opened> {
        let mut opened = self.opened.lock();
        if let Some(opened) = opened.as_ref().filter(|opened| opened.was_settled || !has_settled) {
            return Ok(opened.clone());
        }
        let was_settled = has_settled || self.stamp.is_settled(&self.path);
        let failure =
            |error: &Error| Code::GeneratorFailed.because(without_folder(error, &self.path));
        let calculator = match Calculator::open(&self.path) {
            Ok(mut calculator) => {
                calculator.limits.time = node.witness_timeout;
                calculator.limits.memory = node.witness_memory;
                Ok(Arc::new(calculator))
            }
            Err(error) if error.kind() == ErrorKind::Failure => return Err(failure(&error)),
            Err(error) => Err(failure(&error)),
        };
        Ok(opened.insert(Opened { calculator, was_settled }).clone())
    }

    /// Runs a calculation, whose failure stands only once the file is known to have settled. A `.wasm`
    /// that was read before then is read and run again; a program is read whenever it runs.
    pub(crate) fn run<T>(
        &self,
        node: &Node,
        calculate: impl Fn(&Calculator) -> Outcome<T>,
    ) -> Outcome<T> {
        let run = |opened: Opened| calculate(&*opened.calculator?);
        let opened = self.open(node, false)?;
        let is_final =
            opened.was_settled || self.path.extension().is_none_or(|ending| ending != "wasm");
        let confirmed = |failure: Failure| match failure.code == Code::Cancelled
            || self.stamp.settles(&self.path)
        {
            true => failure,
            false => Failure::unsettled(&self.path),
        };
        match run(opened).map_err(confirmed) {
            Err(failure)
                if !is_final
                    && !matches!(failure.code, Code::CircuitUnavailable | Code::Cancelled) =>
            {
                run(self.open(node, true)?).map_err(confirmed)
            }
            outcome => outcome,
        }
    }
}
