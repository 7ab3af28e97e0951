// What `info`, `view`, `dump` and `ops` show of a TFLite or Circle file.
#include "formats/tflite/profiles/profiles.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/support.h"
#include "wire/flexbuffers.h"

static void list_facts(const Source *source, const Message *file, Facts *facts) {
  const Message *runtime = find_metadata(file, "min_runtime_version");
  int64_t buffer = get_int(runtime, TFL_METADATA__BUFFER);
  const char *oldest = dialect_of(source->bytes) == DIALECT_TFLITE ? oldest_runtime(facts->arena, file) : NULL;
  if (runtime && buffer < field_count(file, TFL_MODEL__BUFFERS))
    oldest = slice_to_text(facts->arena, buffer_bytes(file, buffer));
  if (oldest) add_fact(facts, "oldest runtime", "%s", oldest);
  add_field_fact(facts, "schema version", file, TFL_MODEL__VERSION);
  if (field_count(file, TFL_MODEL__SUBGRAPHS) > 1)
    add_fact(facts, "sub-graphs", "%d", field_count(file, TFL_MODEL__SUBGRAPHS));
}

// ---- Nodes

enum { MAX_SHOWN_ITEMS = 16 };

static void print_option(Buffer *text, Flex value, bool is_inner) {
  switch (flex_kind(value)) {
  case FLEX_NULL: break;
  case FLEX_BOOL: buffer_print(text, flex_int(value, 0) ? "true" : "false"); break;
  case FLEX_INTEGER: buffer_print(text, "%lld", (long long)flex_int(value, 0)); break;
  case FLEX_REAL: buffer_print(text, "%g", flex_real(value, 0)); break;
  case FLEX_TEXT: buffer_print(text, "%.200s", slice_to_text(text->arena, flex_bytes(value))); break;
  case FLEX_BLOB: buffer_print(text, "%zu bytes", flex_bytes(value).size); break;
  default:
    buffer_print(text, "[");
    for (int i = 0; i < flex_count(value); i++) {
      if (is_inner || i == MAX_SHOWN_ITEMS) {
        buffer_print(text, "...");
        break;
      }
      print_option(text, flex_at(value, i), true);
      if (i + 1 < flex_count(value)) buffer_print(text, ", ");
    }
    buffer_print(text, "]");
  }
}

typedef struct {
  Facts *facts;
  Slice bytes;
} CustomOptions;

static void list_custom_options(void *context) {
  enum { MAX_SHOWN_OPTIONS = 256 };
  const CustomOptions *options = context;
  Arena *arena = options->facts->arena;
  Flex map = flex_root(options->bytes);
  require(flex_kind(map) == FLEX_MAP, "they are not a map");
  for (int i = 0; i < flex_count(map) && i < MAX_SHOWN_OPTIONS; i++) {
    Buffer text = {.arena = arena};
    print_option(&text, flex_at(map, i), false);
    add_fact(options->facts, slice_to_text(arena, flex_key_at(map, i)), "%s", buffer_text(&text));
  }
}

static void list_names(Arena *arena, const SourceOperator *source, int side, Texts *names) {
  for (int i = 0; i < field_count(source->message, side); i++) {
    int tensor = (int)get_int_at(source->message, side, i);
    APPEND(arena, *names, tensor == ABSENT_TENSOR ? "" : name_of_tensor(arena, source->subgraph, tensor));
  }
}

static void describe_node(Arena *arena, const FileNode *node, NodeDetails *details) {
  const SourceOperator *source = node->origin->native;
  Facts *attributes = &details->attributes;
  details->inputs = source->operands;
  list_names(arena, source, TFL_OPERATOR__INPUTS, &details->input_names);
  list_names(arena, source, TFL_OPERATOR__OUTPUTS, &details->output_names);
  add_message_facts(attributes, source->options);
  Slice custom = source->custom_options;
  if (custom.size && attempt_in(arena, list_custom_options, &(CustomOptions){attributes, custom}))
    add_fact(attributes, "custom_options", "%zu bytes", custom.size);
  int64_t version = get_int(source->code, TFL_OPERATOR_CODE__VERSION);
  if (version != 1) add_fact(attributes, "version", "%lld", (long long)version);
  if (source->builtin != BUILTIN(IF) && source->builtin != BUILTIN(WHILE)) return;
  APPEND(arena, details->graph_names, source->builtin == BUILTIN(IF) ? "then" : "cond");
  APPEND(arena, details->graph_names, source->builtin == BUILTIN(IF) ? "else" : "body");
}

// ---- Operators

static void list_circle_operators(Arena *arena, const Source *source, OperatorSupports *supports) {
  static const OperatorSupport own[] = {
      {"ATTENTION", true, .is_written = true},
      {"BCQ_FULLY_CONNECTED", .gap = BCQ_GAP},
      {"BCQ_GATHER", .gap = BCQ_GAP},
      {"GRU", true, .is_written = true, .gap = "not with return_sequences"},
      {"INSTANCE_NORM", true, .is_written = true},
      {"RMS_NORM", true, .is_written = true},
      {"ROPE", true, .is_written = true, .gap = "not in the mode GPT_J"},
      {"RUN_MODEL", true, .gap = "the model that it runs is taken in, and may have neither state nor a RUN_MODEL"},
  };
  tflite_list_operators(arena, source, supports);
  for (int i = 0; i < COUNT_OF(own); i++) APPEND(arena, *supports, own[i]);
}

const Inspector tflite_inspector = {"tflite",     tflite_parse,  list_facts,
                                    tflite_check, describe_node, tflite_list_operators};
const Inspector circle_inspector = {"circle",     tflite_parse,  list_facts,
                                    tflite_check, describe_node, list_circle_operators};
