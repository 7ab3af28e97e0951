// A table is blocks of rows, a block that says where those are, and a footer that says where that one is. Each row
// leaves out the start that its key shares with the key before it.
#include "formats/tensorflow/table.h"

#include "wire/protobuf.h"

enum { CRC_STRIDE = 16, SNAPPY = 1, TRAILER_SIZE = 5, HANDLES_SIZE = 40, MAX_KEY_SIZE = 1 << 12 };

static const uint64_t table_magic = 0xDB4775248B80FB57U;

// ---- Checksums

struct Checksummer {
  uint32_t remainders[CRC_STRIDE][256]; // of a byte that is followed by so many zero bytes
};

Checksummer *checksummer_new(Arena *arena) {
  const uint32_t castagnoli = 0x82F63B78U;
  Checksummer *checksummer = NEW(arena, Checksummer);
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t remainder = byte;
    for (int zeros = 0; zeros < CRC_STRIDE; zeros++) {
      for (int bit = 0; bit < 8; bit++) remainder = remainder >> 1 ^ (remainder & 1 ? castagnoli : 0);
      checksummer->remainders[zeros][byte] = remainder;
    }
  }
  return checksummer;
}

uint32_t checksum_of(const Checksummer *checksummer, uint32_t earlier, Slice bytes) {
  const uint8_t *at = (const uint8_t *)bytes.data;
  uint32_t remainder = ~earlier;
  for (; bytes.size >= CRC_STRIDE; bytes.size -= CRC_STRIDE, at += CRC_STRIDE) {
    uint32_t next = 0;
#pragma GCC unroll 16
    for (int i = CRC_STRIDE - 1; i >= 0; i--) {
      uint8_t carried = i < 4 ? (uint8_t)(remainder >> 8 * i) : 0;
      next ^= checksummer->remainders[CRC_STRIDE - 1 - i][at[i] ^ carried];
    }
    remainder = next;
  }
  for (size_t i = 0; i < bytes.size; i++)
    remainder = remainder >> 8 ^ checksummer->remainders[0][at[i] ^ (uint8_t)remainder];
  return ~remainder;
}

// ---- Reading

typedef struct {
  Slice rest;
  Buffer key;
} Block;

static void require_intact(bool condition) { require(condition, "the checkpoint's index is damaged"); }

static Slice take_handle(Slice *handles, Slice file) {
  uint64_t offset = 0;
  uint64_t size = 0;
  require_intact(take_varint(handles, &offset) && take_varint(handles, &size));
  require_intact(offset <= file.size && size <= file.size && offset + size + TRAILER_SIZE <= file.size);
  return (Slice){file.data + offset, size};
}

static uint64_t take_little_endian(Slice *rest, size_t size) {
  Slice bytes = {0};
  uint64_t number = 0;
  require_intact(take_slice(rest, size, &bytes));
  memcpy(&number, bytes.data, size);
  return number;
}

// Snappy: the size, and then runs of literal bytes and repeats of earlier ones, each after a tag.
static Slice uncompressed(Arena *arena, Slice rest) {
  enum { LITERAL, NEAR_REPEAT, REPEAT, FAR_REPEAT, LONGEST_TAGGED_LITERAL = 60, MAX_GAIN = 32 };
  uint64_t size = 0;
  require_intact(take_varint(&rest, &size) && size / MAX_GAIN <= rest.size);
  char *bytes = arena_buffer(arena, size);
  size_t done = 0;
  while (rest.size) {
    uint64_t tag = take_little_endian(&rest, 1);
    uint64_t kind = tag & 3;
    uint64_t length = kind == NEAR_REPEAT ? (tag >> 2 & 7) + 4 : (tag >> 2) + 1;
    Slice source = {0};
    if (kind == LITERAL) {
      if (length > LONGEST_TAGGED_LITERAL) length = take_little_endian(&rest, length - LONGEST_TAGGED_LITERAL) + 1;
      require_intact(take_slice(&rest, length, &source));
    } else {
      uint64_t distance = take_little_endian(&rest, kind == FAR_REPEAT ? 4 : kind);
      if (kind == NEAR_REPEAT) distance += tag >> 5 << 8;
      require_intact(distance > 0 && distance <= done);
      source.data = bytes + done - distance;
    }
    require_intact(length <= size - done);
    for (uint64_t i = 0; i < length; i++) bytes[done++] = source.data[i]; // a repeat may overlap itself
  }
  require_intact(done == size);
  return (Slice){bytes, size};
}

// The rows are followed by the offsets of those with whole keys, their count, a byte for compression, and a checksum.
static Block open_block(Arena *arena, const Checksummer *checksummer, Slice bytes) {
  uint32_t stored = 0;
  uint32_t offsets = 0;
  memcpy(&stored, bytes.data + bytes.size + 1, sizeof stored);
  require(checksum_matches(stored, checksum_of(checksummer, 0, (Slice){bytes.data, bytes.size + 1})),
          "the checkpoint's index is damaged: its checksum is wrong");
  char compression = bytes.data[bytes.size];
  require(!compression || compression == SNAPPY, "the checkpoint's index is compressed in an unknown way");
  if (compression) bytes = uncompressed(arena, bytes);
  require_intact(bytes.size >= sizeof offsets);
  memcpy(&offsets, bytes.data + bytes.size - sizeof offsets, sizeof offsets);
  require_intact(offsets < bytes.size / sizeof offsets);
  return (Block){{bytes.data, bytes.size - ((size_t)offsets + 1) * sizeof offsets}, {.arena = arena}};
}

// The key lasts until the next row is taken.
static TableRow take_row(Block *block) {
  uint64_t shared = 0;
  uint64_t own_size = 0;
  uint64_t value_size = 0;
  Slice own = {0};
  Slice value = {0};
  require_intact(take_varint(&block->rest, &shared) && take_varint(&block->rest, &own_size) &&
                 take_varint(&block->rest, &value_size) && take_slice(&block->rest, own_size, &own) &&
                 take_slice(&block->rest, value_size, &value) && shared <= block->key.size);
  require(shared <= MAX_KEY_SIZE, "a name in the checkpoint is longer than %d bytes", MAX_KEY_SIZE);
  block->key.size = shared;
  buffer_append(&block->key, own.data, own.size);
  return (TableRow){{buffer_text(&block->key), block->key.size}, value};
}

Map table_read(Arena *arena, const Checksummer *checksummer, Slice file) {
  size_t footer_size = HANDLES_SIZE + sizeof table_magic;
  require(file.size >= footer_size &&
              memcmp(file.data + file.size - sizeof table_magic, &table_magic, sizeof table_magic) == 0,
          "the checkpoint's index is truncated, or is no such index");
  Slice handles = {file.data + file.size - footer_size, HANDLES_SIZE};
  take_handle(&handles, file); // of a block of metadata, which is empty
  Map rows = {.arena = arena};
  const char *unread = file.data;
  for (Block index = open_block(arena, checksummer, take_handle(&handles, file)); index.rest.size;) {
    Slice handle = take_row(&index).value;
    Slice bytes = take_handle(&handle, file);
    require_intact(bytes.data >= unread);
    unread = bytes.data + bytes.size;
    for (Block block = open_block(arena, checksummer, bytes); block.rest.size;) {
      TableRow row = take_row(&block);
      map_put(&rows, row.key, arena_copy(arena, &row.value, sizeof row.value));
    }
  }
  return rows;
}

// ---- Writing

// Appends a block whose keys are all whole, and says where it is in `handles`.
static void append_block(Buffer *table, const Checksummer *checksummer, const TableRow *rows, int count,
                         Buffer *handles) {
  size_t start = table->size;
  uint32_t offset_count = count ? (uint32_t)count : 1;
  uint32_t *offsets = NEW_ARRAY(table->arena, uint32_t, offset_count);
  for (int i = 0; i < count; i++) {
    offsets[i] = (uint32_t)(table->size - start);
    append_varint(table, 0);
    append_varint(table, rows[i].key.size);
    append_varint(table, rows[i].value.size);
    buffer_append(table, rows[i].key.data, rows[i].key.size);
    buffer_append(table, rows[i].value.data, rows[i].value.size);
  }
  buffer_append(table, offsets, offset_count * sizeof *offsets);
  buffer_append(table, &offset_count, sizeof offset_count);
  append_varint(handles, start);
  append_varint(handles, table->size - start);
  buffer_extend(table, 1); // not compressed
  uint32_t checksum = masked_checksum(checksum_of(checksummer, 0, (Slice){table->data + start, table->size - start}));
  buffer_append(table, &checksum, sizeof checksum);
}

void table_write(Arena *arena, const Checksummer *checksummer, const TableRow *rows, int count, OutputFile *file) {
  Buffer table = {.arena = arena};
  Buffer handle = {.arena = arena};
  Buffer footer = {.arena = arena};
  append_block(&table, checksummer, rows, count, &handle);
  append_block(&table, checksummer, NULL, 0, &footer);
  append_block(&table, checksummer, &(TableRow){rows[count - 1].key, {handle.data, handle.size}}, 1, &footer);
  buffer_extend(&footer, HANDLES_SIZE - footer.size);
  buffer_append(&footer, &table_magic, sizeof table_magic);
  output_write(file, table.data, table.size);
  output_write(file, footer.data, footer.size);
}
