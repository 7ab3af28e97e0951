#include "jobs/samples.h"

#include <math.h>

#include "base/numbers.h"
#include "jobs/hints.h"
#include "ops/compose.h"
#include "ops/stacks.h"

// ---- Shapes: type inference says which sizes a model accepts, without running it.

// Each free size after the first is `step` larger, so that axes differ. Odd sizes come first, since they show more.
static const struct {
  int64_t size, step;
} ladder[] = {{7, 2},   {12, 2},   {32, 32},  {64, 32},   {128, 0}, {224, 0}, {256, 0},
              {512, 0}, {1024, 0}, {4096, 0}, {16000, 0}, {3, 0},   {2, 0},   {1, 0}};

typedef struct {
  Arena *arena;
  const Entry *entry;
  const Tensor *given;
  Tensor *shapes;
  Map bindings; // from the hash of a free size to its value
  int64_t batch;
  int rung;
  bool has_misfit;         // the sizes suit only one side of a branch
  int rank;                // for the inputs that have none
  bool only_last_is_large; // every other free size is the batch, as in a state of [layers, batch, units]
} Search;

// The first value that a free size is offered stays.
static int64_t bind_size(Search *search, Dim dim, int64_t offer) {
  if (dim_is_known(dim)) return dim.constant;
  uint64_t key = dim_hash(dim);
  const int64_t *bound = map_get(&search->bindings, SLICE_OF(key));
  if (!bound) map_put(&search->bindings, SLICE_OF(key), arena_copy(search->arena, &offer, sizeof offer));
  return bound ? *bound : offer;
}

// The shape that an input declares, or the next of those that it lists; NULL if it says nothing.
static const ShapeRange *declared_range(const Search *search, const Value *input) {
  const PortNote *note = entry_note(search->entry, input->name);
  if (!note || !note->shapes.count || note->shapes.at[0].rank != input->type.rank) return NULL;
  return &note->shapes.at[search->rung % note->shapes.count];
}

static int64_t size_for(Search *search, const Value *input, int axis) {
  int rank = input->type.rank;
  // Sizes go by axis, so that inputs which must agree without saying so do.
  int64_t size = axis < rank - 1 && (axis == 0 || search->only_last_is_large)
                     ? search->batch
                     : ladder[search->rung].size + ladder[search->rung].step * ((rank - 1 - axis) % 3);
  const ShapeRange *range = declared_range(search, input);
  if (range) size = clamp64(size, range->low[axis], range->high[axis] < 0 ? INT64_MAX : range->high[axis]);
  return bind_size(search, input->type.dims[axis], size);
}

// Inference leaves indices to the run, but a constant one says how large its axis must be.
static void check_constant_indices(const Node *node, void *arena) {
  const int64_t *indices = node->op == OP_GATHER ? constant_integers(arena, node->inputs.at[1]) : NULL;
  if (!indices || !type_is_static(input_type(node, 0))) return;
  int64_t size = input_type(node, 0)->dims[node->attributes.axis].constant;
  for (int64_t i = 0, count = type_count(input_type(node, 1)); i < count; i++) {
    require(indices[i] >= -size && indices[i] < size, "an index would be out of range");
  }
}

static void note_misfit(const Node *node, void *found) {
  *(bool *)found |= node->origin && text_equals(node->origin->op_name, MISFIT_BRANCH);
}

static void try_shapes(void *context) {
  enum { MAX_SAMPLE_ELEMENTS = 1 << 24 };
  Search *search = context;
  const Graph *graph = search->entry->graph;
  int count = entry_input_count(search->entry);
  search->bindings = (Map){.arena = search->arena};
  for (int i = 0; i < count; i++) {
    const Type *type = &graph->inputs.at[i]->type;
    for (int axis = 0; search->given[i].dtype && axis < type->rank; axis++) {
      bind_size(search, type->dims[axis], search->given[i].dims[axis]);
    }
  }
  Pass pass = {.arena = arena_new(search->arena)};
  Values models = build_inputs_like(builder_new(&pass), graph->inputs);
  for (int i = 0; i < count; i++) {
    Type *type = &models.at[i]->type;
    Tensor *shape = &search->shapes[i];
    bool was_static = type_is_static(type);
    if (type->rank == UNRANKED && !search->given[i].dtype) {
      for (type->rank = 0; type->rank < search->rank;) type_append(type, dim_unknown(pass.arena));
    }
    *shape = search->given[i].dtype ? search->given[i] : (Tensor){type->dtype, type->rank};
    for (int axis = 0; !search->given[i].dtype && axis < type->rank; axis++) {
      bool is_optional = type_is_optional(type);
      shape->dims[axis] = is_optional ? 1 : size_for(search, models.at[i], axis);
    }
    type->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) type->dims[axis] = dim_of(shape->dims[axis]);
    require(was_static || search->given[i].dtype || type_count(type) <= MAX_SAMPLE_ELEMENTS,
            "the input '%s' would be too large", models.at[i]->name);
  }
  const Graph *concrete = search->bindings.count ? rebuild_graph(&pass, graph, models) : graph;
  for (int i = 0; search->bindings.count && i < concrete->outputs.count; i++) {
    const Type *type = &concrete->outputs.at[i]->type;
    require(!type_is_static(type) || type_count(type) > 0 || type_is_static(&graph->outputs.at[i]->type),
            "an output would be empty");
  }
  if (search->bindings.count) graph_visit(concrete, check_constant_indices, pass.arena);
  search->has_misfit = false;
  if (search->bindings.count) graph_visit(concrete, note_misfit, &search->has_misfit);
  arena_free(pass.arena);
}

// How many of the sizes differ.
static int difference(const Search *search, const Tensor *other) {
  int count = 0;
  for (int i = 0; i < entry_input_count(search->entry); i++) {
    for (int axis = 0; axis < other[i].rank; axis++) count += search->shapes[i].dims[axis] != other[i].dims[axis];
  }
  return count;
}

static int free_size_count(const Search *search) {
  int count = 0;
  for (int i = 0; i < entry_input_count(search->entry); i++) {
    const Type *type = &search->entry->graph->inputs.at[i]->type;
    if (!search->given[i].dtype) count += type->rank == UNRANKED ? 1 : type_free_sizes(type);
  }
  return count;
}

static bool lacks_rank(const Search *search) {
  for (int i = 0; i < entry_input_count(search->entry); i++) {
    if (!search->given[i].dtype && search->entry->graph->inputs.at[i]->type.rank == UNRANKED) return true;
  }
  return false;
}

Tensor *default_inputs(Arena *arena, const Entry *entry) {
  Tensor *defaults = NEW_ARRAY(arena, Tensor, entry_input_count(entry));
  for (int i = 0; i < entry_input_count(entry); i++) {
    const PortNote *note = entry_note(entry, entry->graph->inputs.at[i]->name);
    if (note && note->fallback) defaults[i] = constant_tensor(arena, note->fallback);
  }
  return defaults;
}

Tensor *choose_shapes(Arena *arena, const Entry *entry, const Tensor *given, const Tensor *unlike) {
  enum { BATCH_CHOICES = 3 };
  static const int64_t batches[2][BATCH_CHOICES] = {{1, 2, 3}, {2, 1, 3}};
  static const int ranks[] = {2, 4, 3, 1};
  size_t size = (size_t)entry_input_count(entry) * sizeof(Tensor);
  Search search = {arena_new(arena), entry, given ? given : arena_array(arena, size, 1), arena_array(arena, size, 1)};
  int wanted = free_size_count(&search);
  Tensor *best = NULL;
  int best_difference = 0;
  bool best_has_misfit = false;
  const char *first_problem = NULL;
  int tries_per_rank = 2 * BATCH_CHOICES * COUNT_OF(ladder);
  int tries = wanted ? tries_per_rank * (lacks_rank(&search) ? COUNT_OF(ranks) : 1) : 1;
  for (int i = 0; i < tries && (unlike ? best_difference < wanted : !best || best_has_misfit); i++) {
    search.rank = ranks[i / tries_per_rank];
    search.batch = batches[unlike != NULL][i / COUNT_OF(ladder) % BATCH_CHOICES];
    search.only_last_is_large = i % tries_per_rank >= BATCH_CHOICES * COUNT_OF(ladder);
    search.rung = i % COUNT_OF(ladder);
    const char *problem = attempt_in(search.arena, try_shapes, &search);
    if (!first_problem) first_problem = problem;
    if (problem || (unlike && difference(&search, unlike) <= best_difference)) continue;
    if (!unlike && best && search.has_misfit) continue;
    best = arena_copy(arena, search.shapes, size);
    best_has_misfit = search.has_misfit;
    best_difference = unlike ? difference(&search, unlike) : 0;
  }
  require(best || unlike, "no input sizes were found that the model accepts; give some with --shape or --input (%s)",
          first_problem);
  arena_free(search.arena);
  return best;
}

// ---- Values

typedef struct {
  Hint hint;
  SampleStyle style;
  uint64_t seed;
  bool takes_favourite;
  const Sampler *sampler;
} Draw;

static void fill_numbers(const Tensor *tensor, Draw draw) {
  const Hint hint = draw.hint;
  const SampleStyle style = draw.style;
  enum { CHUNK = 256 };
  static const struct {
    double real_low, real_high, integer_low, integer_high;
  } ranges[SAMPLE_STYLES] = {[SAMPLES_SIGNED] = {-1, 1, -9, 9},
                             [SAMPLES_POSITIVE] = {0.01, 1, 0, 1},
                             [SAMPLES_PIXELS] = {0, 255, 1, 4},
                             [SAMPLES_WIDE] = {-8, 8, -9, 9},
                             [SAMPLES_QUIET] = {-0.05, 0.05, -2, 2}};
  bool is_whole = hint.is_bounded || !dtype_in(tensor->dtype, FLOATS | SMALL_FLOATS);
  double low = is_whole ? ranges[style].integer_low : ranges[style].real_low;
  double high = is_whole ? ranges[style].integer_high : ranges[style].real_high;
  if (dtype_size(tensor->dtype) <= 2 && !dtype_in(tensor->dtype, FLOATS | SMALL_FLOATS)) { // codes, pixels or sound
    low = (double)dtype_lowest(tensor->dtype);
    high = (double)dtype_highest(tensor->dtype);
  }
  if (hint.is_setting && !is_whole) {
    low = 0.5;
    high = 1.5;
  }
  if (hint.is_bounded) {
    low = (double)(style == SAMPLES_SIGNED ? hint.low : max64(hint.low, 0));
    high = (double)(style == SAMPLES_PIXELS ? min64(hint.high, 4) : hint.high);
  }
  if (dtype_in(tensor->dtype, UNSIGNED_INTEGERS)) low = fmax(low, 0);
  for (int64_t done = 0, count = tensor_count(tensor); done < count; done += CHUNK) {
    double values[CHUNK];
    int64_t size = min64(CHUNK, count - done);
    for (int64_t i = 0; i < size; i++) {
      double value = low + (high + is_whole - low) * random_unit(&draw.seed);
      values[i] = hint.has_favourite && draw.takes_favourite ? hint.favourite : is_whole ? floor(value) : value;
    }
    store_reals(tensor_lane(tensor, done, 1), size, values);
  }
}

// A second of noise, as a WAV file of one channel.
static Slice draw_sound(Arena *arena, Draw draw) {
  enum { RATE = 16000, FORMAT_SIZE = 16, REST_OF_HEADER = 36 };
  Tensor noise = tensor_new(arena, &(Type){DTYPE_INT16, .rank = 1, .dims = {dim_of(RATE)}});
  fill_numbers(&noise, draw);
  struct {
    char riff[4];
    uint32_t file_size;
    char wave[4], format[4];
    uint32_t format_size;
    uint16_t encoding, channels;
    uint32_t rate, bytes_per_second;
    uint16_t bytes_per_sample, bits;
    char data[4];
    uint32_t data_size;
  } header = {"RIFF",  REST_OF_HEADER + 2 * RATE, "WAVE", "fmt ", FORMAT_SIZE, 1, 1, RATE, 2 * RATE, 2, 16, "data",
              2 * RATE};
  Buffer file = {.arena = arena};
  buffer_append(&file, &header, sizeof header);
  buffer_append(&file, noise.data, tensor_bytes(&noise));
  return (Slice){file.data, file.size};
}

static Tensor draw_tensor(Arena *arena, const Type *type, Draw draw);

// The keys of a map are distinct: the first numbers, or the first words.
static Tensor draw_item(Arena *arena, const Container *container, int position, Draw draw) {
  Type type = item_type_at(container, position);
  if (type.rank == UNRANKED) type = (Type){type.dtype, .rank = 1, .dims = {dim_unknown(arena)}};
  for (int axis = 0; axis < type.rank; axis++) {
    if (container->kind == MAP || !dim_is_known(type.dims[axis])) type.dims[axis] = dim_of(type.container ? 1 : 2);
  }
  draw.seed = hash_number(draw.seed, (uint64_t)position);
  Tensor item = draw_tensor(arena, &type, draw);
  for (int i = 0; container->kind == MAP && position == 0 && i < tensor_count(&item); i++) {
    if (item.dtype == DTYPE_STRING) ((Slice *)item.data)[i] = draw.sampler->words.at[draw.sampler->words.count - 1 - i];
    tensor_set_integer(&item, i, i);
  }
  return item;
}

static Tensor draw_tensor(Arena *arena, const Type *type, Draw draw) {
  Tensor tensor = tensor_new(arena, type);
  int64_t count = tensor_count(&tensor);
  if (type->container) {
    for (int i = 0; i < count; i++) {
      Tensor item = draw_item(arena, type->container, i, draw);
      ((const Tensor **)tensor.data)[i] = arena_copy(arena, &item, sizeof item);
    }
  } else if (type->dtype == DTYPE_STRING && draw.hint.is_sound && count == 1) {
    *(Slice *)tensor.data = draw_sound(arena, draw);
  } else if (type->dtype == DTYPE_STRING) {
    for (int64_t i = 0; i < count; i++)
      ((Slice *)tensor.data)[i] = draw.sampler->words.at[(int)(random_unit(&draw.seed) * draw.sampler->words.count)];
    return tensor_copy(arena, &tensor);
  } else {
    Tensor parts = tensor_as_reals(&tensor);
    fill_numbers(&parts, draw);
  }
  return tensor;
}

typedef struct {
  Arena *arena;
  Sampler *sampler;
} Vocabulary;

// The strings that a model knows are the ones that it does something with.
static void collect_words(const Node *node, void *context) {
  Vocabulary *vocabulary = context;
  if (node->op == OP_COMPOSITE) graph_visit(node->graphs[0], collect_words, context);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!input || !input->is_constant || input->type.dtype != DTYPE_STRING) continue;
    const Slice *words = constant_bytes(vocabulary->arena, input);
    for (int64_t j = 0; j < type_count(&input->type); j++)
      APPEND(vocabulary->arena, vocabulary->sampler->words, words[j]);
  }
}

Sampler sampler_new(Arena *arena, const Entry *entry, const Tensor *shapes) {
  static const char *const common[] = {"1", "-2.5", "30"}; // they can also be cast to numbers
  Pass pass = {.arena = arena};
  Values models = build_inputs_like(builder_new(&pass), entry->graph->inputs);
  bool is_static = true;
  for (int i = 0; i < entry_input_count(entry); i++) {
    is_static &= type_is_static(&models.at[i]->type);
    models.at[i]->type = type_with_shape(&models.at[i]->type, &shapes[i]);
  }
  Sampler sampler = {entry, shapes, is_static ? entry->graph : rebuild_graph(&pass, entry->graph, models)};
  sampler.hints = find_hints(arena, sampler.graph);
  for (int i = 0; i < COUNT_OF(common); i++) APPEND(arena, sampler.words, slice_of_text(common[i]));
  graph_visit(entry->graph, collect_words, &(Vocabulary){arena, &sampler});
  return sampler;
}

static Hint hint_for(const Sampler *sampler, int input) {
  const Tensor *shape = &sampler->shapes[input];
  if (shape->dtype == DTYPE_BOOL && tensor_count(shape) == 1)
    return (Hint){.is_bounded = true, .has_favourite = true, .favourite = 1};
  Hint hint = sampler->hints[input];
  // Attention multiplies its mask by 10,000 or more, so other numbers would round its scores away.
  if (hint.is_mask && dtype_in(shape->dtype, INDEX_TYPES)) hint_bound(&hint, 0, 1);
  const PortNote *note = entry_note(sampler->entry, sampler->graph->inputs.at[input]->name);
  if (note && note->picture) hint_bound(&hint, 0, UINT8_MAX);
  return hint;
}

Tensor *sampler_draw(Arena *arena, const Sampler *sampler, SampleStyle style, uint64_t seed) {
  int count = entry_input_count(sampler->entry);
  Tensor *samples = arena_copy(arena, sampler->shapes, (size_t)count * sizeof *samples);
  for (int i = 0; i < count; i++) {
    if (samples[i].data) continue;
    Draw draw = {hint_for(sampler, i), style, hash_number(seed, (uint64_t)i), seed == 1, sampler};
    if (seed > 2) draw.takes_favourite = random_unit(&draw.seed) < 0.5;
    samples[i] = draw_tensor(arena, &sampler->graph->inputs.at[i]->type, draw);
  }
  return samples;
}

Tensor *draw_samples(Arena *arena, const Entry *entry, const Tensor *shapes, SampleStyle style, uint64_t seed) {
  Arena *scratch = arena_new(arena);
  Sampler sampler = sampler_new(scratch, entry, shapes);
  Tensor *samples = sampler_draw(arena, &sampler, style, seed);
  arena_free(scratch);
  return samples;
}
