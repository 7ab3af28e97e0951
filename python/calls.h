// The calls whose overhead matters, since a small model loads and runs in microseconds. The rest of the binding is
// ctypes. Handles cross as addresses, and `fail` is a function that raises an nf_error.
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "nnferry.h"

// None for NULL.
static inline PyObject *decoded(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

// In loading.c.
PyObject *open_path(PyObject *module, PyObject *arguments);
PyObject *new_session(PyObject *module, PyObject *arguments);
PyObject *list_ports(PyObject *module, PyObject *arguments);
PyObject *port_fields(PyObject *module, PyObject *address);
