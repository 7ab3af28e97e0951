// Faults planted in written files are caught and traced to their node, and harmless differences are not.
#include "harness.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "jobs/convert/ports.h"
#include "jobs/verify/verify.h"

static const char *const formats[] = {"onnx", "tflite", "circle", "mlmodel", "mlpackage", "graphdef", "savedmodel"};

// The file that a faulty writer would make: that of the source, in the text form, with `old` replaced by `new`.
typedef struct {
  const char *source, *old, *new;
  const char *verdict; // a part of "verified", of the doubt, or of the mismatch
} Fault;

typedef struct {
  Arena *arena;
  const char *format;
  const char *texts[2];
  Agreement agreement;
} Pair;

static const Entry *read_entry(Arena *arena, const Source *source) { return read_model(arena, source)->entries.at; }

static void write_unverified(const char *text, const char *format, const char *path) {
  nf_error *error = NULL;
  nf_model *model = nf_model_open_memory(&(nf_file){"model", text, strlen(text)}, 1, NULL, &error);
  nf_report *report =
      model ? nf_convert(model, path, &(nf_convert_options){format, .skip_verification = true}, &error) : NULL;
  assert_string_equal(error ? nf_error_message(error) : "", "");
  nf_report_free(report);
  nf_model_close(model);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
  return remove(path);
}

static void remove_folder(void *path) { assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0); }

static void verify_pair(void *context) {
  Pair *pair = context;
  Arena *arena = pair->arena;
  char *folder = mkdtemp((char *)format_text(arena, "/tmp/nnferry-test-XXXXXX"));
  arena_defer(arena, remove_folder, folder);
  const char *path = format_text(arena, "%s/written", folder);
  write_unverified(pair->texts[1], pair->format, path);
  const Entry *source = read_entry(arena, &(Source){"test", slice_of_text(pair->texts[0])});
  Source file = source_at(arena, path);
  Entry written = *read_entry(arena, &file);
  restore_port_types(arena, format_named(pair->format), source, &written);
  pair->agreement = verify_entry(arena, source, &written, &(Verification){.notes = &(Texts){0}});
}

static const char *verdict(Arena *arena, const char *format, Fault fault) {
  const char *source = format_text(arena, "nfir\nentry main %s", fault.source);
  const char *place = strstr(source, fault.old);
  require(place, "the source has no '%s'", fault.old);
  const char *faulty =
      format_text(arena, "%.*s%s%s", (int)(place - source), source, fault.new, place + strlen(fault.old));
  Pair pair = {arena, format, {source, faulty}};
  Failure *failure = attempt(verify_pair, &pair);
  if (!failure) return pair.agreement.doubt ? pair.agreement.doubt : "verified";
  const char *text =
      format_text(arena, "%s%s", failure->kind == FAILURE_MISMATCH ? "mismatch: " : "", failure->message);
  failure_free(failure);
  return text;
}

static void assert_verdict(Arena *arena, const char *format, Fault fault) {
  const char *text = format_text(arena, "%s, with '%s': %s", format, fault.new, verdict(arena, format, fault));
  assert_contains(text, fault.verdict);
}

// In every format the fault is found, and the file without it is verified.
static void assert_caught(Arena *arena, Fault fault) {
  for (int i = 0; i < COUNT_OF(formats); i++) {
    assert_verdict(arena, formats[i], fault);
    assert_verdict(arena, formats[i], (Fault){fault.source, "", "", ": verified"});
  }
}

// ---- The usual faults

static void usual_faults_are_traced(Arena *arena) {
  static const char network[] =
      "(%x: float32[1,2,6,6]) {"
      "  %first = TANH(%x)"
      "  %conv = CONV(%first, float32[2,2,1,2][1,-2,3,4,5,6,-7,8]) strides=[2,2] pad_begin=[0,1]"
      "  %pool = MAX_POOL(%conv) kernel=[2,2]"
      "  %other = SUB(%pool, float32[2,1,1][10,20])"
      "  return (%pool, %other)"
      "} output pool output other";
  static const Fault faults[] = {
      {network, "pad_begin", "pad_end", "diverge is node 'conv' (CONV)"},
      {network, "[1,-2,3,4,5,6,-7,8]", "[1,-2,5,6,3,4,-7,8]", "diverge is node 'conv' (CONV)"},
      {network, "MAX_POOL", "AVERAGE_POOL", "diverge is node 'pool' (MAX_POOL)"},
      {network, "%pool, float32[2,1,1][10,20]", "float32[2,1,1][10,20], %pool", "diverge is node 'other' (SUB)"},
      {network, "(%pool, %other)", "(%other, %pool)", "gives other numbers: the output 'pool'"},
      {network, "output pool output other", "output other output pool", "mismatch: "},
      {network, "kernel=[2,2]", "kernel=[2,1]", "mismatch: the output 'pool'"},
  };
  for (int i = 0; i < COUNT_OF(faults); i++) assert_caught(arena, faults[i]);
}

static void a_wrong_zero_point_is_traced(Arena *arena) {
  static const char model[] =
      "(%x: float32[40]) { %codes = QUANTIZE(%x) dtype=int8<-1,[0.02][3]>"
      "  %plain = RETYPE(%codes) dtype=int8 %y = CAST(%plain) dtype=int32 return (%y) } output y";
  assert_caught(arena, (Fault){model, "[3]", "[5]", "diverge is node 'codes' (QUANTIZE)"});
  assert_caught(arena, (Fault){model, "[3]", "[4]", "diverge is node 'codes' (QUANTIZE)"}); // one step, all one way
  static const char decoder[] = "(%x: int8[40]) { %codes = RETYPE(%x) dtype=int8<-1,[0.02][3]>"
                                "  %y = DEQUANTIZE(%codes) dtype=float32 return (%y) } output y";
  assert_caught(arena, (Fault){decoder, "[3]", "[4]", "diverge is node 'y' (DEQUANTIZE)"});
}

static void a_port_with_another_scale_is_caught(Arena *arena) {
  static const char model[] = "(%x: int8<-1,[0.5][0]>[2,3]) { %y = TRANSPOSE(%x) axes=[1,0] return (%y) } output y";
  assert_verdict(arena, "tflite", (Fault){model, "0.5", "0.25", "mismatch: the input 'x'"});
}

// ---- Faults that one input, and a look at the outputs, would miss

static void a_fault_at_the_second_size(Arena *arena) {
  static const char model[] =
      "(%x: float32[batch,4]) { %y = SOFTMAX(%x) axis=1 %mean = REDUCE_MEAN(%y) axes=[0] return (%mean) } output mean";
  assert_caught(arena, (Fault){model, "REDUCE_MEAN", "REDUCE_SUM", "diverge is node 'mean' (REDUCE_MEAN)"});
  static const char fixed[] =
      "(%x: float32[batch,4]) { %y = RESHAPE(%x, int64[2][-1,4]) %z = NEG(%y) return (%z) } output z";
  assert_verdict(arena, "onnx",
                 (Fault){fixed, "[-1,4]", "[1,4]", "mismatch: the model runs, but the written file does not"});
}

static void a_fault_in_the_state(Arena *arena) {
  static const char model[] = "(%x: float32[1], %kept: float32[8]) {"
                              "  %rest = SLICE(%kept, int64[1][1], int64[1][8], int64[1][1]) axes=[0]"
                              "  %frames = CONCAT(%rest, %x) axis=0"
                              "  %weighted = MUL(%frames, float32[8][1,2,3,4,5,6,7,8])"
                              "  %y = REDUCE_SUM(%weighted) axes=[0] keep_dims"
                              "  return (%y, %frames) } output y state float32[8][0,0,0,0,0,0,0,0]";
  assert_caught(arena, (Fault){model, "(%y, %frames)", "(%y, %kept)", "mismatch"});
  assert_caught(arena, (Fault){model, "[0,0,0,0,0,0,0,0]", "[1,1,1,1,1,1,1,1]", "mismatch"});
  assert_caught(arena, (Fault){model, "[1,2,3,", "[9,2,3,", "mismatch"}); // shows in the eighth call
}

static void a_fault_in_a_branch(Arena *arena) {
  static const char switched[] = "(%rate: int32[1], %x: float32[5]) { %is_high = EQUAL(%rate, int32[][16000])"
                                 "  %y = IF(%is_high, %x) (%a: float32[5]) { %b = SIN(%a) return (%b) }"
                                 "                        (%a: float32[5]) { %b = COS(%a) return (%b) }"
                                 "  return (%y) } output y";
  assert_caught(arena, (Fault){switched, "SIN", "TANH", "diverge is node 'y' (IF)"});
  assert_caught(arena, (Fault){switched, "COS", "TANH", "diverge is node 'y' (IF)"});
}

static void a_fault_in_a_branch_that_no_input_takes(Arena *arena) {
  static const char model[] =
      "(%x: float32[5]) { %peak = REDUCE_MAX(%x) axes=[0] keep_dims %is_loud = GREATER(%peak, float32[][1000])"
      "  %y = IF(%is_loud, %x, %peak) (%a: float32[5], %top: float32[1]) {"
      "    %is_louder = GREATER(%top, float32[][2000])"
      "    %inner = IF(%is_louder, %a) (%c: float32[5]) { %exponential = EXP(%c) return (%exponential) }"
      "                                (%c: float32[5]) { %sine = SIN(%c) return (%sine) }"
      "    return (%inner) }"
      "  (%a: float32[5], %top: float32[1]) { %cosine = COS(%a) return (%cosine) }"
      "  return (%y) } output y";
  assert_caught(arena, (Fault){model, "SIN", "TANH", "mismatch"});
  assert_caught(arena, (Fault){model, "EXP", "TANH", "mismatch"});
}

static void swapped_switches(Arena *arena) {
  static const char model[] =
      "(%first: bool[1], %second: bool[1], %x: float32[5]) { %negated = NEG(%x) %sine = SIN(%x)"
      "  %other = WHERE(%second, %sine, %x) %y = WHERE(%first, %negated, %other) return (%y) } output y";
  assert_caught(arena, (Fault){model, "WHERE(%second", "WHERE(%first", "mismatch"});
}

static void a_fault_in_small_numbers(Arena *arena) {
  static const char beside[] = "(%x: float32[50,2]) { %y = MUL(%x, float32[2][640,1]) return (%y) } output y";
  assert_caught(arena, (Fault){beside, "640,1", "640,1.01", "mismatch"});
  static const char tiny[] =
      "(%x: float32[9]) { %y = NEG(%x) %z = MUL(%x, float32[][1e-9]) return (%y, %z) } output y output z";
  assert_caught(arena, (Fault){tiny, "1e-9", "2e-9", "the output 'z'"});
}

static void a_fault_behind_a_choice(Arena *arena) {
  static const char winner[] = "(%x: float32[1,4]) { %scores = ADD(%x, float32[4][0,50,0,0])"
                               "  %best = ARG_MAX(%scores) axis=1 dtype=int32 return (%best) } output best";
  assert_caught(arena, (Fault){winner, "50,0,0", "50,0,1", "diverge is node 'scores' (ADD)"});
  static const char saturated[] = "(%x: float32[1,4]) { %logits = ADD(%x, float32[4][0,50,0,0])"
                                  "  %y = SOFTMAX(%logits) axis=1 return (%y) } output y";
  assert_caught(arena, (Fault){saturated, "50,0,0", "50,0,1", "diverge is node 'logits' (ADD)"});
}

static void a_fault_in_one_channel_or_at_a_limit(Arena *arena) {
  static const char model[] =
      "(%x: float32[1,6]) { %shifted = ADD(%x, float32[6][0,0,0,-2,0,0]) %active = CLIP(%shifted) high=6"
      "  %y = MUL(%active, float32[6][1,2,3,4,5,6]) return (%y) } output y";
  assert_caught(arena, (Fault){model, "3,4,5", "3,-4,5", "diverge is node 'y' (MUL)"});
  assert_caught(arena, (Fault){model, "high=6", "high=inf", "diverge is node 'active' (CLIP)"});
}

static void a_fault_that_loud_noise_silences(Arena *arena) {
  static const char model[] =
      "(%x: float32[64], %other: float32[4]) { %size = ABS(%x) %power = REDUCE_MEAN(%size) axes=[0] keep_dims"
      "  %room = SUB(float32[][0.1], %power) %active = CLIP(%room) high=inf"
      "  %gain = MUL(%active, float32[4][1,2,3,4]) %y = ADD(%gain, %other) return (%y) } output y";
  assert_caught(arena, (Fault){model, "1,2,3,4", "4,3,2,1", "diverge is node 'gain' (MUL)"});
}

// Nothing in noise scores above a half.
static const char detector[] =
    "(%x: float32[60]) { %scores = MUL(%x, float32[][0.001]) %is_found = GREATER(%scores, float32[][0.5])"
    "  %moved = ADD(%x, float32[][3]) %y = WHERE(%is_found, %moved, float32[][0]) return (%y) } output y";

static void a_fault_in_a_detector_that_finds_nothing(Arena *arena) {
  assert_caught(arena, (Fault){detector, "0.001", "0.0011", "diverge is node 'scores' (MUL)"});
  assert_caught(arena, (Fault){detector, "[3]", "[4]", "inconclusive"});
}

// ---- What is no fault

static void outputs_that_say_nothing_are_inconclusive(Arena *arena) {
  static const char model[] =
      "(%x: float32[9]) { %zero = SUB(%x, %x) %y = MUL(%zero, float32[][1]) return (%y) } output y";
  assert_verdict(arena, "nfir", (Fault){model, "", "", "inconclusive"});
  static const char nan[] = "(%x: float32[9]) { %zero = SUB(%x, %x) %y = DIV(%zero, %zero) return (%y) } output y";
  assert_verdict(arena, "nfir", (Fault){nan, "", "", "inconclusive"});
}

// Each pair of columns is within one rounding error, and the two models round it differently.
static void near_ties_raise_no_alarm(Arena *arena) {
  static const char model[] = "(%x: float32[300,1]) { %scores = MUL(%x, float32[3][1,1.0000001,0.5])"
                              "  %best = ARG_MAX(%scores) axis=1 dtype=int64 return (%best) } output best";
  assert_verdict(arena, "nfir", (Fault){model, "1,1.0000001", "1.0000001,1", ": verified"});
  assert_verdict(arena, "nfir", (Fault){model, "ARG_MAX", "ARG_MIN", "diverge is node 'best' (ARG_MAX)"});
}

// TFLite computes in float32, where the squares do not overflow.
static void an_overflow_of_half_floats_raises_no_alarm(Arena *arena) {
  static const char model[] = "(%x: float16[40]) { %large = MUL(%x, float16[][400]) %square = MUL(%large, %large)"
                              "  %y = SQRT(%square) return (%y) } output y";
  assert_verdict(arena, "tflite", (Fault){model, "", "", "inconclusive: rounding alone"});
}

// The source divides exact zeros, and the written model their rounding errors.
static void an_output_of_nan_raises_no_alarm(Arena *arena) {
  static const char model[] = "(%x: float32[9]) { %same = MUL(%x, float32[][1]) %zero = SUB(%same, %x)"
                              "  %ratio = DIV(%zero, %zero) %y = MUL(%ratio, %x) return (%y) } output y";
  assert_verdict(arena, "nfir", (Fault){model, "[1]", "[1.0000002]", "inconclusive"});
}

static void an_endless_loop_is_inconclusive(Arena *arena) {
  static const char model[] = "(%x: float32[2]) { %y = WHILE(%x) (%a: float32[2]) { return (bool[][1]) }"
                              "  (%a: float32[2]) { %b = NEG(%a) return (%b) } return (%y) } output y";
  assert_verdict(arena, "nfir", (Fault){model, "", "", "the loop has not ended"});
}

// ---- Inputs

static void valid_inputs_are_found(Arena *arena) {
  static const char *const models[] = {
      "(%x: float32[*]) { %y = SIN(%x) return (%y) } output y",
      "(%id: int64[30]) { %row = SUB(%id, int64[][100]) %y = GATHER(float32[3][1,2,4], %row) return (%y) } output y",
      "(%length: int64[1], %x: float32[4,1]) { %is_used = LESS(int64[4,1][0,1,2,3], %length) %y = WHERE(%is_used, %x, float32[][nan]) return (%y) } output y",
      "(%speed: float32[1], %x: float32[4]) { %square = MUL(%x, %x) %scaled = DIV(%square, %speed) %y = LOG(%scaled) return (%y) } output y",
  };
  for (int i = 0; i < COUNT_OF(models); i++) assert_verdict(arena, "nfir", (Fault){models[i], "", "", ": verified"});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ARENA_TEST(usual_faults_are_traced),
      ARENA_TEST(a_wrong_zero_point_is_traced),
      ARENA_TEST(a_port_with_another_scale_is_caught),
      ARENA_TEST(a_fault_at_the_second_size),
      ARENA_TEST(a_fault_in_the_state),
      ARENA_TEST(a_fault_in_a_branch),
      ARENA_TEST(a_fault_in_a_branch_that_no_input_takes),
      ARENA_TEST(swapped_switches),
      ARENA_TEST(a_fault_in_small_numbers),
      ARENA_TEST(a_fault_behind_a_choice),
      ARENA_TEST(a_fault_in_one_channel_or_at_a_limit),
      ARENA_TEST(a_fault_that_loud_noise_silences),
      ARENA_TEST(a_fault_in_a_detector_that_finds_nothing),
      ARENA_TEST(outputs_that_say_nothing_are_inconclusive),
      ARENA_TEST(near_ties_raise_no_alarm),
      ARENA_TEST(an_overflow_of_half_floats_raises_no_alarm),
      ARENA_TEST(an_output_of_nan_raises_no_alarm),
      ARENA_TEST(an_endless_loop_is_inconclusive),
      ARENA_TEST(valid_inputs_are_found),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
