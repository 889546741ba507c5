#include "dlpack.hpp"

#include <cstdint>
#include <new>

#include "view.hpp"

namespace tensorkem::python {
namespace {

// The layout of DLPack's unversioned DLManagedTensor, which every producer and consumer knows.
struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // In elements; null if the array is packed.
  uint64_t byte_offset;
  void* context;
  void (*deleter)(Tensor*);
};

constexpr const char* kCapsuleName = "dltensor";
enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
enum TypeCode : uint8_t { kSigned = 0, kUnsigned = 1 };

constexpr int kMostAxes = 8;

struct Export {
  Tensor tensor;
  int64_t shape[kMostAxes];
  int64_t strides[kMostAxes];
};

// A consumer may call this from any thread.
void delete_export(Tensor* tensor) {
  if (Py_IsInitialized() != 0) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(static_cast<PyObject*>(tensor->context));
    PyGILState_Release(state);
  }
  delete reinterpret_cast<Export*>(tensor);
}

// A consumer that takes the tensor over renames the capsule.
void destroy_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName) != 0) {
    delete_export(static_cast<Tensor*>(PyCapsule_GetPointer(capsule, kCapsuleName)));
  }
}

char kind_of(const Tensor& tensor) {
  if (tensor.lanes != 1 || tensor.bits % 8 != 0 || tensor.type_code > kUnsigned) return '?';
  return tensor.type_code == kSigned ? 'i' : 'u';
}

}  // namespace

// The view holds the capsule unconsumed, so the producer's own destructor releases the array.
PyObject* view_dlpack(PyObject* /*module*/, PyObject* arguments) {
  PyObject* capsule = nullptr;
  int column = 0;
  if (PyArg_ParseTuple(arguments, "Op", &capsule, &column) == 0) return nullptr;
  const auto* tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (tensor == nullptr) return nullptr;
  const bool on_card = tensor->device_type == kCuda || tensor->device_type == kCudaManaged;
  if (!on_card && tensor->device_type != kCpu && tensor->device_type != kCudaHost) {
    return PyErr_Format(PyExc_TypeError,
                        "expected an array in host or CUDA memory, got DLPack device type %d",
                        tensor->device_type);
  }
  Layout layout{tensor->ndim, (tensor->bits + 7) / 8};
  int64_t packed = 1;
  for (int axis = (tensor->ndim < 2 ? tensor->ndim : 2) - 1; axis >= 0; --axis) {
    layout.shape[axis] = tensor->shape[axis];
    layout.strides[axis] =
        (tensor->strides != nullptr ? tensor->strides[axis] : packed) * layout.itemsize;
    packed *= tensor->shape[axis];
  }
  View* view = new_view(capsule);
  if (view == nullptr) return nullptr;
  set_memory(*view, static_cast<char*>(tensor->data) + tensor->byte_offset, layout, column != 0);
  view->rows.place = on_card ? TKEM_CUDA(tensor->device_id) : TKEM_HOST;
  view->kind = kind_of(*tensor);
  view->writable = 1;
  return &view->base;
}

PyObject* export_dlpack(PyObject* /*module*/, PyObject* arguments) {
  PyObject* owner = nullptr;
  unsigned long long address = 0;
  int card = 0;
  int kind = 0;
  int itemsize = 0;
  PyObject* shape = nullptr;
  if (PyArg_ParseTuple(arguments, "OKiCiO!", &owner, &address, &card, &kind, &itemsize,
                       &PyTuple_Type, &shape) == 0) {
    return nullptr;
  }
  const auto axes = static_cast<int32_t>(PyTuple_Size(shape));
  if (axes > kMostAxes) return PyErr_Format(PyExc_ValueError, "at most %d dimensions", kMostAxes);
  Export layout{};
  for (int64_t axis = axes - 1, step = 1; axis >= 0; step *= layout.shape[axis--]) {
    layout.shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    layout.strides[axis] = step;
    if (PyErr_Occurred() != nullptr) return nullptr;
  }
  auto* made = new (std::nothrow) Export(layout);
  if (made == nullptr) return PyErr_NoMemory();
  made->tensor = {.data = reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
                  .device_type = kCuda,
                  .device_id = card,
                  .ndim = axes,
                  .type_code = kind == 'i' ? kSigned : kUnsigned,
                  .bits = static_cast<uint8_t>(8 * itemsize),
                  .lanes = 1,
                  .shape = made->shape,
                  .strides = made->strides,
                  .context = Py_NewRef(owner),
                  .deleter = delete_export};
  PyObject* capsule = PyCapsule_New(made, kCapsuleName, destroy_capsule);
  if (capsule == nullptr) delete_export(&made->tensor);
  return capsule;
}

}  // namespace tensorkem::python
