// The mlmodel format: a Model as one file. What is converted to it becomes a NeuralNetwork.
#include "formats/coreml/network/training.h"
#include "formats/coreml/profiles.h"
#include "wire/protobuf.h"
#include "wire/schema_rows.h"

const SchemaRow coreml_schema[] = {
#include "coreml.def"
};

// ONNX and SavedModel also start with a number and a field of bytes, as a Tensor does. Only a body tells a Model apart.
static int probe(Slice bytes) {
  int known = protobuf_probe(coreml_schema, CML_MODEL, bytes);
  return known > 2 && known > protobuf_probe(coreml_schema, CML_TENSOR, bytes) ? SURE - 1 : 0;
}

static void refuse_weight_file(Message *place, void *context) {
  fail("a pipeline with a weight file can be written only as an ML Program, which cannot hold this one");
}

Message *self_contained_copy(Arena *arena, const Model *model) {
  Message *file = message_copy(arena, model->native);
  message_visit(file, MIL_VALUE_BLOB_FILE_VALUE, refuse_weight_file, NULL);
  return file;
}

// What only Core ML has is kept, unless the user asks for a change that it would stand in the way of.
static const char *obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  const Message *file = model->native;
  if (first_unread_node(arena, model)) return "it has a layer or a stage that cannot be read";
  if (model->is_altered || model->is_narrowed || field_present(file, CML_MODEL__ML_PROGRAM)) return NULL;
  if (get_int(file, CML_MODEL__IS_UPDATABLE)) return "it can be trained on the device";
  return is_network(get_message(file, body_field(file))) ? NULL : "it is not a single network";
}

static void copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  protobuf_write(self_contained_copy(arena, model), output);
}

const Format mlmodel_format = {
    .name = "mlmodel",
    .extension = "mlmodel",
    .needs_distinct_names = true,
    .needs_default_shapes = true,
    .has_classifiers = true,
    .has_palettes = true,
    .lacks_blocks = true,
    .caveat = COREML_CAVEAT,
    .legal_name = coreml_legal_name,
    .port_type = coreml_port_type,
    .probe = probe,
    .read = coreml_read,
    .target = network_target,
    .write = write_network,
    .obstacle = obstacle,
    .copy = copy,
    .with_weights = network_with_weights,
    .with_training = network_with_training,
    .inspector = &coreml_inspector,
    .profiles = &coreml_profiles,
};
