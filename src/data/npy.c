#include "data/npy.h"

#include "base/numbers.h"
#include "data/unicode.h"
#include "ir/loop.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = sizeof MAGIC - 1, VERSION_SIZE = 2, HEADER_ALIGNMENT = 64, LONGEST_QUOTE = 32 };

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1",    [DTYPE_INT8] = "i1",      [DTYPE_UINT8] = "u1",       [DTYPE_INT16] = "i2",
    [DTYPE_UINT16] = "u2",  [DTYPE_INT32] = "i4",     [DTYPE_UINT32] = "u4",      [DTYPE_INT64] = "i8",
    [DTYPE_UINT64] = "u8",  [DTYPE_FLOAT16] = "f2",   [DTYPE_BFLOAT16] = "V2",    [DTYPE_FLOAT32] = "f4",
    [DTYPE_FLOAT64] = "f8", [DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

typedef struct {
  Type type;
  bool is_big_endian, is_column_major;
  int64_t string_width;
} Header;

bool is_npy(Slice file) { return slice_starts_with(file, MAGIC); }

static Slice take_bytes(Slice *rest, size_t size) {
  require(size <= rest->size, "the .npy file is truncated: %zu more bytes are needed", size - rest->size);
  Slice taken = {rest->data, size};
  *rest = (Slice){rest->data + size, rest->size - size};
  return taken;
}

// ---- The header, which is a Python dictionary

static _Noreturn void fail_as_malformed(void) { fail("the .npy header is malformed"); }

static void skip_spaces(Slice *rest) {
  while (slice_starts_with(*rest, " ")) take_bytes(rest, 1);
}

static bool accept(Slice *rest, const char *token) {
  skip_spaces(rest);
  bool is_there = slice_starts_with(*rest, token);
  if (is_there) take_bytes(rest, strlen(token));
  return is_there;
}

static void expect(Slice *rest, const char *token) {
  if (!accept(rest, token)) fail_as_malformed();
}

// Steps over the comma after an item, or leaves the closing bracket for the caller's loop.
static void end_item(Slice *rest, const char *closing) {
  if (!accept(rest, ",") && !slice_starts_with(*rest, closing)) fail_as_malformed();
}

static Slice take_string(Slice *rest) {
  const char *quote = accept(rest, "\"") ? "\"" : "'";
  if (*quote == '\'') expect(rest, quote);
  const char *end = memchr(rest->data, *quote, rest->size);
  if (!end) fail_as_malformed();
  Slice text = take_bytes(rest, (size_t)(end - rest->data));
  expect(rest, quote);
  return text;
}

static bool starts_with_digit(Slice text) { return text.size && text.data[0] >= '0' && text.data[0] <= '9'; }

static int64_t take_size(Slice *rest) {
  if (!starts_with_digit(*rest)) fail_as_malformed();
  int64_t size = 0;
  while (starts_with_digit(*rest)) size = checked_add(checked_multiply(size, 10), take_bytes(rest, 1).data[0] - '0');
  accept(rest, "L"); // Python 2 marked long integers
  return size;
}

static void parse_element_type(Slice *rest, Header *header) {
  require(!accept(rest, "["), "arrays of records are not supported");
  Slice whole = take_string(rest);
  Slice code = whole;
  header->is_big_endian = accept(&code, ">");
  if (!header->is_big_endian && !accept(&code, "<") && !accept(&code, "|")) accept(&code, "=");
  if (accept(&code, "U")) {
    header->type.dtype = DTYPE_STRING;
    header->string_width = max64(take_size(&code), 1);
  }
  for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
    if (type_codes[dtype] && slice_is(code, type_codes[dtype])) header->type.dtype = dtype;
  }
  require(header->type.dtype != DTYPE_UNKNOWN,
          "the NumPy type '%.*s' is not supported: only booleans, numbers of up to 64 bits and Unicode strings are",
          (int)min64((int64_t)whole.size, LONGEST_QUOTE), whole.data);
}

static void parse_order(Slice *rest, Header *header) {
  header->is_column_major = accept(rest, "True");
  if (!header->is_column_major) expect(rest, "False");
}

static void parse_shape(Slice *rest, Header *header) {
  expect(rest, "(");
  while (!accept(rest, ")")) {
    type_append(&header->type, dim_of(take_size(rest)));
    end_item(rest, ")");
  }
}

static const struct {
  const char *key;
  void (*parse)(Slice *rest, Header *header);
} fields[] = {{"descr", parse_element_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static int find_field(Slice key) {
  for (int i = 0; i < COUNT_OF(fields); i++) {
    if (slice_is(key, fields[i].key)) return i;
  }
  fail_as_malformed();
}

static Header parse_header(Slice rest) {
  Header header = {0};
  bool seen[COUNT_OF(fields)] = {0};
  expect(&rest, "{");
  while (!accept(&rest, "}")) {
    int field = find_field(take_string(&rest));
    require(!seen[field], "the .npy header has '%s' twice", fields[field].key);
    seen[field] = true;
    expect(&rest, ":");
    fields[field].parse(&rest, &header);
    end_item(&rest, "}");
  }
  for (int i = 0; i < COUNT_OF(fields); i++) require(seen[i], "the .npy header has no '%s'", fields[i].key);
  return header;
}

static Header take_header(Slice *rest) {
  require(is_npy(*rest), "it is not an .npy file");
  take_bytes(rest, MAGIC_SIZE);
  const uint8_t *version = (const uint8_t *)take_bytes(rest, VERSION_SIZE).data;
  require(version[0] >= 1 && version[0] <= 3 && version[1] == 0, "version %d.%d of the .npy format is not supported",
          version[0], version[1]);
  Slice stored_length = take_bytes(rest, version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  uint32_t length = 0;
  memcpy(&length, stored_length.data, stored_length.size);
  return parse_header(take_bytes(rest, length));
}

// ---- The elements

static Tensor with_bytes_swapped(Arena *arena, const Tensor *tensor) {
  Tensor swapped = tensor_copy(arena, tensor);
  int size = dtype_size(tensor->dtype);
  int64_t count = tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    const char *from = tensor_element(tensor, i);
    char *to = tensor_element(&swapped, i);
    for (int byte = 0; byte < size; byte++) to[byte] = from[size - 1 - byte];
  }
  return swapped;
}

static Tensor from_column_major(Arena *arena, const Tensor *tensor) {
  Tensor stored = *tensor;
  Axes reversal = {0};
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    stored.dims[reversal.count] = tensor->dims[axis];
    axes_append(&reversal, axis);
  }
  Tensor result = *tensor;
  result.data = arena_buffer(arena, tensor_bytes(tensor));
  tensor_permute_into(&stored, reversal, result.data);
  return result;
}

Tensor npy_outline(Slice start, size_t file_size) {
  Slice rest = start;
  Header header = take_header(&rest);
  bool is_plain = dtype_in(header.type.dtype, NUMBERS) && !header.is_big_endian && !header.is_column_major;
  bool is_whole = is_plain && (size_t)type_bytes(&header.type) == file_size - (start.size - rest.size);
  return is_whole ? tensor_view(&header.type, NULL) : (Tensor){0};
}

Tensor npy_read(Arena *arena, Slice file) {
  Header header = take_header(&file);
  int64_t item_size =
      header.string_width ? checked_multiply(header.string_width, sizeof(uint32_t)) : dtype_size(header.type.dtype);
  Tensor tensor =
      tensor_view(&header.type, take_bytes(&file, (size_t)checked_multiply(type_count(&header.type), item_size)).data);
  require(file.size == 0, "the .npy file has %zu bytes after its array", file.size);

  if (header.string_width) {
    tensor = strings_from_code_points(arena, &header.type, tensor.data, header.string_width, header.is_big_endian);
    header.is_big_endian = false;
  }
  if (!dtype_is_aligned(tensor.dtype, tensor.data)) tensor = tensor_copy(arena, &tensor);
  require(!header.is_big_endian || dtype_in(tensor.dtype, PLAIN_TYPES), "big-endian %s is not supported",
          dtype_name(tensor.dtype));
  if (header.is_big_endian) tensor = with_bytes_swapped(arena, &tensor);
  if (header.is_column_major) tensor = from_column_major(arena, &tensor);
  // Kernels rely on true being 1.
  return tensor.dtype == DTYPE_BOOL ? tensor_converted(arena, &tensor, DTYPE_BOOL) : tensor;
}

static Slice format_header(Arena *arena, const Tensor *tensor, const char *type_code) {

  Buffer fields_text = {.arena = arena};
  buffer_print(&fields_text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               dtype_size(tensor->dtype) == 1 ? '|' : '<', type_code);
  for (int i = 0; i < tensor->rank; i++) buffer_print(&fields_text, "%lld,", (long long)tensor->dims[i]);
  buffer_print(&fields_text, ")}");

  int64_t start = MAGIC_SIZE + VERSION_SIZE + sizeof(uint16_t);
  uint16_t length = (uint16_t)(round_up(start + (int64_t)fields_text.size + 1, HEADER_ALIGNMENT) - start);
  Buffer header = {.arena = arena};
  buffer_append(&header, MAGIC "\1\0", MAGIC_SIZE + VERSION_SIZE);
  buffer_append(&header, &length, sizeof length);
  buffer_print(&header, "%-*s\n", length - 1, fields_text.data);
  return (Slice){header.data, header.size};
}

NpyParts npy_parts(Arena *arena, const Tensor *tensor) {
  if (tensor->dtype == DTYPE_STRING) {
    int64_t width = 0;
    Slice points = strings_to_code_points(arena, tensor, &width);
    return (NpyParts){format_header(arena, tensor, format_text(arena, "U%lld", (long long)width)), points};
  }
  require(tensor->dtype != DTYPE_TENSOR, "an .npy file cannot hold a sequence, an optional or a map");
  Tensor stored = *tensor;
  if (!type_codes[stored.dtype])
    stored = tensor_converted(arena, tensor, dtype_in(stored.dtype, SMALL_FLOATS) ? DTYPE_FLOAT32 : DTYPE_INT8);
  return (NpyParts){format_header(arena, &stored, type_codes[stored.dtype]), {stored.data, tensor_bytes(&stored)}};
}
