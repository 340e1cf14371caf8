//! Times bellperson on Filecoin's real circuits. The arguments name them as for `filecoin-bench`, which must have
//! left their keys in `FIL_PROOFS_PARAMETER_CACHE`.

use filecoin_bench::{Work, summary};
use filecoin_peers::Result;

fn main() -> Result<()> {
    for name in std::env::args().skip(1) {
        let trial = name.parse::<Work>()?.trial()?;
        trial()?;
        println!("{name}: {}", summary(vec![trial()?, trial()?, trial()?]));
    }
    Ok(())
}
