// Sparse tensors. They become lazy constants, which take memory only while they are used.
#include "formats/onnx/reader.h"

// Each value's position among all the elements. The file gives either that, or its coordinates.
static Value *flat_positions(Arena *arena, const Value *indices, const Type *dense, int64_t count) {
  const int64_t *numbers = constant_integers(arena, indices);
  bool has_coordinates = indices->type.rank == 2;
  int width = has_coordinates ? dense->rank : 1;
  require(numbers && indices->type.rank >= 1 && dim_is(indices->type.dims[0], count) &&
              type_count(&indices->type) == count * width,
          "its indices are %s, which does not fit %lld values", type_text(arena, &indices->type), (long long)count);
  int64_t *positions = NEW_ARRAY(arena, int64_t, count);
  for (int64_t i = 0; i < count; i++) {
    for (int axis = 0; axis < width; axis++) {
      int64_t index = numbers[i * width + axis];
      int64_t size = has_coordinates ? dense->dims[axis].constant : type_count(dense);
      require(index >= 0 && index < size, "the index %lld is outside %s", (long long)index, type_text(arena, dense));
      positions[i] = positions[i] * size + index;
    }
  }
  return constant_view(arena, &(Type){DTYPE_INT64, 2, .dims = {dim_of(count), dim_of(1)}}, positions);
}

Value *read_sparse_tensor(Reader *reader, const Message *tensor) {
  Arena *arena = reader->arena;
  Value *values = read_tensor(reader, get_message(tensor, ONNX_SPARSE_TENSOR__VALUES));
  require(values->type.rank == 1, "its values are %s, not a vector", type_text(arena, &values->type));
  Type dense = {values->type.dtype};
  int64_t sizes[MAX_RANK];
  for (int axis = 0; axis < field_count(tensor, ONNX_SPARSE_TENSOR__DIMS); axis++) {
    type_append(&dense, dim_of(get_int_at(tensor, ONNX_SPARSE_TENSOR__DIMS, axis)));
    sizes[axis] = dense.dims[axis].constant;
  }
  Builder *builder = folding_builder(arena);
  Value *zero = constant_copy(arena, &(Type){dense.dtype}, (const int64_t[2]){0});
  Value *flat = expand(builder, zero, INTEGERS_OF(builder, type_count(&dense)));
  if (type_count(&values->type)) {
    Value *indices = read_tensor(reader, get_message(tensor, ONNX_SPARSE_TENSOR__INDICES));
    Value *positions = flat_positions(arena, indices, &dense, type_count(&values->type));
    flat = build(builder, OP_SCATTER_ND, NULL, VALUES(flat, positions, values));
  }
  return reshape(builder, flat, integer_vector(builder, dense.rank, sizes));
}
