// Depthwise convolution, pooling and resizing, with the channels last. An item is a row of the result.
#include "engine/copies.h"
#include "engine/layers.h"
#include "engine/steps.h"
#include "ops/resize.h"

static Step *add_window_task(Plan *plan, const Layer *layer, const char *kernel, Task task, void *state) {
  const Tensor *y = &layer->y->tensor;
  const WindowAxis down = window_axis(layer, 0);
  int64_t taps = min64(down.kernel, down.size) * min64(layer->node->attributes.kernel[1], layer->x->tensor.dims[2]);
  int64_t cycles = checked_multiply(tensor_stride(y, 1), taps) / plan->engine->kernels->lanes;
  Step *step = add_task(plan, kernel, task, state, y->dims[0] * y->dims[1], cycles);
  step->image_items = y->dims[1];
  step_read(step, layer->x, window_reach(layer->x, &down, 1));
  bind_layer(step, layer, tensor_stride(y, 1));
  return step;
}

// ---- Floats

typedef struct {
  const Layer *layer;
  Window window;
} WindowWork;

static void slide_windows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const WindowWork *work = step->state;
  Window window = work->window;
  window.x = slot_data(work->layer->x, worker);
  aim_tail(&window.tail, work->layer, worker, 0, 0);
  step->kernels->window(&window, begin, end);
}

// As [height][width][channels], in the plan's memory.
static const void *taps_by_channel(Plan *plan, const Weights *weights) {
  const WeightAxis *axes = weights->axes;
  const int size = dtype_size(weights->stored->type.dtype);
  const int64_t tap_bytes = axes[0].size * size;
  void *taps = arena_buffer(plan->arena, (size_t)type_bytes(&weights->stored->type));
  Box box = {size};
  box_nest(&box, (Strided){axes[1].size, axes[2].size * tap_bytes, axes[1].stride * size});
  box_nest(&box, (Strided){axes[2].size, tap_bytes, axes[2].stride * size});
  box_nest(&box, (Strided){axes[0].size, size, axes[0].stride * size});
  copy_box(plan->engine->kernels, box, taps, computed_bytes(plan, weights->stored));
  arena_clear(plan->scratch);
  return taps;
}

static void add_float_window(Plan *plan, const Layer *layer) {
  const Node *node = layer->node;
  WindowWork *work = NEW(plan->arena, WindowWork);
  *work = (WindowWork){layer,
                       {node->op, .channels = layer->channels, .rows = window_axis(layer, 0),
                        .columns = window_axis(layer, 1), .counts_padding = node->attributes.counts_padding}};
  if (node->op == OP_CONV) work->window.weights = taps_by_channel(plan, &layer->weights);
  add_window_task(plan, layer, node->op == OP_CONV ? "depthwise" : "pool", slide_windows, work);
}

// ---- Codes

typedef struct {
  const Layer *layer;
  CodeWindow window;
} CodeWindowWork;

static void slide_code_windows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const CodeWindowWork *work = step->state;
  CodeWindow window = work->window;
  window.x = slot_data(work->layer->x, worker);
  window.quads = step_scratch(step, worker);
  aim_tail(&window.tail, work->layer, worker, 0, 0);
  step->kernels->code_window(&window, begin, end);
}

// So many that their channels fill whole vectors, or come nearer to it.
static int64_t pixels_to_merge(const Kernels *kernels, const CodeWindow *window) {
  int64_t pixels = 1;
  while (window->columns.stride == 1 && pixels * window->channels % kernels->lanes && pixels * window->channels < 128 &&
         window->columns.count % (2 * pixels) == 0)
    pixels *= 2;
  return pixels;
}

// An array with an element of four bytes for each channel, once for each of the merged pixels.
static const void *for_each_pixel(Arena *arena, const CodeWindow *window, const void *numbers) {
  if (!numbers || window->merged_pixels == 1) return numbers;
  int32_t *copies = NEW_ARRAY(arena, int32_t, window->merged_pixels * window->channels);
  for (int64_t i = 0; i < window->merged_pixels; i++)
    memcpy(copies + i * window->channels, numbers, (size_t)window->channels * sizeof *copies);
  return copies;
}

// A weight less its zero point may need nine bits. What a signed byte cannot hold goes to a second set of taps.
static void set_code_taps(Plan *plan, const Layer *layer, CodeWindow *window) {
  const uint8_t *codes = taps_by_channel(plan, &layer->weights);
  const int flip = layer->weights.stored->type.dtype == DTYPE_INT8 ? 128 : 0;
  const int zero_point = layer->weights.quantization->zero_points[0] + flip;
  const int64_t channels = window->channels;
  const int64_t across = window->columns.kernel;
  const int64_t taps = ceil_divide(window->rows.kernel, QUADS) * across;
  const int64_t stride = round_up(window->merged_pixels * channels, plan->engine->kernels->lanes);
  const int sets = zero_point == 128 ? 1 : 2;
  uint32_t *weights = memset(arena_buffer(plan->arena, (size_t)(sets * taps * stride) * sizeof *weights), 0,
                             (size_t)(sets * taps * stride) * sizeof *weights);
  int32_t *offsets = (int32_t *)layer->tail.offsets;
  for (int64_t at = 0; at < window->rows.kernel * across; at++, codes += channels) {
    int8_t *bytes = (int8_t *)(weights + (at / across / QUADS * across + at % across) * stride) + at / across % QUADS;
    for (int64_t channel = 0; channel < channels; channel++) {
      int weight = (codes[channel] ^ flip) - zero_point;
      int8_t most = bytes[channel * QUADS] = (int8_t)clamp64(weight, INT8_MIN, INT8_MAX);
      if (sets > 1) bytes[(taps * stride + channel) * QUADS] = (int8_t)(weight - most);
      offsets[channel] -= layer->zero_point * weight;
    }
  }
  int64_t *starts = NEW_ARRAY(plan->arena, int64_t, sets * taps);
  for (int64_t tap = 0; tap < sets * taps; tap++) {
    starts[tap] = tap % taps / across * window->quad_stride + tap % across * window->columns.dilation * channels;
    for (int64_t i = channels; i < window->merged_pixels * channels; i++)
      weights[tap * stride + i] = weights[tap * stride + i - channels];
  }
  window->tap_count = sets * taps;
  window->tap_starts = starts;
  window->weights = (const int32_t *)weights;
}

static void add_code_window(Plan *plan, Layer *layer) {
  const Kernels *kernels = plan->engine->kernels;
  Arena *arena = plan->arena;
  CodeWindowWork *work = NEW(arena, CodeWindowWork);
  CodeWindow *window = &work->window;
  *work = (CodeWindowWork){layer,
                           {.channels = layer->channels,
                            .rows = window_axis(layer, 0),
                            .columns = window_axis(layer, 1),
                            .flips = layer->flips}};
  const WindowAxis *across = &window->columns;
  window->merged_pixels = pixels_to_merge(kernels, window);
  int64_t reached = (across->count + WINDOW_PIXELS / 2 * window->merged_pixels) * across->stride +
                    (across->kernel - 1) * across->dilation;
  int64_t row = checked_multiply(max64(reached, across->before + across->size), window->channels);
  window->quad_stride = round_up(row, kernels->lanes) + kernels->lanes;
  size_t row_size = (size_t)(across->size * window->channels);
  window->blank_row = memset(arena_buffer(arena, row_size), layer->stored_zero_point, row_size);
  set_code_taps(plan, layer, window);
  Tail *tail = &layer->tail;
  tail->offsets = for_each_pixel(arena, window, tail->offsets);
  tail->factors = for_each_pixel(arena, window, tail->factors);
  tail->bias = for_each_pixel(arena, window, tail->bias);
  tail->slopes = for_each_pixel(arena, window, tail->slopes);
  Step *step = add_window_task(plan, layer, "int8 depthwise", slide_code_windows, work);
  step_reserve(step, checked_multiply(window->quad_stride, round_up(window->rows.kernel, QUADS)));
}

// Where each channel has several filters, it is first repeated for them.
void add_window(Plan *plan, Layer *layer) {
  Tensor x = layer->x->tensor;
  if (x.dims[3] < layer->channels) {
    Piece piece = {layer->x, .axes = {{0, tensor_count(&x), 1}, {0, layer->channels / x.dims[3]}}};
    x.dims[3] = layer->channels;
    add_rearrangement(plan, layer->x = slot_new(plan, x), piece, 2);
  }
  if (sums_codes(layer)) {
    add_code_window(plan, layer);
  } else {
    add_float_window(plan, layer);
  }
}

// ---- Resizing

bool resizes_image(const Node *node) {
  return node->op == OP_RESIZE && input_type(node, 0)->rank == 4 && axes_equal(node->attributes.axes, AXES(1, 2));
}

typedef struct {
  const Slot *x, *y;
  const Sample *rows;
  ResizedRow row;
} Resizing;

static void resize_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Resizing *resizing = step->state;
  const int64_t length = resizing->row.pixels * resizing->row.channels;
  float *y = (float *)slot_data(resizing->y, worker) + begin * length;
  for (int64_t item = begin; item < end; item++, y += length) {
    const Sample *sample = &resizing->rows[item % step->image_items];
    if (item > begin && sample > resizing->rows && sample->weight == 0 && sample[-1].weight == 0 &&
        sample->low == sample[-1].low) {
      memcpy(y, y - length, (size_t)length * sizeof *y);
      continue;
    }
    ResizedRow row = resizing->row;
    const float *x = slot_data(resizing->x, worker);
    int64_t first_row = item / step->image_items * resizing->x->tensor.dims[1];
    row.top = x + (first_row + sample->low) * row.input_length;
    row.bottom = x + (first_row + sample->high) * row.input_length;
    row.down = sample->weight;
    row.scratch = step_scratch(step, worker);
    step->kernels->resize(&row, y);
  }
}

// A straight line through the rows that are read, with room for how far they stray from it.
static Reach resize_reach(const Sample *rows, int64_t count, int64_t input_count, int64_t row_bytes) {
  Reach reach = {input_count * row_bytes / count};
  int64_t after = 0;
  for (int64_t i = 0; i < count; i++) {
    reach.before = max64(reach.before, i * reach.step - min64(rows[i].low, rows[i].high) * row_bytes);
    after = max64(after, (max64(rows[i].low, rows[i].high) + 1) * row_bytes - i * reach.step);
  }
  reach.extent = reach.before + after;
  return reach;
}

bool prepare_resize(Plan *plan, const Node *node) {
  if (!resizes_image(node) || input_type(node, 0)->dtype != DTYPE_FLOAT32 || !node->inputs.at[1]->is_constant)
    return false;
  Slot *x = slot_of(plan, node->inputs.at[0]);
  Slot *y = slot_of(plan, node->outputs.at[0]);
  const int64_t *from = x->tensor.dims;
  const int64_t *to = y->tensor.dims;
  Sample *rows = NEW_ARRAY(plan->arena, Sample, to[1]);
  Blend *blends = NEW_ARRAY(plan->arena, Blend, to[2]);
  const float scales[] = {resize_scale(node, 0), resize_scale(node, 1)};
  for (int64_t i = 0; i < to[1]; i++) rows[i] = resize_sample(&node->attributes, from[1], to[1], scales[0], i);
  for (int64_t i = 0; i < to[2]; i++) {
    Sample sample = resize_sample(&node->attributes, from[2], to[2], scales[1], i);
    blends[i] = (Blend){checked_int32(sample.low * from[3]), checked_int32(sample.high * from[3]), sample.weight};
  }
  Resizing *resizing = NEW(plan->arena, Resizing);
  *resizing =
      (Resizing){x, y, rows, {.input_length = from[2] * from[3], .channels = to[3], .pixels = to[2], .blends = blends}};
  int64_t row_bytes = resizing->row.input_length * (int64_t)sizeof(float);
  Step *step = add_task(plan, "resize", resize_rows, resizing, to[0] * to[1], to[2] * (4 + to[3] / 4));
  step->image_items = to[1];
  step_read(step, x, resize_reach(rows, to[1], from[1], row_bytes));
  step_write(step, y, each_item(to[2] * to[3] * (int64_t)sizeof(float)));
  step_reserve(step, row_bytes);
  return true;
}
