// Turns a function of the C ABI into a Python function, from its signature alone.
//
// Handles are capsules, batches are `View`s or None, and a call's options are (status, stream).
// An output parameter takes no Python argument, and becomes the result. Without one the result
// says whether all items were good. Failures raise, and the work is done without the GIL.
#pragma once

#include <Python.h>

#include <tuple>
#include <type_traits>
#include <utility>

#include "tensorkem/ring.h"
#include "view.hpp"

namespace tensorkem::python {

// Raises the exception that stands for a failure, with the library's message. Gives null.
PyObject* raise(tkem_result result);

template <class Work>
auto without_gil(const Work& work) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() { PyEval_RestoreThread(state); }
  } released;
  return work();
}

template <class Handle>
inline constexpr const char* kHandleName = nullptr;
template <>
inline constexpr const char* kHandleName<tkem_kem> = "tkem_kem";
template <>
inline constexpr const char* kHandleName<tkem_keys> = "tkem_keys";
template <>
inline constexpr const char* kHandleName<tkem_product> = "tkem_product";

template <class Handle>
concept IsHandle = kHandleName<std::remove_const_t<Handle>>
!= nullptr;

// An input has `load`, which sets a Python exception if it fails. An output has `result`.
template <class Type>
struct Parameter;

template <class Integer>
requires std::is_integral_v<Integer> || std::is_enum_v<Integer>
struct Parameter<Integer> {
  long long value = 0;
  void load(PyObject* object) { value = PyLong_AsLongLong(object); }
  [[nodiscard]] Integer get() const { return static_cast<Integer>(value); }
};

template <>
struct Parameter<void*> {
  void* value = nullptr;
  void load(PyObject* object) { value = PyLong_AsVoidPtr(object); }
  [[nodiscard]] void* get() const { return value; }
};

template <>
struct Parameter<const char*> {
  const char* value = nullptr;
  void load(PyObject* object) { PyArg_Parse(object, "s", &value); }
  [[nodiscard]] const char* get() const { return value; }
};

template <IsHandle Handle>
struct Parameter<Handle*> {
  void* value = nullptr;
  void load(PyObject* object) {
    value = PyCapsule_GetPointer(object, kHandleName<std::remove_const_t<Handle>>);
  }
  [[nodiscard]] Handle* get() const { return static_cast<Handle*>(value); }
};

template <class Batch>
requires std::is_same_v<Batch, tkem_input> || std::is_same_v<Batch, tkem_output>
struct Parameter<const Batch*> {
  Batch value{};
  bool present = false;
  void load(PyObject* object) {
    const View* view = object == Py_None ? nullptr : as_view(object);
    if (view == nullptr) return;
    if (view->regular == 0 || (std::is_same_v<Batch, tkem_output> && view->writable == 0)) {
      return PyErr_SetString(PyExc_ValueError, "the view is irregular or read-only");
    }
    const tkem_output& rows = view->rows;
    value = {rows.data, rows.rows, rows.width, rows.stride, rows.place};
    present = true;
  }
  [[nodiscard]] const Batch* get() const { return present ? &value : nullptr; }
};

template <>
struct Parameter<const tkem_call*> {
  tkem_call value = TKEM_CALL_INIT;
  Parameter<const tkem_output*> status;

  void load(PyObject* options) {
    PyObject* stream = PyTuple_GetItem(options, 1);
    if (stream == nullptr) return;
    value.stream = PyLong_AsVoidPtr(stream);
    status.load(PyTuple_GetItem(options, 0));
    value.status = status.get();
    value.should_stop = run_signal_handlers;
  }
  [[nodiscard]] const tkem_call* get() const { return &value; }

  // What a handler raises, KeyboardInterrupt as a rule, stays set until the call has ended.
  static int run_signal_handlers(void* /*context*/) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool stop = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return static_cast<int>(stop);
  }
};

template <class Number>
requires std::is_arithmetic_v<Number> &&(!std::is_const_v<Number>)struct Parameter<Number*> {
  Number value = 0;
  Number* get() { return &value; }
  [[nodiscard]] PyObject* result() const {
    if constexpr (std::is_floating_point_v<Number>) return PyFloat_FromDouble(value);
    return PyLong_FromLongLong(static_cast<long long>(value));
  }
};

template <>
struct Parameter<void**> {
  void* value = nullptr;
  void** get() { return &value; }
  [[nodiscard]] PyObject* result() const { return PyLong_FromVoidPtr(value); }
};

template <>
struct Parameter<const char**> {
  const char* value = nullptr;
  const char** get() { return &value; }
  [[nodiscard]] PyObject* result() const { return PyUnicode_FromString(value); }
};

template <>
struct Parameter<const tkem_scheme**> {
  const tkem_scheme* value = nullptr;
  const tkem_scheme** get() { return &value; }
  [[nodiscard]] PyObject* result() const { return PyUnicode_FromString(tkem_scheme_name(value)); }
};

template <>
struct Parameter<tkem_card_info*> {
  tkem_card_info value{};
  tkem_card_info* get() { return &value; }
  [[nodiscard]] PyObject* result() const {
    return Py_BuildValue("siin", value.name, value.compute_capability, value.multiprocessors,
                         static_cast<Py_ssize_t>(value.memory_bytes));
  }
};

inline void release(tkem_kem* kem) { tkem_close(kem); }
inline void release(tkem_keys* keys) { tkem_keys_destroy(keys); }
inline void release(tkem_product* product) { tkem_product_close(product); }

// A running call holds a reference to its capsule, so a handle is idle when it is released.
template <IsHandle Handle>
struct Parameter<Handle**> {
  Handle* value = nullptr;
  Handle** get() { return &value; }
  [[nodiscard]] PyObject* result() const {
    PyObject* capsule = PyCapsule_New(value, kHandleName<Handle>, [](PyObject* self) {
      auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(self, kHandleName<Handle>));
      without_gil([&] { release(handle); });
    });
    if (capsule == nullptr) release(value);
    return capsule;
  }
};

template <class P>
concept IsOutput = requires(const P& parameter) {
  parameter.result();
};

template <class Result, class... Types>
PyObject* invoke(Result (*function)(Types...), PyObject* const* arguments, Py_ssize_t given) {
  constexpr int kInputs = (0 + ... + (IsOutput<Parameter<Types>> ? 0 : 1));
  if (given != kInputs) {
    return PyErr_Format(PyExc_TypeError, "expected %d arguments, got %zd", kInputs, given);
  }
  std::tuple<Parameter<Types>...> parameters;
  const auto for_each = [&parameters](const auto& visit) {
    std::apply([&](auto&... each) { (visit(each), ...); }, parameters);
  };
  for_each([&]<class P>(P& parameter) {
    if constexpr (!IsOutput<P>) {
      if (PyErr_Occurred() == nullptr) parameter.load(*arguments++);
    }
  });
  if (PyErr_Occurred() != nullptr) return nullptr;

  const auto call = [&] {
    return std::apply([&](auto&... each) { return function(each.get()...); }, parameters);
  };
  if constexpr (std::is_void_v<Result>) {
    without_gil(call);
    return Py_NewRef(Py_None);
  } else if constexpr (std::is_same_v<Result, const char*>) {
    return PyUnicode_FromString(call());
  } else if constexpr (std::is_same_v<Result, size_t>) {
    return PyLong_FromSize_t(without_gil(call));
  } else {
    const tkem_result result = without_gil(call);
    if (PyErr_Occurred() != nullptr) return nullptr;
    if (result == TKEM_INVALID_ITEMS) return Py_NewRef(Py_False);
    if (result != TKEM_OK) return raise(result);
    PyObject* made = Py_True;
    for_each([&]<class P>(P& parameter) {
      if constexpr (IsOutput<P>) made = parameter.result();
    });
    return made == Py_True ? Py_NewRef(made) : made;
  }
}

template <auto Function>
PyMethodDef bind(const char* name) {
  const _PyCFunctionFast function = [](PyObject* /*module*/, PyObject* const* arguments,
                                       Py_ssize_t given) {
    return invoke(Function, arguments, given);
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)), METH_FASTCALL};
}

}  // namespace tensorkem::python
