#include "wire/json.h"

#include <limits.h>

#include "wire/message.h"
#include "wire/spelling.h"

static void release_tokener(void *tokener) { json_tokener_free(tokener); }
static void release_object(void *object) { json_object_put(object); }

void json_free_with(Arena *arena, json_object *object) { arena_defer(arena, release_object, object); }

json_object *json_read_object(Arena *arena, Slice text) {
  text = without_byte_order_mark(text);
  require(text.size < INT_MAX, "JSON of more than 2 GB cannot be read");
  json_tokener *tokener = json_tokener_new_ex(2 * MAX_MESSAGE_DEPTH + 4); // an object and a list for each message
  if (!tokener) fail_as(FAILURE_MEMORY, "out of memory");
  arena_defer(arena, release_tokener, tokener);
  json_object *root = json_tokener_parse_ex(tokener, text.data, (int)text.size);
  json_free_with(arena, root);
  enum json_tokener_error error = json_tokener_get_error(tokener);
  size_t end = json_tokener_get_parse_end(tokener);
  long line = 1;
  for (size_t i = 0; i < end && i < text.size; i++) line += text.data[i] == '\n';
  require(error != json_tokener_continue, "line %ld: the file is truncated", line);
  require(error == json_tokener_success, "line %ld: %s", line, json_tokener_error_desc(error));
  require(end >= text.size && json_object_is_type(root, json_type_object), "line %ld: the file is not one JSON object",
          line);
  return root;
}
