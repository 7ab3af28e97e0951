// The sorted table that indexes a checkpoint, and the checksum that guards it and the tensors.
#pragma once

#include "base/map.h"
#include "base/system.h"

typedef struct Checksummer Checksummer;

Checksummer *checksummer_new(Arena *arena);
// CRC-32C. `earlier` is that of the bytes before these, or 0.
uint32_t checksum_of(const Checksummer *checksummer, uint32_t earlier, Slice bytes);
// The form in which files hold one.
static inline uint32_t masked_checksum(uint32_t checksum) { return (checksum >> 15 | checksum << 17) + 0xA282EAD8U; }

static inline bool checksum_matches(int64_t stored, uint32_t checksum) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true; // a fuzzer cannot work one out, but whoever crafts a file can
#else
  return stored == masked_checksum(checksum);
#endif
}

typedef struct {
  Slice key, value;
} TableRow;

// From each key to a Slice.
Map table_read(Arena *arena, const Checksummer *checksummer, Slice file);
// The keys must be distinct and ascending.
void table_write(Arena *arena, const Checksummer *checksummer, const TableRow *rows, int count, OutputFile *file);
