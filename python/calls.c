// The one call whose overhead matters: running a model on plain arrays. The rest of the binding is ctypes.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "nnferry.h"

typedef struct {
  PyObject *new_array;              // numpy.empty
  PyObject *dtypes[NF_FLOAT64 + 1]; // NULL where NumPy has none of its own
} Numpy;

// ---- Inputs

typedef struct {
  const char *letters; // of the struct module
  nf_dtype by_size[sizeof(int64_t) + 1];
} ElementKind;

static const ElementKind kinds[] = {
    {"efd", {[2] = NF_FLOAT16, [4] = NF_FLOAT32, [8] = NF_FLOAT64}},
    {"bhilq", {[1] = NF_INT8, [2] = NF_INT16, [4] = NF_INT32, [8] = NF_INT64}},
    {"BHILQ", {[1] = NF_UINT8, [2] = NF_UINT16, [4] = NF_UINT32, [8] = NF_UINT64}},
    {"?", {[1] = NF_BOOL}},
};

// NF_UNKNOWN unless the library can read the elements where they are.
static nf_dtype plain_dtype(const Py_buffer *view) {
  if (strlen(view->format) != 1 || view->itemsize > (Py_ssize_t)sizeof(int64_t) || view->ndim > NF_MAX_RANK ||
      (uintptr_t)view->buf % view->itemsize)
    return NF_UNKNOWN;
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
    if (strchr(kinds[i].letters, *view->format)) return kinds[i].by_size[view->itemsize];
  }
  return NF_UNKNOWN;
}

static bool view_plain_array(PyObject *name, PyObject *value, Py_buffer *view, nf_tensor *tensor) {
  Py_ssize_t name_size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(name, &name_size);
  if (!text || strlen(text) != (size_t)name_size || PyBytes_Check(value) ||
      PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return false;
  }
  *tensor = (nf_tensor){text, plain_dtype(view), view->ndim, .data = view->buf};
  for (int axis = 0; tensor->dtype && axis < view->ndim; axis++) tensor->shape[axis] = view->shape[axis];
  if (!tensor->dtype) PyBuffer_Release(view);
  return tensor->dtype;
}

// Any other value goes to pack(), whose result is an nf_tensor that keeps its memory alive.
static bool view_input(PyObject *item, PyObject *pack, Py_buffer *view, nf_tensor *tensor) {
  if (view_plain_array(PyTuple_GetItem(item, 0), PyTuple_GetItem(item, 1), view, tensor)) return true;
  PyObject *packed = PyObject_CallObject(pack, item);
  bool is_viewed = packed && PyObject_GetBuffer(packed, view, PyBUF_SIMPLE) == 0;
  if (is_viewed) memcpy(tensor, view->buf, sizeof *tensor);
  Py_XDECREF(packed);
  return is_viewed;
}

// ---- Outputs

static PyObject *copy_plain_array(const Numpy *numpy, const nf_tensor *tensor) {
  PyObject *shape = PyTuple_New(tensor->rank);
  if (!shape) return NULL;
  for (int axis = 0; axis < tensor->rank; axis++)
    PyTuple_SetItem(shape, axis, PyLong_FromLongLong(tensor->shape[axis]));
  PyObject *array = PyObject_CallFunctionObjArgs(numpy->new_array, shape, numpy->dtypes[tensor->dtype], NULL);
  Py_DECREF(shape);
  Py_buffer view;
  if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
    Py_XDECREF(array);
    return NULL;
  }
  if (view.len) memcpy(view.buf, tensor->data, (size_t)view.len);
  PyBuffer_Release(&view);
  return array;
}

static PyObject *copy_outputs(const Numpy *numpy, const nf_tensor *outputs, PyObject *names, PyObject *unpack) {
  PyObject *results = PyDict_New();
  for (Py_ssize_t i = 0; results && i < PyTuple_Size(names); i++) {
    bool is_plain = outputs[i].dtype <= NF_FLOAT64 && numpy->dtypes[outputs[i].dtype];
    PyObject *value = is_plain ? copy_plain_array(numpy, &outputs[i])
                               : PyObject_CallFunction(unpack, "nN", i, PyLong_FromVoidPtr((void *)&outputs[i]));
    if (!value || PyDict_SetItem(results, PyTuple_GetItem(names, i), value) != 0) Py_CLEAR(results);
    Py_XDECREF(value);
  }
  return results;
}

// ---- The call

enum { SESSION, INPUTS, NAMES, PACK, UNPACK, FAIL, ARGUMENT_COUNT };

// For nf_session_options. A signal handler's exception stays set, for call_session() to pass on.
static bool should_stop(void *context) {
  PyGILState_STATE state = PyGILState_Ensure();
  bool is_interrupted = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return is_interrupted;
}

static PyObject *call_session(PyObject *module, PyObject *const *arguments, const nf_tensor *inputs, int count) {
  nf_session *session = PyLong_AsVoidPtr(arguments[SESSION]);
  nf_error *error = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  const nf_tensor *outputs = nf_session_run(session, inputs, count, &error);
  PyEval_RestoreThread(thread);
  if (outputs) return copy_outputs(PyModule_GetState(module), outputs, arguments[NAMES], arguments[UNPACK]);
  if (!PyErr_Occurred()) return PyObject_CallFunction(arguments[FAIL], "N", PyLong_FromVoidPtr(error));
  nf_error_free(error);
  return NULL;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
  if (argument_count != ARGUMENT_COUNT)
    return PyErr_Format(PyExc_TypeError, "run() takes %d arguments", ARGUMENT_COUNT);
  PyObject *items = PyMapping_Items(arguments[INPUTS]);
  if (!items) return NULL;
  Py_ssize_t count = PyList_Size(items);
  Py_buffer *views = PyMem_Calloc((size_t)count, sizeof *views);
  nf_tensor *tensors = PyMem_Calloc((size_t)count, sizeof *tensors);
  PyObject *results = views && tensors ? NULL : PyErr_NoMemory();
  Py_ssize_t viewed = 0;
  while (views && tensors && viewed < count &&
         view_input(PyList_GetItem(items, viewed), arguments[PACK], &views[viewed], &tensors[viewed]))
    viewed++;
  if (!PyErr_Occurred()) results = call_session(module, arguments, tensors, (int)count);
  while (viewed) PyBuffer_Release(&views[--viewed]);
  PyMem_Free(views);
  PyMem_Free(tensors);
  Py_DECREF(items);
  return results;
}

// ---- The module

static PyMethodDef functions[] = {{"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "nnferry._calls", .m_size = sizeof(Numpy),
                                 .m_methods = functions};

static bool find_numpy(Numpy *numpy) {
  PyObject *package = PyImport_ImportModule("numpy");
  numpy->new_array = package ? PyObject_GetAttrString(package, "empty") : NULL;
  for (nf_dtype dtype = NF_BOOL; dtype <= NF_FLOAT64 && !PyErr_Occurred(); dtype++) {
    if (dtype != NF_BFLOAT16) numpy->dtypes[dtype] = PyObject_CallMethod(package, "dtype", "s", nf_dtype_name(dtype));
  }
  Py_XDECREF(package);
  return !PyErr_Occurred();
}

PyMODINIT_FUNC PyInit__calls(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && (!find_numpy(PyModule_GetState(module)) ||
                 PyModule_AddIntConstant(module, "SHOULD_STOP", (long)(uintptr_t)should_stop) != 0))
    Py_CLEAR(module);
  return module;
}
