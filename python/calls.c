// Running a model on plain arrays, and the module itself.
#include "calls.h"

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

// NULL unless the name is that of a sequence, an optional or a map.
static const nf_port *container_called(const nf_model_info *info, PyObject *name) {
  PyObject *bytes = PyUnicode_AsEncodedString(name, "utf-8", "surrogateescape");
  if (!bytes) PyErr_Clear();
  const nf_port *found = NULL;
  for (const nf_port *port = info->inputs; bytes && !found && port < info->inputs + info->input_count; port++) {
    if (port->container && strcmp(port->name, PyBytes_AsString(bytes)) == 0) found = port;
  }
  Py_XDECREF(bytes);
  return found;
}

// Any other value goes to pack(), whose result is an nf_tensor that keeps its memory alive.
static bool view_input(PyObject *item, const nf_port *container, PyObject *pack, Py_buffer *view, nf_tensor *tensor) {
  PyObject *name = PyTuple_GetItem(item, 0);
  PyObject *value = PyTuple_GetItem(item, 1);
  if (!container && view_plain_array(name, value, view, tensor)) return true;
  PyObject *packed = PyObject_CallFunction(pack, "OON", name, value, PyLong_FromVoidPtr((void *)container));
  bool is_viewed = packed && PyObject_GetBuffer(packed, view, PyBUF_SIMPLE) == 0;
  if (is_viewed) memcpy(tensor, view->buf, sizeof *tensor);
  Py_XDECREF(packed);
  return is_viewed;
}

// ---- Outputs

static bool is_plain(const Numpy *numpy, nf_dtype dtype) { return dtype <= NF_FLOAT64 && numpy->dtypes[dtype]; }

static PyObject *new_array(const Numpy *numpy, nf_dtype dtype, int rank, const int64_t *sizes, nf_buffer *memory) {
  PyObject *shape = PyTuple_New(rank);
  if (!shape) return NULL;
  for (int axis = 0; axis < rank; axis++) PyTuple_SetItem(shape, axis, PyLong_FromLongLong(sizes[axis]));
  PyObject *array = PyObject_CallFunctionObjArgs(numpy->new_array, shape, numpy->dtypes[dtype], NULL);
  Py_DECREF(shape);
  Py_buffer view;
  if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
    Py_XDECREF(array);
    return NULL;
  }
  *memory = (nf_buffer){view.buf, (size_t)view.len};
  PyBuffer_Release(&view);
  return array;
}

// An output of a known shape gets its array before the call, and is computed there. NULL for any other.
static PyObject *array_in_advance(const Numpy *numpy, const nf_port *port, nf_buffer *memory) {
  bool is_known = port->rank >= 0 && is_plain(numpy, port->dtype);
  for (int axis = 0; axis < port->rank; axis++) is_known &= port->shape[axis] >= 0;
  PyObject *array = is_known ? new_array(numpy, port->dtype, port->rank, port->shape, memory) : NULL;
  if (is_known && !array) PyErr_Clear(); // the library has the better message for a size that is too large
  return array;
}

static PyObject *copy_output(const Numpy *numpy, const nf_tensor *tensor, const nf_port *port, PyObject *unpack) {
  if (!is_plain(numpy, tensor->dtype)) {
    return PyObject_CallFunction(unpack, "NN", PyLong_FromVoidPtr((void *)tensor),
                                 PyLong_FromVoidPtr(port->container ? (void *)port : NULL));
  }
  nf_buffer memory = {0};
  PyObject *array = new_array(numpy, tensor->dtype, tensor->rank, tensor->shape, &memory);
  if (memory.size) memcpy(memory.data, tensor->data, memory.size);
  return array;
}

// ---- The call

enum { MODEL, SESSION, INPUTS, PACK, UNPACK, FAIL, ARGUMENT_COUNT };

typedef struct {
  const Numpy *numpy;
  PyObject *const *arguments;
  const nf_model_info *info;
  Py_ssize_t input_count;
  Py_buffer *views; // for each input
  nf_tensor *tensors;
  PyObject **arrays; // for each output
  nf_buffer *buffers;
} Call;

static PyObject *collect_results(const Call *call, const nf_tensor *outputs) {
  PyObject *results = PyDict_New();
  for (int i = 0; results && i < call->info->output_count; i++) {
    const nf_port *port = &call->info->outputs[i];
    if (!call->arrays[i]) call->arrays[i] = copy_output(call->numpy, &outputs[i], port, call->arguments[UNPACK]);
    PyObject *name = call->arrays[i] ? decoded(port->name) : NULL;
    if (!name || PyDict_SetItem(results, name, call->arrays[i]) != 0) Py_CLEAR(results);
    Py_XDECREF(name);
  }
  return results;
}

static PyObject *call_session(const Call *call) {
  nf_session *session = PyLong_AsVoidPtr(call->arguments[SESSION]);
  for (int i = 0; i < call->info->output_count; i++)
    call->arrays[i] = array_in_advance(call->numpy, &call->info->outputs[i], &call->buffers[i]);
  nf_error *error = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  const nf_tensor *outputs = nf_session_run_into(session, call->tensors, (int)call->input_count, call->buffers, &error);
  PyEval_RestoreThread(thread);
  PyObject *results = NULL;
  if (outputs) {
    results = collect_results(call, outputs);
  } else if (PyErr_Occurred()) {
    nf_error_free(error);
  } else {
    results = PyObject_CallFunction(call->arguments[FAIL], "N", PyLong_FromVoidPtr(error));
  }
  for (int i = 0; i < call->info->output_count; i++) Py_XDECREF(call->arrays[i]);
  return results;
}

static PyObject *call_with(const Call *call, PyObject *items) {
  bool has_containers = false;
  for (int i = 0; i < call->info->input_count; i++) has_containers |= call->info->inputs[i].container;
  Py_ssize_t viewed = 0;
  for (; viewed < call->input_count; viewed++) {
    PyObject *item = PyList_GetItem(items, viewed);
    const nf_port *container = has_containers ? container_called(call->info, PyTuple_GetItem(item, 0)) : NULL;
    if (!view_input(item, container, call->arguments[PACK], &call->views[viewed], &call->tensors[viewed])) break;
  }
  PyObject *results = viewed == call->input_count ? call_session(call) : NULL;
  while (viewed) PyBuffer_Release(&call->views[--viewed]);
  return results;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
  if (argument_count != ARGUMENT_COUNT)
    return PyErr_Format(PyExc_TypeError, "run() takes %d arguments", ARGUMENT_COUNT);
  PyObject *items = PyMapping_Items(arguments[INPUTS]);
  if (!items) return NULL;
  Call call = {PyModule_GetState(module), arguments, nf_model_describe(PyLong_AsVoidPtr(arguments[MODEL])),
               PyList_Size(items)};
  call.views = PyMem_Calloc((size_t)call.input_count, sizeof *call.views);
  call.tensors = PyMem_Calloc((size_t)call.input_count, sizeof *call.tensors);
  call.arrays = (PyObject **)PyMem_Calloc((size_t)call.info->output_count, sizeof *call.arrays);
  call.buffers = PyMem_Calloc((size_t)call.info->output_count, sizeof *call.buffers);
  bool has_memory = call.views && call.tensors && call.arrays && call.buffers;
  PyObject *results = has_memory ? call_with(&call, items) : PyErr_NoMemory();
  PyMem_Free(call.views);
  PyMem_Free(call.tensors);
  PyMem_Free((void *)call.arrays);
  PyMem_Free(call.buffers);
  Py_DECREF(items);
  return results;
}

// ---- The module

static PyMethodDef functions[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL},
    {"open_path", open_path, METH_VARARGS},
    {"new_session", new_session, METH_VARARGS},
    {"list_ports", list_ports, METH_VARARGS},
    {"port_fields", port_fields, METH_O},
    {0},
};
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
  if (module && !find_numpy(PyModule_GetState(module))) Py_CLEAR(module);
  return module;
}
