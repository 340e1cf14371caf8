//! `commp` and `treed`.

use std::{
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use clap::Args;
use proofmill::{
    Error, Result,
    filecoin::{self, Data, Layout, Piece, Tree, TreeFile},
};
use proofmill_formats::output::Output;
use serde_json::json;

use super::{Context, Files};
use crate::{guards, report::Report, size};

#[derive(Args)]
pub struct Commp {
    /// The payloads; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Fill each piece up with zeros to this padded size, such as 32GiB
    #[arg(long, short, value_name = "SIZE", value_parser = size::parse)]
    padded_size: Option<usize>,
}

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Treed {
    /// The sector, whose bytes are the leaves; - is standard input
    #[arg(required_unless_present = "check")]
    sector: Option<PathBuf>,
    /// Where to write the tree
    tree_file: PathBuf,
    /// The sector's size, which a stream, --padded and --unpadded need
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    sector_size: Option<usize>,
    /// The data is a payload: apply Fr32 padding, and fill the sector up with zeros
    #[arg(long)]
    unpadded: bool,
    /// The data has its Fr32 padding already, as a staged sector does: only fill the sector up with zeros
    #[arg(long, conflicts_with = "unpadded")]
    padded: bool,
    /// Write nothing, and check the tree against the sector or its own leaves; the exit code is 1 if it is wrong
    #[arg(long)]
    check: bool,
}

fn open(path: &Path) -> Result<Data<'static>> {
    if path.as_os_str() != "-" {
        return Data::open(path);
    }
    let stdin = io::stdin().as_fd().try_clone_to_owned();
    Data::from_file(
        "standard input",
        stdin
            .map_err(|cause| Error::Usage(format!("standard input can't be read: {cause}")))?
            .into(),
    )
}

impl Commp {
    pub fn files(&self) -> Files<'_> {
        (self.files.iter().map(PathBuf::as_path).collect(), vec![])
    }

    pub fn run(&self, Context { engine, .. }: &Context<'_>) -> Result<Report> {
        if self.files.iter().filter(|file| file.as_os_str() == "-").count() > 1 {
            return Err(Error::Usage("standard input can be read only once; give - once".into()));
        }
        let (mut texts, mut pieces, mut last) = (Vec::new(), Vec::new(), None);
        for file in &self.files {
            let piece =
                filecoin::commp(engine, open(file)?, self.padded_size.map(|bytes| bytes as u64))?;
            let (Piece { root, padded_size, payload_size, device, .. }, name) =
                (&piece, file.display().to_string());
            let heading = if self.files.len() > 1 {
                format!("File:  {}\n", name.escape_debug())
            } else {
                String::new()
            };
            let (v1, v2) = (root.cid_v1(), piece.cid_v2());
            texts.push(format!("{heading}CommP CID:  {v1}\nPiece size:  {padded_size}\nCar file size:  {payload_size}\nPiece CID v2:  {v2}\n"));
            pieces.push(json!({ "file": name, "root": root.to_string(), "padded_size": padded_size, "payload_size": payload_size, "cid_v1": v1, "cid_v2": v2 }));
            last = Some(device.clone());
        }
        let mut json = if let [only] = &pieces[..] { only.clone() } else { json!({}) };
        json["pieces"] = pieces.into();
        Ok(Report::new(texts.join("\n"), json).on(&last.expect("a file is required")))
    }
}

impl Treed {
    /// The tree isn't among the outputs, since the library writes it as it goes.
    pub fn files(&self) -> Files<'_> {
        (
            self.sector
                .iter()
                .chain(self.check.then_some(&self.tree_file))
                .map(PathBuf::as_path)
                .collect(),
            vec![],
        )
    }

    pub fn run(&self, context @ Context { engine, .. }: &Context<'_>) -> Result<Report> {
        guards::refuse_dash(&[&self.tree_file])?;
        let mut layout = Layout::default();
        layout.sector_size = self.sector_size.map(|bytes| bytes as u64);
        (layout.is_unpadded, layout.is_padded) = (self.unpadded, self.padded);
        let Tree { root, sector_size, device, .. } =
            match self.sector.as_deref().map(open).transpose()? {
                Some(sector) if !self.check => context
                    .writing(Output::plain(&self.tree_file), || {
                        filecoin::treed(engine, sector, layout, &self.tree_file)
                    })?,
                sector => TreeFile::open(&self.tree_file)?
                    .check(engine, sector.map(|sector| (sector, layout)))?,
            };
        let (verdict, cid) =
            (if self.check { "OK: every node is right\n" } else { "" }, root.cid_v1());
        let json = json!({ "root": root.to_string(), "cid_v1": cid, "sector_size": sector_size });
        Ok(Report::new(format!("{verdict}CommD:  {root}\nCommD CID:  {cid}\n"), json).on(&device))
    }
}
