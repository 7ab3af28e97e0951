#include "wire/json.h"

#include <errno.h>
#include <limits.h>
#include <math.h>

#include "base/escape.h"
#include "wire/message.h"
#include "wire/spelling.h"

static void release_tokener(void *tokener) { json_tokener_free(tokener); }
static void release_object(void *object) { json_object_put(object); }

void json_free_with(Arena *arena, json_object *object) { arena_defer(arena, release_object, object); }

// ---- Reading

// json-c 0.16 may crash or drop members when it cannot allocate, so the room for its tree is tried first.
static void require_room_for_tree(Arena *arena, Slice text) {
  enum { BYTES_PER_ITEM = 160, BYTES_PER_CONTAINER = 1000, COPIES_OF_TEXT = 3 };
  size_t size = COPIES_OF_TEXT * text.size;
  for (const char *at = text.data; at < text.data + text.size; at++)
    size += *at == ',' ? BYTES_PER_ITEM : *at == '{' || *at == '[' ? BYTES_PER_CONTAINER : 0;
  Arena *trial = arena_new(arena);
  arena_buffer(trial, size);
  arena_free(trial);
}

json_object *json_read_object(Arena *arena, Slice text) {
  text = without_byte_order_mark(text);
  require(text.size < INT_MAX, "JSON of more than 2 GB cannot be read");
  require_room_for_tree(arena, text);
  json_tokener *tokener = json_tokener_new_ex(2 * MAX_MESSAGE_DEPTH + 4); // an object and a list for each message
  if (!tokener) fail_as(FAILURE_MEMORY, "out of memory");
  arena_defer(arena, release_tokener, tokener);
  json_object *root = json_tokener_parse_ex(tokener, text.data, (int)text.size);
  json_free_with(arena, root);
  enum json_tokener_error error = json_tokener_get_error(tokener);
  size_t end = json_tokener_get_parse_end(tokener);
  long line = 1;
  for (size_t i = 0; i < end && i < text.size; i++) line += text.data[i] == '\n';
  require(error != json_tokener_error_depth, "line %ld: messages are nested more than %d deep", line,
          MAX_MESSAGE_DEPTH);
  require(error != json_tokener_continue, "line %ld: the file is truncated", line);
  require(error == json_tokener_success, "line %ld: %s", line, json_tokener_error_desc(error));
  require(end >= text.size && json_object_is_type(root, json_type_object), "line %ld: the file is not one JSON object",
          line);
  return root;
}

// ---- Writing

static json_object *made(json_object *object) {
  if (!object) fail_as(FAILURE_MEMORY, "out of memory");
  return object;
}

json_object *json_root(Arena *arena) {
  json_object *root = made(json_object_new_object());
  json_free_with(arena, root);
  return root;
}

static json_object *add(json_object *parent, const char *key, json_object *child) {
  if ((key ? json_object_object_add(parent, key, child) : json_object_array_add(parent, child)) == 0) return child;
  json_object_put(child);
  fail_as(FAILURE_MEMORY, "out of memory");
}

json_object *json_add_object(json_object *parent, const char *key) {
  return add(parent, key, made(json_object_new_object()));
}

json_object *json_add_array(json_object *parent, const char *key) {
  enum { USUAL_SIZE = 4 };
  return add(parent, key, made(json_object_new_array_ext(USUAL_SIZE)));
}

void json_add_integer(json_object *parent, const char *key, int64_t number) {
  add(parent, key, made(json_object_new_int64(number)));
}

void json_add_flag(json_object *parent, const char *key, bool flag) {
  add(parent, key, made(json_object_new_boolean(flag)));
}

void json_add_text(json_object *parent, const char *key, const char *text) {
  add(parent, key, text ? made(json_object_new_string(text)) : NULL);
}

void json_add_real(json_object *parent, const char *key, double number) {
  add(parent, key, isfinite(number) ? made(json_object_new_double(number)) : NULL);
}

void json_add_texts(json_object *parent, const char *key, const char *const *texts, int count) {
  json_object *array = json_add_array(parent, key);
  for (int i = 0; i < count; i++) json_add_text(array, NULL, texts[i]);
}

Slice json_spelled(json_object *object, int style) {
  Slice text = {0};
  errno = 0; // json-c leaves out what it has no room for
  text.data =
      object ? json_object_to_json_string_length(object, style | JSON_C_TO_STRING_NOSLASHESCAPE, &text.size) : NULL;
  if (!text.data || errno == ENOMEM) fail_as(FAILURE_MEMORY, "out of memory");
  return text;
}

void append_json(Buffer *text, json_object *object, bool is_indented) {
  int style = is_indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
  append_escaped(text, json_spelled(object, style), ESCAPE_JSON_TEXT);
}
