//! Writes `bits.r1cs` and `bits.wtns`: a BN254 circuit that fills a ceremony of the given power, for
//! timing setups that are larger than circom can compile quickly.
//!
//! Row i says that wire i is the product of two wires. In the first half both are wire i itself, which
//! makes it a bit. In the second half they are two of those bits, taken at random. Wire 1 is public.

use std::{
    env,
    error::Error,
    fs::File,
    io::{self, BufWriter, Write},
};

use ark_bn254::Fr;
use ark_ff::{BigInteger, PrimeField};
use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use proofmill_formats::wtns;

type Integer = <Fr as PrimeField>::BigInt;

/// A count of one, a wire and its coefficient.
const SUM_BYTES: usize = 4 + 4 + 32;

fn write_r1cs(rows: &[[u32; 3]], out: &mut impl Write) -> io::Result<()> {
    let section =
        |id: u32, len: usize| [&id.to_le_bytes()[..], &(len as u64).to_le_bytes()].concat();
    let (wires, one) = (rows.len() as u32 + 1, Integer::one().to_bytes_le());
    // Wires, outputs, public inputs, private inputs, labels in two halves, and rows.
    let counts = [wires, 1, 0, 0, wires, 0, wires - 1].map(u32::to_le_bytes).concat();
    let header = [&32u32.to_le_bytes()[..], &Fr::MODULUS.to_bytes_le(), &counts].concat();
    out.write_all(&[*b"r1cs", 1u32.to_le_bytes(), 3u32.to_le_bytes()].concat())?;
    out.write_all(&[section(1, header.len()), header].concat())?;
    out.write_all(&section(2, 3 * SUM_BYTES * rows.len()))?;
    for wire in rows.as_flattened() {
        out.write_all(&[&1u32.to_le_bytes()[..], &wire.to_le_bytes(), &one].concat())?;
    }
    out.write_all(&section(3, 8 * wires as usize))?;
    (0..u64::from(wires)).try_for_each(|label| out.write_all(&label.to_le_bytes()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let power = env::args().nth(1).and_then(|power| power.parse().ok());
    let power: u32 =
        power.filter(|power| (2..=28).contains(power)).ok_or("give a power from 2 to 28")?;
    // A key adds two rows, for the constant and the public wire.
    let (last, mut rng) = ((1 << power) - 2, StdRng::seed_from_u64(1));
    let (mut rows, mut witness) = (Vec::new(), vec![true]);
    for wire in 1..=last {
        if wire <= last / 2 {
            rows.push([wire; 3]);
            witness.push(rng.r#gen());
        } else {
            let [a, b] = [(); 2].map(|()| rng.gen_range(1..=last / 2));
            rows.push([a, b, wire]);
            witness.push(witness[a as usize] & witness[b as usize]);
        }
    }

    let create = |name| File::create_new(name).map(BufWriter::new);
    let (mut r1cs, mut wtns) = (create("bits.r1cs")?, create("bits.wtns")?);
    write_r1cs(&rows, &mut r1cs)?;
    wtns::write::<Fr>(witness.into_iter().map(|bit| u8::from(bit).into()), &mut wtns)?;
    Ok(r1cs.flush().and(wtns.flush())?)
}
