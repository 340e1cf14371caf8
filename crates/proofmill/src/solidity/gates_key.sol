    // The order of the groups, and the modulus of their coordinates.
    uint256 private constant R = 21888242871839275222246405745257275088548364400416034343698204186575808495617;
    uint256 private constant Q = 21888242871839275222246405745257275088696311157297823662689037894645226208583;

    // The precompiles of EIP-196 and EIP-197. On a chain that lacks one, a call to it succeeds and returns nothing,
    // so each result's size is checked. Yul evaluates arguments from right to left.
    uint256 private constant EC_ADD = 6;
    uint256 private constant EC_MUL = 7;
    uint256 private constant EC_PAIRING = 8;

    // The number of public signals. With none, the list of them is one word that must be zero.
    uint256 private constant SIGNALS = {{SIGNALS}};

    // There are n = 2^POWER rows, which are the powers of OMEGA. The cells of the three columns are labelled with
    // those times 1, K1 and K2.
    uint256 private constant POWER = {{POWER}};
{{OMEGA}}
{{K1}}
{{K2}}

    // The ceremony's secret in G2, and the negated generator. X1 and Y1 are the imaginary parts.
{{TAU}}
{{MINUS_G2}}

    // A sum of points of G1. Its first five words are laid out for the precompiles.
    struct Sum {
        uint256 x;
        uint256 y;
        uint256 termX;
        uint256 termY;
        uint256 factor;
        bool failed;
    }

    // What the Lagrange basis L_i(xi) = OMEGA^i Z(xi) / (n (xi - OMEGA^i)) contributes, where Z = X^n - 1.
    struct Lagrange {
        uint256 vanishing; // Z(xi)
        uint256 first; // L_0 / Z, times the denominator
        uint256 statement; // the sum of signal[i] L_i / Z, times the denominator
        uint256 denominator; // the product of the n (xi - OMEGA^i)
    }
