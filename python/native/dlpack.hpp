// Arrays taken from, and given to, other libraries as DLPack capsules.
#pragma once

#include <Python.h>

namespace tensorkem::python {

PyObject* view_dlpack(PyObject* module, PyObject* arguments);
PyObject* export_dlpack(PyObject* module, PyObject* arguments);

}  // namespace tensorkem::python
