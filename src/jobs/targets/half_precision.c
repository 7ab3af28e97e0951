// Where a model would overflow in half precision. It runs once in float32, with a probe on each result and on each sum
// that a kernel keeps on the way there.
#include <float.h>

#include "jobs/targets/prediction.h"
#include "jobs/verify/verify.h"
#include "ops/compose.h"
#include "ops/windows.h"
#include "passes/legalize.h"

#define HALF_OVERFLOW 65520 // from here on, rounding gives infinity

typedef struct {
  const char *place;
  const char *subject; // as in "its result"
  bool is_certain;     // else the order of adding decides
  Value *peak;
} Probe;

typedef struct {
  Builder *builder;
  Findings *findings;
  LIST(Probe) list;
  Map seen; // the fingerprints of constants
  const char *place;
} Probes;

static bool is_real(const Value *value) { return value && dtype_in(value->type.dtype, FLOATS); }

// What is infinite, NaN or the largest number in float32 already is meant to be beyond all others.
static void add_probe(Probes *probes, Value *value, const char *subject, bool is_certain) {
  Builder *builder = probes->builder;
  Value *sizes = unary(builder, OP_ABS, flattened(builder, cast(builder, value, DTYPE_FLOAT32)));
  Value *finite = where(builder, with_number(builder, OP_LESS, sizes, FLT_MAX), sizes, scalar_like(builder, sizes, 0));
  APPEND(builder->arena, probes->list,
         (Probe){probes->place, subject, is_certain, reduce(builder, OP_REDUCE_MAX, finite, AXES(0), false)});
}

// No order of adding gets further than all the terms of one sign.
static void probe_sum(Probes *probes, Value *sum, Value *of_magnitudes) {
  Builder *builder = probes->builder;
  add_probe(probes, sum, "the sum inside it", true);
  Value *one_sign =
      with_number(builder, OP_MUL, binary(builder, OP_ADD, of_magnitudes, unary(builder, OP_ABS, sum)), 0.5);
  add_probe(probes, one_sign, "the sum of its terms of one sign", false);
}

static void probe_reduction(Probes *probes, Value *x, Axes axes) {
  Builder *builder = probes->builder;
  probe_sum(probes, reduce(builder, OP_REDUCE_SUM, x, axes, true),
            reduce(builder, OP_REDUCE_SUM, unary(builder, OP_ABS, x), axes, true));
}

static void probe_layer(Probes *probes, const Node *node, Values inputs) {
  Builder *builder = probes->builder;
  Values terms = values_copy(builder->arena, inputs);
  if (terms.count > 2) terms.at[2] = NULL;
  Value *sum = build_like(builder, node, values_copy(builder->arena, terms));
  for (int i = 0; i < 2; i++) terms.at[i] = unary(builder, OP_ABS, terms.at[i]);
  probe_sum(probes, sum, build_like(builder, node, terms));
}

static void probe_inside(Probes *probes, const Node *node, Values inputs, Value *result) {
  Builder *builder = probes->builder;
  double positions = 1;
  switch (node->op) {
  case OP_REDUCE_SUM:
  case OP_REDUCE_MEAN:
    probe_reduction(probes, cast(builder, inputs.at[0], DTYPE_FLOAT32), node->attributes.axes);
    break;
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MATMUL: probe_layer(probes, node, inputs); break;
  case OP_AVERAGE_POOL:
    for (int i = 0; i < spatial_rank(node); i++) positions *= node->attributes.kernel[i];
    add_probe(probes, with_number(builder, OP_MUL, cast(builder, result, DTYPE_FLOAT32), positions),
              "the sum inside it", true);
    break;
  default: break;
  }
}

static void probe_constants(Probes *probes, const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    Value *input = node->inputs.at[i];
    if (!is_real(input) || !input->is_constant || map_get(&probes->seen, SLICE_OF(input->fingerprint))) continue;
    map_put(&probes->seen, SLICE_OF(input->fingerprint), input);
    add_probe(probes, input, "a constant that it takes", true);
  }
}

static Value *copy_probing(Builder *builder, const Node *node, Values inputs) {
  Probes *probes = (Probes *)builder->pass->context;
  Value *result = build_like(builder, node, inputs);
  if (builder != probes->builder) return result; // inside a branch or a loop
  probes->place = origin_text(builder->arena, node->origin);
  if (node->graphs[0])
    report_warning(probes->findings, probes->place, "only its results are checked, not what is inside it");
  if (node->op != OP_CAST) probe_constants(probes, node);
  if (is_real(node->outputs.at[0]) && is_real(node_data(node))) probe_inside(probes, node, inputs, result);
  Values results = tuple_members(builder, result);
  for (int i = 0; i < results.count; i++) {
    if (is_real(results.at[i])) add_probe(probes, results.at[i], "its result", true);
  }
  return result;
}

// Runtimes spell out normalisation, and its squares are what overflows. Half floats are widened, to be measured.
static Verdict judge_spelled_out(const Target *target, const Node *node) {
  if (node->op == OP_COMPOSITE || node->op == OP_NORMALIZE || node->op == OP_LRN)
    return (Verdict){DECOMPOSE, .is_wish = true};
  bool widens = !node->graphs[0] && node_data(node) && dtype_in(node_data(node)->type.dtype, HALF_FLOATS) &&
                !op_has(node->op, CONVERTS | MOVES_DATA | VIEW);
  return widens ? (Verdict){COMPUTE_AS, .dtype = DTYPE_FLOAT32, .is_wish = true} : ACCEPT;
}

static const Graph *probed_graph(Arena *arena, const Graph *source, Probes *probes) {
  const Target target = {"Half precision", judge_spelled_out};
  const Graph *graph = legalize(arena, source, source->inputs, &(Legalization){&target, .is_literal = true});
  Pass pass = {.arena = arena, .copy = copy_probing, .context = probes};
  probes->builder = builder_new(&pass);
  Values inputs = build_inputs_like(probes->builder, graph->inputs);
  for (int i = 0; i < inputs.count; i++) {
    probes->place = format_text(arena, "input '%s'", inputs.at[i]->name);
    if (is_real(inputs.at[i])) add_probe(probes, inputs.at[i], "it", true);
  }
  build_graph(probes->builder, graph, inputs);
  Values peaks = values_new(arena, probes->list.count);
  for (int i = 0; i < peaks.count; i++) peaks.at[i] = probes->list.at[i].peak;
  return graph_finish(arena, inputs, peaks);
}

static const Tensor *first_call_inputs(Arena *arena, const nf_model *model, const nf_tensor *given, int count) {
  const Entry *entry = chosen_entry(model);
  Tensor *inputs = NEW_ARRAY(arena, Tensor, entry->graph->inputs.count);
  arrange_inputs(arena, model, with_seeded_inputs(arena, model, given, count), entry_input_count(entry), inputs);
  for (int i = 0; i < entry->states.count; i++)
    inputs[entry_input_count(entry) + i] = constant_tensor(arena, entry->states.at[i].initial);
  return inputs;
}

// One for each place, and a certain one if there is any.
static void report_overflows(const Probes *probes, const Tensor *peaks) {
  Map reported = {.arena = probes->findings->arena};
  for (int wants_certain = 1; wants_certain >= 0; wants_certain--) {
    for (int i = 0; i < probes->list.count; i++) {
      const Probe *probe = &probes->list.at[i];
      double peak = tensor_real(&peaks[i], 0);
      if (probe->is_certain != wants_certain || peak < HALF_OVERFLOW || map_get(&reported, slice_of_text(probe->place)))
        continue;
      map_put(&reported, slice_of_text(probe->place), probe);
      (probe->is_certain ? report_error : report_warning)(
          probes->findings, probe->place, "%s reaches %.6g, and float16 ends at 65504", probe->subject, peak);
    }
  }
}

const nf_prediction *predict_for_half_precision(Arena *arena, const nf_model *model, const nf_tensor *inputs,
                                                int count) {
  require_model(model);
  require_readable(arena, chosen_entry(model)->graph);
  Arena *scratch = arena_new(arena);
  Prediction prediction = {{scratch}};
  Probes probes = {.findings = &prediction.findings, .seen = {.arena = scratch}};
  const Graph *graph = probed_graph(scratch, chosen_entry(model)->graph, &probes);
  const Tensor *peaks = program_run(program_new(scratch, verifying_engine(scratch), graph),
                                    first_call_inputs(scratch, model, inputs, count));
  report_overflows(&probes, peaks);
  if (count < model->info.input_count)
    report_warning(&prediction.findings, "", "inputs were seeded; real ones, from --input, may give larger numbers");
  const nf_prediction *result = publish_prediction(arena, NULL, &prediction, graph);
  arena_free(scratch);
  return result;
}
