pragma solidity ^0.8.0;

/// @title An fflonk verifier on BN254, for one circuit
/// @notice Made by proofmill from the circuit's key. The equations are those of Gabizon and Williamson, IACR ePrint
/// 2021/1167, with snarkjs's transcript.
/// @dev Three polynomials interleave the coefficients of PLONK's: c0 has qL, qR, qO, qM, qC, s1, s2 and s3, c1 has
/// a, b, c and t0, and c2 has z, t1 and t2. They are opened at the roots of Z0 = X^8 - xi, Z1 = X^4 - xi and
/// Z2 = (X^3 - xi)(X^3 - xi OMEGA). Unchecked sums have at most five terms below R, and so can't overflow.
contract FflonkVerifier {
{{KEY}}

    // The commitment to c0.
{{C0}}

    // -2^32 3^6 OMEGA^2 (1 - OMEGA)^6, and 1 / (1 - OMEGA).
{{DERIVATIVES}}
{{OVER_ONE_LESS_OMEGA}}

    // The commitments to c1 and c2, the two openings, the values at xi and at xi OMEGA, and one reciprocal.
    struct Proof {
        uint256 c1X; uint256 c1Y;
        uint256 c2X; uint256 c2Y;
        uint256 w1X; uint256 w1Y;
        uint256 w2X; uint256 w2Y;
        uint256 qL; uint256 qR; uint256 qM; uint256 qO; uint256 qC;
        uint256 s1; uint256 s2; uint256 s3;
        uint256 a; uint256 b; uint256 c; uint256 z;
        uint256 nextZ; uint256 nextT1; uint256 nextT2;
        uint256 inverse;
    }

    struct Challenges {
        uint256 beta;
        uint256 gamma;
        uint256 xi;
        uint256 alpha;
        uint256 y;
        uint256 z0; // Z0(y)
        uint256 z1; // Z1(y)
        uint256 here; // y^3 - xi
        uint256 next; // y^3 - xi OMEGA
    }

    struct Reciprocals {
        uint256 vanishing;
        uint256 denominator;
        uint256 z1;
        uint256 z2;
        uint256 xi;
    }

    /// @notice Checks e(W2, TAU) = e(sum of q_j (C_j - r_j) - Z0(y) W1 + y W2, G2), where q_j = alpha^j Z0(y) / Z_j(y)
    /// and r_j is the remainder of c_j by Z_j, at y.
    /// @param proof The proof's four points and sixteen values
    /// @param pubSignals The public signals, each below R
    /// @return Whether the proof is valid. Nothing reverts.
    function verifyProof(bytes32[24] calldata proof, uint256[{{WORDS}}] calldata pubSignals) public view returns (bool) {
        Proof memory p;
        assembly {
            calldatacopy(p, proof, 768)
        }
        if (!_isWellFormed(p, 4, pubSignals)) return false;

        Challenges memory c = _challenges(p, pubSignals);
        Lagrange memory basis = _lagrange(c.xi, pubSignals);
        Reciprocals memory over = _reciprocals(p.inverse, c, basis);
        if (mulmod(over.xi, c.xi, R) != 1) return false;

        Sum memory sum = Sum(C0_X, C0_Y, 0, 0, 0, false);
        unchecked {
            uint256 weight = mulmod(mulmod(c.alpha, c.z0, R), over.z1, R);
            _add(sum, p.c1X, p.c1Y, weight);
            uint256 value = _remainder0(p, c.y) + mulmod(weight, _remainder1(p, c.y, basis, over), R);

            weight = mulmod(mulmod(mulmod(c.alpha, c.alpha, R), c.z0, R), over.z2, R);
            _add(sum, p.c2X, p.c2Y, weight);
            value += mulmod(weight, _remainder2(p, c, basis, over), R);

            _add(sum, 1, 2, R - (value % R));
            _add(sum, p.w1X, p.w1Y, R - c.z0);
            _add(sum, p.w2X, p.w2Y, c.y);
        }
        return _opens(sum, p.w2X, p.w2Y);
    }

    function _challenges(
        Proof memory p,
        uint256[{{WORDS}}] calldata signals
    ) private pure returns (Challenges memory c) {
        c.beta = _challenge(abi.encodePacked(C0_X, C0_Y, _statement(signals), p.c1X, p.c1Y));
        c.gamma = _challenge(abi.encode(c.beta));
        uint256 seed = _challengeAfter(c.gamma, p, 2, 2); // C2
        c.alpha = _challengeAfter(seed, p, 8, 15); // the values
        c.y = _challengeAfter(c.alpha, p, 4, 2); // W1

        // xi is the 24th power of the seed.
        c.xi = _fourth(mulmod(mulmod(seed, seed, R), seed, R));
        c.xi = mulmod(c.xi, c.xi, R);
        unchecked {
            uint256 cube = mulmod(mulmod(c.y, c.y, R), c.y, R);
            uint256 fourth = mulmod(cube, c.y, R);
            c.z0 = addmod(mulmod(fourth, fourth, R), R - c.xi, R);
            c.z1 = addmod(fourth, R - c.xi, R);
            c.here = addmod(cube, R - c.xi, R);
            c.next = addmod(cube, R - mulmod(c.xi, OMEGA, R), R);
        }
    }

    // The proof's inverse is 1 / (Z(xi) denominator Z0(y) Z1(y)^2 Z2(y)^2 DERIVATIVES xi^20). Multiplying it by
    // all the other factors gives each reciprocal, so it is right if that of xi is.
    function _reciprocals(
        uint256 inverse,
        Challenges memory c,
        Lagrange memory basis
    ) private pure returns (Reciprocals memory over) {
        uint256 z2 = mulmod(c.here, c.next, R);
        uint256 both = mulmod(c.z1, z2, R);
        uint256 rest = mulmod(mulmod(mulmod(c.xi, c.xi, R), c.xi, R), _fourth(_fourth(c.xi)), R);
        // This leaves 1 / (Z(xi) denominator Z1(y) Z2(y) xi).
        inverse = mulmod(mulmod(mulmod(inverse, DERIVATIVES, R), rest, R), mulmod(c.z0, both, R), R);

        rest = mulmod(inverse, mulmod(both, c.xi, R), R);
        over.vanishing = mulmod(rest, basis.denominator, R);
        over.denominator = mulmod(rest, basis.vanishing, R);

        rest = mulmod(inverse, mulmod(basis.vanishing, basis.denominator, R), R);
        over.xi = mulmod(rest, both, R);
        rest = mulmod(rest, c.xi, R);
        over.z1 = mulmod(rest, z2, R);
        over.z2 = mulmod(rest, c.z1, R);
    }

    // The remainder of c0 by Z0 has the values of its parts at xi as its coefficients.
    function _remainder0(Proof memory p, uint256 y) private pure returns (uint256 value) {
        value = _horner(p.s3, y, p.s2, p.s1);
        value = _horner(value, y, p.qC, p.qM);
        value = _horner(value, y, p.qO, p.qR);
        value = addmod(mulmod(value, y, R), p.qL, R);
    }

    // Likewise for c1, where t0 is what the gate constraint demands.
    function _remainder1(
        Proof memory p,
        uint256 y,
        Lagrange memory basis,
        Reciprocals memory over
    ) private pure returns (uint256) {
        unchecked {
            uint256 gate = mulmod(p.a, mulmod(p.b, p.qM, R) + p.qL, R) + mulmod(p.b, p.qR, R);
            gate += mulmod(p.c, p.qO, R) + p.qC;
            uint256 t0 = mulmod(gate, over.vanishing, R) + R - mulmod(basis.statement, over.denominator, R);
            return _horner(mulmod(t0, y, R) + p.c, y, p.b, p.a);
        }
    }

    // That of c2 interpolates its parts' values at xi and at xi OMEGA. At xi, t1 is what z(1) = 1 demands, and t2
    // what the permutation does.
    function _remainder2(
        Proof memory p,
        Challenges memory c,
        Lagrange memory basis,
        Reciprocals memory over
    ) private pure returns (uint256 value) {
        unchecked {
            uint256 t1 = mulmod(p.z + R - 1, mulmod(basis.first, over.denominator, R), R);
            uint256 t2 = _withColumn(p.nextZ, p.a, p.s1, c);
            t2 = _withColumn(t2, p.b, p.s2, c);
            t2 = _withColumn(t2, p.c, p.s3, c);
            t2 = mulmod(mulmod(_ownLabels(p, c), p.z, R) + R - t2, over.vanishing, R);

            value = mulmod(_horner(t2, c.y, t1, p.z), c.next, R);
            value += R - mulmod(_horner(p.nextT2, c.y, p.nextT1, p.nextZ), c.here, R);
            value = mulmod(value, mulmod(over.xi, OVER_ONE_LESS_OMEGA, R), R);
        }
    }

    // high y^2 + middle y + low.
    function _horner(uint256 high, uint256 y, uint256 middle, uint256 low) private pure returns (uint256) {
        return addmod(mulmod(addmod(mulmod(high, y, R), middle, R), y, R), low, R);
    }

    function _fourth(uint256 value) private pure returns (uint256) {
        value = mulmod(value, value, R);
        return mulmod(value, value, R);
    }

{{SHARED}}
}
