// `View`: a Python object's memory, described as the C ABI takes it.
#pragma once

#include <Python.h>

#include "tensorkem/tensorkem.h"

namespace tensorkem::python {

// An array of one or two dimensions. One dimension is a single row or, if the view is made as a
// column, one element a row. The Python side refuses all other shapes before it makes a call.
struct View {
  PyObject base;
  PyObject* owner;
  Py_buffer buffer;  // Held if `buffer.obj` is set.
  tkem_output rows;
  int ndim;
  int itemsize;
  char kind;     // As in NumPy: 'u', 'i', or '?' for all other types.
  char regular;  // Whether the rows are dense and ascend without overlap, as the C ABI requires.
  char writable;
};

// An array of any rank, of which only the first two axes matter. Strides count bytes.
struct Layout {
  int ndim;
  int itemsize;
  Py_ssize_t shape[2];
  Py_ssize_t strides[2];
};

// A new view that keeps `owner` alive, and is yet to be given its memory by `set_memory`.
View* new_view(PyObject* owner);
void set_memory(View& view, void* data, const Layout& layout, bool column);

// The view that `object` is, or null with TypeError set.
View* as_view(PyObject* object);

bool add_view_type(PyObject* module);
PyObject* view_buffer(PyObject* module, PyObject* arguments);
PyObject* view_new_bytes(PyObject* module, PyObject* size);

}  // namespace tensorkem::python
