#include "describe.h"

#include <math.h>
#include <string.h>

#include "terminal.h"

nf_port port_of_tensor(const nf_tensor *tensor) {
  nf_port port = {.name = tensor->name, .dtype = tensor->dtype, .rank = tensor->rank};
  memcpy(port.shape, tensor->shape, sizeof port.shape);
  return port;
}

static const char *const container_names[] = {[NF_SEQUENCE] = "sequence", [NF_OPTIONAL] = "optional", [NF_MAP] = "map"};

static void print_type(const nf_port *port) {
  if (port->container) {
    printf("%s of ", container_names[port->container]);
    if (port->container == NF_MAP) printf("%s to ", nf_dtype_name(port->key));
    print_type(port->element);
    return;
  }
  print("%s[%s", nf_dtype_name(port->dtype), port->rank < 0 ? "..." : "");
  for (int axis = 0; axis < port->rank; axis++) {
    if (axis > 0) putchar(',');
    if (port->shape[axis] >= 0) {
      printf("%lld", (long long)port->shape[axis]);
    } else {
      print("%s", port->dim_names[axis] ? port->dim_names[axis] : "?");
    }
  }
  putchar(']');
}

void print_port(const nf_port *port) {
  print("%s: ", port->name);
  print_type(port);
}

json_object *json_tensor(const nf_tensor *tensor) {
  json_object *shape = json_object_new_array();
  for (int axis = 0; axis < tensor->rank; axis++)
    json_object_array_add(shape, json_object_new_int64(tensor->shape[axis]));
  json_object *object = json_object_new_object();
  json_object_object_add(object, "name", json_text(tensor->name));
  json_object_object_add(object, "dtype", json_text(nf_dtype_name(tensor->dtype)));
  json_object_object_add(object, "shape", shape);
  return object;
}

json_object *json_text(const char *text) { return text ? json_object_new_string(text) : NULL; }
json_object *json_real(double number) { return isfinite(number) ? json_object_new_double(number) : NULL; }

json_object *json_texts(const char *const *texts, int count) {
  json_object *array = json_object_new_array();
  for (int i = 0; i < count; i++) json_object_array_add(array, json_text(texts[i]));
  return array;
}

void print_json(json_object *object) {
  int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  print_json_text(allocated((char *)json_object_to_json_string_ext(object, style)));
  json_object_put(object);
}

void print_result(const void *result) {
  nf_error *error = NULL;
  const char *json = nf_result_json(result, &error);
  exit_on(error);
  puts(json);
}

void print_written(const char *path, bool as_json) {
  if (!as_json) {
    print_line("Wrote %s", path);
    return;
  }
  json_object *object = json_object_new_object();
  json_object_object_add(object, "path", json_text(path));
  print_json(object);
}
