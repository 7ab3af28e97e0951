// From the protocol buffers, in text or binary, to checked flags.
#include <math.h>

#include "base/escape.h"
#include "base/utf8.h"
#include "jobs/flags/flags.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"

#define SCHEMA_FILE "model_flags.def"
#define SCHEMA_UNUSED TOCO_UNUSED
#include "wire/schema_ids.h"
#include "wire/schema_rows.h"

static const SchemaRow schema[] = {
#include "model_flags.def"
};

#define TYPE(name) TOCO_IO_DATA_TYPE__##name
#define EXTRA(name) TOCO_ARRAYS_EXTRA_INFO_ENTRY__##name

// ---- Files

typedef struct {
  Arena *arena;
  int type;
  Slice bytes;
  Message *message;
} Parsing;

static void parse_as_text(void *context) {
  Parsing *parsing = context;
  parsing->message = protobuf_text_read(parsing->arena, schema, parsing->type, parsing->bytes);
}

static void parse_as_binary(void *context) {
  Parsing *parsing = context;
  parsing->message = protobuf_read(parsing->arena, schema, parsing->type, parsing->bytes);
  require(!message_has_unknown_fields(parsing->message), "it has fields that %s does not", schema[parsing->type].name);
}

// A short binary file can look like text, so both readings are tried.
static Message *parse_file(Arena *arena, int type, const char *path) {
  Slice file = file_map(arena, path);
  require(!slice_starts_with(file, "\xff\xfe") && !slice_starts_with(file, "\xfe\xff"),
          "'%s' is in UTF-16; save it as UTF-8", path);
  Parsing parsing = {arena, type, file};
  const char *as_text = attempt_in(arena, parse_as_text, &parsing);
  const char *as_binary = as_text ? attempt_in(arena, parse_as_binary, &parsing) : NULL;
  if (!as_binary) return parsing.message;
  Arena *locale = enter_utf8(arena);
  bool is_text = is_plain_text(file) || protobuf_text_probe(schema, type, file);
  arena_free(locale);
  fail("'%s': %s", path, is_text ? as_text : as_binary);
}

static Message *parse_text(Arena *arena, const char *text) {
  Parsing parsing = {arena, TOCO_MODEL_FLAGS, slice_of_text(text)};
  const char *problem = attempt_in(arena, parse_as_text, &parsing);
  if (problem) fail_as(FAILURE_USAGE, "the model flags: %s", problem);
  return parsing.message;
}

// ---- Fields

// A quantised type stands for that of its codes.
static DType parse_dtype(const Message *message, int field) {
  static const DType dtypes[] = {
      [TYPE(FLOAT)] = DTYPE_FLOAT32,   [TYPE(QUANTIZED_UINT8)] = DTYPE_UINT8, [TYPE(INT32)] = DTYPE_INT32,
      [TYPE(INT64)] = DTYPE_INT64,     [TYPE(STRING)] = DTYPE_STRING,         [TYPE(QUANTIZED_INT16)] = DTYPE_INT16,
      [TYPE(BOOL)] = DTYPE_BOOL,       [TYPE(COMPLEX64)] = DTYPE_COMPLEX64,   [TYPE(QUANTIZED_INT8)] = DTYPE_INT8,
      [TYPE(FLOAT16)] = DTYPE_FLOAT16, [TYPE(FLOAT64)] = DTYPE_FLOAT64,       [TYPE(COMPLEX128)] = DTYPE_COMPLEX128,
      [TYPE(UINT64)] = DTYPE_UINT64,   [TYPE(UINT32)] = DTYPE_UINT32,         [TYPE(UINT8)] = DTYPE_UINT8,
      [TYPE(INT8)] = DTYPE_INT8,       [TYPE(INT16)] = DTYPE_INT16,           [TYPE(UINT16)] = DTYPE_UINT16};
  int64_t code = get_int(message, field);
  require(!code || (code > 0 && code < COUNT_OF(dtypes) && dtypes[code]), "data_type %lld is no type of a tensor",
          (long long)code);
  return dtypes[code];
}

static const nf_shape *parse_shape(Arena *arena, const Message *message, const char *name) {
  if (!message || get_int(message, TOCO_INPUT_ARRAY_SHAPE__UNKNOWN_RANK)) return NULL;
  nf_shape *shape = NEW(arena, nf_shape);
  shape->rank = checked_rank(field_count(message, TOCO_INPUT_ARRAY_SHAPE__DIMS));
  for (int axis = 0; axis < shape->rank; axis++) {
    shape->sizes[axis] = get_int_at(message, TOCO_INPUT_ARRAY_SHAPE__DIMS, axis);
    require(shape->sizes[axis] >= -1, "the shape of '%s' has the size %lld", name, (long long)shape->sizes[axis]);
  }
  return shape;
}

static const char *optional_text(Arena *arena, const Message *message, int field) {
  return get_bytes(message, field).size ? get_text(arena, message, field) : NULL;
}

static const char *required_text(Arena *arena, const Message *message, int field) {
  require(get_bytes(message, field).size, "one %s has no %s", schema[message->type].name, schema[field].name);
  return get_text(arena, message, field);
}

static InputArray parse_input(Arena *arena, const Message *message) {
  InputArray input = {required_text(arena, message, TOCO_INPUT_ARRAY__NAME)};
  bool has_deviation = field_present(message, TOCO_INPUT_ARRAY__STD_VALUE);
  input.shape = parse_shape(arena, get_message(message, TOCO_INPUT_ARRAY__SHAPE), input.name);
  input.dtype = parse_dtype(message, TOCO_INPUT_ARRAY__DATA_TYPE);
  input.has_scaling = has_deviation || field_present(message, TOCO_INPUT_ARRAY__MEAN_VALUE);
  input.mean = get_real(message, TOCO_INPUT_ARRAY__MEAN_VALUE);
  input.deviation = has_deviation ? get_real(message, TOCO_INPUT_ARRAY__STD_VALUE) : 1;
  require(isfinite(input.mean) && isfinite(input.deviation) && input.deviation > 0,
          "the input '%s' needs a finite mean_value, and a std_value above 0", input.name);
  return input;
}

static BackEdge parse_back_edge(Arena *arena, const Message *message) {
  BackEdge edge = {required_text(arena, message, TOCO_RNN_STATE__STATE_ARRAY)};
  edge.source = required_text(arena, message, TOCO_RNN_STATE__BACK_EDGE_SOURCE_ARRAY);
  edge.is_discardable = get_int(message, TOCO_RNN_STATE__DISCARDABLE);
  edge.size = (int)get_int(message, TOCO_RNN_STATE__SIZE);
  edge.rank = (int)get_int(message, TOCO_RNN_STATE__NUM_DIMS);
  require(edge.size >= 0 && edge.rank >= 0 && edge.rank <= MAX_RANK, "the state '%s' has size %d and num_dims %d",
          edge.state, edge.size, edge.rank);
  return edge;
}

static int64_t parse_count(const Message *message, int field) {
  int64_t count = field_present(message, field) ? get_int(message, field) : -1;
  require(count >= -1, "a model check has %s %lld; the lowest is -1", schema[field].name, (long long)count);
  return count;
}

// A negative count sets no limit. A highest count below the lowest allows that one alone.
static ModelCheck parse_check(Arena *arena, const Message *message) {
  const char *counted = optional_text(arena, message, TOCO_MODEL_FLAGS_MODEL_CHECK__COUNT_TYPE);
  int64_t fewest = parse_count(message, TOCO_MODEL_FLAGS_MODEL_CHECK__COUNT_MIN);
  int64_t most = parse_count(message, TOCO_MODEL_FLAGS_MODEL_CHECK__COUNT_MAX);
  if (most < fewest) most = fewest;
  return (ModelCheck){counted ? counted : "None", fewest < 0 ? 0 : fewest, most < 0 ? INT64_MAX : most};
}

static ExtraInfo parse_extra(Arena *arena, const Message *message) {
  ExtraInfo extra = {optional_text(arena, message, EXTRA(NAME)), optional_text(arena, message, EXTRA(NAME_REGEXP))};
  const char *name = extra.name ? extra.name : extra.pattern;
  require(name, "an entry of arrays_extra_info has neither name nor name_regexp");
  Wish *wish = &extra.wish;
  wish->has_range = field_present(message, EXTRA(MIN));
  wish->range = (Range){(float)get_real(message, EXTRA(MIN)), (float)get_real(message, EXTRA(MAX))};
  require(wish->has_range == field_present(message, EXTRA(MAX)), "the entry for '%s' needs both min and max", name);
  require(wish->range.low <= wish->range.high && isfinite(wish->range.high - wish->range.low),
          "the entry for '%s' has min %g and max %g", name, wish->range.low, wish->range.high);
  wish->dtype = parse_dtype(message, EXTRA(DATA_TYPE));
  require(!wish->dtype || dtype_in(wish->dtype, CODE_TYPES | DTYPE_BIT(DTYPE_FLOAT32)),
          "the entry for '%s' asks for %s, but quantisation gives only float32, int8, uint8 and int16", name,
          dtype_name(wish->dtype));
  extra.shape = parse_shape(arena, get_message(message, EXTRA(SHAPE)), name);
  extra.is_constant = field_present(message, EXTRA(CONSTANT_FLOAT_VALUE));
  extra.constant = get_real(message, EXTRA(CONSTANT_FLOAT_VALUE));
  return extra;
}

static void add_extras(Arena *arena, ModelFlags *flags, const Message *message) {
  for (int i = 0; i < field_count(message, TOCO_ARRAYS_EXTRA_INFO__ENTRIES); i++)
    APPEND(arena, flags->extras, parse_extra(arena, get_message_at(message, TOCO_ARRAYS_EXTRA_INFO__ENTRIES, i)));
}

static void add_lists(Arena *arena, ModelFlags *flags, const Message *message) {
  for (int i = 0; i < field_count(message, TOCO_MODEL_FLAGS__INPUT_ARRAYS); i++)
    APPEND(arena, flags->inputs, parse_input(arena, get_message_at(message, TOCO_MODEL_FLAGS__INPUT_ARRAYS, i)));
  for (int i = 0; i < field_count(message, TOCO_MODEL_FLAGS__OUTPUT_ARRAYS); i++)
    APPEND(arena, flags->outputs, slice_to_text(arena, get_bytes_at(message, TOCO_MODEL_FLAGS__OUTPUT_ARRAYS, i)));
  for (int i = 0; i < field_count(message, TOCO_MODEL_FLAGS__RNN_STATES); i++)
    APPEND(arena, flags->back_edges, parse_back_edge(arena, get_message_at(message, TOCO_MODEL_FLAGS__RNN_STATES, i)));
  for (int i = 0; i < field_count(message, TOCO_MODEL_FLAGS__MODEL_CHECKS); i++)
    APPEND(arena, flags->checks, parse_check(arena, get_message_at(message, TOCO_MODEL_FLAGS__MODEL_CHECKS, i)));
  add_extras(arena, flags, get_message(message, TOCO_MODEL_FLAGS__ARRAYS_EXTRA_INFO));

  // The fields after TOCO's last belong to the converter that replaced it.
  int last = TOCO_MODEL_FLAGS + schema[TOCO_MODEL_FLAGS].number;
  for (int field = TOCO_MODEL_FLAGS__CHANGE_CONCAT_INPUT_RANGES + 1; field <= last; field++)
    require(!field_present(message, field), "the model flag %s is not supported", schema[field].name);
}

// As in TOCO, the file wins.
static bool parse_switch(const Message *file, const Message *text, int field, bool fallback) {
  const Message *chosen = field_present(file, field) ? file : text;
  return field_present(chosen, field) ? get_int(chosen, field) : fallback;
}

// ---- Names

// Such a character is mostly an accident, such as a curly quote.
static void require_ascii(const char *name) {
  for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
    require(*at >= ' ' && *at <= 127,
            "the name '%s' has the byte 0x%02x, which is not printable ASCII; allow_nonascii_arrays lets it pass", name,
            *at);
  }
}

static void check_names(Arena *arena, const ModelFlags *flags, bool allows_nonascii) {
  Map inputs = {.arena = arena};
  for (int i = 0; i < flags->inputs.count; i++) {
    if (!allows_nonascii) require_ascii(flags->inputs.at[i].name);
    map_put(&inputs, slice_of_text(flags->inputs.at[i].name), flags);
  }
  for (int i = 0; i < flags->outputs.count; i++) {
    const char *name = flags->outputs.at[i];
    if (!allows_nonascii) require_ascii(name);
    require(!map_get(&inputs, slice_of_text(name)), "'%s' is among both the input_arrays and the output_arrays", name);
  }
}

ModelFlags *parse_model_flags(Arena *arena, const nf_flag_sources *sources) {
  if (!sources->path && !sources->text && !sources->extra_info_path) return NULL;
  const Message *file = sources->path ? parse_file(arena, TOCO_MODEL_FLAGS, sources->path) : NULL;
  const Message *text = sources->text ? parse_text(arena, sources->text) : NULL;
  ModelFlags *flags = NEW(arena, ModelFlags);
  flags->wishes.arena = arena;
  add_lists(arena, flags, file);
  add_lists(arena, flags, text);
  if (sources->extra_info_path)
    add_extras(arena, flags, parse_file(arena, TOCO_ARRAYS_EXTRA_INFO, sources->extra_info_path));
  flags->has_variable_batch = parse_switch(file, text, TOCO_MODEL_FLAGS__VARIABLE_BATCH, false);
  flags->allows_nonexistent_arrays = parse_switch(file, text, TOCO_MODEL_FLAGS__ALLOW_NONEXISTENT_ARRAYS, false);
  flags->changes_concat_ranges = parse_switch(file, text, TOCO_MODEL_FLAGS__CHANGE_CONCAT_INPUT_RANGES, true);
  check_names(arena, flags, parse_switch(file, text, TOCO_MODEL_FLAGS__ALLOW_NONASCII_ARRAYS, false));
  return flags;
}
