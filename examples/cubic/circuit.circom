pragma circom 2.1.0;

// The prover knows a secret x with x^3 + x + 5 = y, for a public y.
template Cubic() {
    signal input x;
    signal input y;

    signal square <== x * x;
    y === square * x + x + 5;
}

component main {public [y]} = Cubic();
