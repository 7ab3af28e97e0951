// From the caller's arrays to batches of the training inputs.
#include <math.h>

#include "base/system.h"
#include "data/archive.h"
#include "data/npz.h"
#include "jobs/dataset.h"
#include "jobs/handles.h"
#include "jobs/train/train.h"
#include "passes/batching.h"
#include "recipes/classification.h"

struct Batches {
  Arena *arena;
  Values inputs;
  Dataset *dataset;
  Type *types;
  float *classes; // of every sample; NULL unless the target is a class
};

int64_t sample_count(const Batches *batches) { return dataset_count(batches->dataset); }
const Type *sample_types(const Batches *batches) { return batches->types; }

// ---- Opening

static NamedTensors given_arrays(Arena *arena, const nf_samples *samples) {
  NamedTensors arrays = {0};
  if (samples->path) {
    Slice file = file_map(arena, samples->path);
    require(is_archive(file), "'%s' is not an .npz file", samples->path);
    return npz_read(arena, file);
  }
  for (int i = 0; i < samples->array_count; i++)
    APPEND(arena, arrays, (NamedTensor){samples->arrays[i].name, tensor_from_public(arena, &samples->arrays[i])});
  return arrays;
}

static const Tensor *array_named(Arena *arena, NamedTensors arrays, Values inputs, const char *name) {
  for (int i = 0; i < arrays.count; i++) {
    if (arrays.at[i].name && text_equals(arrays.at[i].name, name)) return &arrays.at[i].tensor;
  }
  Buffer names = {.arena = arena};
  for (int i = 0; i < inputs.count; i++) buffer_print(&names, "%s'%s'", i ? ", " : "", inputs.at[i]->name);
  fail("the data has no array called '%s'; the training inputs are %s", name, buffer_text(&names));
}

// The array with an axis for the samples and then the type's own, if only axes of size 1 tell the two apart.
static Tensor shaped_for(const Type *type, Tensor array) {
  if (!type_is_static(type) || type->rank == MAX_RANK || !array.rank) return array;
  Tensor shaped = {array.dtype, 1, {array.dims[0]}, array.data};
  int next = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size = type->dims[axis].constant;
    shaped.dims[shaped.rank++] = size;
    while (next < array.rank && array.dims[next] == 1) next++;
    if (size != 1 && (next == array.rank || array.dims[next++] != size)) return array;
  }
  return tensor_product(&array, next, array.rank) == 1 ? shaped : array;
}

// Floats may come as any numbers, such as pixels in bytes, and a class as a number or a label.
Batches *batches_open(Arena *arena, const Training *training, const nf_samples *samples) {
  NamedTensors arrays = given_arrays(arena, samples);
  Values inputs = values_new(arena, training->inputs.count);
  nf_tensor *chosen = NEW_ARRAY(arena, nf_tensor, inputs.count);
  Type *types = NEW_ARRAY(arena, Type, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    const Value *declared = training->inputs.at[i];
    const Tensor *array = array_named(arena, arrays, training->inputs, declared->name);
    bool is_target = !training->steps.count && i == inputs.count - 1;
    bool is_class = is_target && training->loss == LOSS_CROSS_ENTROPY;
    types[i].dtype = is_target ? DTYPE_FLOAT32 : declared->type.dtype;
    require(dtype_in(types[i].dtype, PLAIN_TYPES), "the training input '%s' does not hold numbers", declared->name);
    inputs.at[i] = value_new(arena, &declared->type, declared->name);
    if (is_class || (dtype_in(types[i].dtype, FLOATS) && dtype_in(array->dtype, PLAIN_TYPES)))
      inputs.at[i]->type.dtype = array->dtype;
    Tensor shaped = shaped_for(&declared->type, *array);
    chosen[i] = tensor_to_public(arena, &shaped, declared->name);
  }
  Entry *entry = arena_copy(arena, &(Entry){.graph = graph_finish(arena, inputs, (Values){0})}, sizeof *entry);
  Dataset *dataset = dataset_open(arena, entry, &(nf_samples){.arrays = chosen, .array_count = inputs.count});
  require(dataset, "the model's training set-up has no inputs");
  const Tensor *first = dataset_sample(arena, dataset, 0);
  for (int i = 0; i < inputs.count; i++) types[i] = type_of_sizes(types[i].dtype, first[i].rank, first[i].dims);
  return arena_copy(arena, &(Batches){arena, inputs, dataset, types}, sizeof(Batches));
}

// ---- Classes

static const char *label_text(Arena *arena, const Tensor *labels, int64_t index) {
  if (labels->dtype == DTYPE_STRING) return slice_to_text(arena, ((const Slice *)labels->data)[index]);
  if (dtype_in(labels->dtype, FLOATS)) return format_text(arena, "%.17g", tensor_real(labels, index));
  return format_text(arena, "%lld", (long long)tensor_integer(labels, index));
}

// A classifier takes its labels. Any other model takes positions, or as text the labels that it carries.
void read_classes(Batches *batches, const Model *model, int64_t class_count) {
  Arena *arena = batches->arena;
  int last = batches->inputs.count - 1;
  const Value *target = batches->inputs.at[last];
  bool are_labels = entry_classification(model->entries.at) || target->type.dtype == DTYPE_STRING;
  Texts labels = split_lines(arena, model->labels);
  Map positions = {.arena = arena};
  for (int i = 0; i < labels.count; i++) map_put(&positions, slice_of_text(labels.at[i]), &labels.at[i]);

  batches->classes = NEW_ARRAY(arena, float, sample_count(batches) * type_count(&batches->types[last]));
  float *next = batches->classes;
  Arena *scratch = arena_new(arena);
  for (int64_t sample = 0; sample < sample_count(batches); sample++) {
    arena_clear(scratch);
    const Tensor *given = &dataset_sample(scratch, batches->dataset, sample)[last];
    for (int64_t i = 0; i < tensor_count(given); i++) {
      const char **label = are_labels ? map_get(&positions, slice_of_text(label_text(scratch, given, i))) : NULL;
      require(label || !are_labels, "sample %lld of '%s' has the label '%s', which is not one of the model's",
              (long long)sample, target->name, label_text(scratch, given, i));
      double position = label ? (double)(label - labels.at) : tensor_real(given, i);
      require(position >= 0 && position < (double)class_count && position == floor(position),
              "sample %lld of '%s' has the label %s, but the model's classes are 0 to %lld", (long long)sample,
              target->name, label_text(scratch, given, i), (long long)class_count - 1);
      *next++ = (float)position;
    }
  }
}

// ---- Batches

const Tensor *read_batch(Arena *scratch, const Batches *batches, const int64_t *indices, int64_t count) {
  int input_count = batches->inputs.count;
  Tensor *batch = NEW_ARRAY(scratch, Tensor, input_count);
  for (int i = 0; i < input_count; i++) {
    Type type = batched_type(&batches->types[i], count);
    batch[i] = tensor_new(scratch, &type);
  }
  for (int64_t row = 0; row < count; row++) {
    Tensor *sample = dataset_sample(scratch, batches->dataset, indices[row]);
    for (int i = 0; i < input_count; i++) {
      int64_t size = type_count(&batches->types[i]);
      bool is_class = batches->classes && i == input_count - 1;
      if (is_class) sample[i] = tensor_view(&batches->types[i], batches->classes + indices[row] * size);
      Tensor place = tensor_view(&batches->types[i], tensor_element(&batch[i], row * size));
      tensor_convert_into(&sample[i], &place);
    }
  }
  return batch;
}
