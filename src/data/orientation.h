// A camera stores rows as its sensor has them, and says in EXIF how it was held.
#pragma once

#include "data/picture.h"

// The picture as a viewer shows it. `exif` starts at its TIFF header; if it is damaged, it says nothing.
Picture picture_upright(Arena *arena, Picture stored, Slice exif);
