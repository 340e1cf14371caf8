pragma solidity ^0.8.0;

/// @title A PLONK verifier on BN254, for one circuit
/// @notice Made by proofmill from the circuit's key. The equations are those of Gabizon, Williamson and Ciobotaru,
/// IACR ePrint 2019/953, with snarkjs's transcript.
/// @dev Unchecked sums have at most five terms below R, and so can't overflow.
contract PlonkVerifier {
{{KEY}}

    // The x and y of the commitments to qM, qL, qR, qO, qC, s1, s2 and s3. Infinity is (0, 0).
    bytes private constant FIXED =
{{FIXED}};

    // The precompile of EIP-198.
    uint256 private constant MOD_EXP = 5;

    // The commitments to a, b, c, z and the quotient's parts, the openings at xi and at xi OMEGA, and the values.
    struct Proof {
        uint256 aX; uint256 aY;
        uint256 bX; uint256 bY;
        uint256 cX; uint256 cY;
        uint256 zX; uint256 zY;
        uint256 t1X; uint256 t1Y;
        uint256 t2X; uint256 t2Y;
        uint256 t3X; uint256 t3Y;
        uint256 wX; uint256 wY;
        uint256 nextWX; uint256 nextWY;
        uint256 a; uint256 b; uint256 c;
        uint256 s1; uint256 s2;
        uint256 nextZ;
    }

    struct Challenges {
        uint256 beta;
        uint256 gamma;
        uint256 alpha;
        uint256 xi;
        uint256[6] v; // v^0 to v^5
        uint256 u;
    }

    /// @notice Checks both of a proof's openings, with one pairing equation.
    /// @param _proof The proof's nine points and six values
    /// @param _pubSignals The public signals, each below R
    /// @return Whether the proof is valid. Nothing reverts.
    function verifyProof(
        uint256[24] calldata _proof,
        uint256[{{WORDS}}] calldata _pubSignals
    ) public view returns (bool) {
        Proof memory p;
        assembly {
            calldatacopy(p, _proof, 768)
        }
        if (!_isWellFormed(p, 9, _pubSignals)) return false;

        Challenges memory c = _challenges(p, _pubSignals);
        Sum memory sum = _linearisation(p, c, _lagrange(c.xi, _pubSignals));
        _addOpenings(sum, p, c);

        Sum memory quotient = Sum(p.wX, p.wY, 0, 0, 0, false);
        _add(quotient, p.nextWX, p.nextWY, c.u);
        return !quotient.failed && _opens(sum, quotient.x, quotient.y);
    }

    function _challenges(
        Proof memory p,
        uint256[{{WORDS}}] calldata signals
    ) private pure returns (Challenges memory c) {
        bytes memory wires = abi.encode(p.aX, p.aY, p.bX, p.bY, p.cX, p.cY);
        c.beta = _challenge(abi.encodePacked(FIXED, _statement(signals), wires));
        c.gamma = _challenge(abi.encode(c.beta));
        c.alpha = _challenge(abi.encode(c.beta, c.gamma, p.zX, p.zY));
        c.xi = _challengeAfter(c.alpha, p, 8, 6); // the quotient's parts
        uint256 v = _challengeAfter(c.xi, p, 18, 6); // the values
        c.u = _challengeAfter(p.wX, p, 15, 3); // both openings
        c.v[0] = 1;
        unchecked {
            for (uint256 i = 1; i < 6; ++i) c.v[i] = mulmod(c.v[i - 1], v, R);
        }
    }

    // The commitment to the polynomial that is opened at xi, plus u times that to z, less their claimed values.
    function _linearisation(
        Proof memory p,
        Challenges memory c,
        Lagrange memory basis
    ) private view returns (Sum memory sum) {
        unchecked {
            uint256 permuted = _withColumn(_withColumn(mulmod(c.alpha, p.nextZ, R), p.a, p.s1, c), p.b, p.s2, c);
            sum = _fixedTerms(p, c, permuted);

            // Z(xi) over the denominator turns the fractions into values of the basis.
            uint256 scale = _inverse(basis.denominator);
            if (mulmod(scale, basis.denominator, R) != 1) sum.failed = true;
            scale = mulmod(scale, basis.vanishing, R);
            uint256 boundary = mulmod(mulmod(c.alpha, c.alpha, R), mulmod(scale, basis.first, R), R);
            _add(sum, p.zX, p.zY, (mulmod(c.alpha, _ownLabels(p, c), R) + boundary + c.u) % R);

            uint256 value = mulmod(scale, basis.statement, R) + boundary + mulmod(permuted, p.c + c.gamma, R);
            _add(sum, 1, 2, R - ((value + _batched(p, c)) % R));

            // The quotient is t1 + xi^n t2 + xi^2n t3, and it is multiplied by -Z(xi).
            uint256 weight = R - basis.vanishing;
            _add(sum, p.t1X, p.t1Y, weight);
            weight = mulmod(weight, basis.vanishing + 1, R);
            _add(sum, p.t2X, p.t2Y, weight);
            _add(sum, p.t3X, p.t3Y, mulmod(weight, basis.vanishing + 1, R));
        }
    }

    // The terms that come from the key: the gate, s1 and s2 as part of the batch, and s3 from the permutation.
    function _fixedTerms(Proof memory p, Challenges memory c, uint256 permuted) private view returns (Sum memory sum) {
        uint256[16] memory key = _asWords(FIXED);
        (sum.x, sum.y) = (key[8], key[9]);
        _add(sum, key[0], key[1], mulmod(p.a, p.b, R));
        _add(sum, key[2], key[3], p.a);
        _add(sum, key[4], key[5], p.b);
        _add(sum, key[6], key[7], p.c);
        _add(sum, key[10], key[11], c.v[4]);
        _add(sum, key[12], key[13], c.v[5]);
        _add(sum, key[14], key[15], R - mulmod(permuted, c.beta, R));
    }

    // Bytes in memory follow their length.
    function _asWords(bytes memory points) private pure returns (uint256[16] memory words) {
        assembly {
            words := add(points, 32)
        }
    }

    // The wires' part of the batch, and each opening times its point.
    function _addOpenings(Sum memory sum, Proof memory p, Challenges memory c) private view {
        _add(sum, p.aX, p.aY, c.v[1]);
        _add(sum, p.bX, p.bY, c.v[2]);
        _add(sum, p.cX, p.cY, c.v[3]);
        _add(sum, p.wX, p.wY, c.xi);
        _add(sum, p.nextWX, p.nextWY, mulmod(c.u, mulmod(c.xi, OMEGA, R), R));
    }

    // The claimed values, each with its weight in the batch.
    function _batched(Proof memory p, Challenges memory c) private pure returns (uint256 value) {
        unchecked {
            value = (mulmod(c.v[1], p.a, R) + mulmod(c.v[2], p.b, R) + mulmod(c.v[3], p.c, R)) % R;
            value = (value + mulmod(c.v[4], p.s1, R) + mulmod(c.v[5], p.s2, R) + mulmod(c.u, p.nextZ, R)) % R;
        }
    }

    // value^(R - 2). The caller checks the result, and so learns of a failed call too.
    function _inverse(uint256 value) private view returns (uint256) {
        uint256[6] memory words = [32, 32, 32, value, R - 2, R];
        assembly {
            pop(staticcall(gas(), MOD_EXP, words, 192, words, 32))
        }
        return words[0];
    }

{{SHARED}}
}
