pragma solidity ^0.8.0;

/// @title A Groth16 verifier on BN254, for one circuit
/// @notice Made by proofmill from the circuit's key. The equation is that of Groth, IACR ePrint 2016/260.
contract Groth16Verifier {
    // The order of the groups.
    uint256 private constant R = 21888242871839275222246405745257275088548364400416034343698204186575808495617;

    // The number of public signals. With none, the list of them is one word that must be zero.
    uint256 private constant SIGNALS = {{SIGNALS}};

    // The key. Its points of G2 are negated, and X1 and Y1 are their imaginary parts.
{{ALPHA}}
{{MINUS_BETA}}
{{MINUS_GAMMA}}
{{MINUS_DELTA}}

    // The x and y of IC[1], IC[2] and so on, which go with the signals, and last those of IC[0].
    bytes private constant IC =
{{IC}};

    // The precompiles of EIP-196 and EIP-197. Each fails for a coordinate that isn't reduced, and for a point
    // that is off the curve or outside the subgroup. On a chain that lacks one, a call to it succeeds and returns
    // nothing, so each result's size is checked. Yul evaluates arguments from right to left.
    uint256 private constant EC_ADD = 6;
    uint256 private constant EC_MUL = 7;
    uint256 private constant EC_PAIRING = 8;

    /// @notice Checks that e(A, B) = e(alpha, beta) e(L, gamma) e(C, delta), where L = IC[0] + sum of
    /// signal[i] IC[i + 1]. A valid proof can be turned into others, so never identify a statement by its proof.
    /// @param _pA The proof's A
    /// @param _pB The proof's B, with the imaginary parts first
    /// @param _pC The proof's C
    /// @param _pubSignals The public signals, each below R
    /// @return valid Whether the proof is valid. Nothing reverts.
    function verifyProof(
        uint256[2] calldata _pA,
        uint256[2][2] calldata _pB,
        uint256[2] calldata _pC,
        uint256[{{WORDS}}] calldata _pubSignals
    ) public view returns (bool valid) {
        bytes memory points = IC;
        assembly {
            valid := or(gt(SIGNALS, 0), iszero(calldataload(_pubSignals)))

            // L is summed in place of the list's last point, IC[0]. Each term is computed right after it, in free memory.
            let point := add(points, 32)
            let sum := add(point, mul(SIGNALS, 64))
            let term := add(sum, 64)
            for { let i := 0 } lt(i, SIGNALS) { i := add(i, 1) } {
                let signal := calldataload(add(_pubSignals, shl(5, i)))
                mstore(term, mload(point))
                mstore(add(term, 32), mload(add(point, 32)))
                mstore(add(term, 64), signal)
                point := add(point, 64)
                valid := and(
                    and(valid, lt(signal, R)),
                    and(eq(returndatasize(), 64), staticcall(gas(), EC_MUL, term, 96, term, 64))
                )
                valid := and(valid, and(eq(returndatasize(), 64), staticcall(gas(), EC_ADD, sum, 128, sum, 64)))
            }

            // The four pairs, whose pairings must multiply to 1: (L, -gamma), (A, B), (C, -delta), (alpha, -beta).
            mstore(term, MINUS_GAMMA_X1)
            mstore(add(sum, 96), MINUS_GAMMA_X0)
            mstore(add(sum, 128), MINUS_GAMMA_Y1)
            mstore(add(sum, 160), MINUS_GAMMA_Y0)

            calldatacopy(add(sum, 192), _pA, 64)
            calldatacopy(add(sum, 256), _pB, 128)

            calldatacopy(add(sum, 384), _pC, 64)
            mstore(add(sum, 448), MINUS_DELTA_X1)
            mstore(add(sum, 480), MINUS_DELTA_X0)
            mstore(add(sum, 512), MINUS_DELTA_Y1)
            mstore(add(sum, 544), MINUS_DELTA_Y0)

            mstore(add(sum, 576), ALPHA_X)
            mstore(add(sum, 608), ALPHA_Y)
            mstore(add(sum, 640), MINUS_BETA_X1)
            mstore(add(sum, 672), MINUS_BETA_X0)
            mstore(add(sum, 704), MINUS_BETA_Y1)
            mstore(add(sum, 736), MINUS_BETA_Y0)

            valid := and(valid, and(eq(returndatasize(), 32), staticcall(gas(), EC_PAIRING, sum, 768, sum, 32)))
            valid := and(valid, eq(mload(sum), 1))
        }
    }
}
