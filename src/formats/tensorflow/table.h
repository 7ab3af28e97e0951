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

typedef struct {
  Slice key, value;
} TableRow;

// From each key to a Slice.
Map table_read(Arena *arena, const Checksummer *checksummer, Slice file);
// The keys must be distinct and ascending.
void table_write(Arena *arena, const Checksummer *checksummer, const TableRow *rows, int count, OutputFile *file);
