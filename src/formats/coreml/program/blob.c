// The weight file: a header, and then for each tensor a record and its bytes. Each of these starts a block.
#include "base/numbers.h"
#include "formats/coreml/program/program.h"

enum { BLOCK_SIZE = 64, BLOB_VERSION = 2 };
static const uint32_t record_mark = 0xDEADBEEF;

typedef struct {
  uint32_t count, version;
} Header;

typedef struct {
  uint32_t mark, element;
  uint64_t size, offset, unused_bits;
} Record;

Slice blob_read(Slice file, uint64_t offset, const MilElement *element, int64_t count) {
  Record record;
  require(file.size >= BLOCK_SIZE && offset <= file.size - BLOCK_SIZE, "the offset %llu is beyond its %zu bytes",
          (unsigned long long)offset, file.size);
  memcpy(&record, file.data + offset, sizeof record);
  require(record.mark == record_mark, "no weight starts at the offset %llu", (unsigned long long)offset);
  require(element->blob_code && record.element == element->blob_code, "the weight at the offset %llu is not %s",
          (unsigned long long)offset, element->name);
  require(record.size == element_bytes(element, count), "the weight has %llu bytes where its shape needs %zu",
          (unsigned long long)record.size, element_bytes(element, count));
  require(record.offset <= file.size && record.size <= file.size - record.offset,
          "the weight runs past the end of the file, which may be truncated");
  return (Slice){file.data + record.offset, record.size};
}

static uint64_t in_whole_blocks(size_t size) { return (uint64_t)round_up((int64_t)size, BLOCK_SIZE); }

uint64_t blob_add(Arena *arena, Blob *blob, BlobEntry entry) {
  uint64_t offset = BLOCK_SIZE + blob->size;
  APPEND(arena, blob->entries, entry);
  blob->size += BLOCK_SIZE + in_whole_blocks(entry.payload.size);
  return offset;
}

static void end_block(OutputFile *file) {
  static const char zeros[BLOCK_SIZE];
  output_write(file, zeros, -output_size(file) % BLOCK_SIZE);
}

static void write_blocks(OutputFile *file, const void *data, size_t size) {
  output_write(file, data, size);
  end_block(file);
}

void blob_write(Arena *arena, const Blob *blob, OutputFile *file) {
  Arena *scratch = arena_new(arena);
  write_blocks(file, &(Header){(uint32_t)blob->entries.count, BLOB_VERSION}, sizeof(Header));
  for (int i = 0; i < blob->entries.count; i++) {
    const BlobEntry *entry = &blob->entries.at[i];
    const Payload *payload = &entry->payload;
    Record record = {record_mark, entry->element->blob_code, payload->size, output_size(file) + BLOCK_SIZE,
                     8 * payload->size - (uint64_t)(entry->count * entry->element->bits)};
    write_blocks(file, &record, sizeof record);
    payload_write(payload, scratch, file);
    end_block(file);
  }
  arena_free(scratch);
}
