// A NeuralNetwork's layers as the inspector shows them, and those of Core ML's rules that the reader does not need.
#include "formats/coreml/network/reader.h"
#include "formats/coreml/network/writer.h"

static void list_names(Arena *arena, const Message *layer, int field, Texts *names) {
  for (int i = 0; i < field_count(layer, field); i++)
    APPEND(arena, *names, slice_to_text(arena, get_bytes_at(layer, field, i)));
}

static bool is_shown_otherwise(int field) {
  int type = coreml_schema[field].kind == KIND_MESSAGE ? coreml_schema[field].target : NO_TARGET;
  return type == CML_WEIGHT_PARAMS || type == CML_LSTM_WEIGHT_PARAMS || type == CML_NEURAL_NETWORK;
}

void describe_layer(Arena *arena, const FileNode *node, NodeDetails *details) {
  const SourceLayer *source = node->origin->native;
  int kind = layer_kind(source->message);
  const Message *parameters = kind ? get_message(source->message, kind) : NULL;
  for (int i = 1; parameters && i <= coreml_schema[parameters->type].number; i++) {
    int field = parameters->type + i;
    if (!is_shown_otherwise(field)) add_field_fact(&details->attributes, coreml_schema[field].name, parameters, field);
    if (coreml_schema[field].target == CML_NEURAL_NETWORK && field_present(parameters, field))
      APPEND(arena, details->graph_names, coreml_schema[field].name);
  }
  if (get_int(source->message, LAYER(IS_UPDATABLE))) add_fact(&details->attributes, "isUpdatable", "true");
  if (details->graph_names.count) return; // its inputs and outputs are the blobs that its networks use
  list_names(arena, source->message, LAYER(INPUT), &details->input_names);
  list_names(arena, source->message, LAYER(OUTPUT), &details->output_names);
  for (int i = 0; i < node->inputs.count; i++) APPEND(arena, details->input_roles, "");
  details->inputs = values_join(arena, node->inputs, listed_values(source->weights));
  for (int i = 0; i < source->weights.count; i++) {
    APPEND(arena, details->input_roles, source->weight_names.at[i]);
    APPEND(arena, details->input_names, format_text(arena, "%s.%s", node->origin->name, source->weight_names.at[i]));
  }
}

// ---- Rules

typedef struct {
  Findings *findings;
  int64_t version;
  bool has_floats, has_halves; // in the layer
} Audit;

static void note_width(Message *weights, void *context) {
  Audit *audit = context;
  audit->has_floats |= field_present(weights, CML_WEIGHT_PARAMS__FLOAT_VALUE);
  audit->has_halves |= get_bytes(weights, CML_WEIGHT_PARAMS__FLOAT16_VALUE).size > 0;
}

static void check_layer(Message *layer, void *context) {
  Audit audit = *(const Audit *)context;
  Origin origin = layer_origin(audit.findings->arena, layer);
  const char *place = origin_text(audit.findings->arena, &origin);
  int kind = layer_kind(layer);
  if (version_of_kind(kind) > audit.version)
    report_error(audit.findings, place, "it needs specification version %d, but the model has %lld",
                 version_of_kind(kind), (long long)audit.version);
  if (!layer_reader(kind)) return;
  message_visit(layer, CML_WEIGHT_PARAMS, note_width, &audit);
  if (audit.has_floats && audit.has_halves) report_error(audit.findings, place, "its weights mix float32 and float16");
}

// Only a copy may overwrite a blob.
static void check_single_writes(const Message *description, const Message *body, Findings *findings) {
  Map written = {.arena = findings->arena};
  for (int i = 0; i < field_count(description, CML_MODEL_DESCRIPTION__INPUT); i++)
    map_put(&written,
            get_bytes(get_message_at(description, CML_MODEL_DESCRIPTION__INPUT, i), CML_FEATURE_DESCRIPTION__NAME),
            description);
  int layers = sibling_field(body, CML_NEURAL_NETWORK__LAYERS);
  for (int i = 0; i < field_count(body, layers); i++) {
    const Message *layer = get_message_at(body, layers, i);
    for (int j = 0; j < field_count(layer, LAYER(OUTPUT)); j++) {
      Slice name = get_bytes_at(layer, LAYER(OUTPUT), j);
      if (map_get(&written, name) && layer_kind(layer) != LAYER(COPY)) {
        Origin origin = layer_origin(findings->arena, layer);
        report_error(findings, origin_text(findings->arena, &origin), "its output '%s' exists already",
                     slice_to_text(findings->arena, name));
      }
      map_put(&written, name, layer);
    }
  }
}

void check_network(const Message *model, const Message *body, Findings *findings) {
  const Message *description = get_message(model, CML_MODEL__DESCRIPTION);
  Audit audit = {findings, get_int(model, CML_MODEL__SPECIFICATION_VERSION)};
  if (!field_present(description, CML_MODEL_DESCRIPTION__INPUT)) report_error(findings, "", "a network needs an input");
  if (!has_hidden_axes(body) && audit.version < ANY_RANKS)
    report_error(findings, "", "the exact mapping of arrays needs specification version %d", ANY_RANKS);
  message_visit((Message *)body, CML_NEURAL_NETWORK_LAYER, check_layer, &audit);
  check_single_writes(description, body, findings);
}

// ---- Kinds

static bool is_written(int kind) {
  static const int other_forms[] = {// than those in the writers' rows
                                    LAYER(ADD),
                                    LAYER(MULTIPLY),
                                    LAYER(BIAS),
                                    LAYER(SCALE),
                                    LAYER(CONCAT),
                                    LAYER(SOFTMAX),
                                    LAYER(PADDING),
                                    LAYER(INNER_PRODUCT),
                                    LAYER(BATCHNORM),
                                    LAYER(RESIZE_BILINEAR),
                                    LAYER(CONVOLUTION3D),
                                    LAYER(POOLING3D),
                                    LAYER(LOAD_CONSTANT_ND),
                                    LAYER(COPY),
                                    LAYER(BRANCH),
                                    LAYER(LOOP),
                                    LAYER(FILL_STATIC),
                                    LAYER(FILL_DYNAMIC),
                                    LAYER(BROADCAST_TO_DYNAMIC),
                                    LAYER(RESHAPE_DYNAMIC),
                                    LAYER(SLICE_DYNAMIC),
                                    LAYER(RANDOM_UNIFORM_DYNAMIC),
                                    LAYER(RANDOM_NORMAL_STATIC),
                                    LAYER(RANDOM_NORMAL_DYNAMIC)};
  for (int i = 0; i < COUNT_OF(other_forms); i++) {
    if (other_forms[i] == kind) return true;
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    if (node_writer(op) && node_writer(op)->kind == kind) return true;
  }
  return false;
}

static const char *gap_of(int kind) {
  if (kind == LAYER(CUSTOM)) return "its code is part of the application, not of the file";
  if (kind == LAYER(CUM_SUM)) return "its axis has to be a constant";
  return kind == LAYER(SLICE_DYNAMIC) ? "its masks have to be constants" : NULL;
}

void list_layers(Arena *arena, OperatorSupports *supports) {
  for (int kind = FIRST_LAYER_KIND; kind <= LAST_LAYER_KIND; kind++)
    APPEND(arena, *supports,
           (OperatorSupport){coreml_schema[kind].name, kind != LAYER(CUSTOM), .is_written = is_written(kind),
                             .gap = gap_of(kind)});
}
