// What `info`, `check`, `dump`, `view` and `ops` learn about a Core ML model of either form.
#include "formats/coreml/program/program.h"
#include "formats/coreml/stages.h"
#include "wire/protobuf.h"

static const Message *parse(Arena *arena, const Source *source) {
  return protobuf_read(arena, coreml_schema, CML_MODEL, coreml_model_bytes(arena, source));
}

static void list_facts(const Source *source, const Message *file, Facts *facts) {
  int64_t version = get_int(file, CML_MODEL__SPECIFICATION_VERSION);
  if (body_field(file)) add_fact(facts, "kind", "%s", coreml_schema[body_field(file)].name);
  add_field_fact(facts, "specification version", file, CML_MODEL__SPECIFICATION_VERSION);
  if (version >= IOS11 && version <= IOS26) add_fact(facts, "needs", "iOS %s", ios_name((int)version) + strlen("ios"));
  if (get_int(file, CML_MODEL__IS_UPDATABLE)) add_fact(facts, "updatable", "yes");
}

static void check_model(Message *model, void *findings) {
  const Message *body = body_field(model) ? get_message(model, body_field(model)) : NULL;
  if (is_network(body)) check_network(model, body, findings);
}

static void check(const Source *source, const Message *file, const Model *model, Findings *findings) {
  if (message_has_unknown_fields(file))
    report_warning(findings, "", "it has fields that are newer than nnferry's schema");
  message_visit((Message *)file, CML_MODEL, check_model, findings);
}

// A layer's origin has the schema as its family. That of an operation or of a stage is the message itself.
static void describe_node(Arena *arena, const FileNode *node, NodeDetails *details) {
  const Message *message = node->origin->native;
  if (node->origin->family) {
    describe_layer(arena, node, details);
  } else if (message->type == CML_MODEL) {
    add_message_facts(&details->attributes, get_message(message, body_field(message)));
  } else {
    describe_program_node(arena, node, details);
  }
}

static void list_operators(Arena *arena, const Source *source, OperatorSupports *supports) {
  list_layers(arena, supports);
  for (int field = CML_MODEL__PIPELINE_CLASSIFIER; field <= CML_MODEL__SERIALIZED_MODEL; field++) {
    bool is_written = field == CML_MODEL__NEURAL_NETWORK || field == CML_MODEL__NEURAL_NETWORK_CLASSIFIER ||
                      field == CML_MODEL__ML_PROGRAM;
    APPEND(arena, *supports,
           (OperatorSupport){format_text(arena, "model.%s", coreml_schema[field].name), !stage_gap(field),
                             .is_written = is_written, .gap = stage_gap(field)});
  }
  list_program_operators(arena, supports);
}

const Inspector coreml_inspector = {"coreml", parse, list_facts, check, describe_node, list_operators};
