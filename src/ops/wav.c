// Sound files, which speech models take as they are.
#include "ops/constant.h"
#include "ops/operator.h"

enum { RIFF_HEADER_SIZE = 12, CHUNK_HEADER_SIZE = 8, FORMAT_SIZE = 16, PCM = 1, SAMPLE_BITS = 16 };

typedef struct {
  int64_t channels, rate;
  Slice samples;
} Sound;

static uint32_t number_at(Slice bytes, size_t offset, size_t size) {
  uint32_t number = 0;
  memcpy(&number, bytes.data + offset, size);
  return number;
}

static Slice find_chunk(Slice file, const char *name) {
  for (size_t at = RIFF_HEADER_SIZE; at + CHUNK_HEADER_SIZE <= file.size;) {
    size_t size = number_at(file, at + 4, sizeof(uint32_t));
    Slice rest = {file.data + at + CHUNK_HEADER_SIZE, file.size - at - CHUNK_HEADER_SIZE};
    require(size <= rest.size, "the WAV file is truncated");
    if (slice_is((Slice){file.data + at, 4}, name)) return (Slice){rest.data, size};
    at += CHUNK_HEADER_SIZE + size + size % 2;
  }
  fail("the WAV file has no '%s' chunk", name);
}

static Sound parse_sound(Slice file) {
  require(file.size >= RIFF_HEADER_SIZE && slice_starts_with(file, "RIFF") && memcmp(file.data + 8, "WAVE", 4) == 0,
          "its input is not the contents of a WAV file");
  Slice format = find_chunk(file, "fmt ");
  require(format.size >= FORMAT_SIZE && number_at(format, 0, 2) == PCM && number_at(format, 14, 2) == SAMPLE_BITS &&
              number_at(format, 2, 2) > 0,
          "the WAV file's samples are not 16-bit PCM");
  return (Sound){number_at(format, 2, 2), number_at(format, 4, 4), find_chunk(file, "data")};
}

static void infer_decode(Arena *arena, Node *node) {
  const Value *file = node->inputs.at[0];
  require_rank(arena, &file->type, 0, "the input");
  *output_type(node) = (Type){DTYPE_FLOAT32, 2, .dims = {dim_unknown(arena), dim_unknown(arena)}};
  node->outputs.at[1]->type = (Type){DTYPE_INT32};
  if (!file->is_constant) return;
  Sound sound = parse_sound(*(const Slice *)file->data);
  int64_t count = (int64_t)(sound.samples.size / sizeof(int16_t)) / sound.channels;
  *output_type(node) = type_of_sizes(DTYPE_FLOAT32, 2, (int64_t[]){count, sound.channels});
}

static void evaluate_decode(const Call *call) {
  Sound sound = parse_sound(*(const Slice *)call->inputs[0]->data);
  float *samples = call->outputs[0]->data;
  for (int64_t i = 0, count = tensor_count(call->outputs[0]); i < count; i++)
    samples[i] = (float)(int16_t)number_at(sound.samples, (size_t)i * sizeof(int16_t), sizeof(int16_t)) * 0x1p-15F;
  tensor_set_integer(call->outputs[1], 0, sound.rate);
}

// (the bytes of a file) gives its samples [count, channels], from -1 to 1, and their int32 rate.
OPERATOR(DECODE_WAV, .required = 1, .outputs = 2, .types = STRINGS, .infer = infer_decode, .evaluate = evaluate_decode);
