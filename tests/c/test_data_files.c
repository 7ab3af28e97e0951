// Every truncation and every change of one byte in a data file is read or refused. The sanitizers are the judges.
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <jpeglib.h>

#include "data/archive.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/resample.h"

typedef void (*Reader)(Arena *arena, Slice file);

typedef struct {
  Arena *arena;
  Reader read;
  Slice file;
} Trial;

static void run_trial(void *argument) {
  const Trial *trial = argument;
  trial->read(trial->arena, trial->file);
}

// The copy has a block of its own, so that a read past its end is seen.
static bool is_accepted(Reader read, Slice file, size_t changed_byte, uint8_t change) {
  char *copy = memcpy(malloc(file.size + !file.size), file.data, file.size);
  if (change) copy[changed_byte] ^= change;
  Trial trial = {arena_new(NULL), read, {copy, file.size}};
  Failure *failure = attempt(run_trial, &trial);
  bool accepted = failure == NULL;
  if (failure) assert_int_equal(failure->kind, FAILURE_MODEL);
  failure_free(failure);
  arena_free(trial.arena);
  free(copy);
  return accepted;
}

// The last `spare_bytes` of the file hold none of its data.
static void damage(Reader read, Slice file, size_t spare_bytes) {
  assert_true(is_accepted(read, file, 0, 0));
  for (size_t size = 0; size < file.size - spare_bytes; size++) {
    assert_false(is_accepted(read, (Slice){file.data, size}, 0, 0));
  }
  size_t refusals = 0;
  for (size_t i = 0; i < file.size; i++) {
    refusals += !is_accepted(read, file, i, 0x01);
    refusals += !is_accepted(read, file, i, 0xFF);
  }
  assert_true(refusals > 0);
}

static void read_npy(Arena *arena, Slice file) {
  Tensor tensor = npy_read(arena, file);
  tensor_converted(arena, &tensor, DTYPE_FLOAT64);
}

static void read_npz(Arena *arena, Slice file) {
  require(is_archive(file), "not an archive");
  npz_read(arena, file);
}

static void read_picture(Arena *arena, Slice file) {
  require(is_picture(file), "not a picture");
  Picture picture = picture_decode(arena, file);
  picture_resample(arena, &picture, 5, 40);
}

static int32_t elements[] = {1, -2, 3, -4, 5, -6};
static const Tensor matrix = {DTYPE_INT32, 2, {2, 3}, elements};

static void damaged_npy(void **arena) {
  Buffer file = {.arena = *arena};
  Slice header = npy_parts(*arena, &matrix).header;
  buffer_append(&file, header.data, header.size);
  buffer_append(&file, elements, sizeof elements);
  damage(read_npy, (Slice){file.data, file.size}, 0);
}

static void damaged_npz(void **arena) {
  char path[] = "/tmp/nnferry-test-XXXXXX";
  close(mkstemp(path));
  npz_write(*arena, path, (NamedTensors){(NamedTensor[]){{"a", matrix}, {"b", matrix}}, 2});
  Slice file = file_map(*arena, path);
  unlink(path);
  damage(read_npz, file, 0);
}

static void damaged_png(void **arena) {
  enum { END_CHUNK_SIZE = 12 };
  damage(read_picture, file_map(*arena, "examples/digit.png"), END_CHUNK_SIZE);
}

static Slice encode_jpeg(Arena *arena, const Picture *picture) {
  struct jpeg_error_mgr errors;
  struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  unsigned char *bytes = NULL;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_height = picture->height;
  encoder.image_width = picture->width;
  encoder.input_components = PIXEL_SIZE;
  encoder.in_color_space = JCS_EXT_RGBA;
  jpeg_set_defaults(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  for (int64_t y = 0; y < picture->height; y++) {
    jpeg_write_scanlines(&encoder, &(JSAMPROW){picture->pixels + y * picture->width * PIXEL_SIZE}, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  arena_defer(arena, free, bytes);
  return (Slice){(const char *)bytes, size};
}

static void damaged_jpeg(void **arena) {
  enum { END_MARKER_SIZE = 2 };
  Picture picture = picture_decode(*arena, file_map(*arena, "examples/digit.png"));
  damage(read_picture, encode_jpeg(*arena, &picture), END_MARKER_SIZE);
}

static int set_up(void **arena) {
  *arena = arena_new(NULL);
  return 0;
}

static int tear_down(void **arena) {
  arena_free(*arena);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(damaged_npy),
      cmocka_unit_test(damaged_npz),
      cmocka_unit_test(damaged_png),
      cmocka_unit_test(damaged_jpeg),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
