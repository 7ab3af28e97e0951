#include "jobs/convert/quantize.h"

#include <stdlib.h>

#include "jobs/convert/accuracy.h"
#include "jobs/convert/calibrate.h"
#include "jobs/convert/wishes.h"
#include "passes/interface.h"
#include "passes/legalize.h"

enum { LISTED_LAYERS = 5, LISTED_NODES = 3 };

typedef struct {
  const char *name;
  Scheme scheme;
} Mode;

#define PALETTE(bits)                                                                                                  \
  {                                                                                                                    \
    "palette" #bits, { WEIGHTS_PALETTE, bits }                                                                         \
  }

static const Mode modes[] = {
    {"none"},
    {"fp16", {WEIGHTS_HALF, 16}},
    {"w8", {WEIGHTS_LINEAR, 8}},
    {"w4", {WEIGHTS_LINEAR, 4, .block_size = 32}},
    {"dynamic", {WEIGHTS_LINEAR, 8, .rounds_inputs = true}},
    {"int8", {.activations = DTYPE_INT8}},
    {"uint8", {.activations = DTYPE_UINT8}},
    {"int16", {.activations = DTYPE_INT16}},
    PALETTE(1),
    PALETTE(2),
    PALETTE(3),
    PALETTE(4),
    PALETTE(5),
    PALETTE(6),
    PALETTE(7),
    PALETTE(8),
};

static const Mode *mode_named(const char *name) {
  for (int i = 0; i < COUNT_OF(modes); i++) {
    if (text_equals(modes[i].name, name)) return &modes[i];
  }
  fail_as(
      FAILURE_USAGE,
      "there is no quantisation called '%s'; there are fp16, w8, w4, palette1 to palette8, dynamic, int8, uint8, int16 and none",
      name);
}

static void check_port_type(nf_dtype dtype) {
  if (dtype && dtype != NF_FLOAT32 && dtype != NF_INT8 && dtype != NF_UINT8 && dtype != NF_INT16)
    fail_as(FAILURE_USAGE, "inputs and outputs can become float32, int8, uint8 or int16");
}

// ---- Names that the user gives

static void collect_names(const Node *node, void *names) {
  if (node->origin && node->origin->name && *node->origin->name)
    map_put(names, slice_of_text(node->origin->name), node);
  if (node->outputs.at[0]->name) map_put(names, slice_of_text(node->outputs.at[0]->name), node);
}

// A node that decodes boxes and suppresses some is many in the IR, and coordinates need more than 8 bits.
static void collect_suppressions(const Node *node, void *names) {
  if (node->op == OP_SUPPRESS) collect_names(node, names);
}

// A node that is folded into the one before it leaves its name on that one's result.
static Map float_nodes(Arena *arena, const Graph *graph, const nf_quantize_options *options) {
  Map known = {.arena = arena};
  Map chosen = {.arena = arena};
  graph_visit(graph, collect_suppressions, &chosen);
  if (options->float_node_count) graph_visit(graph, collect_names, &known);
  for (int i = 0; i < options->float_node_count; i++) {
    const Node *node = map_get(&known, slice_of_text(options->float_nodes[i]));
    require(node, "the model has no node or result called '%s'", options->float_nodes[i]);
    collect_names(node, &chosen);
  }
  return chosen;
}

static void fit_weights_to_format(Scheme *scheme, const nf_quantize_options *options, const Format *format) {
  if (options->block_size && scheme->coding != WEIGHTS_LINEAR)
    fail_as(FAILURE_USAGE, "a block size goes with w8, w4 or dynamic");
  if (options->block_size || options->per_tensor || format->lacks_blocks)
    scheme->block_size = options->block_size > 0 ? options->block_size : 0;
  require(!scheme->block_size || !format->lacks_blocks, "the format %s has no weights in blocks", format->name);
  require(scheme->coding != WEIGHTS_PALETTE || format->has_palettes, "the format %s has no palettes; Core ML does",
          format->name);
  require(
      !scheme->rounds_inputs || format->has_hybrid_layers,
      "dynamic needs layers that round their own inputs, which only TFLite has; for %s use w8, or int8 with samples",
      format->name);
  scheme->needs_blocks = scheme->coding == WEIGHTS_LINEAR && scheme->bits == 4 && format->lacks_nibbles;
  require(!scheme->needs_blocks || scheme->block_size, "the format %s cannot store weights in 4 bits%s; use w8",
          format->name, format->lacks_blocks ? "" : " without blocks");
}

static Scheme scheme_for(Arena *arena, const Entry *entry, const Quantizing *job, Wishes wishes) {
  const nf_quantize_options *options = job->options;
  Scheme scheme = mode_named(options->mode)->scheme;
  fit_weights_to_format(&scheme, options, job->format);
  scheme.has_integer_outputs = options->output_type && options->output_type != NF_FLOAT32;
  scheme.keeps_concat_ranges = options->keep_concat_ranges || (job->flags && !job->flags->changes_concat_ranges);
  scheme.widens_concat_parts = job->flags && !scheme.keeps_concat_ranges;
  scheme.wishes = wishes;
  scheme.rounded_weights.arena = arena;
  scheme.is_per_tensor = options->per_tensor;
  scheme.float_nodes = float_nodes(arena, entry->graph, options);
  return scheme;
}

// ---- One entry point

static bool has_weight(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (input && value_is_weight(input) && dtype_in(input->type.dtype, FLOATS) && input->type.rank > 1) return true;
  }
  return false;
}

// A composite without weights stays whole, for its own format to write back. Half floats are widened, to be rounded.
static Verdict judge_plainly(const Target *target, const Node *node) {
  const Scheme *scheme = target->context;
  if (node->op == OP_FAKE_QUANTIZE || (node->op == OP_COMPOSITE && has_weight(node)))
    return OBJECT(DECOMPOSE, "it is a composite");
  bool widens = (scheme->activations || scheme->coding != WEIGHTS_HALF) && !node->graphs[0] && node_data(node);
  if (widens && dtype_in(node_data(node)->type.dtype, HALF_FLOATS) && !op_has(node->op, CONVERTS) &&
      node->op != OP_SHAPE)
    return OBJECT(COMPUTE_AS, "it is on half floats", .dtype = DTYPE_FLOAT32);
  return ACCEPT;
}

static void legalize_entry(Arena *arena, Entry *entry, Target target, bool computes_on_codes) {
  target.computes_on_codes = computes_on_codes;
  entry->graph = legalize(arena, entry->graph, entry->graph->inputs, &(Legalization){&target});
}

// Arithmetic is folded into the weights before they are rounded. For integer kernels, the graph first takes the form
// that the target has them for, so that what a decomposition adds gets scales too; and it is measured as they run it.
static void quantize_entry(Arena *arena, Entry *entry, Scheme *scheme, const Dataset *dataset, const Quantizing *job) {
  const Target plain = {"The quantiser", judge_plainly, .context = scheme};
  if (!scheme->activations) {
    legalize_entry(arena, entry, plain, false);
    entry->graph = quantize_weights(arena, entry->graph, scheme);
    return;
  }
  entry->graph = adopt_simulated_ranges(arena, entry->graph, scheme);
  Entry foreign = *entry;
  foreign.graph = without_native_origins(arena, entry->graph);
  Target own = job->format->target(arena, &foreign, &job->writing);
  if (own.computes_on_codes) *entry = foreign;
  legalize_entry(arena, entry, own.computes_on_codes ? own : plain, false);

  Observation *observations = NEW_ARRAY(arena, Observation, entry->graph->value_count);
  Progress progress = progress_part(job->progress, "calibrating", 0, 0.8);
  if (dataset) calibrate(arena, entry, scheme, dataset, job->options->clip_outliers, progress, observations);
  observe_wishes(entry, &scheme->wishes, job->options->default_range, observations);
  entry->graph = quantize_activations(arena, entry, scheme, observations);
  if (own.computes_on_codes) legalize_entry(arena, entry, plain, true);
}

// ---- The model

static int by_falling_error(const void *a, const void *b) {
  const Loss *first = a;
  const Loss *second = b;
  if (first->error == second->error) return strcmp(first->name, second->name);
  return first->error < second->error ? 1 : -1;
}

static void round_entries(Arena *arena, Model *model, Quantizing *job, Wishes wishes) {
  const Entry original = model->entries.at[0];
  Scheme scheme = scheme_for(arena, &original, job, wishes);
  const Dataset *dataset = dataset_open(arena, &original, &job->options->calibration);
  require(!scheme.activations || model->entries.count == 1,
          "the model has several signatures, and samples serve one; choose it with --signature");
  for (int i = 0; i < model->entries.count; i++) quantize_entry(arena, &model->entries.at[i], &scheme, dataset, job);
  if (!scheme.activations && !scheme.losses.count)
    APPEND(arena, *job->writing.changes, "nothing is quantised: the model has no float32 weight that is large enough");
  job->output_losses =
      measure_accuracy(arena, &original, model->entries.at, dataset, progress_part(job->progress, "measuring", 0.8, 1));
  if (scheme.losses.count) qsort(scheme.losses.at, (size_t)scheme.losses.count, sizeof(Loss), by_falling_error);
  job->layer_losses = scheme.losses.at;
  job->layer_count = scheme.losses.count < LISTED_LAYERS ? scheme.losses.count : LISTED_LAYERS;

  const Tensor *first = dataset ? dataset_sample(arena, dataset, 0) : NULL;
  for (int i = 0; first && i < entry_input_count(&original); i++) {
    if (!job->samples[i].dtype) job->samples[i] = first[i];
  }
}

// Floats become codes. For any other change of type the verifier draws its own.
static Tensor sample_as(Arena *arena, const Tensor *sample, const Type *type) {
  if (sample->dtype == type->dtype) return *sample;
  if (sample->dtype != DTYPE_FLOAT32) return (Tensor){0};
  Type own = tensor_type(sample);
  Builder *builder = folding_builder(arena);
  return constant_tensor(arena,
                         quantize(builder, constant_view(arena, &own, sample->data), type->dtype, type->quantization));
}

static bool rounds_activations(const nf_quantize_options *options) {
  return options->mode && mode_named(options->mode)->scheme.activations;
}

// A tensor's own wish wins over that for its side.
static void change_ports(Arena *arena, Entry *entry, const Quantizing *job, const Wishes *wishes) {
  int input_count = entry_input_count(entry);
  Wish *ports = NEW_ARRAY(arena, Wish, input_count + entry_output_count(entry));
  bool is_wanted = false;
  for (int i = 0; i < input_count + entry_output_count(entry); i++) {
    bool is_input = i < input_count;
    ports[i] = wish_for(wishes, is_input ? entry->graph->inputs.at[i]->name : entry->output_names.at[i - input_count]);
    if (!ports[i].dtype || !rounds_activations(job->options))
      ports[i].dtype = (DType)(is_input ? job->options->input_type : job->options->output_type);
    is_wanted |= ports[i].dtype != DTYPE_UNKNOWN;
  }
  if (is_wanted) change_code_ports(arena, entry, ports, job->writing.changes);
}

bool uses_ranges(const nf_quantize_options *options) {
  return rounds_activations(options) || (options->input_type && options->input_type != NF_FLOAT32) ||
         (options->output_type && options->output_type != NF_FLOAT32);
}

void quantize_model(Arena *arena, Model *model, Quantizing *job) {
  const nf_quantize_options *options = job->options;
  check_port_type(options->input_type);
  check_port_type(options->output_type);
  for (Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    require_readable(arena, entry->graph);
    if (options->drops_fake_quant) entry->graph = drop_simulated_ranges(arena, entry->graph);
  }
  Wishes wishes = {{.arena = arena}};
  if (uses_ranges(options)) wishes = gather_wishes(arena, model->entries.at, options, job->flags, job->writing.changes);
  bool dequantizes = options->mode && mode_named(options->mode) == modes;
  if (options->mode && !dequantizes) round_entries(arena, model, job, wishes);
  int change_count = job->writing.changes->count;
  for (Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    change_ports(arena, entry, job, &wishes);
    if (dequantizes) entry->graph = dequantize_graph(arena, without_native_origins(arena, entry->graph));
  }
  model->is_altered |= job->writing.changes->count > change_count;
  const Entry *first = model->entries.at;
  for (int i = 0; i < entry_input_count(first); i++)
    job->samples[i] = sample_as(arena, &job->samples[i], &first->graph->inputs.at[i]->type);
}

// ---- What stays float

typedef struct {
  Buffer names;
  int count;
  const Origin *latest;
} FloatNodes;

static void note_float_node(const Node *node, void *context) {
  FloatNodes *found = context;
  const Value *data = node->graphs[0] && node->op != OP_COMPOSITE ? NULL : node_data(node);
  if (!data || !dtype_in(data->type.dtype, FLOATS) || op_has(node->op, CONVERTS) || node->origin == found->latest)
    return;
  found->latest = node->origin;
  if (found->count++ < LISTED_NODES)
    buffer_print(&found->names, "%s%s", found->names.size ? ", " : "", origin_text(found->names.arena, node->origin));
}

void note_float_nodes(Arena *arena, const nf_quantize_options *options, const Graph *graph, Texts *changes) {
  FloatNodes found = {{.arena = arena}};
  if (rounds_activations(options)) graph_visit(graph, note_float_node, &found);
  if (!found.count) return;
  const char *more = found.count > LISTED_NODES ? format_text(arena, " and %d more", found.count - LISTED_NODES) : "";
  APPEND(arena, *changes,
         format_text(arena, "not all is in integers: %s%s stay%s in float", found.names.data, more,
                     found.count > 1 ? "" : "s"));
}
