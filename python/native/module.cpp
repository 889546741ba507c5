// tensorkem._native: the C ABI, function for function. _native.pyi gives the Python signatures.
#include <Python.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "abi/refresh.h"
#include "bind.hpp"
#include "dlpack.hpp"
#include "hpke.hpp"
#include "tensorkem/profile.h"
#include "tensorkem/search.h"
#include "view.hpp"

namespace tensorkem::python {
namespace {

PyObject* device_error = nullptr;

PyObject* exception_for(tkem_result result) {
  switch (result) {
    case TKEM_INVALID_ARGUMENT:
    case TKEM_UNKNOWN_SCHEME: return PyExc_ValueError;
    case TKEM_DEVICE_ERROR: return device_error;
    case TKEM_OUT_OF_MEMORY: return PyExc_MemoryError;
    case TKEM_NO_RANDOMNESS: return PyExc_OSError;
    default: return PyExc_RuntimeError;
  }
}

PyObject* describe_scheme(PyObject* /*module*/, PyObject* position) {
  const tkem_scheme* scheme = tkem_scheme_at(PyLong_AsSize_t(position));
  if (scheme == nullptr) return PyErr_Format(PyExc_IndexError, "no scheme %R", position);
  const auto size = [scheme](tkem_size which) {
    return static_cast<Py_ssize_t>(tkem_scheme_size(scheme, which));
  };
  const auto has = [scheme](tkem_trait trait) {
    return tkem_scheme_has(scheme, trait) != 0 ? Py_True : Py_False;
  };
  return Py_BuildValue(
      "(ssisnnnnnnnssOOOO)(nnnnn)O", tkem_scheme_name(scheme), tkem_scheme_status(scheme),
      tkem_scheme_category(scheme), tkem_scheme_warning(scheme), size(TKEM_PUBLIC_KEY_BYTES),
      size(TKEM_SECRET_KEY_BYTES), size(TKEM_CIPHERTEXT_BYTES), size(TKEM_SHARED_SECRET_BYTES),
      size(TKEM_KEYGEN_COIN_BYTES), size(TKEM_ENCAPS_COIN_BYTES),
      static_cast<Py_ssize_t>(tkem_scheme_key_uses(scheme)), tkem_scheme_family(scheme),
      tkem_scheme_oid(scheme), has(TKEM_ENCRYPTION_LAYER), has(TKEM_SEED_SEARCH),
      has(TKEM_PRODUCT_METHODS), has(TKEM_HPKE), size(TKEM_PKE_SECRET_KEY_BYTES),
      size(TKEM_PKE_CIPHERTEXT_BYTES), size(TKEM_PKE_MESSAGE_BYTES),
      size(TKEM_PKE_KEYGEN_COIN_BYTES), size(TKEM_PKE_ENCRYPT_COIN_BYTES), has(TKEM_OWN_CODE));
}

PyObject* trace_stop(PyObject* /*module*/, PyObject* /*nothing*/) {
  std::array<tkem_stage, 128> stages{};
  const size_t count = std::min(tkem_trace_stop(stages.data(), stages.size()), stages.size());
  PyObject* list = PyList_New(static_cast<Py_ssize_t>(count));
  for (size_t i = 0; list != nullptr && i < count; ++i) {
    PyObject* entry = Py_BuildValue("sdn", stages[i].name, stages[i].seconds,
                                    static_cast<Py_ssize_t>(stages[i].permutations));
    if (entry == nullptr || PyList_SetItem(list, static_cast<Py_ssize_t>(i), entry) != 0) {
      Py_CLEAR(list);
    }
  }
  return list;
}

// Calls one of another library's crypto_kem_* functions on each row, as a C program would, so that
// the benchmark charges no Python to a peer. Gives the number of calls that failed.
size_t call_on_rows(void* function, const tkem_output* first, const tkem_output* second,
                    const tkem_output* third) {
  size_t failures = 0;
  for (size_t i = 0; i < first->rows; ++i) {
    const auto row = [i](const tkem_output* batch) {
      return static_cast<uint8_t*>(batch->data) + i * batch->stride;
    };
    using Two = int (*)(uint8_t*, uint8_t*);
    using Three = int (*)(uint8_t*, uint8_t*, uint8_t*);
    const int code = third == nullptr
                         ? reinterpret_cast<Two>(function)(row(first), row(second))
                         : reinterpret_cast<Three>(function)(row(first), row(second), row(third));
    failures += code != 0 ? 1 : 0;
  }
  return failures;
}

// The shapes' fields come as arguments.
tkem_result product_open_ring(tkem_product** product, const char* ring, size_t n, size_t q,
                              size_t rows, size_t columns, tkem_number right, const char* device,
                              unsigned threads, const char* method) {
  const tkem_ring_shape shape{ring, n, q, rows, columns, right};
  return tkem_product_open_ring(product, &shape, device, threads, method);
}

tkem_result product_open_matrix(tkem_product** product, size_t q, size_t rows, size_t depth,
                                size_t columns, tkem_number left, tkem_number right,
                                const char* device, unsigned threads) {
  const tkem_matrix_shape shape{q, rows, depth, columns, left, right};
  return tkem_product_open_matrix(product, &shape, device, threads);
}

// `results` is rows of tkem_search_result, and `error_rates` one row of doubles or null.
tkem_result search(const tkem_kem* kem, const tkem_output* results, const tkem_input* bases,
                   const tkem_input* public_keys, int max_distance, int exhaustive,
                   uint64_t microseconds, const tkem_input* error_rates, uint64_t first_rank,
                   uint64_t max_candidates, const tkem_call* call) {
  const tkem_search_options options{
      sizeof options,
      max_distance,
      exhaustive,
      1e-6 * static_cast<double>(microseconds),
      error_rates == nullptr ? nullptr : static_cast<const double*>(error_rates->data),
      first_rank,
      max_candidates};
  return tkem_search(kem, static_cast<tkem_search_result*>(results->data), bases, public_keys,
                     &options, call);
}

PyMethodDef methods[] = {
    bind<tkem_version>("version"),
    bind<tkem_cuda_architectures>("cuda_architectures"),
    bind<tkem_cpu_instruction_sets>("cpu_instruction_sets"),
    bind<tkem_cpu_instruction_set>("cpu_instruction_set"),
    bind<tkem_cpu_threads>("cpu_threads"),
    bind<tkem_card_count>("card_count"),
    bind<tkem_card_describe>("card_describe"),
    bind<tkem_scheme_count>("scheme_count"),
    bind<tkem_scheme_find>("scheme_find"),
    bind<tkem_open_with_method>("open"),
    bind<tkem_kem_device>("kem_device"),
    bind<tkem_keygen>("keygen"),
    bind<tkem_encaps>("encaps"),
    bind<tkem_decaps>("decaps"),
    bind<tkem_keys_create>("keys_create"),
    bind<tkem_keys_count>("keys_count"),
    bind<tkem_keys_append>("keys_append"),
    bind<tkem_keys_replace>("keys_replace"),
    bind<tkem_keys_wipe>("keys_wipe"),
    bind<tkem_encaps_prepared>("encaps_prepared"),
    bind<tkem_decaps_prepared>("decaps_prepared"),
    bind<tkem_pke_keygen>("pke_keygen"),
    bind<tkem_pke_random_messages>("pke_random_messages"),
    bind<tkem_pke_encrypt>("pke_encrypt"),
    bind<tkem_pke_decrypt>("pke_decrypt"),
    bind<tkem_hpke_keygen>("hpke_keygen"),
    bind<tkem_hpke_seal>("hpke_seal"),
    bind<tkem_hpke_open>("hpke_open"),
    bind<tkem_refresh_link>("refresh_link"),
    bind<tkem_refresh_tag>("refresh_tag"),
    bind<tkem_refresh_verify>("refresh_verify"),
    bind<tkem_refresh_agree>("refresh_agree"),
    bind<tkem_refresh_seal>("refresh_seal"),
    bind<tkem_refresh_open>("refresh_open"),
    bind<product_open_ring>("product_open_ring"),
    bind<product_open_matrix>("product_open_matrix"),
    bind<tkem_multiply>("multiply"),
    bind<search>("search"),
    bind<tkem_allocate>("allocate"),
    bind<tkem_free>("free"),
    bind<tkem_copy>("copy"),
    bind<tkem_synchronize>("synchronize"),
    bind<tkem_trace_start>("trace_start"),
    bind<tkem_measure_hashing>("measure_hashing"),
    {"trace_stop", trace_stop, METH_NOARGS},
    bind<call_on_rows>("call_on_rows"),
    {"describe_scheme", describe_scheme, METH_O},
    {"view_buffer", view_buffer, METH_VARARGS},
    {"view_new_bytes", view_new_bytes, METH_O},
    {"view_dlpack", view_dlpack, METH_VARARGS},
    {"export_dlpack", export_dlpack, METH_VARARGS},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tensorkem._native", nullptr, -1, methods};

}  // namespace

PyObject* raise(tkem_result result) {
  return PyErr_Format(exception_for(result), "%s", tkem_last_error());
}

}  // namespace tensorkem::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(bugprone-reserved-identifier)
  using tensorkem::python::device_error;
  PyObject* module = PyModule_Create(&tensorkem::python::definition);
  if (module == nullptr) return nullptr;
  device_error = PyErr_NewExceptionWithDoc(
      "tensorkem.DeviceError", "A GPU is missing, unusable or has failed. The message says why.",
      PyExc_RuntimeError, nullptr);
  if (PyModule_AddObjectRef(module, "DeviceError", device_error) != 0 ||
      !tensorkem::python::add_view_type(module)) {
    Py_DECREF(module);
    return nullptr;
  }
  return module;
}
