//! Polynomial arithmetic, built from a back end's operations.

use std::sync::{Arc, LazyLock};

use ark_ec::{
    CurveGroup,
    short_weierstrass::{Affine, Projective},
};

use crate::{
    Backend, Bases, Direction, Domain, Formula, Glv, Group, Order, Pending, Pointwise, Result,
    Scalar, Scalars, Scan, Secrecy, SparseMatrix, Transform, Vector, error::require, point_product,
};

/// The numerator and the denominator of a step of plookup's product. `both` is γ(1 + β).
static PAIRS: LazyLock<[Formula; 2]> = LazyLock::new(|| {
    let numerator = Formula::new(|terms| {
        let ([value, entry, next], [beta, both]) = (terms.inputs(), terms.constants());
        (value + beta * value + both) * (both + entry + beta * next)
    });
    let denominator = Formula::new(|terms| {
        let ([low, low_next, high, high_next], [beta, both]) = (terms.inputs(), terms.constants());
        (both + low + beta * low_next) * (both + high + beta * high_next)
    });
    [numerator, denominator]
});

fn check_direction<F>(transform: &Transform<F>, direction: Direction) -> Result<()> {
    require!(
        transform.direction == direction,
        "a transform in the direction {direction:?} is needed"
    );
    Ok(())
}

/// What proof systems are written with, on any [`Backend`].
///
/// A polynomial is a [`Vector`] of its coefficients in natural order, or of its values on a [`Domain`]
/// in bit-reversed order. A new vector is as secret as the one that it is made from.
pub trait Toolkit: Backend {
    /// A new vector with these scalars.
    fn vector_of<F: Scalar>(
        &self,
        name: &str,
        scalars: Scalars<'_, F>,
        secrecy: Secrecy,
    ) -> Result<Vector<F>> {
        let vector = self.vector(name, scalars.len(), secrecy)?;
        self.write(&vector, scalars).map(|()| vector)
    }

    /// A copy, cut or padded with zeros to a length.
    fn resized<F: Scalar>(&self, name: &str, from: &Vector<F>, len: usize) -> Result<Vector<F>> {
        let (copy, shared) = (self.vector(name, len, from.secrecy)?, 0..len.min(from.len()));
        self.pointwise(&copy.part(shared.clone())?, Pointwise::Copy(&from.part(shared)?))?;
        Ok(copy)
    }

    /// Sets element i to element i + `by` of another vector, wrapping around at the ends.
    fn rotate<F: Scalar>(&self, out: &Vector<F>, from: &Vector<F>, by: isize) -> Result<()> {
        out.check_input(from, true)?;
        let len = out.len();
        let by = by.rem_euclid(len.max(1) as isize) as usize;
        self.pointwise(&out.part(0..len - by)?, Pointwise::Copy(&from.part(by..len)?))?;
        self.pointwise(&out.part(len - by..len)?, Pointwise::Copy(&from.part(0..by)?))
    }

    /// Adds multiples of polynomials, which may be shorter than the sum.
    fn add_multiples<F: Scalar>(&self, sum: &Vector<F>, terms: &[(F, &Vector<F>)]) -> Result<()> {
        terms.iter().try_for_each(|&(factor, term)| {
            let low = sum.part(0..term.len())?;
            self.pointwise(&low, Pointwise::ScaledPlus(term, factor, &low))
        })
    }

    /// Adds factor·Σ X^j·p_j(X^k) for k polynomials p_j, which is their coefficients interleaved.
    fn add_interleaved<F: Scalar>(
        &self,
        sum: &Vector<F>,
        factor: F,
        parts: &[&Vector<F>],
    ) -> Result<()> {
        parts.iter().enumerate().try_for_each(|(j, part)| {
            self.add_spread(&sum.part(j..sum.len())?, parts.len(), factor, part)
        })
    }

    /// Multiplies element i by first·ratio^i, which turns p(X) into first·p(ratio·X).
    fn multiply_by_powers<F: Scalar>(&self, vector: &Vector<F>, first: F, ratio: F) -> Result<()> {
        let powers = self.vector("powers", vector.len(), vector.secrecy)?;
        self.powers(&powers, first, ratio)?;
        self.pointwise(vector, Pointwise::Product(vector, &powers))
    }

    /// The values of X on a domain.
    fn points<F: Scalar>(&self, name: &str, domain: Domain<F>) -> Result<Vector<F>> {
        let points = self.vector(name, domain.size(), Secrecy::Public)?;
        self.powers(&points, domain.shift(), domain.root())?;
        self.bit_reverse(&points).map(|()| points)
    }

    /// The coefficients of the polynomial that is 1 at a domain's point x = shift·ω^`row`, and 0 at the
    /// others. It is the mean of the powers of X/x.
    fn lagrange<F: Scalar>(&self, name: &str, domain: Domain<F>, row: usize) -> Result<Vector<F>> {
        let (size, point) = (domain.size(), domain.shift() * domain.root().pow([row as u64]));
        require!(row < size, "row {row} is outside a domain of {size}");
        let polynomial = self.vector(name, size, Secrecy::Public)?;
        self.powers(&polynomial, F::ONE / F::from(size as u64), F::ONE / point).map(|()| polynomial)
    }

    /// Transforms several vectors in place.
    fn ntt_batch<F: Scalar>(&self, transform: &Transform<F>, vectors: &[&Vector<F>]) -> Result<()> {
        vectors.iter().try_for_each(|vector| self.ntt(transform, vector))
    }

    /// The values of a polynomial of any length on a forward transform's domain.
    fn values_on<F: Scalar>(
        &self,
        name: &str,
        forward: &Transform<F>,
        polynomial: &Vector<F>,
    ) -> Result<Vector<F>> {
        check_direction(forward, Direction::Forward)?;
        let (len, size) = (polynomial.len(), forward.domain.size());
        let values = if len > 2 * size {
            let (_, remainder) =
                self.divide_by_vanishing(&self.resized(name, polynomial, len)?, forward.domain)?;
            self.resized(name, &remainder, size)?
        } else {
            let low = self.resized(name, polynomial, size)?;
            let high = polynomial.part(size.min(len)..len)?;
            self.add_multiples(&low, &[(forward.domain.shift_power(), &high)]).map(|()| low)?
        };
        self.ntt(forward, &values).map(|()| values)
    }

    /// The polynomial with these values on an inverse transform's domain, and `spare` more
    /// coefficients that are zero.
    fn interpolate<F: Scalar>(
        &self,
        name: &str,
        inverse: &Transform<F>,
        values: &Vector<F>,
        spare: usize,
    ) -> Result<Vector<F>> {
        check_direction(inverse, Direction::Inverse)?;
        let polynomial = self.resized(name, values, values.len().saturating_add(spare))?;
        self.ntt(inverse, &polynomial.part(0..values.len())?).map(|()| polynomial)
    }

    /// Takes a polynomial's values on one domain to its values on another, such as a low-degree
    /// extension to 4n points. `from` is an inverse transform, and `to` a forward one.
    fn resample<F: Scalar>(
        &self,
        name: &str,
        from: &Transform<F>,
        to: &Transform<F>,
        values: &Vector<F>,
    ) -> Result<Vector<F>> {
        self.values_on(name, to, &self.interpolate(name, from, values, 0)?)
    }

    /// Adds `factor` times the domain's vanishing polynomial, which blinds a polynomial without
    /// changing its values there. It must have room for the product, and should be secret.
    fn add_vanishing<F: Scalar>(
        &self,
        polynomial: &Vector<F>,
        domain: Domain<F>,
        factor: &[F],
    ) -> Result<()> {
        let high = polynomial.part(domain.size()..domain.size() + factor.len())?;
        let factor = self.vector_of("blinding", Scalars::Elements(factor), Secrecy::Secret)?;
        self.add_multiples(&high, &[(F::ONE, &factor)])?;
        self.add_multiples(polynomial, &[(-domain.shift_power(), &factor)])
    }

    /// Divides in place by X^n − shift^n, and returns the parts that are the quotient and the remainder.
    ///
    /// Coefficient i becomes the sum of those at i + jn times shift^(jn), and each round doubles the
    /// number of terms.
    fn divide_by_vanishing<F: Scalar>(
        &self,
        polynomial: &Vector<F>,
        domain: Domain<F>,
    ) -> Result<(Vector<F>, Vector<F>)> {
        let (len, mut stride, mut factor) = (polynomial.len(), domain.size(), domain.shift_power());
        while stride < len {
            let high =
                self.resized(polynomial.name(), &polynomial.part(stride..len)?, len - stride)?;
            self.add_multiples(polynomial, &[(factor, &high)])?;
            (stride, factor) = (2 * stride, factor.square());
        }
        let split = domain.size().min(len);
        Ok((polynomial.part(split..len)?, polynomial.part(0..split)?))
    }

    /// Divides in place by X − z, and returns the quotient's part and the remainder p(z).
    fn divide_by_linear<F: Scalar>(
        &self,
        polynomial: &Vector<F>,
        z: F,
    ) -> Result<(Vector<F>, Vector<F>)> {
        let remainder = self.scan(polynomial, Scan::Horner(z))?;
        Ok((polynomial.part(0..polynomial.len().saturating_sub(1))?, remainder))
    }

    /// Waits for each polynomial's value at a point.
    fn evaluate<F: Scalar>(&self, polynomials: &[&Vector<F>], point: F) -> Result<Vec<F>> {
        let secrecy = polynomials.iter().fold(Secrecy::Public, |most, one| most.max(one.secrecy));
        let values = self.vector("evaluations", polynomials.len(), secrecy)?;
        for (i, polynomial) in polynomials.iter().enumerate() {
            let value = self.fold(polynomial, Scan::Horner(point))?;
            self.pointwise(&values.part(i..i + 1)?, Pointwise::Copy(&value))?;
        }
        self.read(&values)
    }

    /// The values of the permutation polynomials of a wiring.
    ///
    /// `columns[j][i]`, which is below `wires`, is the wire in row i of column j, and that cell's
    /// label is `shifts[j]`·ω^i. Each cell gets the label of the previous cell with the same wire,
    /// counting row by row and wrapping around, as in snarkjs. The cycles are traced on the host.
    fn permutation<F: Scalar>(
        &self,
        domain: Domain<F>,
        shifts: &[F],
        columns: &[&[u32]],
        wires: usize,
    ) -> Result<Vec<Vector<F>>> {
        let (size, cells) = (domain.size(), domain.size() * columns.len());
        let is_wired = |column: &&[u32]| {
            column.len() == size && column.iter().all(|&wire| (wire as usize) < wires)
        };
        require!(
            shifts.len() == columns.len()
                && columns.iter().all(is_wired)
                && cells < u32::MAX as usize,
            "a wiring needs a shift for each column, and in each column {size} wires below {wires}"
        );
        let labels = self.vector("labels", cells, Secrecy::Public)?;
        for (j, &shift) in shifts.iter().enumerate() {
            self.powers(
                &labels.part(j * size..(j + 1) * size)?,
                shift * domain.shift(),
                domain.root(),
            )?;
        }
        let column = |previous| {
            let matrix =
                self.matrix("wiring", &Arc::new(SparseMatrix::selection(previous, size, cells)?))?;
            let values = self.vector("permutation", size, Secrecy::Public)?;
            self.matrix_product(&values, Order::BitReversed, &matrix, &labels).map(|()| values)
        };
        previous_cells(columns, size, wires).into_iter().map(column).collect()
    }

    /// Turns numerators in natural order into z, where z₀ = 1 and z_(i+1) = z_i·numerator_i/denominator_i.
    /// It inverts the denominators, and returns the whole product.
    fn grand_product<F: Scalar>(
        &self,
        numerators: &Vector<F>,
        denominators: &Vector<F>,
    ) -> Result<Vector<F>> {
        numerators.check_input(denominators, true)?;
        self.invert(denominators)?;
        self.pointwise(numerators, Pointwise::Product(numerators, denominators))?;
        self.scan(numerators, Scan::Product)
    }

    /// The n values of Z in Gabizon and Williamson's plookup, in natural order, from n − 1 values, a
    /// table of n, and their [sorted column](Backend::sort_by_table). It starts and ends with 1.
    fn lookup_product<F: Scalar>(
        &self,
        values: &Vector<F>,
        table: &Vector<F>,
        sorted: &Vector<F>,
        beta: F,
        gamma: F,
    ) -> Result<Vector<F>> {
        let (steps, both) = (values.len(), gamma * (F::ONE + beta));
        table.check_len(steps + 1)?;
        sorted.check_len(2 * steps + 1)?;
        let secrecy = values.secrecy.max(table.secrecy).max(sorted.secrecy);
        let (z, below) = (
            self.vector("lookup product", steps + 1, secrecy)?,
            self.vector("denominators", steps + 1, secrecy)?,
        );
        let from = |vector: &Vector<F>, start| vector.part(start..start + steps);
        let (above, [numerator, denominator]) =
            ([values, &from(table, 0)?, &from(table, 1)?], &*PAIRS);
        self.apply(numerator, &from(&z, 0)?, Order::Natural, &above, &[beta, both])?;
        let halves = [
            &from(sorted, 0)?,
            &from(sorted, 1)?,
            &from(sorted, steps)?,
            &from(sorted, steps + 1)?,
        ];
        self.apply(denominator, &from(&below, 0)?, Order::Natural, &halves, &[beta, both])?;
        self.grand_product(&z, &below).map(|_| z)
    }

    /// Several MSMs, each over as many of the first bases as it has scalars. All are recorded before any
    /// is waited for, so one's last steps overlap the next one's first.
    fn msm_batch<G: Group>(
        &self,
        bases: &Bases<G>,
        scalars: &[&Vector<G::ScalarField>],
    ) -> Result<Vec<Projective<G>>> {
        let sums = scalars.iter().map(|scalars| self.msm(&bases.part(0..scalars.len())?, scalars));
        sums.collect::<Result<Vec<_>>>()?.into_iter().map(Pending::wait).collect()
    }

    /// Waits for the KZG commitments to polynomials, given the powers of τ.
    fn commit<G: Group, const N: usize>(
        &self,
        powers: &Bases<G>,
        polynomials: [&Vector<G::ScalarField>; N],
    ) -> Result<[Affine<G>; N]> {
        let points = Projective::normalize_batch(&self.msm_batch(powers, &polynomials)?);
        Ok(std::array::from_fn(|i| points[i]))
    }

    /// Waits for a polynomial's value at z, and its KZG proof: the commitment to p ÷ (X − z).
    fn open<G: Group>(
        &self,
        powers: &Bases<G>,
        polynomial: &Vector<G::ScalarField>,
        z: G::ScalarField,
    ) -> Result<(G::ScalarField, Affine<G>)> {
        let (quotient, value) =
            self.divide_by_linear(&self.resized("opening", polynomial, polynomial.len())?, z)?;
        let [proof] = self.commit(powers, [&quotient])?;
        Ok((self.read(&value)?[0], proof))
    }

    /// Waits for Σ M_ij·P_j for each row i. The time follows the number of terms, however long a row is, and
    /// a short coefficient costs less than a full one. The points are in the subgroup.
    fn point_product<G: Glv>(
        &self,
        matrix: &SparseMatrix<G::ScalarField>,
        points: &[Affine<G>],
    ) -> Result<Vec<Affine<G>>> {
        point_product::product(self, matrix, points)
    }
}

impl<B: Backend + ?Sized> Toolkit for B {}

/// For each cell, the number j·size + i of the previous cell with the same wire. The first of two
/// passes finds each wire's last cell, which the cycle puts before its first.
fn previous_cells(columns: &[&[u32]], size: usize, wires: usize) -> Vec<Vec<u32>> {
    let (mut latest, mut previous) = (vec![0; wires], vec![vec![0; size]; columns.len()]);
    for row in (0..size).chain(0..size) {
        for (j, column) in columns.iter().enumerate() {
            previous[j][row] =
                std::mem::replace(&mut latest[column[row] as usize], (j * size + row) as u32);
        }
    }
    previous
}
