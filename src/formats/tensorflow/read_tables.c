// Hash tables, whose keys and values are constants.
#include "base/numbers.h"
#include "formats/tensorflow/carriers.h"
#include "recipes/lookup.h"

static Value *read_table(Import *import) {
  bool is_new = false;
  return tf_handle_value(import->builder, tf_find_resource(import, &is_new), false);
}

static Value *fill_table(Import *import, Value *keys, Value *values) {
  Resource *table = tf_resource_input(import, false);
  require_supported(keys->is_constant && values->is_constant, "tables with computed contents are not supported");
  require_supported(table->builder == import->builder, "filling a table inside a branch or loop is not supported");
  require_rank(import->arena, &keys->type, 1, "the list of keys");
  require(values->type.rank > 0 && dim_equal(keys->type.dims[0], values->type.dims[0]),
          "it has not one value for each key");
  table->keys = keys;
  table->content = values;
  return NULL;
}

static Value *read_table_contents(Import *import) {
  return fill_table(import, tf_input(import, 1), tf_input(import, 2));
}

typedef LIST(Slice) Slices;

static Slices split_at(Arena *arena, Slice text, char mark) {
  Slices parts = {0};
  while (text.size) {
    const char *found = memchr(text.data, mark, text.size);
    size_t size = found ? (size_t)(found - text.data) : text.size;
    APPEND(arena, parts, (Slice){text.data, size - (size && text.data[size - 1] == '\r')});
    size_t taken = size + (found != NULL);
    text = (Slice){text.data + taken, text.size - taken};
  }
  return parts;
}

// The attribute gives the number of a column, or stands for the whole line or for its number.
static Value *column_of(Import *import, Slices lines, const char *attribute, DType dtype) {
  enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };
  Arena *arena = import->arena;
  int64_t column = tf_int(import, attribute);
  Type type = {column == LINE_NUMBER ? DTYPE_INT64 : DTYPE_STRING, 1, .dims = {dim_of(lines.count)}};
  Tensor cells = tensor_new(arena, &type);
  int64_t offset = tf_int(import, "offset");
  char delimiter = *tf_text(import, "delimiter");
  for (int i = 0; i < lines.count; i++) {
    if (column == LINE_NUMBER) {
      tensor_set_integer(&cells, i, checked_add(offset, i));
      continue;
    }
    Slices fields = column == WHOLE_LINE ? (Slices){&lines.at[i], 1} : split_at(arena, lines.at[i], delimiter);
    require(column >= WHOLE_LINE && column < fields.count, "line %d of the table's file has no column %lld", i + 1,
            (long long)column);
    ((Slice *)cells.data)[i] = fields.at[column == WHOLE_LINE ? 0 : column];
  }
  return cast(import->builder, constant_view(arena, &type, cells.data), dtype);
}

static DType table_dtype(const Resource *table, const char *attribute) {
  return dtype_from_tf(get_int(own_attribute(table->node, attribute), TF_ATTR_VALUE__TYPE));
}

// Wherever the graph says that the file was, it is looked for only with the model.
static Value *read_table_file(Import *import) {
  Arena *arena = import->arena;
  const GraphRequest *request = import->scope->invocation->reader->request;
  const Resource *table = tf_resource_input(import, false);
  const Value *path = tf_input(import, 1);
  require_supported(path->is_constant && path->type.dtype == DTYPE_STRING && type_count(&path->type) == 1,
                    "a computed name of a file is not supported");
  const char *name = file_name(slice_to_text(arena, *(const Slice *)constant_tensor(arena, path).data));
  if (request->signatures.count) name = format_text(arena, "assets/%s", name);
  Slices lines = split_at(arena, side_file(request->source, name), '\n');
  int64_t count = tf_int(import, "vocab_size");
  require(count <= lines.count, "%s has %d lines, not %lld", name, lines.count, (long long)count);
  if (count >= 0) lines.count = (int)count;
  return fill_table(import, column_of(import, lines, "key_index", table_dtype(table, "key_dtype")),
                    column_of(import, lines, "value_index", table_dtype(table, "value_dtype")));
}

static const Resource *filled_table(const Import *import) {
  const Resource *table = tf_resource_input(import, false);
  require(table->keys, "nothing fills the table '%s'", table->name);
  const Node *failed = table->keys->is_constant ? NULL : table->keys->producer;
  require(!failed, "the table '%s' is not filled, because of %s: %s", table->name,
          origin_text(import->arena, failed->origin),
          failed->origin->problem ? failed->origin->problem : "its contents cannot be read");
  return table;
}

static Value *read_table_find(Import *import) {
  const Resource *table = filled_table(import);
  return look_up(import->builder, table->keys, table->content, tf_input(import, 1), tf_input(import, 2));
}

static Value *read_table_size(Import *import) {
  return as_scalar(import->builder, size_of(import->builder, filled_table(import)->keys, 0));
}

const OperatorReader tf_table_readers[] = {
    {"HashTable", read_table},
    {"HashTableV2", read_table},
    {"InitializeTable", read_table_contents, .writes = true},
    {"InitializeTableV2", read_table_contents, .writes = true},
    {"LookupTableImportV2", read_table_contents, .writes = true},
    {"InitializeTableFromTextFile", read_table_file, .writes = true},
    {"InitializeTableFromTextFileV2", read_table_file, .writes = true},
    {"LookupTableFind", read_table_find},
    {"LookupTableFindV2", read_table_find},
    {"LookupTableSize", read_table_size},
    {"LookupTableSizeV2", read_table_size},
    {0},
};
