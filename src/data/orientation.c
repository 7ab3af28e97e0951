#include "data/orientation.h"

enum { FIRST_DIRECTORY = 4, ENTRY_SIZE = 12, ENTRY_VALUE = 8, ORIENTATION_TAG = 0x112, AS_STORED = 1 };

// How to find a shown pixel among the stored ones.
static const struct {
  bool swaps_axes, flips_rows, flips_columns;
} orientations[] = {
    [2] = {.flips_columns = true},
    [3] = {.flips_rows = true, .flips_columns = true},
    [4] = {.flips_rows = true},
    [5] = {.swaps_axes = true},
    [6] = {.swaps_axes = true, .flips_rows = true},
    [7] = {.swaps_axes = true, .flips_rows = true, .flips_columns = true},
    [8] = {.swaps_axes = true, .flips_columns = true},
};

// 0 past the end.
static size_t number_at(Slice exif, size_t offset, size_t size) {
  if (offset + size > exif.size) return 0;
  bool is_big_endian = exif.data[0] == 'M';
  size_t number = 0;
  for (size_t i = 0; i < size; i++)
    number = number << 8 | (uint8_t)exif.data[offset + (is_big_endian ? i : size - 1 - i)];
  return number;
}

static size_t orientation_in(Slice exif) {
  size_t directory = number_at(exif, FIRST_DIRECTORY, sizeof(uint32_t));
  for (size_t i = 0, count = number_at(exif, directory, sizeof(uint16_t)); i < count; i++) {
    size_t entry = directory + sizeof(uint16_t) + i * ENTRY_SIZE;
    if (number_at(exif, entry, sizeof(uint16_t)) == ORIENTATION_TAG)
      return number_at(exif, entry + ENTRY_VALUE, sizeof(uint16_t));
  }
  return AS_STORED;
}

Picture picture_upright(Arena *arena, Picture stored, Slice exif) {
  size_t orientation = orientation_in(exif);
  if (orientation <= AS_STORED || orientation >= COUNT_OF(orientations)) return stored;
  bool swaps_axes = orientations[orientation].swaps_axes;
  Picture shown = {swaps_axes ? stored.width : stored.height, swaps_axes ? stored.height : stored.width, stored.is_grey,
                   arena_buffer(arena, (size_t)(stored.height * stored.width) * PIXEL_SIZE)};
  for (int64_t y = 0; y < shown.height; y++) {
    for (int64_t x = 0; x < shown.width; x++) {
      int64_t row = swaps_axes ? x : y;
      int64_t column = swaps_axes ? y : x;
      if (orientations[orientation].flips_rows) row = stored.height - 1 - row;
      if (orientations[orientation].flips_columns) column = stored.width - 1 - column;
      memcpy(shown.pixels + (y * shown.width + x) * PIXEL_SIZE,
             stored.pixels + (row * stored.width + column) * PIXEL_SIZE, PIXEL_SIZE);
    }
  }
  return shown;
}
