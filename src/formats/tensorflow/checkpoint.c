#include "formats/tensorflow/checkpoint.h"

#include <limits.h>
#include <stdlib.h>

#include "formats/tensorflow/table.h"
#include "ir/loop.h"
#include "ops/slabs.h"
#include "wire/protobuf.h"

#define INDEX_PATH "variables/variables.index"
#define SHARD_PATH "variables/variables.data-%05lld-of-%05lld"

enum { WHOLE_AXIS = -1 }; // as the length of a slice

struct Checkpoint {
  Arena *arena;
  const Source *source;
  const Checksummer *checksummer;
  int64_t shard_count;
  Map entries; // from a key to an encoded BundleEntryProto
  Map values;  // from a key
};

// ---- The index

static const Message *find_row(const Checkpoint *checkpoint, Slice key, int type) {
  const Slice *bytes = map_get(&checkpoint->entries, key);
  return bytes ? protobuf_read(checkpoint->arena, tf_schema, type, *bytes) : NULL;
}

Checkpoint *checkpoint_open(Arena *arena, const Source *source) {
  Checkpoint *checkpoint = NEW(arena, Checkpoint);
  *checkpoint = (Checkpoint){arena, source, checksummer_new(arena), .values = {arena}};
  checkpoint->entries = table_read(arena, checkpoint->checksummer, side_file(checkpoint->source, INDEX_PATH));
  const Message *header = find_row(checkpoint, slice_of_text(""), TF_BUNDLE_HEADER);
  require(header, "the checkpoint's index has no header");
  require(get_int(header, TF_BUNDLE_HEADER__ENDIANNESS) == TF_BUNDLE_HEADER_ENDIANNESS__LITTLE,
          "the checkpoint was written on a big-endian machine");
  checkpoint->shard_count = get_int(header, TF_BUNDLE_HEADER__NUM_SHARDS);
  return checkpoint;
}

// ---- Tensors

// A string's length counts towards the checksum as four bytes, or as eight if it needs them.
static uint32_t checksum_with_length(const Checksummer *checksummer, uint32_t earlier, uint64_t length) {
  return checksum_of(checksummer, earlier, (Slice){(const char *)&length, length <= UINT32_MAX ? 4 : 8});
}

// Strings are stored as all their lengths, a checksum of those, and then all their bytes. Returns the whole checksum.
static uint32_t split_strings(const Checksummer *checksummer, Slice bytes, Slice *strings, int64_t count) {
  uint32_t checksum = 0;
  bool is_whole = true;
  for (int64_t i = 0; i < count; i++) {
    uint64_t length = 0;
    is_whole &= take_varint(&bytes, &length);
    strings[i].size = length;
    checksum = checksum_with_length(checksummer, checksum, length);
  }
  checksum = checksum_of(checksummer, checksum, bytes);
  is_whole &= take_slice(&bytes, sizeof checksum, &(Slice){0});
  for (int64_t i = 0; i < count; i++) is_whole &= take_slice(&bytes, strings[i].size, &strings[i]);
  require(is_whole, "the checkpoint is damaged: strings run past their end");
  return checksum;
}

static Type entry_type(Arena *arena, const Message *entry) {
  DType dtype = dtype_from_tf(get_int(entry, TF_BUNDLE_ENTRY__DTYPE));
  const Message *shape = get_message(entry, TF_BUNDLE_ENTRY__SHAPE);
  Type type = shape ? type_from_tf_shape(arena, dtype, shape) : (Type){dtype};
  require(type_is_static(&type), "the checkpoint is damaged: a tensor has no fixed shape");
  return type;
}

static Tensor read_stored(Checkpoint *checkpoint, const Message *entry, Slice key) {
  Arena *arena = checkpoint->arena;
  Type type = entry_type(arena, entry);
  const char *shard = format_text(arena, SHARD_PATH, (long long)get_int(entry, TF_BUNDLE_ENTRY__SHARD_ID),
                                  (long long)checkpoint->shard_count);
  Slice rest = side_file(checkpoint->source, shard);
  Slice bytes = {0};
  require(take_slice(&rest, (uint64_t)get_int(entry, TF_BUNDLE_ENTRY__OFFSET), &bytes) &&
              take_slice(&rest, (uint64_t)get_int(entry, TF_BUNDLE_ENTRY__SIZE), &bytes),
          "the checkpoint's file '%s' is truncated: it ends before '%.*s' does", shard, (int)key.size, key.data);
  bool is_text = type.dtype == DTYPE_STRING;
  require(is_text ? (size_t)type_count(&type) <= bytes.size : (size_t)type_bytes(&type) == bytes.size,
          "the checkpoint is damaged: '%.*s' is %s, but has %zu bytes", (int)key.size, key.data,
          type_text(arena, &type), bytes.size);
  Tensor tensor = is_text ? tensor_new(arena, &type) : tensor_view(&type, bytes.data);
  uint32_t checksum = is_text ? split_strings(checkpoint->checksummer, bytes, tensor.data, tensor_count(&tensor))
                              : checksum_of(checkpoint->checksummer, 0, bytes);
  require(checksum_matches(get_int(entry, TF_BUNDLE_ENTRY__CRC32C), checksum),
          "the checkpoint's file '%s' is damaged: the checksum of '%.*s' is wrong", shard, (int)key.size, key.data);
  return tensor;
}

// ---- Partitioned tensors: the entry lists boxes, each of which has an entry of its own.

typedef struct {
  int64_t starts[MAX_RANK], lengths[MAX_RANK];
} Box;

// Big-endian, in as few groups of seven bits as hold it and its sign, after a one for each byte.
static void append_ordered_number(Buffer *key, int64_t number) {
  int size = 1;
  while (size < 8 && (number < 0 ? ~number : number) >> (7 * size - 1)) size++;
  uint64_t bits = (uint64_t)number ^ ((1ULL << size) - 1) << 7 * size;
  for (int i = size - 1; i >= 0; i--) *buffer_extend(key, 1) = (char)(bits >> CHAR_BIT * i);
}

static Slice key_of_box(Arena *arena, Slice name, const Box *box, int rank) {
  Buffer key = {.arena = arena};
  buffer_extend(&key, 1);
  buffer_append(&key, name.data, name.size);
  buffer_append(&key, (const char[]){0, 1, rank > 0, (char)rank}, rank ? 4 : 3);
  for (int axis = 0; axis < rank; axis++) {
    append_ordered_number(&key, box->starts[axis]);
    append_ordered_number(&key, box->lengths[axis]);
  }
  return (Slice){key.data, key.size};
}

// Copies between a box of `whole` and a tensor of the box's shape.
static void copy_box(const Tensor *whole, const Tensor *part, const Box *box, bool into_whole) {
  int64_t first = 0;
  for (int axis = 0; axis < whole->rank; axis++) first += box->starts[axis] * tensor_stride(whole, axis);
  if (into_whole) {
    tensor_copy_box(part, whole, first, part, 0);
  } else {
    tensor_copy_box(part, part, 0, whole, first);
  }
}

static Type box_type(const Type *whole, const Box *box) {
  Type type = *whole;
  for (int axis = 0; axis < type.rank; axis++) {
    int64_t size = whole->dims[axis].constant;
    int64_t length = box->lengths[axis] == WHOLE_AXIS ? size : box->lengths[axis];
    require(length >= 0 && box->starts[axis] >= 0 && box->starts[axis] <= size - length,
            "a part of a variable lies outside it");
    type.dims[axis] = dim_of(length);
  }
  return type;
}

static Box stored_box(const Message *slice, int rank) {
  Box box = {0};
  for (int axis = 0; axis < rank; axis++) {
    const Message *extent = get_message_at(slice, TF_TENSOR_SLICE__EXTENT, axis);
    bool has_length = field_present(extent, TF_TENSOR_SLICE_EXTENT__LENGTH);
    box.starts[axis] = get_int(extent, TF_TENSOR_SLICE_EXTENT__START);
    box.lengths[axis] = has_length ? get_int(extent, TF_TENSOR_SLICE_EXTENT__LENGTH) : WHOLE_AXIS;
  }
  return box;
}

static Tensor assemble(Checkpoint *checkpoint, const Message *entry, Slice key) {
  Arena *arena = checkpoint->arena;
  Type type = entry_type(arena, entry);
  int count = field_count(entry, TF_BUNDLE_ENTRY__SLICES);
  Box *boxes = NEW_ARRAY(arena, Box, count);
  Tensor *parts = NEW_ARRAY(arena, Tensor, count);
  int64_t covered = 0;
  for (int i = 0; i < count && covered <= type_count(&type); i++) {
    boxes[i] = stored_box(get_message_at(entry, TF_BUNDLE_ENTRY__SLICES, i), type.rank);
    Type expected = box_type(&type, &boxes[i]);
    const Message *part = find_row(checkpoint, key_of_box(arena, key, &boxes[i], type.rank), TF_BUNDLE_ENTRY);
    require(part, "the checkpoint lacks a part of '%.*s'", (int)key.size, key.data);
    parts[i] = read_stored(checkpoint, part, key);
    Type stored = tensor_type(&parts[i]);
    require(stored.dtype == type.dtype && same_shape(&stored, &expected), "a part of '%.*s' is %s, not %s",
            (int)key.size, key.data, type_text(arena, &stored), type_text(arena, &expected));
    covered += tensor_count(&parts[i]);
  }
  require(covered == type_count(&type), "the parts of '%.*s' do not make it up", (int)key.size, key.data);
  Tensor whole = tensor_view(&type, arena_array(arena, (size_t)type_bytes(&type) + 1, 1));
  for (int i = 0; i < count; i++) copy_box(&whole, &parts[i], &boxes[i], true);
  return whole;
}

// The whole tensor's sizes, and then "start,length" or "-" for each axis, with colons between.
static Box parse_box(const char *text, int rank) {
  Box box = {0};
  const char *space = strrchr(text, ' ');
  char *at = (char *)(space ? space + 1 : text);
  for (int axis = 0; axis < rank; axis++) {
    bool is_whole = *at == '-';
    box.starts[axis] = is_whole ? 0 : strtoll(at, &at, 10);
    require(is_whole || *at == ',', "'%s' names no part of a variable of rank %d", text, rank);
    at++;
    box.lengths[axis] = is_whole ? WHOLE_AXIS : strtoll(at, &at, 10);
    at += *at == ':';
  }
  return box;
}

static Value *whole_value(Checkpoint *checkpoint, Slice key) {
  Value *value = map_get(&checkpoint->values, key);
  if (value) return value;
  const Message *entry = key.size ? find_row(checkpoint, key, TF_BUNDLE_ENTRY) : NULL;
  require(entry, "the checkpoint has no tensor called '%.*s'", (int)key.size, key.data);
  Tensor tensor = (field_present(entry, TF_BUNDLE_ENTRY__SLICES) ? assemble : read_stored)(checkpoint, entry, key);
  Type type = tensor_type(&tensor);
  value = constant_view(checkpoint->arena, &type, tensor.data);
  map_put(&checkpoint->values, key, value);
  return value;
}

Value *checkpoint_value(Checkpoint *checkpoint, Slice key, Slice part) {
  Arena *arena = checkpoint->arena;
  Value *value = whole_value(checkpoint, key);
  if (!part.size) return value;
  Box box = parse_box(slice_to_text(arena, part), value->type.rank);
  Type type = box_type(&value->type, &box);
  if (same_shape(&type, &value->type)) return value;
  Tensor whole = tensor_view(&value->type, value->data);
  Tensor result = tensor_new(arena, &type);
  copy_box(&whole, &result, &box, false);
  return constant_view(arena, &type, result.data);
}

// ---- Writing

// Returns the checksum.
static uint32_t write_numbers(Arena *scratch, const Checksummer *checksummer, const Value *constant,
                              OutputFile *shard) {
  uint32_t checksum = 0;
  for (size_t done = 0; done < (size_t)type_bytes(&constant->type); arena_clear(scratch)) {
    Slice part = constant_part(scratch, constant, done);
    output_write(shard, part.data, part.size);
    checksum = checksum_of(checksummer, checksum, part);
    done += part.size;
  }
  return checksum;
}

// Likewise.
static uint32_t write_tensor(Arena *scratch, const Checksummer *checksummer, const Value *constant, OutputFile *shard) {
  if (constant->type.dtype != DTYPE_STRING) return write_numbers(scratch, checksummer, constant, shard);
  const Slice *strings = constant_bytes(scratch, constant);
  int64_t count = type_count(&constant->type);
  Buffer bytes = {.arena = scratch};
  uint32_t checksum = 0;
  for (int64_t i = 0; i < count; i++) {
    append_varint(&bytes, strings[i].size);
    checksum = checksum_with_length(checksummer, checksum, strings[i].size);
  }
  size_t lengths_size = bytes.size;
  buffer_append(&bytes, &(uint32_t){masked_checksum(checksum)}, sizeof checksum);
  for (int64_t i = 0; i < count; i++) buffer_append(&bytes, strings[i].data, strings[i].size);
  output_write(shard, bytes.data, bytes.size);
  return checksum_of(checksummer, checksum, (Slice){bytes.data + lengths_size, bytes.size - lengths_size});
}

static int compare_keys(const void *left, const void *right) {
  return strcmp(((const SavedTensor *)left)->key, ((const SavedTensor *)right)->key);
}

void checkpoint_write(Arena *arena, SavedTensors tensors, OutputFile *main) {
  enum { ALIGNMENT = 64 }; // so that a reader can use the tensors where they lie
  const Checksummer *checksummer = checksummer_new(arena);
  OutputFile *shard = output_open_member(arena, main, format_text(arena, SHARD_PATH, 0LL, 1LL));
  SavedTensor *sorted = arena_copy(arena, tensors.at, (size_t)tensors.count * sizeof *sorted);
  qsort(sorted, (size_t)tensors.count, sizeof *sorted, compare_keys);

  TableRow *rows = NEW_ARRAY(arena, TableRow, tensors.count + 1);
  Message *header = message_new(arena, tf_schema, TF_BUNDLE_HEADER);
  put_int(header, TF_BUNDLE_HEADER__NUM_SHARDS, 1);
  put_int(put_new_message(header, TF_BUNDLE_HEADER__VERSION), TF_VERSION_DEF__PRODUCER, 1);
  rows[0] = (TableRow){slice_of_text(""), protobuf_encode(arena, header)};

  Arena *scratch = arena_new(arena);
  for (int i = 0; i < tensors.count; i++) {
    const Value *constant = sorted[i].constant;
    Message *entry = message_new(arena, tf_schema, TF_BUNDLE_ENTRY);
    output_write(shard, (const char[ALIGNMENT]){0}, -output_size(shard) % ALIGNMENT);
    int64_t offset = (int64_t)output_size(shard);
    put_int(entry, TF_BUNDLE_ENTRY__CRC32C, masked_checksum(write_tensor(scratch, checksummer, constant, shard)));
    put_int(entry, TF_BUNDLE_ENTRY__OFFSET, offset);
    put_int(entry, TF_BUNDLE_ENTRY__SIZE, (int64_t)output_size(shard) - offset);
    put_int(entry, TF_BUNDLE_ENTRY__DTYPE, dtype_to_tf(constant->type.dtype));
    put_tf_shape(put_new_message(entry, TF_BUNDLE_ENTRY__SHAPE), &constant->type);
    rows[i + 1] = (TableRow){slice_of_text(sorted[i].key), protobuf_encode(arena, entry)};
    arena_clear(scratch);
  }
  table_write(arena, checksummer, rows, tensors.count + 1, output_open_member(arena, main, INDEX_PATH));
}
