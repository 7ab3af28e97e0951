// Replays what the fuzzer has found. The sanitizers are the judges, and so is judge_message().
#include "../c/harness.h"

#include "formats/coreml/coreml.h"
#include "fuzz.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"

// Core ML has no text form, so its cases are encoded here.
static Slice input_at(Arena *arena, const char *path) {
  Slice bytes = file_map(arena, path);
  if (!text_equals(file_extension(path), "coreml")) return bytes;
  return protobuf_encode(arena, protobuf_text_read(arena, coreml_schema, CML_MODEL, bytes));
}

// A case is a model, unless its name starts with that of a target and a dot.
static void regressions(Arena *arena) {
  Texts paths = list_folder(arena, "tests/fuzz/regressions");
  assert_true(paths.count > 0);
  for (int i = 0; i < paths.count; i++) {
    print_message("%s\n", paths.at[i]);
    const char *name = file_name(paths.at[i]);
    const FuzzTarget *parser = fuzz_target_named(slice_to_text(arena, (Slice){name, strcspn(name, ".")}));
    fuzz_run(parser ? parser : fuzz_target_named("every-job"), input_at(arena, paths.at[i]));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {ARENA_TEST(regressions)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
