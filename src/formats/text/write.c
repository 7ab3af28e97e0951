#include <ctype.h>

#include "formats/text/text.h"

typedef struct {
  Buffer text;
  Map taken, constants;
  bool is_whole;
} Printer;

static void print_name(Buffer *text, const char *name) {
  bool is_word = *name && !isdigit((unsigned char)*name) && !text_equals(name, "_");
  for (const char *at = name; *at; at++) is_word &= isalnum((unsigned char)*at) || *at == '_';
  if (is_word) {
    buffer_print(text, "%s", name);
    return;
  }
  buffer_print(text, "\"");
  for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
    bool is_plain = *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';
    buffer_print(text, is_plain ? "%c" : "\\%02x", *at);
  }
  buffer_print(text, "\"");
}

static void print_elements(Buffer *text, const Tensor *tensor) {
  buffer_print(text, "[");
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    if (dtype_in(tensor->dtype, FLOATS)) {
      buffer_print(text, "%s%.*g", i ? "," : "", tensor->dtype == DTYPE_FLOAT64 ? 17 : 9, tensor_real(tensor, i));
    } else {
      buffer_print(text, "%s%lld", i ? "," : "", (long long)tensor_integer(tensor, i));
    }
  }
  buffer_print(text, "]");
}

static void print_quantization(Buffer *text, const Quantization *quantization) {
  if (!quantization) return;
  buffer_print(text, "<%d,", quantization->axis);
  print_elements(text, &(Tensor){DTYPE_FLOAT32, 1, {quantization->count}, (void *)quantization->scales});
  print_elements(text, &(Tensor){DTYPE_INT32, 1, {quantization->count}, (void *)quantization->zero_points});
  buffer_print(text, ">");
}

static void print_type(Buffer *text, const Type *type) {
  buffer_print(text, "%s", dtype_name(type->dtype));
  print_quantization(text, type->quantization);
  buffer_print(text, type->rank == UNRANKED ? "[*" : "[");
  for (int axis = 0; axis < type->rank; axis++) {
    buffer_print(text, axis ? "," : "");
    if (dim_name(type->dims[axis])) {
      print_name(text, dim_name(type->dims[axis]));
    } else {
      dim_print(text, type->dims[axis]);
    }
  }
  buffer_print(text, "]");
}

static void print_attribute(Buffer *text, const AttributeField *field, const Attributes *attributes) {
  const void *value = (const char *)attributes + field->offset;
  switch (field->kind) {
  case ATTRIBUTE_DTYPE:
    buffer_print(text, "%s", dtype_name(attributes->dtype));
    print_quantization(text, attributes->quantization);
    break;
  case ATTRIBUTE_INTEGER: buffer_print(text, "%d", *(const int32_t *)value); break;
  case ATTRIBUTE_REAL: buffer_print(text, "%.9g", *(const float *)value); break;
  case ATTRIBUTE_SPATIAL: print_elements(text, &(Tensor){DTYPE_INT32, 1, {MAX_SPATIAL_RANK}, (void *)value}); break;
  case ATTRIBUTE_AXES:
    print_elements(text, &(Tensor){DTYPE_INT8, 1, {attributes->axes.count}, (void *)attributes->axes.at});
    break;
  case ATTRIBUTE_CHOICE:
    buffer_print(text, "%s", slice_to_text(text->arena, choice_word(field, *(const int32_t *)value)));
    break;
  case ATTRIBUTE_FLAG: buffer_print(text, "true"); break;
  }
}

const char *attribute_text(Arena *arena, const AttributeField *field, const Attributes *attributes) {
  static const Attributes defaults = {0};
  Buffer text = {.arena = arena};
  if (memcmp((const char *)attributes + field->offset, &defaults, field->size) != 0)
    print_attribute(&text, field, attributes);
  return buffer_text(&text);
}

static void print_literal(Buffer *text, const Value *constant, bool has_elements) {
  print_type(text, &constant->type);
  if (!has_elements || dtype_in(constant->type.dtype, REFERENCES)) {
    buffer_print(text, "[...]");
    return;
  }
  Arena *scratch = arena_new(text->arena);
  Tensor tensor = constant_tensor(scratch, constant);
  print_elements(text, &tensor);
  arena_free(scratch);
}

// Defines the constant before the first entry point, unless that has been done.
static const char *defined_name(Printer *printer, const Value *constant) {
  const char *name = map_get(&printer->constants, SLICE_OF(constant->fingerprint));
  if (name) return name;
  name = map_claim_name(&printer->taken, constant->name ? constant->name : "constant");
  map_put(&printer->constants, SLICE_OF(constant->fingerprint), name);
  buffer_print(&printer->text, "const %%");
  print_name(&printer->text, name);
  buffer_print(&printer->text, " = ");
  print_literal(&printer->text, constant, printer->is_whole);
  buffer_print(&printer->text, "\n");
  return name;
}

// A small constant stands where it is used.
static void print_constant(Printer *printer, Buffer *text, const Value *constant) {
  enum { MAX_INLINE = 16 };
  if (type_count(&constant->type) <= MAX_INLINE) {
    print_literal(text, constant, true);
    return;
  }
  buffer_print(text, "%%");
  print_name(text, defined_name(printer, constant));
}

static void print_values(Printer *printer, Buffer *text, const char **names, Values values, bool defines) {
  for (int i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    buffer_print(text, "%s%s", i ? ", " : "", value ? "" : "_");
    if (value && value->is_constant) print_constant(printer, text, value);
    if (!value || value->is_constant) continue;
    if (!names[value->index]) names[value->index] = map_claim_name(&printer->taken, value->name ? value->name : "v");
    buffer_print(text, "%%");
    print_name(text, names[value->index]);
    buffer_print(text, defines ? ": " : "");
    if (defines) print_type(text, &value->type);
  }
}

static void print_graph(Printer *printer, Buffer *text, const Graph *graph, int depth) {
  const char **names = NEW_ARRAY(text->arena, const char *, graph->value_count);
  for (int i = 0; depth == 0 && i < graph->inputs.count; i++) names[i] = graph->inputs.at[i]->name;
  buffer_print(text, " (");
  print_values(printer, text, names, graph->inputs, true);
  buffer_print(text, ") {\n");
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    buffer_print(text, "%*s", 2 * depth + 2, "");
    print_values(printer, text, names, node->outputs, true);
    buffer_print(text, " = %s(", operators[node->op]->name);
    print_values(printer, text, names, node->inputs, false);
    buffer_print(text, ")");
    for (const AttributeField *field = attribute_fields; field->name; field++) {
      const char *value = attribute_text(text->arena, field, &node->attributes);
      if (*value) buffer_print(text, field->kind == ATTRIBUTE_FLAG ? " %s" : " %s=%s", field->name, value);
    }
    if (node->op == OP_OPAQUE || node->op == OP_COMPOSITE) {
      buffer_print(text, " ");
      print_name(text, node->origin ? node->origin->op_name : "");
    }
    for (int j = 0; j < COUNT_OF(node->graphs) && node->graphs[j]; j++)
      print_graph(printer, text, node->graphs[j], depth + 1);
    buffer_print(text, "\n");
  }
  buffer_print(text, "%*sreturn (", 2 * depth + 2, "");
  print_values(printer, text, names, graph->outputs, false);
  buffer_print(text, ")\n%*s}", 2 * depth, "");
}

static void print_entry(Printer *printer, Buffer *text, const Entry *entry) {
  for (int i = 0; i < entry->graph->inputs.count; i++)
    map_claim_name(&printer->taken, entry->graph->inputs.at[i]->name);
  buffer_print(text, "entry ");
  print_name(text, entry->name);
  print_graph(printer, text, entry->graph, 0);
  for (int i = 0; i < entry->output_names.count; i++) {
    buffer_print(text, "\noutput ");
    print_name(text, entry->output_names.at[i]);
  }
  for (int i = 0; i < entry->states.count; i++) {
    buffer_print(text, "\nstate ");
    print_constant(printer, text, entry->states.at[i].initial);
  }
  buffer_print(text, "\n");
}

Slice text_of_model(Arena *arena, const Model *model, bool is_whole) {
  Printer printer = {{.arena = arena}, {.arena = arena}, {.arena = arena}, is_whole};
  Buffer entries = {.arena = arena};
  buffer_print(&printer.text, TEXT_HEADER "\n");
  for (int i = 0; i < model->entries.count; i++) print_entry(&printer, &entries, &model->entries.at[i]);
  buffer_append(&printer.text, entries.data, entries.size);
  return (Slice){printer.text.data, printer.text.size};
}

void text_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file) {
  Slice text = text_of_model(arena, model, true);
  output_write(file, text.data, text.size);
}
