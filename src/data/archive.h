// Zip archives.
#pragma once

#include "base/system.h"

typedef struct Archive Archive;

bool is_archive(Slice file);

// The archive may follow other bytes. They must all last as long as the arena.
Archive *archive_open(Arena *arena, Slice file);
int archive_count(const Archive *archive);
const char *archive_name(const Archive *archive, int index);
Slice archive_read(Arena *arena, const Archive *archive, int index);
// For an archive that comes with a model, and so is unpacked unasked.
void require_modest_growth(const Archive *archive);

// A member that is unpacked piece by piece. Going back starts it again.
typedef struct MemberStream MemberStream;

MemberStream *archive_stream(Arena *arena, const Archive *archive, int index);
size_t stream_size(const MemberStream *stream);
void stream_read(MemberStream *stream, size_t offset, size_t size, void *destination);

// A file to store. Its contents come in two parts, so that large ones need no joining.
typedef struct {
  const char *name;
  Slice head, body;
} ArchiveMember;

// Stores at least one member, in order and uncompressed. The bytes depend on nothing else.
void archive_write(Arena *arena, OutputFile *output, const ArchiveMember *members, int count);
