# The fuzzer, and the test that replays what it has found. See docs/fuzzing.md.

function(add_with_fuzz_targets name)
  add_executable(${name} ${ARGN} tests/fuzz/targets.c tests/fuzz/parsers.c tests/fuzz/models.c tests/fuzz/confinement.c)
  target_link_libraries(${name} PRIVATE objects)
  target_link_options(${name} PRIVATE LINKER:--wrap=system_allocate,--wrap=threads_available,--wrap=choose_kernels)
endfunction()

if(NNFERRY_TESTS)
  add_with_fuzz_targets(test_regressions tests/fuzz/test_regressions.c)
  target_link_libraries(test_regressions PRIVATE PkgConfig::CMOCKA)
  add_test(NAME test_regressions COMMAND test_regressions WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

if(NNFERRY_FUZZ)
  target_compile_options(objects PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  target_compile_definitions(objects PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
  # Tracing comparisons finds a parser's magic numbers. Elsewhere it would only halve the speed.
  file(GLOB parsers src/wire/*.c src/data/*.c src/formats/tensorflow/table.c src/formats/coreml/program/blob.c)
  set_property(SOURCE ${parsers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
  add_with_fuzz_targets(fuzzer tests/fuzz/fuzzer.c tests/fuzz/mutator.c)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
