// Groth16 verification on BN254 and BLS12-381, with the function and codes of rapidsnark's
// verifier.
#ifndef PROOFMILL_VERIFIER_H
#define PROOFMILL_VERIFIER_H

#ifdef __cplusplus
extern "C" {
#endif

#define VERIFIER_VALID_PROOF 0
#define VERIFIER_INVALID_PROOF 1
#define VERIFIER_ERROR 2

// The first three are JSON texts. The reason for an error is written to `error_msg`, which may be
// null, cut to `error_msg_maxsize` bytes with its NUL.
int groth16_verify(const char* proof, const char* inputs, const char* verification_key,
                   char* error_msg, unsigned long error_msg_maxsize);

#ifdef __cplusplus
}
#endif

#endif
