    // Whether a proof's first words are these many points of the curve, and every other number is below R. A
    // number that isn't reduced would give one statement or proof several spellings.
    function _isWellFormed(
        Proof memory proof,
        uint256 points,
        uint256[{{WORDS}}] calldata signals
    ) private pure returns (bool valid) {
        assembly {
            valid := or(gt(SIGNALS, 0), iszero(calldataload(signals)))
            let scalars := add(proof, mul(points, 64))
            for { let word := proof } lt(word, scalars) { word := add(word, 64) } {
                let x := mload(word)
                let y := mload(add(word, 32))
                valid := and(valid, and(lt(x, Q), lt(y, Q)))
                valid := and(valid, eq(mulmod(y, y, Q), addmod(mulmod(x, mulmod(x, x, Q), Q), 3, Q)))
            }
            for { let word := scalars } lt(word, add(proof, 768)) { word := add(word, 32) } {
                valid := and(valid, lt(mload(word), R))
            }
            for { let i := 0 } lt(i, SIGNALS) { i := add(i, 1) } {
                valid := and(valid, lt(calldataload(add(signals, mul(i, 32))), R))
            }
        }
    }

    // The public signals, as the transcript has them.
    function _statement(uint256[{{WORDS}}] calldata signals) private pure returns (bytes memory words) {
        if (SIGNALS > 0) words = abi.encodePacked(signals);
    }

    // A Fiat-Shamir challenge.
    function _challenge(bytes memory messages) private pure returns (uint256) {
        return uint256(keccak256(messages)) % R;
    }

    // That of a seed followed by `count` of the proof's words. The seed borrows the place before the first.
    function _challengeAfter(
        uint256 seed,
        Proof memory proof,
        uint256 first,
        uint256 count
    ) private pure returns (uint256 challenge) {
        assembly {
            let start := add(proof, mul(sub(first, 1), 32))
            let kept := mload(start)
            mstore(start, seed)
            challenge := mod(keccak256(start, mul(add(count, 1), 32)), R)
            mstore(start, kept)
        }
    }

    // Adds the fractions up one by one, so that no inversion is needed.
    function _lagrange(uint256 xi, uint256[{{WORDS}}] calldata signals) private pure returns (Lagrange memory) {
        uint256 power = xi;
        uint256 first = 1;
        uint256 statement = signals[0];
        uint256 denominator;
        assembly {
            for { let i := 0 } lt(i, POWER) { i := add(i, 1) } {
                power := mulmod(power, power, R)
            }
            let row := 1
            denominator := mulmod(shl(POWER, 1), add(xi, sub(R, row)), R)
            for { let i := 1 } lt(i, SIGNALS) { i := add(i, 1) } {
                row := mulmod(row, OMEGA, R)
                let above := mulmod(calldataload(add(signals, mul(i, 32))), row, R)
                let below := mulmod(shl(POWER, 1), add(xi, sub(R, row)), R)
                statement := addmod(mulmod(statement, below, R), mulmod(above, denominator, R), R)
                first := mulmod(first, below, R)
                denominator := mulmod(denominator, below, R)
            }
        }
        return Lagrange(addmod(power, R - 1, R), first, statement, denominator);
    }

    // The product of value + beta label + gamma over some columns, a step at a time.
    function _withColumn(
        uint256 product,
        uint256 value,
        uint256 label,
        Challenges memory c
    ) private pure returns (uint256) {
        unchecked {
            return mulmod(product, value + mulmod(c.beta, label, R) + c.gamma, R);
        }
    }

    // That product with each column's own label at xi.
    function _ownLabels(Proof memory p, Challenges memory c) private pure returns (uint256 product) {
        product = _withColumn(1, p.a, c.xi, c);
        product = _withColumn(product, p.b, mulmod(K1, c.xi, R), c);
        product = _withColumn(product, p.c, mulmod(K2, c.xi, R), c);
    }

    // Adds factor (x, y) to a sum.
    function _add(Sum memory sum, uint256 x, uint256 y, uint256 factor) private view {
        (sum.termX, sum.termY, sum.factor) = (x, y, factor);
        bool succeeded;
        assembly {
            succeeded := and(eq(returndatasize(), 64), staticcall(gas(), EC_MUL, add(sum, 64), 96, add(sum, 64), 64))
            succeeded := and(succeeded, and(eq(returndatasize(), 64), staticcall(gas(), EC_ADD, sum, 128, sum, 64)))
        }
        if (!succeeded) sum.failed = true;
    }

    // The equation of a KZG opening: e(quotient, TAU) = e(sum, G2).
    function _opens(Sum memory sum, uint256 quotientX, uint256 quotientY) private view returns (bool valid) {
        uint256[12] memory pairs = [
            quotientX, quotientY, TAU_X1, TAU_X0, TAU_Y1, TAU_Y0,
            sum.x, sum.y, MINUS_G2_X1, MINUS_G2_X0, MINUS_G2_Y1, MINUS_G2_Y0
        ];
        assembly {
            valid := and(eq(returndatasize(), 32), staticcall(gas(), EC_PAIRING, pairs, 384, pairs, 32))
        }
        return valid && pairs[0] == 1 && !sum.failed;
    }
