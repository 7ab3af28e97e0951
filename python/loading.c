// Opening a model with the default options, starting a session, and reading ports.
#include "calls.h"

static PyObject *address_or_failure(void *handle, nf_error *error, PyObject *fail) {
  return handle ? PyLong_FromVoidPtr(handle) : PyObject_CallFunction(fail, "N", PyLong_FromVoidPtr(error));
}

static int to_address(PyObject *number, void *address) {
  *(void **)address = PyLong_AsVoidPtr(number);
  return !PyErr_Occurred();
}

PyObject *open_path(PyObject *module, PyObject *arguments) {
  const char *path = NULL;
  PyObject *fail = NULL;
  if (!PyArg_ParseTuple(arguments, "yO", &path, &fail)) return NULL;
  nf_error *error = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  nf_model *model = nf_model_open(path, &(nf_open_options){.skips_other_signatures = true}, &error);
  PyEval_RestoreThread(thread);
  return address_or_failure(model, error, fail);
}

// A signal handler's exception stays set, for the run to pass on.
static bool should_stop(void *context) {
  PyGILState_STATE state = PyGILState_Ensure();
  bool is_interrupted = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return is_interrupted;
}

PyObject *new_session(PyObject *module, PyObject *arguments) {
  const nf_model *model = NULL;
  nf_session_options options = {.should_stop = should_stop};
  PyObject *isa = NULL;
  PyObject *fail = NULL;
  if (!PyArg_ParseTuple(arguments, "O&iOO", to_address, &model, &options.threads, &isa, &fail)) return NULL;
  if (isa != Py_None && !(options.isa = PyBytes_AsString(isa))) return NULL;
  nf_error *error = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  nf_session *session = nf_session_new(model, &options, &error);
  PyEval_RestoreThread(thread);
  return address_or_failure(session, error, fail);
}

// ---- Ports

static PyObject *addresses_of(const nf_port *ports, int count) {
  PyObject *addresses = PyTuple_New(count);
  for (int i = 0; addresses && i < count; i++) PyTuple_SetItem(addresses, i, PyLong_FromVoidPtr((void *)&ports[i]));
  return addresses;
}

PyObject *list_ports(PyObject *module, PyObject *arguments) {
  const nf_model *model = NULL;
  const char *kind = NULL;
  if (!PyArg_ParseTuple(arguments, "O&s", to_address, &model, &kind)) return NULL;
  const nf_model_info *info = nf_model_describe(model);
  if (strcmp(kind, "inputs") == 0) return addresses_of(info->inputs, info->input_count);
  if (strcmp(kind, "outputs") == 0) return addresses_of(info->outputs, info->output_count);
  return addresses_of(info->states, info->state_count);
}

static PyObject *shape_of(const nf_port *port) {
  if (port->rank < 0) return Py_NewRef(Py_None);
  PyObject *shape = PyTuple_New(port->rank);
  for (int axis = 0; shape && axis < port->rank; axis++) {
    int64_t size = port->shape[axis];
    PyTuple_SetItem(shape, axis, size < 0 ? decoded(port->dim_names[axis]) : PyLong_FromLongLong(size));
  }
  return shape;
}

PyObject *port_fields(PyObject *module, PyObject *address) {
  const nf_port *port = NULL;
  if (!to_address(address, (void *)&port)) return NULL;
  return Py_BuildValue("(NiNdiiNiiN)", decoded(port->name), port->dtype, shape_of(port), (double)port->scale,
                       port->zero_point, port->container, PyLong_FromVoidPtr((void *)port->element), port->key,
                       port->picture, PyBool_FromLong(port->is_optional));
}
