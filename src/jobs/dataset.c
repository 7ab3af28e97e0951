#include "jobs/dataset.h"

#include <strings.h>

#include "base/system.h"
#include "data/npy.h"
#include "data/npz.h"
#include "jobs/data.h"
#include "jobs/handles.h"
#include "jobs/inspect/weights.h"
#include "jobs/samples.h"

// Either arrays with the samples along their first axis, or a file for each sample.
struct Dataset {
  const Entry *entry;
  nf_picture_options scaling;
  NamedTensor *arrays; // for each input; DTYPE_UNKNOWN for an optional one that is left out
  Texts files;
  int64_t count;
};

int64_t dataset_count(const Dataset *dataset) { return dataset->count; }

// ---- Shapes

// The array with the axes of size 1 that the input has, if that makes it fit.
static Tensor with_unit_axes(const Type *type, Tensor array) {
  Tensor fitted = array;
  int missing = type->rank - array.rank;
  if (type->rank == UNRANKED || missing <= 0) return array;
  fitted.rank = type->rank;
  for (int axis = 0, next = 0; axis < type->rank; axis++) {
    Dim size = type->dims[axis];
    bool is_batch = axis == 0 && !dim_is_known(size);
    bool is_left_out = missing > 0 && (is_batch || (dim_is(size, 1) && (next == array.rank || array.dims[next] != 1)));
    if (!is_left_out && next == array.rank) return array;
    missing -= is_left_out;
    fitted.dims[axis] = is_left_out ? 1 : array.dims[next++];
  }
  return missing ? array : fitted;
}

// An input with a batch of a fixed size takes that many rows at once.
static int64_t rows_in_sample(const Type *type, const Tensor *array) {
  bool has_batch = type->rank == array->rank && dim_is_known(type->dims[0]) && type->dims[0].constant > 0;
  return has_batch ? type->dims[0].constant : 1;
}

static Tensor sample_of(Arena *scratch, const Type *type, const NamedTensor *array, int64_t index) {
  int64_t rows = rows_in_sample(type, &array->tensor);
  Tensor sample = npz_rows(scratch, array, index * rows, rows);
  if (type->rank == sample.rank || type->rank == UNRANKED) return sample;
  sample.rank--;
  memmove(sample.dims, sample.dims + 1, (size_t)sample.rank * sizeof *sample.dims);
  return sample;
}

// ---- Opening

static NamedTensor *arranged(Arena *arena, const Entry *entry, NamedTensors arrays) {
  NamedTensor *found = NEW_ARRAY(arena, NamedTensor, entry_input_count(entry));
  if (npz_is_unnamed(arrays) && entry_input_count(entry) == 1) arrays.at[0].name = NULL;
  Map places = {.arena = arena};
  for (int i = entry_input_count(entry) - 1; i >= 0; i--)
    map_put(&places, slice_of_text(entry->graph->inputs.at[i]->name), &found[i]);
  for (const NamedTensor *array = arrays.at; array < arrays.at + arrays.count; array++) {
    NamedTensor *place = array->name ? map_get(&places, slice_of_text(array->name)) : NULL;
    *(place ? place : &found[find_input(entry, array->name)]) = *array;
  }
  return found;
}

static NamedTensor *read_arrays(Arena *arena, const Entry *entry, Slice file, bool streams) {
  if (is_archive(file)) return arranged(arena, entry, (streams ? npz_open : npz_read)(arena, file));
  require(is_npy(file), "it is not an .npz or .npy file");
  return arranged(arena, entry, (NamedTensors){&(NamedTensor){NULL, npy_read(arena, file)}, 1});
}

static void count_rows(Dataset *dataset) {
  const char *counted = NULL;
  for (int i = 0; i < entry_input_count(dataset->entry); i++) {
    const Value *input = dataset->entry->graph->inputs.at[i];
    const Tensor *array = &dataset->arrays[i].tensor;
    if (!array->dtype) continue;
    require(array->rank > 0, "the samples for '%s' are one number, not an array of them", input->name);
    int64_t count = array->dims[0] / rows_in_sample(&input->type, array);
    require(!counted || count == dataset->count, "there are %lld samples for '%s', but %lld for '%s'",
            (long long)dataset->count, counted, (long long)count, input->name);
    dataset->count = count;
    counted = input->name;
  }
}

static bool is_sample_file(const char *path) {
  static const char *const extensions[] = {"npy", "npz", "png", "jpg", "jpeg"};
  for (int i = 0; i < COUNT_OF(extensions); i++) {
    if (strcasecmp(file_extension(path), extensions[i]) == 0) return *file_name(path) != '.';
  }
  return false;
}

typedef struct {
  Arena *arena;
  Dataset *dataset;
  const char *path;
  int64_t index; // of a sample
  Tensor *tensors;
} Reading;

static void read_path(void *context) {
  const Reading *reading = context;
  Dataset *dataset = reading->dataset;
  if (!is_folder(reading->path)) {
    dataset->arrays = read_arrays(reading->arena, dataset->entry, file_map(reading->arena, reading->path), true);
    count_rows(dataset);
    return;
  }
  Texts paths = list_folder(reading->arena, reading->path);
  for (int i = 0; i < paths.count; i++) {
    if (is_sample_file(paths.at[i])) APPEND(reading->arena, dataset->files, paths.at[i]);
  }
  dataset->count = dataset->files.count;
}

static void at_path(void (*body)(void *), Reading *reading) {
  Failure *failure = attempt(body, reading);
  if (failure) raise_failure(failure_prefix(failure, format_text(reading->arena, "'%s'", reading->path)));
}

Dataset *dataset_open(Arena *arena, const Entry *entry, const nf_samples *samples) {
  if (!samples->path && !samples->array_count) return NULL;
  Dataset *dataset = arena_copy(arena, &(Dataset){entry, samples->scaling}, sizeof *dataset);
  if (samples->path) {
    at_path(read_path, &(Reading){arena, dataset, samples->path});
    require(dataset->count, "'%s' has no samples", samples->path);
    return dataset;
  }
  NamedTensors arrays = {0};
  for (int i = 0; i < samples->array_count; i++)
    APPEND(arena, arrays, (NamedTensor){samples->arrays[i].name, tensor_from_public(arena, &samples->arrays[i])});
  dataset->arrays = arranged(arena, entry, arrays);
  count_rows(dataset);
  require(dataset->count, "there are no samples");
  return dataset;
}

// ---- One sample

static void fit_inputs(Arena *arena, const Entry *entry, Tensor *tensors) {
  const Tensor *defaults = default_inputs(arena, entry);
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    Tensor given = tensors[i].dtype ? with_unit_axes(&input->type, tensors[i]) : defaults[i];
    require(given.dtype, "there are no samples for the input '%s'", input->name);
    require(!dtype_in(given.dtype, FLOATS) || tensor_is_finite(&given), "the input '%s' is given NaN or infinity",
            input->name);
    tensors[i] = array_for_input(arena, input, &given);
  }
}

static void read_sample_file(void *context) {
  Reading *reading = context;
  const Entry *entry = reading->dataset->entry;
  Slice file = file_map(reading->arena, reading->path);
  if (is_picture(file)) {
    int position = find_input(entry, NULL);
    reading->tensors[position] = picture_for_input(reading->arena, entry, position, &reading->dataset->scaling, file);
  } else {
    const NamedTensor *arrays = read_arrays(reading->arena, entry, file, false);
    for (int i = 0; i < entry_input_count(entry); i++) reading->tensors[i] = arrays[i].tensor;
  }
  fit_inputs(reading->arena, entry, reading->tensors);
}

static void read_rows(void *context) {
  const Reading *reading = context;
  const Dataset *dataset = reading->dataset;
  for (int i = 0; i < entry_input_count(dataset->entry); i++) {
    const Type *type = &dataset->entry->graph->inputs.at[i]->type;
    if (dataset->arrays[i].tensor.dtype)
      reading->tensors[i] = sample_of(reading->arena, type, &dataset->arrays[i], reading->index);
  }
  fit_inputs(reading->arena, dataset->entry, reading->tensors);
}

Tensor *dataset_sample(Arena *scratch, const Dataset *dataset, int64_t index) {
  Reading reading = {scratch, (Dataset *)dataset, .index = index,
                     .tensors = NEW_ARRAY(scratch, Tensor, entry_input_count(dataset->entry))};
  if (dataset->files.count) {
    reading.path = dataset->files.at[index];
    at_path(read_sample_file, &reading);
    return reading.tensors;
  }
  const char *problem = attempt_in(scratch, read_rows, &reading);
  require(!problem, "sample %lld: %s", (long long)index, problem);
  return reading.tensors;
}
