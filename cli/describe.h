// Names, types and shapes, in text and in JSON.
#pragma once

#include <json.h>

#include "nnferry.h"

// A tensor described as a port without quantisation.
nf_port port_of_tensor(const nf_tensor *tensor);

// As in "image: float32[batch,3,224,224]", with no newline.
void print_port(const nf_port *port);

// json-c's own, but they exit when memory runs out.
json_object *json_new_object(void);
json_object *json_new_array(void);
json_object *json_integer(int64_t number);
json_object *json_flag(bool flag);
void json_set(json_object *object, const char *key, json_object *value);
void json_append(json_object *array, json_object *item);

// One of the library's results, which must outlive it.
json_object *json_result(const void *result);
// Its name, type and shape.
json_object *json_tensor(const nf_tensor *tensor);

// Null for NULL, and for a number that is not finite.
json_object *json_text(const char *text);
json_object *json_real(double number);
json_object *json_texts(const char *const *texts, int count);

// Prints the object and frees it.
void print_json(json_object *object);
// Prints one of the library's results in JSON.
void print_result(const void *result);
// Says that the file was written.
void print_written(const char *path, bool as_json);
