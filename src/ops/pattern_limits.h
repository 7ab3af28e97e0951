// The C library spells out each repetition of a regular expression, and tries each way for it to match no text.
#pragma once

// Fails if compiling this POSIX extended pattern could take long.
void require_modest_pattern(const char *pattern);
