#include "view.hpp"

#include <structmember.h>

#include <cstring>

namespace tensorkem::python {
namespace {

PyTypeObject* view_type = nullptr;

void destroy(PyObject* self) {
  auto* view = reinterpret_cast<View*>(self);
  if (view->buffer.obj != nullptr) PyBuffer_Release(&view->buffer);
  Py_XDECREF(view->owner);
  PyObject_Free(self);
  Py_DECREF(view_type);
}

// Reads a format of the `struct` module. Big-endian integers count as another type.
char kind_of(const char* format) {
  if (format == nullptr) return 'u';
  format += std::strspn(format, "@=<");
  if (std::strlen(format) != 1) return '?';
  if (std::strchr("BcHILQN", *format) != nullptr) return 'u';
  return std::strchr("bhilqn", *format) != nullptr ? 'i' : '?';
}

}  // namespace

View* new_view(PyObject* owner) {
  auto* view = reinterpret_cast<View*>(PyType_GenericAlloc(view_type, 0));
  if (view != nullptr) view->owner = Py_NewRef(owner);
  return view;
}

void set_memory(View& view, void* data, const Layout& layout, bool column) {
  Py_ssize_t rows = 1;
  Py_ssize_t stride = 0;
  Py_ssize_t columns = 1;
  Py_ssize_t step = 0;
  if (layout.ndim >= 2 || (layout.ndim == 1 && column)) {
    rows = layout.shape[0];
    stride = layout.strides[0];
  }
  if (layout.ndim >= 2 || (layout.ndim == 1 && !column)) {
    const int axis = layout.ndim == 1 ? 0 : 1;
    columns = layout.shape[axis];
    step = layout.strides[axis];
  }
  const Py_ssize_t width = columns * layout.itemsize;
  const bool dense = columns <= 1 || step == layout.itemsize;
  if (rows <= 1 || width == 0) stride = width;

  view.rows.data = data;
  view.rows.rows = rows;
  view.rows.width = width;
  view.rows.stride = stride;
  view.ndim = layout.ndim;
  view.itemsize = layout.itemsize;
  view.regular = static_cast<char>(rows == 0 || (dense && stride >= width));
}

View* as_view(PyObject* object) {
  if (Py_IS_TYPE(object, view_type)) return reinterpret_cast<View*>(object);
  PyErr_SetString(PyExc_TypeError, "expected a View");
  return nullptr;
}

PyObject* view_buffer(PyObject* /*module*/, PyObject* arguments) {
  PyObject* owner = nullptr;
  int column = 0;
  if (PyArg_ParseTuple(arguments, "Op", &owner, &column) == 0) return nullptr;
  View* view = new_view(owner);
  if (view == nullptr) return nullptr;
  Py_buffer& buffer = view->buffer;
  if (PyObject_GetBuffer(owner, &buffer, PyBUF_RECORDS_RO) != 0) {
    Py_DECREF(&view->base);
    return nullptr;
  }
  Layout layout{buffer.ndim, static_cast<int>(buffer.itemsize)};
  Py_ssize_t packed = buffer.itemsize;  // ctypes gives no strides, even when asked.
  for (int axis = (buffer.ndim < 2 ? buffer.ndim : 2) - 1; axis >= 0; --axis) {
    layout.shape[axis] = buffer.shape[axis];
    layout.strides[axis] = buffer.strides != nullptr ? buffer.strides[axis] : packed;
    packed *= buffer.shape[axis];
  }
  set_memory(*view, buffer.buf, layout, column != 0);
  view->kind = kind_of(buffer.format);
  view->writable = static_cast<char>(buffer.readonly == 0);
  return &view->base;
}

// A result is written straight into its `bytes`, so that no second copy of a secret is left behind.
PyObject* view_new_bytes(PyObject* /*module*/, PyObject* size) {
  const Py_ssize_t width = PyLong_AsSsize_t(size);
  if (PyErr_Occurred() != nullptr) return nullptr;
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, width);
  if (bytes == nullptr) return nullptr;
  View* view = new_view(bytes);
  Py_DECREF(bytes);
  if (view == nullptr) return nullptr;
  set_memory(*view, PyBytes_AsString(view->owner), {1, 1, {width}, {1}}, false);
  view->kind = 'u';
  view->writable = 1;
  return &view->base;
}

bool add_view_type(PyObject* module) {
  static PyMemberDef members[] = {
      {"owner", T_OBJECT_EX, offsetof(View, owner), READONLY},
      {"rows", T_PYSSIZET, offsetof(View, rows.rows), READONLY},
      {"width", T_PYSSIZET, offsetof(View, rows.width), READONLY},
      {"place", T_INT, offsetof(View, rows.place), READONLY},
      {"ndim", T_INT, offsetof(View, ndim), READONLY},
      {"itemsize", T_INT, offsetof(View, itemsize), READONLY},
      {"kind", T_CHAR, offsetof(View, kind), READONLY},
      {"regular", T_BOOL, offsetof(View, regular), READONLY},
      {"writable", T_BOOL, offsetof(View, writable), READONLY},
      {},
  };
  static PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_members, members},
      {},
  };
  static PyType_Spec spec = {"tensorkem._native.View", sizeof(View), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  view_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return view_type != nullptr && PyModule_AddType(module, view_type) == 0;
}

}  // namespace tensorkem::python
