// FlexBuffers as the flatbuffers package writes them, whole and damaged.
#include "harness.h"

#include "wire/flexbuffers.h"

// {count: -300, scale: 0.5, flag: true, name: "relu", sizes: typed [1, 2, 70000], pair: fixed [1.5, 2.5],
//  far: indirect 2^40, mixed: [1, "a"]}
static const unsigned char sample[] = {
    99,  111, 117, 110, 116, 0,   115, 99,  97,  108, 101, 0,   102, 108, 97,  103, 0,   110, 97, 109, 101, 0,  4,
    114, 101, 108, 117, 0,   115, 105, 122, 101, 115, 0,   0,   0,   3,   0,   0,   0,   1,   0,  0,   0,   2,  0,
    0,   0,   112, 17,  1,   0,   112, 97,  105, 114, 0,   0,   0,   0,   0,   0,   192, 63,  0,  0,   32,  64, 102,
    97,  114, 0,   0,   0,   0,   0,   0,   1,   0,   0,   109, 105, 120, 101, 100, 0,   1,   97, 0,   2,   1,  4,
    4,   20,  8,   95,  28,  85,  18,  82,  48,  95,  74,  0,   9,   0,   0,   0,   1,   0,   0,  0,   8,   0,  0,
    0,   212, 254, 255, 255, 48,  0,   0,   0,   1,   0,   0,   0,   38,  0,   0,   0,   109, 0,  0,   0,   76, 0,
    0,   0,   0,   0,   0,   63,  104, 0,   0,   0,   6,   27,  106, 40,  20,  74,  14,  46,  40, 38,  1};

static void print_value(Buffer *text, Flex value, int depth) {
  require(depth < 4, "too deep");
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_VECTOR || kind == FLEX_MAP) {
    buffer_print(text, "[ ");
    for (int i = 0; i < flex_count(value); i++) {
      if (kind == FLEX_MAP) buffer_print(text, "%s=", slice_to_text(text->arena, flex_key_at(value, i)));
      print_value(text, flex_at(value, i), depth + 1);
    }
    buffer_print(text, "] ");
  } else if (kind == FLEX_TEXT || kind == FLEX_BLOB) {
    buffer_print(text, "%s ", slice_to_text(text->arena, flex_bytes(value)));
  } else {
    buffer_print(text, "%.13g ", flex_real(value, 0));
  }
}

static void every_kind_of_value_is_read(Arena *arena) {
  Flex root = flex_root(SLICE_OF(sample));
  Buffer text = {.arena = arena};
  print_value(&text, root, 0);
  assert_string_equal(text.data, "[ count=-300 far=1099511627776 flag=1 mixed=[ 1 a ] name=relu pair=[ 1.5 2.5 ] "
                                 "scale=0.5 sizes=[ 1 2 70000 ] ] ");
  assert_int_equal(flex_int(flex_get(root, "count"), 7), -300);
  assert_int_equal(flex_int(flex_get(root, "absent"), 7), 7);
  assert_int_equal(flex_int(flex_get(flex_root((Slice){0}), "count"), 7), 7);
}

static void print_root(void *context) {
  Buffer *bytes = context;
  print_value(&(Buffer){.arena = bytes->arena}, flex_root((Slice){bytes->data, bytes->size}), 0);
}

static void damage_is_read_or_refused(Arena *arena) {
  int refusals = 0;
  for (size_t bit = 0; bit < 8 * sizeof sample; bit++) {
    Buffer bytes = {arena, arena_copy(arena, sample, sizeof sample), sizeof sample};
    bytes.data[bit / 8] = (char)(bytes.data[bit / 8] ^ 1 << bit % 8);
    refusals += attempt_in(arena, print_root, &bytes) != NULL;
  }
  assert_true(refusals > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {ARENA_TEST(every_kind_of_value_is_read), ARENA_TEST(damage_is_read_or_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
