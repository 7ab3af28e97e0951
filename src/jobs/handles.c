#include "jobs/handles.h"

#include "base/nearest.h"

_Static_assert(NF_MAX_RANK == MAX_RANK && (int)NF_TENSOR == (int)DTYPE_TENSOR, "public types mirror the IR's");
_Static_assert((int)NF_ERROR_CANCELLED == (int)FAILURE_CANCELLED, "statuses mirror the kinds of failure");

// ---- Errors

nf_status nf_error_status(const nf_error *error) {
  FailureKind kind = ((const Failure *)error)->kind;
  return is_about_model(kind) ? NF_ERROR_MODEL : (nf_status)kind;
}

const char *nf_error_message(const nf_error *error) { return ((const Failure *)error)->message; }
void nf_error_free(nf_error *error) { failure_free((Failure *)error); }

bool guarded(void (*body)(void *), void *argument, nf_error **error) {
  Failure *failure = attempt(body, argument);
  if (!failure) return true;
  if (error) {
    *error = (nf_error *)failure;
  } else {
    failure_free(failure);
  }
  return false;
}

typedef struct {
  void *(*body)(Arena *arena, const void *request);
  const void *request;
  Arena *arena;
  void *handle;
} Creation;

static void create(void *context) {
  Creation *creation = context;
  creation->arena = arena_new(NULL);
  creation->handle = creation->body(creation->arena, creation->request);
}

void *guarded_new(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error) {
  Creation creation = {body, request};
  if (!guarded(create, &creation, error)) arena_free(creation.arena);
  return creation.handle;
}

// ---- Tensors

static bool is_dtype(nf_dtype dtype) { return (unsigned)dtype < DTYPE_COUNT; }
const char *nf_dtype_name(nf_dtype dtype) { return is_dtype(dtype) ? dtype_name((DType)dtype) : NULL; }
size_t nf_dtype_size(nf_dtype dtype) { return is_dtype(dtype) ? (size_t)dtype_size((DType)dtype) : 0; }

double nf_tensor_element(const nf_tensor *tensor, int64_t index) {
  return tensor_real(&(Tensor){.dtype = (DType)tensor->dtype, .data = (void *)tensor->data}, index);
}

static Tensor shallow_from_public(const nf_tensor *tensor) {
  require(tensor, "an item of a container is NULL");
  const char *name = tensor->name ? tensor->name : "";
  require(tensor->dtype != NF_UNKNOWN && is_dtype(tensor->dtype), "the tensor '%s' has no element type", name);
  Type type = type_of_sizes((DType)tensor->dtype, tensor->rank, tensor->shape);
  require(tensor->data || type_count(&type) == 0, "the tensor '%s' has no data", name);
  require(dtype_is_aligned(type.dtype, tensor->data), "the data of the tensor '%s' is misaligned", name);
  static const int64_t nothing = 0;
  return tensor_view(&type, type_count(&type) ? tensor->data : &nothing);
}

static Tensor from_public(Arena *arena, const nf_tensor *tensor, int depth) {
  enum { MAX_NESTING = 8 };
  Tensor own = shallow_from_public(tensor);
  if (own.dtype != DTYPE_TENSOR) return own;
  require(depth < MAX_NESTING, "containers are nested more than %d deep", MAX_NESTING);
  const Tensor **items = NEW_ARRAY(arena, const Tensor *, tensor_count(&own));
  for (int64_t i = 0; i < tensor_count(&own); i++) {
    Tensor item = from_public(arena, ((const nf_tensor *const *)tensor->data)[i], depth + 1);
    items[i] = arena_copy(arena, &item, sizeof item);
  }
  own.data = items;
  return own;
}

Tensor tensor_from_public(Arena *arena, const nf_tensor *tensor) { return from_public(arena, tensor, 0); }

nf_tensor tensor_to_public(Arena *arena, const Tensor *tensor, const char *name) {
  nf_tensor result = {.name = name, .dtype = (nf_dtype)tensor->dtype, .rank = tensor->rank, .data = tensor->data};
  memcpy(result.shape, tensor->dims, sizeof result.shape);
  if (tensor->dtype != DTYPE_TENSOR) return result;
  const nf_tensor **items = NEW_ARRAY(arena, const nf_tensor *, tensor_count(tensor));
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    nf_tensor item = tensor_to_public(arena, ((const Tensor *const *)tensor->data)[i], NULL);
    items[i] = arena_copy(arena, &item, sizeof item);
  }
  result.data = items;
  return result;
}

// ---- Inputs

// Messages are put together on the way out, so that a call that succeeds allocates nothing.
typedef struct {
  const Entry *entry;
  const char *name;
  const Value *input;
  const Tensor *tensor;
} Complaint;

static void *complain_of_name(Arena *arena, const void *context) {
  const Complaint *complaint = context;
  Buffer names = {.arena = arena};
  Texts candidates = {0};
  for (int i = 0; i < entry_input_count(complaint->entry); i++) {
    APPEND(arena, candidates, complaint->entry->graph->inputs.at[i]->name);
    buffer_print(&names, "%s'%s'", i ? ", " : "", candidates.at[i]);
  }
  require(complaint->name, "say which input is meant; the model has %s", names.size ? names.data : "none");
  fail("the model has no input called '%s'; it has %s%s", complaint->name, names.size ? names.data : "none",
       suggestion(arena, complaint->name, candidates));
}

static void *complain_of_type(Arena *arena, const void *context) {
  const Complaint *complaint = context;
  Type given = tensor_type(complaint->tensor);
  fail("the input '%s' is %s, but was given %s", complaint->input->name, type_text(arena, &complaint->input->type),
       type_text(arena, &given));
}

static _Noreturn void complain(void *(*describe)(Arena *, const void *), Complaint complaint) {
  nf_error *error = NULL;
  guarded_new(describe, &complaint, &error);
  raise_failure((Failure *)error);
}

int find_input(const Entry *entry, const char *name) {
  int count = entry_input_count(entry);
  for (int i = 0; i < count; i++) {
    if (name ? text_equals(entry->graph->inputs.at[i]->name, name) : count == 1) return i;
  }
  complain(complain_of_name, (Complaint){.entry = entry, .name = name});
}

int model_input(const nf_model *model, const char *name) {
  const nf_port *port = name ? map_get(&model->inputs, slice_of_text(name)) : NULL;
  return port ? (int)(port - model->info.inputs) : find_input(chosen_entry(model), name);
}

static bool has_type(const Tensor *tensor, const Type *type) {
  Type given = tensor_type(tensor);
  if (given.dtype != type->dtype || !shapes_compatible(&given, type)) return false;
  const Container *container = type->container;
  const Tensor *const *items = tensor->data;
  for (int64_t i = 0; container && i < tensor_count(tensor); i++) {
    Type item = item_type_at(container, i);
    for (int axis = 0; axis < item.rank && item.rank == items[i]->rank && !item.container; axis++)
      item.dims[axis] = dim_of(items[i]->dims[axis]);
    if (!has_type(items[i], &item) || (container->kind == OPTIONAL && i > 0)) return false;
  }
  return true;
}

void check_input(const Value *input, const Tensor *tensor) {
  if (has_type(tensor, &input->type)) return;
  complain(complain_of_type, (Complaint){.input = input, .tensor = tensor});
}

void arrange_inputs(Arena *arena, const nf_model *model, const nf_tensor *given, int count, Tensor *arranged) {
  const Entry *entry = chosen_entry(model);
  int expected = entry_input_count(entry);
  for (int i = 0; i < expected; i++) arranged[i].dtype = DTYPE_UNKNOWN;
  for (int i = 0; i < count; i++) {
    require(given[i].name || i < expected, "the model has %d inputs, but was given %d", expected, count);
    int position = given[i].name ? model_input(model, given[i].name) : i;
    const Value *input = entry->graph->inputs.at[position];
    require(arranged[position].dtype == DTYPE_UNKNOWN, "the input '%s' is given twice", input->name);
    arranged[position] = tensor_from_public(arena, &given[i]);
    check_input(input, &arranged[position]);
  }
}
