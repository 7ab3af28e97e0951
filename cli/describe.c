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

static json_object *json_shape(const nf_port *port) {
  if (port->rank < 0) return NULL;
  json_object *shape = json_object_new_array();
  for (int axis = 0; axis < port->rank; axis++) {
    int64_t size = port->shape[axis];
    json_object_array_add(shape, size >= 0 ? json_object_new_int64(size) : json_text(port->dim_names[axis]));
  }
  return shape;
}

json_object *json_port(const nf_port *port) {
  json_object *object = json_object_new_object();
  json_object_object_add(object, "name", json_text(port->name));
  json_object_object_add(object, "dtype", json_text(nf_dtype_name(port->dtype)));
  json_object_object_add(object, "shape", json_shape(port));
  if (port->container) {
    json_object_object_add(object, "container", json_text(container_names[port->container]));
    json_object_object_add(object, "element", json_port(port->element));
  }
  if (port->container == NF_MAP) json_object_object_add(object, "key", json_text(nf_dtype_name(port->key)));
  if (port->scale != 0) {
    json_object_object_add(object, "scale", json_real(port->scale));
    json_object_object_add(object, "zero_point", json_object_new_int(port->zero_point));
  }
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
