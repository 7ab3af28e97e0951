// What a file says about a model without changing what it computes.
#include "formats/onnx/writer.h"

static void put_properties(Message *file, const Model *model) {
  int field = ONNX_MODEL__METADATA_PROPS;
  int state_count = model->entries.at[0].states.count;
  if (model->description && *model->description) put_text(file, ONNX_MODEL__DOC_STRING, model->description);
  for (int i = 0; i < model->properties.count; i++)
    put_string_entry(file, field, model->properties.at[i].key, model->properties.at[i].value);
  if (model->labels) put_string_entry(file, field, LABELS_KEY, slice_of_text(model->labels));
  if (state_count)
    put_string_entry(file, field, STATE_COUNT_KEY, slice_of_text(format_text(file->arena, "%d", state_count)));
}

// The messages of a field, by their names.
static Map index_by_name(Arena *arena, const Message *graph, int field, int name_field) {
  Map index = {.arena = arena};
  for (int i = 0; i < field_count(graph, field); i++) {
    const Message *item = get_message_at(graph, field, i);
    map_put(&index, get_bytes(item, name_field), item);
  }
  return index;
}

static const Message *shape_of_type(const Message *type) {
  return get_message(get_message(type, ONNX_TYPE__TENSOR_TYPE), ONNX_TYPE_TENSOR__SHAPE);
}

// An output also keeps a declared size of which the IR can say nothing.
static void carry_dimensions(Message *type, const Message *old, bool is_output) {
  const Message *shape = shape_of_type(type);
  const Message *old_shape = shape_of_type(old);
  int rank = field_count(shape, ONNX_TENSOR_SHAPE__DIM);
  if (rank != field_count(old_shape, ONNX_TENSOR_SHAPE__DIM)) return;
  copy_field(type, old, ONNX_TYPE__DENOTATION);
  for (int axis = 0; axis < rank; axis++) {
    Message *size = get_message_at(shape, ONNX_TENSOR_SHAPE__DIM, axis);
    const Message *old_size = get_message_at(old_shape, ONNX_TENSOR_SHAPE__DIM, axis);
    copy_field(size, old_size, ONNX_TENSOR_SHAPE_DIMENSION__DENOTATION);
    if (is_output && !field_present(size, ONNX_TENSOR_SHAPE_DIMENSION__DIM_VALUE) &&
        !field_present(size, ONNX_TENSOR_SHAPE_DIMENSION__DIM_PARAM))
      copy_field(size, old_size, ONNX_TENSOR_SHAPE_DIMENSION__DIM_VALUE);
  }
}

// The source's declaration says more where the IR has no rank, or a container, whose items' sizes it does not keep.
static void carry_declarations(Message *graph, const Message *old_graph, int field, bool is_altered) {
  Map declared = index_by_name(graph->arena, old_graph, field, ONNX_VALUE_INFO__NAME);
  for (int i = 0; i < field_count(graph, field); i++) {
    Message *info = get_message_at(graph, field, i);
    const Message *old = map_get(&declared, get_bytes(info, ONNX_VALUE_INFO__NAME));
    Message *type = get_message(info, ONNX_VALUE_INFO__TYPE);
    const Message *old_type = get_message(old, ONNX_VALUE_INFO__TYPE);
    if (!old) continue;
    copy_field(info, old, ONNX_VALUE_INFO__DOC_STRING);
    copy_field(info, old, ONNX_VALUE_INFO__METADATA_PROPS);
    if (!shape_of_type(type) && old_type) {
      copy_field(info, old, ONNX_VALUE_INFO__TYPE);
    } else if (type && !is_altered) {
      carry_dimensions(type, old_type, field == ONNX_GRAPH__OUTPUT);
    }
  }
}

static void carry_tensor_notes(Message *graph, const Map *old_tensors) {
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__INITIALIZER); i++) {
    Message *tensor = get_message_at(graph, ONNX_GRAPH__INITIALIZER, i);
    const Message *old = map_get(old_tensors, get_bytes(tensor, ONNX_TENSOR__NAME));
    copy_field(tensor, old, ONNX_TENSOR__DOC_STRING);
    copy_field(tensor, old, ONNX_TENSOR__METADATA_PROPS);
  }
}

// An annotation names initialisers that no node need use.
static void carry_annotation(Writer *writer, Message *annotation, const Map *old_tensors) {
  int field = ONNX_TENSOR_ANNOTATION__QUANT_PARAMETER_TENSOR_NAMES;
  put_message(writer->main_graph, ONNX_GRAPH__QUANTIZATION_ANNOTATION, annotation);
  for (int i = 0; i < field_count(annotation, field); i++) {
    Slice name = get_bytes(get_message_at(annotation, field, i), ONNX_STRING_STRING_ENTRY__VALUE);
    const Message *tensor = map_get(old_tensors, name);
    if (!tensor || map_get(&writer->value_names, name)) continue;
    fresh_name(writer, slice_to_text(writer->arena, name));
    put_message(writer->main_graph, ONNX_GRAPH__INITIALIZER, message_copy(writer->arena, tensor));
  }
}

static void carry_annotations(Writer *writer, const Message *old_graph, const Map *old_tensors, Texts *changes) {
  Arena *arena = writer->arena;
  for (int i = 0; i < field_count(old_graph, ONNX_GRAPH__QUANTIZATION_ANNOTATION); i++) {
    const Message *annotation = get_message_at(old_graph, ONNX_GRAPH__QUANTIZATION_ANNOTATION, i);
    const char *name = get_text(arena, annotation, ONNX_TENSOR_ANNOTATION__TENSOR_NAME);
    if (map_get(&writer->value_names, slice_of_text(name))) {
      carry_annotation(writer, message_copy(arena, annotation), old_tensors);
    } else {
      APPEND(arena, *changes,
             format_text(arena, "the tensor '%s' is gone, and so is its quantisation annotation", name));
    }
  }
}

void write_metadata(Writer *writer, const Model *model, Texts *changes) {
  Message *file = writer->file;
  put_properties(file, model);
  const SourceFile *source = model->native;
  if (!source) return;
  Message *graph = writer->main_graph;
  const Message *old_graph = get_message(source->message, ONNX_MODEL__GRAPH);
  copy_field(file, source->message, ONNX_MODEL__DOMAIN);
  copy_field(file, source->message, ONNX_MODEL__MODEL_VERSION);
  if (get_bytes(old_graph, ONNX_GRAPH__NAME).size) copy_field(graph, old_graph, ONNX_GRAPH__NAME);
  copy_field(graph, old_graph, ONNX_GRAPH__DOC_STRING);
  copy_field(graph, old_graph, ONNX_GRAPH__METADATA_PROPS);
  carry_declarations(graph, old_graph, ONNX_GRAPH__INPUT, model->is_altered);
  carry_declarations(graph, old_graph, ONNX_GRAPH__OUTPUT, model->is_altered);
  Map old_tensors = index_by_name(writer->arena, old_graph, ONNX_GRAPH__INITIALIZER, ONNX_TENSOR__NAME);
  carry_tensor_notes(graph, &old_tensors);
  carry_annotations(writer, old_graph, &old_tensors, changes);
  if (field_present(source->message, ONNX_MODEL__CONFIGURATION))
    APPEND(writer->arena, *changes, "the device configurations are left out");
}
