/* tensorkem: post-quantum key encapsulation in bulk. This is the C ABI (C99).
 *
 * Arguments come in one order: the handle, the outputs, the inputs, the options.
 * Every function may be called from many threads at once, with the same handles, except that a
 * handle must be idle when it is closed. None throws, exits, or needs more than 128 KiB of stack.
 * The library keeps no pointer that it is given, once the work of the call has ended.
 */
#ifndef TENSORKEM_TENSORKEM_H
#define TENSORKEM_TENSORKEM_H

#include <stddef.h>
#include <stdint.h>

#define TKEM_API __attribute__((visibility("default")))
#define TKEM_CHECKED TKEM_API __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Results ---- */

typedef enum tkem_result {
  TKEM_OK = 0,
  /* Some items failed, and all the others are good. The per-item status says which. */
  TKEM_INVALID_ITEMS = 1,
  /* A null pointer, a wrong size, an overlap, an unknown device. No output was touched. */
  TKEM_INVALID_ARGUMENT = 2,
  TKEM_UNKNOWN_SCHEME = 3,
  /* After any of the following the outputs are zeroed, as far as their memory can be reached. If
   * the failure came before the work began, they are untouched instead. */
  TKEM_DEVICE_ERROR = 4,
  TKEM_OUT_OF_MEMORY = 5,
  TKEM_NO_RANDOMNESS = 6,
  TKEM_INTERRUPTED = 7,
  TKEM_INTERNAL_ERROR = 8
} tkem_result;

/* One byte for each item. A failed item's shared secret or message is random, and its ciphertext
 * is zero. A damaged ciphertext is no failure: it gives the implicit-rejection secret. HPKE has
 * its own rules, in hpke.h. */
typedef enum tkem_item_status {
  TKEM_ITEM_OK = 0,
  TKEM_ITEM_INVALID_KEY = 1,
  TKEM_ITEM_INVALID_INDEX = 2,
  /* Only from HPKE, and from schemes that define explicit rejection. */
  TKEM_ITEM_INVALID_CIPHERTEXT = 3
} tkem_item_status;

/* The cause of this thread's latest failure. It holds no secret, and lasts until the next one. */
TKEM_API const char* tkem_last_error(void);

/* ---- The build and the machine ---- */

TKEM_API const char* tkem_version(void);

/* The CUDA architectures compiled in, as CMake names them: "75-real 90"; empty without CUDA. */
TKEM_API const char* tkem_cuda_architectures(void);

/* The instruction sets of this build that this machine can run, best last: "baseline avx2". */
TKEM_API const char* tkem_cpu_instruction_sets(void);

/* The one that "cpu" stands for: the best, unless the variable TENSORKEM_CPU names another. */
TKEM_CHECKED tkem_result tkem_cpu_instruction_set(const char** name);

/* The default number of threads: the processors that this process may run on, or fewer if its
 * cgroup has a CPU quota. */
TKEM_CHECKED tkem_result tkem_cpu_threads(unsigned* count);

typedef struct tkem_card_info {
  char name[256];
  int compute_capability; /* 90 for 9.0 */
  int multiprocessors;
  size_t memory_bytes;
} tkem_card_info;

/* TKEM_DEVICE_ERROR, with a count of 0 and the reason in tkem_last_error, if there is no GPU. */
TKEM_CHECKED tkem_result tkem_card_count(int* count);
/* Describes a GPU even if it cannot run this build's kernels; tkem_open then says why not. */
TKEM_CHECKED tkem_result tkem_card_describe(tkem_card_info* info, int ordinal);

/* ---- Schemes ---- */

typedef struct tkem_scheme tkem_scheme; /* Lives as long as the library. */

typedef enum tkem_size {
  TKEM_PUBLIC_KEY_BYTES = 0,
  TKEM_SECRET_KEY_BYTES = 1,
  TKEM_CIPHERTEXT_BYTES = 2,
  TKEM_SHARED_SECRET_BYTES = 3,
  TKEM_KEYGEN_COIN_BYTES = 4,
  TKEM_ENCAPS_COIN_BYTES = 5,
  /* The encryption layer, whose public key is the KEM's. */
  TKEM_PKE_SECRET_KEY_BYTES = 6,
  TKEM_PKE_CIPHERTEXT_BYTES = 7,
  TKEM_PKE_MESSAGE_BYTES = 8,
  TKEM_PKE_KEYGEN_COIN_BYTES = 9,
  TKEM_PKE_ENCRYPT_COIN_BYTES = 10
} tkem_size;

typedef enum tkem_trait {
  TKEM_ENCRYPTION_LAYER = 0,
  TKEM_SEED_SEARCH = 1,
  TKEM_PRODUCT_METHODS = 2,
  /* The sets that have this run all the library's code between them, so slow checks take those. */
  TKEM_OWN_CODE = 3,
  TKEM_HPKE = 4
} tkem_trait;

TKEM_API size_t tkem_scheme_count(void);
TKEM_API const tkem_scheme* tkem_scheme_at(size_t position); /* NULL past the end. */
/* Names ignore case, spaces, hyphens and underscores. The usual aliases are known. */
TKEM_CHECKED tkem_result tkem_scheme_find(const tkem_scheme** scheme, const char* name);
TKEM_API const char* tkem_scheme_name(const tkem_scheme* scheme);
/* "standard", "alternative" or "research". */
TKEM_API const char* tkem_scheme_status(const tkem_scheme* scheme);
/* Why a research scheme must not protect data; empty for the others. */
TKEM_API const char* tkem_scheme_warning(const tkem_scheme* scheme);
/* The NIST security category that the designers claim: 1, 3 or 5. */
TKEM_API int tkem_scheme_category(const tkem_scheme* scheme);
/* Such as "mlkem" or "frodo". */
TKEM_API const char* tkem_scheme_family(const tkem_scheme* scheme);
/* The object identifier of its keys, with dots; empty if it has none. */
TKEM_API const char* tkem_scheme_oid(const tkem_scheme* scheme);
TKEM_API int tkem_scheme_has(const tkem_scheme* scheme, tkem_trait trait);
/* The most ciphertexts that one key may see, or 0 for any number. A call with more for one key is
 * an invalid argument. To count, a call with more items than this waits for `stream`. */
TKEM_API size_t tkem_scheme_key_uses(const tkem_scheme* scheme);
TKEM_API size_t tkem_scheme_size(const tkem_scheme* scheme, tkem_size which);

/* ---- Batches ---- */

/* Where a batch lies: in host memory, pinned or not, or on a GPU. */
typedef int tkem_place;
#define TKEM_HOST 0
#define TKEM_CUDA(ordinal) ((ordinal) + 1)

/* `rows` items of `width` bytes, at any alignment. A `stride` of 0 means that the rows follow one
 * another, so `&(tkem_input){keys, n, size}` is a packed batch in host memory. */
typedef struct tkem_input {
  const void* data;
  size_t rows;
  size_t width;
  size_t stride;
  tkem_place place;
} tkem_input;

typedef struct tkem_output {
  void* data;
  size_t rows;
  size_t width;
  size_t stride;
  tkem_place place;
} tkem_output;

/* The options of one call. Start from TKEM_CALL_INIT, or pass NULL for the defaults.
 *
 * The first output's rows are the size of the batch. Each other batch has as many rows, except
 * that one key may serve all items. Outputs overlap nothing. Places may be mixed, on one GPU.
 *
 * If `status` and all the batches lie on a GPU, the work is queued on `stream`, and the call
 * returns TKEM_OK without waiting; so does a key generation there, which has no status to give.
 * Every other call follows the work already on `stream`, and has ended when it returns. The CPU
 * waits for a NULL stream only if some batch is page-locked or managed.
 *
 * A stream under CUDA graph capture is an invalid argument, since each replay would repeat the
 * call's randomness. The capture stays valid. Only a queued tkem_multiply can be captured. */
typedef struct tkem_call {
  size_t struct_size;
  const tkem_output* status; /* One tkem_item_status byte a row, or NULL. */
  void* stream;              /* A cudaStream_t; NULL is the legacy default stream. */
  /* Polled on the calling thread about every 50 ms. Non-zero ends the call as interrupted. */
  int (*should_stop)(void* context);
  void* context;
} tkem_call;
#define TKEM_CALL_INIT \
  { sizeof(tkem_call), NULL, NULL, NULL, NULL }

/* ---- Key encapsulation ---- */

typedef struct tkem_kem tkem_kem;

/* `device` is "auto" (or NULL), "cpu", "cpu:avx2", "cuda", "cuda:1", or GPUs joined by commas.
 * A GPU that is named and unusable is an error. If the GPU that "auto" chose fails, the CPU
 * finishes a call on host batches, and one line on standard error says so. `threads` limits the
 * host threads of one call; 0 means tkem_cpu_threads. */
TKEM_CHECKED tkem_result tkem_open(tkem_kem** kem, const char* scheme, const char* device,
                                   unsigned threads);
TKEM_API void tkem_close(tkem_kem* kem);
TKEM_API const tkem_scheme* tkem_kem_scheme(const tkem_kem* kem);
/* The device in full: "auto", "cpu:avx2", "cuda:0", "cuda:0,cuda:1". */
TKEM_API const char* tkem_kem_device(const tkem_kem* kem);

/* Pass NULL `coins` for fresh ones from the operating system. */
TKEM_CHECKED tkem_result tkem_keygen(const tkem_kem* kem, const tkem_output* public_keys,
                                     const tkem_output* secret_keys, const tkem_input* coins,
                                     const tkem_call* call);
TKEM_CHECKED tkem_result tkem_encaps(const tkem_kem* kem, const tkem_output* ciphertexts,
                                     const tkem_output* shared_secrets,
                                     const tkem_input* public_keys, const tkem_input* coins,
                                     const tkem_call* call);
TKEM_CHECKED tkem_result tkem_decaps(const tkem_kem* kem, const tkem_output* shared_secrets,
                                     const tkem_input* secret_keys, const tkem_input* ciphertexts,
                                     const tkem_call* call);

/* ---- Prepared keys: checked and expanded once, and kept on the KEM's device ---- */

typedef struct tkem_keys tkem_keys;

typedef enum tkem_key_kind { TKEM_PUBLIC_KEYS = 0, TKEM_SECRET_KEYS = 1 } tkem_key_kind;

/* An empty table, which may outlive `kem`. With `expand` 0 it keeps only the packed keys. */
TKEM_CHECKED tkem_result tkem_keys_create(tkem_keys** keys, const tkem_kem* kem, tkem_key_kind kind,
                                          int expand);
/* Wipes and frees the table, after the work queued on it. */
TKEM_API void tkem_keys_destroy(tkem_keys* keys);
TKEM_API size_t tkem_keys_count(const tkem_keys* keys);

/* An `index` has one signed integer a row, 4 or 8 bytes wide. The three calls that change a table
 * wait for the work queued on it, and take `index` and `status` in host memory only. One bad key or
 * index changes nothing (TKEM_INVALID_ITEMS); a fault leaves each named row old, new or wiped. A
 * wiped row stays, as an invalid key. `first`, unless NULL, receives the first new row's index. */
TKEM_CHECKED tkem_result tkem_keys_append(tkem_keys* keys, size_t* first, const tkem_input* packed,
                                          const tkem_call* call);
TKEM_CHECKED tkem_result tkem_keys_replace(tkem_keys* keys, const tkem_input* index,
                                           const tkem_input* packed, const tkem_call* call);
TKEM_CHECKED tkem_result tkem_keys_wipe(tkem_keys* keys, const tkem_input* index,
                                        const tkem_call* call);

/* Item j uses row index[j]. With a NULL `index` it uses row j, or the table's only row. */
TKEM_CHECKED tkem_result tkem_encaps_prepared(const tkem_keys* keys, const tkem_output* ciphertexts,
                                              const tkem_output* shared_secrets,
                                              const tkem_input* index, const tkem_input* coins,
                                              const tkem_call* call);
TKEM_CHECKED tkem_result tkem_decaps_prepared(const tkem_keys* keys,
                                              const tkem_output* shared_secrets,
                                              const tkem_input* index,
                                              const tkem_input* ciphertexts, const tkem_call* call);

/* ---- The encryption layer. It resists passive attacks only: use each key pair once. ---- */

TKEM_CHECKED tkem_result tkem_pke_keygen(const tkem_kem* kem, const tkem_output* public_keys,
                                         const tkem_output* secret_keys, const tkem_input* coins,
                                         const tkem_call* call);
TKEM_CHECKED tkem_result tkem_pke_random_messages(const tkem_kem* kem, const tkem_output* messages,
                                                  const tkem_call* call);
TKEM_CHECKED tkem_result tkem_pke_encrypt(const tkem_kem* kem, const tkem_output* ciphertexts,
                                          const tkem_input* public_keys, const tkem_input* messages,
                                          const tkem_input* coins, const tkem_call* call);
TKEM_CHECKED tkem_result tkem_pke_decrypt(const tkem_kem* kem, const tkem_output* messages,
                                          const tkem_input* secret_keys,
                                          const tkem_input* ciphertexts, const tkem_call* call);

/* ---- Memory, for programs that do not use CUDA themselves ---- */

/* Memory on a GPU or, for TKEM_HOST, page-locked memory. Both need a GPU. */
TKEM_CHECKED tkem_result tkem_allocate(void** data, size_t bytes, tkem_place place);
/* Waits for the GPU, wipes the memory and frees it. */
TKEM_API void tkem_free(void* data, size_t bytes, tkem_place place);
/* Copies rows between any two places, after the work on `stream`, and waits for the copy. */
TKEM_CHECKED tkem_result tkem_copy(const tkem_output* to, const tkem_input* from, void* stream);
/* Waits for the work on a stream of the GPU at `place`. */
TKEM_CHECKED tkem_result tkem_synchronize(tkem_place place, void* stream);

#ifdef __cplusplus
}
#endif

#endif /* TENSORKEM_TENSORKEM_H */
