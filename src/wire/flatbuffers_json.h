// The JSON form of FlatBuffers, as flatc reads and writes it.
#pragma once

#include "wire/message.h"

// Whether the text starts with a field of the table.
bool flatbuffers_json_probe(const SchemaRow *schema, int type, Slice text);

// `synonyms` has the schema's rows, some of them under other names, which are accepted too.
Message *flatbuffers_json_read(Arena *arena, const SchemaRow *schema, const SchemaRow *synonyms, int type, Slice text);

void flatbuffers_json_write(const Message *message, OutputFile *file);
