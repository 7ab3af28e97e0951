// Faults planted in the "written" model are caught and traced to their node, and harmless differences are not.
#include "harness.h"

#include "formats/format.h"
#include "jobs/verify.h"

typedef struct {
  Arena *arena;
  const char *texts[2];
  Agreement agreement;
} Pair;

static void verify_pair(void *context) {
  Pair *pair = context;
  const Entry *entries[2];
  for (int i = 0; i < 2; i++) {
    const char *text = format_text(pair->arena, "nfir\nentry main %s", pair->texts[i]);
    entries[i] = read_model(pair->arena, &(Source){"test", slice_of_text(text)})->entries.at;
  }
  pair->agreement = verify_entry(pair->arena, entries[0], entries[1], &(Verification){.notes = &(Texts){0}});
}

// "verified", or the doubt, or the mismatch. The written model is the source with `old` replaced by `new`.
static const char *verdict(Arena *arena, const char *source, const char *old, const char *new) {
  const char *place = strstr(source, old);
  require(place, "the source has no '%s'", old);
  const char *written = format_text(arena, "%.*s%s%s", (int)(place - source), source, new, place + strlen(old));
  Pair pair = {arena, {source, written}};
  Failure *failure = attempt(verify_pair, &pair);
  if (!failure) return pair.agreement.doubt ? pair.agreement.doubt : "verified";
  const char *text =
      format_text(arena, "%s%s", failure->kind == FAILURE_MISMATCH ? "mismatch: " : "", failure->message);
  failure_free(failure);
  return text;
}

static const char network[] =
    "(%x: float32[1,2,6,6]) {"
    "  %first = TANH(%x)"
    "  %conv = CONV(%first, float32[2,2,1,2][1,-2,3,4,5,6,-7,8]) strides=[2,2] pad_begin=[0,1]"
    "  %pool = MAX_POOL(%conv) kernel=[2,2]"
    "  %other = SUB(%pool, float32[2,1,1][10,20])"
    "  return (%pool, %other)"
    "} output a output b";

static void equal_models_are_verified(Arena *arena) {
  assert_string_equal(verdict(arena, network, "TANH", "TANH"), "verified");
}

static void planted_faults_are_traced(Arena *arena) {
  static const char *const faults[][3] = {
      {"pad_begin", "pad_end", "diverge is node 'conv' (CONV)"},
      {"[1,-2,3,4,5,6,-7,8]", "[1,-2,5,6,3,4,-7,8]", "diverge is node 'conv' (CONV)"},
      {"MAX_POOL", "AVERAGE_POOL", "diverge is node 'pool' (MAX_POOL)"},
      {"%pool, float32[2,1,1][10,20]", "float32[2,1,1][10,20], %pool", "diverge is node 'other' (SUB)"},
      {"(%pool, %other)", "(%other, %pool)", "mismatch: the written model gives other numbers: the output 'a'"},
      {"output a output b", "output b output a", "mismatch: the output 'a'"},
      {"kernel=[2,2]", "kernel=[2,1]", "mismatch: the output 'a'"},
  };
  for (int i = 0; i < COUNT_OF(faults); i++) {
    const char *text = verdict(arena, network, faults[i][0], faults[i][1]);
    assert_contains(text, faults[i][2]);
  }
}

static void a_wrong_zero_point_is_caught(Arena *arena) {
  const char *text = verdict(arena,
                             "(%x: float32[40]) { %codes = QUANTIZE(%x) dtype=int8<-1,[0.02][3]>"
                             "  %plain = RETYPE(%codes) dtype=int8 return (%plain) } output y",
                             "[3]", "[5]");
  assert_contains(text, "diverge is node 'codes' (QUANTIZE)");
}

static void a_fault_at_the_second_size_is_caught(Arena *arena) {
  const char *text =
      verdict(arena, "(%x: float32[batch,4]) { %y = RESHAPE(%x, int64[2][-1,4]) %z = NEG(%y) return (%z) } output z",
              "[-1,4]", "[1,4]");
  assert_contains(text, "mismatch: the model runs, but the written file does not");
}

static void a_fault_in_the_second_call_is_caught(Arena *arena) {
  const char *text = verdict(arena,
                             "(%x: float32[3], %kept: float32[3]) { %sum = ADD(%x, %kept) return (%sum, %sum) }"
                             "output y state float32[3][0,0,0]",
                             "(%sum, %sum)", "(%sum, %kept)");
  assert_contains(text, "mismatch");
}

static void a_fault_in_either_branch_is_caught(Arena *arena) {
  static const char model[] = "(%rate: int64[], %x: float32[5]) { %is_high = EQUAL(%rate, int64[][16000])"
                              "  %y = IF(%is_high, %x) (%a: float32[5]) { %b = SIN(%a) return (%b) }"
                              "                        (%a: float32[5]) { %b = COS(%a) return (%b) }"
                              "  return (%y) } output y";
  assert_contains(verdict(arena, model, "SIN", "TANH"), "diverge is node 'y' (IF)");
  assert_contains(verdict(arena, model, "COS", "TANH"), "diverge is node 'y' (IF)");
}

static void small_scores_are_not_hidden_by_large_boxes(Arena *arena) {
  const char *text = verdict(arena, "(%x: float32[50,2]) { %y = MUL(%x, float32[2][640,1]) return (%y) } output y",
                             "640,1", "640,1.01");
  assert_contains(text, "mismatch");
}

static void outputs_that_say_nothing_are_inconclusive(Arena *arena) {
  static const char model[] =
      "(%x: float32[9]) { %zero = SUB(%x, %x) %y = MUL(%zero, float32[][1]) return (%y) } output y";
  assert_contains(verdict(arena, model, "MUL", "MUL"), "inconclusive");
  static const char nan[] = "(%x: float32[9]) { %zero = SUB(%x, %x) %y = DIV(%zero, %zero) return (%y) } output y";
  assert_contains(verdict(arena, nan, "DIV", "DIV"), "inconclusive");
}

// Each pair of columns is within one rounding error, and the two models round it differently.
static void near_ties_raise_no_alarm(Arena *arena) {
  static const char model[] = "(%x: float32[300,1]) { %scores = MUL(%x, float32[3][1,1.0000001,0.5])"
                              "  %best = ARG_MAX(%scores) axis=1 dtype=int64 return (%best) } output best";
  assert_string_equal(verdict(arena, model, "1,1.0000001", "1.0000001,1"), "verified");
  assert_contains(verdict(arena, model, "ARG_MAX", "ARG_MIN"), "diverge is node 'best' (ARG_MAX)");
}

static void an_endless_loop_is_inconclusive(Arena *arena) {
  static const char model[] = "(%x: float32[2]) { %y = WHILE(%x) (%a: float32[2]) { return (bool[][1]) }"
                              "  (%a: float32[2]) { %b = NEG(%a) return (%b) } return (%y) } output y";
  assert_contains(verdict(arena, model, "NEG", "NEG"), "the loop has not ended");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ARENA_TEST(equal_models_are_verified),
      ARENA_TEST(planted_faults_are_traced),
      ARENA_TEST(a_wrong_zero_point_is_caught),
      ARENA_TEST(a_fault_at_the_second_size_is_caught),
      ARENA_TEST(a_fault_in_the_second_call_is_caught),
      ARENA_TEST(a_fault_in_either_branch_is_caught),
      ARENA_TEST(small_scores_are_not_hidden_by_large_boxes),
      ARENA_TEST(outputs_that_say_nothing_are_inconclusive),
      ARENA_TEST(near_ties_raise_no_alarm),
      ARENA_TEST(an_endless_loop_is_inconclusive),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
