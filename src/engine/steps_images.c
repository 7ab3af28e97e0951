// Depthwise convolution, pooling and resizing, with the channels last.
#include "engine/plan.h"
#include "ops/compose.h"
#include "ops/resize.h"
#include "ops/windows.h"

bool runs_as_window(const Node *node) {
  bool is_pool = node->op == OP_MAX_POOL || node->op == OP_AVERAGE_POOL;
  if ((!is_pool && node->op != OP_CONV) || spatial_rank(node) != 2) return false;
  return is_pool || (conv_is_depthwise(node) && node->inputs.at[1]->is_constant &&
                     dim_is(output_type(node)->dims[3], node->attributes.groups));
}

static void run_window_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  Window window = *(const Window *)step->state;
  window.x = step->inputs[0]->data;
  window.bias = floats_of(step->inputs[2]);
  window.y = step->outputs[0]->data;
  step->engine->kernels->window(&window, begin, end);
}

static void run_window(const Step *step) {
  const Tensor *y = step->outputs[0];
  pool_run(step->engine->pool, run_window_rows, step, tensor_product(y, 0, 2), grain_for(tensor_stride(y, 1)));
}

static struct WindowAxis window_axis(const Step *step, int index) {
  const Attributes *attributes = &step->node->attributes;
  int64_t size = step->inputs[0]->dims[index + 1];
  Margins margins = window_margins(attributes, attributes->padding, index, size);
  return (struct WindowAxis){size,
                             step->outputs[0]->dims[index + 1],
                             attributes->kernel[index],
                             attributes->strides[index],
                             attributes->dilations[index],
                             margins.before,
                             margins.after};
}

void prepare_window(Step *step) {
  const Node *node = step->node;
  bind_input(step, 0);
  bind_input(step, 2);
  Window *window = step->state = NEW(step->plan->arena, Window);
  *window = (Window){node->op,
                     .channels = step->inputs[0]->dims[3],
                     .rows = window_axis(step, 0),
                     .columns = window_axis(step, 1),
                     .counts_padding = node->attributes.counts_padding,
                     .activation = step->activation};
  if (node->op == OP_CONV) {
    Builder *builder = builder_new(&(Pass){.arena = step->plan->arena});
    window->weights = plan_read(step->plan, transpose(builder, node->inputs.at[1], AXES(3, 1, 2, 0)))->data;
  }
  step->run = run_window;
}

// ---- Resizing

bool resizes_image(const Node *node) {
  return node->op == OP_RESIZE && input_type(node, 0)->rank == 4 && axes_equal(node->attributes.axes, AXES(1, 2));
}

typedef struct {
  Sample *along[2]; // rows, columns
} Samples;

static void resize_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Samples *samples = step->state;
  const Tensor *x = step->inputs[0];
  const Tensor *y = step->outputs[0];
  int64_t channels = x->dims[3];
  float *pixel = (float *)y->data + begin * tensor_stride(y, 1);
  for (int64_t index = begin; index < end; index++) {
    Sample row = samples->along[0][index % y->dims[1]];
    const float *image = floats_of(x) + index / y->dims[1] * tensor_stride(x, 0);
    const float *top = image + row.low * tensor_stride(x, 1);
    const float *bottom = image + row.high * tensor_stride(x, 1);
    for (const Sample *column = samples->along[1]; column < samples->along[1] + y->dims[2];
         column++, pixel += channels) {
      int64_t left = column->low * channels;
      int64_t right = column->high * channels;
      if (row.weight == 0 && column->weight == 0) {
        memcpy(pixel, top + left, (size_t)channels * sizeof *pixel);
      } else {
        step->engine->kernels->blend(
            pixel, &(Corners){top + left, top + right, bottom + left, bottom + right, column->weight, row.weight},
            channels);
      }
    }
  }
}

static void run_resize(const Step *step) {
  const Tensor *y = step->outputs[0];
  pool_run(step->engine->pool, resize_rows, step, tensor_product(y, 0, 2), grain_for(tensor_stride(y, 1)));
}

void prepare_resize(Step *step) {
  bind_input(step, 0);
  Samples *samples = step->state = NEW(step->plan->arena, Samples);
  for (int i = 0; i < COUNT_OF(samples->along); i++) {
    int64_t count = step->outputs[0]->dims[i + 1];
    samples->along[i] = NEW_ARRAY(step->plan->arena, Sample, count);
    for (int64_t position = 0; position < count; position++) {
      samples->along[i][position] = resize_sample(&step->node->attributes, step->inputs[0]->dims[i + 1], count,
                                                  resize_scale(step->node, i), position);
    }
  }
  step->run = run_resize;
}
