#include "formats/tflite/profiles/limits.h"

Site site_at(Arena *arena, const Message *file, const Message *subgraph, int index) {
  const Message *message = get_message_at(subgraph, TFL_SUB_GRAPH__OPERATORS, index);
  const Message *code = operator_code(file, message);
  Site site = {arena, file, subgraph, message, get_message(message, TFL_OPERATOR__BUILTIN_OPTIONS)};
  site.builtin = builtin_of(code);
  site.version = (int)get_int(code, TFL_OPERATOR_CODE__VERSION);
  site.name = builtin_name(arena, code);
  return site;
}

static const Field *data_of(const Message *file, const Message *tensor) {
  int64_t buffer = get_int(tensor, TFL_TENSOR__BUFFER);
  if (buffer <= 0 || buffer >= field_count(file, TFL_MODEL__BUFFERS)) return NULL;
  const Field *data = message_field(get_message_at(file, TFL_MODEL__BUFFERS, (int)buffer), TFL_BUFFER__DATA);
  return data->payload || buffer_bytes(file, buffer).size ? data : NULL;
}

Slot tensor_slot(const Message *file, const Message *subgraph, int64_t index) {
  if (index == ABSENT_TENSOR) return (Slot){0};
  const Message *tensor = get_message_at(subgraph, TFL_SUB_GRAPH__TENSORS, (int)index);
  int64_t type = get_int(tensor, TFL_TENSOR__TYPE);
  bool is_handle = type == TFL_TENSOR_TYPE__RESOURCE || type == TFL_TENSOR_TYPE__VARIANT;
  Slot slot = {.exists = true,
               .is_constant = data_of(file, tensor) || get_int(tensor, TFL_TENSOR__EXTERNAL_BUFFER),
               .index = (int)index,
               .dtype = is_handle ? DTYPE_UNKNOWN : dtype_from_tflite(type),
               .rank = checked_rank(field_count(tensor, TFL_TENSOR__SHAPE)),
               .scale_count = scale_count(tensor),
               .message = tensor};
  for (int axis = 0; axis < slot.rank; axis++) slot.dims[axis] = get_int_at(tensor, TFL_TENSOR__SHAPE, axis);
  return slot;
}

static Slot slot_at(const Site *site, int side, int index) {
  bool exists = index < field_count(site->message, side);
  return tensor_slot(site->file, site->subgraph, exists ? get_int_at(site->message, side, index) : ABSENT_TENSOR);
}

int site_input_count(const Site *site) { return field_count(site->message, TFL_OPERATOR__INPUTS); }
Slot site_result(const Site *site) { return slot_at(site, TFL_OPERATOR__OUTPUTS, 0); }

Slot site_input(const Site *site, int index) {
  Slot slot = slot_at(site, TFL_OPERATOR__INPUTS, index);
  slot.is_constant |= slot.exists && site->is_weight && site->is_weight[slot.index];
  return slot;
}

Slot site_data(const Site *site) {
  switch (site->builtin) {
  case BUILTIN(TRANSPOSE_CONV): return site_input(site, 2);
  case BUILTIN(EMBEDDING_LOOKUP):
  case BUILTIN(FILL):
  case BUILTIN(SELECT):
  case BUILTIN(SELECT_V2):
  case BUILTIN(SPLIT): return site_input(site, 1);
  default: return site_input(site, 0);
  }
}

// The elements of a constant of up to `limit`, aligned; else a tensor without data.
static Tensor small_constant(const Site *site, int index, unsigned types, size_t limit) {
  Slot slot = site_input(site, index);
  const Field *data = slot.exists ? data_of(site->file, slot.message) : NULL;
  if (!data || !dtype_in(slot.dtype, types)) return (Tensor){0};
  const Payload *payload = data->payload;
  Slice bytes =
      payload ? (Slice){.size = payload->size} : buffer_bytes(site->file, get_int(slot.message, TFL_TENSOR__BUFFER));
  size_t count = bytes.size / (size_t)dtype_size(slot.dtype);
  if (count == 0 || count > limit) return (Tensor){0};
  if (payload) bytes.data = payload->produce(site->arena, payload->source);
  return (Tensor){slot.dtype, 1, {(int64_t)count}, arena_copy(site->arena, bytes.data, bytes.size)};
}

int site_integers(const Site *site, int index, int64_t numbers[2 * MAX_RANK]) {
  Tensor tensor = small_constant(site, index, INDEX_TYPES, (size_t)2 * MAX_RANK);
  for (int i = 0; i < tensor.dims[0]; i++) numbers[i] = tensor_integer(&tensor, i);
  return (int)tensor.dims[0];
}

bool site_number(const Site *site, int index, float *number) {
  Tensor tensor = small_constant(site, index, REAL, 1);
  if (tensor.data) *number = (float)tensor_real(&tensor, 0);
  return tensor.data;
}

bool site_is_hybrid(const Site *site) {
  int weight = 1;
  switch (site->builtin) {
  case BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM): weight = 2; break; // the input gate may be left out
  case BUILTIN(BATCH_MATMUL):
  case BUILTIN(CONV_2D):
  case BUILTIN(DEPTHWISE_CONV_2D):
  case BUILTIN(FULLY_CONNECTED):
  case BUILTIN(SVDF):
  case BUILTIN(TRANSPOSE_CONV): break;
  default: return false;
  }
  return site_data(site).dtype == DTYPE_FLOAT32 && dtype_in(site_input(site, weight).dtype, INTEGERS | SMALL_INTEGERS);
}

int64_t slot_size(const Slot *slot, int from_back) {
  return from_back < slot->rank ? slot->dims[slot->rank - 1 - from_back] : 1;
}

double slot_elements(const Slot *slot) {
  double count = 1;
  for (int axis = 0; axis < slot->rank; axis++) count *= (double)slot->dims[axis];
  return count;
}

bool slots_have_one_shape(const Slot *a, const Slot *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

bool is_port(const Site *site, int side, const Slot *slot) {
  for (int i = 0; i < field_count(site->subgraph, side); i++) {
    if (get_int_at(site->subgraph, side, i) == slot->index) return true;
  }
  return false;
}
