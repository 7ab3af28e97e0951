#include "describe.h"

#include <errno.h>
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

json_object *json_new_object(void) { return allocated(json_object_new_object()); }
json_object *json_new_array(void) { return allocated(json_object_new_array()); }
json_object *json_integer(int64_t number) { return allocated(json_object_new_int64(number)); }
json_object *json_flag(bool flag) { return allocated(json_object_new_boolean(flag)); }

void json_set(json_object *object, const char *key, json_object *value) {
  if (json_object_object_add(object, key, value) != 0) allocated(NULL);
}

void json_append(json_object *array, json_object *item) {
  if (json_object_array_add(array, item) != 0) allocated(NULL);
}

json_object *json_tensor(const nf_tensor *tensor) {
  json_object *shape = json_new_array();
  for (int axis = 0; axis < tensor->rank; axis++) json_append(shape, json_integer(tensor->shape[axis]));
  json_object *object = json_new_object();
  json_set(object, "name", json_text(tensor->name));
  json_set(object, "dtype", json_text(nf_dtype_name(tensor->dtype)));
  json_set(object, "shape", shape);
  return object;
}

json_object *json_text(const char *text) { return text ? allocated(json_object_new_string(text)) : NULL; }
json_object *json_real(double number) { return isfinite(number) ? allocated(json_object_new_double(number)) : NULL; }

json_object *json_texts(const char *const *texts, int count) {
  json_object *array = json_new_array();
  for (int i = 0; i < count; i++) json_append(array, json_text(texts[i]));
  return array;
}

void print_json(json_object *object) {
  int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  errno = 0; // json-c leaves out what it has no room for
  const char *text = json_object_to_json_string_ext(object, style);
  print_json_text(allocated(errno == ENOMEM ? NULL : (char *)text));
  json_object_put(object);
}

static const char *result_text(const void *result) {
  nf_error *error = NULL;
  const char *json = nf_result_json(result, &error);
  exit_on(error);
  return json;
}

json_object *json_result(const void *result) {
  json_object *verbatim = json_new_object();
  json_object_set_serializer(verbatim, json_object_userdata_to_json_string, (char *)result_text(result), NULL);
  return verbatim;
}

void print_result(const void *result) { puts(result_text(result)); }

void print_written(const char *path, bool as_json) {
  if (!as_json) {
    print_line("Wrote %s", path);
    return;
  }
  json_object *object = json_new_object();
  json_set(object, "path", json_text(path));
  print_json(object);
}
