// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into blocks. A dense
// level has every position; a compressed one lists the positions under each node of the level above.
#include "base/numbers.h"
#include "formats/tflite/encodings.h"

enum { MAX_LEVELS = 2 * MAX_RANK };

// Of int32, uint16 or bytes.
typedef struct {
  const char *items;
  int64_t count;
  int item_size;
} Indices;

typedef struct {
  int64_t size, stride; // of its positions, in the dense tensor
  bool is_compressed;
  Indices starts; // for each node above, its first item in `positions`
  Indices positions;
} SparseLevel;

typedef struct {
  StoredTensor stored;
  int level_count;
  SparseLevel levels[MAX_LEVELS];
} Sparse;

// The table has one field.
static Indices indices_in(const Message *table) {
  require(table, "a compressed level has no indices");
  if (table->type == TFL_UINT8_VECTOR) {
    Slice bytes = get_bytes(table, TFL_UINT8_VECTOR__VALUES);
    return (Indices){bytes.data, (int64_t)bytes.size, 1};
  }
  int field = table->type + 1;
  return (Indices){message_field(table, field)->items, field_count(table, field), kind_size(table->schema[field].kind)};
}

static inline int64_t index_at(Indices indices, int64_t place) {
  const char *item = indices.items + place * indices.item_size;
  if (indices.item_size == 1) return (uint8_t)*item;
  if (indices.item_size == sizeof(uint16_t)) return *(uint16_t *)memcpy(&(uint16_t){0}, item, sizeof(uint16_t));
  return *(int32_t *)memcpy(&(int32_t){0}, item, sizeof(int32_t));
}

// Takes the number of nodes above the level, and returns the number of its own.
static int64_t read_level(const Message *message, SparseLevel *level, int64_t nodes) {
  if (get_int(message, TFL_DIMENSION_METADATA__FORMAT) == TFL_DIMENSION_TYPE__DENSE) {
    require_size(dim_of(get_int(message, TFL_DIMENSION_METADATA__DENSE_SIZE)), dim_of(level->size), "a dense level");
    return checked_multiply(nodes, level->size);
  }
  level->is_compressed = true;
  level->starts = indices_in(get_message(message, TFL_DIMENSION_METADATA__ARRAY_SEGMENTS));
  level->positions = indices_in(get_message(message, TFL_DIMENSION_METADATA__ARRAY_INDICES));
  require(level->starts.count > nodes, "a compressed level has %lld segments for %lld rows",
          (long long)level->starts.count - 1, (long long)nodes);
  int64_t end = 0;
  for (int64_t i = 0; i <= nodes; i++) {
    int64_t start = index_at(level->starts, i);
    require(start >= end && start <= level->positions.count,
            "the segments of a compressed level are out of order or out of range");
    end = start;
  }
  for (int64_t i = 0; i < end; i++) {
    int64_t position = index_at(level->positions, i);
    require(position >= 0 && position < level->size, "a compressed level has the index %lld, of %lld",
            (long long)position, (long long)level->size);
  }
  return end;
}

// The order names the tensor's axes, and after them the axes within a block, as the block map lists those.
static void measure_levels(const Message *parameters, const Tensor *dense, Sparse *sparse) {
  int rank = dense->rank;
  int count = sparse->level_count = field_count(parameters, TFL_SPARSITY_PARAMETERS__TRAVERSAL_ORDER);
  require(count <= MAX_LEVELS && count == rank + field_count(parameters, TFL_SPARSITY_PARAMETERS__BLOCK_MAP),
          "its traversal order does not list each axis and each block");
  int level_of[MAX_LEVELS];
  uint32_t seen = 0;
  for (int i = 0; i < count; i++) {
    int64_t axis = get_int_at(parameters, TFL_SPARSITY_PARAMETERS__TRAVERSAL_ORDER, i);
    require(axis >= 0 && axis < count && !(seen >> axis & 1), "its traversal order is not a permutation");
    seen |= 1U << axis;
    level_of[axis] = i;
    if (axis < rank) sparse->levels[i] = (SparseLevel){dense->dims[axis], tensor_stride(dense, (int)axis)};
  }
  for (int block = rank; block < count; block++) {
    int axis = checked_axis(get_int_at(parameters, TFL_SPARSITY_PARAMETERS__BLOCK_MAP, block - rank), rank);
    const Message *level = get_message_at(parameters, TFL_SPARSITY_PARAMETERS__DIM_METADATA, level_of[block]);
    int64_t size = get_int(level, TFL_DIMENSION_METADATA__DENSE_SIZE);
    SparseLevel *outer = &sparse->levels[level_of[axis]];
    require(size > 0 && outer->size % size == 0, "its blocks of %lld do not divide axis %d", (long long)size, axis);
    sparse->levels[level_of[block]] = (SparseLevel){size, outer->stride};
    *outer = (SparseLevel){outer->size / size, outer->stride * size};
  }
}

static void place_values(const Sparse *sparse, int depth, int64_t node, int64_t offset, const Tensor *dense) {
  if (depth == sparse->level_count) {
    size_t size = (size_t)dtype_size(dense->dtype);
    memcpy(tensor_element(dense, offset), sparse->stored.bytes.data + (size_t)node * size, size);
    return;
  }
  const SparseLevel *level = &sparse->levels[depth];
  int64_t first = level->is_compressed ? index_at(level->starts, node) : node * level->size;
  int64_t end = level->is_compressed ? index_at(level->starts, node + 1) : first + level->size;
  for (int64_t child = first; child < end; child++) {
    int64_t position = level->is_compressed ? index_at(level->positions, child) : child - first;
    place_values(sparse, depth + 1, child, offset + position * level->stride, dense);
  }
}

// What is not stored is zero bits, whatever the zero point.
static void densify(const void *sparse, const Tensor *dense) {
  memset(dense->data, 0, tensor_bytes(dense));
  if (tensor_count(dense)) place_values(sparse, 0, 0, 0, dense);
}

Value *sparse_constant(Arena *arena, const Type *type, StoredTensor stored) {
  require(dtype_in(type->dtype, PLAIN_TYPES), "%s cannot be sparse", dtype_name(type->dtype));
  const Message *parameters = get_message(stored.tensor, TFL_TENSOR__SPARSITY);
  Sparse *sparse = NEW(arena, Sparse);
  sparse->stored = stored;
  Tensor dense = tensor_view(type, NULL);
  measure_levels(parameters, &dense, sparse);
  int64_t nodes = 1;
  for (int i = 0; i < sparse->level_count; i++) {
    const Message *level = get_message_at(parameters, TFL_SPARSITY_PARAMETERS__DIM_METADATA, i);
    nodes = read_level(level, &sparse->levels[i], nodes);
  }
  int64_t stored_count = (int64_t)stored.bytes.size / dtype_size(type->dtype);
  require(nodes <= stored_count, "its indices are for %lld values, but it has %lld", (long long)nodes,
          (long long)stored_count);
  return constant_decoded(arena, type, (Decoder){densify, sparse});
}

const StoredTensor *sparse_source(const Value *constant) {
  const Decoder *decoder = constant->decoder;
  return decoder && decoder->decode == densify ? &((const Sparse *)decoder->source)->stored : NULL;
}
