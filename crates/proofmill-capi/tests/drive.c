// Calls every function of the C interface on the files in the current folder.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prover.h"
#include "verifier.h"

enum { ROOM = 1100, MAX_FILE_BYTES = 1 << 16, THREADS = 8 };

typedef unsigned long long Size;

typedef struct {
  char bytes[MAX_FILE_BYTES];
  Size size;
} File;

typedef struct {
  char proof[ROOM];
  char signals[ROOM];
  char error[ROOM];
  Size proof_size;
  Size signals_size;
} Result;

static File zkey, wtns, key, other_wtns;

static void check(int holds, const char* text) {
  if (holds) return;
  (void)fputs(text, stderr);
  (void)fputs(" doesn't hold\n", stderr);
  abort();
}

#define CHECK(condition) check(condition, #condition)
#define OUT(r) (r).proof, &(r).proof_size, (r).signals, &(r).signals_size, (r).error, ROOM

static void load(File* file, const char* path) {
  FILE* stream = fopen(path, "rb");
  CHECK(stream != NULL);
  file->size = fread(file->bytes, 1, MAX_FILE_BYTES - 1, stream);
  CHECK(fclose(stream) == 0);
}

static Result with_room(Size proof_size, Size signals_size) {
  const Result result = {"unwritten", "unwritten", "", proof_size, signals_size};
  return result;
}

static void check_valid(const Result* r) {
  CHECK(r->proof_size == strlen(r->proof) && r->signals_size == strlen(r->signals));
  CHECK(groth16_verify(r->proof, r->signals, key.bytes, NULL, 0) == VERIFIER_VALID_PROOF);
}

static void* prove_a_few(void* prover) {
  for (int turn = 0; turn < 4; turn++) {
    Result r = with_room(ROOM, ROOM);
    CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, OUT(r)) == PROVER_OK);
    check_valid(&r);
  }
  return NULL;
}

static void sizes_and_single_proofs(void) {
  Size from_file = 0;
  Result r = with_room(0, 0);
  groth16_proof_size(&r.proof_size);
  CHECK(groth16_public_size_for_zkey_buf(zkey.bytes, zkey.size, &r.signals_size, NULL, 0) == 0);
  CHECK(groth16_public_size_for_zkey_file("circuit.zkey", &from_file, NULL, 0) == PROVER_OK);
  CHECK(r.proof_size == 810 && r.signals_size == 168 && from_file == 168);
  if (strstr(key.bytes, "bls12381") != NULL) r.proof_size = ROOM;
  CHECK(groth16_prover(zkey.bytes, zkey.size, wtns.bytes, wtns.size, OUT(r)) == PROVER_OK);
  check_valid(&r);

  r = with_room(ROOM, ROOM);
  CHECK(groth16_prover_zkey_file("circuit.zkey", wtns.bytes, wtns.size, OUT(r)) == PROVER_OK);
  check_valid(&r);
  CHECK(groth16_verify(r.proof, "[1, 2]", key.bytes, NULL, 0) == VERIFIER_INVALID_PROOF);
  CHECK(groth16_verify("{", r.signals, key.bytes, r.error, ROOM) == VERIFIER_ERROR);
  CHECK(strstr(r.error, "the proof: invalid JSON") != NULL);
  CHECK(groth16_verify(r.proof, NULL, key.bytes, NULL, 0) == VERIFIER_ERROR);
}

static void short_buffers(void* prover) {
  Result r = with_room(10, ROOM);
  CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, OUT(r)) == PROVER_ERROR_SHORT_BUFFER);
  CHECK(strcmp(r.proof, "unwritten") == 0 && strcmp(r.signals, "unwritten") == 0);
  const Size proof_need = r.proof_size;
  const Size signals_need = r.signals_size;
  CHECK(proof_need <= ROOM);

  r = with_room(proof_need, signals_need - 1);
  CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, OUT(r)) == PROVER_ERROR_SHORT_BUFFER);
  CHECK(r.proof_size == proof_need && r.signals_size == signals_need);
  CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, OUT(r)) == PROVER_OK);
  CHECK(r.signals_size == signals_need - 1);
  check_valid(&r);
}

static void errors(void* prover) {
  Result r = with_room(ROOM, ROOM);
  CHECK(groth16_prover_prove(prover, other_wtns.bytes, other_wtns.size, OUT(r)) ==
        PROVER_INVALID_WITNESS_LENGTH);
  CHECK(groth16_prover(zkey.bytes, zkey.size, other_wtns.bytes, other_wtns.size, OUT(r)) ==
        PROVER_INVALID_WITNESS_LENGTH);
  CHECK(groth16_prover_prove(NULL, wtns.bytes, wtns.size, OUT(r)) == PROVER_ERROR);
  CHECK(groth16_prover_prove(prover, NULL, 0, OUT(r)) == PROVER_ERROR);
  CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, NULL, NULL, NULL, NULL, NULL, 9) ==
        PROVER_ERROR);
  CHECK(groth16_prover_zkey_file(NULL, wtns.bytes, wtns.size, OUT(r)) == PROVER_ERROR);

  void* none = NULL;
  char cut[] = "12345678";
  CHECK(groth16_prover_create(&none, zkey.bytes, zkey.size - 1, cut, 4) == PROVER_ERROR);
  CHECK(memcmp(cut,
               "the\0"
               "5678",
               sizeof cut) == 0 &&
        none == NULL);
  CHECK(groth16_prover_create(NULL, zkey.bytes, zkey.size, NULL, 0) == PROVER_ERROR);
  CHECK(groth16_prover_create_zkey_file(&none, "../plonk-bn128-tiny/circuit.zkey", r.error, ROOM) ==
        PROVER_ERROR);
  CHECK(strstr(r.error, "a Groth16 key is needed") != NULL);

  wtns.bytes[wtns.size - 32] ^= 1;
  CHECK(groth16_prover_prove(prover, wtns.bytes, wtns.size, OUT(r)) == PROVER_ERROR);
  CHECK(strstr(r.error, "doesn't satisfy") != NULL && strcmp(r.proof, "unwritten") == 0);
  wtns.bytes[wtns.size - 32] ^= 1;
}

int main(void) {
  load(&zkey, "circuit.zkey");
  load(&wtns, "witness.wtns");
  load(&key, "verification_key.json");
  load(&other_wtns, "../groth16-bn128-nopublic/witness.wtns");
  sizes_and_single_proofs();

  void* provers[2] = {NULL, NULL};
  CHECK(groth16_prover_create(&provers[0], zkey.bytes, zkey.size, NULL, 0) == PROVER_OK);
  CHECK(groth16_prover_create_zkey_file(&provers[1], "circuit.zkey", NULL, 0) == PROVER_OK);
  short_buffers(provers[0]);
  errors(provers[1]);

  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    CHECK(pthread_create(&threads[i], NULL, prove_a_few, provers[i % 2]) == 0);
  }
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  groth16_prover_destroy(provers[0]);
  groth16_prover_destroy(provers[1]);
  groth16_prover_destroy(NULL);
  return 0;
}
