// Inputs from files, and outputs to them.
#include "jobs/data.h"

#include <math.h>

#include "data/archive.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/picture_input.h"
#include "formats/impostors.h"
#include "formats/inspector.h"
#include "jobs/handles.h"
#include "jobs/samples.h"
#include "ops/constant.h"
#include "passes/io_layout.h"

enum { FILL_SEED = 1 };

struct nf_data {
  Arena *arena;
  Arena *scratch; // empty between calls
  const nf_model *model;
  const Entry *entry;
  Tensor *tensors;   // one for each input; DTYPE_UNKNOWN until it is given
  nf_tensor *listed; // those that are given, in the inputs' order
  int listed_count;
};

static void *new_data(Arena *arena, const void *model) {
  const Entry *entry = chosen_entry(model);
  nf_data *data = NEW(arena, nf_data);
  *data = (nf_data){.arena = arena,
                    .scratch = arena_new(arena),
                    .model = model,
                    .entry = entry,
                    .tensors = NEW_ARRAY(arena, Tensor, entry_input_count(entry)),
                    .listed = NEW_ARRAY(arena, nf_tensor, entry_input_count(entry))};
  return data;
}

nf_data *nf_data_new(const nf_model *model, nf_error **error) { return guarded_new(new_data, model, error); }

void nf_data_free(nf_data *data) {
  if (data) arena_free(data->arena);
}

const nf_tensor *nf_data_tensors(const nf_data *data, int *count) {
  *count = data->listed_count;
  return data->listed;
}

static const Value *input_at(const nf_data *data, int position) { return data->entry->graph->inputs.at[position]; }
static bool is_given(const Tensor *tensor) { return tensor->dtype != DTYPE_UNKNOWN; }

// Takes copies of the tensors that it lacks, all of them or none.
static void adopt(nf_data *data, Tensor *found) {
  int count = entry_input_count(data->entry);
  for (int i = 0; i < count; i++) {
    if (is_given(&data->tensors[i])) {
      found[i] = data->tensors[i];
    } else if (is_given(&found[i])) {
      found[i] = tensor_copy(data->arena, &found[i]);
    }
  }
  data->listed_count = 0;
  for (int i = 0; i < count; i++) {
    data->tensors[i] = found[i];
    if (is_given(&found[i]))
      data->listed[data->listed_count++] = tensor_to_public(data->arena, &found[i], input_at(data, i)->name);
  }
}

static bool change_data(nf_data *data, void (*body)(void *), void *argument, nf_error **error) {
  bool succeeded = guarded(body, argument, error);
  arena_clear(data->scratch);
  return succeeded;
}

// ---- Arrays of another type than the input's

// Floats may be rounded, but not to infinity. Integers must stay the same numbers.
static bool survives(const Tensor *original, const Tensor *converted, int64_t index) {
  double before = tensor_real(original, index);
  double after = tensor_real(converted, index);
  return dtype_in(original->dtype, FLOATS) ? isfinite(before) == isfinite(after) : before == after;
}

// Leaves a change between integers and floats for check_input() to refuse: it usually means that a scale is missing.
static Tensor with_type_of(Arena *arena, const Value *input, const Tensor *array) {
  DType dtype = input->type.dtype;
  bool is_same_kind = dtype_in(array->dtype, FLOATS) == dtype_in(dtype, FLOATS | SMALL_FLOATS);
  if (dtype == array->dtype || !dtype_in(dtype, PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS) ||
      !dtype_in(array->dtype, PLAIN_TYPES) || !is_same_kind)
    return *array;

  Tensor converted = tensor_converted(arena, array, dtype);
  int64_t count = tensor_count(array);
  for (int64_t i = 0; i < count; i++) {
    require(survives(array, &converted, i), "the input '%s' is %s, which cannot hold the value %.17g", input->name,
            dtype_name(dtype), tensor_real(array, i));
  }
  return converted;
}

Tensor array_for_input(Arena *arena, const Value *input, const Tensor *array) {
  Tensor tensor = with_type_of(arena, input, array);
  check_input(input, &tensor);
  return tensor;
}

// ---- Loading

typedef struct {
  nf_data *data;
  const char *name, *path;
  const nf_picture_options *options;
  Slice file;
  Tensor *found; // one for each input
} Loading;

static void take(const Loading *loading, int position, Tensor tensor) {
  const Value *input = input_at(loading->data, position);
  bool is_new = !is_given(&loading->data->tensors[position]) && !is_given(&loading->found[position]);
  require(is_new, "the input '%s' is given twice", input->name);
  loading->found[position] = array_for_input(loading->data->scratch, input, &tensor);
}

static void load_npz(const Loading *loading) {
  if (loading->name) fail_as(FAILURE_USAGE, "an .npz file names its own arrays, so it takes no input name");
  NamedTensors arrays = npz_read(loading->data->scratch, loading->file);
  require(arrays.count > 0 || entry_input_count(loading->data->entry) == 0, "it holds no arrays");
  const nf_model *model = loading->data->model;
  if (npz_is_unnamed(arrays) && model->info.input_count == 1) arrays.at[0].name = model->info.inputs[0].name;
  Map outputs = {.arena = loading->data->scratch};
  for (int i = 0; i < model->info.output_count; i++)
    map_put(&outputs, slice_of_text(model->info.outputs[i].name), model);
  int taken = 0;
  for (int i = 0; i < arrays.count; i++) {
    Slice name = slice_of_text(arrays.at[i].name);
    if (map_get(&outputs, name) && !map_get(&model->inputs, name)) continue; // the file holds test vectors
    take(loading, model_input(model, arrays.at[i].name), arrays.at[i].tensor);
    taken++;
  }
  require(taken || !model->info.input_count, "it holds only outputs of the model, such as '%s'", arrays.at[0].name);
}

// A tensor in a format's own words may name its input itself.
static void load_native_tensor(const Loading *loading) {
  const nf_data *data = loading->data;
  Source source = source_of_bytes(data->scratch, loading->path, loading->file);
  const Value *tensor = NULL;
  for (int i = 0; format_at(i) && !tensor; i++) {
    const Inspector *inspector = format_at(i)->inspector;
    if (inspector && inspector->read_tensor) tensor = inspector->read_tensor(data->scratch, &source);
  }
  require(tensor, "it is not an .npz, .npy, TensorProto, PNG or JPEG file");
  bool names_itself = !loading->name && data->model->info.input_count > 1 && *tensor->name;
  take(loading, model_input(data->model, names_itself ? tensor->name : loading->name),
       constant_tensor(data->scratch, tensor));
}

// A model that declares a picture scales the pixels itself. Another may say how to, for an input of floats.
static PixelScaling choose_scaling(const nf_picture_options *options, const Value *input, const PortNote *note) {
  PixelScaling scaling = options ? pixel_scaling(options->mean, options->deviation) : (PixelScaling){0};
  if (!note) return scaling;
  if (!note->picture) {
    bool is_left_to_model = !scaling_is_given(&scaling) && dtype_in(input->type.dtype, FLOATS);
    return is_left_to_model ? pixel_scaling(note->mean, note->deviation) : scaling;
  }
  for (int channel = 0; channel < PIXEL_SIZE; channel++) {
    if (scaling.deviation[channel] == 0) scaling.deviation[channel] = 1;
  }
  scaling.is_bgr = note->picture == PICTURE_BGR;
  return scaling;
}

Tensor picture_for_input(Arena *arena, const Entry *entry, int position, const nf_picture_options *options,
                         Slice file) {
  const Value *input = entry->graph->inputs.at[position];
  const PortNote *note = entry_note(entry, input->name);
  int channel_axis = note && note->picture ? 1 : find_channel_axes(arena, entry->graph)[input->index];
  PixelScaling scaling = choose_scaling(options, input, note);
  Picture picture = picture_decode(arena, file);
  return picture_as_input(arena, &picture, input, channel_axis, &scaling);
}

static void load_picture(const Loading *loading) {
  const nf_data *data = loading->data;
  int position = model_input(data->model, loading->name);
  take(loading, position, picture_for_input(data->scratch, data->entry, position, loading->options, loading->file));
}

// The model decodes it.
static void load_sound(const Loading *loading) {
  int position = find_input(loading->data->entry, loading->name);
  const Value *input = input_at(loading->data, position);
  require(input->type.dtype == DTYPE_STRING, "a WAV file can only go to an input of strings, which '%s' is not",
          input->name);
  take(loading, position,
       (Tensor){DTYPE_STRING, .data = arena_copy(loading->data->scratch, &loading->file, sizeof(Slice))});
}

static void load_contents(void *argument) {
  const Loading *loading = argument;
  require(loading->file.size > 0, "the file is empty");
  if (is_archive(loading->file)) {
    load_npz(loading);
  } else if (is_picture(loading->file)) {
    load_picture(loading);
  } else if (is_npy(loading->file)) {
    take(loading, model_input(loading->data->model, loading->name), npy_read(loading->data->scratch, loading->file));
  } else if (slice_starts_with(loading->file, "RIFF") && text_equals(file_extension(loading->path), "wav")) {
    load_sound(loading);
  } else {
    load_native_tensor(loading);
  }
}

static void load(void *argument) {
  Loading *loading = argument;
  nf_data *data = loading->data;
  loading->file = file_map(data->scratch, loading->path);
  require_fetched(loading->path, loading->file);
  loading->found = NEW_ARRAY(data->scratch, Tensor, entry_input_count(data->entry));
  const char *place = format_text(data->scratch, "'%s'", loading->path);
  Failure *failure = attempt(load_contents, loading);
  if (failure) raise_failure(failure_prefix(failure, place));
  adopt(data, loading->found);
}

bool nf_data_load(nf_data *data, const char *name, const char *path, const nf_picture_options *options,
                  nf_error **error) {
  return change_data(data, load, &(Loading){.data = data, .name = name, .path = path, .options = options}, error);
}

// ---- Seeding

static Tensor *completed(Arena *arena, const Entry *entry, const Tensor *given) {
  Tensor *known = default_inputs(arena, entry);
  for (int i = 0; i < entry_input_count(entry); i++) {
    if (is_given(&given[i])) known[i] = given[i];
  }
  return draw_samples(arena, entry, choose_shapes(arena, entry, known, NULL), SAMPLES_SIGNED, FILL_SEED);
}

const nf_tensor *with_seeded_inputs(Arena *arena, const nf_model *model, const nf_tensor *given, int count) {
  Tensor *tensors = NEW_ARRAY(arena, Tensor, model->info.input_count);
  arrange_inputs(arena, model, given, count, tensors);
  tensors = completed(arena, chosen_entry(model), tensors);
  nf_tensor *all = NEW_ARRAY(arena, nf_tensor, model->info.input_count);
  for (int i = 0; i < model->info.input_count; i++)
    all[i] = tensor_to_public(arena, &tensors[i], model->info.inputs[i].name);
  return all;
}

static void fill(void *argument) {
  nf_data *data = argument;
  if (data->listed_count < entry_input_count(data->entry))
    adopt(data, completed(data->scratch, data->entry, data->tensors));
}

bool nf_data_fill(nf_data *data, nf_error **error) { return change_data(data, fill, data, error); }

// ---- Saving

typedef struct {
  const char *path;
  const nf_tensor *tensors;
  int count;
} Saving;

// Returns its arena, for the caller to free.
static void *save(Arena *arena, const void *request) {
  const Saving *saving = request;
  if (saving->count <= 0) fail_as(FAILURE_USAGE, "there are no tensors to save");
  NamedTensors arrays = {0};
  for (int i = 0; i < saving->count; i++) {
    const nf_tensor *tensor = &saving->tensors[i];
    const char *name = tensor->name ? tensor->name : format_text(arena, "arr_%d", i); // as numpy.savez() does
    APPEND(arena, arrays, (NamedTensor){name, tensor_from_public(arena, tensor)});
  }
  npz_write(arena, saving->path, arrays);
  return arena;
}

bool nf_save_npz(const char *path, const nf_tensor *tensors, int count, nf_error **error) {
  Arena *arena = guarded_new(save, &(Saving){path, tensors, count}, error);
  bool succeeded = arena != NULL;
  arena_free(arena);
  return succeeded;
}
