// Groth16 proofs on BN254 and BLS12-381, with the functions and codes of rapidsnark's prover.
//
// Any thread may call any function, and several may prove with one prover at once. The device is
// chosen by PROOFMILL_DEVICE and the other variables, which are read once.
//
// Each function that can fail writes the reason to `error_msg`, cut to `error_msg_maxsize` bytes
// with its NUL. `error_msg` may be null.
#ifndef PROOFMILL_PROVER_H
#define PROOFMILL_PROVER_H

#ifdef __cplusplus
extern "C" {
#endif

#define PROVER_OK 0
// A bad or null argument, a witness that doesn't satisfy the circuit, or a failed device.
#define PROVER_ERROR 1
#define PROVER_ERROR_SHORT_BUFFER 2
#define PROVER_INVALID_WITNESS_LENGTH 3

// Room for any BN254 proof. One on BLS12-381 needs 1100 bytes.
void groth16_proof_size(unsigned long long* proof_size);

// Room for the public signals of a key's proofs.
int groth16_public_size_for_zkey_buf(const void* zkey, unsigned long long zkey_size,
                                     unsigned long long* public_size, char* error_msg,
                                     unsigned long long error_msg_maxsize);
int groth16_public_size_for_zkey_file(const char* zkey_path, unsigned long long* public_size,
                                      char* error_msg, unsigned long long error_msg_maxsize);

// Loads a key, which stays on its device until the prover is destroyed. The buffer isn't kept.
int groth16_prover_create(void** prover, const void* zkey, unsigned long long zkey_size,
                          char* error_msg, unsigned long long error_msg_maxsize);
int groth16_prover_create_zkey_file(void** prover, const char* zkey_path, char* error_msg,
                                    unsigned long long error_msg_maxsize);

// Makes a proof, verifies it, and writes it and its public signals as JSON.
//
// The sizes go in as capacities, and come out as the texts' lengths without their NULs. If either
// buffer is short, neither is written, and both sizes become capacities that will do.
int groth16_prover_prove(void* prover, const void* wtns, unsigned long long wtns_size, char* proof,
                         unsigned long long* proof_size, char* public_signals,
                         unsigned long long* public_size, char* error_msg,
                         unsigned long long error_msg_maxsize);

// `prover` may be null. No other call may be using it.
void groth16_prover_destroy(void* prover);

// Like groth16_prover_prove, but each call loads the key.
int groth16_prover(const void* zkey, unsigned long long zkey_size, const void* wtns,
                   unsigned long long wtns_size, char* proof, unsigned long long* proof_size,
                   char* public_signals, unsigned long long* public_size, char* error_msg,
                   unsigned long long error_msg_maxsize);
int groth16_prover_zkey_file(const char* zkey_path, const void* wtns, unsigned long long wtns_size,
                             char* proof, unsigned long long* proof_size, char* public_signals,
                             unsigned long long* public_size, char* error_msg,
                             unsigned long long error_msg_maxsize);

#ifdef __cplusplus
}
#endif

#endif
