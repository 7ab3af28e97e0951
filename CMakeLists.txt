cmake_minimum_required(VERSION 3.18)

# The kernels ask for -O3 themselves; elsewhere it only makes the code larger.
set(CMAKE_C_FLAGS_RELEASE "-O2" CACHE STRING "Flags of a release build")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug")
file(STRINGS include/nnferry.h version REGEX "define NF_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(nnferry VERSION ${version} LANGUAGES C DESCRIPTION "Run and convert neural networks")

option(NNFERRY_TESTS "Build the C tests, which need cmocka" OFF)
set(NNFERRY_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(NNFERRY_FUZZ "Build the fuzzer, which needs clang and NNFERRY_SANITIZE" OFF)
option(NNFERRY_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers)
# Results must not depend on where a compiler chooses to fuse a multiply and an add.
add_compile_options(-ffp-contract=off -fno-math-errno)
# A program that links the static library with --gc-sections keeps only the verbs that it calls.
add_compile_options(-ffunction-sections -fdata-sections)
if(NNFERRY_WERROR)
  add_compile_options(-Werror)
endif()
if(NNFERRY_SANITIZE)
  add_compile_options(-fsanitize=${NNFERRY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>) # about null checks that the sanitizer adds
  # clang objects to NULL + 0, which every walk over an empty list computes, and which C2y defines.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow>)
  add_link_options(-fsanitize=${NNFERRY_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(dependencies json-c libzip libpng libjpeg)
pkg_check_modules(DEPENDENCIES REQUIRED IMPORTED_TARGET ${dependencies})

# ---- The library

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX /src/engine/kernels/)

foreach(family ONNX TFLITE COREML TENSORFLOW)
  option(NNFERRY_${family} "Read and write the formats of this family" ON)
  if(NOT NNFERRY_${family})
    string(TOLOWER ${family} folder)
    list(FILTER library_sources EXCLUDE REGEX /src/formats/${folder}/)
    set_property(SOURCE src/formats/registry.c APPEND PROPERTY COMPILE_DEFINITIONS WITHOUT_${family})
  endif()
endforeach()

file(GLOB page_files CONFIGURE_DEPENDS src/jobs/view/page/*)
list(JOIN page_files "," page_list)
add_custom_command(OUTPUT page_files.c DEPENDS ${page_files} cmake/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.c -DPREFIX=view -DFILES=${page_list}
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

add_library(objects OBJECT ${library_sources} page_files.c)
target_include_directories(objects PUBLIC src include schemas)
target_link_libraries(objects PUBLIC PkgConfig::DEPENDENCIES Threads::Threads m)
add_subdirectory(src/engine/kernels)

add_library(nnferry_shared SHARED)
target_link_libraries(nnferry_shared PRIVATE objects)

# The static library is one object, in which all but the nf_ symbols are local, so that none can clash with a program's.
get_target_property(kernel_objects objects INTERFACE_SOURCES)
get_target_property(kernel_targets objects KERNEL_TARGETS)
add_custom_command(OUTPUT nnferry.o COMMAND_EXPAND_LISTS
  DEPENDS objects ${kernel_targets} $<TARGET_OBJECTS:objects> ${kernel_objects}
  COMMAND ${CMAKE_LINKER} -r -o nnferry.o $<TARGET_OBJECTS:objects> ${kernel_objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden nnferry.o)
add_library(nnferry_static STATIC nnferry.o)
set_target_properties(nnferry_static PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(nnferry_static INTERFACE ${DEPENDENCIES_LINK_LIBRARIES} m pthread)

foreach(kind static shared)
  set_target_properties(nnferry_${kind} PROPERTIES OUTPUT_NAME nnferry EXPORT_NAME ${kind})
  target_include_directories(nnferry_${kind} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

# ---- The command

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(nnferry ${command_sources})
target_include_directories(nnferry PRIVATE ${DEPENDENCIES_INCLUDE_DIRS})
target_link_libraries(nnferry PRIVATE nnferry_static)

include(cmake/python.cmake)
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

# ---- The C tests

if(NNFERRY_TESTS)
  enable_testing()
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  foreach(source ${test_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE objects PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endif()
if(NNFERRY_ONNX AND NNFERRY_TFLITE AND NNFERRY_COREML AND NNFERRY_TENSORFLOW)
  include(cmake/fuzz.cmake)
endif()
